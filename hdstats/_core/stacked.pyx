"""The design of a model with several linear predictors, which is never written out."""

import numpy as np

from hdstats._core.dense import DenseMatrix
from hdstats._core.sparse import SparseMatrix

from cython.parallel cimport prange
from libc.string cimport memset

cdef enum:
    CELLS_IN_CACHE = 32768


cdef class StackedMatrix(Matrix):
    """Column j * width + k is column j of the `plain` matrix in the k-th of `width` runs of rows, and 0 in the others.

    A pass goes `in_pieces` that stay in the cache while each run's part of the vector multiplies them, unless the
    storage needs tables or messages for each vector.
    """

    def __init__(self, Matrix plain, Py_ssize_t width):
        self.plain, self.width, self.moments = plain, width, plain.moments
        self.n_rows, self.n_columns = plain.n_rows * width, plain.n_columns * width
        self.intercept, self.threads, self.remote = plain.intercept, plain.threads, plain.remote
        self.means, self.sds = np.repeat(plain.means, width), np.repeat(plain.sds, width)
        self.centres, self.units = np.repeat(plain.centres, width), np.repeat(plain.units, width)
        self.centre, self.unit, self.fetch_cost = self.centres, self.units, plain.fetch_cost
        self.in_pieces = isinstance(plain, (DenseMatrix, SparseMatrix)) and plain.far_from_zero.shape[0] == 0
        if isinstance(plain, DenseMatrix):
            plain.piece = max(plain.piece // 8, min(plain.piece, CELLS_IN_CACHE // plain.stored_rows // 8 * 8))
        self.padded, self.raw = np.zeros((width, plain.stored_rows)), np.empty((width, plain.n_columns + 1))

    cdef int prefetch(self, const Py_ssize_t* columns, Py_ssize_t count) except -1 nogil:
        cdef const Py_ssize_t[::1] distinct
        if self.remote and count:
            with gil:
                distinct = np.unique(np.asarray(<Py_ssize_t[:count]><Py_ssize_t*>columns) // self.width)
                self.plain.prefetch(&distinct[0], distinct.shape[0])
        return 0

    cdef void fetch(self, Py_ssize_t column, double* out) noexcept nogil:
        memset(out, 0, self.n_rows * sizeof(double))
        self.plain.fetch(column // self.width, out + column % self.width * self.plain.n_rows)

    cdef int correlate(self, const double* vector, double* out) except -1 nogil:
        cdef Py_ssize_t i, j, k, start, n = self.plain.n_rows, width = self.width
        cdef const double* centre = &self.plain.centre[0]
        cdef const double* unit = &self.plain.unit[0]
        cdef double* raw
        cdef double total, per_row = 1.0 / self.n_rows
        if not self.in_pieces:
            for k in range(width):
                self.plain.correlate(vector + k * n, &self.raw[k, 0])
                for j in range(self.plain.n_columns):
                    out[j * width + k] = self.raw[k, j] / width
            return 0
        for k in range(width):
            for i in range(n):
                self.padded[k, self.plain.rows[i]] = vector[k * n + i]
        for start in prange(
            0, self.plain.stored_columns, self.plain.piece, num_threads=self.threads, schedule="static"
        ):
            self.multiply_all(start)
        for k in range(width):
            raw, total = &self.raw[k, 0], 0
            for i in range(n):
                total += vector[k * n + i]
            if self.intercept:
                raw[0] = total
            for j in range(self.plain.n_columns):
                out[j * width + k] = (raw[j] - centre[j] * total) * unit[j] * per_row
        return 0

    cdef void multiply_all(self, Py_ssize_t start) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.width):
            self.plain.multiply_piece(start, &self.padded[k, 0], &self.raw[k, self.intercept])

    def restore(self, const Py_ssize_t[::1] columns, double[::1] coefficients, double shift):
        """Any intercepts must all be listed, and first."""
        cdef Py_ssize_t i
        for i in range(columns.shape[0]):
            coefficients[i] *= self.unit[columns[i]]
            if self.intercept:
                coefficients[columns[i] % self.width] += shift if i < self.width else (
                    -coefficients[i] * self.centre[columns[i]]
                )
