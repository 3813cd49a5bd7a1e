from hdstats._core.blocks cimport BlockPenalty
from hdstats._core.working_set cimport WorkingSet


cdef class TiedBlocks:
    cdef BlockPenalty blocks
    cdef WorkingSet working
    cdef Py_ssize_t count, n_slots
    cdef Py_ssize_t[::1] first, last, following, sizes, slots, tie_of
    cdef double[::1] magnitudes, slopes, bends

    cdef void clear(self) noexcept nogil
    cdef Py_ssize_t start(self, Py_ssize_t block) noexcept nogil
    cdef void extend(self, Py_ssize_t tie, Py_ssize_t block) noexcept nogil
    cdef void absorb(self, Py_ssize_t tie, Py_ssize_t other) noexcept nogil
    cdef bint is_free(self, Py_ssize_t tie) noexcept nogil
    cdef double probe(self, Py_ssize_t tie, double* outward) noexcept nogil
    cdef void move(self, double magnitude) noexcept nogil
