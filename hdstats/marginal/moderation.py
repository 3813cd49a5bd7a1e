"""Empirical Bayes moderation of the error variances (Smyth 2004)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from hdstats._typing import Floats
from hdstats.marginal.estimates import Estimates

_FEWEST_FEATURES = 3


class Prior(NamedTuple):
    """A scaled inverse chi-squared law."""

    variance: float
    df: float


def fitted_prior(variances: Floats, df: Floats) -> Prior | None:
    """By the moments of the log variances: log s^2 is log sigma^2 plus the log of a chi-squared over its df."""
    known = np.isfinite(variances) & (df > 0)
    if known.sum() < _FEWEST_FEATURES:
        return None
    variances, (halves, positions) = variances[known], np.unique(df[known] / 2, return_inverse=True)
    variances = np.maximum(variances, 1e-5 * np.median(variances))
    logs = np.log(variances) - (special.digamma(halves) - np.log(halves))[positions]
    excess = logs.var(ddof=1) - special.polygamma(1, halves)[positions].mean()
    if excess <= 1e-12:
        return Prior(float(variances.mean()), np.inf)
    half = np.exp(optimize.brentq(lambda log: np.log(special.polygamma(1, np.exp(log)) / excess), -20, 30))
    return Prior(float(np.exp(logs.mean() + special.digamma(half)) / half), float(2 * half))


def moderated(estimates: Estimates, prior: Prior, total_df: float) -> Estimates:
    """Without random effects. A test has no more df than all features have together."""
    share = estimates.df / (estimates.df + prior.df)
    scales = share * estimates.scales + (1 - share) * prior.variance
    return replace(estimates, scales=scales, error_variances=scales, df=np.minimum(estimates.df + prior.df, total_df))
