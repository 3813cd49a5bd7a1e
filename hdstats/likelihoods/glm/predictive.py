"""The distribution of a GLM's new response, averaged over the uncertainty of its linear predictor."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

from hdstats._typing import Floats
from hdstats.families import Family

_CHUNK = 512


def bounded_means(family: Family, eta: Floats, centre: Floats) -> Floats:
    """The means at `eta`, which stop at the edge of their range on the way from `centre`."""
    if family.is_linear:
        return eta
    with np.errstate(all="ignore"):
        mu = family.mean(eta.ravel()).reshape(eta.shape)
    if family.link == "inverse":
        mu = np.where(eta * centre <= 0, np.copysign(np.inf, centre), mu)
    return mu if family.name == "gaussian" else np.clip(mu, 0, 1 if family.is_binomial else np.inf)


def response_limits(
    family: Family, predictor: Sequence[Floats], scale: float, dispersion: float, precision: Floats, alpha: float
) -> Floats:
    """The quantiles at alpha / 2 and 1 - alpha / 2, as two rows.

    `predictor` holds each row's linear predictor, its standard error and their degrees of freedom. `dispersion` is
    a negative binomial's. A binomial's `precision` is its number of trials, and its limits are proportions.
    """
    limits = np.empty((2, len(precision)))
    for start in range(0, len(precision), _CHUNK):
        rows = slice(start, start + _CHUNK)
        eta, error, df = (values[rows] for values in predictor)
        limits[:, rows] = _limits(family, eta, error, df, scale, dispersion, precision[rows], alpha)
    return limits


def _limits(
    family: Family, eta: Floats, error: Floats, df: Floats, scale: float, dispersion: float, w: Floats, alpha: float
) -> Floats:
    mu, slope, variance = family.moments(eta, dispersion)
    noise = np.sqrt(np.maximum(scale * variance / w, 1e-300))
    # The trapezoid rule is all but exact once its step moves the mean by less than the noise.
    step = np.clip(1 / max(np.max(np.abs(slope) * error / noise), 1e-3), 0.03, 0.5)
    reach = max(5.0, 2 - special.ndtri(alpha / 2))
    nodes = step * np.arange(-(reach // step), reach // step + 1)
    masses = np.exp(-(nodes**2) / 2) / np.exp(-(nodes**2) / 2).sum()
    deviates = -np.sign(nodes) * special.stdtrit(df[:, None], special.ndtr(-np.abs(nodes)))
    means = bounded_means(family, eta[:, None] + error[:, None] * deviates, eta[:, None])
    means = np.clip(means, -1e100 if family.name == "gaussian" else 1e-100, 1e100)

    def distribution(y: Floats) -> Floats:
        return _cdf(family.name, y[:, None], means, scale, dispersion, w[:, None], df[:, None]) @ masses

    unit = w if family.is_binomial else 1
    levels, whole = (alpha / 2, 1 - alpha / 2), not family.has_scale
    return np.array([_quantile(distribution, p, mu * unit, noise * unit, whole) / unit for p in levels])


def _cdf(name: str, y: Floats, mu: Floats, scale: float, dispersion: float, w: Floats, df: Floats) -> Floats:
    """P(Y <= y), for Y of mean mu and variance scale V(mu) / w; a binomial's Y is its count of successes."""
    if name == "gaussian":
        return special.stdtr(df, (y - mu) * np.sqrt(w / max(scale, 1e-300)))
    if name == "gamma":
        shape = w / max(scale, 1e-12)
        return special.gammainc(shape, shape * np.maximum(y, 0) / mu)
    k = np.floor(np.maximum(y, 0))
    if name == "binomial":  # overdispersion leaves w / scale effective trials
        below, above = (k + 0.5) / scale + 0.5, np.maximum(w - k - 0.5, 0) / scale + 0.5
        return np.where(y < 0, 0, np.where(k >= w, 1, special.betainc(above, below, 1 - mu)))
    excess = scale * (1 + dispersion * mu) / w - 1  # of the variance over the mean, which a negative binomial matches
    if np.all(excess < 1e-8):
        return (y >= 0) * special.gammaincc(k + 1, mu)
    excess = np.maximum(excess, 1e-8)
    return (y >= 0) * special.betainc(mu / excess, k + 1, 1 / (1 + excess))


def _quantile(cdf: Callable[[Floats], Floats], p: float, start: Floats, spread: Floats, whole: bool) -> Floats:
    """The smallest y with cdf(y) >= p, by bisection; infinite if there is none."""
    ends = []
    for sign in (-1, 1):
        distance = 3 * spread + whole
        for _ in range(40):
            short = (cdf(start + sign * distance) >= p) == (sign < 0)
            if not short.any():
                break
            distance = np.where(short, 4 * distance, distance)
        ends.append((start + sign * distance, short))
    (low, bottomless), (high, topless) = ends
    for _ in range(200):
        tolerance = 0.5 if whole else 1e-7 * np.minimum(spread, np.abs(high))
        if np.all((high - low <= np.maximum(tolerance, 1e-12 * np.abs(high))) | bottomless | topless):
            break
        middle = (low + high) / 2
        reached = cdf(middle) >= p
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return np.where(bottomless, -np.inf, np.where(topless, np.inf, np.floor(high) if whole else high))
