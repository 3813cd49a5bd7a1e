"""Storages of the design, seen through column operations."""

import numpy as np

from cython.parallel cimport prange

from hdstats._core.blas cimport dot, gemv

# Work is cut into the same pieces for any number of threads, so that rounding is the same too.
cdef enum:
    COLUMN_MAJOR_PIECE = 256
    ROW_MAJOR_PIECE = 2048
    CELLS_WORTH_THREADS = 400000


cdef class Matrix:
    """Normalized columns (x - centre) * unit, of weighted mean square 1.

    With an intercept, column 0 is all ones and the others are centred. A column that carries no
    information has unit 0, and is never fetched by the solver. `fetch_cost` is the time to fetch
    a column, relative to that column's share of `correlate`.
    """

    cdef void fetch(self, Py_ssize_t column, double* out) noexcept nogil:
        pass

    cdef void correlate(self, const double* vector, double* out) noexcept nogil:
        """out = X' vector / n"""

    def take(self, const Py_ssize_t[::1] columns):
        """The given normalized columns, as a column-major array."""
        taken = np.empty((self.n_rows, columns.shape[0]), order="F")
        cdef double[::1, :] out = taken
        cdef Py_ssize_t k
        with nogil:
            for k in range(columns.shape[0]):
                self.fetch(columns[k], &out[0, k])
        return taken

    def products(self, const double[::1] vector):
        """X' vector / n"""
        result = np.empty(self.n_columns)
        cdef double[::1] out = result
        with nogil:
            self.correlate(&vector[0], &out[0])
        return result

    def _normalize(self, means, variances):
        """Set the public moments from those of the stored columns."""
        sds = np.sqrt(np.maximum(variances, 0))
        sds[sds <= 1e-14 * np.abs(means)] = 0  # constant but for rounding
        if self.intercept:
            self.means, self.sds = np.concatenate(([1.0], means)), np.concatenate(([0.0], sds))
            self.centres, sizes = np.concatenate(([0.0], means)), np.concatenate(([1.0], sds))
        else:
            self.means, self.sds = means, sds
            self.centres, sizes = np.zeros_like(means), np.hypot(means, sds)
        self.units = np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > 0)


cdef class DenseMatrix(Matrix):
    """Distinct rows (all, if `rows` is None) of a contiguous float64 array, which is not copied."""

    cdef const double[::1] cells
    cdef const Py_ssize_t[::1] rows
    cdef bint all_rows, column_major
    cdef Py_ssize_t stored_rows, stored_columns, row_step, column_step, piece
    cdef double[::1] centre, unit, scattered, scratch
    cdef Py_ssize_t[::1] far_from_zero

    def __init__(self, X, rows, const double[::1] weights, bint intercept, int threads):
        self.stored_rows, self.stored_columns = X.shape
        self.column_major = X.flags.f_contiguous
        self.cells = X.ravel(order="F" if self.column_major else "C")
        self.row_step = 1 if self.column_major else self.stored_columns
        self.column_step = self.stored_rows if self.column_major else 1
        self.piece = COLUMN_MAJOR_PIECE if self.column_major else ROW_MAJOR_PIECE
        self.fetch_cost = 4 if self.column_major else 32
        self.all_rows = rows is None
        self.rows = np.arange(self.stored_rows) if rows is None else rows
        self.intercept = intercept
        self.n_rows, self.n_columns = self.rows.shape[0], self.stored_columns + intercept
        self.threads = threads if X.size >= CELLS_WORTH_THREADS else 1
        self.scattered, self.scratch = np.zeros(self.stored_rows), np.empty(self.n_rows)
        self._normalize(*self._moments(weights))
        self.centre, self.unit = self.centres, self.units
        # Centring after the product would cancel too many digits of these columns.
        self.far_from_zero = np.flatnonzero(np.abs(self.centres) * self.units > 1e3)

    def _moments(self, const double[::1] weights):
        """Weighted means and variances in one pass, about the heaviest row so that little cancels."""
        cdef Py_ssize_t p = self.stored_columns, start
        cdef double[::1] first = np.zeros(p), second = np.zeros(p)
        cdef Py_ssize_t origin = self.rows[<Py_ssize_t>np.argmax(weights)] * self.row_step
        for start in prange(0, p, self.piece, nogil=True, num_threads=self.threads, schedule="static"):
            if self.column_major:
                self.sum_down_columns(start, &weights[0], origin, &first[0], &second[0])
            else:
                self.sum_along_rows(start, &weights[0], origin, &first[0], &second[0])
        shifts = np.asarray(first) / self.n_rows
        origins = np.asarray(self.cells)[origin::self.column_step][:p] if p else shifts
        return origins + shifts, np.asarray(second) / self.n_rows - shifts**2

    cdef void sum_down_columns(
        self, Py_ssize_t start, const double* weights, Py_ssize_t origin, double* first, double* second
    ) noexcept nogil:
        cdef double shifted[256]
        cdef double weighted[256]
        cdef const Py_ssize_t* rows = &self.rows[0]
        cdef const double* x
        cdef Py_ssize_t i, j, top, count
        cdef double shift
        for j in range(start, min(start + self.piece, self.stored_columns)):
            x = &self.cells[j * self.column_step]
            shift = x[origin]
            for top in range(0, self.n_rows, 256):
                count = min(256, self.n_rows - top)
                if self.all_rows:
                    for i in range(count):
                        shifted[i] = x[top + i] - shift
                else:
                    for i in range(count):
                        shifted[i] = x[rows[top + i]] - shift
                for i in range(count):
                    weighted[i] = shifted[i] * weights[top + i]
                first[j] += dot(count, shifted, weights + top)
                second[j] += dot(count, shifted, weighted)

    cdef void sum_along_rows(
        self, Py_ssize_t start, const double* weights, Py_ssize_t origin, double* first, double* second
    ) noexcept nogil:
        cdef const double* shift = &self.cells[origin]
        cdef const double* x
        cdef Py_ssize_t i, j, stop = min(start + self.piece, self.stored_columns)
        cdef double weight, shifted
        for i in range(self.n_rows):
            x, weight = &self.cells[self.rows[i] * self.row_step], weights[i]
            for j in range(start, stop):
                shifted = x[j] - shift[j]
                first[j] += weight * shifted
                second[j] += weight * shifted * shifted

    cdef void fetch(self, Py_ssize_t column, double* out) noexcept nogil:
        cdef Py_ssize_t i, step = self.row_step
        if self.intercept and column == 0:
            for i in range(self.n_rows):
                out[i] = 1
            return
        cdef const double* x = &self.cells[(column - self.intercept) * self.column_step]
        cdef const Py_ssize_t* rows = &self.rows[0]
        cdef double centre = self.centre[column], unit = self.unit[column]
        if self.all_rows and self.column_major:
            for i in range(self.n_rows):
                out[i] = (x[i] - centre) * unit
        else:
            for i in range(self.n_rows):
                out[i] = (x[rows[i] * step] - centre) * unit

    cdef void correlate(self, const double* vector, double* out) noexcept nogil:
        cdef Py_ssize_t i, j, start, p = self.stored_columns
        cdef const double* padded = vector
        cdef double total = 0, per_row = 1.0 / self.n_rows
        for i in range(self.n_rows):
            total += vector[i]
        if not self.all_rows:
            for i in range(self.n_rows):
                self.scattered[self.rows[i]] = vector[i]
            padded = &self.scattered[0]
        for start in prange(0, p, self.piece, num_threads=self.threads, schedule="static"):
            self.multiply_piece(start, padded, out + self.intercept)
        if self.intercept:
            out[0] = total
        for j in range(self.n_columns):
            out[j] = (out[j] - self.centre[j] * total) * self.unit[j] * per_row
        for i in range(self.far_from_zero.shape[0]):
            j = self.far_from_zero[i]
            self.fetch(j, &self.scratch[0])
            out[j] = dot(self.n_rows, &self.scratch[0], vector) * per_row

    cdef void multiply_piece(self, Py_ssize_t start, const double* vector, double* out) noexcept nogil:
        cdef Py_ssize_t count = min(self.piece, self.stored_columns - start)
        cdef const double* X = &self.cells[start * self.column_step]
        if self.column_major:
            gemv(b"T", self.stored_rows, count, 1, X, self.stored_rows, vector, 0, out + start)
        else:
            gemv(b"N", count, self.stored_rows, 1, X, self.stored_columns, vector, 0, out + start)
