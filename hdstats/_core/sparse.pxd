from hdstats._core.matrix cimport Matrix


cdef class SparseMatrix(Matrix):
    cdef const Py_ssize_t[::1] starts
    cdef const int[::1] indices
    cdef const double[::1] values

    cdef double column_dot(self, Py_ssize_t stored_column, const double* vector) noexcept nogil
