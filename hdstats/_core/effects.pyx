"""A blocked Cholesky factor for the random effects of any number of nested or crossed grouping factors."""

import numpy as np

from cython.parallel cimport prange
from libc.math cimport NAN, log, sqrt
from libc.string cimport memcpy, memset

from hdstats._core.blas cimport solve_lower
from hdstats._core.factorizations cimport tiled_cholesky, tiled_inverse
from hdstats._core.small cimport inner, solve_block, solve_block_transposed

cdef enum:
    CELLS_WORTH_THREADS = 100000


cdef class EffectsFactor:
    """L L' = A = I + U'DU, for row weights D and U = Z S, with S as in `GroupedCovariance`. Then W = D^-1 + U U'.

    U's row i holds the q `loadings` at the effects index[i]. The leading factor's come first, `lead` for each of its
    m levels. They give L its diagonal `blocks`, and the `coupling` below them is as sparse as in A. The other effects
    fall into `parts` that share no row, each with a `dense` factor: small ones if nested, one large one if crossed.
    `Blocking` has the arrays that lay this out.
    """

    def __init__(self, blocking, const double[::1] theta, const double[::1] weights, int threads=1):
        self.threads = threads if blocking.n_cells >= CELLS_WORTH_THREADS else 1
        self.Z, self.index, self.links, self.pattern = blocking.Z, blocking.index, blocking.links, blocking.pattern
        self.reach, self.reach_starts = blocking.reach, blocking.reach_starts
        self.parts, self.part_of, self.cell = blocking.parts, blocking.part_of, blocking.cell
        self.n, self.q, self.lead, self.m = self.Z.shape[0], self.Z.shape[1], blocking.lead, blocking.n_levels
        self.size, self.n_parameters = len(blocking.cell), theta.shape[0]
        self.theta, self.weights, self.work = np.empty(self.n_parameters), np.empty(self.n), np.empty(self.size)
        self.loadings, self.reactions = np.empty((2, self.n, self.q))
        self.blocks, self.block_inverses = np.empty((2, self.m, self.lead, self.lead))
        self.coupling, self.coupling_inverse = np.empty((2, self.reach.shape[0] + 1, self.lead))
        self.dense, self.dense_inverse = np.empty(blocking.n_cells + 1), np.empty(blocking.n_cells + 1)
        self.small = np.empty(self.lead)
        self.update(theta, weights)

    def update(self, const double[::1] theta, const double[::1] weights):
        with nogil:
            self.move_to(&theta[0])
            self.factorize(&weights[0])

    @property
    def parameters(self):
        return np.array(self.theta)

    def solve(self, array):
        """W^-1 array"""
        cdef const double[::1, :] columns = np.asfortranarray(array)
        result = np.empty((self.n, columns.shape[1]), order="F")
        cdef double[::1, :] out = result
        cdef Py_ssize_t k
        with nogil:
            for k in range(columns.shape[1]):
                self.apply_inverse(&columns[0, k], &out[0, k])
        return result

    def split(self, const double[::1, :] columns):
        """Each column x as U b + rest, for b = A^-1 U'Dx. Then x'W^-1 x = b'b + rest' D rest, where nothing cancels."""
        effects, rests = np.empty((self.size, columns.shape[1]), order="F"), np.array(columns, order="F")
        cdef double[::1, :] b = effects, rest = rests
        cdef Py_ssize_t i, k
        with nogil:
            for k in range(columns.shape[1]):
                for i in range(self.n):
                    rest[i, k] *= self.weights[i]
                self.regress(&rest[0, k], &b[0, k])
                for i in range(self.n):
                    rest[i, k] = columns[i, k] - self.spread(i, &b[0, k])
        return effects, rests

    def between(self, const double[::1] by_row):
        """U U' by_row"""
        result = np.empty(self.n)
        cdef double[::1] out = result
        cdef Py_ssize_t i
        self.collect(&by_row[0], &self.work[0])
        for i in range(self.n):
            out[i] = self.spread(i, &self.work[0])
        return result

    def whiten(self, columns):
        """B columns, for B = D^1/2 (I - U (L + I)^-T L^-1 U'D), which has B'B = W^-1 (Andrews 1968)."""
        roots = np.sqrt(self.weights)[:, None]
        return roots * (columns - self._through(np.asfortranarray(roots**2 * columns), 0, 1))

    def whiten_transposed(self, columns):
        roots = np.sqrt(self.weights)[:, None]
        return roots * columns - roots**2 * self._through(np.asfortranarray(roots * columns), 1, 0)

    def _through(self, double[::1, :] columns, double first_shift, double second_shift):
        cdef Py_ssize_t i, k
        with nogil:
            for k in range(columns.shape[1]):
                self.collect(&columns[0, k], &self.work[0])
                self.forward(first_shift, &self.work[0])
                self.backward(second_shift, &self.work[0])
                for i in range(self.n):
                    columns[i, k] = self.spread(i, &self.work[0])
        return columns.base

    def determinant_gradient(self):
        """That of log det A in theta."""
        result = np.zeros(self.n_parameters)
        cdef double[::1] gradient = result
        with nogil:
            self.invert()
            self.add_determinant_gradient(&gradient[0])
        return 2 * result

    def bilinear_gradient(self, const double[::1, :] by_row, const double[::1, :] effects):
        """That of the sum over columns of by_row' U effects."""
        result = np.zeros(self.n_parameters)
        cdef double[::1] gradient = result
        cdef Py_ssize_t k
        with nogil:
            for k in range(by_row.shape[1]):
                self.contract(&by_row[0, k], &effects[0, k], &gradient[0])
        return result

    def inverse_blocks(self, const Py_ssize_t[:, ::1] index):
        """A^-1 among the effects of each row of `index`. A row may have one level of the leading factor."""
        result = np.zeros((index.shape[0], index.shape[1], index.shape[1]))
        cdef double[:, :, ::1] out = result
        cdef Py_ssize_t i, a, b, e, f, k, level, c
        self.invert()
        for i in range(index.shape[0]):
            for a in range(index.shape[1]):
                for b in range(a + 1):
                    e, f = min(index[i, a], index[i, b]), max(index[i, a], index[i, b])
                    level = e // self.lead
                    if level >= self.m:
                        out[i, a, b] = self.dense_entry(e, f)
                    elif f < self.m * self.lead:
                        out[i, a, b] = self.block_inverses[level, e % self.lead, f % self.lead]
                    else:  # the pair need not share a row, so that `invert` may not have it
                        self.small[:] = 0
                        for k in range(self.reach_starts[level], self.reach_starts[level + 1]):
                            for c in range(self.lead):
                                self.small[c] -= self.dense_entry(f, self.reach[k]) * self.coupling[k, c]
                        solve_block_transposed(self.lead, &self.blocks[level, 0, 0], 0, &self.small[0])
                        out[i, a, b] = self.small[e % self.lead]
                    out[i, b, a] = out[i, a, b]
        return result

    cdef void move_to(self, const double* theta) noexcept nogil:
        """Set the loadings. The factor is then out of date."""
        cdef Py_ssize_t i, a, b
        cdef double entry
        for a in range(self.n_parameters):
            self.theta[a] = theta[a]
        memset(&self.loadings[0, 0], 0, self.n * self.q * sizeof(double))
        for a in range(self.q):
            for b in range(self.q):
                if self.pattern[a, b] >= 0:
                    entry = theta[self.pattern[a, b]]
                    for i in range(self.n):
                        self.loadings[i, b] += self.Z[i, a] * entry

    cdef void factorize(self, const double* weights) noexcept nogil:
        cdef Py_ssize_t i, a, b, e, level, side, q = self.q, lead = self.lead
        cdef const double* v
        cdef const Py_ssize_t* index
        cdef double* block
        cdef double weighted
        memset(&self.blocks[0, 0, 0], 0, self.m * lead * lead * sizeof(double))
        memset(&self.coupling[0, 0], 0, self.reach.shape[0] * lead * sizeof(double))
        memset(&self.dense[0], 0, self.dense.shape[0] * sizeof(double))
        for i in range(self.n):
            v, index, self.weights[i] = &self.loadings[i, 0], &self.index[i, 0], weights[i]
            block = &self.blocks[0, 0, 0] + index[0] * lead
            for a in range(lead):
                for b in range(a + 1):
                    block[a * lead + b] += weights[i] * v[a] * v[b]
            for a in range(lead, q):
                weighted = weights[i] * v[a]
                for b in range(lead):
                    self.coupling[self.links[i, a - lead], b] += weighted * v[b]
                for b in range(lead, a + 1):
                    self.dense[self.cell[min(index[a], index[b])] + max(index[a], index[b])] += weighted * v[b]
        self.log_determinant = 0
        for level in range(self.m):
            self.eliminate(level)
        if self.threads > 1:
            for a in prange(self.threads, num_threads=self.threads, schedule="static"):
                self.subtract_explained(a)
        else:
            self.subtract_explained(0)
        for a in range(self.parts.shape[0] - 1):
            b, side = self.parts[a], self.parts[a + 1] - self.parts[a]
            for e in range(b, b + side):
                self.dense[self.cell[e] + e] += 1
            if not tiled_cholesky(side, &self.dense[self.cell[b] + b], self.threads):
                self.log_determinant = NAN
            for e in range(b, b + side):
                self.log_determinant += 2 * log(self.dense[self.cell[e] + e])

    cdef void eliminate(self, Py_ssize_t level) noexcept nogil:
        """Factor one level's block, and divide its coupling by that."""
        cdef Py_ssize_t a, b, k, lead = self.lead
        cdef double* L = &self.blocks[level, 0, 0]
        cdef double* coupling = &self.coupling[0, 0]
        cdef double pivot
        for a in range(lead):
            for b in range(a):
                L[a * lead + b] = (L[a * lead + b] - inner(b, L + a * lead, L + b * lead)) / L[b * lead + b]
            pivot = 1 + max(L[a * lead + a] - inner(a, L + a * lead, L + a * lead), 0)
            L[a * lead + a] = sqrt(pivot)
            self.log_determinant += log(pivot)
        for k in range(self.reach_starts[level], self.reach_starts[level + 1]):
            solve_block(lead, L, 0, coupling + k * lead)

    cdef void subtract_explained(self, int thread) noexcept nogil:
        """Take what each level explains from the effects that share its rows. Each dense column has one thread."""
        cdef Py_ssize_t level, a, k, other, stop, lead = self.lead
        cdef const double* coupling = &self.coupling[0, 0]
        cdef double* column
        cdef double entry
        for level in range(self.m):
            stop = self.reach_starts[level + 1]
            for k in range(self.reach_starts[level], stop):
                if self.threads > 1 and self.reach[k] // 8 % self.threads != thread:
                    continue
                column = &self.dense[0] + self.cell[self.reach[k]]
                for a in range(lead):
                    entry = coupling[k * lead + a]
                    for other in range(k, stop):
                        column[self.reach[other]] -= entry * coupling[other * lead + a]

    cdef void copy(self, EffectsFactor other) noexcept nogil:
        memcpy(&self.weights[0], &other.weights[0], self.n * sizeof(double))
        memcpy(&self.loadings[0, 0], &other.loadings[0, 0], self.n * self.q * sizeof(double))
        memcpy(&self.blocks[0, 0, 0], &other.blocks[0, 0, 0], self.m * self.lead * self.lead * sizeof(double))
        memcpy(&self.coupling[0, 0], &other.coupling[0, 0], self.reach.shape[0] * self.lead * sizeof(double))
        memcpy(&self.dense[0], &other.dense[0], self.dense.shape[0] * sizeof(double))

    cdef void collect(self, const double* by_row, double* out) noexcept nogil:
        """out = U' by_row"""
        cdef Py_ssize_t i, a, q = self.q
        cdef const Py_ssize_t* index = &self.index[0, 0]
        cdef const double* loadings = &self.loadings[0, 0]
        memset(out, 0, self.size * sizeof(double))
        for i in range(self.n):
            for a in range(i * q, i * q + q):
                out[index[a]] += loadings[a] * by_row[i]

    cdef inline double spread(self, Py_ssize_t row, const double* effects) noexcept nogil:
        """One row of U effects."""
        cdef Py_ssize_t a
        cdef double total = 0
        for a in range(self.q):
            total += self.loadings[row, a] * effects[self.index[row, a]]
        return total

    cdef void divide_dense(self, char transpose, double shift, double* x) noexcept nogil:
        cdef Py_ssize_t part, e, first, side
        cdef double* saved = &self.dense_inverse[0]
        for part in range(self.parts.shape[0] - 1):
            first, side = self.parts[part], self.parts[part + 1] - self.parts[part]
            for e in range(first, first + side * (shift != 0)):
                saved[e - first] = self.dense[self.cell[e] + e]
                self.dense[self.cell[e] + e] += shift
            solve_lower(transpose, side, &self.dense[self.cell[first] + first], side, x + first)
            for e in range(first, first + side * (shift != 0)):
                self.dense[self.cell[e] + e] = saved[e - first]

    cdef void forward(self, double shift, double* x) noexcept nogil:
        """x = (L + shift I)^-1 x"""
        cdef Py_ssize_t level, k, lead = self.lead
        for level in range(self.m):
            solve_block(lead, &self.blocks[level, 0, 0], shift, x + level * lead)
            for k in range(self.reach_starts[level], self.reach_starts[level + 1]):
                x[self.reach[k]] -= inner(lead, &self.coupling[k, 0], x + level * lead)
        self.divide_dense(b"N", shift, x)

    cdef void backward(self, double shift, double* x) noexcept nogil:
        """x = (L + shift I)^-T x"""
        cdef Py_ssize_t level, k, a, lead = self.lead
        self.divide_dense(b"T", shift, x)
        for level in range(self.m):
            for k in range(self.reach_starts[level], self.reach_starts[level + 1]):
                for a in range(lead):
                    x[level * lead + a] -= self.coupling[k, a] * x[self.reach[k]]
            solve_block_transposed(lead, &self.blocks[level, 0, 0], shift, x + level * lead)

    cdef void regress(self, const double* by_row, double* out) noexcept nogil:
        """out = A^-1 U' by_row"""
        self.collect(by_row, out)
        self.forward(0, out)
        self.backward(0, out)

    cdef void apply_inverse(self, const double* x, double* out) noexcept nogil:
        """out = W^-1 x = D (x - U A^-1 U'Dx)"""
        cdef Py_ssize_t i
        for i in range(self.n):
            out[i] = self.weights[i] * x[i]
        self.regress(out, &self.work[0])
        for i in range(self.n):
            out[i] -= self.weights[i] * self.spread(i, &self.work[0])

    cdef void invert(self) noexcept nogil:
        """Find A^-1 wherever L is not zero, and with it the `reactions`: row i of U A^-1, at that row's effects."""
        cdef Py_ssize_t i, a, b, lead = self.lead
        cdef const double* v
        cdef const double* block
        cdef double* reaction
        cdef double entry
        for a in range(self.parts.shape[0] - 1):
            b = self.cell[self.parts[a]] + self.parts[a]
            tiled_inverse(self.parts[a + 1] - self.parts[a], &self.dense[b], &self.dense_inverse[b], self.threads)
        if self.threads > 1:
            for a in prange(self.m, num_threads=self.threads, schedule="static", chunksize=32):
                self.invert_level(a)
        else:
            for a in range(self.m):
                self.invert_level(a)
        for i in range(self.n):
            v, reaction = &self.loadings[i, 0], &self.reactions[i, 0]
            block = &self.block_inverses[0, 0, 0] + self.index[i, 0] * lead
            for a in range(lead):
                reaction[a] = inner(lead, block + a * lead, v)
            for a in range(lead, self.q):
                reaction[a] = 0
                for b in range(lead):
                    entry = self.coupling_inverse[self.links[i, a - lead], b]
                    reaction[a] += entry * v[b]
                    reaction[b] += entry * v[a]
                for b in range(lead, self.q):
                    reaction[a] += self.dense_inverse[self.cell[self.index[i, a]] + self.index[i, b]] * v[b]

    cdef void invert_level(self, Py_ssize_t level) noexcept nogil:
        """With the block B, coupling C and dense inverse T: below it -T C B^-1, and on it B^-T (I + C'TC) B^-1."""
        cdef Py_ssize_t a, b, k, other, lead = self.lead
        cdef Py_ssize_t start = self.reach_starts[level], stop = self.reach_starts[level + 1]
        cdef const double* L = &self.blocks[level, 0, 0]
        cdef const double* coupling = &self.coupling[0, 0]
        cdef const double* column
        cdef double* inverse = &self.block_inverses[level, 0, 0]
        cdef double total
        for a in range(lead):
            for b in range(lead):
                inverse[a * lead + b] = a == b
        for k in range(start, stop):
            column = &self.dense_inverse[0] + self.cell[self.reach[k]]
            for a in range(lead):
                total = 0
                for other in range(start, stop):
                    total += column[self.reach[other]] * coupling[other * lead + a]
                self.coupling_inverse[k, a] = -total
                for b in range(lead):
                    inverse[b * lead + a] += coupling[k * lead + b] * total
            solve_block_transposed(lead, L, 0, &self.coupling_inverse[k, 0])
        for _ in range(2):
            for a in range(lead):
                solve_block_transposed(lead, L, 0, inverse + a * lead)
            for a in range(lead):
                for b in range(a):
                    inverse[a * lead + b], inverse[b * lead + a] = inverse[b * lead + a], inverse[a * lead + b]

    cdef double dense_entry(self, Py_ssize_t e, Py_ssize_t f) noexcept nogil:
        return self.dense_inverse[self.cell[e] + f] if self.part_of[e] == self.part_of[f] else 0

    cdef void contract(self, const double* by_row, const double* effects, double* gradient) noexcept nogil:
        """Add the gradient of by_row' U effects in theta."""
        cdef Py_ssize_t i, a, b
        cdef double total
        for a in range(self.q):
            for b in range(self.q):
                if self.pattern[a, b] >= 0:
                    total = 0
                    for i in range(self.n):
                        total += by_row[i] * self.Z[i, a] * effects[self.index[i, b]]
                    gradient[self.pattern[a, b]] += total

    cdef void add_determinant_gradient(self, double* gradient) noexcept nogil:
        """Add half the gradient of log det A at fixed weights, tr(A^-1 U'D dU). It follows `invert`."""
        cdef Py_ssize_t i, a, b
        cdef double total
        for a in range(self.q):
            for b in range(self.q):
                if self.pattern[a, b] >= 0:
                    total = 0
                    for i in range(self.n):
                        total += self.weights[i] * self.Z[i, a] * self.reactions[i, b]
                    gradient[self.pattern[a, b]] += total
