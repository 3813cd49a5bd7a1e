"""A contiguous array of float64 or float32, which is not copied."""

import numpy as np

from cython.parallel cimport prange
from libc.math cimport fabs, sqrt
from libc.stdint cimport int16_t
from libc.string cimport memcpy, memset

from hdstats._core.blas cimport gemv
from hdstats._core.kernels cimport LANES, add_shifted_row, round_row, single_axpy, single_dot, tile_products
from hdstats._core.matrix cimport Matrix

cdef enum:
    PASSES_BEFORE_SKETCH = 3
    AHEAD = 16
    LARGEST_INTEGER = 32767


cdef class DenseMatrix(Matrix):
    """If it may, it screens from a `sketch`: the normalized columns in 16 bits, a quarter of the memory traffic."""

    cdef const double[::1] doubles
    cdef const float[::1] singles
    cdef bint is_single, column_major, may_sketch
    cdef Py_ssize_t row_step, column_step, passes, first_ahead, last_read, streak
    cdef double[:, ::1] ahead
    cdef int16_t[:, ::1] sketch
    cdef double[::1] sketch_centre, sketch_unit, padded
    cdef float[::1] short_vector
    cdef double largest

    def __init__(self, X, rows, weights, bint intercept, int threads, moments=None, bint may_sketch=False):
        self._lay_out(X.shape, rows, intercept, threads)
        self.column_major, self.is_single = X.flags.f_contiguous, X.dtype == np.float32
        cells = X.ravel(order="F" if self.column_major else "C")
        self.doubles, self.singles = (None, cells) if self.is_single else (cells, None)
        self.row_step = 1 if self.column_major else self.stored_columns
        self.column_step = self.stored_rows if self.column_major else 1
        if not self.column_major:
            self.piece, self.fetch_cost = 2048, 32
            self.ahead, self.first_ahead = np.empty((AHEAD, self.n_rows + 8)), -AHEAD
        self._normalize(weights, moments)
        # A column of weighted mean square 1 has no larger cell than this.
        self.largest = np.sqrt(self.n_rows / np.min(weights))
        self.may_sketch = may_sketch and rows is None and not self.is_single and self.largest < 300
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
        cdef Py_ssize_t j, first = self.rows[i] * self.row_step + start * self.column_step
        if not self.is_single and not self.column_major:
            return &self.doubles[first]
        for j in range(count):
            spare[j] = self.singles[first + j] if self.is_single else self.doubles[first + j * self.column_step]
        return spare

    cdef void sum_piece(
        self, Py_ssize_t start, const double* weights, Py_ssize_t heaviest, double* scratch, double* sums
    ) noexcept nogil:
        if self.column_major:
            Matrix.sum_piece(self, start, weights, heaviest, scratch, sums)
            return
        cdef Py_ssize_t i, stride = self.stored_columns + 1, count = min(self.piece, self.stored_columns - start)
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

    cdef double correlate_roughly(self, const double* vector, double* out) except -1 nogil:
        cdef Py_ssize_t i, tile, n = self.n_rows, tiles = (self.stored_columns + LANES - 1) // LANES
        cdef double size = 1e-300, total = 0, square = 0, factor, step = self.largest / LARGEST_INTEGER * 1.001
        self.passes += 1
        if not self.may_sketch or self.passes < PASSES_BEFORE_SKETCH:
            return Matrix.correlate_roughly(self, vector, out)
        if self.passes == PASSES_BEFORE_SKETCH:
            allocate_sketch(self, tiles, step)
            for tile in prange(tiles, num_threads=self.threads, schedule="static"):
                self.draw_tile(tile)
        for i in range(n):
            size, total = size + fabs(vector[i]), total + vector[i]
        for i in range(n):
            self.short_vector[i] = <float>(vector[i] / size)
            square += (vector[i] / size) * (vector[i] / size)
        factor = step * size / n
        for tile in prange(tiles, num_threads=self.threads, schedule="static"):
            tile_products(n, &self.sketch[tile, 0], &self.short_vector[0], factor, &self.padded[tile * LANES])
        memcpy(out + self.intercept, &self.padded[0], self.stored_columns * sizeof(double))
        if self.intercept:
            out[0] = total / n
        # Each cell is cut by less than a step, and sums in single precision lose less than 2^-14 of their terms.
        return factor + size / n * sqrt(square) * self.largest / 16384

    cdef void draw_tile(self, Py_ssize_t tile) noexcept nogil:
        cdef Py_ssize_t i, start = tile * LANES, count = min(LANES, self.stored_columns - start)
        cdef double spare[LANES]
        if count < LANES:
            memset(&self.sketch[tile, 0], 0, self.n_rows * LANES * sizeof(int16_t))
        for i in range(self.n_rows):
            round_row(
                count, self.run_of_row(i, start, count, spare), &self.sketch_centre[start], &self.sketch_unit[start],
                &self.sketch[tile, i * LANES],
            )


cdef int allocate_sketch(DenseMatrix matrix, Py_ssize_t tiles, double step) except -1 with gil:
    matrix.sketch, matrix.padded = np.empty((tiles, matrix.n_rows * LANES), dtype=np.int16), np.empty(tiles * LANES)
    matrix.sketch_centre, matrix.sketch_unit = matrix.centres[matrix.intercept:], matrix.units[matrix.intercept:] / step
    matrix.short_vector = np.empty(matrix.n_rows, dtype=np.float32)
    return 0
