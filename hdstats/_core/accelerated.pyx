"""Accelerated proximal gradient steps on the working set's model, under a sorted-L1 penalty."""

import numpy as np

from libc.math cimport fabs, sqrt
from libc.string cimport memcpy

from hdstats._core.blas cimport dot
from hdstats._core.ranking cimport Ranked, ranked_array
from hdstats._core.sorted_l1 cimport pool_excess


cdef class AcceleratedDescent:
    """FISTA with restarts and an adapted step 1 / `stiffness`, on each block's u = L' beta.

    Vectors are by slot. A slot's `owner` is the place of its block among those held. Single columns
    are scaled all at once, and only the `wide` blocks one by one.
    """

    def __init__(self, BlockPenalty blocks, sequence):
        cdef Py_ssize_t p = blocks.working.matrix.n_columns
        self.blocks, self.working, self.sequence, self.stiffness = blocks, blocks.working, sequence, 1
        self.order, self.pools = ranked_array(blocks.n_blocks), ranked_array(blocks.n_blocks)
        self.owner, self.wide = np.empty((2, p), dtype=np.intp)
        self.scales, self.lengths, self.point, self.gradient, self.ahead = np.empty((5, p))
        self.gradient_ahead, self.landing, self.move, self.change, self.image = np.empty((5, p))

    cdef void prepare(self) noexcept nogil:
        cdef Py_ssize_t i, a, slot, block
        self.n_penalized = self.n_wide = 0
        for i in range(self.blocks.n_held):
            block = self.blocks.held[i]
            self.blocks.gather(block, &self.working.beta[0])
            self.blocks.times_root(block, True)
            self.blocks.scatter(block, 1, &self.point[0])
            for a in range(self.blocks.width(block)):
                slot = self.blocks.slot(block, a)
                self.owner[slot], self.scales[slot] = i, 1 / self.blocks.roots[self.blocks.root_starts[block]]
            self.order[self.n_penalized], self.wide[self.n_wide] = Ranked(0, i), block
            self.n_penalized += self.blocks.weights[block] > 0
            self.n_wide += self.blocks.width(block) > 1
        self.divide(&self.working.gradient[0], False, &self.gradient[0])
        memcpy(&self.ahead[0], &self.point[0], self.working.size * sizeof(double))
        memcpy(&self.gradient_ahead[0], &self.gradient[0], self.working.size * sizeof(double))

    cdef void divide(self, const double* vector, bint transposed, double* out) noexcept nogil:
        """out = L^-1 vector, which takes a gradient to u; or L'^-1 vector, which takes u to beta."""
        cdef Py_ssize_t i
        cdef const double* scales = &self.scales[0]
        for i in range(self.working.size):
            out[i] = vector[i] * scales[i]
        for i in range(self.n_wide):
            self.blocks.gather(self.wide[i], vector)
            self.blocks.over_root(self.wide[i], transposed)
            self.blocks.scatter(self.wide[i], 1, out)

    cdef void proximal_step(self) noexcept nogil:
        """From `ahead` to `landing`. The order of the last step is a good start for the sort."""
        cdef Py_ssize_t i, slot, size = self.working.size
        cdef const Py_ssize_t* owner = &self.owner[0]
        cdef double* lengths = &self.lengths[0]
        cdef double* factors = &self.image[0]
        cdef double* landing = &self.landing[0]
        cdef Ranked* order = &self.order[0]
        cdef double step = 1 / self.stiffness
        for i in range(self.blocks.n_held):
            lengths[i], factors[i] = 0, 1
        for slot in range(size):
            landing[slot] = self.ahead[slot] + step * self.gradient_ahead[slot]
            lengths[owner[slot]] += landing[slot] * landing[slot]
        for i in range(self.blocks.n_held):
            lengths[i] = sqrt(lengths[i])
        for i in range(self.n_penalized):
            order[i].key = lengths[order[i].index]
        pool_excess(order, self.n_penalized, &self.sequence[0], self.blocks.lam * step, &self.pools[0])
        for i in range(self.n_penalized):
            factors[order[i].index] = order[i].key / lengths[order[i].index] if order[i].key > 0 else 0
        for slot in range(size):
            landing[slot] *= factors[owner[slot]]
            self.move[slot] = landing[slot] - self.ahead[slot]

    cdef int run(self, Py_ssize_t steps, double negligible) except -1 nogil:
        """Return whether the steps became negligible before they ran out."""
        cdef Py_ssize_t slot, size = self.working.size, age = 0
        cdef double square, curvature, momentum, largest, entry, agreement, before = self.blocks.value()
        cdef bint settled = False
        self.prepare()
        while steps > 0 and not settled:
            self.proximal_step()
            square = dot(size, &self.move[0], &self.move[0])
            if not square > 0:
                break
            self.divide(&self.move[0], True, &self.change[0])
            self.working.multiply_roughly(&self.change[0], &self.image[0])
            curvature = dot(size, &self.change[0], &self.image[0]) / square
            if curvature > 1.1 * self.stiffness:
                self.stiffness = 1.2 * curvature
                continue
            self.divide(&self.image[0], False, &self.change[0])
            largest = agreement = 0
            for slot in range(size):
                agreement += self.move[slot] * (self.landing[slot] - self.point[slot])
                # This much of the new gradient is not in the subdifferential.
                entry = fabs(self.stiffness * self.move[slot] - self.change[slot])
                largest = max(largest, entry * self.blocks.stretches[self.blocks.held[self.owner[slot]]])
            age = age + 1 if agreement > 0 else 0
            momentum = age / (age + 3.0)
            for slot in range(size):
                entry = self.gradient_ahead[slot] - self.change[slot]
                self.ahead[slot] = self.landing[slot] + momentum * (self.landing[slot] - self.point[slot])
                self.gradient_ahead[slot] = entry + momentum * (entry - self.gradient[slot])
                self.point[slot], self.gradient[slot] = self.landing[slot], entry
            self.stiffness = max(0.95 * self.stiffness, curvature)
            steps, settled = steps - 1, largest <= 1.8 * negligible
        self.divide(&self.point[0], True, &self.landing[0])
        return self.blocks.try_move(&self.landing[0], before) and settled
