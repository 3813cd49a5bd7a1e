from hdstats._core.effects cimport EffectsFactor
from hdstats._core.loss cimport Loss


cdef class CrossedLoss(Loss):
    cdef readonly EffectsFactor covariance
    cdef EffectsFactor frozen
    cdef object retune
    cdef double retained
    cdef double[::1] errors
