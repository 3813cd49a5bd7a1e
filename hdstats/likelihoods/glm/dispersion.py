"""Likelihoods with a dispersion parameter, stable as the dispersion goes to 0."""

from collections.abc import Callable

import numpy as np
from scipy import optimize, special

from hdstats._typing import Floats


def _log_rising(base: Floats | float, steps: Floats) -> Floats:
    """log of base (base + 1) ... (base + steps - 1) / base^steps, accurate for a huge base too."""
    base = np.maximum(base, 1e-100)  # a mean on the edge of its range
    small = special.gammaln(base + steps) - special.gammaln(base) - steps * np.log(base)
    if np.all(base < 1e3):
        return small
    stirling = (base + steps - 0.5) * np.log1p(steps / base) - steps - steps / (12 * base * (base + steps))
    return np.where(base < 1e3, small, stirling)


def negative_binomial(y: Floats, mu: Floats, alpha: float) -> Floats:
    """Log-probabilities at variance mu + alpha mu^2; the Poisson's at alpha = 0."""
    common = special.xlogy(y, mu) - special.gammaln(y + 1)
    if alpha == 0:
        return common - mu
    return common + _log_rising(1 / alpha, y) - (y + 1 / alpha) * np.log1p(alpha * mu)


def beta_binomial(y: Floats, mu: Floats, rest: Floats, trials: Floats, alpha: float) -> Floats:
    """Log-probabilities of the proportions y at correlation alpha / (1 + alpha); the binomial's at 0."""
    successes, failures = trials * y, trials * (1 - y)
    common = special.xlogy(successes, mu) + special.xlogy(failures, rest)
    common -= special.betaln(successes + 1, failures + 1) + np.log1p(trials)
    if alpha == 0:
        return common
    common = common + _log_rising(mu / alpha, successes) + _log_rising(rest / alpha, failures)
    return common - _log_rising(1 / alpha, trials)


def best_alpha(log_likelihood: Callable[[float], float], smallest: float) -> float:
    """The maximum-likelihood alpha. Any below `smallest` cannot be told from 0."""
    if log_likelihood(smallest) <= log_likelihood(0.0):
        return 0.0
    search = {"bounds": (np.log(smallest), np.log(1e5)), "method": "bounded", "options": {"xatol": 1e-7}}
    found = optimize.minimize_scalar(lambda log_alpha: -log_likelihood(np.exp(log_alpha)), **search)
    return float(np.exp(found.x))


def gamma(y: Floats, mu: Floats, shape: Floats) -> Floats:
    """Log-densities of the gamma distribution."""
    ratio = y / mu
    # shape log shape - shape - log Gamma(shape), by Stirling's formula where it would cancel
    stirling = np.log(shape / (2 * np.pi)) / 2 - 1 / (12 * shape)
    constant = np.where(shape < 1e4, shape * np.log(shape) - shape - special.gammaln(shape), stirling)
    return constant + shape * (np.log(ratio) + 1 - ratio) - np.log(y)


def pearson(squares: Floats, variances: Floats, freq_weights: Floats, df: float) -> float:
    """Pearson's dispersion of counts with these squared standardized residuals and variances.

    A square has a variance of about 2 + 1 / variance. Where the second part prevails on average, one event where almost
    none was expected would outweigh all other rows. So rows below a cutoff are weighted in proportion to their
    variances; it rises from 0 to 1/2, at which the two parts are equal. The `df` coefficients are taken from the rows
    in proportion to their weights.
    """
    cutoff = 0.5 - 1 / np.average(1 / variances, weights=freq_weights)
    weights = variances / np.maximum(variances, cutoff)
    total = float(freq_weights @ weights)
    typical = float(freq_weights @ weights**2) / total
    return float(freq_weights * weights @ squares) / max(total - df * typical, typical)
