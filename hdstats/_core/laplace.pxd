from hdstats._core.effects cimport EffectsFactor
from hdstats._core.rows cimport Rows


cdef class Laplace:
    cdef Py_ssize_t n, size
    cdef readonly Rows rows
    cdef readonly EffectsFactor factor
    cdef EffectsFactor observed
    cdef readonly double[::1] modes, residual, by_parameter
    cdef double[::1] step, start, response
    cdef double value_size

    cdef void move_to(self, const double* theta) noexcept nogil
    cdef double joint(self, const double* eta) noexcept nogil
    cdef double find_modes(self, const double* eta) noexcept nogil
    cdef double evaluate(self, const double* eta) noexcept nogil
