from libc.stdint cimport int8_t, int16_t


cdef class Sketch:
    cdef Py_ssize_t n, padded
    cdef int threads
    cdef int8_t[:, ::1] high, low
    cdef int16_t[::1] vector
    cdef double[::1] steps, roughness

    cdef void draw(self, Py_ssize_t column, const double* values, double centre, double unit) noexcept nogil
    cdef double correlate(self, const double* vector, const double* gains, double level, double* out) noexcept nogil
