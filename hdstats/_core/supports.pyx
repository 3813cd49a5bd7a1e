"""A Gibbs sampler of the support of a linear model, with its coefficients and its error variance integrated out."""

import numpy as np

from libc.math cimport INFINITY, exp, log, sqrt

from hdstats._core.blas cimport axpy, cholesky, dot, gemv, solve_lower

cdef Py_ssize_t CACHED_CELLS = 2**23


cdef class SupportSampler:
    """y = X_S b + e, with b ~ N(0, s^2 g I), e ~ N(0, s^2 W) and a flat prior on log s. y is the last of `columns`.

    W^-1 is diagonal, and one of the rows of `precisions`; g is one of `variances`. A support of k columns has the
    prior weight exp(`size_priors`[k]) times the product of its columns' `odds`.

    The state holds, for every column j, x'Px in `squares` and x'Py in `products`, where P is the precision of y given
    the support. A draw then costs O(pk), with no pass over the rows once the Gram columns that it needs are known.
    """

    cdef const double[::1, :] columns
    cdef const double[:, ::1] precisions
    cdef const double[::1] metric_priors, variances, size_priors, odds
    cdef int n, p, df, size, largest, metric, scale
    cdef Py_ssize_t n_cached
    cdef Py_ssize_t[:, ::1] cached  # for each W and column, its row of `grams`, or -1
    cdef double[:, ::1] grams, diagonals, inverse
    cdef double[::1] squares, products, direction, weights, powers, weighted, small, block
    cdef Py_ssize_t[::1] support, others

    def __init__(self, columns, precisions, metric_priors, variances, size_priors, odds, int df):
        """`metric_priors` holds the log of each W's prior weight over the root of its determinant."""
        self.columns, self.precisions, self.metric_priors = columns, precisions, metric_priors
        self.variances, self.size_priors, self.odds, self.df = variances, size_priors, odds, df
        self.n, self.p, self.largest = columns.shape[0], columns.shape[1] - 1, len(size_priors) - 1
        self.grams = np.empty((max(CACHED_CELLS // (self.p + 1), 2 * self.largest + 4), self.p + 1))
        self.cached = np.full((len(precisions), self.p + 1), -1, dtype=np.intp)
        self.diagonals = precisions @ columns**2
        self.squares, self.products, self.direction, self.weights, self.powers = np.empty((5, self.p + 1))
        self.inverse, self.block = np.empty((self.largest + 1,) * 2), np.empty((self.largest + 1) ** 2)
        self.weighted, self.small = np.empty(self.n), np.empty(self.largest + 1)
        self.support, self.others = np.empty((2, self.largest + 1), dtype=np.intp)

    def run(self, Py_ssize_t[::1] start, Py_ssize_t sweeps, int draws, generator):
        """Each state is a row: the positions of W and g, the size k, and the support. Return one for each sweep.

        A sweep moves W and g, and then makes so many draws of a column.
        """
        result = np.full((sweeps, self.largest + 3), -1, dtype=np.intp)
        cdef Py_ssize_t[:, ::1] states = result
        cdef const double[:, ::1] uniforms = generator.random((sweeps, 2 * draws + 4))
        cdef Py_ssize_t sweep, draw
        self.metric, self.scale, self.size = start[0], start[1], start[2]
        self.support[:self.size] = start[3:3 + self.size]
        with nogil:
            for sweep in range(sweeps):
                self.move_covariances(&uniforms[sweep, 2 * draws])
                self.rebuild()
                for draw in range(draws):
                    self.redraw(uniforms[sweep, 2 * draw], uniforms[sweep, 2 * draw + 1])
                states[sweep, 0], states[sweep, 1], states[sweep, 2] = self.metric, self.scale, self.size
                for draw in range(self.size):
                    states[sweep, 3 + draw] = self.support[draw]
        return result

    def evidence(self, const Py_ssize_t[:, ::1] states, const Py_ssize_t[::1] members):
        """Given each state's columns outside a set: the log odds that one member joins them against none, and the
        largest squared partial correlation of a member with y.
        """
        result = np.empty((2, len(states)))
        cdef double[:, ::1] out = result
        cdef double[::1] crossed = np.empty(self.largest + 1)
        cdef unsigned char[::1] inside = np.isin(np.arange(self.p), members).view(np.uint8)
        cdef Py_ssize_t row, a, j, k, metric
        cdef double g, rss, square, product, gain, top, total
        for row in range(states.shape[0]):
            metric, g, k = states[row, 0], self.variances[states[row, 1]], 0
            for a in range(states[row, 2]):
                self.others[k] = states[row, 3 + a]
                k += not inside[self.others[k]]
            out[0, row], out[1, row], top, total = -INFINITY, 0, -INFINITY, 0
            if k == self.largest or not self.factorize(metric, g, &self.others[0], k):
                continue
            rss = self.block[k * (k + 2)] ** 2
            for j in members:
                for a in range(k):
                    crossed[a] = self.entry(metric, self.others[a], j)
                if k:
                    solve_lower(b"N", k, &self.block[0], k + 1, &crossed[0])
                square = max(self.diagonals[metric, j] - dot(k, &crossed[0], &crossed[0]), 0)
                product = self.entry(metric, self.p, j)
                for a in range(k):
                    product -= crossed[a] * self.block[a * (k + 1) + k]
                gain = -self.df * log(max(1 - product * product / ((square + 1 / g) * rss), 1e-14))
                gain = (gain - log(1 + g * square)) / 2 + log(self.odds[j])
                total, top = total * exp(min(top - gain, 0)) + exp(min(gain - top, 0)), max(top, gain)
                out[1, row] = max(out[1, row], product * product / ((square + 1e-12) * rss))
            out[0, row] = top + log(total) + self.size_priors[k + 1] - self.size_priors[k]
        return result

    def residual_shares(self, const Py_ssize_t[:, ::1] states):
        """The share of y's squared length that least squares leaves, on each state's support."""
        result = np.ones(len(states))
        cdef Py_ssize_t row, k
        for row in range(states.shape[0]):
            k = states[row, 2]
            self.others[:k] = states[row, 3:3 + k]
            if self.factorize(states[row, 0], 1e12, &self.others[0], k):
                result[row] = self.block[k * (k + 2)] ** 2 / self.diagonals[states[row, 0], self.p]
        return result

    cdef const double* gram(self, Py_ssize_t j) noexcept nogil:
        """X'W^-1 x_j, for the present W."""
        cdef Py_ssize_t i
        if self.cached[self.metric, j] < 0:
            self.cached[self.metric, j] = self.n_cached
            for i in range(self.n):
                self.weighted[i] = self.precisions[self.metric, i] * self.columns[i, j]
            gemv(
                b"T", self.n, self.p + 1, 1, &self.columns[0, 0], self.n, &self.weighted[0], 0,
                &self.grams[self.n_cached, 0],
            )
            self.n_cached += 1
        return &self.grams[self.cached[self.metric, j], 0]

    cdef void make_room(self) noexcept nogil:
        """For the Gram columns of a whole support, of y, and of one more."""
        if self.n_cached + self.largest + 2 > self.grams.shape[0]:
            self.cached[:, :] = -1
            self.n_cached = 0

    cdef double entry(self, Py_ssize_t metric, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        if self.cached[metric, a] >= 0:
            return self.grams[self.cached[metric, a], b]
        cdef Py_ssize_t i
        for i in range(self.n):
            self.weighted[i] = self.precisions[metric, i] * self.columns[i, a]
        return dot(self.n, &self.weighted[0], &self.columns[0, b])

    cdef bint factorize(self, Py_ssize_t metric, double g, Py_ssize_t* support, Py_ssize_t k) noexcept nogil:
        """Leave in `block` the Cholesky factor of [X_S y]'W^-1 [X_S y], with 1/g added for each column."""
        cdef Py_ssize_t a, b
        support[k] = self.p
        for a in range(k + 1):
            for b in range(a, k + 1):
                self.block[a * (k + 1) + b] = self.entry(metric, support[a], support[b]) + (a == b < k) / g
        return cholesky(k + 1, &self.block[0], k + 1)

    cdef double log_posterior(self, Py_ssize_t metric, Py_ssize_t scale) noexcept nogil:
        """Of W and g, given the support."""
        if not (0 <= metric < self.precisions.shape[0] and 0 <= scale < self.variances.shape[0]):
            return -INFINITY
        cdef Py_ssize_t a, k = self.size
        if not self.factorize(metric, self.variances[scale], &self.support[0], k):
            return -INFINITY
        cdef double total = self.metric_priors[metric] - k * log(self.variances[scale]) / 2
        for a in range(k + 1):
            total -= log(self.block[a * (k + 2)]) * (1 if a < k else self.df)
        return total

    cdef void move_covariances(self, const double* uniforms) noexcept nogil:
        """Two Metropolis steps: to any W, and to a neighbouring g."""
        cdef Py_ssize_t metric = <Py_ssize_t>(uniforms[0] * self.precisions.shape[0])
        cdef Py_ssize_t scale = self.scale + (1 if uniforms[1] < 0.5 else -1)
        cdef double present = self.log_posterior(self.metric, self.scale)
        cdef double proposed = self.log_posterior(metric, self.scale)
        if log(uniforms[2]) < proposed - present:
            self.metric, present = metric, proposed
        if log(uniforms[3]) < self.log_posterior(self.metric, scale) - present:
            self.scale = scale

    cdef void rebuild(self) noexcept nogil:
        """The state from scratch, which also clears the rounding errors of updates."""
        self.make_room()
        cdef const double* products = self.gram(self.p)
        cdef Py_ssize_t j, k = self.size
        for j in range(self.p + 1):
            self.squares[j], self.products[j] = self.diagonals[self.metric, j], products[j]
        self.size = 0
        for j in range(k):
            self.add(self.support[j])

    cdef void update(self, double factor) noexcept nogil:
        """P gains `factor` times u u', for the u whose products with the columns are in `direction`."""
        cdef double* direction = &self.direction[0]
        cdef double* squares = &self.squares[0]
        cdef Py_ssize_t j
        for j in range(self.p + 1):
            squares[j] += factor * direction[j] * direction[j]
        axpy(self.p + 1, factor * direction[self.p], direction, &self.products[0])

    cdef void add(self, Py_ssize_t j) noexcept nogil:
        """`inverse` is that of X_S'W^-1 X_S + I/g."""
        cdef const double* gram = self.gram(j)
        cdef Py_ssize_t a, b, k = self.size
        cdef double pivot = max(self.squares[j], 0) + 1 / self.variances[self.scale]
        for a in range(self.p + 1):
            self.direction[a] = gram[a]
        for a in range(k):
            self.small[a] = 0
            for b in range(k):
                self.small[a] += self.inverse[a, b] * gram[self.support[b]]
            axpy(self.p + 1, -self.small[a], self.gram(self.support[a]), &self.direction[0])
        self.update(-1 / pivot)
        for a in range(k):
            axpy(k, self.small[a] / pivot, &self.small[0], &self.inverse[a, 0])
            self.inverse[a, k] = self.inverse[k, a] = -self.small[a] / pivot
        self.inverse[k, k], self.support[k], self.size = 1 / pivot, j, k + 1

    cdef void remove(self, Py_ssize_t position) noexcept nogil:
        cdef Py_ssize_t a, last = self.size - 1
        cdef double pivot = self.inverse[position, position]
        self.direction[:] = 0
        for a in range(self.size):
            self.small[a] = self.inverse[position, a]
            axpy(self.p + 1, self.small[a], self.gram(self.support[a]), &self.direction[0])
        self.update(1 / pivot)
        for a in range(self.size):
            axpy(self.size, -self.small[a] / pivot, &self.small[0], &self.inverse[a, 0])
        for a in range(self.size):
            self.inverse[position, a] = self.inverse[last, a]
        for a in range(self.size):
            self.inverse[a, position] = self.inverse[a, last]
        self.support[position], self.size = self.support[last], last

    cdef void redraw(self, double which, double uniform) noexcept nogil:
        """Take out one of the k columns, or none, and draw what takes its place among all the others, or none.

        The rest R is reached from itself with chance 1/(|R| + 1), and from R and a column with 1/(|R| + 2). With those
        factors in the weights, this is a Gibbs step.
        """
        cdef Py_ssize_t j, position = <Py_ssize_t>(which * (self.size + 1))
        self.make_room()
        if position < self.size:
            self.remove(position)
        cdef Py_ssize_t k = self.size
        if k == self.largest:
            return
        cdef double log_unit = self.weigh(), total = 0
        for j in range(self.p):
            total += self.weights[j]
        cdef double none = self.size_priors[k] - self.size_priors[k + 1] + log((k + 2.0) / (k + 1)) - log_unit
        uniform *= total + exp(none)
        for j in range(self.p if uniform < total else 0):
            uniform -= self.weights[j]
            if uniform < 0:
                self.add(j)
                return

    cdef double weigh(self) noexcept nogil:
        """Each column's odds times its Bayes factor, t^(-df/2) / sqrt(1 + g x'Px), where it would leave a share t of
        the residual. They are in a unit whose log is returned. Squaring gives the power far faster than exp and log.
        """
        cdef double g = self.variances[self.scale], rss = self.products[self.p], least = 1
        cdef double floor = 1e-100 ** (1.0 / self.df)
        cdef double* weights = &self.weights[0]
        cdef double* powers = &self.powers[0]
        cdef const double* squares = &self.squares[0]
        cdef const double* products = &self.products[0]
        cdef Py_ssize_t j, p = self.p
        cdef int exponent = self.df
        for j in range(p):
            weights[j] = 1 / (1 + g * squares[j])
            powers[j] = 1 - products[j] * products[j] * weights[j] * (g / rss)
        for j in range(self.size):
            weights[self.support[j]], powers[self.support[j]] = 0, 1
        for j in range(p):
            least = min(least, powers[j])
        least = max(least, 1e-14)
        for j in range(p):
            powers[j] = max(least / max(powers[j], least), floor)
        while exponent > 1:
            if exponent % 2:
                for j in range(p):
                    weights[j] *= powers[j]
            for j in range(p):
                powers[j] *= powers[j]
            exponent //= 2
        for j in range(p):
            weights[j] = self.odds[j] * sqrt(max(weights[j] * powers[j], 0))
        return -self.df * log(least) / 2
