"""A matrix that is read where it lies, a tile at a time: in an HDF5 or Zarr file, or compressed in any dtype."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise, product
from typing import Any

import numpy as np
from scipy import sparse

from hdstats._progress import tally
from hdstats._typing import Floats, Indices
from hdstats.storage.base import Moments, Rows
from hdstats.storage.fetched import Fetched

_CELLS_IN_A_TILE = 2**19


class DenseTiles:
    """Of an array that can be sliced. A tile is made of whole chunks, so that a pass decompresses each once."""

    def __init__(self, array: Any) -> None:
        self.array, self.shape, self.cells = array, array.shape, array.size
        n, p = self.shape
        height, width = getattr(array, "chunks", None) or (1, p)
        width *= min(-(-p // width), max(1, _CELLS_IN_A_TILE // (height * width)))
        height *= max(1, _CELLS_IN_A_TILE // (height * width))
        self.edges = np.append(np.arange(0, n, height), n), np.append(np.arange(0, p, width), p)

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        return np.asarray(self.array[rows, columns])


class CompressedTiles:
    """Of compressed rows or columns, whose three arrays can be sliced."""

    def __init__(self, data: Any, indices: Any, indptr: Any, shape: tuple[int, int], by_rows: bool) -> None:
        self.data, self.indices, self.shape, self.by_rows = data, indices, shape, by_rows
        self.starts = np.asarray(indptr[:], dtype=np.intp)
        self.cells = int(self.starts[-1])
        inner = np.searchsorted(self.starts, np.arange(0, self.cells, _CELLS_IN_A_TILE))
        cut = np.union1d(inner, [0, len(self.starts) - 1])
        self.edges = (cut, np.array([0, shape[1]])) if by_rows else (np.array([0, shape[0]]), cut)

    def read(self, rows: slice, columns: slice) -> sparse.sparray:
        major, minor, length = (rows, columns, self.shape[1]) if self.by_rows else (columns, rows, self.shape[0])
        starts = self.starts[major.start : major.stop + 1]
        indices, data = (each[starts[0] : starts[-1]] for each in (self.indices, self.data))
        parts = data.astype(np.float64, copy=False), indices, (starts - starts[0]).astype(indices.dtype)
        tile = sparse.csr_array(parts, (len(starts) - 1, length))
        tile = tile if minor.stop - minor.start == length else tile[:, minor]
        return tile if self.by_rows else tile.T


class Streamed(Fetched):
    def __init__(self, tiles: DenseTiles | CompressedTiles) -> None:
        super().__init__(tiles.shape)
        self.tiles = tiles

    @property
    def cells(self) -> int:
        return self.tiles.cells

    def _slices(self) -> Iterator[tuple[slice, slice]]:
        down, across = ([slice(*ends) for ends in pairwise(each.tolist())] for each in self.tiles.edges)
        return product(down, across)

    def _weighted(self, vectors: Floats) -> Iterator[tuple[Floats, Any, slice]]:
        """Each tile, with its part of the vectors and its columns. A gap must not spoil a product by a factor of 0."""
        for rows, columns in self._slices():
            part = vectors[..., rows]
            if (used := np.atleast_2d(part).any(axis=0)).any():
                tile = self.tiles.read(rows, columns)
                if used.all() or not self._unfinished.size:
                    yield part, tile, columns
                else:
                    yield part[..., used], tile[np.flatnonzero(used)], columns

    def products(self, vectors: Floats) -> Floats:
        tally("pass")
        total = np.zeros((*vectors.shape[:-1], self.shape[1]))
        with np.errstate(all="ignore"):  # columns that are not in use may hold anything
            for part, tile, columns in self._weighted(vectors):
                total[..., columns] += part @ tile.astype(np.float64, copy=False)
        return total

    def read(self, rows: Rows, columns: Indices) -> Floats:
        rows = np.arange(len(self)) if rows is None else rows
        taken = np.empty((len(rows), len(columns)), order="F")
        for down, across in self._slices():
            i = slice(*np.searchsorted(rows, [down.start, down.stop]))
            j = np.flatnonzero((columns >= across.start) & (columns < across.stop))
            if i.stop == i.start or not len(j):
                continue
            down = slice(int(rows[i][0]), int(rows[i][-1]) + 1)
            if isinstance(self.tiles, DenseTiles) or not self.tiles.by_rows:
                across = slice(int(columns[j].min()), int(columns[j].max()) + 1)
            tile: Any = self.tiles.read(down, across)[:, columns[j] - across.start]
            taken[i, j] = (tile.toarray() if sparse.issparse(tile) else tile)[rows[i] - down.start]
        return taken

    def combine(self, rows: Rows, columns: Indices, coefficients: Floats) -> Floats:
        if self.can_keep(len(columns)):
            return self.take(rows, columns) @ coefficients
        total, vector = np.zeros(len(self)), np.bincount(columns, coefficients, self.shape[1])
        for down, across in self._slices():
            if len(used := np.flatnonzero(vector[across])):
                total[down] += self.tiles.read(down, across)[:, used] @ vector[across][used]
        return total if rows is None else total[rows]

    def _moments(self, shares: Floats) -> Moments:
        """The second pass is about the means of the first, and corrects their rounding."""
        means, sums = self.products(shares), np.zeros((2, self.shape[1]))
        with np.errstate(all="ignore"):
            for part, tile, columns in self._weighted(shares):
                sums[:, columns] += _sums_about(means[columns], part, tile)
            moments = np.array([means + sums[0], sums[1] - sums[0] ** 2])
        means, variances = np.where(np.isfinite(moments).all(axis=0), moments, 0)
        return means, variances

    @cached_property
    def _unfinished(self) -> Indices:
        return np.flatnonzero(~np.isfinite(self.products(np.ones(len(self)))))

    def unfinished_columns(self) -> Indices:
        return self._unfinished


def _sums_about(origins: Floats, weights: Floats, tile: Any) -> Floats:
    """The weighted sums of each column's deviations, and of their squares. Zeros are counted all at once."""
    if not sparse.issparse(tile):
        deviations = tile - origins
        return np.array([weights @ deviations, weights @ np.square(deviations, out=deviations)])
    tile = tile.tocsc(copy=True)
    tile.sum_duplicates()
    counts, width = np.diff(tile.indptr), len(origins)
    columns, own = np.repeat(np.arange(width), counts), weights[tile.indices]
    zeros = weights.sum() - np.bincount(columns, own, width)
    zeros[np.bincount(columns[own > 0], minlength=width) == np.count_nonzero(weights)] = 0
    deviations = tile.data - origins[columns]
    return np.array([np.bincount(columns, own * deviations**k, width) + zeros * (-origins) ** k for k in (1, 2)])
