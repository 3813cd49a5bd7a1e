"""Cox's losses: the partial likelihood's deviance over twice the total weight, with or without frailties."""

import numpy as np

from libc.math cimport fabs, sqrt

from hdstats._core.crossed cimport CrossedLoss
from hdstats._core.frailties cimport Frailties
from hdstats._core.loss cimport Loss
from hdstats._core.risk_sums cimport RiskSums

# Where the likelihood is monotone, rounding would leave a curvature of either sign. This share of the usual one stays.
cdef double FLOOR = 1e-12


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
    cdef double unit, saturated, floor

    def __init__(self, sets, weights, offset, double unit):
        Loss.__init__(self, sets.events, weights)
        self.quadratic, self.unit, self.saturated = False, unit, sets.saturated_llf
        self.sums, self.frozen = RiskSums(sets, offset), RiskSums(sets, offset)
        self.floor = FLOOR * np.mean(sets.events) / unit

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
        for i in range(self.n):
            out[i] = factor * out[i] + self.floor * x[i]


cdef class FrailtyLoss(CrossedLoss):
    """The penalized deviance at the frailties' modes, without the determinant: that only decides theta.

    `covariance` serves only as the metric, so its theta is the model's times a `stretch`.
    """

    cdef readonly Frailties frailties
    cdef RiskSums frozen_sums
    cdef double[::1] rows, step, rest
    cdef double unit, floor

    def __init__(self, Frailties frailties, sets, weights, double unit, blocking, double stretch, retune):
        CrossedLoss.__init__(self, sets.events, weights, blocking, stretch * frailties.factor.parameters, retune)
        self.quadratic, self.unit, self.floor = False, unit, FLOOR * np.mean(sets.events) / unit
        self.frailties, self.frozen_sums = frailties, RiskSums(sets, frailties.sums.offset)
        self.rows, (self.step, self.rest) = np.empty(self.n), np.empty((2, frailties.m))

    def move_to(self, const double[::1] theta):
        self.frailties.factor.move_to(&theta[0])

    cdef double evaluate(self, const double* eta, double* residual) noexcept nogil:
        cdef double value = self.frailties.find_modes(eta, 1e-7)
        self.residual_size = 16 * set_residual(
            self, self.frailties.sums, self.unit, &self.frailties.predictor[0], residual
        )
        return value / (self.n * self.unit)

    cdef void freeze_curvature(self) noexcept nogil:
        self.frozen.move_to(&self.frailties.factor.theta[0])
        self.frozen.factorize(&self.frailties.sums.expected[0])
        self.frozen_sums.copy(self.frailties.sums)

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
        for e in range(self.frailties.m):
            self.step[e] -= self.rest[e]
        self.frozen.forward(0, &self.step[0])
        self.frozen.backward(0, &self.step[0])
        for i in range(self.n):
            out[i] = (out[i] + expected[i] * self.frozen.spread(i, &self.step[0])) / self.unit + self.floor * x[i]
