"""A contiguous array of float64 or float32, which is not copied."""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.string cimport memcpy, memset

from hdstats._core.blas cimport dot, gemv
from hdstats._core.kernels cimport add_shifted_row, scale_rows, shifted_sums, single_axpy, single_dot
from hdstats._core.matrix cimport Matrix
from hdstats._core.sketch cimport Sketch

cdef enum:
    PASSES_BEFORE_SKETCH = 3
    AHEAD = 16


cdef class DenseMatrix(Matrix):
    """If it may, it screens from a `sketch` of its columns."""

    cdef const double[::1] doubles
    cdef const float[::1] singles
    cdef bint is_single, column_major, may_sketch
    cdef Py_ssize_t row_step, column_step, passes, first_ahead, last_read, streak
    cdef double[:, ::1] ahead, transposed
    cdef double[::1] ones
    cdef Sketch sketch

    def __init__(self, X, rows, weights, bint intercept, int threads, moments=None, bint may_sketch=False):
        self._lay_out(X.shape, rows, intercept, threads)
        self.column_major, self.is_single = X.flags.f_contiguous, X.dtype == np.float32
        cells = X.ravel(order="F" if self.column_major else "C")
        self.doubles, self.singles = (None, cells) if self.is_single else (cells, None)
        self.row_step = 1 if self.column_major else self.stored_columns
        self.column_step = self.stored_rows if self.column_major else 1
        if self.column_major:  # a tall design has few columns to share among the threads
            self.piece = min(256, max(8, 2**18 // self.stored_rows // 8 * 8))
        else:
            self.piece, self.fetch_cost = 2048, 32
            self.ahead, self.first_ahead = np.empty((AHEAD, self.n_rows + 8)), -AHEAD
        self._normalize(weights, moments)
        self.may_sketch = may_sketch and rows is None and not self.is_single
        if self.may_sketch:
            self.fetch_cost = 64 if self.column_major else 256

    cdef void read(self, Py_ssize_t stored_column, double* out) noexcept nogil:
        cdef Py_ssize_t i, step = self.row_step, first = stored_column * self.column_step
        cdef const Py_ssize_t* rows = &self.rows[0]
        if not self.column_major and self.read_ahead(stored_column):
            memcpy(out, &self.ahead[stored_column - self.first_ahead, 0], self.n_rows * sizeof(double))
        elif self.is_single:
            for i in range(self.n_rows):
                out[i] = self.singles[first + rows[i] * step]
        elif self.all_rows and self.column_major:
            memcpy(out, &self.doubles[first], self.n_rows * sizeof(double))
        else:
            for i in range(self.n_rows):
                out[i] = self.doubles[first + rows[i] * step]

    cdef void fetch_band(
        self, Py_ssize_t column, Py_ssize_t top, Py_ssize_t count, const double* factors, double* out
    ) noexcept nogil:
        cdef Py_ssize_t i, cell, first = (column - self.intercept) * self.column_step
        cdef double centre = self.centre[column], unit = self.unit[column]
        if self.intercept and column == 0:
            memcpy(out, factors, count * sizeof(double))
        elif self.all_rows and self.column_major and not self.is_single:
            scale_rows(count, &self.doubles[first + top], centre, unit, factors, out)
        else:
            for i in range(count):
                cell = first + self.rows[top + i] * self.row_step
                out[i] = ((self.singles[cell] if self.is_single else self.doubles[cell]) - centre) * unit * factors[i]

    cdef bint read_ahead(self, Py_ssize_t stored_column) noexcept nogil:
        """Columns that are read in order share their cache lines. Return whether this one is in `ahead`."""
        cdef Py_ssize_t i, j, count = min(AHEAD, self.stored_columns - stored_column)
        cdef double spare[AHEAD]
        cdef const double* run
        self.streak, self.last_read = self.streak + 1 if stored_column == self.last_read + 1 else 0, stored_column
        if 0 <= stored_column - self.first_ahead < AHEAD:
            return True
        if self.streak < 4:
            return False
        self.first_ahead = stored_column
        for i in range(self.n_rows):
            run = self.run_of_row(i, stored_column, count, spare)
            for j in range(count):
                self.ahead[j, i] = run[j]
        return True

    cdef const double* run_of_row(self, Py_ssize_t i, Py_ssize_t start, Py_ssize_t count, double* spare) noexcept nogil:
        cdef Py_ssize_t j, first = self.rows[i] * self.row_step + start
        if not self.is_single:
            return &self.doubles[first]
        for j in range(count):
            spare[j] = self.singles[first + j]
        return spare

    cdef void sum_piece(
        self, Py_ssize_t start, const double* weights, Py_ssize_t heaviest, double* scratch, double* sums
    ) noexcept nogil:
        cdef Py_ssize_t i, stride = self.stored_columns + 1, count = min(self.piece, self.stored_columns - start)
        cdef const double* column
        if self.column_major and self.all_rows and not self.is_single:
            for i in range(start, start + count):
                column = &self.doubles[i * self.column_step]
                shifted_sums(self.n_rows, column, column[heaviest], weights, scratch)
                sums[i], sums[stride + i], sums[2 * stride + i] = column[heaviest], scratch[0], scratch[1]
            return
        if self.column_major:
            Matrix.sum_piece(self, start, weights, heaviest, scratch, sums)
            return
        sums += start
        memcpy(sums, self.run_of_row(heaviest, start, count, scratch), count * sizeof(double))
        for i in range(self.n_rows):
            add_shifted_row(
                count, self.run_of_row(i, start, count, scratch), sums, weights[i], sums + stride, sums + 2 * stride
            )

    cdef void multiply_piece(self, Py_ssize_t start, const double* vector, double* out) noexcept nogil:
        cdef Py_ssize_t i, n = self.stored_rows, first = start * self.column_step
        cdef Py_ssize_t count = min(self.piece, self.stored_columns - start)
        if not self.is_single and self.column_major:
            gemv(b"T", n, count, 1, &self.doubles[first], n, vector, 0, out + start)
        elif not self.is_single:
            gemv(b"N", count, n, 1, &self.doubles[first], self.stored_columns, vector, 0, out + start)
        elif self.column_major:
            for i in range(count):
                out[start + i] = single_dot(n, &self.singles[first + i * n], vector)
        else:
            memset(out + start, 0, count * sizeof(double))
            for i in range(n):
                single_axpy(count, vector[i], &self.singles[first + i * self.row_step], out + start)

    cdef double correlate_roughly(
        self, const double* vector, const double* gains, double level, double* out
    ) except -1 nogil:
        cdef Py_ssize_t start
        self.passes += 1
        if not self.may_sketch or self.passes < PASSES_BEFORE_SKETCH:
            return Matrix.correlate_roughly(self, vector, gains, level, out)
        if self.passes == PASSES_BEFORE_SKETCH:
            allocate_sketch(self)
            for start in prange(0, self.stored_columns, AHEAD, num_threads=self.threads, schedule="static"):
                self.draw(start, &self.transposed[threadid(), 0])
        if self.intercept:
            out[0] = dot(self.n_rows, vector, &self.ones[0]) / self.n_rows
        return self.sketch.correlate(vector, gains + self.intercept, level, out + self.intercept)

    cdef void draw(self, Py_ssize_t start, double* transposed) noexcept nogil:
        cdef Py_ssize_t i, j, n = self.n_rows, count = min(AHEAD, self.stored_columns - start)
        cdef const double* columns = &self.doubles[start * self.column_step]
        if not self.column_major:
            for i in range(n):
                for j in range(count):
                    transposed[j * n + i] = columns[i * self.row_step + j]
            columns = transposed
        for j in range(start, start + count):
            i = j + self.intercept
            self.sketch.draw(j, columns + (j - start) * n, self.centre[i], self.unit[i])


cdef int allocate_sketch(DenseMatrix matrix) except -1 with gil:
    matrix.sketch, matrix.ones = Sketch(matrix.n_rows, matrix.stored_columns, matrix.threads), np.ones(matrix.n_rows)
    matrix.transposed = np.empty((matrix.threads, 1 if matrix.column_major else AHEAD * matrix.n_rows))
    return 0
