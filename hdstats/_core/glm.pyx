"""The loss of a generalized linear model: its deviance over 2n."""

import numpy as np

from libc.math cimport INFINITY, M_PI, M_SQRT1_2, erfc, exp, expm1, fabs, log, log1p, sqrt
from libc.string cimport memcpy

from hdstats._core.loss cimport Loss

DISTRIBUTIONS = ("gaussian", "binomial", "poisson", "gamma", "negative_binomial")
LINKS = ("identity", "log", "logit", "probit", "cloglog", "inverse", "sqrt")

cdef enum Distribution:
    GAUSSIAN, BINOMIAL, POISSON, GAMMA, NEGATIVE_BINOMIAL

cdef enum Link:
    IDENTITY, LOG, LOGIT, PROBIT, CLOGLOG, INVERSE, SQRT

cdef double TINY = 1e-150  # keeps the means of separated rows off the edge of their range

cdef struct Mean:
    double mu
    double rest  # 1 - mu, without cancellation
    double slope  # d mu / d eta

cdef struct Row:
    double loss  # negative log-likelihood at dispersion 1, up to a term in y alone
    double error  # y - mu
    double variance


cdef inline Mean invert_link(Link link, double eta) noexcept nogil:
    cdef double e, mu
    if link == LOGIT:
        e = max(exp(-fabs(eta)), TINY)
        mu = 1 / (1 + e)
        return Mean(mu, e * mu, e * mu * mu) if eta >= 0 else Mean(e * mu, mu, e * mu * mu)
    if link == LOG:
        mu = max(exp(eta), TINY)
        return Mean(mu, 1 - mu, mu)
    if link == PROBIT:
        eta = min(max(eta, -26), 26)
        e = exp(-eta * eta / 2) / sqrt(2 * M_PI)
        return Mean(erfc(-eta * M_SQRT1_2) / 2, erfc(eta * M_SQRT1_2) / 2, e)
    if link == CLOGLOG:
        e = min(max(exp(eta), TINY), 345)
        return Mean(-expm1(-e), exp(-e), e * exp(-e))
    if link == INVERSE:
        return Mean(1 / eta, 1 - 1 / eta, -1 / (eta * eta))
    if link == SQRT:
        return Mean(eta * fabs(eta), 1 - eta * eta, 2 * eta)
    return Mean(eta, 1 - eta, 1)


cdef inline Row score_row(Distribution distribution, double alpha, double y, Mean mean) noexcept nogil:
    """The loss is infinite where the mean is out of range."""
    cdef double mu = mean.mu, loss = 0
    if distribution == GAUSSIAN:
        return Row((y - mu) * (y - mu) / 2, y - mu, 1)
    if not 0 < mu < INFINITY or (distribution == BINOMIAL and mean.rest <= 0):
        return Row(INFINITY, 0, 1)
    if distribution == BINOMIAL:
        if y > 0:
            loss -= y * log(mu)
        if y < 1:
            loss -= (1 - y) * log(mean.rest)
        return Row(loss, y * mean.rest - (1 - y) * mu, mu * mean.rest)
    if distribution == GAMMA:
        return Row(y / mu + log(mu), y - mu, mu * mu)
    if y > 0:
        loss = -y * log(mu)
    if alpha == 0:
        return Row(loss + mu, y - mu, mu)
    return Row(loss + (y + 1 / alpha) * log1p(alpha * mu), y - mu, mu * (1 + alpha * mu))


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
        cdef Py_ssize_t i
        cdef Mean perfect
        self.saturated = 0
        for i in range(self.n):
            perfect = Mean(self.y[i] or TINY, (1 - self.y[i]) or TINY, 1)
            self.saturated += self.weights[i] * score_row(self.distribution, alpha, self.y[i], perfect).loss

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
