"""Many small linear or linear mixed models that share their random effects' layout, each fitted by REML."""

import numpy as np

cimport cython
from libc.math cimport INFINITY, fabs, log, sqrt
from libc.string cimport memcpy, memset
from scipy.linalg.cython_lapack cimport dsyev

from hdstats._core.blas cimport cholesky, gemm
from hdstats._core.effects cimport EffectsFactor
from hdstats._core.small cimport inner

cdef enum:
    MAX_STEPS = 100

cdef double DIFFERENCE = 1e-5, PRECISION = 3e-5, LARGEST_THETA = 1e5


@cython.final
cdef class FeatureFits:
    """A feature's columns are the shared ones, its own, and its response. With G = [X y]'W^-1 [X y] + its `ridge`, half
    the deviance is (log det W + log det G_XX + df log rss) / 2, where rss is what G leaves of y.

    A ridge in the null space of X makes G_XX invertible and changes no estimable contrast. One in the last cell, with a
    larger df, is a scaled inverse chi-squared prior on the error variance.
    """

    cdef EffectsFactor factor
    cdef Py_ssize_t n, k, d, shared, m
    cdef double df, rss
    cdef const double* weights
    cdef const double* ridge
    cdef double[::1, :] columns, rests, weighted, effects, gram, whitener, mixing, mixed_effects, axes
    cdef double[::1] start, gradient, steeper, moved, step, curvatures, work
    cdef double[:, ::1] shape

    def __init__(self, const double[::1, :] shared, Py_ssize_t own, blocking, const double[::1] start):
        self.n, self.shared, self.k, self.d = shared.shape[0], shared.shape[1], shared.shape[1] + own, start.shape[0]
        self.factor = EffectsFactor(blocking, start, np.ones(self.n)) if self.d else None
        self.m, self.start, side = self.factor.size if self.d else 0, np.array(start), self.k + 1
        self.columns, self.rests, self.weighted = [np.empty((self.n, side), order="F") for _ in range(3)]
        self.effects, self.mixed_effects = [np.empty((self.m, side), order="F") for _ in range(2)]
        self.gram, self.whitener, self.mixing = [np.zeros((side, side), order="F") for _ in range(3)]
        self.columns[:, :self.shared], self.shape = shared, np.empty((self.k, self.k))
        self.gradient, self.steeper, self.moved, self.step, self.curvatures = np.empty((5, self.d))
        self.axes, self.work = np.empty((self.d, self.d), order="F"), np.empty(8 * self.d + 8)

    def fit(
        self, const double[:, :, ::1] own, const double[:, ::1] weights, const double[:, :, ::1] ridges,
        const double[::1] df, bint search,
    ):
        """`own` is features x columns x rows. The weights and ridges are given for each feature, or once for all.

        Without `search`, theta stays at the start. Return, by feature: whether it converged; theta; the coefficients;
        rss; G_XX^-1; and in theta, half the deviance's gradient and Hessian, and the gradient of rss G_XX^-1 over rss.
        """
        cdef Py_ssize_t g, j, count = own.shape[0], k = self.k, d = self.d
        shapes = (), (d,), (k,), (), (k, k), (d,), (d, d), (d, k, k)
        results = [np.zeros((count, *each)) for each in shapes]
        cdef double[::1] converged = results[0], rss = results[3]
        cdef double[:, ::1] theta = results[1], coefficients = results[2], gradients = results[5]
        cdef double[:, :, ::1] inverses = results[4], hessians = results[6]
        cdef double[:, :, :, ::1] slopes = results[7]
        with nogil:
            for g in range(count):
                if not df[g] > 0:
                    continue
                memcpy(&self.columns[0, self.shared], &own[g, 0, 0], own.shape[1] * self.n * sizeof(double))
                self.weights, self.df = &weights[g % weights.shape[0], 0], df[g]
                self.ridge = &ridges[g % ridges.shape[0], 0, 0]
                if d:
                    memcpy(&theta[g, 0], &self.start[0], d * sizeof(double))
                    if search and not self.minimize(&theta[g, 0], &hessians[g, 0, 0], &slopes[g, 0, 0, 0]):
                        continue
                    converged[g] = self.evaluate(&theta[g, 0], NULL if search else &gradients[g, 0]) < INFINITY
                else:
                    converged[g] = self.evaluate(NULL, NULL) < INFINITY
                rss[g] = self.rss
                self.invert(&inverses[g, 0, 0])
                for j in range(k):
                    coefficients[g, j] = -self.whitener[k, j] * self.gram[k, k]
        return results

    cdef double evaluate(self, const double* theta, double* gradient) noexcept nogil:
        """Half the deviance, and its gradient if there is room for it. `gram` is left with G's factor L."""
        cdef Py_ssize_t i, j, n = self.n, m = self.m, side = self.k + 1
        cdef double value = 0
        if self.d:
            self.factor.move_to(theta)
            self.factor.factorize(self.weights)
            value = self.factor.log_determinant / 2
        for j in range(side):
            self.split(j)
        memcpy(&self.gram[0, 0], self.ridge, side * side * sizeof(double))
        gemm(b"T", b"N", side, side, n, 1, &self.rests[0, 0], n, &self.weighted[0, 0], n, 1, &self.gram[0, 0], side)
        if m:
            gemm(b"T", b"N", side, side, m, 1, &self.effects[0, 0], m, &self.effects[0, 0], m,
                 1, &self.gram[0, 0], side)
        if not (cholesky(side, &self.gram[0, 0], side) and fabs(value) < INFINITY):
            return INFINITY
        self.rss = self.gram[self.k, self.k] ** 2
        for j in range(side):
            value += log(self.gram[j, j]) * (self.df if j == self.k else 1)
            self.whitener[j, j] = 1 / self.gram[j, j]
            for i in range(j + 1, side):
                self.whitener[i, j] = -self.row_times_column(i, j) / self.gram[i, i]
        if self.d and gradient != NULL:
            self.differentiate(gradient)
        return value

    cdef inline double row_times_column(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        """Of L and of the part of L^-1 that is known above row i."""
        cdef Py_ssize_t c
        cdef double total = 0
        for c in range(j, i):
            total += self.gram[i, c] * self.whitener[c, j]
        return total

    cdef void split(self, Py_ssize_t j) noexcept nogil:
        """A column x as U b + rest, so that x'W^-1 x = b'b + rest' D rest, where nothing cancels."""
        cdef Py_ssize_t a, i, q, n = self.n
        cdef const double* weights = self.weights
        cdef const double* loadings
        cdef const Py_ssize_t* index
        cdef double* b = &self.effects[0, j] if self.d else NULL
        cdef double* rest = &self.rests[0, j]
        cdef double* weighted = &self.weighted[0, j]
        memcpy(rest, &self.columns[0, j], n * sizeof(double))
        if self.d:
            q, index, loadings = self.factor.q, &self.factor.index[0, 0], &self.factor.loadings[0, 0]
            for i in range(n):
                weighted[i] = weights[i] * rest[i]
            self.factor.regress(weighted, b)
            for a in range(q):
                for i in range(n):
                    rest[i] -= loadings[i * q + a] * b[index[i * q + a]]
        for i in range(n):
            weighted[i] = weights[i] * rest[i]

    cdef void differentiate(self, double* gradient) noexcept nogil:
        """That of x'W^-1 x is -2 (D rest)' dU b. It is needed for each column of [X y] L^-T, the last df times."""
        cdef Py_ssize_t a, b, j, side = self.k + 1
        cdef double total
        memset(gradient, 0, self.d * sizeof(double))
        for a in range(side):
            for b in range(a + 1):
                total = (self.df - 1) * self.whitener[self.k, a] * self.whitener[self.k, b]
                total += inner(side - a, &self.whitener[a, a], &self.whitener[a, b])
                self.mixing[a, b] = self.mixing[b, a] = -total
        gemm(
            b"N", b"N", self.m, side, side, 1, &self.effects[0, 0], self.m, &self.mixing[0, 0], side, 0,
            &self.mixed_effects[0, 0], self.m,
        )
        for j in range(side):
            self.factor.contract(&self.weighted[0, j], &self.mixed_effects[0, j], gradient)
        self.factor.invert()
        self.factor.add_determinant_gradient(gradient)

    cdef void invert(self, double* out) noexcept nogil:
        """out = G_XX^-1"""
        cdef Py_ssize_t a, b, k = self.k
        for a in range(k):
            for b in range(a + 1):
                out[a * k + b] = out[b * k + a] = inner(k - a, &self.whitener[a, a], &self.whitener[a, b])

    cdef bint measure(self, const double* theta, double* hessian, double* slopes) noexcept nogil:
        """By forward differences from the point last evaluated. Leave the Hessian's eigenvectors in `axes`."""
        cdef Py_ssize_t a, b, cells = self.k * self.k
        cdef double move, rss = self.rss
        cdef double* shape = &self.shape[0, 0]
        cdef int d = self.d, room = self.work.shape[0], info
        cdef char vectors = b"V", lower = b"L"
        self.invert(shape)
        for a in range(d):
            memcpy(&self.moved[0], theta, d * sizeof(double))
            move = DIFFERENCE * (0.1 + fabs(theta[a]))
            self.moved[a] += move
            if self.evaluate(&self.moved[0], &self.steeper[0]) == INFINITY:
                return False
            self.invert(slopes + a * cells)
            for b in range(cells):
                slopes[a * cells + b] = (slopes[a * cells + b] * self.rss / rss - shape[b]) / move
            for b in range(d):
                hessian[a * d + b] = (self.steeper[b] - self.gradient[b]) / move
        for a in range(d):
            for b in range(a + 1):
                self.axes[a, b] = (hessian[a * d + b] + hessian[b * d + a]) / 2
                hessian[a * d + b] = hessian[b * d + a] = self.axes[a, b]
        dsyev(&vectors, &lower, &d, &self.axes[0, 0], &d, &self.curvatures[0], &self.work[0], &room, &info)
        return info == 0

    cdef double set_step(self, const double* theta) noexcept nogil:
        """Newton's, with the curvatures' sizes. A variance of 0 is stationary, so only a negative curvature leads
        away from it. Return the step's length, relative to theta.
        """
        cdef Py_ssize_t a, b
        cdef double along, length = 0
        memset(&self.step[0], 0, self.d * sizeof(double))
        for b in range(self.d):
            along = -inner(self.d, &self.axes[0, b], &self.gradient[0]) / (fabs(self.curvatures[b]) + 1e-6)
            if self.curvatures[b] < -1e-3:
                along += 0.2 if along >= 0 else -0.2
            for a in range(self.d):
                self.step[a] += along * self.axes[a, b]
        for a in range(self.d):
            length = max(length, fabs(self.step[a]) / (0.1 + fabs(theta[a])))
        return length

    cdef bint minimize(self, double* theta, double* hessian, double* slopes) noexcept nogil:
        """After a short step the last Hessian serves again, but a minimum is accepted only with a fresh one."""
        cdef Py_ssize_t a, d = self.d
        cdef double reached, slope, fraction, length, before = INFINITY, value = self.evaluate(theta, &self.gradient[0])
        cdef bint fresh
        for _ in range(MAX_STEPS):
            if not (value < INFINITY and inner(d, theta, theta) < LARGEST_THETA ** 2):
                return False
            length = self.set_step(theta) if before < 0.1 else INFINITY
            fresh = not PRECISION < length < before / 4
            if fresh:
                if not self.measure(theta, hessian, slopes):
                    return False
                length = self.set_step(theta)
            slope = inner(d, &self.step[0], &self.gradient[0])
            if fresh and (length <= PRECISION or (-slope < 1e-11 and self.curvatures[0] > -1e-3)):
                for a in range(d):
                    theta[a] += self.step[a] * (length < 1e-3)
                return True
            fraction = min(1, (0.5 + sqrt(inner(d, theta, theta)) / 2) / sqrt(inner(d, &self.step[0], &self.step[0])))
            while True:
                for a in range(d):
                    self.moved[a] = theta[a] + fraction * self.step[a]
                reached = self.evaluate(&self.moved[0], &self.steeper[0])
                if reached <= value + 1e-2 * fraction * slope + 1e-13 * (fabs(value) + 100):
                    break
                fraction /= 3
                if fraction * length < 1e-9:
                    return fresh and -slope < 1e-6  # rounding hides any further gain
            memcpy(theta, &self.moved[0], d * sizeof(double))
            memcpy(&self.gradient[0], &self.steeper[0], d * sizeof(double))
            value, before = reached, fraction * length
        return False
