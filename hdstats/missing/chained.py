"""Chained equations on one small table: each incomplete column in turn is filled by a regression on the others."""

from typing import NamedTuple

import numpy as np

from hdstats._core.chained import LearningTable, Table
from hdstats._typing import Floats, Indices, Mask
from hdstats.storage.ordering import column_ranks

_ROUNDS, _MOST_PREDICTORS = 4, 40


def observed_means(table: Floats) -> Floats:
    """0 for a column that is never observed."""
    return np.nansum(table, axis=0) / np.maximum(np.sum(~np.isnan(table), axis=0), 1)


class Steps(NamedTuple):
    """Step s fills the column targets[s] from the next counts[s] of the `predictors`, with as many `slopes`.

    In a draw all rows share one error of the slopes. So a site that never measured a column is shifted, not blurred.
    """

    targets: Indices
    counts: Indices
    predictors: Indices
    intercepts: Floats
    slopes: Floats
    spreads: Floats  # four numbers that give each step's error variance

    @classmethod
    def of_means(
        cls, targets: Indices, counts: Indices, predictors: Indices, intercepts: Floats, slopes: Floats
    ) -> "Steps":
        return cls(targets, counts, predictors, intercepts, slopes, np.zeros((len(targets), 4)))


class Chain:
    """Fills gaps with conditional means or, given a seed, with draws. The columns' units and order do not matter.

    It learns a sequence of regressions while it fills its own table, and replays them on others.

    `log_counts` names a complete column, the logarithm of a response's counts. As in that response's own model, rows
    then weigh as much as their counts. A large count fixes the gaps more closely, so the draws' spread follows it too.
    """

    _rng: np.random.Generator | None = None
    _guide = -1  # that column's place among those that vary

    def __init__(
        self,
        table: Floats,
        seed: int | None = None,
        complete_too: bool = False,
        rounds: int = _ROUNDS,
        log_counts: int | None = None,
    ) -> None:
        observed = ~np.isnan(table)
        self.centres = observed_means(table)
        self.scales = np.sqrt(observed_means((table - self.centres) ** 2))
        self.varying = self.scales > 1e-12 * np.abs(self.centres)
        self._rng = None if seed is None else np.random.default_rng(seed)
        self.steps = Steps.of_means(*np.empty((3, 0), dtype=np.intp), *np.empty((2, 0)))
        if log_counts is not None and self.varying[log_counts]:
            self._guide = int(self.varying[:log_counts].sum())
        if np.count_nonzero(self.varying) > 1:
            repeats = complete_too or np.count_nonzero(~observed.all(axis=0)) > 1
            self._learn(table, complete_too, rounds if repeats else 1)

    def fill(self, table: Floats) -> Floats:
        Z, missing = self._standardized(table)
        if len(self.steps.targets) and missing.any():
            normals = self._normals(missing.sum(axis=0)[self.steps.targets].sum())
            Table(Z, missing, *self.steps[:3], normals, self._guide).replay(*self.steps[3:])
        guesses = np.tile(self.centres, (len(table), 1))
        guesses[:, self.varying] += Z * self.scales[self.varying]
        return np.where(np.isnan(table), guesses, table)

    def _normals(self, count: int) -> Floats | None:
        return None if self._rng is None else self._rng.standard_normal(count)

    def _standardized(self, table: Floats) -> tuple[Floats, Mask]:
        """The varying columns with their means in the gaps, and the gaps."""
        Z = np.ascontiguousarray((table - self.centres).compress(self.varying, axis=1) / self.scales[self.varying])
        missing = np.isnan(Z)
        Z[missing] = 0
        return Z, missing

    def _learn(self, table: Floats, complete_too: bool, rounds: int) -> None:
        """The fullest columns go first. Of too many predictors, each step draws some.

        A column predicts only once it is filled. From a start at their means, close relatives that are missing
        together would hold each other there for hundreds of rounds.
        """
        Z, missing = self._standardized(table)
        listed, n_gaps = np.argsort(column_ranks(Z)), missing.sum(axis=0)
        order = listed[(n_gaps[listed] > 0) | complete_too]
        if not len(order := order[np.argsort(n_gaps[order], kind="stable")]):
            return
        targets, first_step = np.tile(order, rounds), np.full(len(listed), -1)
        first_step[order] = np.arange(len(order))
        used = (first_step[listed] < np.arange(len(targets))[:, None]) & (listed != targets[:, None])
        if len(listed) > _MOST_PREDICTORS + 1:
            used &= _drawn(used * _relevance(Z)[np.ix_(targets, listed)], self._rng or np.random.default_rng(0))
        plan = targets, used.sum(axis=1), np.broadcast_to(listed, used.shape)[used]
        weights = np.ones(len(Z))
        if self._guide >= 0:
            logs = Z[:, self._guide] * self.scales[self.varying][self._guide]
            weights = np.exp(logs - logs.max())
        normals = self._normals(n_gaps[targets].sum() + 2 * used.sum())
        self.steps = Steps(*plan, *LearningTable(Z, missing, *plan, normals, self._guide).learn(weights))


def _relevance(Z: Floats) -> Floats:
    """The larger of two columns' plain and partial correlations.

    Two independent causes of the response have only a partial one. If neither helped to fill the other, both would
    lose some of their effect.
    """
    (n, width), plain = Z.shape, np.corrcoef(Z.T)
    precision = np.linalg.inv(plain + width / n * np.eye(width))
    roots = np.sqrt(np.diag(precision))
    return np.maximum(np.maximum(np.abs(plain), np.abs(precision) / np.outer(roots, roots)), 1e-6)


def _drawn(chances: Floats, rng: np.random.Generator) -> Mask:
    """Draws without replacement from each row: the first arrivals of exponential clocks with these rates."""
    earliness = chances / rng.standard_exponential(chances.shape)
    return earliness >= np.partition(earliness, -_MOST_PREDICTORS, axis=1)[:, -_MOST_PREDICTORS, None]
