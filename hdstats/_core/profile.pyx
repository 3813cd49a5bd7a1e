"""Estimates a mixed model's variance parameters by Newton's method on the profiled deviance."""

import numpy as np

from libc.math cimport INFINITY, copysign, fabs, log, sqrt
from libc.string cimport memcpy, memset
from scipy.linalg.cython_lapack cimport dsyev

from hdstats._core.blas cimport cholesky, divide_rows, dot, gemm, gemv, solve_lower, syrk
from hdstats._core.small cimport column_products, inner, multiply, transform

cdef double LARGEST_THETA = 1e7  # beyond it the error variance is lost in the rounding of the others
cdef int MAX_STEPS = 200


cdef class ProfiledDeviance:
    """-2 log-likelihood as a function of theta alone, up to a constant:

        log det W + df log(r'W^-1 r)  [+ log det X'W^-1 X under REML],

    where r is the generalized least-squares residual of y on k columns X, and df is the number of
    observations, less k under REML. With k = 0, y is a residual whose coefficients are held fixed.
    """

    def __init__(self, GroupedCovariance covariance, Py_ssize_t k, double nobs, bint reml):
        cdef Py_ssize_t m = covariance.m, q = covariance.q, d = covariance.n_parameters
        self.covariance, self.k, self.reml = covariance, k, reml
        self.residual_df = nobs - k if reml else nobs
        self.root_weights = np.sqrt(covariance.weights)
        self.within = np.empty((covariance.n, k + 1), order="F")
        self.within_products, self.factor = [np.zeros((k + 1, k + 1), order="F") for _ in range(2)]
        self.between, self.whitened, self.loadings, self.moved = [np.empty((m * q, k + 1), order="F") for _ in range(4)]
        self.contrast, self.cross_terms = np.empty(k + 1), np.empty((k + 1, d), order="F")
        self.gradient, self.rss_gradient, self.start, self.trial, self.step = np.empty((5, d))
        self.hessian, self.directions = np.empty((d, d), order="F"), np.empty((d, d), order="F")
        self.eigenwork = np.empty(4 * d)
        self.scores, self.moved_scores = np.empty((m, q)), np.empty((d, m * q))
        self.tangents, self.bent = np.empty((2, d, q, q))
        self.overlaps = np.empty((d, k * reml, k * reml))
        self.scratch = np.empty((5, q, q))

    def fit(self, const double[::1, :] columns):
        """Minimize over theta for the columns [X y]. Return whether that converged."""
        cdef bint converged
        with nogil:
            self.load(&columns[0, 0])
            converged = self.minimize(1e-6)
            self.evaluate()
        return converged

    @property
    def coefficients(self):
        return -np.array(self.contrast[:self.k])

    @property
    def information_factor(self):
        """The lower Cholesky factor L of X'W^-1 X."""
        return np.tril(self.factor[:self.k, :self.k])

    def derivatives(self, const double[::1, :] columns):
        """In theta: the Hessian, the gradient of log rss and, under REML, -L^-1 d(X'W^-1 X) L^-T."""
        self.load(&columns[0, 0])
        self.evaluate()
        self.differentiate()
        return np.array(self.hessian), np.array(self.rss_gradient) / self.rss, np.array(self.overlaps)

    cdef void load(self, const double* columns) noexcept nogil:
        cdef Py_ssize_t i, j, n = self.covariance.n, size = self.k + 1
        for j in range(size):
            self.covariance.split(columns + j * n, &self.between[0, j], &self.within[0, j])
            for i in range(n):
                self.within[i, j] *= self.root_weights[i]
        if size == 1:
            self.within_products[0, 0] = dot(n, &self.within[0, 0], &self.within[0, 0])
        else:
            syrk(b"T", size, n, 1, &self.within[0, 0], n, 0, &self.within_products[0, 0], size)

    cdef double evaluate(self) noexcept nogil:
        """The deviance at the covariance's theta. Sets `contrast` to (-beta, 1)."""
        cdef Py_ssize_t j, subject, k = self.k, q = self.covariance.q, height = self.covariance.m * q
        cdef double* factor = &self.factor[0, 0]
        for j in range(k + 1):
            for subject in range(self.covariance.m):
                transform(
                    q, &self.covariance.whiteners[subject, 0, 0], &self.between[subject * q, j],
                    &self.whitened[subject * q, j],
                )
        self.contrast[k] = 1
        if k == 0:
            self.rss = self.within_products[0, 0] + dot(height, &self.whitened[0, 0], &self.whitened[0, 0])
        else:
            memcpy(factor, &self.within_products[0, 0], (k + 1) * (k + 1) * sizeof(double))
            syrk(b"T", k + 1, height, 1, &self.whitened[0, 0], height, 1, factor, k + 1)
            if not cholesky(k + 1, factor, k + 1):
                self.value = INFINITY
                return INFINITY
            self.rss = self.factor[k, k] * self.factor[k, k]
            for j in range(k):
                self.contrast[j] = -self.factor[k, j]
            solve_lower(b"T", k, factor, k + 1, &self.contrast[0])
        self.value = self.covariance.log_determinant + self.residual_df * log(self.rss)
        for j in range(k * self.reml):
            self.value += 2 * log(self.factor[j, j])
        return self.value

    cdef void set_tangents(self) noexcept nogil:
        """T_a = d(S^2)/d theta_a = E_a S + S E_a, where E_a marks theta_a's cells of S."""
        cdef Py_ssize_t a, row, column, c, q = self.covariance.q
        memset(&self.tangents[0, 0, 0], 0, self.covariance.n_parameters * q * q * sizeof(double))
        for row in range(q):
            for column in range(q):
                a = self.covariance.pattern[row, column]
                if a >= 0:
                    for c in range(q):
                        self.tangents[a, row, c] += self.covariance.root[column, c]
                        self.tangents[a, c, column] += self.covariance.root[c, row]

    cdef void differentiate(self) noexcept nogil:
        """The exact gradient and Hessian at the point last evaluated.

        For a subject let A = Z'W^-1 Z, v = Z'W^-1 r and U = Z'W^-1 X L^-T, and let
        C = (df / rss) v v' [+ U U' under REML]. The gradient in S^2 is G = sum of A - C, and the second
        derivative along tangents T_a, T_b is the sum of tr(T_a A T_b (2C - A)), less the terms through
        which rss, beta and X'W^-1 X tie the subjects together.
        """
        cdef Py_ssize_t a, b, j, subject, row, column, c
        cdef Py_ssize_t k = self.k, q = self.covariance.q, d = self.covariance.n_parameters
        cdef Py_ssize_t height = self.covariance.m * q
        cdef double* whitened_z = &self.scratch[0, 0, 0]
        cdef double* G = &self.scratch[1, 0, 0]
        cdef double total
        self.set_tangents()
        for subject in range(self.covariance.m):
            multiply(
                q, &self.covariance.whiteners[subject, 0, 0], &self.covariance.triangles[subject, 0, 0], whitened_z
            )
            for j in range(k + 1):
                for column in range(q):
                    total = 0
                    for row in range(q):
                        total += whitened_z[row * q + column] * self.whitened[subject * q + row, j]
                    self.loadings[subject * q + column, j] = total
        gemv(b"N", height, k + 1, 1, &self.loadings[0, 0], height, &self.contrast[0], 0, &self.scores[0, 0])
        if k > 0 and self.reml:
            divide_rows(height, k, &self.factor[0, 0], k + 1, &self.loadings[0, 0], height)

        memset(G, 0, q * q * sizeof(double))
        memset(&self.hessian[0, 0], 0, d * d * sizeof(double))
        for subject in range(self.covariance.m):
            self.add_subject(subject)
        for a in range(d):
            self.gradient[a] = inner(q * q, G, &self.tangents[a, 0, 0])
            self.rss_gradient[a] = -dot(height, &self.scores[0, 0], &self.moved_scores[a, 0])
            for b in range(a + 1):
                self.hessian[a, b] -= (
                    self.residual_df * (self.rss_gradient[a] / self.rss) * (self.rss_gradient[b] / self.rss)
                )
        if k > 0:
            self.add_fixed_effects()
        # S^2 is curved in theta: its second derivative is E_a E_b + E_b E_a.
        for row in range(q):
            for c in range(q):
                for column in range(q):
                    a, b = self.covariance.pattern[row, c], self.covariance.pattern[c, column]
                    if a >= b >= 0:
                        self.hessian[a, b] += 2 * G[row * q + column]
        for a in range(d):
            for b in range(a):
                self.hessian[b, a] = self.hessian[a, b]

    cdef void add_subject(self, Py_ssize_t subject) noexcept nogil:
        cdef Py_ssize_t a, b, j, row, column, q = self.covariance.q
        cdef double* whitened_z = &self.scratch[0, 0, 0]
        cdef double* G = &self.scratch[1, 0, 0]
        cdef double* A = &self.scratch[2, 0, 0]
        cdef double* excess = &self.scratch[3, 0, 0]
        cdef double* product = &self.scratch[4, 0, 0]
        cdef const double* v = &self.scores[subject, 0]
        cdef double C, precision = self.residual_df / self.rss
        multiply(q, &self.covariance.whiteners[subject, 0, 0], &self.covariance.triangles[subject, 0, 0], whitened_z)
        column_products(q, whitened_z, A)
        for row in range(q):
            for column in range(q):
                C = precision * v[row] * v[column]
                for j in range(self.k * self.reml):
                    C += self.loadings[subject * q + row, j] * self.loadings[subject * q + column, j]
                G[row * q + column] += A[row * q + column] - C
                excess[row * q + column] = 2 * C - A[row * q + column]
        for a in range(self.covariance.n_parameters):
            transform(q, &self.tangents[a, 0, 0], v, &self.moved_scores[a, subject * q])
            multiply(q, A, &self.tangents[a, 0, 0], &self.bent[a, 0, 0])
            multiply(q, &self.tangents[a, 0, 0], excess, product)
            for b in range(a + 1):
                self.hessian[a, b] += inner(q * q, product, &self.bent[b, 0, 0])

    cdef void add_fixed_effects(self) noexcept nogil:
        cdef Py_ssize_t a, b, j, subject, k = self.k, q = self.covariance.q, height = self.covariance.m * q
        cdef const double* U = &self.loadings[0, 0]
        for a in range(self.covariance.n_parameters):
            gemv(b"T", height, k, 1, U, height, &self.moved_scores[a, 0], 0, &self.cross_terms[0, a])
            if self.reml:
                for j in range(k):
                    for subject in range(self.covariance.m):
                        transform(
                            q, &self.tangents[a, 0, 0], &self.loadings[subject * q, j], &self.moved[subject * q, j]
                        )
                gemm(b"T", b"N", k, k, height, 1, U, height, &self.moved[0, 0], height, 0, &self.overlaps[a, 0, 0], k)
            else:  # ML spares itself dividing all of U by L'
                solve_lower(b"N", k, &self.factor[0, 0], k + 1, &self.cross_terms[0, a])
            for b in range(a + 1):
                self.hessian[a, b] -= (
                    2 * self.residual_df / self.rss * dot(k, &self.cross_terms[0, a], &self.cross_terms[0, b])
                )
                if self.reml:
                    self.hessian[a, b] -= dot(k * k, &self.overlaps[a, 0, 0], &self.overlaps[b, 0, 0])

    cdef bint find_step(self) noexcept nogil:
        """Set a descent step. True if it is Newton's at a point without negative curvature."""
        cdef int d = self.covariance.n_parameters, work_size = 3 * d, info
        cdef char vectors = b"V", lower = b"L"
        cdef double* directions = &self.directions[0, 0]
        cdef double* eigenvalues = &self.eigenwork[0]
        cdef double* step = &self.step[0]
        cdef double slope, length, flat
        cdef Py_ssize_t a, b
        memcpy(directions, &self.hessian[0, 0], d * d * sizeof(double))
        if cholesky(d, directions, d):
            for a in range(d):
                step[a] = -self.gradient[a]
            solve_lower(b"N", d, directions, d, step)
            solve_lower(b"T", d, directions, d, step)
            return True
        memcpy(directions, &self.hessian[0, 0], d * d * sizeof(double))
        dsyev(&vectors, &lower, &d, directions, &d, eigenvalues, eigenvalues + d, &work_size, &info)
        flat = 1e-10 * max(-eigenvalues[0], eigenvalues[d - 1]) + 1e-300
        memset(step, 0, d * sizeof(double))
        for a in range(d):
            slope = inner(d, directions + a * d, &self.gradient[0])
            length = fabs(slope) / max(fabs(eigenvalues[a]), flat)
            if eigenvalues[a] < -flat:
                # A zero variance is always stationary in theta; only the curvature leads away from it.
                length = max(length, 0.25)
            for b in range(d):
                step[b] -= copysign(length, slope) * directions[a * d + b]
        return eigenvalues[0] >= -flat

    cdef bint minimize(self, double precision) noexcept nogil:
        """Move the covariance to the minimum, ending on a Newton step of relative size `precision`.

        Convergence is quadratic, so the error that remains is about the square of that.
        """
        cdef Py_ssize_t a, d = self.covariance.n_parameters
        cdef double before, size, length, fraction, slope, noise
        cdef bint newton
        if not -INFINITY < self.evaluate() < INFINITY:
            return False
        for _ in range(MAX_STEPS):
            before = self.value
            noise = 1e-14 * (fabs(before) + self.residual_df)
            self.differentiate()
            newton = self.find_step()
            memcpy(&self.start[0], &self.covariance.theta[0], d * sizeof(double))
            size, length = sqrt(inner(d, &self.start[0], &self.start[0])), 0
            if not size < LARGEST_THETA:
                return False
            for a in range(d):
                length = max(length, fabs(self.step[a]) / (0.1 + fabs(self.start[a])))
            slope = inner(d, &self.step[0], &self.gradient[0])
            fraction = min(1, (1 + size) / sqrt(inner(d, &self.step[0], &self.step[0])))
            while True:
                for a in range(d):
                    self.trial[a] = self.start[a] + fraction * self.step[a]
                self.covariance.move_to(&self.trial[0])
                if newton and length <= precision:
                    return True
                if self.evaluate() <= before + 0.1 * fraction * slope + noise:
                    break
                fraction /= 2
                if not fraction * length > 1e-10:
                    self.covariance.move_to(&self.start[0])
                    return -slope < 1e-6  # rounding hides any further gain
            if before - self.value <= noise and -slope < 1e-6:
                return True
        return False
