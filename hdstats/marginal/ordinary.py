"""Generalized, generalized mixed and Cox models of a block of features: an ordinary fit for each."""

import numpy as np

from hdstats._parallel import stop_if_abandoned
from hdstats._typing import Floats, Mask
from hdstats.inference.wald import WaldTests
from hdstats.marginal.estimates import Estimates
from hdstats.marginal.features import Block
from hdstats.marginal.layout import FAILED, FEW_ROWS, Layout, screened

_SEPARATED = "It separates the outcomes, so its estimate is infinite."


def ordinary_fits(layout: Layout, block: Block) -> Estimates:
    values, observed, means, reasons = screened(block)
    sample, (count, k) = layout.likelihood.sample, (len(values), len(layout.own))
    coefficients, caps, shapes = np.full((count, k), np.nan), np.full((count, k), np.nan), np.zeros((count, k, k))
    theta, dispersions = np.full((count, sample.covariance.n_parameters), np.nan), np.full(count, np.nan)
    for feature in range(count):
        stop_if_abandoned()
        if feature in reasons:
            continue
        if isinstance(tests := _fitted(layout, values[feature], observed[feature]), str):
            reasons[feature] = tests
            continue
        estimate, everything = tests.estimate, np.eye(k)
        coefficients[feature], shapes[feature] = _estimable(tests), tests.covariance(everything)
        caps[feature] = tests.degrees_of_freedom(everything)
        theta[feature], dispersions[feature] = estimate.fit.nuisance.theta, estimate.scale
    rest = np.empty((count, 0, k, k)), np.full(count, np.inf), caps, theta, dispersions, observed @ sample.freq_weights
    return Estimates(
        coefficients, np.ones(count), shapes, np.arange(count), *rest, means, reasons, {}, np.zeros(count, dtype=bool)
    )


def _fitted(layout: Layout, values: Floats, observed: Mask) -> WaldTests | str:
    """On the feature's own rows; or the reason why not."""
    likelihood, sample = layout.likelihood, layout.likelihood.sample
    X = np.where(layout.own, layout.X * values[:, None], layout.X)[:, int(sample.intercept) :]
    if not observed.all():
        sample, X = sample.part(sample.freq_weights * observed), X[observed]
    likelihood = likelihood.on(sample.on_matrix(np.asfortranarray(X)))
    if not (sample.effective_size > 0 and (observed.all() or likelihood.is_identified())):
        return FEW_ROWS
    estimate = likelihood.estimate(np.arange(len(layout.own)), likelihood.best_method, tests=True)
    if estimate is None or estimate.uncertainty is None:
        return FEW_ROWS
    if estimate.uncertainty.diverged[layout.own].any():
        return _SEPARATED
    if not (estimate.fit.converged or estimate.fit.separated):
        return FAILED
    return WaldTests(likelihood, estimate)


def _estimable(tests: WaldTests) -> Floats:
    """An aliased column leaves its effect to those that it is a combination of, so they have no estimates either."""
    fit, aliased = tests.estimate.fit, tests.estimate.aliased
    if not aliased.any():
        return fit.coefficients
    normalized, lost = tests.likelihood.pool(fit.columns).normalized, aliased.copy()
    lost[~aliased] = np.abs(np.linalg.lstsq(normalized[:, ~aliased], normalized[:, aliased])[0]).max(axis=1) > 1e-6
    return np.where(lost, np.nan, fit.coefficients)
