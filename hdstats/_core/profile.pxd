from hdstats._core.covariance cimport GroupedCovariance


cdef class ProfiledDeviance:
    cdef GroupedCovariance covariance
    cdef Py_ssize_t k
    cdef bint reml
    cdef double residual_df
    cdef readonly double rss, value
    cdef double[::1] root_weights, contrast, gradient, rss_gradient, start, trial, step, eigenwork
    cdef double[::1, :] within, within_products, between, whitened, factor, loadings, moved, hessian
    cdef double[::1, :] cross_terms, directions
    cdef double[:, ::1] scores, moved_scores
    cdef double[:, :, ::1] tangents, bent, overlaps, scratch

    cdef void load(self, const double* columns) noexcept nogil
    cdef double evaluate(self) noexcept nogil
    cdef void set_tangents(self) noexcept nogil
    cdef void differentiate(self) noexcept nogil
    cdef void add_subject(self, Py_ssize_t subject) noexcept nogil
    cdef void add_fixed_effects(self) noexcept nogil
    cdef bint find_step(self) noexcept nogil
    cdef bint minimize(self, double precision) noexcept nogil
