"""The loss of a linear mixed model, in the units of the response."""

import numpy as np

from libc.string cimport memcpy

from hdstats._core.blas cimport dot
from hdstats._core.covariance cimport GroupedCovariance
from hdstats._core.kernels cimport shifted_sums
from hdstats._core.loss cimport Loss
from hdstats._core.profile cimport ProfiledDeviance


cdef class MixedLoss(Loss):
    """r'W^-1 r / 2n, where W's parameters maximize the likelihood of the residual r."""

    cdef readonly GroupedCovariance covariance
    cdef ProfiledDeviance deviance
    cdef double[::1] errors
    cdef double[:, :, ::1] frozen_shrinkers, old_whiteners
    cdef size_t block_bytes

    def __init__(self, y, GroupedCovariance covariance, double nobs):
        Loss.__init__(self, y, np.asarray(covariance.weights))
        self.adaptive = True
        self.covariance, self.deviance = covariance, ProfiledDeviance(covariance, 0, nobs, False)
        self.errors = np.empty(self.n)
        self.frozen_shrinkers = np.array(covariance.shrinkers)
        self.old_whiteners = np.array(covariance.whiteners)
        self.block_bytes = self.old_whiteners.nbytes

    cdef void set_errors(self, const double* eta) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.n):
            self.errors[i] = self.y[i] - eta[i]

    cdef double evaluate(self, const double* eta, double* residual) noexcept nogil:
        self.set_errors(eta)
        self.apply_metric(&self.errors[0], residual)
        return dot(self.n, &self.errors[0], residual) / (2 * self.n)

    cdef void freeze_curvature(self) noexcept nogil:
        memcpy(&self.frozen_shrinkers[0, 0, 0], &self.covariance.shrinkers[0, 0, 0], self.block_bytes)

    cdef void apply_curvature(self, const double* x, double* out) noexcept nogil:
        self.covariance.apply_inverse(&self.frozen_shrinkers[0, 0, 0], x, out)

    cdef void apply_metric(self, const double* x, double* out) noexcept nogil:
        self.covariance.apply_inverse(&self.covariance.shrinkers[0, 0, 0], x, out)

    cdef double metric_square(self, const double* x, double* scratch) noexcept nogil:
        """x'Dx less what the random effects take, at half the cost of applying W^-1; unless too much cancels."""
        cdef double sums[2]
        shifted_sums(self.n, x, 0, &self.weights[0], sums)
        cdef double square = sums[1] - self.covariance.taken(x)
        return square if square > 1e-6 * sums[1] else Loss.metric_square(self, x, scratch)

    cdef int adapt(self, const double* eta) except -1 nogil:
        self.set_errors(eta)
        if dot(self.n, &self.errors[0], &self.errors[0]) <= 1e-24 * self.n * self.value_size:
            return True  # the residual is rounding error, which says nothing about theta
        self.deviance.load(&self.errors[0])
        return self.deviance.minimize(1e-4)

    cdef double metric_retained(self) noexcept nogil:
        cdef double retained = self.covariance.retained_since(&self.old_whiteners[0, 0, 0])
        memcpy(&self.old_whiteners[0, 0, 0], &self.covariance.whiteners[0, 0, 0], self.block_bytes)
        return retained
