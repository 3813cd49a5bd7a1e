from hdstats._core.matrix cimport Matrix


cdef class StackedMatrix(Matrix):
    cdef readonly Matrix plain
    cdef readonly Py_ssize_t width
    cdef bint in_pieces
    cdef double[:, ::1] padded, raw

    cdef void multiply_all(self, Py_ssize_t start) noexcept nogil
