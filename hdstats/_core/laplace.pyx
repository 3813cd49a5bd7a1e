"""Laplace's approximation to the likelihood of a generalized linear mixed model, with its exact gradient."""

import numpy as np

from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy, memset

from hdstats._core.blas cimport dot
from hdstats._core.crossed cimport CrossedLoss
from hdstats._core.small cimport inner

cdef enum:
    MAX_STEPS = 300


cdef class Laplace:
    """With the rows' half deviance h and standard normal effects u, the value is

        min over u of h(eta + U u) + u'u / 2,   plus log det(I + U'DU) / 2.

    D is the rows' `information` at that mode. The `residual` is the value's negative gradient in eta, and
    `by_parameter` its gradient in each row's own parameter, if they have one.
    """

    def __init__(self, blocking, Rows rows, theta):
        self.rows, self.n = rows, rows.n
        self.factor = EffectsFactor(blocking, theta, rows.weights)
        self.observed = self.factor if rows.is_observed else EffectsFactor(blocking, theta, rows.weights)
        self.size = self.factor.size
        self.modes, self.step, self.start, self.response = np.zeros((4, self.size))
        self.residual, self.by_parameter = np.zeros((2, self.n))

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
                self.factor.contract(&self.rows.scores[0], &self.response[0], &gradient[0])
                self.factor.add_determinant_gradient(&gradient[0])
        return value, result

    cdef void move_to(self, const double* theta) noexcept nogil:
        self.factor.move_to(theta)
        if not self.rows.is_observed:
            self.observed.move_to(theta)

    cdef double joint(self, const double* eta) noexcept nogil:
        cdef Py_ssize_t i
        cdef double total = 0, size = 0
        for i in range(self.n):
            self.rows.predictor[i] = eta[i] + self.rows.offset[i] + self.factor.spread(i, &self.modes[0])
        self.rows.score()
        for i in range(self.n):
            total, size = total + self.rows.losses[i], size + fabs(self.rows.losses[i]) + self.rows.weights[i]
        self.value_size = size
        return total - self.rows.saturated + dot(self.size, &self.modes[0], &self.modes[0]) / 2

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
            self.observed.factorize(&self.rows.curvatures[0])
            self.observed.collect(&self.rows.scores[0], &self.step[0])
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
        cdef double leverage, moved, value = self.find_modes(eta)
        if value == INFINITY:
            memset(&self.residual[0], 0, self.n * sizeof(double))
            return value
        self.factor.factorize(&self.rows.information[0])
        self.factor.invert()
        for i in range(self.n):
            leverage = inner(q, &self.factor.loadings[i, 0], &self.factor.reactions[i, 0])
            self.residual[i] = self.rows.drifts[i] * leverage / 2
            if self.rows.has_parameter:
                self.by_parameter[i] = self.rows.loss_slopes[i] + self.rows.information_slopes[i] * leverage / 2
        self.observed.regress(&self.residual[0], &self.response[0])
        for i in range(self.n):
            moved = self.factor.spread(i, &self.response[0])
            self.residual[i] = self.rows.scores[i] - self.residual[i] + self.rows.curvatures[i] * moved
            if self.rows.has_parameter:
                self.by_parameter[i] += self.rows.score_slopes[i] * moved
        return value + self.factor.log_determinant / 2


cdef class LaplaceLoss(CrossedLoss):
    """Laplace's value over the rows' total weight. Its curvature leaves out the determinant's.

    `covariance` serves only as the metric, so its theta is the model's times a `stretch`. `retune` keeps the
    `parameters` that it estimates here.
    """

    cdef readonly Laplace laplace
    cdef public object parameters
    cdef double frozen_unit

    def __init__(self, Laplace laplace, blocking, double stretch, retune, parameters):
        self.laplace, self.parameters, self.frozen_unit = laplace, parameters, laplace.rows.unit
        y, weights = np.asarray(laplace.rows.y), np.asarray(laplace.rows.weights) / laplace.rows.unit
        CrossedLoss.__init__(self, y, weights, blocking, stretch * laplace.factor.parameters, retune)
        self.quadratic = False

    def move_to(self, const double[::1] theta):
        self.laplace.move_to(&theta[0])

    cdef double evaluate(self, const double* eta, double* residual) noexcept nogil:
        cdef Py_ssize_t i
        cdef double size, squares = 0, unit = self.laplace.rows.unit, value = self.laplace.evaluate(eta)
        for i in range(self.n):
            residual[i] = self.laplace.residual[i] / unit
            size = self.weights[i] + fabs(residual[i])
            size += self.laplace.rows.information[i] / unit * (1 + fabs(self.laplace.rows.predictor[i]))
            squares += size * size
        self.value_size = 16 * self.laplace.value_size / (self.n * unit)
        self.residual_size = sqrt(squares / self.n)
        return value / (self.n * unit)

    cdef void freeze_curvature(self) noexcept nogil:
        self.frozen.copy(self.laplace.observed)
        self.frozen_unit = self.laplace.rows.unit

    cdef void apply_curvature(self, const double* x, double* out) noexcept nogil:
        cdef Py_ssize_t i
        self.frozen.apply_inverse(x, out)
        for i in range(self.n):
            out[i] /= self.frozen_unit
