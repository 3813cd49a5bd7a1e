"""A working set whose columns stay sparse."""

import numpy as np

from libc.string cimport memcpy, memset

from hdstats._core.blas cimport axpy
from hdstats._core.loss cimport Loss
from hdstats._core.sparse cimport SparseMatrix
from hdstats._core.working_set cimport WorkingSet


cdef class SparseWorkingSet(WorkingSet):
    """For a separable penalty and a loss whose curvature is a diagonal matrix m.

    A column is unit * (x - centre). Each slot's x lies in one shared pool of entries, and the intercept's is
    empty, with centre -1. The model's residual is `model_residual` - `shift` * m, and sums to `total`.
    """

    cdef SparseMatrix sparse
    cdef Py_ssize_t[::1] begin, end
    cdef int[::1] indices
    cdef double[::1] values, centre, unit, overlap, m
    cdef Py_ssize_t used
    cdef double shift, total, m_total, residual_total

    def __init__(self, SparseMatrix matrix, Loss loss):
        WorkingSet.__init__(self, matrix, loss)
        self.sparse, self.has_gram, self.gram_limit = matrix, False, -1
        self.begin, self.end = np.empty((2, matrix.n_columns), dtype=np.intp)
        self.centre, self.unit, self.overlap = np.empty((3, matrix.n_columns))
        self.indices, self.values, self.m = np.empty(1, dtype=np.intc), np.empty(1), np.empty(self.n)

    cdef int add(self, Py_ssize_t column) except -1 nogil:
        cdef Py_ssize_t slot = self.size, stored = column - self.sparse.intercept, count = 0
        if stored >= 0:
            count = self.sparse.starts[stored + 1] - self.sparse.starts[stored]
        if self.used + count > self.values.shape[0]:
            repack(self, count)
        if count:
            memcpy(&self.indices[self.used], &self.sparse.indices[self.sparse.starts[stored]], count * sizeof(int))
            memcpy(&self.values[self.used], &self.sparse.values[self.sparse.starts[stored]], count * sizeof(double))
        self.begin[slot], self.end[slot], self.used = self.used, self.used + count, self.used + count
        self.centre[slot], self.unit[slot] = self.sparse.centre[column] if stored >= 0 else -1, self.sparse.unit[column]
        self.column_at[slot], self.slot_of[column], self.size, self.beta[slot] = column, slot, slot + 1, 0
        self.gradient[slot] = self.product(slot, &self.residual[0], self.residual_total)
        return 0

    cdef int reserve(self, Py_ssize_t capacity) except -1 nogil:
        return 0

    cdef void remove(self, Py_ssize_t column) noexcept nogil:
        cdef Py_ssize_t slot = self.slot_of[column], last = self.size - 1
        if slot < last and last >= self.modelled:
            self.modelled = min(self.modelled, slot)
        self.begin[slot], self.end[slot], self.overlap[slot] = self.begin[last], self.end[last], self.overlap[last]
        self.centre[slot], self.unit[slot] = self.centre[last], self.unit[last]
        self.move_last_to(slot)

    cdef inline double raw_dot(self, Py_ssize_t slot, const double* vector) noexcept nogil:
        cdef Py_ssize_t k
        cdef const int* indices = &self.indices[0]
        cdef const double* values = &self.values[0]
        cdef double result = 0
        for k in range(self.begin[slot], self.end[slot]):
            result += values[k] * vector[indices[k]]
        return result

    cdef inline double product(self, Py_ssize_t slot, const double* vector, double total) noexcept nogil:
        return self.unit[slot] * (self.raw_dot(slot, vector) - self.centre[slot] * total) / self.n

    cdef double summed(self, const double* vector) noexcept nogil:
        cdef Py_ssize_t i
        cdef double total = 0
        for i in range(self.n):
            total += vector[i]
        return total

    cdef int build_model(self) except -1 nogil:
        cdef Py_ssize_t i, k, slot
        cdef double squares, rest
        for i in range(self.n):
            self.scratch[i] = self.damping
        self.loss.apply_curvature(&self.scratch[0], &self.m[0])
        memcpy(&self.model_residual[0], &self.residual[0], self.n * sizeof(double))
        self.shift, self.total, self.m_total = 0, self.summed(&self.residual[0]), self.summed(&self.m[0])
        for slot in range(self.modelled, self.size):
            squares, rest = 0, self.m_total
            for k in range(self.begin[slot], self.end[slot]):
                squares += self.m[self.indices[k]] * (self.values[k] - self.centre[slot]) ** 2
                rest -= self.m[self.indices[k]]
            self.diagonal[slot] = (squares + max(rest, 0) * self.centre[slot] ** 2) * self.unit[slot] ** 2 / self.n
            self.overlap[slot] = self.raw_dot(slot, &self.m[0])
        self.modelled = self.size
        return 0

    cdef double pass_cost(self) noexcept nogil:
        return 4.0 * (self.used + self.size + self.n)

    cdef void combine(self, const double* coefficients, double* out) noexcept nogil:
        cdef Py_ssize_t i, k, slot
        cdef const int* indices = &self.indices[0]
        cdef const double* values = &self.values[0]
        cdef double factor, constant = 0
        memset(out, 0, self.n * sizeof(double))
        for slot in range(self.size):
            factor = coefficients[slot] * self.unit[slot]
            if factor != 0:
                constant += factor * self.centre[slot]
                for k in range(self.begin[slot], self.end[slot]):
                    out[indices[k]] += factor * values[k]
        for i in range(self.n):
            out[i] -= constant

    cdef void correlate(self, const double* vector, double* out) noexcept nogil:
        cdef Py_ssize_t slot
        cdef double total = self.summed(vector)
        if vector == &self.residual[0]:
            self.residual_total = total
        for slot in range(self.size):
            out[slot] = self.product(slot, vector, total)

    cdef double gradient_at(self, Py_ssize_t slot) noexcept nogil:
        cdef double shifted = self.unit[slot] * self.shift * self.overlap[slot] / self.n
        return self.product(slot, &self.model_residual[0], self.total) - shifted

    cdef void set_coefficient(self, Py_ssize_t slot, double value) noexcept nogil:
        cdef Py_ssize_t k
        cdef double factor = (value - self.beta[slot]) * self.unit[slot]
        if factor == 0:
            return
        self.beta[slot] = value
        for k in range(self.begin[slot], self.end[slot]):
            self.model_residual[self.indices[k]] -= factor * self.values[k] * self.m[self.indices[k]]
        self.shift -= factor * self.centre[slot]
        self.total -= factor * (self.overlap[slot] - self.centre[slot] * self.m_total)

    cdef void sync_gradient(self) noexcept nogil:
        axpy(self.n, -self.shift, &self.m[0], &self.model_residual[0])
        self.shift = 0
        self.correlate(&self.model_residual[0], &self.gradient[0])


cdef int repack(SparseWorkingSet working, Py_ssize_t extra) except -1 with gil:
    """Make room in the pool, and drop the entries of columns that have left."""
    cdef Py_ssize_t slot, count, needed = extra
    for slot in range(working.size):
        needed += working.end[slot] - working.begin[slot]
    cdef int[::1] indices = np.empty(2 * needed + 1, dtype=np.intc)
    cdef double[::1] values = np.empty(2 * needed + 1)
    working.used = 0
    for slot in range(working.size):
        count = working.end[slot] - working.begin[slot]
        if count:
            memcpy(&indices[working.used], &working.indices[working.begin[slot]], count * sizeof(int))
            memcpy(&values[working.used], &working.values[working.begin[slot]], count * sizeof(double))
        working.begin[slot], working.end[slot], working.used = working.used, working.used + count, working.used + count
    working.indices, working.values = indices, values
    return 0
