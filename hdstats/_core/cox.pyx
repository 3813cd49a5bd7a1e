"""The losses of Cox's model: the partial likelihood's deviance over twice the total weight, with or without frailties."""

import numpy as np

from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy, memset

from hdstats._core.blas cimport axpy, dot
from hdstats._core.crossed cimport CrossedLoss
from hdstats._core.effects cimport EffectsFactor
from hdstats._core.loss cimport Loss
from hdstats._core.risk_sums cimport RiskSums

cdef enum:
    MAX_STEPS = 200


cdef double set_residual(Loss loss, RiskSums sums, double unit, const double* eta, double* residual) noexcept nogil:
    """The events less their expected numbers, over the weights' unit. Return their size before they cancel."""
    cdef Py_ssize_t i
    cdef double size, squares = 0
    for i in range(sums.n):
        residual[i] = (sums.events[i] - sums.expected[i]) / unit
        size = sums.events[i] + sums.expected[i] * (2 + fabs(eta[i] + sums.offset[i]))
        squares += size * size
    loss.value_size = sums.value_size / (sums.n * unit)
    return sqrt(squares / sums.n) / unit


cdef class CoxLoss(Loss):
    """Its curvature is the exact Hessian, which is not diagonal."""

    cdef RiskSums sums, frozen
    cdef double unit, saturated

    def __init__(self, sets, weights, offset, double unit):
        Loss.__init__(self, sets.events, weights)
        self.quadratic, self.unit, self.saturated = False, unit, sets.saturated_llf
        self.sums, self.frozen = RiskSums(sets, offset), RiskSums(sets, offset)

    cdef double evaluate(self, const double* eta, double* residual) noexcept nogil:
        cdef double llf = self.sums.update(eta)
        self.residual_size = set_residual(self, self.sums, self.unit, eta, residual)
        return (self.saturated - llf) / (self.n * self.unit)

    cdef void freeze_curvature(self) noexcept nogil:
        self.frozen.copy(self.sums)

    cdef void apply_curvature(self, const double* x, double* out) noexcept nogil:
        cdef Py_ssize_t i
        cdef double factor = 1 / self.unit
        self.frozen.curve(x, out)
        if factor != 1:
            for i in range(self.n):
                out[i] *= factor


cdef class FrailtyLoss(CrossedLoss):
    """With the half deviance h and standard normal effects u, it is the least over u of h(eta + U u) + u'u / 2.

    A = I + U'MU is the Hessian in u. With the expected events D in place of M it is the `factor`, which preconditions
    conjugate gradients. `covariance` serves only as the metric, so its theta is the model's times a `stretch`.
    Without `retune`, theta stays where it is put.
    """

    cdef readonly RiskSums sums
    cdef readonly EffectsFactor factor
    cdef readonly double[::1] modes, predictor
    cdef RiskSums frozen_sums
    cdef double[::1] step, start, rest, direction, image, smoothed, rows, curved_rows
    cdef Py_ssize_t size
    cdef double unit, saturated

    def __init__(self, sets, weights, offset, double unit, blocking, theta, double stretch, retune):
        CrossedLoss.__init__(self, sets.events, weights, blocking, stretch * theta, retune)
        self.quadratic, self.adaptive = False, retune is not None
        self.unit, self.saturated = unit, sets.saturated_llf
        self.sums, self.frozen_sums = RiskSums(sets, offset), RiskSums(sets, offset)
        self.factor = EffectsFactor(blocking, theta, weights)
        self.size = self.factor.size
        self.modes, self.step, self.start, self.rest, self.direction, self.image, self.smoothed = np.zeros((7, self.size))
        self.predictor, self.rows, self.curved_rows = np.empty((3, self.n))

    def move_to(self, const double[::1] theta):
        self.factor.move_to(&theta[0])

    def at(self, const double[::1] eta):
        """The least value, in units of log-likelihood."""
        cdef double value
        with nogil:
            value = self.find_modes(&eta[0])
        return value

    def curved(self, array):
        """The exact Hessian of that value, M - M U A^-1 U'M, times some columns."""
        result = self.sums.curved(array)
        cdef double[::1, :] out = result
        cdef Py_ssize_t j
        with nogil:
            for j in range(out.shape[1]):
                self.factor.collect(&out[0, j], &self.rest[0])
                self.solve(1e-10)
                self.curve_effects(&self.step[0])
                axpy(self.n, -1, &self.curved_rows[0], &out[0, j])
        return result

    def information(self, const Py_ssize_t[::1] effects):
        """These columns of U'MU."""
        result = np.empty((self.size, effects.shape[0]), order="F")
        cdef double[::1, :] out = result
        cdef Py_ssize_t j
        with nogil:
            for j in range(effects.shape[0]):
                memset(&self.direction[0], 0, self.size * sizeof(double))
                self.direction[effects[j]] = 1
                self.curve_effects(&self.direction[0])
                self.factor.collect(&self.curved_rows[0], &out[0, j])
        return result

    cdef void curve_effects(self, const double* effects) noexcept nogil:
        """curved_rows = M U effects"""
        cdef Py_ssize_t i
        for i in range(self.n):
            self.rows[i] = self.factor.spread(i, effects)
        self.sums.curve(&self.rows[0], &self.curved_rows[0])

    cdef void solve(self, double precision) noexcept nogil:
        """step = A^-1 rest, by conjugate gradients. `rest` is used up."""
        cdef Py_ssize_t e, size = self.size
        cdef double length, square, first = 0, before = INFINITY
        memset(&self.step[0], 0, size * sizeof(double))
        memset(&self.direction[0], 0, size * sizeof(double))
        for _ in range(MAX_STEPS):
            memcpy(&self.smoothed[0], &self.rest[0], size * sizeof(double))
            self.factor.forward(0, &self.smoothed[0])
            square = dot(size, &self.smoothed[0], &self.smoothed[0])
            first = first or square
            if not square > max(precision * precision * first, 1e-28):
                break
            self.factor.backward(0, &self.smoothed[0])
            for e in range(size):
                self.direction[e] = self.smoothed[e] + square / before * self.direction[e]
            self.curve_effects(&self.direction[0])
            self.factor.collect(&self.curved_rows[0], &self.image[0])
            axpy(size, 1, &self.direction[0], &self.image[0])
            length, before = square / dot(size, &self.direction[0], &self.image[0]), square
            axpy(size, length, &self.direction[0], &self.step[0])
            axpy(size, -length, &self.image[0], &self.rest[0])

    cdef double joint(self, const double* eta) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.n):
            self.predictor[i] = eta[i] + self.factor.spread(i, &self.modes[0])
        return self.saturated - self.sums.update(&self.predictor[0]) + dot(self.size, &self.modes[0], &self.modes[0]) / 2

    cdef double find_modes(self, const double* eta) noexcept nogil:
        """Newton's method from the last modes, to rounding error. Return the minimum."""
        cdef Py_ssize_t e, i
        cdef double before, length, fraction, value = self.joint(eta)
        for _ in range(MAX_STEPS):
            if not value < 1e100:
                break
            self.factor.factorize(&self.sums.expected[0])
            for i in range(self.n):
                self.rows[i] = self.sums.events[i] - self.sums.expected[i]
            self.factor.collect(&self.rows[0], &self.rest[0])
            axpy(self.size, -1, &self.modes[0], &self.rest[0])
            length = sqrt(dot(self.size, &self.rest[0], &self.rest[0]))
            self.solve(min(max(length, 1e-13 / (length + 1e-300)), 1e-2))
            length = 1e-300
            for i in range(self.n):
                length = max(length, fabs(self.factor.spread(i, &self.step[0])))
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

    cdef double evaluate(self, const double* eta, double* residual) noexcept nogil:
        cdef double value = self.find_modes(eta)
        self.residual_size = 16 * set_residual(self, self.sums, self.unit, &self.predictor[0], residual)
        return value / (self.n * self.unit)

    cdef void freeze_curvature(self) noexcept nogil:
        self.frozen.copy(self.factor)
        self.frozen_sums.copy(self.sums)

    cdef void apply_curvature(self, const double* x, double* out) noexcept nogil:
        """The form (x - U b)'M (x - U b) + b'b at b = (I + U'DU)^-1 U'Dx. Its least value over b is the exact one."""
        cdef Py_ssize_t e, i
        cdef const double* expected = &self.frozen_sums.expected[0]
        for i in range(self.n):
            self.rows[i] = expected[i] * x[i]
        self.frozen.regress(&self.rows[0], &self.step[0])
        for i in range(self.n):
            self.rows[i] = x[i] - self.frozen.spread(i, &self.step[0])
        self.frozen_sums.curve(&self.rows[0], out)
        self.frozen.collect(out, &self.rest[0])
        for e in range(self.size):
            self.step[e] -= self.rest[e]
        self.frozen.forward(0, &self.step[0])
        self.frozen.backward(0, &self.step[0])
        for i in range(self.n):
            out[i] = (out[i] + expected[i] * self.frozen.spread(i, &self.step[0])) / self.unit
