from hdstats._core.blocks cimport BlockPenalty
from hdstats._core.ranking cimport Ranked
from hdstats._core.working_set cimport WorkingSet


cdef class AcceleratedDescent:
    cdef BlockPenalty blocks
    cdef WorkingSet working
    cdef const double[::1] sequence
    cdef Ranked[::1] order, pools
    cdef Py_ssize_t[::1] owner, wide
    cdef double[::1] scales, lengths, point, gradient, ahead, gradient_ahead, landing, move, change, image
    cdef Py_ssize_t n_penalized, n_wide
    cdef double stiffness

    cdef void prepare(self) noexcept nogil
    cdef void divide(self, const double* vector, bint transposed, double* out) noexcept nogil
    cdef void proximal_step(self) noexcept nogil
    cdef int run(self, Py_ssize_t steps, double negligible) except -1 nogil
