"""The loss of a multinomial logit model: its deviance over 2n."""

import numpy as np

from libc.math cimport exp, fabs, log1p, sqrt
from libc.string cimport memcpy

from hdstats._core.loss cimport Loss

cdef extern from "stacked.h" nogil:
    void softmax_curvature(
        Py_ssize_t n, Py_ssize_t width, const double* p, const double* w, const double* x, double* means, double* out
    )


cdef class MultinomialLoss(Loss):
    """For a stacked design: eta holds one run of rows for each class but the reference, whose log odds they are.

    `shares` has a row for each class, the reference first: 1 for a row's own class, or any proportions. The solver
    divides by the length of eta, so the residual w (y - p) and the curvature w (diag(p) - p p') are `width` times that.
    """

    cdef Py_ssize_t width, rows
    cdef const double[::1] reference
    cdef double[::1] probabilities, frozen, stretched, spare
    cdef double saturated

    def __init__(self, shares, weights):
        self.width, self.rows = len(shares) - 1, len(weights)
        Loss.__init__(self, shares[1:].ravel(), np.tile(weights, self.width))
        self.quadratic, self.reference, self.stretched = False, shares[0].copy(), self.width * weights
        self.probabilities, self.frozen, self.spare = np.empty((3, self.n))
        self.saturated = -np.sum(shares * np.log(np.where(shares > 0, shares, 1)) @ weights)

    cdef double evaluate(self, const double* eta, double* residual) noexcept nogil:
        cdef Py_ssize_t i, k, at, top, rows = self.rows
        cdef double* p = &self.probabilities[0]
        cdef double largest, others, loss, size, total = 0, total_size = 0, squared_size = 0
        for i in range(rows):
            largest, top, size = 0, -1, 0
            for k in range(self.width):
                size = max(size, fabs(eta[k * rows + i]))
                if eta[k * rows + i] > largest:
                    largest, top = eta[k * rows + i], k
            # The likeliest class's term, which is 1, is left out of the sum, so that a tiny loss keeps its digits.
            others, loss = 0 if top < 0 else exp(-largest), self.reference[i] * largest
            for k in range(self.width):
                at = k * rows + i
                p[at] = 1 if k == top else exp(eta[at] - largest)
                others, loss = others + (0 if k == top else p[at]), loss + self.y[at] * (largest - eta[at])
            loss += log1p(others)
            for k in range(self.width):
                at = k * rows + i
                p[at] /= 1 + others
                residual[at] = self.stretched[i] * (self.y[at] - p[at])
            total, total_size = total + self.weights[i] * loss, total_size + self.weights[i] * (loss + 1)
            squared_size += (self.stretched[i] * (1 + min(others, 0.25) * size)) ** 2
        self.value_size, self.residual_size = total_size / rows, sqrt(squared_size / rows)
        return (total - self.saturated) / rows

    cdef void freeze_curvature(self) noexcept nogil:
        memcpy(&self.frozen[0], &self.probabilities[0], self.n * sizeof(double))

    cdef void apply_curvature(self, const double* x, double* out) noexcept nogil:
        softmax_curvature(self.rows, self.width, &self.frozen[0], &self.stretched[0], x, &self.spare[0], out)
