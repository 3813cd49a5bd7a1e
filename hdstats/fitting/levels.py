"""How many independent units stand behind each coefficient of a mixed model."""

import numpy as np
from scipy import special

from hdstats._typing import Floats, Indices
from hdstats.fitting.sample import Sample

_MANY_LEVELS = 100  # from here on, a Z-test at 5% is within about half a point of its level


def levels_behind(sample: Sample, columns: Indices) -> Floats:
    """For each column, m levels and the k columns that share them, as two rows.

    A column that a factor's random intercepts can imitate has that factor's levels, and shares them with the others
    of its kind; so does one that its random slopes can. The coarsest such factor counts, or else the rows.
    """
    assert sample.random is not None
    X = sample.gather(columns)
    counts = np.tile([[float(sample.nobs)], [len(columns)]], len(columns))
    for grouping in sample.random.groupings:
        constant, n_effects = grouping.is_constant(X), grouping.Z.shape[1]
        kinds = [(constant, constant.sum())]
        if n_slopes := n_effects - grouping.is_constant(grouping.Z).any():
            basis = grouping.orthogonalize(sample.weights)[0]
            rest = np.array([np.sum(grouping.beyond(x, basis, sample.weights) ** 2) for x in X.T])
            slopes = ~constant & (rest <= 1e-12 * len(X) * X.var(axis=0))
            kinds.append((slopes, np.ceil(slopes.sum() / n_slopes)))
        for members, k in kinds:
            counts[:, members & (counts[0] > grouping.n_levels)] = [[grouping.n_levels], [k]]
    return counts


def effective_freedom(sample: Sample, columns: Indices) -> Floats:
    """Degrees of freedom for Wald statistics whose variances were estimated by maximum likelihood.

    In a balanced linear model such a statistic is sqrt(m / (m - k)) times a t on m - k degrees of freedom. The t
    law that is returned has the same two-sided 5% point, and heavier tails beyond.
    """
    assert sample.random is not None
    if all(grouping.n_levels >= _MANY_LEVELS for grouping in sample.random.groupings):
        return np.full(len(columns), np.inf)
    m, k = levels_behind(sample, columns)
    spare = np.maximum(m - k, 1)
    matched = special.stdtridf(0.975, special.stdtrit(spare, 0.975) * np.sqrt(m / spare))
    return np.where(m < min(_MANY_LEVELS, sample.nobs), matched, np.inf)
