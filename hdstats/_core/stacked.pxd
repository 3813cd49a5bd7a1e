from libc.stdint cimport int16_t

from hdstats._core.matrix cimport Matrix


cdef class StackedMatrix(Matrix):
    cdef readonly Matrix plain
    cdef readonly Py_ssize_t width
    cdef bint in_pieces, may_round
    cdef Py_ssize_t passes
    cdef double largest_step
    cdef double[:, ::1] padded, raw
    cdef int16_t[:, ::1] rounded
    cdef float[:, ::1] runs
    cdef double[::1] steps

    cdef void multiply_rounded(self, Py_ssize_t start, double factor, double* out) noexcept nogil
    cdef void multiply_all(self, Py_ssize_t start) noexcept nogil
