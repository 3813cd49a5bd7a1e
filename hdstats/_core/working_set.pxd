from libc.stdint cimport int16_t

from hdstats._core.loss cimport Loss
from hdstats._core.matrix cimport Matrix

cdef enum:
    PANEL = 48  # columns per matrix product


cdef class WorkingSet:
    cdef Matrix matrix
    cdef Loss loss
    cdef Py_ssize_t n, size, capacity, modelled, mirrored, gram_limit, edition
    cdef bint has_gram, stale
    cdef double damping, noise, work
    cdef Py_ssize_t[::1] column_at, slot_of
    cdef double[::1] beta, gradient, diagonal, residual, model_residual, scratch, curved
    cdef double[::1, :] columns, gram, panel
    cdef double[:, ::1] bands
    cdef int16_t[::1, :] mirror
    cdef double[::1] mirror_steps
    cdef float[::1] short_slots, short_rows

    cdef int add(self, Py_ssize_t column) except -1 nogil
    cdef int reserve(self, Py_ssize_t capacity) except -1 nogil
    cdef void remove(self, Py_ssize_t column) noexcept nogil
    cdef void move_last_to(self, Py_ssize_t slot) noexcept nogil
    cdef double pass_cost(self) noexcept nogil
    cdef void discard_model(self, double damping) noexcept nogil
    cdef int build_model(self) except -1 nogil
    cdef bint sums_bands(self) noexcept nogil
    cdef void copy_band(self, Py_ssize_t top, Py_ssize_t rows, const double* factors, double* out) noexcept nogil
    cdef void add_gram_panel(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void add_gram_tile(self, Py_ssize_t top, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void multiply_panel(self, Py_ssize_t top, Py_ssize_t rows, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef int threads(self) noexcept nogil
    cdef void combine(self, const double* coefficients, double* out) noexcept nogil
    cdef void combine_band(self, Py_ssize_t top, const double* coefficients, double* out) noexcept nogil
    cdef void correlate(self, const double* vector, double* out) noexcept nogil
    cdef void correlate_tile(self, Py_ssize_t top, const double* vector, double* out) noexcept nogil
    cdef void multiply(self, const double* direction, double* out) noexcept nogil
    cdef void multiply_tile(self, Py_ssize_t top, Py_ssize_t count, const double* vector, double* out) noexcept nogil
    cdef int multiply_roughly(self, const double* direction, double* out) except -1 nogil
    cdef double gradient_at(self, Py_ssize_t slot) noexcept nogil
    cdef void set_coefficient(self, Py_ssize_t slot, double value) noexcept nogil
    cdef double probe(
        self, const Py_ssize_t* slots, Py_ssize_t count, const double* direction, double* slope
    ) noexcept nogil
    cdef void slide(self, const Py_ssize_t* slots, Py_ssize_t count, const double* direction, double to) noexcept nogil
    cdef void accept(self, const double* beta, const double* product) noexcept nogil
    cdef void sync_gradient(self) noexcept nogil
    cdef int spend(self, double operations) except -1 nogil
