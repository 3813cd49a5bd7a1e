cdef class GroupedCovariance:
    cdef Py_ssize_t n, m, q, n_parameters
    cdef const Py_ssize_t[::1] codes
    cdef const Py_ssize_t[:, ::1] pattern
    cdef const double[::1] weights
    cdef const double[:, ::1] basis
    cdef const double[:, :, ::1] triangles
    cdef double[::1] theta, coordinates
    cdef double[:, ::1] root
    cdef double[:, :, ::1] whiteners, shrinkers, scratch
    cdef readonly double log_determinant

    cdef void move_to(self, const double* theta) noexcept nogil
    cdef void split(self, const double* x, double* between, double* within) noexcept nogil
    cdef void apply_inverse(self, const double* shrinkers, const double* x, double* out) noexcept nogil
    cdef double taken(self, const double* x) noexcept nogil
    cdef double retained_since(self, const double* old_whiteners) noexcept nogil
