"""The loss of a generalized linear model: its deviance over 2n."""

import numpy as np

from libc.math cimport fabs, sqrt
from libc.string cimport memcpy

from hdstats._core.family cimport (
    BINOMIAL,
    GAMMA,
    LOG,
    NEGATIVE_BINOMIAL,
    Distribution,
    Link,
    Mean,
    Row,
    invert_link,
    saturated_loss,
    score_row,
)
from hdstats._core.loss cimport Loss

DISTRIBUTIONS = ("gaussian", "binomial", "poisson", "gamma", "negative_binomial")
LINKS = ("identity", "log", "logit", "probit", "cloglog", "inverse", "sqrt")


def inverse_link(str link, const double[::1] eta):
    """The mean mu, 1 - mu, and d mu / d eta at each linear predictor."""
    cdef Link code = LINKS.index(link)
    result = np.empty((3, eta.shape[0]))
    cdef double[:, ::1] out = result
    cdef Mean mean
    cdef Py_ssize_t i
    for i in range(eta.shape[0]):
        mean = invert_link(code, eta[i])
        out[0, i], out[1, i], out[2, i] = mean.mu, mean.rest, mean.slope
    return result


cdef class GLMLoss(Loss):
    """A negative binomial's variance is mu + alpha mu^2; alpha is 0 for the other distributions."""

    cdef Distribution distribution
    cdef Link link
    cdef double alpha, saturated
    cdef const double[::1] offset
    cdef double[::1] curvature, frozen

    def __init__(self, y, weights, offset, str distribution, str link, double alpha):
        Loss.__init__(self, y, weights)
        self.quadratic = False
        self.distribution, self.link = DISTRIBUTIONS.index(distribution), LINKS.index(link)
        self.alpha, self.offset = alpha, offset
        self.curvature, self.frozen = np.empty(self.n), np.empty(self.n)
        self.saturated = saturated_loss(self.distribution, alpha, self.n, &self.y[0], &self.weights[0])

    cdef double evaluate(self, const double* eta, double* residual) noexcept nogil:
        cdef double total = 0, total_size = 0, squared_size = 0, predictor, factor, size, y
        cdef Mean mean
        cdef Row row
        cdef Py_ssize_t i
        for i in range(self.n):
            predictor, y = eta[i] + self.offset[i], self.y[i]
            mean = invert_link(self.link, predictor)
            row = score_row(self.distribution, self.alpha, y, mean)
            factor = self.weights[i] * mean.slope / row.variance
            residual[i] = factor * row.error
            # Fisher's information, but the observed one where that is always positive.
            self.curvature[i] = factor * mean.slope
            if self.link == LOG and self.distribution == GAMMA:
                self.curvature[i] *= y / mean.mu
            elif self.link == LOG and self.distribution == NEGATIVE_BINOMIAL:
                self.curvature[i] *= (1 + self.alpha * y) / (1 + self.alpha * mean.mu)
            total += self.weights[i] * row.loss
            total_size += self.weights[i] * (fabs(row.loss) + 1)
            size = fabs(factor) * (fabs(y) + fabs(mean.mu) + fabs(predictor * mean.slope))
            if self.distribution == BINOMIAL:
                size = self.weights[i] + fabs(residual[i]) + self.curvature[i] * fabs(predictor)
            squared_size += size * size
        self.value_size, self.residual_size = total_size / self.n, sqrt(squared_size / self.n)
        return (total - self.saturated) / self.n

    cdef void freeze_curvature(self) noexcept nogil:
        memcpy(&self.frozen[0], &self.curvature[0], self.n * sizeof(double))

    cdef void apply_curvature(self, const double* x, double* out) noexcept nogil:
        cdef const double* frozen = &self.frozen[0]
        cdef Py_ssize_t i
        for i in range(self.n):
            out[i] = frozen[i] * x[i]
