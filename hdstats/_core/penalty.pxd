from hdstats._core.working_set cimport WorkingSet


cdef class Penalty:
    cdef WorkingSet working
    cdef Py_ssize_t n_blocks
    cdef const Py_ssize_t[::1] starts, members, block_of
    cdef const double[::1] weights
    cdef double[::1] gains
    cdef double lam
    cdef bint convex, cautious

    cdef int attach(self, WorkingSet working) except -1
    cdef void measure(self, Py_ssize_t block) noexcept nogil
    cdef double gradient_norm(self, Py_ssize_t block, const double* gradient) noexcept nogil
    cdef void gradient_norms(self, const double* gradient, double* out) noexcept nogil
    cdef double least_threshold(self) noexcept nogil
    cdef double column_threshold(self) noexcept nogil
    cdef double threshold(self, Py_ssize_t block) noexcept nogil
    cdef void rank_gradients(self, const double* gradients) noexcept nogil
    cdef double entry_level(self, const double* gradients) noexcept nogil
    cdef bint realign(self) noexcept nogil
    cdef double value(self) noexcept nogil
    cdef double violation(self) noexcept nogil
    cdef int predict(self, double negligible) except -1 nogil
    cdef int descend(self, double negligible) except -1 nogil
