cdef struct Piece:
    double lower
    double upper
    double slope
    double bend


cdef class Shape:
    cdef readonly double concavity
    cdef bint steep, local

    cdef double value(self, double t, double lam) noexcept nogil
    cdef Piece piece(self, double t, double lam) noexcept nogil
    cdef double prox(self, double z, double curvature, double lam) noexcept nogil
    cdef double threshold(self, double curvature, double lam) noexcept nogil
