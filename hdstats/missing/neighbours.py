"""Fills a column's gaps from the few columns that correlate most with it, among very many."""

from dataclasses import dataclass

import numpy as np

from hdstats._parallel import stop_if_abandoned
from hdstats._typing import Floats, Indices, Mask

N_NEIGHBOURS = 5
_SHORTLIST = 7  # found in single precision; double precision then ranks them, so that rounding decides nothing
_MOST_COMPARED = 25_000  # columns in one search, whose cost is their square
_CELLS_AT_ONCE = 2**22
_FAR = 3.0  # standard deviations. Two skewed columns are not neighbours for having an outlier in the same row


@dataclass(frozen=True)
class Neighbours:
    """Each row of `columns` has a target, then its neighbours from the nearest on. `means` and `covariances` are
    theirs where the target is observed. A target with few neighbours fills its row with itself, at covariance 0.
    """

    columns: Indices
    means: Floats
    covariances: Floats

    @classmethod
    def learn(cls, errors: Floats, missing: Mask, targets: Indices, size: float) -> "Neighbours":
        """`errors` is columns x rows, with 0 where `missing`. Its correlations rest on `size` observations."""
        found = [_search(errors, block, targets, size) for block in _blocks(errors)]
        columns = np.vstack(found)
        columns = columns[np.argsort(columns[:, 0])]
        step = max(_CELLS_AT_ONCE // (4 * errors.shape[1] * columns.shape[1]), 1)
        chunks = np.split(columns, range(step, len(columns), step))
        means, covariances = zip(*(_moments(errors, missing, chunk) for chunk in chunks), strict=True)
        return cls(columns, np.concatenate(means), np.concatenate(covariances))

    def of(self, targets: Indices) -> "Neighbours":
        kept = np.isin(self.columns[:, 0], targets)
        return Neighbours(self.columns[kept], self.means[kept], self.covariances[kept])

    @property
    def squared_correlations(self) -> Floats:
        """Of each target with its nearest neighbour."""
        return self.covariances[:, 0, 1] ** 2 / (self.covariances[:, 0, 0] * self.covariances[:, 1, 1])

    def add_means(self, means: Floats, errors: Floats, missing: Mask) -> None:
        """Add to each gap its expected error, given the neighbours that its row has. All are columns x rows."""
        cells, step = np.nonzero(missing[self.columns[:, 0]]), _CELLS_AT_ONCE // 4 // N_NEIGHBOURS**2
        for start in range(0, len(cells[0]), step):
            own, rows = (each[start : start + step] for each in cells)
            near = self.columns[own, 1:], rows[:, None]
            seen = ~missing[near]
            among = np.where(seen[:, :, None] & seen[:, None], self.covariances[own, 1:, 1:], np.eye(N_NEIGHBOURS))
            weights = np.linalg.solve(among, ((errors[near] - self.means[own, 1:]) * seen)[:, :, None])[:, :, 0]
            shifts = np.einsum("ck,ck->c", weights, self.covariances[own, 0, 1:])
            means[self.columns[own, 0], rows] += self.means[own, 0] + shifts


def _blocks(errors: Floats) -> list[Indices]:
    """The columns that vary. Too many are sorted by a moment that close neighbours share, and searched in parts."""
    squares = np.einsum("ji,ji->j", errors, errors)
    columns = np.flatnonzero(squares > 1e-12)
    if len(columns) <= _MOST_COMPARED:
        return [columns]
    direction = np.einsum("ji,ji->i", errors, errors)
    moments = np.abs(errors @ (direction - direction.mean()))[columns] / np.sqrt(squares[columns])
    return np.array_split(columns[np.argsort(moments)], -(-len(columns) // _MOST_COMPARED))


def _search(errors: Floats, block: Indices, targets: Indices, size: float) -> Indices:
    """A row for each target that has a neighbour: a column that gains 2 log p + 2 in log-likelihood ratio, which the
    best of p unrelated ones does about once in twenty times.
    """
    unit = errors[block]
    unit /= np.sqrt(np.einsum("ji,ji->j", unit, unit) / unit.shape[1])[:, None]
    np.clip(unit, -_FAR, _FAR, out=unit)
    unit /= np.sqrt(np.einsum("ji,ji->j", unit, unit))[:, None]
    chance = np.sqrt(-np.expm1(-(2 * np.log(max(len(block), 1)) + 2) / size))
    single, wanted = unit.astype(np.float32), np.flatnonzero(np.isin(block, targets))
    found, step = [np.empty((0, N_NEIGHBOURS + 1), dtype=np.intp)], max(_CELLS_AT_ONCE // max(unit.shape), 1)
    for start in range(0, len(wanted), step):
        stop_if_abandoned()
        own = wanted[start : start + step]
        sizes, rows = single[own] @ single.T, np.arange(len(own))
        np.abs(sizes, out=sizes)
        sizes[rows, own] = 0
        shortlist, exact = np.tile(own[:, None], _SHORTLIST), np.zeros((len(own), _SHORTLIST))
        for place in range(_SHORTLIST):
            best = sizes.argmax(axis=1)
            going = np.flatnonzero(sizes[rows, best] > chance - 1e-4)
            if going.size == 0:
                break
            sizes[rows, best], shortlist[going, place] = 0, best[going]
            exact[going, place] = np.abs(np.einsum("ji,ji->j", unit[own[going]], unit[best[going]]))
        order = rows[:, None], np.argsort(-exact, axis=1)[:, :N_NEIGHBOURS]
        near = np.where(exact[order] > chance, shortlist[order], own[:, None])
        found.append(block[np.column_stack([own, near])[near[:, 0] != own]])
    return np.vstack(found)


def _moments(errors: Floats, missing: Mask, columns: Indices) -> tuple[Floats, Floats]:
    """Each correlation is from the rows that have both columns. Together they need not be positive definite, so the
    diagonal grows by twice what they lack, and by the noise of a correlation.
    """
    seen = 1.0 - (missing[columns] | missing[columns[:, :1]])
    values, counts = errors[columns], np.maximum(seen.sum(axis=2), 1)
    means = np.einsum("tki,tki->tk", values, seen) / counts
    values = (values - means[:, :, None]) * seen
    squares, across = values**2 @ seen.transpose(0, 2, 1), values @ values.transpose(0, 2, 1)
    real, identity = columns != columns[:, :1], np.eye(columns.shape[1])
    real[:, 0] = True
    correlations = across / np.sqrt(squares * squares.transpose(0, 2, 1) + 1e-300)
    correlations = np.where(real[:, :, None] & real[:, None], correlations, identity)
    ridge = 2 * np.maximum(-np.linalg.eigvalsh(correlations)[:, 0], 0) + real.sum(axis=1) / counts[:, 0] / 2
    scales = np.sqrt(np.diagonal(squares, axis1=1, axis2=2) / counts + 1e-12)
    return means, (correlations + ridge[:, None, None] * identity) * scales[:, :, None] * scales[:, None]
