"""A Dask array, whose chunks stay on the workers. Dask redoes the work of one that dies."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from hdstats._core import Matrix
from hdstats._core.remote import RemoteMatrix
from hdstats._typing import Floats, Indices
from hdstats.storage.base import Moments, Rows, Storage


def _dense(block: Any) -> np.ndarray:
    """A chunk as a plain array, with NaN where it is masked."""
    if sparse.issparse(block):
        return block.toarray()
    if hasattr(block, "todense"):  # of the package `sparse`
        return block.todense()
    if isinstance(block, np.ma.MaskedArray):
        return np.ma.filled(block.astype(float), np.nan)
    return np.asarray(block)


def _products(block: np.ndarray, vector: Floats) -> Floats:
    return (vector @ block.astype(float, copy=False))[None]


def _sums(block: np.ndarray, weights: Floats, origin: Floats) -> Floats:
    shifted = block - origin
    return np.stack([weights @ shifted, weights @ np.square(shifted, out=shifted)])


def _cells(block: np.ndarray, columns: Indices) -> Floats:
    return block[:, columns].astype(float)


class Remote(Storage):
    """Each operation is one task for each chunk that it needs, and returns a vector or a few columns."""

    def __init__(self, source: Any) -> None:
        import dask.array

        self.array = source if isinstance(source, dask.array.Array) else dask.array.from_zarr(source)
        if self.array.ndim != 2 or self.array.dtype.kind not in "biuf" or np.isnan(self.array.size):
            raise ValueError(
                f"X must be a matrix of numbers with known chunk sizes, but has shape {self.array.shape} and "
                f"dtype {self.array.dtype}."
            )
        self.array = self.array.map_blocks(_dense, meta=np.empty((0, 0)))
        self.shape = self.array.shape
        self._row_ends, self._column_ends = (np.cumsum(sizes) for sizes in self.array.chunks)

    @cached_property
    def _blocks(self) -> np.ndarray:
        return self.array.to_delayed()

    def _map(
        self, function: Callable[..., Floats], arguments: dict[tuple[int, int], tuple]
    ) -> dict[tuple[int, int], Floats]:
        import dask

        tasks = {at: dask.delayed(function, pure=False)(self._blocks[at], *given) for at, given in arguments.items()}
        return dask.compute(tasks)[0]

    def _sum_down(self, function: Callable[..., Floats], by_row: Floats, *by_column: Floats) -> Floats:
        rows = np.split(by_row, self._row_ends[:-1])
        columns = [np.split(each, self._column_ends[:-1]) for each in by_column]
        grid = list(np.ndindex(self._blocks.shape))
        parts = self._map(function, {(i, j): (rows[i], *(each[j] for each in columns)) for i, j in grid})
        return np.hstack([sum(parts[i, j] for i in range(len(rows))) for j in range(len(self._column_ends))])

    def products(self, vector: Floats) -> Floats:
        return self._sum_down(_products, vector)[0]

    def take(self, rows: Rows, columns: Indices) -> Floats:
        chunks = np.searchsorted(self._column_ends, columns, side="right")
        taken = np.empty((len(self), len(columns)), order="F")
        row_starts, column_starts = np.append(0, self._row_ends), np.append(0, self._column_ends)
        needed = [(i, int(j)) for i in range(len(self._row_ends)) for j in np.unique(chunks)]
        parts = self._map(_cells, {(i, j): (columns[chunks == j] - column_starts[j],) for i, j in needed})
        for (i, j), part in parts.items():
            taken[row_starts[i] : row_starts[i + 1], chunks == j] = part
        return taken if rows is None else np.asfortranarray(taken[rows])

    def reader(self, rows: Indices, columns: Indices) -> Callable[[], Floats]:
        """`take`, for any process to call. It holds only the tasks that these cells need."""
        import dask

        part = self.array[:, columns]
        return partial(np.asarray, dask.optimize(part if len(rows) == len(self) else part[rows])[0], dtype=np.float64)

    def matrix(self, rows: Rows, weights: Floats, intercept: bool, threads: int, moments: Moments | None) -> Matrix:
        if moments is None:
            positions = np.arange(len(self)) if rows is None else rows
            origin = self.array[int(positions[weights.argmax()])].compute().astype(float)
            shifts, squares = self._sum_down(_sums, np.bincount(positions, weights, len(self)) / len(weights), origin)
            moments = origin + shifts, squares - shifts**2
        return RemoteMatrix(self, rows, intercept, moments)

    def on_rows(self, rows: Indices) -> "Remote":
        return Remote(self.array[rows])

    def unfinished_columns(self) -> Indices:
        return np.flatnonzero(~np.isfinite(self.products(np.ones(len(self)))))
