"""A Dask array, whose chunks stay on the workers. Dask redoes the work of one that dies."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial, reduce
from itertools import groupby
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from hdstats._parallel import new_job, run_task
from hdstats._progress import counted, tally
from hdstats._typing import Floats, Indices
from hdstats.storage.base import Moments, Rows
from hdstats.storage.fetched import Fetched

Output = TypeVar("Output")

_CELLS_IN_CACHE, _CELLS_IN_A_TASK = 2**16, 2**23
_PARTS, _FEWEST_TASKS = 20, 64  # a long job goes in parts, which its progress line can count


def _dense(block: Any) -> np.ndarray:
    """A chunk as a plain array, with NaN where it is masked."""
    if sparse.issparse(block):
        return block.toarray()
    if hasattr(block, "todense"):  # of the package `sparse`
        return block.todense()
    if isinstance(block, np.ma.MaskedArray):
        return np.ma.filled(block.astype(float), np.nan)
    return np.asarray(block)


def _strips(block: np.ndarray) -> Iterator[tuple[slice, Floats]]:
    """A few rows at a time, in double precision. They share one buffer: on Dask's workers fresh memory is slow."""
    step = max(_CELLS_IN_CACHE // max(block.shape[1], 1), 16)
    buffer = np.empty_like(block[:step], dtype=float)
    for start in range(0, len(block), step):
        strip = buffer[: len(block) - start]
        strip[:] = block[start : start + step]
        yield slice(start, start + step), strip


def _products(block: np.ndarray, vectors: Floats) -> Floats:
    products = np.zeros((*vectors.shape[:-1], block.shape[1]))
    part = np.empty_like(products)
    for rows, strip in _strips(block):
        products += np.matmul(vectors[..., rows], strip, out=part)
    return products


def _sums(block: np.ndarray, shares: Floats) -> Floats:
    """The weighted means, and the sums of squares about them. Both start from one row, so that little cancels."""
    if not shares.any():
        return np.zeros((2, block.shape[1]))
    origin, (first, second) = block[shares.argmax()].astype(float), np.zeros((2, block.shape[1]))
    for rows, strip in _strips(block):
        strip -= origin
        first += shares[rows] @ strip
        second += shares[rows] @ np.square(strip, out=strip)
    return np.array([origin + first / shares.sum(), second - first**2 / shares.sum()])


def _cells(block: np.ndarray, rows: Rows, columns: Indices) -> np.ndarray:
    return block[:, columns] if rows is None else block[np.ix_(rows, columns)]


def _by_chunk(ends: Indices, positions: Indices) -> dict[int, Indices]:
    """Positions along one axis, within each chunk that has any."""
    chunks, starts = np.searchsorted(ends, positions, side="right"), np.append(0, ends)
    return {int(chunk): positions[chunks == chunk] - starts[chunk] for chunk in np.unique(chunks)}


def _joined(parts: list[np.ndarray], n_bands: int, order: Indices) -> np.ndarray:
    """Columns x rows, from parts that go across each band of rows in turn."""
    cells = np.block(_batches(parts, len(parts) // n_bands))
    return cells.T[np.argsort(order)]


def _applied(shared: list[Any], parts: list[np.ndarray], n_bands: int, order: Indices, ends: Indices) -> list[Any]:
    function, rows = shared
    return [function(_some_rows(each, rows)) for each in np.split(_joined(parts, n_bands, order), ends[:-1])]


def _some_rows(transposed: np.ndarray, rows: Rows) -> Floats:
    return np.ascontiguousarray(transposed if rows is None else transposed.take(rows, axis=1), dtype=float).T


def _batches(items: list[Any], size: int) -> list[list[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


class Remote(Fetched):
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
        super().__init__(self.array.shape)
        self._row_ends, self._column_ends = (np.cumsum(sizes) for sizes in self.array.chunks)

    @cached_property
    def _blocks(self) -> np.ndarray:
        return self.array.to_delayed()

    def _map(
        self, function: Callable[..., Floats], arguments: dict[tuple[int, int], tuple]
    ) -> dict[tuple[int, int], Floats]:
        import dask

        tasks = {at: dask.delayed(function, pure=False)(self._blocks[at], *given) for at, given in arguments.items()}
        tally("pass")
        return dask.compute(tasks)[0]

    def _by_rows(self, function: Callable[..., Floats], by_row: Floats) -> list[Floats]:
        """What each band of chunks gives for all columns."""
        rows = np.split(by_row, self._row_ends[:-1], axis=-1)
        parts = self._map(function, {(i, j): (rows[i],) for i, j in np.ndindex(self._blocks.shape)})
        return [np.hstack([parts[i, j] for j in range(len(self._column_ends))]) for i in range(len(rows))]

    def products(self, vectors: Floats) -> Floats:
        return reduce(np.add, self._by_rows(_products, vectors))

    def _moments(self, shares: Floats) -> Moments:
        means, squares = np.swapaxes(self._by_rows(_sums, shares), 0, 1)
        totals = np.array([each.sum() for each in np.split(shares, self._row_ends[:-1])])
        origin = means[totals.argmax()]
        overall = origin + totals @ (means - origin)
        return overall, squares.sum(axis=0) + totals @ (means - overall) ** 2

    def _plan(self, rows: Rows, columns: Indices) -> tuple[dict[tuple[int, int], tuple[Rows, Indices]], int, Indices]:
        """The cells that each chunk has of these, the number of bands of rows, and the order in which columns come."""
        down = dict.fromkeys(range(len(self._row_ends))) if rows is None else _by_chunk(self._row_ends, rows)
        across = _by_chunk(self._column_ends, columns)
        order = np.argsort(np.searchsorted(self._column_ends, columns, side="right"), kind="stable")
        return {(i, j): (down[i], across[j]) for i in down for j in across}, len(down), order

    def read(self, rows: Rows, columns: Indices) -> Floats:
        if 0 in (shape := (len(self) if rows is None else len(rows), len(columns))):
            return np.empty(shape)
        needed, n_bands, order = self._plan(rows, columns)
        parts = self._map(_cells, needed)
        return _some_rows(_joined([parts[at] for at in needed], n_bands, order), None)

    def map_columns(
        self, function: Callable[[Floats], Output], rows: Rows, sets: list[Indices], cells_each: int
    ) -> list[Output]:
        """The function of any rows of each set of columns, if a column's work is that of so many cells.

        It runs on the workers, so that no cell comes back.
        """
        import dask

        def task(own: list[Indices]) -> Any:
            needed, n_bands, order = self._plan(None, np.concatenate(own))
            parts = [dask.delayed(_cells, pure=False)(self._blocks[at], *given) for at, given in needed.items()]
            return dask.delayed(_applied, pure=False)(shared, parts, n_bands, order, np.cumsum(list(map(len, own))))

        most = max(_CELLS_IN_A_TASK // (max(cells_each, len(self)) * len(sets[0])), 1)
        by_chunk = groupby(sets, lambda columns: np.searchsorted(self._column_ends, columns[0], side="right"))
        with new_job() as job:
            shared = dask.delayed([partial(run_task, job, function), rows], traverse=False)  # sent once to each worker
            tasks = [task(own) for _, together in by_chunk for own in _batches(list(together), most)]
            parts = _batches(tasks, max(_FEWEST_TASKS, len(tasks) // _PARTS + 1))
            return [
                each for part in counted(parts, "part", len(parts)) for done in dask.compute(*part) for each in done
            ]

    def on_rows(self, rows: Indices) -> "Remote":
        return Remote(self.array[rows])

    def unfinished_columns(self) -> Indices:
        return np.flatnonzero(~np.isfinite(self.products(np.ones(len(self)))))
