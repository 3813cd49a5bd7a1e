"""Which cells of the frailties' information Laplace's approximation keeps."""

from typing import NamedTuple

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.covariance.random_effects import RandomEffects
from hdstats.likelihoods.cox.risk_sets import RiskSets

_MANY_LEVELS, _SMALL_SHARE = 50, 0.02  # coxme's rule
MOST_DENSE = 2000  # effects


class Sparsity(NamedTuple):
    """Risk sets join all levels, so the information is dense. As in R's coxme, it is taken as 0 between the `small`
    levels of a factor that has many, where it is of the order of 1 / levels. The cost is then linear in the rows.

    A cell is one of that factor's levels, at a slot where one of its rows leaves or enters.
    """

    small: Indices
    dense: Indices  # all the other effects
    cell_starts: Indices  # by level
    cell_slots: Indices
    cells_of_rows: Indices  # where each leaves, and where it enters

    @classmethod
    def of(cls, effects: RandomEffects, sets: RiskSets, freq_weights: Floats) -> "Sparsity":
        blocking, n_slots = effects.blocking, len(sets.times)
        leader = effects.groupings[blocking.order[0]]
        shares = np.bincount(leader.codes, freq_weights) / freq_weights.sum()
        is_small = (shares <= _SMALL_SHARE) & (leader.n_levels >= _MANY_LEVELS)
        is_dense = np.ones(len(blocking.cell), dtype=bool)
        is_dense[blocking.numbers[blocking.order[0]][is_small]] = False
        keys = leader.codes * n_slots + np.array([sets.leaves // 2, sets.enters])
        cells, of_rows = np.unique(keys, return_inverse=True)
        starts = np.searchsorted(cells, np.arange(leader.n_levels + 1) * n_slots)
        return cls(np.flatnonzero(is_small), np.flatnonzero(is_dense), starts, cells % n_slots, of_rows.reshape(2, -1))
