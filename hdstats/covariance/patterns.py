"""The blocks of a repeated-measures covariance. Those with the same visits share one matrix and one factorization."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from hdstats._core.patterned import BlockDiagonal
from hdstats._typing import Floats, Indices, Mask

if TYPE_CHECKING:
    from hdstats.covariance.repeated import RepeatedMeasures

_STEP = 1e-30  # a complex step subtracts nothing, so it can be this small


class Patterns:
    """`rows` is blocks x width, sorted by pattern, with -1 where a block is shorter. There V is the identity."""

    def __init__(self, covariance: "RepeatedMeasures") -> None:
        self.covariance, blocks = covariance, covariance.blocks
        order, sizes = np.lexsort((covariance.positions, covariance.codes, blocks)), np.bincount(blocks)
        places = np.empty(len(blocks), dtype=np.intp)
        places[order] = np.arange(len(order)) - (np.cumsum(sizes) - sizes)[blocks[order]]
        rows = np.full((len(sizes), sizes.max()), -1)
        rows[blocks, places] = np.arange(len(blocks))
        features = [
            covariance.precision,
            covariance.positions,
            covariance.arms,
            _first_places(covariance.codes, places),
        ]
        for grouping in covariance.groupings:
            features += [_first_places(grouping.codes, places), *grouping.Z.T]
        keys = np.vstack([np.column_stack(features), np.zeros(len(features))])[rows].reshape(len(rows), -1)
        # Bytes sort far faster than rows of numbers.
        _, first, labels = np.unique(keys.view(f"V{keys[0].nbytes}")[:, 0], return_index=True, return_inverse=True)
        by_pattern = np.argsort(labels, kind="stable")
        self.rows, self.labels, self.counts = rows[by_pattern], labels[by_pattern], np.bincount(labels)
        self.sizes = sizes[by_pattern]
        self.starts = np.cumsum(self.counts) - self.counts
        self.slots = np.argsort(by_pattern)[blocks] * rows.shape[1] + places  # of each row, in `rows` when flattened
        self._lay_out(rows[first])

    def _lay_out(self, rows: Indices) -> None:
        """Each cell of each pattern's matrix is one of a few distinct entries of Sigma, times its `_scaling`."""
        covariance, present = self.covariance, rows >= 0
        both = present[:, :, None] & present[:, None, :]
        self._padding, self.present = np.eye(rows.shape[1]) * ~present[:, :, None], present
        within = both & _equal(covariance.codes[rows])
        roots, positions = covariance.precision[rows] ** -0.5, covariance.positions[rows]
        self._scaling = within * roots[:, :, None] * roots[:, None, :]
        first, second = positions[:, :, None] * within, positions[:, None, :] * within
        if covariance.structure.is_continuous:
            values, keys = np.unique(np.abs(first - second), return_inverse=True)
            pairs = np.array([values, np.zeros(len(values))])
        else:
            count = covariance.structure.n_visits
            values, keys = np.unique(np.maximum(first, second) * count + np.minimum(first, second), return_inverse=True)
            pairs = np.array(np.divmod(values, count))
        self._cells = keys.reshape(within.shape) + len(values) * covariance.arms[rows][:, :, None]
        self._first, self._second = pairs
        self._effects = [(each.Z[rows], both & _equal(each.codes[rows])) for each in covariance.groupings]

    def gather(self, columns: Floats) -> Floats:
        """Blocks x width x columns, with 0 for the padding."""
        padded = np.zeros((self.rows.size, columns.shape[1]))
        padded[self.slots] = columns
        return padded.reshape(*self.rows.shape, -1)

    def scatter(self, blocks: Floats) -> Floats:
        return blocks.reshape(self.rows.size, -1)[self.slots]

    def expanded(self, matrices: Floats) -> BlockDiagonal:
        """The matrix of all rows, from one for each pattern."""
        return BlockDiagonal(self.rows, self.labels, self.sizes, matrices)

    def totals(self, by_block: Floats) -> Floats:
        """The sum over each pattern's blocks."""
        return np.add.reduceat(by_block, self.starts)

    def _entries(self, theta: Floats) -> Floats:
        covariance = self.covariance
        entries = covariance.structure.covariances(covariance.by_arm(theta), self._first, self._second)
        return entries.reshape(*theta.shape[:-1], -1)

    def jacobian(self, theta: Floats) -> Floats:
        """The residual parameters x the distinct entries."""
        return self._entries(theta + 1j * _STEP * np.eye(self.covariance.n_residual, len(theta))).imag / _STEP

    def matrices(self, theta: Floats) -> Floats:
        """Each pattern's V."""
        matrices = self._entries(theta)[self._cells] * self._scaling + self._padding
        for (Z, same), root in zip(self._effects, self.covariance.roots(theta), strict=True):
            matrices += same * (Z @ (root @ root) @ Z.swapaxes(1, 2))
        return matrices

    def derivatives(self, theta: Floats, jacobian: Floats, part: slice) -> Floats:
        """Parameters x some patterns x width x width."""
        pieces, covariance = [jacobian[:, self._cells[part]] * self._scaling[part]], self.covariance
        for (Z, same), grouping, root in zip(self._effects, covariance.groupings, covariance.roots(theta), strict=True):
            changes = (grouping.cells @ root + root @ grouping.cells)[:, None]
            pieces.append(same[part] * (Z[part] @ changes @ Z[part].swapaxes(1, 2)))
        return np.concatenate(pieces) if len(pieces) > 1 else pieces[0]

    def collected(self, D: Floats) -> tuple[Floats, list[Floats]]:
        """The gradient of sum(D * V), for a symmetric D, in the distinct entries and in each grouping's S^2."""
        size = len(self._first) * self.covariance.n_arms
        entries = np.bincount(self._cells.ravel(), (D * self._scaling).ravel(), size).astype(float)
        return entries, [np.sum(Z.swapaxes(1, 2) @ (same * D) @ Z, axis=0) for Z, same in self._effects]

    def gradient(self, theta: Floats, entries: Floats, squares: list[Floats]) -> Floats:
        """From what `collected` gives."""
        parts = zip(self.covariance.groupings, self.covariance.roots(theta), squares, strict=True)
        effects = [2 * np.tensordot(grouping.cells, root @ square) for grouping, root, square in parts]
        return np.concatenate([self.jacobian(theta) @ entries, *effects])


def _equal(codes: Indices) -> Mask:
    return codes[:, :, None] == codes[:, None, :]


def _first_places(codes: Indices, places: Indices) -> Indices:
    """A label for each level that is the same in blocks of the same make: the place of its first row."""
    first = np.full(codes.max() + 1, places.max())
    np.minimum.at(first, codes, places)
    return first[codes]


@dataclass(frozen=True)
class BlockMetric:
    """The inverse of some `matrices`, one for each pattern. It raises LinAlgError unless they are positive definite."""

    patterns: Patterns
    matrices: Floats

    @cached_property
    def whiteners(self) -> Floats:
        """C, with C V C' = I."""
        return np.linalg.inv(np.linalg.cholesky(self.matrices))

    @cached_property
    def inverses(self) -> Floats:
        return self.whiteners.swapaxes(1, 2) @ self.whiteners

    @cached_property
    def log_determinant(self) -> float:
        pivots = np.diagonal(self.whiteners, axis1=1, axis2=2)
        return float(-2 * self.patterns.counts @ np.log(pivots).sum(axis=1, where=self.patterns.present))

    @cached_property
    def conditioning(self) -> float:
        """The most that a row's variance is over what earlier rows leave of it, or that one SD is over another."""
        pivots, variances = (np.diagonal(each, axis1=1, axis2=2) for each in (self.whiteners, self.matrices))
        pivots, variances = pivots[self.patterns.present], variances[self.patterns.present]
        return float(max(np.max(pivots**2 * variances), np.sqrt(variances.max() / variances.min())))

    def retained(self, old: "BlockMetric") -> float:
        """A c <= 1 with V^-1 >= c V_old^-1. The Frobenius norm bounds the largest eigenvalue."""
        difference = (self.matrices - old.matrices) * self.patterns.present[:, None]
        change = old.whiteners @ difference @ old.whiteners.swapaxes(1, 2)
        return float(1 / (1 + np.linalg.norm(change, axis=(1, 2)).max()))

    def solve(self, columns: Floats) -> Floats:
        return self.patterns.expanded(self.inverses).times(columns)

    def whiten(self, columns: Floats) -> Floats:
        return self.patterns.expanded(self.whiteners).times(columns)

    def whiten_transposed(self, columns: Floats) -> Floats:
        return self.patterns.expanded(self.whiteners.swapaxes(1, 2)).times(columns)
