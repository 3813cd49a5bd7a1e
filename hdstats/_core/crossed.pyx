"""The loss of a linear mixed model with several grouping factors."""

import numpy as np

from hdstats._core.blas cimport dot


cdef class CrossedLoss(Loss):
    """r'W^-1 r / 2n. `retune(loss, eta)` moves `covariance` to the theta that is best for eta, and returns whether it
    found one, and the share of the metric that the move surely retained.
    """

    def __init__(self, y, weights, blocking, theta, retune):
        Loss.__init__(self, y, weights)
        self.adaptive, self.retune, self.retained, self.errors = True, retune, 1, np.empty(self.n)
        self.covariance, self.frozen = EffectsFactor(blocking, theta, weights), EffectsFactor(blocking, theta, weights)

    cdef double evaluate(self, const double* eta, double* residual) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.n):
            self.errors[i] = self.y[i] - eta[i]
        self.covariance.apply_inverse(&self.errors[0], residual)
        return dot(self.n, &self.errors[0], residual) / (2 * self.n)

    cdef void freeze_curvature(self) noexcept nogil:
        self.frozen.copy(self.covariance)

    cdef void apply_curvature(self, const double* x, double* out) noexcept nogil:
        self.frozen.apply_inverse(x, out)

    cdef void apply_metric(self, const double* x, double* out) noexcept nogil:
        self.covariance.apply_inverse(x, out)

    cdef int adapt(self, const double* eta) except -1 nogil:
        with gil:
            found, retained = self.retune(self, np.array(<double[:self.n]><double*>eta))
            self.retained *= retained
            return bool(found)

    cdef double metric_retained(self) noexcept nogil:
        cdef double retained = self.retained
        self.retained = 1
        return retained
