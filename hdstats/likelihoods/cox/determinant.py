"""The determinant in Laplace's approximation to the partial likelihood with frailties."""

import numpy as np

from hdstats._core.cox import FrailtyLoss
from hdstats._typing import Floats
from hdstats.covariance.random_effects import RandomEffects
from hdstats.likelihoods.cox.risk_sets import RiskSets

_MANY_LEVELS, _SMALL_SHARE = 50, 0.02  # coxme's rule
MOST_DENSE = 2000  # effects


class Determinant:
    """log det(I + U'MU). Risk sets join all levels, so the matrix is dense.

    As in R's coxme, it is taken as 0 between the small levels of a factor that has many, where it is of the order of
    1 / levels. The cost is then linear in the rows.
    """

    def __init__(self, effects: RandomEffects, sets: RiskSets, freq_weights: Floats) -> None:
        self.effects, self.sets = effects, sets
        self.position = int(np.argmax([each.n_levels for each in effects.groupings]))
        grouping, numbers = effects.groupings[self.position], effects.blocking.numbers
        shares = np.bincount(grouping.codes, freq_weights) / freq_weights.sum()
        self.is_small = (shares <= _SMALL_SHARE) & (grouping.n_levels >= _MANY_LEVELS)
        self.sparse = numbers[self.position][self.is_small]
        self.dense = np.setdiff1d(np.arange(sum(each.size for each in numbers)), self.sparse)
        if self.sparse.size:
            # A cell is a level at a slot where one of its rows leaves or enters.
            n_slots, ends = len(sets.times), np.array([sets.leaves // 2, sets.enters])
            cells, self.cells_of_rows = np.unique(grouping.codes * n_slots + ends, return_inverse=True)
            self.levels, self.slots = np.divmod(cells, n_slots)

    def __call__(self, loss: FrailtyLoss, offset: Floats) -> float:
        columns = loss.information(self.dense)
        rest, total = columns[self.dense] + np.eye(len(self.dense)), 0.0
        if self.sparse.size:
            blocks = self._blocks(loss, offset)[self.is_small] + np.eye(self.sparse.shape[1])
            total = float(np.linalg.slogdet(blocks)[1].sum())
            if self.dense.size:
                coupling = columns[self.sparse]
                rest -= np.tensordot(coupling, np.linalg.solve(blocks, coupling), ((0, 1), (0, 1)))
        return total + float(np.linalg.slogdet(rest)[1])

    def _blocks(self, loss: FrailtyLoss, offset: Floats) -> Floats:
        """Each level's own block. It needs the sum over terms of mass (S - fraction E)^2 / W^2, where S sums the
        level's rows at risk and E its events. S changes only at the level's cells.
        """
        sets, grouping, eta = self.sets, self.effects.groupings[self.position], np.add(loss.predictor, offset)
        U, top = grouping.Z @ self.effects.roots(loss.factor.parameters)[self.position], eta.max()
        scaled = sets.masses * np.exp(np.minimum(2 * (top - np.asarray(loss.sums.log_totals)), 600))
        c0, c1, c2 = (np.bincount(sets.slots, scaled * sets.fractions**k, len(sets.times)) for k in range(3))
        spans = np.diff(np.cumsum(c0)[self.slots], prepend=0)
        spans[np.append(True, np.diff(self.levels) > 0)] = 0
        c1, c2, (leaves, enters), count = c1[self.slots], c2[self.slots], self.cells_of_rows, len(self.slots)
        at_risk, dying = [], []
        for risks in U.T * (sets.exposed * np.exp(eta - top)):
            changes = np.bincount(leaves, risks, count) - np.bincount(enters, risks, count)
            at_risk.append(np.cumsum(changes[::-1])[::-1])
            dying.append(np.bincount(leaves, risks * (sets.leaves & 1), count))
        blocks = np.empty((grouping.n_levels, U.shape[1], U.shape[1]))
        for a, b in zip(*np.triu_indices(U.shape[1]), strict=True):
            shared = at_risk[a] * (at_risk[b] * spans - dying[b] * c1) + dying[a] * (dying[b] * c2 - at_risk[b] * c1)
            own = np.bincount(grouping.codes, U[:, a] * U[:, b] * loss.sums.expected)
            blocks[:, a, b] = blocks[:, b, a] = own - np.bincount(self.levels, shared)
        return blocks
