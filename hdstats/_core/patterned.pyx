"""The loss of a linear model whose covariance is block diagonal, with one matrix for all blocks of a pattern."""

import numpy as np

from hdstats._core.blas cimport dot
from hdstats._core.loss cimport Loss


cdef class PatternedLoss(Loss):
    """r'W^-1 r / 2n. `rows` lists each block's, and ends in -1 if it is short; its W^-1 is `inverses[labels]`.

    `retune(theta, eta)` returns the theta that is best for eta, its inverses, whether it was found, and the share of
    the metric that the move surely retained.
    """

    cdef readonly object theta
    cdef object retune
    cdef const Py_ssize_t[:, ::1] rows
    cdef const Py_ssize_t[::1] labels, sizes
    cdef double[:, :, ::1] inverses, frozen
    cdef double[::1] errors, own
    cdef double retained

    def __init__(self, y, weights, rows, labels, theta, inverses, retune):
        Loss.__init__(self, y, weights)
        self.adaptive, self.retune, self.retained, self.theta = True, retune, 1, theta
        self.rows, self.labels, self.sizes = rows, labels, np.count_nonzero(rows >= 0, axis=1)
        self.inverses, self.frozen, self.errors = inverses, inverses, np.empty(self.n)
        self.own = np.empty(rows.shape[1])

    cdef void multiply(self, const double* matrices, const double* x, double* out) noexcept nogil:
        cdef Py_ssize_t block, a, b, size, width = self.rows.shape[1]
        cdef const double* column
        cdef const Py_ssize_t* rows
        cdef double* own = &self.own[0]
        cdef double total
        for block in range(self.rows.shape[0]):
            rows, size = &self.rows[block, 0], self.sizes[block]
            for a in range(size):
                own[a] = x[rows[a]]
            for a in range(size):
                column, total = matrices + (self.labels[block] * width + a) * width, 0
                for b in range(size):
                    total += column[b] * own[b]
                out[rows[a]] = total

    cdef double evaluate(self, const double* eta, double* residual) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.n):
            self.errors[i] = self.y[i] - eta[i]
        self.apply_metric(&self.errors[0], residual)
        return dot(self.n, &self.errors[0], residual) / (2 * self.n)

    cdef void freeze_curvature(self) noexcept nogil:
        self.frozen = self.inverses  # a move replaces the array, and never writes to it

    cdef void apply_curvature(self, const double* x, double* out) noexcept nogil:
        self.multiply(&self.frozen[0, 0, 0], x, out)

    cdef void apply_metric(self, const double* x, double* out) noexcept nogil:
        self.multiply(&self.inverses[0, 0, 0], x, out)

    cdef int adapt(self, const double* eta) except -1 nogil:
        with gil:
            self.theta, self.inverses, found, retained = self.retune(self.theta, np.array(<double[:self.n]><double*>eta))
            self.retained *= retained
            return bool(found)

    cdef double metric_retained(self) noexcept nogil:
        cdef double retained = self.retained
        self.retained = 1
        return retained
