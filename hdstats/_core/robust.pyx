"""Losses that are a function rho of each row's standardized residual."""

import numpy as np

from libc.math cimport INFINITY, copysign, exp, expm1, fabs, sqrt
from libc.string cimport memcpy

from hdstats._core.loss cimport Loss

SHAPES = ("huber", "tukey", "welsch")

cdef enum Shape:
    HUBER
    TUKEY
    WELSCH

cdef enum:
    VALUE  # rho
    SLOPE  # psi, its derivative
    BEND  # psi'

# Where rho is straight or concave, Newton's model keeps this share of the curvature psi(u) / u that majorizes it.
cdef double MAJORIZER_SHARE = 0.1, CHECK_MAJORIZER_SHARE = 0.02
cdef double LEAST_BEND = 1e-10


cdef void score_rows(Shape shape, double c, const double[::1] errors, double[:, ::1] out) noexcept nogil:
    cdef Py_ssize_t i
    cdef double u, t
    for i in range(errors.shape[0]):
        u = errors[i]
        if shape == HUBER:
            t = min(fabs(u), c)
            out[VALUE, i], out[SLOPE, i], out[BEND, i] = t * (fabs(u) - t / 2), copysign(t, u), fabs(u) <= c
        elif shape == TUKEY:
            t = min(u * u / (c * c), 1)
            out[VALUE, i] = c * c * t * (3 - t * (3 - t)) / 6
            out[SLOPE, i], out[BEND, i] = u * (1 - t) * (1 - t), (1 - t) * (1 - 5 * t)
        else:
            t = min(c * u * u / 2, 1000)
            out[VALUE, i], out[SLOPE, i], out[BEND, i] = -expm1(-t) / c, u * exp(-t), (1 - 2 * t) * exp(-t)


def scores(str shape, double tuning, const double[::1] errors):
    """rho, psi and psi' of standardized residuals, as three rows."""
    result = np.empty((3, errors.shape[0]))
    score_rows(SHAPES.index(shape), tuning, errors, result)
    return result


cdef class ScaledLoss(Loss):
    """The mean of count s^2 rho(u), where u = root (y - eta) / s. The `scale` s may be changed between solves.

    `errors` holds u at the point last evaluated.
    """

    cdef public double scale
    cdef readonly double[::1] errors
    cdef readonly double[:, ::1] scored
    cdef const double[::1] counts, roots
    cdef double[::1] curvature, frozen

    def __init__(self, y, counts, roots, double scale):
        self.y, self.n, self.weights = y, len(y), counts * roots * roots
        self.counts, self.roots, self.scale, self.diagonal = counts, roots, scale, True
        self.errors, self.curvature, self.frozen = np.zeros((3, self.n))
        self.scored = np.zeros((3, self.n))

    def raise_any_failure(self):
        """The solver cannot raise in the middle of a step."""

    cdef bint score(self) noexcept nogil:
        """Fill `scored` from `errors`. False if the loss is not finite there."""
        return False

    cdef double evaluate(self, const double* eta, double* residual) noexcept nogil:
        cdef Py_ssize_t i
        cdef double u, slope, bend, size, total = 0, total_size = 0, squared_size = 0
        for i in range(self.n):
            self.errors[i] = self.roots[i] * (self.y[i] - eta[i]) / self.scale
        if not self.score():
            return INFINITY
        for i in range(self.n):
            u, slope, bend = self.errors[i], self.scored[SLOPE, i], self.scored[BEND, i]
            residual[i] = self.counts[i] * self.roots[i] * self.scale * slope
            self.curvature[i] = self.weights[i] * max(bend, self.least_bend(u, slope), LEAST_BEND)
            total += self.counts[i] * self.scored[VALUE, i]
            size = fabs(self.y[i]) + fabs(eta[i])
            total_size += self.counts[i] * fabs(self.scored[VALUE, i]) * self.scale**2 + fabs(residual[i]) * size
            size = fabs(residual[i]) + self.weights[i] * fabs(bend) * size
            squared_size += size * size
        self.value_size, self.residual_size = total_size / self.n, sqrt(squared_size / self.n)
        return self.scale * self.scale * total / self.n

    cdef inline double least_bend(self, double u, double slope) noexcept nogil:
        return MAJORIZER_SHARE * fabs(slope) / max(fabs(u), 1)

    cdef void freeze_curvature(self) noexcept nogil:
        memcpy(&self.frozen[0], &self.curvature[0], self.n * sizeof(double))

    cdef void apply_curvature(self, const double* x, double* out) noexcept nogil:
        cdef const double* frozen = &self.frozen[0]
        cdef Py_ssize_t i
        for i in range(self.n):
            out[i] = frozen[i] * x[i]


cdef class ShapedLoss(ScaledLoss):
    cdef Shape shape
    cdef double tuning

    def __init__(self, y, counts, roots, double scale, str shape, double tuning):
        ScaledLoss.__init__(self, y, counts, roots, scale)
        self.shape, self.tuning = SHAPES.index(shape), tuning

    cdef bint score(self) noexcept nogil:
        score_rows(self.shape, self.tuning, self.errors, self.scored)
        return True


cdef class CheckLoss(ScaledLoss):
    """The augmented Lagrangian of max(low u, high u): the largest a u - width (a - multiplier)^2 / 2 over those a."""

    cdef public double width
    cdef readonly double[::1] multipliers
    cdef double low, high

    def __init__(self, y, counts, roots, double scale, double low, double high):
        ScaledLoss.__init__(self, y, counts, roots, scale)
        self.low, self.high, self.width, self.multipliers = low, high, 1, np.zeros(self.n)

    cdef bint score(self) noexcept nogil:
        cdef Py_ssize_t i
        cdef double free, slope, middle = (self.low + self.high) / 2
        for i in range(self.n):
            free = self.multipliers[i] + self.errors[i] / self.width
            slope = min(max(free, self.low), self.high)
            self.scored[VALUE, i] = slope * self.errors[i] - self.width * (slope - self.multipliers[i]) ** 2 / 2
            self.scored[SLOPE, i] = slope
            self.scored[BEND, i] = (
                1 if slope == free else CHECK_MAJORIZER_SHARE * (slope - middle) / (free - middle)
            ) / self.width
        return True


cdef class PythonLoss(ScaledLoss):
    """`function` gives rho, psi and psi' as three rows. Once it has raised, the loss is infinite everywhere."""

    cdef object function, failure

    def __init__(self, y, counts, roots, double scale, function):
        ScaledLoss.__init__(self, y, counts, roots, scale)
        self.function = function

    def raise_any_failure(self):
        if self.failure is not None:
            raise self.failure

    cdef bint score(self) noexcept nogil:
        with gil:
            if self.failure is not None:
                return False
            try:
                self.scored = self.function(np.array(self.errors))
                return np.isfinite(self.scored).all()
            except BaseException as failure:
                self.failure = failure
                return False
