"""Laplace's approximation to the likelihood of a generalized linear mixed model, with its exact gradient."""

import numpy as np

from hdstats._core.glm import DISTRIBUTIONS, LINKS

from libc.math cimport INFINITY, exp, fabs, sqrt
from libc.string cimport memcpy, memset

from hdstats._core.blas cimport dot
from hdstats._core.crossed cimport CrossedLoss
from hdstats._core.family cimport BINOMIAL, LOG, LOGIT, POISSON, PROBIT
from hdstats._core.family cimport Mean, Row, invert_link, saturated_loss, score_row
from hdstats._core.small cimport inner

cdef enum:
    MAX_STEPS = 300


cdef class Laplace:
    """With the rows' half deviance h and standard normal effects u, the value is

        min over u of h(eta + U u) + u'u / 2,   plus log det(I + U'DU) / 2.

    D is Fisher's information at that mode, as in lme4. The `scores` are -h', the `curvatures` h'' and the `drifts`
    dD / d eta, all by row. The `residual` is the value's negative gradient in eta.
    """

    def __init__(self, blocking, y, weights, offset, str distribution, str link, double alpha, theta):
        self.distribution, self.link = DISTRIBUTIONS.index(distribution), LINKS.index(link)
        self.y, self.weights, self.offset, self.n = y, weights, offset, len(y)
        self.canonical = self.link == LOGIT or self.distribution == POISSON
        self.factor = EffectsFactor(blocking, theta, weights)
        self.observed = self.factor if self.canonical else EffectsFactor(blocking, theta, weights)
        self.size = self.factor.size
        self.modes, self.step, self.start, self.response = np.zeros((4, self.size))
        self.predictor, self.losses, self.scores, self.curvatures = np.empty((4, self.n))
        self.information, self.drifts, self.residual = np.empty((3, self.n))
        self.set_alpha(alpha)

    def set_alpha(self, double alpha):
        self.alpha = alpha
        self.saturated = saturated_loss(self.distribution, alpha, self.n, &self.y[0], &self.weights[0])

    def at(self, const double[::1] eta, const double[::1] theta):
        """The value, and its gradient in theta."""
        result = np.zeros(theta.shape[0])
        cdef double[::1] gradient = result
        cdef double value
        cdef Py_ssize_t a
        with nogil:
            self.move_to(&theta[0])
            value = self.evaluate(&eta[0])
            if value < INFINITY:
                self.factor.contract(&self.residual[0], &self.modes[0], &gradient[0])
                for a in range(gradient.shape[0]):
                    gradient[a] *= -1
                self.factor.contract(&self.scores[0], &self.response[0], &gradient[0])
                self.factor.add_determinant_gradient(&gradient[0])
        return value, result

    cdef void move_to(self, const double* theta) noexcept nogil:
        self.factor.move_to(theta)
        if not self.canonical:
            self.observed.move_to(theta)

    cdef double score(self) noexcept nogil:
        cdef Py_ssize_t i
        cdef double total = 0, ratio, bend, growth
        cdef Mean mean
        cdef Row row
        self.value_size = 0
        for i in range(self.n):
            mean = invert_link(self.link, self.predictor[i])
            row = score_row(self.distribution, self.alpha, self.y[i], mean)
            ratio = mean.slope / row.variance
            # The derivatives in eta of the logs of the mean's slope, and of the variance.
            if self.link == LOG or self.link == LOGIT:
                bend = 1 if self.link == LOG else mean.rest - mean.mu
            else:
                bend = -self.predictor[i] if self.link == PROBIT else 1 - min(exp(self.predictor[i]), 345)
            growth = ratio * (mean.rest - mean.mu if self.distribution == BINOMIAL else 1 + 2 * self.alpha * mean.mu)
            self.losses[i], self.scores[i] = self.weights[i] * row.loss, self.weights[i] * ratio * row.error
            self.information[i] = self.curvatures[i] = self.weights[i] * ratio * mean.slope
            if not self.canonical:
                self.curvatures[i] = max(self.information[i] - self.scores[i] * (bend - growth), 0)
            self.drifts[i] = self.information[i] * (2 * bend - growth)
            total += self.losses[i]
            self.value_size += fabs(self.losses[i]) + self.weights[i]
        return total - self.saturated

    cdef double joint(self, const double* eta) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.n):
            self.predictor[i] = eta[i] + self.offset[i] + self.factor.spread(i, &self.modes[0])
        return self.score() + dot(self.size, &self.modes[0], &self.modes[0]) / 2

    cdef double find_modes(self, const double* eta) noexcept nogil:
        """Newton's method from the last modes, to rounding error. Return the minimum."""
        cdef Py_ssize_t e, i
        cdef double before, length, fraction, value = self.joint(eta)
        if not value < 1e100:
            memset(&self.modes[0], 0, self.size * sizeof(double))
            value = self.joint(eta)
        for _ in range(MAX_STEPS):
            if not value < 1e100:
                break
            self.observed.factorize(&self.curvatures[0])
            self.observed.collect(&self.scores[0], &self.step[0])
            for e in range(self.size):
                self.step[e] -= self.modes[e]
            self.observed.forward(0, &self.step[0])
            self.observed.backward(0, &self.step[0])
            length = 1e-300
            for i in range(self.n):
                length = max(length, fabs(self.factor.spread(i, &self.step[0])))
            if self.observed.log_determinant != self.observed.log_determinant:
                break
            memcpy(&self.start[0], &self.modes[0], self.size * sizeof(double))
            before, fraction = value, min(1, 8 / length)
            while True:
                for e in range(self.size):
                    self.modes[e] = self.start[e] + fraction * self.step[e]
                value = self.joint(eta)
                if value <= before or fraction * length < 1e-3:  # so short a step is safe, whatever rounding says
                    break
                fraction /= 2
            if length < 1e-7:
                return value
        memset(&self.modes[0], 0, self.size * sizeof(double))
        return INFINITY

    cdef double evaluate(self, const double* eta) noexcept nogil:
        """The determinant's gradient in each row's predictor is a = drift * leverage / 2. The modes' `response` to
        that, (I + U'h''U)^-1 U'a, takes up part of it.
        """
        cdef Py_ssize_t i, q = self.factor.q
        cdef double value = self.find_modes(eta)
        if value == INFINITY:
            memset(&self.residual[0], 0, self.n * sizeof(double))
            return value
        self.factor.factorize(&self.information[0])
        self.factor.invert()
        for i in range(self.n):
            self.residual[i] = self.drifts[i] * inner(q, &self.factor.loadings[i, 0], &self.factor.reactions[i, 0]) / 2
        self.observed.regress(&self.residual[0], &self.response[0])
        for i in range(self.n):
            self.residual[i] = (
                self.scores[i] - self.residual[i] + self.curvatures[i] * self.factor.spread(i, &self.response[0])
            )
        return value + self.factor.log_determinant / 2


cdef class LaplaceLoss(CrossedLoss):
    """Laplace's value over the total weight, `unit` n. Its curvature leaves out the determinant's.

    `covariance` serves only as the metric, so its theta is the model's times a `stretch`.
    """

    cdef readonly Laplace laplace
    cdef double unit

    def __init__(self, Laplace laplace, blocking, double stretch, retune):
        self.laplace, self.unit = laplace, np.mean(laplace.weights)
        y, weights = np.asarray(laplace.y), np.asarray(laplace.weights) / self.unit
        CrossedLoss.__init__(self, y, weights, blocking, stretch * laplace.factor.parameters, retune)
        self.quadratic = False

    def move_to(self, const double[::1] theta):
        self.laplace.move_to(&theta[0])

    cdef double evaluate(self, const double* eta, double* residual) noexcept nogil:
        cdef Py_ssize_t i
        cdef double size, squares = 0, value = self.laplace.evaluate(eta)
        for i in range(self.n):
            residual[i] = self.laplace.residual[i] / self.unit
            size = self.weights[i] + fabs(residual[i])
            size += self.laplace.information[i] / self.unit * (1 + fabs(self.laplace.predictor[i]))
            squares += size * size
        self.value_size = 16 * self.laplace.value_size / (self.n * self.unit)
        self.residual_size = sqrt(squares / self.n)
        return value / (self.n * self.unit)

    cdef void freeze_curvature(self) noexcept nogil:
        self.frozen.copy(self.laplace.observed)

    cdef void apply_curvature(self, const double* x, double* out) noexcept nogil:
        cdef Py_ssize_t i
        self.frozen.apply_inverse(x, out)
        for i in range(self.n):
            out[i] /= self.unit
