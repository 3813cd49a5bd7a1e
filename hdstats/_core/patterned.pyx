"""Block diagonal matrices with one block for each pattern, and the loss of a linear model with such a covariance."""

import numpy as np

from hdstats._core.blas cimport dot
from hdstats._core.loss cimport Loss


cdef class BlockDiagonal:
    """`rows` lists each block's, and ends in -1 if it is short. Its matrix is that of `matrices` at its label."""

    cdef const Py_ssize_t[:, ::1] rows
    cdef const Py_ssize_t[::1] labels, sizes
    cdef const double[:, :, ::1] matrices
    cdef const double[:, ::1] sums  # of their rows

    def __init__(self, rows, labels, sizes, matrices):
        self.rows, self.labels, self.sizes = rows, labels, sizes
        self.matrices, self.sums = np.ascontiguousarray(matrices), np.ascontiguousarray(matrices.sum(axis=2))

    def times(self, columns):
        result = np.empty(columns.shape, order="F")
        if result.size == 0:
            return result
        cdef const double[::1, :] x = np.asfortranarray(columns, dtype=float)
        cdef double[::1, :] out = result
        cdef double[::1] scratch = np.empty(self.rows.shape[1])
        cdef Py_ssize_t j
        with nogil:
            for j in range(x.shape[1]):
                self.multiply(&x[0, j], &out[0, j], &scratch[0])
        return result

    cdef void multiply(self, const double* x, double* out, double* scratch) noexcept nogil:
        """A column that is constant in a block, as a baseline assay is, needs only the rows' sums."""
        cdef Py_ssize_t block, a, b, size, width = self.rows.shape[1]
        cdef const Py_ssize_t* rows
        cdef const double* entries
        cdef double total
        for block in range(self.rows.shape[0]):
            rows, size, a = &self.rows[block, 0], self.sizes[block], 1
            total = x[rows[0]]
            while a < size and x[rows[a]] == total:
                a += 1
            if a == size:
                entries = &self.sums[self.labels[block], 0]
                for a in range(size):
                    out[rows[a]] = total * entries[a]
                continue
            entries = &self.matrices[self.labels[block], 0, 0]
            for a in range(size):
                scratch[a] = x[rows[a]]
            for a in range(size):
                total = 0
                for b in range(size):
                    total += entries[a * width + b] * scratch[b]
                out[rows[a]] = total


cdef class PatternedLoss(Loss):
    """r'W^-1 r / 2n. `retune(theta, eta)` returns the theta that is best for eta, its W^-1, whether it was found, and
    the share of the metric that the move surely retained.
    """

    cdef readonly object theta
    cdef object retune
    cdef BlockDiagonal inverse, frozen
    cdef double[::1] errors, scratch
    cdef double retained

    def __init__(self, y, weights, theta, BlockDiagonal inverse, retune):
        Loss.__init__(self, y, weights)
        self.adaptive, self.retune, self.retained, self.theta = True, retune, 1, theta
        self.inverse = self.frozen = inverse
        self.errors, self.scratch = np.empty(self.n), np.empty(inverse.rows.shape[1])

    cdef double evaluate(self, const double* eta, double* residual) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.n):
            self.errors[i] = self.y[i] - eta[i]
        self.apply_metric(&self.errors[0], residual)
        return dot(self.n, &self.errors[0], residual) / (2 * self.n)

    cdef void freeze_curvature(self) noexcept nogil:
        with gil:
            self.frozen = self.inverse

    cdef void apply_curvature(self, const double* x, double* out) noexcept nogil:
        self.frozen.multiply(x, out, &self.scratch[0])

    cdef void apply_metric(self, const double* x, double* out) noexcept nogil:
        self.inverse.multiply(x, out, &self.scratch[0])

    cdef int adapt(self, const double* eta) except -1 nogil:
        with gil:
            self.theta, self.inverse, found, retained = self.retune(self.theta, np.array(<double[:self.n]><double*>eta))
            self.retained *= retained
            return bool(found)

    cdef double metric_retained(self) noexcept nogil:
        cdef double retained = self.retained
        self.retained = 1
        return retained
