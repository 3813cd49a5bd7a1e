"""The loss of a generalized linear model: its deviance over 2n."""

import numpy as np

from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy

from hdstats._core.family cimport BINOMIAL, GAMMA, IDENTITY, LOG, NEGATIVE_BINOMIAL, SQRT
from hdstats._core.family cimport Distribution, Link, Mean, Row, invert_link, saturated_loss, score_row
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
        self.quadratic, self.diagonal = False, True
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
            elif self.link == IDENTITY and self.distribution == GAMMA:  # Fisher's alone overshoots at a large y / mu
                self.curvature[i] *= max(2 * y / mean.mu - 1, 0.1)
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


cdef class BoundedLoss(GLMLoss):
    """For a link under which a mean reaches the edge of its range at a finite predictor.

    The likelihood keeps a row's mean off that edge unless its response is there. Such a row has the constraint
    d >= 0, for d = side * (predictor - edge); the others have side 0. Its loss goes on linearly beyond the edge, and
    gains the augmented Lagrangian's term (max(multiplier - stiffness * d, 0)^2 - multiplier^2) / (2 stiffness).

    Fisher's information is infinite at the edge, so the curvature is the observed one.
    """

    cdef const double[::1] sides, edges
    cdef double[::1] multipliers, forces
    cdef double typical_curvature
    cdef public double stiffness

    def __init__(self, y, weights, offset, distribution, link, alpha, sides, edges, double typical_curvature):
        GLMLoss.__init__(self, y, weights, offset, distribution, link, alpha)
        self.sides, self.edges = sides, edges
        self.typical_curvature = self.stiffness = typical_curvature
        self.multipliers, self.forces = np.zeros((2, self.n))

    def update_multipliers(self):
        """Take the forces at the point last evaluated. Return how far a row was beyond its edge, or held off it."""
        distance = np.abs(np.subtract(self.forces, self.multipliers)).max() / self.stiffness
        self.multipliers[:] = self.forces
        return distance

    def curvatures(self, const double[::1] eta):
        """Each row's, times its weight."""
        cdef double[::1] residual = np.empty(self.n)
        self.evaluate(&eta[0], &residual[0])
        return np.array(self.curvature)

    cdef double evaluate(self, const double* eta, double* residual) noexcept nogil:
        cdef double total = 0, total_size = 0, squared_size = 0
        cdef double predictor, distance, loss, score, curvature, information, force, size, y
        cdef Mean mean
        cdef Row row
        cdef Py_ssize_t i
        for i in range(self.n):
            predictor, y = eta[i] + self.offset[i], self.y[i]
            distance = self.sides[i] * (predictor - self.edges[i])
            if self.sides[i] != 0 and distance < 1e-15:
                score = 0 if self.link == SQRT else -self.sides[i]
                loss, curvature, information = fabs(score) * distance, 0, INFINITY
            else:
                mean = invert_link(self.link, predictor)
                row = score_row(self.distribution, self.alpha, y, mean)
                if row.loss == INFINITY:
                    return INFINITY
                loss, score = row.loss, mean.slope * row.error / row.variance
                curvature, information = self.observed_curvature(y, mean), mean.slope * mean.slope / row.variance
            # Rows whose loss is linear would leave a Newton step without a limit.
            curvature = max(curvature, 0.01 * min(information, self.typical_curvature))
            if self.sides[i] != 0:
                force = self.forces[i] = max(self.multipliers[i] - self.stiffness * distance, 0)
                if force > 0:
                    loss -= distance * (force + self.multipliers[i]) / 2
                    score, curvature = score + self.sides[i] * force, curvature + self.stiffness
                else:
                    loss -= self.multipliers[i] * self.multipliers[i] / (2 * self.stiffness)
            residual[i], self.curvature[i] = self.weights[i] * score, self.weights[i] * curvature
            total += self.weights[i] * loss
            total_size += self.weights[i] * (fabs(loss) + 1 + fabs(score * predictor))
            size = self.weights[i] * (1 + fabs(score) + curvature * (fabs(eta[i]) + fabs(self.offset[i])))
            squared_size += size * size
        self.value_size, self.residual_size = total_size / self.n, sqrt(squared_size / self.n)
        return (total - self.saturated) / self.n

    cdef inline double observed_curvature(self, double y, Mean mean) noexcept nogil:
        cdef double mu = mean.mu, spread = 1 + self.alpha * mean.mu, by_mean
        if self.link == LOG:
            return (1 - y) * mu / (mean.rest * mean.rest)
        if self.distribution == BINOMIAL:
            return y / (mu * mu) + (1 - y) / (mean.rest * mean.rest)
        by_mean = y / (mu * mu) - self.alpha * (1 + self.alpha * y) / (spread * spread)
        return by_mean if self.link == IDENTITY else 4 * mu * by_mean + 2 * (mu - y) / (mu * spread)
