"""The covariance W of a response whose rows are grouped by one factor."""

import numpy as np

from libc.math cimport fabs, log
from libc.string cimport memset

from hdstats._core.small cimport column_products, inner, invert_factor, multiply, row_products, transform


cdef inline void add_coordinates(
    Py_ssize_t n, Py_ssize_t q, const Py_ssize_t* codes, const double* basis, const double* weights, const double* x,
    double* out,
) noexcept nogil:
    """For q of 1 or 2, given as a constant. A run of one subject's rows is summed in registers."""
    cdef Py_ssize_t i, code = codes[0]
    cdef double weighted, first = 0, last = 0
    for i in range(n + 1):
        if i == n or codes[i] != code:
            out[code * q] += first
            if q == 2:
                out[code * q + 1] += last
            if i == n:
                return
            code, first, last = codes[i], 0, 0
        weighted = weights[i] * x[i]
        first, last = first + basis[i * q] * weighted, last + basis[i * q + q - 1] * weighted


cdef inline void subtract_effects(
    Py_ssize_t n, Py_ssize_t q, const Py_ssize_t* codes, const double* basis, const double* weights, const double* x,
    const double* coordinates, double* out,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = weights[i] * (x[i] - inner(q, basis + i * q, coordinates + codes[i] * q))


cdef class GroupedCovariance:
    """W = D^-1 + Z S^2 Z' for each of m subjects, with row weights D and a symmetric q x q matrix S.

    S[a, b] is theta[pattern[a, b]], or 0 where the pattern is negative. Unlike a Cholesky factor, this
    square root needs no bounds and stays regular where the covariance is singular.

    Each subject's Z is given as Q R (`basis`, `triangles`) with Q'DQ = I. A vector splits into the
    coordinates t = Q'Dx and a rest that the random effects cannot reach, and with B = I + R S^2 R' = L L',

        x' W^-1 x = rest' D rest + t' B^-1 t,    det W = det B / det D.

    So all work that depends on theta is q x q. The whiteners are L^-1, the shrinkers I - B^-1.
    """

    def __init__(self, codes, weights, basis, triangles, pattern, theta):
        self.codes, self.weights, self.basis, self.triangles = codes, weights, basis, triangles
        self.pattern, self.n_parameters = pattern, len(theta)
        self.n, (self.m, self.q) = len(codes), triangles.shape[:2]
        self.theta, self.root = np.array(theta), np.zeros((self.q, self.q))
        self.whiteners, self.shrinkers = np.empty(triangles.shape), np.empty(triangles.shape)
        self.coordinates, self.scratch = np.empty(self.m * self.q), np.empty((3, self.q, self.q))
        self.move_to(&self.theta[0])

    @property
    def parameters(self):
        return np.array(self.theta)

    def solve(self, columns):
        """W^-1 columns"""
        return self._apply(self.shrinkers, columns)

    def whiten(self, columns):
        """D^1/2 (rest + Q L^-1 t) for each column, whose squared length is x' W^-1 x."""
        return self._apply(np.eye(self.q) - self.whiteners, columns) / np.sqrt(self.weights)[:, None]

    def whiten_transposed(self, columns):
        shrinkers = np.ascontiguousarray(np.eye(self.q) - np.swapaxes(self.whiteners, 1, 2))
        return self._apply(shrinkers, columns / np.sqrt(self.weights)[:, None])

    def _apply(self, const double[:, :, ::1] shrinkers, array):
        cdef const double[::1, :] columns = np.asfortranarray(array)
        result = np.empty((self.n, columns.shape[1]), order="F")
        cdef double[::1, :] out = result
        cdef Py_ssize_t k
        for k in range(columns.shape[1]):
            self.apply_inverse(&shrinkers[0, 0, 0], &columns[0, k], &out[0, k])
        return result

    cdef void move_to(self, const double* theta) noexcept nogil:
        cdef Py_ssize_t a, b, subject, q = self.q
        cdef double* loading = &self.scratch[0, 0, 0]
        cdef double* B = &self.scratch[1, 0, 0]
        cdef double* shrinker
        cdef double determinant = 1
        for a in range(self.n_parameters):
            self.theta[a] = theta[a]
        for a in range(q):
            for b in range(q):
                self.root[a, b] = theta[self.pattern[a, b]] if self.pattern[a, b] >= 0 else 0
        self.log_determinant = 0
        for subject in range(self.m):
            multiply(q, &self.triangles[subject, 0, 0], &self.root[0, 0], loading)
            row_products(q, loading, B)
            for a in range(q):
                B[a * q + a] += 1
            determinant *= invert_factor(q, B, &self.whiteners[subject, 0, 0])
            if determinant > 1e50:
                self.log_determinant += log(determinant)
                determinant = 1
            shrinker = &self.shrinkers[subject, 0, 0]
            column_products(q, &self.whiteners[subject, 0, 0], shrinker)
            for a in range(q):
                for b in range(q):
                    shrinker[a * q + b] = (a == b) - shrinker[a * q + b]
        self.log_determinant += log(determinant)

    cdef void split(self, const double* x, double* between, double* within) noexcept nogil:
        """Set the m q coordinates of x and, unless `within` is NULL, its rest."""
        cdef Py_ssize_t a, i, q = self.q
        cdef const double* basis = &self.basis[0, 0]
        cdef double* coordinates
        cdef double weighted
        memset(between, 0, self.m * q * sizeof(double))
        if q == 1:
            add_coordinates(self.n, 1, &self.codes[0], basis, &self.weights[0], x, between)
        elif q == 2:
            add_coordinates(self.n, 2, &self.codes[0], basis, &self.weights[0], x, between)
        else:
            for i in range(self.n):
                coordinates, weighted = between + self.codes[i] * q, self.weights[i] * x[i]
                for a in range(q):
                    coordinates[a] += basis[i * q + a] * weighted
        if within != NULL:
            for i in range(self.n):
                within[i] = x[i] - inner(q, basis + i * q, between + self.codes[i] * q)

    cdef void apply_inverse(self, const double* shrinkers, const double* x, double* out) noexcept nogil:
        """out = W^-1 x = D (x - Q (I - B^-1) Q'Dx), at the theta that the shrinkers come from."""
        cdef Py_ssize_t a, subject, q = self.q
        cdef const double* basis = &self.basis[0, 0]
        cdef double* coordinates = &self.coordinates[0]
        cdef double* shrunk = &self.scratch[0, 0, 0]
        self.split(x, coordinates, NULL)
        for subject in range(self.m):
            transform(q, shrinkers + subject * q * q, coordinates + subject * q, shrunk)
            for a in range(q):
                coordinates[subject * q + a] = shrunk[a]
        if q == 1:  # a constant q lets the compiler unroll the inner loop
            subtract_effects(self.n, 1, &self.codes[0], basis, &self.weights[0], x, coordinates, out)
        elif q == 2:
            subtract_effects(self.n, 2, &self.codes[0], basis, &self.weights[0], x, coordinates, out)
        else:
            subtract_effects(self.n, q, &self.codes[0], basis, &self.weights[0], x, coordinates, out)

    cdef double taken(self, const double* x) noexcept nogil:
        """x'Dx - x'W^-1 x = t'(I - B^-1)t"""
        cdef Py_ssize_t a, b, first, subject, q = self.q
        cdef const double* shrinkers = &self.shrinkers[0, 0, 0]
        cdef double* t = &self.coordinates[0]
        cdef double total = 0
        self.split(x, t, NULL)
        for a in range(q):
            for b in range(a + 1):
                for subject in range(self.m):
                    first = subject * q
                    total += (1 + (b < a)) * shrinkers[(first + a) * q + b] * t[first + a] * t[first + b]
        return total

    cdef double retained_since(self, const double* old_whiteners) noexcept nogil:
        """A number c <= 1 with W^-1 >= c W_old^-1: Gershgorin's bound on each L_old^-1 B L_old^-T."""
        cdef Py_ssize_t a, b, subject, q = self.q
        cdef double* loading = &self.scratch[0, 0, 0]
        cdef double* whitened = &self.scratch[1, 0, 0]
        cdef const double* old
        cdef double radius, growth = 1
        for subject in range(self.m):
            old = old_whiteners + subject * q * q
            multiply(q, &self.triangles[subject, 0, 0], &self.root[0, 0], loading)
            multiply(q, old, loading, whitened)
            for a in range(q):
                radius = 0
                for b in range(q):
                    radius += fabs(inner(q, old + a * q, old + b * q) + inner(q, whitened + a * q, whitened + b * q))
                growth = max(growth, radius)
        return 1 / growth
