"""The steps of chained equations: Bayesian ridge regressions from one Gram matrix, and the gaps that they fill."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, copysign, exp, fabs, log, sqrt
from libc.string cimport memcpy, memset

from hdstats._core.blas cimport axpy, dot, syrk


cdef extern from "reflections.h" nogil:
    enum: RUN
    void tridiagonalize(Py_ssize_t n, Py_ssize_t stride, double* A, double* diagonal, double* beside, double* work)
    void reflect(Py_ssize_t n, Py_ssize_t stride, const double* A, bint back, double* x)


cdef enum:
    MOST_UPDATES = 300
    TREND_STEPS = 4
    CELLS_BETWEEN_SIGNALS = 10000000

cdef double SETTLED = 1e-3  # the sum of the standardized slopes' moves
cdef double VAGUE = 2e-6  # twice the shape and the rate of the gamma priors on both precisions


cdef inline Py_ssize_t padded(Py_ssize_t size) noexcept nogil:
    return (size + RUN - 1) // RUN * RUN


cdef struct Spread:  # the errors' log variance is level + slope w, with the guide column w held between low and high
    double level, slope, low, high


cdef class BayesianRidge:
    """A regression with a normal prior on its slopes. MacKay's (1992) updates find the variances with most evidence.

    Reflections Q make the Gram matrix of [y X] tridiagonal. Q'X'y is then a multiple of the first axis, and each
    update costs O(k) for k predictors.
    """

    cdef Py_ssize_t k
    cdef double noise, prior, ridge
    cdef double* reflections
    cdef double[::1] diagonal, beside, pivots, rotated, last, work

    def __init__(self, Py_ssize_t most):
        self.diagonal, self.beside, self.pivots, self.rotated, self.last, self.work = np.zeros((6, padded(most + 2)))

    cdef void fit(self, Py_ssize_t k, double* gram, double n, double* slopes) noexcept nogil:
        """`gram` is that of the centred [y X], with padded columns, and is overwritten."""
        cdef Py_ssize_t a, update
        cdef double df, length, squares, total = max(gram[0], 0)
        self.k, self.reflections, self.noise, self.prior = k, gram, total / n + 1e-16, 1
        memset(&self.rotated[0], 0, padded(k + 2) * sizeof(double))
        tridiagonalize(k + 1, padded(k + 1), gram, &self.diagonal[0], &self.beside[0], &self.work[0])
        for update in range(MOST_UPDATES):
            df = self.estimate(n)
            length = dot(k, &self.rotated[1], &self.rotated[1])
            squares = max(total - self.rotated[1] * self.beside[0] - self.ridge * length, 0)
            self.noise, self.prior = (squares + VAGUE) / (n - df + VAGUE), (length + VAGUE) / (df + VAGUE)
            if update and self.has_settled():
                break
            memcpy(&self.last[0], &self.rotated[0], (k + 1) * sizeof(double))
        self.estimate(n)
        self.rotate(&self.rotated[0], True)
        for a in range(k):
            slopes[a] = self.rotated[a + 1]

    cdef double estimate(self, double n) noexcept nogil:
        """Set the `rotated` slopes, and return their degrees of freedom. tr(T + r I)^-1 is d log det(T + r I) / dr."""
        cdef Py_ssize_t a
        cdef double ratio, trace = 0, derivative = 0
        self.ridge = max(self.noise / self.prior, 1e-12 * n)  # above the Gram matrix's rounding
        self.pivots[self.k + 1] = self.beside[self.k] = 0
        for a in range(self.k, 0, -1):  # `pivots` holds their reciprocals
            ratio = self.beside[a] * self.pivots[a + 1]
            self.pivots[a] = 1 / max(self.diagonal[a] - ratio * self.beside[a] + self.ridge, self.ridge)
            derivative = 1 + ratio * ratio * derivative
            trace += derivative * self.pivots[a]
            self.rotated[a] = 0
        self.rotated[1] = self.beside[0]
        self.solve(&self.rotated[0])
        return min(max(self.k - self.ridge * trace, 0), n - 1)

    cdef void solve(self, double* x) noexcept nogil:
        """x = (T + ridge I)^-1 x. Here and below, entry 0 stands for y and is not used."""
        cdef Py_ssize_t a
        for a in range(self.k - 1, 0, -1):
            x[a] -= self.beside[a] * self.pivots[a + 1] * x[a + 1]
        x[0] = 0
        for a in range(1, self.k + 1):
            x[a] = (x[a] - self.beside[a - 1] * x[a - 1]) * self.pivots[a]

    cdef void rotate(self, double* x, bint back) noexcept nogil:
        reflect(self.k + 1, padded(self.k + 1), self.reflections, back, x)

    cdef bint has_settled(self) noexcept nogil:
        cdef Py_ssize_t a
        cdef double total = 0
        for a in range(1, self.k + 1):
            self.work[a] = self.rotated[a] - self.last[a]
        if dot(self.k, &self.work[1], &self.work[1]) >= SETTLED * SETTLED:  # a lower bound, which Q does not change
            return False
        self.rotate(&self.work[0], True)
        for a in range(1, self.k + 1):
            total += fabs(self.work[a])
        return total < SETTLED

    cdef void perturb(self, const double* normals, double* slopes) noexcept nogil:
        """Add a draw from the slopes' posterior, less the part of its covariance that a bootstrap shows."""
        memcpy(&self.work[1], normals, self.k * sizeof(double))
        self.rotate(&self.work[0], False)
        self.solve(&self.work[0])
        self.rotate(&self.work[0], True)
        axpy(self.k, self.noise / sqrt(self.prior), &self.work[1], slopes)


cdef class Table:
    """Standardized rows Z, whose `missing` cells are overwritten step by step.

    Step s fills the column targets[s] from the next counts[s] of the `predictors`. Given `normals`, it draws.
    """

    cdef double[:, ::1] Z
    cdef const Py_ssize_t[::1] targets, counts, predictors, gaps, gap_starts
    cdef const double[::1] normals
    cdef const Py_ssize_t* own
    cdef Py_ssize_t guide, used, k, target, cells
    cdef bint draws

    def __init__(self, Z, missing, targets, counts, predictors, normals, Py_ssize_t guide):
        columns = np.concatenate([targets, predictors, [max(guide, 0)]])
        if columns.min() < 0 or columns.max() >= Z.shape[1] or counts.min() < 0 or counts.sum() != len(predictors):
            raise ValueError("The imputer's regressions do not fit its columns.")
        self.Z, self.targets, self.counts, self.guide = Z, targets, counts, guide
        # A spare entry gives an empty list an address.
        self.predictors, self.gaps = np.append(predictors, 0), np.append(np.flatnonzero(missing.T) % len(Z), 0)
        self.gap_starts = np.append(0, np.cumsum(missing.sum(axis=0)))
        self.draws, self.normals = normals is not None, np.append([] if normals is None else normals, 0)

    cdef int begin(self, Py_ssize_t step) except -1 nogil:
        self.own = self.own + self.k if step else &self.predictors[0]
        self.k, self.target = self.counts[step], self.targets[step]
        self.cells += 100 * self.k + self.Z.shape[0]
        if self.cells > CELLS_BETWEEN_SIGNALS:
            self.cells = 0
            with gil:
                PyErr_CheckSignals()
        return 0

    cdef const double* next_normals(self, Py_ssize_t count) noexcept nogil:
        self.used += count
        return &self.normals[self.used - count]

    cdef inline double mean(self, Py_ssize_t row, double intercept, const double* slopes) noexcept nogil:
        cdef Py_ssize_t a
        cdef const double* x = &self.Z[row, 0]
        cdef double even = intercept, odd = 0
        for a in range(0, self.k - 1, 2):
            even, odd = even + x[self.own[a]] * slopes[a], odd + x[self.own[a + 1]] * slopes[a + 1]
        return even + odd + (x[self.own[self.k - 1]] * slopes[self.k - 1] if self.k % 2 else 0)

    cdef void refill(self, double intercept, const double* slopes, const Spread* spread) noexcept nogil:
        cdef Py_ssize_t i, row
        cdef double w, value, sd = exp(spread.level / 2) if self.draws else 0
        for i in range(self.gap_starts[self.target], self.gap_starts[self.target + 1]):
            row = self.gaps[i]
            value = self.mean(row, intercept, slopes)
            if self.draws and self.guide >= 0:
                w = min(max(self.Z[row, self.guide], spread.low), spread.high)
                sd = exp((spread.level + spread.slope * w) / 2)
            self.store(row, value + sd * self.next_normals(1)[0] if self.draws else value)

    cdef void store(self, Py_ssize_t row, double value) noexcept nogil:
        self.Z[row, self.target] = value

    def replay(self, const double[::1] intercepts, slopes, const double[:, ::1] spreads):
        """It takes a normal number for each cell that it fills."""
        cdef Py_ssize_t step
        cdef const double[::1] listed = np.append(slopes, 0)
        if not len(intercepts) == len(spreads) == len(self.targets) or len(listed) != len(self.predictors):
            raise ValueError("The imputer's regressions do not fit its columns.")
        with nogil:
            for step in range(self.targets.shape[0]):
                self.begin(step)
                self.refill(intercepts[step], &listed[self.own - &self.predictors[0]], <Spread*>&spreads[step, 0])


cdef class LearningTable(Table):
    """It keeps the weighted Gram matrix of all rows up to date. A regression subtracts the rows of its gaps."""

    cdef const double[::1] weights
    cdef double[:, ::1] gram, chosen
    cdef double[::1] products, centred, centres, errors
    cdef Py_ssize_t[::1] columns, observed

    def learn(self, weights):
        """The arguments of `replay`. It takes a normal number for each cell that it fills, and two for each slope."""
        cdef Py_ssize_t step, column, n = self.Z.shape[0], most = np.max(self.counts), steps = self.targets.shape[0]
        cdef BayesianRidge ridge = BayesianRidge(most)
        self.Z = Z = np.ascontiguousarray(np.column_stack([self.Z, np.ones(n)]))
        scaled = Z * np.sqrt(weights)[:, None]
        self.weights, self.gram, self.chosen = weights, scaled.T @ scaled, np.empty((n, most + 2))
        self.products, self.centred = np.empty((2, padded(most + 2) ** 2))
        self.centres, self.errors = np.empty(most + 1), np.empty(n)
        self.columns, self.observed = np.empty(most + 2, np.intp), np.empty(n, np.intp)
        learnt = np.empty(steps), np.empty(len(self.predictors)), np.zeros((steps, 4))
        cdef double[::1] intercepts = learnt[0], all_slopes = learnt[1], drawn = np.empty(most + 1)
        cdef double[:, ::1] spreads = learnt[2]
        cdef double* slopes
        cdef Spread* spread
        with nogil:
            for step in range(steps):
                self.begin(step)
                slopes, spread = &all_slopes[self.own - &self.predictors[0]], <Spread*>&spreads[step, 0]
                ridge.fit(self.k, &self.centred[0], self.centre_observed(), slopes)
                spread.level = log(ridge.noise)
                if self.guide >= 0:
                    self.learn_trend(slopes, spread)
                memcpy(&drawn[0], slopes, self.k * sizeof(double))
                if self.draws:  # one error of the slopes for this table, and another for the next
                    ridge.perturb(self.next_normals(self.k), &drawn[0])
                    ridge.perturb(self.next_normals(self.k), slopes)
                self.refill(self.intercept(&drawn[0]), &drawn[0], spread)
                for column in range(self.Z.shape[1]):
                    self.gram[column, self.target] = self.gram[self.target, column]
                intercepts[step] = self.intercept(slopes)
        return learnt[0], learnt[1][:len(learnt[1]) - 1], learnt[2]

    cdef void store(self, Py_ssize_t row, double value) noexcept nogil:
        cdef double change = self.weights[row] * (value - self.Z[row, self.target])
        axpy(self.Z.shape[1], change, &self.Z[row, 0], &self.gram[self.target, 0])
        self.gram[self.target, self.target] += change * value
        self.Z[row, self.target] = value

    cdef double intercept(self, const double* slopes) noexcept nogil:
        return self.centres[0] - dot(self.k, &self.centres[0] + 1, slopes)

    cdef Py_ssize_t list_observed(self) noexcept nogil:
        cdef Py_ssize_t row, count = 0, gap = self.gap_starts[self.target]
        for row in range(self.Z.shape[0]):
            if gap < self.gap_starts[self.target + 1] and self.gaps[gap] == row:
                gap += 1
            else:
                self.observed[count] = row
                count += 1
        return count

    cdef double centre_observed(self) noexcept nogil:
        """Set the centred Gram matrix of [y X] where y is observed, for weights of mean 1. Return those rows' count."""
        cdef Py_ssize_t a, b, i, size = self.k + 2, stride = padded(self.k + 1), ones = self.Z.shape[1] - 1
        cdef Py_ssize_t count = self.gap_starts[self.target + 1] - self.gap_starts[self.target]
        cdef const Py_ssize_t* rows = &self.gaps[0] + self.gap_starts[self.target]
        cdef Py_ssize_t* columns = &self.columns[0]
        cdef double* products = &self.products[0]
        cdef double root, total = 0, n = self.Z.shape[0] - count
        columns[0], columns[size - 1] = self.target, ones
        memcpy(columns + 1, self.own, self.k * sizeof(Py_ssize_t))
        for i in range(count):
            total += self.weights[rows[i]]
        cdef bint subtracts = 2 * total < self.gram[ones, ones]  # else too many digits would cancel
        if subtracts:
            for b in range(size):
                for a in range(b, size):
                    products[b * size + a] = self.gram[columns[b], columns[a]]
        else:
            rows, count = &self.observed[0], self.list_observed()
        for i in range(count):
            root = sqrt(self.weights[rows[i]])
            for a in range(size):
                self.chosen[i, a] = root * self.Z[rows[i], columns[a]]
        self.cells += count * size
        syrk(b"N", size, count, 1 - 2 * subtracts, &self.chosen[0, 0], self.chosen.shape[1], subtracts, products, size)
        total = products[size * size - 1]
        for b in range(size - 1):
            self.centres[b] = products[b * size + size - 1] / total
        memset(&self.centred[0], 0, stride * stride * sizeof(double))
        for b in range(size - 1):
            for a in range(b, size - 1):
                root = products[b * size + a] * (n / total) - n * self.centres[a] * self.centres[b]
                self.centred[b * stride + a] = self.centred[a * stride + b] = root
        return n

    cdef void learn_trend(self, const double* slopes, Spread* spread) noexcept nogil:
        """The slope gives w the same mean under the variances as under the squared errors."""
        cdef Py_ssize_t i, row, count = self.list_observed()
        cdef double share, total = 0, first = 0, second, target, top, intercept = self.intercept(slopes)
        cdef double* w = &self.errors[0]
        spread.low, spread.high = INFINITY, -INFINITY
        for i in range(count):
            row = self.observed[i]
            w[i], share = self.Z[row, self.guide], self.Z[row, self.target] - self.mean(row, intercept, slopes)
            total, first = total + (share * share + 1e-300), first + (share * share + 1e-300) * w[i]
            spread.low, spread.high = min(spread.low, w[i]), max(spread.high, w[i])
        target = first / total
        for _ in range(TREND_STEPS):
            total = first = second = 0
            top = spread.high if spread.slope > 0 else spread.low
            for i in range(count):
                share = exp(spread.slope * (w[i] - top))
                total, first, second = total + share, first + share * w[i], second + share * w[i] * w[i]
            share = (target - first / total) / (max(second / total - (first / total) ** 2, 0) + 1e-8)
            spread.slope += copysign(min(fabs(share), 0.5), share)
        total = first = 0
        for i in range(count):
            share = self.weights[self.observed[i]]
            total, first = total + share, first + share * exp(spread.slope * w[i])
        spread.level -= log(first / total)
        self.cells += count * self.k
