"""A working set that leaves its columns in a tall design."""

from libc.string cimport memset

from hdstats._core.blas cimport axpy, dot
from hdstats._core.working_set cimport WorkingSet


cdef class TallWorkingSet(WorkingSet):
    """For least squares on a dense matrix, with no screening. A whole path then runs from one Gram matrix, so that
    copies of the columns would be read only once. A new column has no gradient until the next `correlate`.
    """

    cdef int add(self, Py_ssize_t column) except -1 nogil:
        self.column_at[self.size], self.slot_of[column], self.beta[self.size] = column, self.size, 0
        self.size += 1
        return 0

    cdef int reserve(self, Py_ssize_t capacity) except -1 nogil:
        self.capacity = self.matrix.n_columns
        return 0

    cdef bint sums_bands(self) noexcept nogil:
        return self.modelled < self.size

    cdef void copy_band(self, Py_ssize_t top, Py_ssize_t rows, const double* factors, double* out) noexcept nogil:
        cdef Py_ssize_t slot
        for slot in range(self.size):
            self.matrix.fetch_band(self.column_at[slot], top, rows, factors, out + slot * rows)

    cdef void combine(self, const double* coefficients, double* out) noexcept nogil:
        cdef Py_ssize_t slot
        memset(out, 0, self.n * sizeof(double))
        for slot in range(self.size):
            if coefficients[slot] != 0:
                self.matrix.fetch(self.column_at[slot], &self.scratch[0])
                axpy(self.n, coefficients[slot], &self.scratch[0], out)

    cdef void correlate(self, const double* vector, double* out) noexcept nogil:
        cdef Py_ssize_t slot
        if self.size * 4 < self.matrix.n_columns:
            for slot in range(self.size):
                self.matrix.fetch(self.column_at[slot], &self.scratch[0])
                out[slot] = dot(self.n, &self.scratch[0], vector) / self.n
            return
        self.matrix.correlate(vector, &self.scratch[0])  # there are fewer columns than rows
        for slot in range(self.size):
            out[slot] = self.scratch[self.column_at[slot]]
