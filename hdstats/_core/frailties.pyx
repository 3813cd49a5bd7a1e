"""The penalized partial likelihood of a model with normal frailties, and Laplace's approximation to its integral."""

import numpy as np

cimport cython
from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy, memset

from hdstats._core.blas cimport axpy, cholesky, dot, gemv, solve_lower

cdef enum:
    MAX_STEPS = 200

cdef double DIFFERENCE = 3e-7, LAST_STEP = 1e-7


@cython.final
cdef class Frailties:
    """With the half deviance h, it minimizes h(eta + U u + X b) + u'u / 2 over the `estimates`: m standard normal
    effects u, then the coefficients b of any columns X. The value is that minimum plus log det(I + U'MU) / 2.

    Newton's steps are by conjugate gradients. The Hessian with the expected events D in place of M preconditions them:
    the `factor` of A = I + U'DU, the `responses` A^-1 U'DX, and the factor of the `schur` complement.
    """

    def __init__(self, sets, offset, blocking, sparsity, theta, const double[::1, :] basis):
        self.sums, self.saturated = RiskSums(sets, offset), sets.saturated_llf
        self.factor, self.basis = EffectsFactor(blocking, theta, sets.exposed), basis
        self.determinant = FrailtyDeterminant(self.sums, self.factor, sparsity)
        self.n, self.m, self.k = self.sums.n, self.factor.size, basis.shape[1]
        self.estimates, self.step, self.start, self.rest = np.zeros((4, self.m + self.k))
        self.direction, self.image, self.smoothed = np.zeros((3, self.m + self.k))
        self.predictor, self.rows, self.curved_rows = np.empty((3, self.n))
        self.responses, self.schur = np.empty((self.m, self.k), order="F"), np.empty((self.k, self.k), order="F")

    @property
    def modes(self):
        return np.asarray(self.estimates)[:self.m]

    @property
    def coefficients(self):
        """A view, which may be set as a start."""
        return np.asarray(self.estimates)[self.m:]

    def value(self, const double[::1] eta, const double[::1] theta):
        cdef double value
        with nogil:
            self.factor.move_to(&theta[0])
            value = self.find_modes(&eta[0], LAST_STEP)
            if value < INFINITY:
                value += self.determinant.value() / 2
        return value

    def at(self, const double[::1] eta, const double[::1] theta):
        """The value, and its gradient in theta. That of the minimum is its partial derivative; the determinant's is
        differenced. Afterwards the state is that of a theta nearby.
        """
        result = np.zeros(theta.shape[0])
        cdef double[::1] gradient = result, moved = np.array(theta)
        cdef double value, half = INFINITY
        cdef Py_ssize_t a, i
        with nogil:
            self.factor.move_to(&theta[0])
            value = self.find_modes(&eta[0], LAST_STEP)
            if value < INFINITY:
                half = self.determinant.value() / 2
            if half < INFINITY:
                for i in range(self.n):
                    self.rows[i] = self.sums.expected[i] - self.sums.events[i]
                self.factor.contract(&self.rows[0], &self.estimates[0], &gradient[0])
                for a in range(theta.shape[0]):
                    moved[a] += DIFFERENCE
                    self.factor.move_to(&moved[0])
                    self.find_modes(&eta[0], 100 * DIFFERENCE)  # one step then errs by about the difference squared
                    gradient[a] += (self.determinant.value() / 2 - half) / DIFFERENCE
                    moved[a] = theta[a]
        return value + half, result

    def curved(self, array):
        """The minimum's Hessian in eta times some columns: without X, M - M U (I + U'MU)^-1 U'M."""
        result = self.sums.curved(array)
        cdef double[::1, :] out = result
        cdef Py_ssize_t j
        with nogil:
            for j in range(out.shape[1]):
                self.collect(&out[0, j], &self.rest[0])
                self.solve(1e-10)
                self.spread(&self.step[0], &self.rows[0])
                self.sums.curve(&self.rows[0], &self.curved_rows[0])
                axpy(self.n, -1, &self.curved_rows[0], &out[0, j])
        return result

    cdef void spread(self, const double* estimates, double* out) noexcept nogil:
        """out = U u + X b"""
        cdef Py_ssize_t a, i, q = self.factor.q
        cdef const Py_ssize_t* index = &self.factor.index[0, 0]
        cdef const double* loadings = &self.factor.loadings[0, 0]
        for i in range(self.n):
            out[i] = loadings[i * q] * estimates[index[i * q]]
        for a in range(1, q):
            for i in range(self.n):
                out[i] += loadings[i * q + a] * estimates[index[i * q + a]]
        if self.k:
            gemv(b"N", self.n, self.k, 1, &self.basis[0, 0], self.n, estimates + self.m, 1, out)

    cdef void collect(self, const double* by_row, double* out) noexcept nogil:
        """out = [U X]' by_row"""
        self.factor.collect(by_row, out)
        if self.k:
            gemv(b"T", self.n, self.k, 1, &self.basis[0, 0], self.n, by_row, 0, out + self.m)

    cdef bint factorize(self) noexcept nogil:
        cdef Py_ssize_t i, j
        cdef const double* expected = &self.sums.expected[0]
        self.factor.factorize(expected)
        for j in range(self.k):
            for i in range(self.n):
                self.rows[i] = expected[i] * self.basis[i, j]
            self.factor.regress(&self.rows[0], &self.responses[0, j])
            for i in range(self.n):
                self.rows[i] -= expected[i] * self.factor.spread(i, &self.responses[0, j])
            gemv(b"T", self.n, self.k - j, 1, &self.basis[0, j], self.n, &self.rows[0], 0, &self.schur[j, j])
            self.schur[j, j] += 1e-10 * self.schur[0, 0]
        return self.k == 0 or cholesky(self.k, &self.schur[0, 0], self.k)

    cdef void precondition(self) noexcept nogil:
        """From `rest` to `smoothed`."""
        cdef double* effects = &self.smoothed[0]
        memcpy(effects, &self.rest[0], (self.m + self.k) * sizeof(double))
        self.factor.forward(0, effects)
        self.factor.backward(0, effects)
        if self.k:
            gemv(b"T", self.m, self.k, -1, &self.responses[0, 0], self.m, &self.rest[0], 1, effects + self.m)
            solve_lower(b"N", self.k, &self.schur[0, 0], self.k, effects + self.m)
            solve_lower(b"T", self.k, &self.schur[0, 0], self.k, effects + self.m)
            gemv(b"N", self.m, self.k, -1, &self.responses[0, 0], self.m, effects + self.m, 1, effects)

    cdef void solve(self, double precision) noexcept nogil:
        """step = Hessian^-1 rest. `rest` is used up."""
        cdef Py_ssize_t e, size = self.m + self.k
        cdef double length, square, first = 0, before = INFINITY
        memset(&self.step[0], 0, size * sizeof(double))
        memset(&self.direction[0], 0, size * sizeof(double))
        for _ in range(MAX_STEPS):
            self.precondition()
            square = dot(size, &self.smoothed[0], &self.rest[0])
            first = first or square
            if not square > max(precision * precision * first, 1e-26):
                break
            for e in range(size):
                self.direction[e] = self.smoothed[e] + square / before * self.direction[e]
            self.spread(&self.direction[0], &self.rows[0])
            self.sums.curve(&self.rows[0], &self.curved_rows[0])
            self.collect(&self.curved_rows[0], &self.image[0])
            axpy(self.m, 1, &self.direction[0], &self.image[0])
            length, before = square / dot(size, &self.direction[0], &self.image[0]), square
            if not 0 < length < INFINITY:
                break
            axpy(size, length, &self.direction[0], &self.step[0])
            axpy(size, -length, &self.image[0], &self.rest[0])

    cdef double joint(self, const double* eta) noexcept nogil:
        self.spread(&self.estimates[0], &self.predictor[0])
        axpy(self.n, 1, eta, &self.predictor[0])
        cdef double penalty = dot(self.m, &self.estimates[0], &self.estimates[0]) / 2
        return self.saturated - self.sums.update(&self.predictor[0]) + penalty

    cdef double find_modes(self, const double* eta, double last_step) noexcept nogil:
        """Newton's method from the last estimates, until a step moves no predictor by more. Return the minimum."""
        cdef Py_ssize_t e, i, size = self.m + self.k
        cdef double before, fraction, length = INFINITY, value = self.joint(eta)
        for _ in range(MAX_STEPS):
            if not value < 1e100 or (length > 1e-2 and not self.factorize()):
                break
            for i in range(self.n):
                self.rows[i] = self.sums.events[i] - self.sums.expected[i]
            self.collect(&self.rows[0], &self.rest[0])
            axpy(self.m, -1, &self.estimates[0], &self.rest[0])
            self.violation = sqrt(dot(size, &self.rest[0], &self.rest[0]) / self.n)
            self.solve(min(max(self.violation, 1e-13 / (self.violation + 1e-300)), 1e-2))
            self.spread(&self.step[0], &self.rows[0])
            length = 1e-300
            for i in range(self.n):
                length = max(length, fabs(self.rows[i]))
            memcpy(&self.start[0], &self.estimates[0], size * sizeof(double))
            before, fraction = value, min(1, 8 / length)
            while True:
                for e in range(size):
                    self.estimates[e] = self.start[e] + fraction * self.step[e]
                value = self.joint(eta)
                if value <= before or fraction * length < 1e-3:  # so short a step is safe, whatever rounding says
                    break
                fraction /= 2
            if length < last_step:
                return value
        memset(&self.estimates[0], 0, size * sizeof(double))
        return INFINITY
