"""How many independent units stand behind each coefficient of a mixed model."""

from dataclasses import replace

import numpy as np
from scipy import special

from hdstats._typing import Floats, Indices
from hdstats.covariance.base import Rows
from hdstats.covariance.grouping import Grouping, is_constant_within
from hdstats.covariance.random_effects import RandomEffects

_MANY_LEVELS = 100  # from here on, a Z-test at 5% is within about half a point of its level


def levels_behind(effects: RandomEffects, sample: Rows, columns: Indices) -> Floats:
    """For each column, m levels and the k columns that share them, as two rows. Without any levels, m is infinite.

    A column that a factor's random intercepts can imitate has that factor's levels, and shares them with the others
    of its kind; so does one that its random slopes can. If they imitate only a share s of it, they govern that share
    of its variance, and Satterthwaite's rule gives m / s^2 and k / s. The factor that gives the fewest levels counts.
    """
    X = sample.gather(columns)
    counts = np.tile([[np.inf], [0.0]], len(columns))
    for grouping in effects.groupings:
        intercepts = replace(grouping, Z=np.ones((len(X), 1)))
        shares = by_means = _imitated_shares(intercepts, X, sample.weights)
        if n_slopes := grouping.Z.shape[1] - is_constant_within(grouping.codes, grouping.Z).any():
            shares = np.maximum(by_means, _imitated_shares(grouping, X, sample.weights))
        constant, mostly = by_means >= 0.9 * shares, shares > 0.5
        k = np.where(constant, np.sum(mostly & constant), np.ceil(np.sum(mostly & ~constant) / max(n_slopes, 1)))
        fewer = shares**2 > grouping.n_levels / counts[0]
        counts[:, fewer] = grouping.n_levels / shares[fewer] ** 2, np.maximum(k[fewer], 1) / shares[fewer]
    return counts


def _imitated_shares(grouping: Grouping, X: Floats, weights: Floats) -> Floats:
    """Each column's adjusted R-squared, from a fit of Z in every level."""
    basis, triangles = grouping.orthogonalize(weights)
    spare = len(X) - np.count_nonzero(np.diagonal(triangles, axis1=1, axis2=2))
    left = np.array([weights @ grouping.beyond(x, basis, weights) ** 2 for x in X.T])
    totals = weights @ (X - weights @ X / weights.sum()) ** 2
    unexplained = left / np.where(np.ptp(X, axis=0) > 0, totals, np.inf) * (len(X) - 1) / max(spare, 1)
    return np.maximum(1 - unexplained, 0).round(9)


def effective_df(effects: RandomEffects, sample: Rows, columns: Indices) -> Floats:
    """Degrees of freedom for Wald statistics whose variances were estimated by maximum likelihood.

    In a balanced linear model such a statistic is sqrt(m / (m - k)) times a t on m - k degrees of freedom. The t
    law that is returned has the same two-sided 5% point, and heavier tails beyond.
    """
    if all(grouping.n_levels >= _MANY_LEVELS for grouping in effects.groupings):
        return np.full(len(columns), np.inf)
    m, k = levels_behind(effects, sample, columns)
    few, m = m < _MANY_LEVELS, np.minimum(m, _MANY_LEVELS)
    spare = np.maximum(m - k, 1)
    return np.where(few, special.stdtridf(0.975, special.stdtrit(spare, 0.975) * np.sqrt(m / spare)), np.inf)
