"""The geometry of penalties on the norms of blocks of coefficients."""

import numpy as np

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, sqrt
from libc.string cimport memset

from hdstats._core.blas cimport dot
from hdstats._core.small cimport inner
from hdstats._core.working_set cimport WorkingSet

cdef extern from "triangles.h" nogil:
    void times_triangle(Py_ssize_t width, const double* L, bint transposed, double* x)
    void over_triangle(Py_ssize_t width, const double* L, bint transposed, double* x)
    double solved_length(
        Py_ssize_t width, const double* L, const double* values, const Py_ssize_t* members, double* out
    )
    double short_length(Py_ssize_t width, const double* x)


cdef class BlockPenalty(Penalty):
    """A block's magnitude is |L' beta|, and its gradient norm |L^-1 gradient|, for its lower triangular root L.

    Roots are stored by rows. If they follow the metric, L L' is stretch^2 X'AX/n on the block's columns.
    After `take_stock`, beta = magnitude * direction in every non-zero block that is `held`.
    The small steps work in place on `local`, one block's part of a vector.
    """

    def __init__(self, layout, weights, stretches, bint follows_metric):
        self.starts, self.members, self.block_of = layout.starts, layout.members, layout.block_of
        self.n_blocks, self.weights, self.stretches = len(weights), weights, stretches
        widths = np.diff(layout.starts)
        self.root_starts = np.append(0, np.cumsum(widths**2))
        self.first_roots, self.first_gains = layout.roots * np.repeat(stretches, widths**2), layout.gains / stretches
        self.roots, self.gains = np.array(self.first_roots), np.array(self.first_gains)
        self.follows_metric = follows_metric
        self.magnitudes = np.zeros(self.n_blocks)
        self.direction, self.spare, self.earlier = np.zeros((3, len(layout.members)))
        self.trial, self.change, self.image = np.zeros((3, len(layout.members)))
        self.local, self.held = np.empty(widths.max()), np.empty(self.n_blocks, dtype=np.intp)

    cdef int attach(self, WorkingSet working) except -1:
        # Without a factor to keep up, a Gram matrix pays only while it is smaller than the columns.
        self.working, working.gram_limit = working, max(200, working.n)
        return 0

    cdef Py_ssize_t width(self, Py_ssize_t block) noexcept nogil:
        return self.starts[block + 1] - self.starts[block]

    cdef Py_ssize_t slot(self, Py_ssize_t block, Py_ssize_t member) noexcept nogil:
        return self.working.slot_of[self.members[self.starts[block] + member]]

    cdef void gather(self, Py_ssize_t block, const double* by_slot) noexcept nogil:
        cdef Py_ssize_t a, start = self.starts[block]
        for a in range(self.starts[block + 1] - start):
            self.local[a] = by_slot[self.working.slot_of[self.members[start + a]]]

    cdef void scatter(self, Py_ssize_t block, double factor, double* by_slot) noexcept nogil:
        cdef Py_ssize_t a, start = self.starts[block]
        for a in range(self.starts[block + 1] - start):
            by_slot[self.working.slot_of[self.members[start + a]]] = factor * self.local[a]

    cdef double length(self, Py_ssize_t block) noexcept nogil:
        return short_length(self.starts[block + 1] - self.starts[block], &self.local[0])

    cdef double along(self, Py_ssize_t block, const double* by_slot) noexcept nogil:
        """The product of a vector with the block's direction."""
        cdef Py_ssize_t a, slot
        cdef double total = 0
        for a in range(self.starts[block], self.starts[block + 1]):
            slot = self.working.slot_of[self.members[a]]
            total += by_slot[slot] * self.direction[slot]
        return total

    cdef void times_root(self, Py_ssize_t block, bint transposed) noexcept nogil:
        cdef Py_ssize_t k = self.starts[block + 1] - self.starts[block]
        times_triangle(k, &self.roots[self.root_starts[block]], transposed, &self.local[0])

    cdef void over_root(self, Py_ssize_t block, bint transposed) noexcept nogil:
        cdef Py_ssize_t k = self.starts[block + 1] - self.starts[block]
        over_triangle(k, &self.roots[self.root_starts[block]], transposed, &self.local[0])

    cdef void measure(self, Py_ssize_t block) noexcept nogil:
        if not self.follows_metric:
            return
        cdef Py_ssize_t a, b, k = self.width(block), n = self.working.n
        cdef double* L = &self.roots[self.root_starts[block]]
        cdef const double* first = &self.first_roots[self.root_starts[block]]
        cdef double* curved = &self.working.curved[0]
        cdef double entry, growth = 0, factor = self.stretches[block] * self.stretches[block] / n
        for a in range(k):
            self.working.loss.apply_metric(&self.working.columns[0, self.slot(block, a)], curved)
            for b in range(a + 1):
                entry = factor * dot(n, &self.working.columns[0, self.slot(block, b)], curved)
                entry -= inner(b, L + a * k, L + b * k)
                L[a * k + b] = entry / L[b * k + b] if b < a else sqrt(max(entry, 1e-16 * first[a * k + a] ** 2))
        for b in range(k):  # the Frobenius norm of L^-1 L_first bounds how much any gradient norm has grown
            for a in range(k):
                self.local[a] = first[a * k + b]
            self.over_root(block, False)
            growth += inner(k, &self.local[0], &self.local[0])
        self.gains[block] = self.first_gains[block] * sqrt(growth)

    cdef double gradient_norm(self, Py_ssize_t block, const double* gradient) noexcept nogil:
        cdef Py_ssize_t start = self.starts[block], k = self.starts[block + 1] - start
        if self.gains[block] == 0:
            return 0
        if k == 1:
            return abs(gradient[self.members[start]]) / self.roots[self.root_starts[block]]
        return solved_length(k, &self.roots[self.root_starts[block]], gradient, &self.members[start], &self.local[0])

    cdef void gradient_norms(self, const double* gradient, double* out) noexcept nogil:
        cdef Py_ssize_t block
        if self.n_blocks < self.members.shape[0]:
            Penalty.gradient_norms(self, gradient, out)
            return
        for block in range(self.n_blocks):  # a single column's gain is 1 / L
            out[block] = abs(gradient[self.members[block]]) * self.gains[block]

    def sensitivities(self):
        """The sum of the lengths of L^-1's columns."""
        result = np.zeros(self.n_blocks)
        cdef double[::1] out = result
        cdef Py_ssize_t a, b, block
        for block in range(self.n_blocks):
            for b in range(self.width(block) if self.gains[block] > 0 else 0):
                for a in range(self.width(block)):
                    self.local[a] = a == b
                self.over_root(block, False)
                out[block] += self.length(block) / self.gains[block]
        return result

    cdef double magnitude_of(self, Py_ssize_t block, const double* beta) noexcept nogil:
        if self.width(block) == 1:
            return abs(beta[self.slot(block, 0)]) * self.roots[self.root_starts[block]]
        self.gather(block, beta)
        self.times_root(block, True)
        return self.length(block)

    cdef double value_on(self, const double* beta) noexcept nogil:
        """The penalty at other coefficients of the blocks last listed."""
        return 0

    cdef double value(self) noexcept nogil:
        self.take_stock()
        return self.value_on(&self.working.beta[0])

    cdef void take_stock(self) noexcept nogil:
        """List the working set's blocks, with their magnitudes and directions."""
        cdef Py_ssize_t slot, column, block
        cdef double magnitude
        self.n_held = 0
        for slot in range(self.working.size):
            column = self.working.column_at[slot]
            block = self.block_of[column]
            if column != self.members[self.starts[block]]:
                continue
            self.held[self.n_held] = block
            self.n_held += 1
            self.magnitudes[block] = magnitude = self.magnitude_of(block, &self.working.beta[0])
            self.gather(block, &self.working.beta[0])
            self.scatter(block, 1 / magnitude if magnitude > 0 else 0, &self.direction[0])

    cdef int try_move(self, const double* beta, double penalty_before) except -1 nogil:
        """Move to other coefficients, if the model says that they are no worse."""
        cdef Py_ssize_t slot, size = self.working.size
        cdef double gain = penalty_before - self.value_on(beta)
        for slot in range(size):
            self.change[slot] = beta[slot] - self.working.beta[slot]
        self.working.multiply_roughly(&self.change[0], &self.image[0])
        for slot in range(size):
            gain += self.change[slot] * (self.working.gradient[slot] - self.image[slot] / 2)
        if not gain >= -64 * DBL_EPSILON * penalty_before:
            return False
        self.working.accept(beta, &self.image[0])
        return True

    cdef int extrapolate(self) except -1 nogil:
        """Continue the line through the last two solutions. A block that it takes through 0 stops there."""
        cdef Py_ssize_t i, slot, block
        cdef double beta, reach = 0, before = self.value()
        if self.lam == self.last_lam:
            return 0
        if self.earlier_lam > self.last_lam > self.lam:
            reach = min((self.last_lam - self.lam) / (self.earlier_lam - self.last_lam), 2)
        for slot in range(self.working.size):
            beta = self.working.beta[slot]
            self.trial[slot] = beta + reach * (beta - self.earlier[self.working.column_at[slot]]) if beta != 0 else 0
        memset(&self.earlier[0], 0, self.earlier.shape[0] * sizeof(double))
        for slot in range(self.working.size):
            self.earlier[self.working.column_at[slot]] = self.working.beta[slot]
        self.earlier_lam, self.last_lam = self.last_lam, self.lam
        for i in range(self.n_held):
            block = self.held[i]
            if self.weights[block] > 0 and self.along(block, &self.trial[0]) < 0:
                self.gather(block, &self.trial[0])
                self.scatter(block, 0, &self.trial[0])
        if reach > 0:
            self.try_move(&self.trial[0], before)
        return 0

    cdef double held_gradient_norm(self, Py_ssize_t block) noexcept nogil:
        """The gradient norm of a block of the working set. L^-1 gradient is left in `local`."""
        self.gather(block, &self.working.gradient[0])
        self.over_root(block, False)
        return self.length(block)

    cdef void drop_outward(self, Py_ssize_t block, double* gradient) noexcept nogil:
        """Leave only the part of a gradient that would turn a non-zero block."""
        cdef Py_ssize_t a
        cdef double outward = self.along(block, gradient)
        self.gather(block, &self.direction[0])
        self.times_root(block, True)
        self.times_root(block, False)
        for a in range(self.width(block)):
            gradient[self.slot(block, a)] -= outward * self.local[a]

    cdef double sideways_gradient(self, Py_ssize_t block) noexcept nogil:
        if self.width(block) == 1:
            return 0
        self.gather(block, &self.working.gradient[0])
        self.scatter(block, 1, &self.spare[0])
        self.drop_outward(block, &self.spare[0])
        self.gather(block, &self.spare[0])
        self.over_root(block, False)
        return self.length(block)

    cdef double beyond_rounding(self, Py_ssize_t block, double breach) noexcept nogil:
        """A breach of a block's condition, in the units of a standardized gradient."""
        if breach != breach:
            return INFINITY
        cdef Py_ssize_t a, k = self.width(block)
        cdef double noise = 0
        for a in range(k):
            noise += self.working.noise / self.roots[self.root_starts[block] + a * k + a]
        return (breach - noise) * self.stretches[block]
