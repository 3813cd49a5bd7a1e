from hdstats._core.blocks cimport BlockPenalty
from hdstats._core.tied_blocks cimport TiedBlocks
from hdstats._core.working_set cimport WorkingSet


cdef class TiedNewton:
    cdef TiedBlocks ties
    cdef BlockPenalty blocks
    cdef WorkingSet working
    cdef bint factored
    cdef double[::1, :] factor, images
    cdef double[::1] curvatures, tensions, step, remainder, search, product, change, image

    cdef int improve(self, double negligible) except -1 nogil
    cdef void take_diagonal(self) noexcept nogil
    cdef int factorize(self) except -1 nogil
    cdef void reduce_hessian(self) noexcept nogil
    cdef void collect(self, const double* by_slot, double* out) noexcept nogil
    cdef double precondition(self, const double* right, double* out) noexcept nogil
    cdef int apply_hessian(self, const double* vector, double* out) except -1 nogil
    cdef int solve(self, double negligible) except -1 nogil
    cdef int attempt(self, double fraction, double penalty_before) except -1 nogil
