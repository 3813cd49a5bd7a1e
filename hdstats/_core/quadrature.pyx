"""Adaptive Gauss-Hermite quadrature for one grouping factor with one or two random effects, with its exact gradient."""

import numpy as np

from libc.math cimport INFINITY, exp, log, sqrt

from hdstats._core.laplace cimport Laplace
from hdstats._core.rows cimport Nodes
from hdstats._core.small cimport inner

cdef enum:
    MOST_STORED = 1048576  # scores of one subject; those of its further rows are computed twice

cdef struct Pair:
    double a
    double b

cdef struct Triangle:  # the lower one of a 2 x 2 matrix, which is either symmetric or triangular
    double aa
    double ba
    double bb


cdef inline double dot(Pair x, Pair y) noexcept nogil:
    return x.a * y.a + x.b * y.b


cdef inline Pair plus(Pair x, double factor, Pair y) noexcept nogil:
    return Pair(x.a + factor * y.a, x.b + factor * y.b)


cdef inline Triangle plus_outer(Triangle A, double factor, Pair x, Pair y) noexcept nogil:
    return Triangle(A.aa + factor * x.a * y.a, A.ba + factor * x.b * y.a, A.bb + factor * x.b * y.b)


cdef inline Pair lower(Triangle A, Pair x) noexcept nogil:
    return Pair(A.aa * x.a, A.ba * x.a + A.bb * x.b)


cdef inline Pair upper(Triangle A, Pair x) noexcept nogil:
    return Pair(A.aa * x.a + A.ba * x.b, A.bb * x.b)


cdef inline Pair symmetric(Triangle A, Pair x) noexcept nogil:
    return Pair(A.aa * x.a + A.ba * x.b, A.ba * x.a + A.bb * x.b)


cdef inline Triangle inverse_factor(Triangle A) noexcept nogil:
    """L^-1, for A = L L' >= I."""
    cdef double first = 1 / sqrt(A.aa), second = 1 / sqrt(max(A.bb - A.ba * A.ba / A.aa, 1))
    return Triangle(first, -A.ba / A.aa * second, second)


cdef class Quadrature(Laplace):
    """What `Laplace` approximates with one point. `set_rule` must come before `at`.

    A subject's nodes are its mode plus C't, where C'C = (I + U'DU)^-1 and t runs over the product of a rule with
    itself. A single effect is treated as the first of two, whose second has no loadings and one node.
    """

    cdef const Py_ssize_t[::1] order, starts
    cdef Py_ssize_t q, n_nodes, n_stored
    cdef Nodes nodes
    cdef const double[::1] ta, tb, log_masses
    cdef double[::1] logs, products, shares, powers
    cdef double[:, ::1] node_scores, node_slopes, moments

    def __init__(self, blocking, *arguments):
        Laplace.__init__(self, blocking, *arguments)
        self.q = blocking.lead
        codes = blocking.index[:, 0] // self.q
        self.order, self.starts = np.argsort(codes, kind="stable"), np.append(0, np.cumsum(np.bincount(codes)))
        self.moments = np.empty((np.diff(self.starts).max(), 3))

    def set_rule(self, nodes, log_masses):
        """Increasing nodes, and the logs of their masses over the normal density's kernel."""
        second, second_masses = (nodes, log_masses) if self.q == 2 else np.zeros((2, 1))
        self.n_nodes = len(nodes) * len(second)
        self.ta, self.tb = np.tile(nodes, len(second)), np.repeat(second, len(nodes))
        self.log_masses = np.add.outer(second_masses, log_masses).ravel()
        self.logs, self.products, self.shares, self.powers = np.empty((4, self.n_nodes))
        self.n_stored = min(self.moments.shape[0], MOST_STORED // self.n_nodes)
        self.node_scores, self.node_slopes = np.empty((2, self.n_stored + 1, self.n_nodes))
        self.nodes = Nodes(
            self.n_nodes, len(nodes), -nodes[0], 0,
            &self.ta[0], &self.tb[0], &self.logs[0], &self.products[0], &self.powers[0],
        )

    def at(self, const double[::1] eta, const double[::1] theta):
        """The value, and its gradient in theta."""
        result = np.zeros(theta.shape[0])
        cdef double[::1] gradient = result
        cdef double value
        cdef Py_ssize_t subject
        with nogil:
            self.move_to(&theta[0])
            value = self.find_modes(&eta[0])
            if value == INFINITY:
                self.residual[:] = 0
            else:
                if not self.rows.is_observed:
                    self.factor.factorize(&self.rows.information[0])
                for subject in range(self.starts.shape[0] - 1):
                    value += self.integrate(subject, &gradient[0])
        return value, result

    cdef inline Pair pair(self, const double* values) noexcept nogil:
        return Pair(values[0], values[1] if self.q == 2 else 0)

    cdef inline void add_row(self, Py_ssize_t i, Pair v, Py_ssize_t slot) noexcept nogil:
        self.rows.add_to(&self.nodes, i, v.a, v.b, &self.node_scores[slot, 0], &self.node_slopes[slot, 0])

    cdef double integrate(self, Py_ssize_t subject, double* gradient) noexcept nogil:
        """Return what a subject adds to the minimum of `find_modes`. Set its residuals, and add to the gradient.

        The gradient is the posterior mean of the scores, plus the effect of moving the nodes. With s the slope of the
        log posterior, that is -E(s)' d mode + tr(C'PC dH) / 2, where H = I + U'DU and P has the lower triangle of
        I + E(t s')C'. Both vanish as the rule converges.
        """
        cdef const Py_ssize_t* rows = &self.order[self.starts[subject]]
        cdef Py_ssize_t size = self.starts[subject + 1] - self.starts[subject], i, j, k
        cdef Pair mode = self.pair(&self.modes[subject * self.q]), u, v, t, tilt, by_loading
        cdef Pair centre = Pair(0, 0), response = Pair(0, 0)
        cdef Triangle expected = Triangle(1, 0, 1), observed = Triangle(1, 0, 1), P = Triangle(1, 0, 1), C
        cdef double total = 0, term, score
        cdef double* scores
        cdef double* slopes
        for j in range(size):
            i = rows[j]
            u = self.pair(&self.factor.loadings[i, 0])
            expected = plus_outer(expected, self.rows.information[i], u, u)
            observed = plus_outer(observed, self.rows.curvatures[i], u, u)
        C, observed, self.nodes.log_bound = inverse_factor(expected), inverse_factor(observed), 0

        for k in range(self.n_nodes):
            v = upper(C, Pair(self.ta[k], self.tb[k]))
            self.logs[k], self.products[k] = self.log_masses[k] - dot(v, mode) - dot(v, v) / 2, 1
        for j in range(size):
            v = lower(C, self.pair(&self.factor.loadings[rows[j], 0]))
            self.add_row(rows[j], v, min(j, self.n_stored))
        for k in range(self.n_nodes):
            self.shares[k] = exp(self.logs[k]) / self.products[k]
            total += self.shares[k]
        for k in range(self.n_nodes):  # the prior's part of s
            self.shares[k] /= total
            t = Pair(self.ta[k], self.tb[k])
            v = plus(mode, 1, upper(C, t))
            centre, P = plus(centre, self.shares[k], v), plus_outer(P, -self.shares[k], t, lower(C, v))

        for j in range(size):  # and the rows' part
            v = lower(C, self.pair(&self.factor.loadings[rows[j], 0]))
            scores, score, tilt = &self.node_scores[min(j, self.n_stored), 0], 0, Pair(0, 0)
            if j >= self.n_stored:
                self.add_row(rows[j], v, self.n_stored)
            for k in range(self.n_nodes):
                term = self.shares[k] * scores[k]
                score, tilt = score + term, plus(tilt, term, Pair(self.ta[k], self.tb[k]))
            self.moments[j, 0], self.moments[j, 1], self.moments[j, 2] = score, tilt.a, tilt.b
            P = plus_outer(P, 1, tilt, v)
            if self.rows.has_parameter:
                slopes = &self.node_slopes[min(j, self.n_stored), 0]
                self.by_parameter[rows[j]] = inner(self.n_nodes, &self.shares[0], slopes)

        for j in range(size):
            i = rows[j]
            u = self.pair(&self.factor.loadings[i, 0])
            v = lower(C, u)
            term = dot(v, symmetric(P, v)) / 2
            self.residual[i] = self.moments[j, 0] - self.rows.drifts[i] * term
            if self.rows.has_parameter:
                self.by_parameter[i] += self.rows.information_slopes[i] * term
            response = plus(response, -self.residual[i], u)
        response = upper(observed, lower(observed, plus(response, 1, centre)))
        for j in range(size):
            i = rows[j]
            u = self.pair(&self.factor.loadings[i, 0])
            self.residual[i] += self.rows.curvatures[i] * dot(u, response)
            if self.rows.has_parameter:
                self.by_parameter[i] += self.rows.score_slopes[i] * dot(u, response)
            tilt = Pair(-self.moments[j, 1], -self.moments[j, 2])
            tilt = plus(tilt, self.rows.information[i], symmetric(P, lower(C, u)))
            by_loading = plus(plus(upper(C, tilt), -self.residual[i], mode), self.rows.scores[i], response)
            self.add_gradient(i, by_loading, gradient)
        return -log(total * C.aa * C.bb)

    cdef inline void add_gradient(self, Py_ssize_t i, Pair by_loading, double* gradient) noexcept nogil:
        """Row i's loadings are S z, and S holds theta."""
        cdef Py_ssize_t a, b
        for a in range(self.q):
            for b in range(self.q):
                if self.factor.pattern[a, b] >= 0:
                    gradient[self.factor.pattern[a, b]] += (by_loading.b if a else by_loading.a) * self.factor.Z[i, b]
