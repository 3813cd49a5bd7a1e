"""A matrix in compressed columns. It is centred implicitly, and never made dense."""

import numpy as np

from libc.string cimport memset


cdef class SparseMatrix(Matrix):
    def __init__(self, X, weights, bint intercept, int threads, moments):
        self._lay_out(X.shape, None, intercept, threads)
        self.starts, self.values = X.indptr.astype(np.intp, copy=False), X.data
        self.indices = X.indices.astype(np.intc, copy=False)
        self.piece, self.fetch_cost = 4096, 8
        self._normalize(weights, moments)

    cdef void read(self, Py_ssize_t stored_column, double* out) noexcept nogil:
        cdef Py_ssize_t k
        memset(out, 0, self.n_rows * sizeof(double))
        for k in range(self.starts[stored_column], self.starts[stored_column + 1]):
            out[self.indices[k]] = self.values[k]

    cdef double column_dot(self, Py_ssize_t stored_column, const double* vector) noexcept nogil:
        cdef Py_ssize_t k
        cdef double total = 0
        for k in range(self.starts[stored_column], self.starts[stored_column + 1]):
            total += self.values[k] * vector[self.indices[k]]
        return total

    cdef void multiply_piece(self, Py_ssize_t start, const double* vector, double* out) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(start, min(start + self.piece, self.stored_columns)):
            out[j] = self.column_dot(j, vector)

    cdef void sum_piece(
        self, Py_ssize_t start, const double* weights, Py_ssize_t heaviest, double* scratch, double* sums
    ) noexcept nogil:
        """The sums are about the mean itself, with the zeros counted all at once."""
        cdef Py_ssize_t j, k, stride = self.stored_columns + 1
        cdef double mean, weight, zeros, squares
        for j in range(start, min(start + self.piece, self.stored_columns)):
            mean, zeros, squares = self.column_dot(j, weights) / self.n_rows, self.n_rows, 0
            for k in range(self.starts[j], self.starts[j + 1]):
                weight = weights[self.indices[k]]
                zeros, squares = zeros - weight, squares + weight * (self.values[k] - mean) * (self.values[k] - mean)
            if self.starts[j + 1] - self.starts[j] < self.n_rows:
                squares += zeros * mean * mean
            sums[j], sums[2 * stride + j] = mean, squares
