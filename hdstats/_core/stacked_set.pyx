"""A working set that holds each column of a stacked design once."""

import numpy as np

from cython.parallel cimport prange
from libc.string cimport memcpy, memset

from hdstats._core.blas cimport axpy, dot, gemm
from hdstats._core.kernels cimport add_cross_products, has_wide_vectors, shifted_sums
from hdstats._core.loss cimport Loss
from hdstats._core.stacked cimport StackedMatrix
from hdstats._core.working_set cimport WorkingSet

cdef extern from "stacked.h" nogil:
    void add_thin_product(
        Py_ssize_t n, Py_ssize_t columns, Py_ssize_t width, const double* X, Py_ssize_t stride, const double* B,
        double* out,
    )

cdef enum:
    TILE = 96  # columns per task; fixed, so that rounding does not depend on the threads
    BAND = 1024  # and rows per task
    CELLS_WORTH_THREADS = 400000


cdef class StackedWorkingSet(WorkingSet):
    """For a penalty on blocks. It keeps no Gram matrix, which would be width^2 times a plain one.

    The plain columns in use lie in the first `n_places` places of `columns`, each with the count of its `users`: the
    slots of its coefficients. A slot's `cell` is place * width + k, its position in `table`.
    The `diagonal` serves only as a scale, so a column's slots share one, from the `mean_curvatures` of its rows.
    """

    cdef StackedMatrix stacked
    cdef Py_ssize_t width, rows, n_places
    cdef Py_ssize_t[::1] place_of, plain_at, users, cell
    cdef double[::1] table, mean_curvatures
    cdef Py_ssize_t curvature_edition

    def __init__(self, StackedMatrix matrix, Loss loss):
        WorkingSet.__init__(self, matrix, loss)
        self.stacked, self.width, self.rows = matrix, matrix.width, matrix.plain.n_rows
        self.has_gram, self.curvature_edition = False, -1
        self.place_of = np.full(matrix.plain.n_columns, -1, dtype=np.intp)
        self.plain_at, self.users = np.zeros((2, matrix.plain.n_columns), dtype=np.intp)
        self.cell, self.table = np.empty(matrix.n_columns, dtype=np.intp), np.empty(matrix.n_columns)
        self.columns, self.mean_curvatures = np.empty((self.rows, 1), order="F"), np.empty(self.rows)

    cdef inline const double* column_of(self, Py_ssize_t slot) noexcept nogil:
        return &self.columns[0, self.cell[slot] // self.width]

    cdef inline Py_ssize_t top_of(self, Py_ssize_t slot) noexcept nogil:
        """The first of the rows in which a slot's column is not 0."""
        return self.cell[slot] % self.width * self.rows

    cdef int add(self, Py_ssize_t column) except -1 nogil:
        cdef Py_ssize_t slot = self.size, plain = column // self.width, place = self.place_of[plain]
        if place < 0:
            place = self.n_places
            if place == self.capacity:
                self.reserve(max(64, 2 * self.capacity) * self.width)
            self.stacked.plain.fetch(plain, &self.columns[0, place])
            self.place_of[plain], self.plain_at[place], self.users[place], self.n_places = place, plain, 0, place + 1
        self.users[place] += 1
        self.cell[slot] = place * self.width + column % self.width
        self.column_at[slot], self.slot_of[column], self.size, self.beta[slot] = column, slot, slot + 1, 0
        self.gradient[slot] = dot(self.rows, self.column_of(slot), &self.residual[self.top_of(slot)]) / self.n
        return self.spend(4 * self.rows)

    cdef int reserve(self, Py_ssize_t capacity) except -1 nogil:
        """Room for so many slots, if they are whole columns'."""
        with gil:
            if capacity // self.width > self.capacity:
                self.capacity = min(capacity, self.matrix.n_columns) // self.width
                columns = np.empty((self.rows, self.capacity), order="F")
                columns[:, :self.n_places] = self.columns[:, :self.n_places]
                self.columns = columns
        return 0

    cdef void remove(self, Py_ssize_t column) noexcept nogil:
        cdef Py_ssize_t k, slot = self.slot_of[column], place = self.cell[slot] // self.width, moved
        if slot < self.size - 1 and self.size > self.modelled:
            self.modelled = min(self.modelled, slot)
        self.cell[slot] = self.cell[self.size - 1]
        self.move_last_to(slot)
        self.users[place] -= 1
        if self.users[place]:
            return
        self.n_places -= 1
        moved = self.plain_at[self.n_places]
        self.place_of[moved], self.plain_at[place], self.users[place] = place, moved, self.users[self.n_places]
        self.place_of[column // self.width] = -1
        if place < self.n_places:
            memcpy(&self.columns[0, place], &self.columns[0, self.n_places], self.rows * sizeof(double))
            for k in range(self.width):
                slot = self.slot_of[moved * self.width + k]
                if slot >= 0:
                    self.cell[slot] = place * self.width + k

    cdef double pass_cost(self) noexcept nogil:
        return <double>self.rows * self.size

    cdef int build_model(self) except -1 nogil:
        cdef Py_ssize_t i, k, slot, rows = self.rows
        cdef double sums[2]
        cdef const double* last = NULL
        memcpy(&self.model_residual[0], &self.residual[0], self.n * sizeof(double))
        if self.curvature_edition != self.edition:  # M links only the predictors of one plain row
            memset(&self.mean_curvatures[0], 0, rows * sizeof(double))
            for k in range(self.width):
                memset(&self.scratch[0], 0, self.n * sizeof(double))
                for i in range(k * rows, (k + 1) * rows):
                    self.scratch[i] = 1
                self.loss.apply_curvature(&self.scratch[0], &self.curved[0])
                axpy(rows, 1.0 / self.width, &self.curved[k * rows], &self.mean_curvatures[0])
            self.curvature_edition = self.edition
        for slot in range(self.modelled, self.size):
            if self.column_of(slot) != last:
                last = self.column_of(slot)
                shifted_sums(rows, last, 0, &self.mean_curvatures[0], sums)
            self.diagonal[slot] = sums[1] * self.damping / self.n
        self.modelled = self.size
        return 0

    cdef int threads(self) noexcept nogil:
        return self.matrix.threads if self.rows * self.size >= CELLS_WORTH_THREADS else 1

    cdef void combine(self, const double* coefficients, double* out) noexcept nogil:
        cdef Py_ssize_t slot, top
        memset(&self.table[0], 0, self.n_places * self.width * sizeof(double))
        memset(out, 0, self.n * sizeof(double))
        for slot in range(self.size):
            self.table[self.cell[slot]] = coefficients[slot]
        if self.threads() > 1 and self.rows > BAND:
            for top in prange(0, self.rows, BAND, num_threads=self.threads(), schedule="static"):
                self.combine_band(top, &self.table[0], out)
        else:
            for top in range((self.rows + BAND - 1) // BAND):
                self.combine_band(top * BAND, &self.table[0], out)

    cdef void combine_band(self, Py_ssize_t top, const double* table, double* out) noexcept nogil:
        add_thin_product(
            min(BAND, self.rows - top), self.n_places, self.width, &self.columns[top, 0], self.rows, table, out + top
        )

    cdef void correlate(self, const double* vector, double* out) noexcept nogil:
        cdef Py_ssize_t slot, tile, tiles = (self.n_places + TILE - 1) // TILE
        if self.threads() > 1:
            for tile in prange(tiles, num_threads=self.threads(), schedule="static"):
                self.correlate_tile(tile * TILE, vector, &self.table[0])
        else:
            for tile in range(tiles):
                self.correlate_tile(tile * TILE, vector, &self.table[0])
        for slot in range(self.size):
            out[slot] = self.table[self.cell[slot]]

    cdef void correlate_tile(self, Py_ssize_t first, const double* vector, double* table) noexcept nogil:
        cdef Py_ssize_t count = min(TILE, self.n_places - first), width = self.width, rows = self.rows
        cdef const double* columns = &self.columns[0, first]
        table += first * width
        if has_wide_vectors():
            memset(table, 0, count * width * sizeof(double))
            add_cross_products(rows, width, count, 1.0 / self.n, vector, columns, table, width, False)
        else:
            gemm(b"T", b"N", width, count, rows, 1.0 / self.n, vector, rows, columns, rows, 0, table, width)

    cdef int multiply_roughly(self, const double* direction, double* out) except -1 nogil:
        self.multiply(direction, out)
        return self.spend(2 * self.pass_cost())

    cdef double gradient_at(self, Py_ssize_t slot) noexcept nogil:
        return dot(self.rows, self.column_of(slot), &self.model_residual[self.top_of(slot)]) / self.n

    cdef void set_coefficient(self, Py_ssize_t slot, double value) noexcept nogil:
        memset(&self.scratch[0], 0, self.n * sizeof(double))
        axpy(self.rows, value - self.beta[slot], self.column_of(slot), &self.scratch[self.top_of(slot)])
        self.loss.apply_curvature(&self.scratch[0], &self.curved[0])
        axpy(self.n, -self.damping, &self.curved[0], &self.model_residual[0])
        self.beta[slot], self.stale = value, True

    cdef double probe(
        self, const Py_ssize_t* slots, Py_ssize_t count, const double* direction, double* slope
    ) noexcept nogil:
        cdef Py_ssize_t i
        memset(&self.scratch[0], 0, self.n * sizeof(double))
        for i in range(count):
            axpy(self.rows, direction[slots[i]], self.column_of(slots[i]), &self.scratch[self.top_of(slots[i])])
        self.loss.apply_curvature(&self.scratch[0], &self.curved[0])
        slope[0] = dot(self.n, &self.scratch[0], &self.model_residual[0]) / self.n
        return self.damping * dot(self.n, &self.scratch[0], &self.curved[0]) / self.n
