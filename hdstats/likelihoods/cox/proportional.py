"""The score test of proportional hazards (Grambsch and Therneau 1994)."""

import numpy as np

from hdstats._typing import Floats
from hdstats.engine import Fit
from hdstats.likelihoods.cox.likelihood import Cox

TRANSFORMS = ("km", "rank", "identity", "log")


def trend_scores(likelihood: Cox, fit: Fit, X: Floats, transform: str) -> tuple[Floats, Floats]:
    """The score for adding each column times g(time), and its variance beside the columns. Frailties stay fixed."""
    sets, sums = likelihood.risk_sets, likelihood.sums(likelihood.sample.eta(fit), fit.nuisance)
    g = _transformed(likelihood, transform)
    g = g - np.average(g[sets.slots], weights=sets.masses)
    means, by_term = sums.means(X), g[sets.slots]
    score = (sets.events * g[sets.leaves // 2]) @ X - (sets.masses * by_term) @ means

    def information(power: int) -> Floats:
        """The sum over terms of mass g^power times the covariance of X in the risk set."""
        masses = (sets.masses * by_term**power)[:, None]
        return X.T @ (sums.shares(masses) * X) - means.T @ (masses * means)

    cross = information(1)
    return score, information(2) - cross @ np.linalg.solve(information(0), cross)


def _transformed(likelihood: Cox, transform: str) -> Floats:
    """By slot; 0 in the empty ones."""
    response, counts, sets = likelihood.response, likelihood.sample.freq_weights, likelihood.risk_sets
    times, positions = np.unique(response.y, return_inverse=True)
    leaving = np.bincount(positions, counts)
    if transform == "km":  # 1 - S just before each time, over all strata
        at_risk = np.cumsum(leaving[::-1])[::-1]
        if response.start is not None:
            entered = np.bincount(np.searchsorted(times, response.start, "right"), counts, len(times) + 1)
            at_risk = at_risk - (counts.sum() - np.cumsum(entered)[:-1])
        values = 1 - np.cumprod(np.append(1, 1 - np.bincount(positions, counts * response.event) / at_risk))[:-1]
    elif transform == "rank":
        values = np.cumsum(leaving) - (leaving - 1) / 2
    elif transform == "log":
        if response.y[response.event > 0].min() <= 0:
            raise ValueError("transform='log' needs events at positive times. Use 'km' or 'rank'.")
        values = np.log(np.where(times > 0, times, 1))
    else:
        values = times
    return np.where(np.isfinite(sets.times), values[np.searchsorted(times, sets.times)], 0)
