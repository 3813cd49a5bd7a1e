from hdstats._core.factor cimport ActiveSetFactor
from hdstats._core.working_set cimport WorkingSet


cdef class ActiveSetNewton:
    cdef WorkingSet working
    cdef ActiveSetFactor factor
    cdef char[::1] free
    cdef double[::1] lower, upper, bends, gradient, point, direction, product, remainder, search

    cdef int minimize(self, double negligible) except -1 nogil
    cdef int by_factor(self, double negligible) except -1 nogil
    cdef double advance(self, double longest) noexcept nogil
    cdef void slide(self, Py_ssize_t slot, double negligible) noexcept nogil
    cdef int by_conjugate_gradients(self, double negligible) except -1 nogil
    cdef void apply_hessian(self, const double* vector) noexcept nogil
