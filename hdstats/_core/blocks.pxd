from hdstats._core.penalty cimport Penalty


cdef class BlockPenalty(Penalty):
    cdef const Py_ssize_t[::1] root_starts
    cdef const double[::1] stretches, first_roots, first_gains
    cdef double[::1] roots, magnitudes, direction, local, spare, earlier, trial, change, image
    cdef double last_lam, earlier_lam
    cdef Py_ssize_t[::1] held
    cdef Py_ssize_t n_held
    cdef bint follows_metric

    cdef Py_ssize_t width(self, Py_ssize_t block) noexcept nogil
    cdef Py_ssize_t slot(self, Py_ssize_t block, Py_ssize_t member) noexcept nogil
    cdef void gather(self, Py_ssize_t block, const double* by_slot) noexcept nogil
    cdef void scatter(self, Py_ssize_t block, double factor, double* by_slot) noexcept nogil
    cdef double length(self, Py_ssize_t block) noexcept nogil
    cdef double along(self, Py_ssize_t block, const double* by_slot) noexcept nogil
    cdef void times_root(self, Py_ssize_t block, bint transposed) noexcept nogil
    cdef void over_root(self, Py_ssize_t block, bint transposed) noexcept nogil
    cdef double magnitude_of(self, Py_ssize_t block, const double* beta) noexcept nogil
    cdef double value_on(self, const double* beta) noexcept nogil
    cdef int try_move(self, const double* beta, double penalty_before) except -1 nogil
    cdef int extrapolate(self) except -1 nogil
    cdef void drop_outward(self, Py_ssize_t block, double* gradient) noexcept nogil
    cdef void take_stock(self) noexcept nogil
    cdef double held_gradient_norm(self, Py_ssize_t block) noexcept nogil
    cdef double sideways_gradient(self, Py_ssize_t block) noexcept nogil
    cdef double beyond_rounding(self, Py_ssize_t block, double breach) noexcept nogil
