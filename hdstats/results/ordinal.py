"""What only an ordinal fit has: its thresholds, and the test of proportional odds."""

from itertools import pairwise

import numpy as np
import pandas as pd

from hdstats._typing import Floats
from hdstats.covariance.grouping import summing
from hdstats.engine import Estimate
from hdstats.likelihoods.ordinal.likelihood import Cumulative
from hdstats.likelihoods.ordinal.proportional_odds import score_tests
from hdstats.results.fitted import FittedModel

_MOST_SLOPES = 2000


def _cumulative(model: FittedModel) -> Cumulative:
    if not isinstance(model.bound.likelihood, Cumulative):
        raise AttributeError("Only an ordinal model has thresholds.")
    return model.bound.likelihood


def threshold_estimates(model: FittedModel) -> pd.DataFrame:
    """Named for the categories on either side, as in R."""
    likelihood = _cumulative(model)
    levels = [likelihood.response.levels[int(code)] for code in likelihood.present]
    names = [f"{below}|{above}" for below, above in pairwise(levels)]
    return pd.DataFrame({"estimate": likelihood.thresholds(model.fit)}, names)


def threshold_table(model: FittedModel, estimate: Estimate) -> pd.DataFrame:
    return threshold_estimates(model).assign(**{"std err": np.sqrt(_threshold_variances(_cumulative(model), estimate))})


def _threshold_variances(likelihood: Cumulative, estimate: Estimate) -> Floats:
    sample, fit = likelihood.sample, estimate.fit
    assert estimate.uncertainty is not None
    if not fit.converged:
        return np.full(len(fit.nuisance.thresholds), np.nan)
    if sample.clusters is None:
        regression, covariance = likelihood.threshold_errors(estimate)
        return np.diag(regression @ estimate.uncertainty.covariance @ regression.T + covariance)
    X = sample.gather(fit.columns[~estimate.aliased])
    centres = sample.weights @ X / len(X)
    sizes = np.linalg.norm(X - centres, axis=0)
    information, scores = likelihood.derivatives(fit, observed=True)
    of_coefficients, of_thresholds = information.influences((X - centres) / sizes, scores)
    totals = summing(sample.clusters) @ (of_thresholds + (of_coefficients @ (centres / sizes))[:, None])
    return len(totals) * totals.var(axis=0, ddof=1)


def proportional_odds_table(model: FittedModel, estimate: Estimate) -> pd.DataFrame:
    if model.family.name != "ordinal":
        raise ValueError("test_proportional_odds is for a model of hd.ordinal.")
    likelihood, fit = _cumulative(model), model.fit
    columns, m = fit.columns[~estimate.aliased], len(fit.nuisance.thresholds)
    if m < 2:
        raise ValueError("With two categories there is one threshold, so there is nothing to test.")
    if not columns.size:
        raise ValueError("This fit has no coefficients, so there is nothing to test.")
    if not fit.converged or fit.firth:
        raise ValueError("This fit's likelihood has no proper maximum, so proportional odds cannot be tested.")
    if len(columns) * m > _MOST_SLOPES:
        raise ValueError(
            f"The test would give {len(columns)} columns a slope at each of {m} thresholds, and takes at most "
            f"{_MOST_SLOPES:,} in all. Merge categories, or use fewer columns."
        )
    terms = np.array([model.design.terms[j] for j in columns], dtype=object)
    sets = {term: np.flatnonzero(terms == term) for term in terms} | {"GLOBAL": np.arange(len(columns))}
    rows = score_tests(likelihood, fit, columns, list(sets.values()))
    return pd.DataFrame(rows, list(sets), ["chi2", "df", "p-value"]).astype({"df": int})
