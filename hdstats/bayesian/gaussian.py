"""A shrunken Gaussian model of the predictors, and the law of each row's gaps given its other cells.

With precision P, the gaps m of a centred row have covariance C = inv(P[m, m]) and mean -C P[m, o] x[o].
So a row costs one small factorization, whatever its pattern, and rows with equally many gaps share a call.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from hdstats._typing import Floats, Indices, Mask
from hdstats.covariance.shrinkage import ledoit_wolf_share

MOST_FACTOR_CELLS = 2**27
_CELLS_AT_ONCE = 2**20
_MOST_ROUNDS, _SETTLED = 20, 5e-3  # the root mean square move of the gaps, in standard deviations


@dataclass(frozen=True)
class MissingBlock:
    """Rows with equally many gaps. Each row's gaps have the covariance diag(diagonal) + root root'."""

    rows: Indices
    columns: Indices
    diagonal: Floats
    root: Floats

    @property
    def cells(self) -> tuple[Indices, Indices]:
        return self.rows[:, None], self.columns

    @property
    def variances(self) -> Floats:
        return self.diagonal + np.einsum("rgk,rgk->rg", self.root, self.root)

    def variances_of(self, vectors: Floats) -> Floats:
        """The variance of each row's gaps, combined by its vector."""
        return np.sum(self.diagonal * vectors**2, axis=1) + np.sum((vectors[:, None] @ self.root) ** 2, axis=(1, 2))

    def times(self, vectors: Floats) -> Floats:
        """Each row's covariance times its vector."""
        return self.diagonal * vectors + (self.root @ (vectors[:, None] @ self.root).transpose(0, 2, 1))[..., 0]


def _inverse_root(matrices: Floats) -> Floats:
    """R with R R' = inv(matrix)."""
    return np.swapaxes(np.linalg.inv(np.linalg.cholesky(matrices)), -1, -2)


class FullPrecision:
    """The inverse of diag(diagonal) + factor' factor, as a matrix."""

    def __init__(self, diagonal: Floats, factor: Floats) -> None:
        root = _inverse_root(factor.T @ factor + np.diag(diagonal))
        self.matrix, self.rank = root @ root.T, 0

    def times(self, table: Floats) -> Floats:
        return table @ self.matrix

    def block(self, rows: Indices, columns: Indices) -> MissingBlock:
        root = _inverse_root(self.matrix[columns[:, :, None], columns[:, None, :]])
        return MissingBlock(rows, columns, np.zeros(columns.shape), root)


class LowRankPrecision:
    """The same for a wide factor. By Woodbury's identity it is diag(1 / diagonal) - G G', with G as thin."""

    def __init__(self, diagonal: Floats, factor: Floats) -> None:
        self.diagonal, self.rank, scaled = diagonal, len(factor), (factor / diagonal).T
        self.G = scaled @ _inverse_root(np.eye(self.rank) + factor @ scaled)

    def times(self, table: Floats) -> Floats:
        return table / self.diagonal - table @ self.G @ self.G.T

    def block(self, rows: Indices, columns: Indices) -> MissingBlock:
        G, diagonal, count = self.G[columns], self.diagonal[columns], columns.shape[1]
        if count <= self.rank:
            root = _inverse_root(np.eye(count) / diagonal[:, None] - G @ G.transpose(0, 2, 1))
            return MissingBlock(rows, columns, 0 * diagonal, root)
        scaled = G * diagonal[..., None]
        root = scaled @ _inverse_root(np.eye(self.rank) - G.transpose(0, 2, 1) @ scaled)
        return MissingBlock(rows, columns, diagonal, root)


Precision = FullPrecision | LowRankPrecision


def _blocks(precision: Precision, missing: Mask) -> Iterator[MissingBlock]:
    counts = missing.sum(axis=1)
    for count in np.unique(counts[counts > 0]):
        alike, step = np.flatnonzero(counts == count), max(1, _CELLS_AT_ONCE // (count * (precision.rank or count)))
        for rows in np.split(alike, range(step, len(alike), step)):
            yield precision.block(rows, np.nonzero(missing[rows])[1].reshape(-1, count))


@dataclass(frozen=True)
class Gaussian:
    """The predictors are means + scales * z, where z has this precision. A constant column has scale 0."""

    means: Floats
    scales: Floats
    precision: Precision

    @classmethod
    def learn(cls, X: Floats) -> "Gaussian":
        """Alternate between filling the gaps, and Ledoit and Wolf's estimate with their variances added."""
        missing, (n, p) = np.isnan(X), X.shape
        _check_size(missing)
        centres, varying = np.nanmean(X, axis=0), np.nanmax(X, axis=0) > np.nanmin(X, axis=0)
        scales = np.nanstd(X, axis=0) * varying
        table, missing = _standardized(X, centres, scales), missing & varying
        unseen = missing.mean(axis=0)  # what the gaps' own variances add to each column's
        for _ in range(_MOST_ROUNDS):
            shift = table.mean(axis=0)
            table -= shift
            centres = centres + shift * scales
            shrinkage, variances = ledoit_wolf_share(table), np.einsum("ij,ij->j", table, table) / n
            weight, diagonal = (1 - shrinkage) / n, np.where(varying, shrinkage * variances + unseen, 1)
            precision = (FullPrecision if p <= n else LowRankPrecision)(diagonal, np.sqrt(weight) * table)
            moved, unseen = _refill(table, missing, precision, weight)
            if moved <= _SETTLED**2 * missing.sum():
                break
        return cls(centres, scales, precision)

    def condition(self, X: Floats) -> tuple[Floats, list[MissingBlock]]:
        """A copy of X with conditional means in its gaps, and the gaps' covariances on the scale of z."""
        blocks = list(_blocks(self.precision, np.isnan(X)))
        return self._fill(X.copy(order="F"), blocks), blocks

    def filled(self, X: Floats) -> Floats:
        """The conditional means alone, which need no room for the covariances."""
        return self._fill(X.copy(), _blocks(self.precision, np.isnan(X)))

    def _fill(self, X: Floats, blocks: Iterable[MissingBlock]) -> Floats:
        gradients = self.precision.times(_standardized(X, self.means, self.scales))
        for block in blocks:
            step = block.times(gradients[block.cells])
            X[block.cells] = self.means[block.columns] - self.scales[block.columns] * step
        return X


def _standardized(X: Floats, centres: Floats, scales: Floats) -> Floats:
    table = X - centres
    table /= np.where(scales > 0, scales, np.inf)
    return np.nan_to_num(table, copy=False)


def _refill(table: Floats, missing: Mask, precision: Precision, weight: float) -> tuple[float, Floats]:
    """Move the gaps to their means. Return the sum of squared moves, and each column's mean conditional variance.

    A row x adds weight * x x' to the covariance, and on wide data would so confirm its own last filling.
    The Sherman-Morrison formula takes it out, which only lengthens the step.
    """
    gradients, moved, variances = precision.times(table), 0.0, np.zeros(table.shape[1])
    leverages = weight * np.einsum("ij,ij->i", gradients, table)
    for block in _blocks(precision, missing):
        step = block.times(gradients[block.cells])
        step /= (1 - leverages[block.rows] + weight * np.sum(step * gradients[block.cells], axis=1))[:, None]
        table[block.cells] -= step
        moved += float(np.sum(step**2))
        variances += np.bincount(block.columns.ravel(), block.variances.ravel(), len(variances))
    return moved, variances / len(table)


def _check_size(missing: Mask) -> None:
    counts = missing.sum(axis=1)
    if (cells := int(counts @ np.minimum(counts, len(missing)))) > MOST_FACTOR_CELLS:
        raise ValueError(
            f"The covariances of these {counts.sum():,} gaps need {cells:,} numbers, and abslope holds up to "
            f"{MOST_FACTOR_CELLS:,}. Leave out the emptiest columns, or fill them first without the response."
        )
