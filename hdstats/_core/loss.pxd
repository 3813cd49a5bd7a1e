cdef class Loss:
    cdef Py_ssize_t n
    cdef const double[::1] y, weights
    cdef bint quadratic, adaptive, diagonal
    cdef double residual_size, value_size

    cdef double evaluate(self, const double* eta, double* residual) noexcept nogil
    cdef void freeze_curvature(self) noexcept nogil
    cdef void apply_curvature(self, const double* x, double* out) noexcept nogil
    cdef void apply_metric(self, const double* x, double* out) noexcept nogil
    cdef double metric_square(self, const double* x, double* scratch) noexcept nogil
    cdef int adapt(self, const double* eta) except -1 nogil
    cdef double metric_retained(self) noexcept nogil
