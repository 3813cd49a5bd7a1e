cimport cython

from hdstats._core.effects cimport EffectsFactor
from hdstats._core.frailty_determinant cimport FrailtyDeterminant
from hdstats._core.risk_sums cimport RiskSums


@cython.final
cdef class Frailties:
    cdef readonly RiskSums sums
    cdef readonly EffectsFactor factor
    cdef readonly double[::1] estimates, predictor
    cdef readonly double violation
    cdef FrailtyDeterminant determinant
    cdef const double[::1, :] basis
    cdef double[::1, :] responses, schur
    cdef double[::1] step, start, rest, direction, image, smoothed, rows, curved_rows
    cdef Py_ssize_t n, m, k
    cdef double saturated

    cdef void spread(self, const double* estimates, double* out) noexcept nogil
    cdef void collect(self, const double* by_row, double* out) noexcept nogil
    cdef bint factorize(self) noexcept nogil
    cdef void precondition(self) noexcept nogil
    cdef void solve(self, double precision) noexcept nogil
    cdef double joint(self, const double* eta) noexcept nogil
    cdef double find_modes(self, const double* eta, double last_step) noexcept nogil
