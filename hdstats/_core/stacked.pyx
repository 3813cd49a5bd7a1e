"""The design of a model with several linear predictors, which is never written out."""

import numpy as np

from hdstats._core.dense import DenseMatrix
from hdstats._core.sparse import SparseMatrix

from cython.parallel cimport prange
from libc.float cimport FLT_EPSILON
from libc.math cimport fabs
from libc.stdint cimport int16_t
from libc.string cimport memset

from hdstats._core.kernels cimport round_to_shorts

cdef extern from "stacked.h" nogil:
    enum: SHORT_LANES, SHORT_RUNS
    void short_products(Py_ssize_t n, const int16_t* x, const float* runs, double* out)

cdef enum:
    CELLS_IN_CACHE = 32768
    FEWEST_ROUNDED = 100000  # cells
    MOST_ROUNDED = 134217728
    PASSES_BEFORE_ROUNDING = 3
    PIECE = 256  # of the rounded columns


cdef class StackedMatrix(Matrix):
    """Column j * width + k is column j of the `plain` matrix in the k-th of `width` runs of rows, and 0 in the others.

    A pass goes `in_pieces` that stay in the cache while each run's part of the vector multiplies them, unless the
    storage needs tables or messages for each vector. Passes that only rule columns out read a copy of a dense design in
    two bytes a cell, the `rounded` multiples of each column's step.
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
            self.may_round = FEWEST_ROUNDED <= plain.n_rows * plain.n_columns <= MOST_ROUNDED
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

    cdef double correlate_roughly(
        self, const double* vector, const double* gains, double level, double* out
    ) except -1 nogil:
        cdef Py_ssize_t i, k, start, n = self.plain.n_rows
        cdef double total, size = 1e-290, largest = 0
        self.passes += 1
        if not self.may_round or self.passes < PASSES_BEFORE_ROUNDING:
            return Matrix.correlate_roughly(self, vector, gains, level, out)
        if self.passes == PASSES_BEFORE_ROUNDING:
            round_columns(self)
        for i in range(self.n_rows):
            size = max(size, fabs(vector[i]))
        for k in range(self.width):
            total = 0
            for i in range(n):
                self.runs[k, i], total = <float>(vector[k * n + i] / size), total + fabs(vector[k * n + i])
            largest = max(largest, total)
        for start in prange(0, self.plain.n_columns, PIECE, num_threads=self.threads, schedule="static"):
            self.multiply_rounded(start, size / self.n_rows, out)
        # A cell is off by half a step, and each of a lane's additions by half a unit in the last place.
        return largest / self.n_rows * self.largest_step * (0.51 + 32767 * FLT_EPSILON * (n // SHORT_LANES + 8))

    cdef void multiply_rounded(self, Py_ssize_t start, double factor, double* out) noexcept nogil:
        cdef Py_ssize_t j, k, width = self.width
        cdef double products[SHORT_RUNS]
        for j in range(start, min(start + PIECE, self.plain.n_columns)):
            for k in range(width):
                if k % SHORT_RUNS == 0:
                    short_products(self.rounded.shape[1], &self.rounded[j, 0], &self.runs[k, 0], products)
                out[j * width + k] = products[k % SHORT_RUNS] * self.steps[j] * factor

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


cdef int round_columns(StackedMatrix matrix) except -1 with gil:
    cdef Py_ssize_t j, n = matrix.plain.n_rows, p = matrix.plain.n_columns
    cdef Py_ssize_t padded = (n + SHORT_LANES - 1) // SHORT_LANES * SHORT_LANES
    cdef double[::1] column = np.empty(n)
    matrix.rounded, matrix.steps = np.zeros((p, padded), dtype=np.int16), np.empty(p)
    matrix.runs = np.zeros((matrix.width + SHORT_RUNS, padded), dtype=np.float32)
    with nogil:
        for j in range(p):
            matrix.plain.fetch(j, &column[0])
            matrix.steps[j] = round_to_shorts(n, &column[0], &matrix.rounded[j, 0])
    matrix.largest_step, matrix.fetch_cost = np.max(matrix.steps), max(matrix.fetch_cost, 32)
    return 0
