from hdstats._core.effects cimport EffectsFactor
from hdstats._core.family cimport Distribution, Link


cdef class Laplace:
    cdef Distribution distribution
    cdef Link link
    cdef Py_ssize_t n, size
    cdef bint canonical
    cdef const double[::1] y, weights, offset
    cdef readonly EffectsFactor factor
    cdef EffectsFactor observed
    cdef readonly double[::1] modes, predictor, losses, scores, curvatures, information, drifts, residual
    cdef double[::1] step, start, response
    cdef double alpha, saturated, value_size

    cdef void move_to(self, const double* theta) noexcept nogil
    cdef double score(self) noexcept nogil
    cdef double joint(self, const double* eta) noexcept nogil
    cdef double find_modes(self, const double* eta) noexcept nogil
    cdef double evaluate(self, const double* eta) noexcept nogil
