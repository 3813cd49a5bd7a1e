cdef class Matrix:
    cdef readonly Py_ssize_t n_rows, n_columns
    cdef readonly bint intercept
    cdef readonly int threads
    cdef readonly object means, sds, centres, units
    cdef double fetch_cost

    cdef void fetch(self, Py_ssize_t column, double* out) noexcept nogil
    cdef void correlate(self, const double* vector, double* out) noexcept nogil
