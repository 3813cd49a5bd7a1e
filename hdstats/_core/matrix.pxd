cdef class Matrix:
    cdef readonly Py_ssize_t n_rows, n_columns
    cdef readonly bint intercept
    cdef readonly int threads
    cdef readonly object moments, means, sds, centres, units
    cdef double fetch_cost
    cdef bint remote, all_rows
    cdef Py_ssize_t stored_rows, stored_columns, piece
    cdef const Py_ssize_t[::1] rows
    cdef const double[::1] centre, unit
    cdef double[::1] scattered, scratch
    cdef Py_ssize_t[::1] far_from_zero

    cdef int prefetch(self, const Py_ssize_t* columns, Py_ssize_t count) except -1 nogil
    cdef void fetch(self, Py_ssize_t column, double* out) noexcept nogil
    cdef void fetch_band(
        self, Py_ssize_t column, Py_ssize_t top, Py_ssize_t count, const double* factors, double* out
    ) noexcept nogil
    cdef int correlate(self, const double* vector, double* out) except -1 nogil
    cdef double correlate_roughly(
        self, const double* vector, const double* gains, double level, double* out
    ) except -1 nogil

    cdef void read(self, Py_ssize_t stored_column, double* out) noexcept nogil
    cdef int multiply(self, const double* vector, double* out) except -1 nogil
    cdef void multiply_piece(self, Py_ssize_t start, const double* vector, double* out) noexcept nogil
    cdef void sum_piece(
        self, Py_ssize_t start, const double* weights, Py_ssize_t heaviest, double* scratch, double* sums
    ) noexcept nogil
