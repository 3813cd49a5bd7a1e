cimport cython

from hdstats._core.effects cimport EffectsFactor
from hdstats._core.risk_sums cimport RiskSums


@cython.final
cdef class FrailtyDeterminant:
    cdef RiskSums sums
    cdef EffectsFactor factor
    cdef const Py_ssize_t[::1] dense, small, cell_starts, cell_slots, leaving, entering
    cdef double[::1] rows, curved, scales, block, inverse, work
    cdef double[:, ::1] moments, at_risk, dying, own
    cdef double[::1, :] columns, coupling, rest

    cdef double value(self) noexcept nogil
    cdef void fill_columns(self) noexcept nogil
    cdef void fill_cells(self) noexcept nogil
    cdef double eliminate(self, Py_ssize_t position) noexcept nogil
