"""Dense and sparse matrices in memory."""

import mmap
from typing import Any

import numpy as np
from scipy import sparse

from hdstats._core import DenseMatrix, Matrix
from hdstats._core.sparse import SparseMatrix
from hdstats._parallel import serial_blas
from hdstats._typing import Floats, Indices
from hdstats.storage.base import Moments, Rows, Storage

_CELLS_WORTH_A_SKETCH = 100_000


def copy_rows(array: np.ndarray, rows: Indices) -> np.ndarray:
    """In the array's own order. `take` would first make a C-ordered copy of the whole of an F-ordered one."""
    return array.T.take(rows, axis=1).T if array.flags.f_contiguous else array.take(rows, axis=0)


class Dense(Storage):
    """A contiguous array of float64 or float32, perhaps memory-mapped, used in place."""

    def __init__(self, array: np.ndarray) -> None:
        self.array, self.shape = array, (array.shape[0], array.shape[1])

    @property
    def is_dense(self) -> bool:
        return True

    @property
    def is_mapped(self) -> bool:
        owner: Any = self.array
        while isinstance(owner, np.ndarray):
            owner = owner.base
        return isinstance(owner, mmap.mmap)

    def take(self, rows: Rows, columns: Indices) -> Floats:
        taken = self.array[:, columns] if rows is None else self.array.T[np.ix_(columns, rows)].T
        return np.asfortranarray(taken, dtype=float)

    def matrix(self, rows: Rows, weights: Floats, intercept: bool, threads: int, moments: Moments | None) -> Matrix:
        may_sketch = self.cells >= _CELLS_WORTH_A_SKETCH and not self.is_mapped
        return DenseMatrix(self.array, rows, weights, intercept, threads, moments, may_sketch)

    def on_rows(self, rows: Indices) -> Storage:
        if not self.unfinished_columns().size:
            return super().on_rows(rows)
        return Dense(copy_rows(self.array, rows))

    def unfinished_columns(self) -> Indices:
        with np.errstate(all="ignore"), serial_blas():
            return np.flatnonzero(~np.isfinite(np.ones(len(self), self.array.dtype) @ self.array))

    def combine(self, rows: Rows, columns: Indices, coefficients: Floats) -> Floats:
        if len(columns) <= max(64, self.shape[1] // 16) or self.array.dtype != float:
            return super().combine(rows, columns, coefficients)
        total = self.array @ np.bincount(columns, coefficients, self.shape[1])
        return total if rows is None else total[rows]


class Sparse(Storage):
    """A SciPy matrix, in compressed columns."""

    def __init__(self, matrix: Any) -> None:
        self.compressed = sparse.csc_array(matrix, dtype=float)
        parts = self.compressed.data, self.compressed.indices, self.compressed.indptr
        if not (all(part.flags.c_contiguous for part in parts) and self.compressed.has_canonical_format):
            self.compressed = self.compressed.copy()
            self.compressed.sum_duplicates()
        self.shape = self.compressed.shape

    @property
    def cells(self) -> int:
        return 4 * (self.compressed.nnz + self.shape[1])

    def take(self, rows: Rows, columns: Indices) -> Floats:
        part = self.compressed[:, columns]
        return (part if rows is None else part[rows]).toarray(order="F")

    def matrix(self, rows: Rows, weights: Floats, intercept: bool, threads: int, moments: Moments | None) -> Matrix:
        part = self.compressed if rows is None else self.compressed[rows]
        return SparseMatrix(part, weights, intercept, threads, moments)

    def on_rows(self, rows: Indices) -> "Sparse":
        return Sparse(self.compressed[rows])

    def unfinished_columns(self) -> Indices:
        entries = np.flatnonzero(~np.isfinite(self.compressed.data))
        return np.unique(np.searchsorted(self.compressed.indptr, entries, side="right") - 1)

    def combine(self, rows: Rows, columns: Indices, coefficients: Floats) -> Floats:
        total = self.compressed[:, columns] @ coefficients
        return total if rows is None else total[rows]
