from hdstats._core.penalty cimport Penalty
from hdstats._core.ranking cimport Ranked
from hdstats._core.working_set cimport WorkingSet


cdef class Screen:
    cdef WorkingSet working
    cdef Penalty penalty
    cdef Ranked[::1] suspects, spare
    cdef double[::1] gradient, earlier_gradient, residual, trust, bounds, scratch, sensitivities
    cdef Py_ssize_t[::1] wanted
    cdef double level, earlier_level, error

    cdef bint holds(self, Py_ssize_t block) noexcept nogil
    cdef int admit(self, Py_ssize_t block) except -1 nogil
    cdef void dismiss(self, Py_ssize_t block) noexcept nogil
    cdef bint is_zero(self, Py_ssize_t block) noexcept nogil
    cdef double exact_gradient_norm(self, Py_ssize_t block) noexcept nogil
    cdef void rank(self, bint exact) noexcept nogil
    cdef int announce(self, Py_ssize_t position, Py_ssize_t count) except -1 nogil
    cdef int measure_all(self) except -1 nogil
    cdef Py_ssize_t list_above(self, double fraction) noexcept nogil
    cdef double drift(self, double* multiple) noexcept nogil
    cdef int survey(self, bint roughly) except -1 nogil
    cdef int anticipate(self) except -1 nogil
    cdef Py_ssize_t list_suspects(self) noexcept nogil
    cdef Py_ssize_t admit_violators(self) except -1 nogil
