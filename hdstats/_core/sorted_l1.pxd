from hdstats._core.ranking cimport Ranked


cdef void pool_excess(
    Ranked* items, Py_ssize_t count, const double* weights, double level, Ranked* pools
) noexcept nogil
cdef double sorted_dual_norm(Ranked* items, Py_ssize_t count, const double* weights) noexcept nogil
