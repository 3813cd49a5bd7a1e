"""What the solver needs of a loss. The base class is least squares."""

import numpy as np

from hdstats._core.blas cimport dot


cdef class Loss:
    """Mean loss as a function of the linear predictor eta = X beta. Weights have mean 1.

    A `quadratic` loss equals its own quadratic model. An `adaptive` one has variance parameters
    that follow the coefficients. The curvature of a `diagonal` one is a weight for each row, which
    a subclass must claim for itself. `residual_size` and `value_size` are the sizes of the terms that
    cancel in the residual and in the value, and so set the level of rounding error.
    """

    def __init__(self, y, weights):
        self.y, self.weights, self.n = y, weights, len(y)
        self.quadratic, self.adaptive, self.diagonal = True, False, type(self) is Loss
        self.value_size = np.dot(weights, y * y) / self.n
        self.residual_size = self.value_size ** 0.5

    @property
    def is_least_squares(self):
        return self.quadratic and not self.adaptive

    cdef double evaluate(self, const double* eta, double* residual) noexcept nogil:
        """Return the loss, and set the residual u such that the gradient in beta is -X'u/n."""
        cdef Py_ssize_t i
        cdef double error, total = 0
        for i in range(self.n):
            error = self.y[i] - eta[i]
            residual[i] = self.weights[i] * error
            total += residual[i] * error
        return total / (2 * self.n)

    cdef void freeze_curvature(self) noexcept nogil:
        """Fix the curvature M, with Hessian X'MX/n, at the point last evaluated."""

    cdef void apply_curvature(self, const double* x, double* out) noexcept nogil:
        """out = M x"""
        self.apply_metric(x, out)

    cdef void apply_metric(self, const double* x, double* out) noexcept nogil:
        """out = A x, where x'Ax/n is the squared scale of a column in this model."""
        cdef const double* weights = &self.weights[0]
        cdef Py_ssize_t i
        for i in range(self.n):
            out[i] = weights[i] * x[i]

    cdef double metric_square(self, const double* x, double* scratch) noexcept nogil:
        """x'Ax"""
        self.apply_metric(x, scratch)
        return dot(self.n, x, scratch)

    cdef int adapt(self, const double* eta) except -1 nogil:
        """Estimate the variance parameters given eta. False if there is no estimate."""
        return True

    cdef double metric_retained(self) noexcept nogil:
        """A number c <= 1 with A >= c A_old, where A_old was the metric at the previous call."""
        return 1
