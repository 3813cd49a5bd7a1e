"""Sets of blocks that share one magnitude, and move outward or inward together."""

import numpy as np


cdef class TiedBlocks:
    """A tie is a linked list of blocks. Along it the penalty has the derivatives `slopes` and `bends`.

    An unpenalized block is a `free` tie, whose magnitude may pass through 0.
    """

    def __init__(self, BlockPenalty blocks):
        self.blocks, self.working = blocks, blocks.working
        self.first, self.last, self.following, self.sizes = np.empty((4, blocks.n_blocks), dtype=np.intp)
        self.slots, self.tie_of = np.empty((2, self.working.matrix.n_columns), dtype=np.intp)
        self.magnitudes, self.slopes, self.bends = np.empty((3, blocks.n_blocks))

    cdef void clear(self) noexcept nogil:
        cdef Py_ssize_t slot
        self.count = 0
        for slot in range(self.working.size):
            self.tie_of[slot] = -1

    cdef Py_ssize_t start(self, Py_ssize_t block) noexcept nogil:
        """A new tie. That of a block at 0 points where the model falls fastest."""
        cdef Py_ssize_t tie = self.count
        cdef double norm
        self.count += 1
        self.first[tie], self.sizes[tie] = block, 0
        self.magnitudes[tie], self.slopes[tie], self.bends[tie] = self.blocks.magnitudes[block], 0, 0
        self.extend(tie, block)
        if self.magnitudes[tie] == 0:
            norm = self.blocks.held_gradient_norm(block)
            if norm == 0:
                self.blocks.local[0] = norm = 1
            self.blocks.over_root(block, True)
            self.blocks.scatter(block, 1 / norm, &self.blocks.direction[0])
        return tie

    cdef void extend(self, Py_ssize_t tie, Py_ssize_t block) noexcept nogil:
        cdef Py_ssize_t a
        if self.sizes[tie] > 0:
            self.following[self.last[tie]] = block
        self.last[tie], self.following[block] = block, -1
        self.sizes[tie] += 1
        for a in range(self.blocks.width(block)):
            self.tie_of[self.blocks.slot(block, a)] = tie

    cdef void absorb(self, Py_ssize_t tie, Py_ssize_t other) noexcept nogil:
        """Append another tie's blocks. `tie_of` is not kept up."""
        self.following[self.last[tie]], self.last[tie] = self.first[other], self.last[other]
        self.sizes[tie] += self.sizes[other]
        self.sizes[other] = 0

    cdef bint is_free(self, Py_ssize_t tie) noexcept nogil:
        return self.blocks.weights[self.first[tie]] == 0

    cdef double probe(self, Py_ssize_t tie, double* outward) noexcept nogil:
        """Return the model's curvature along a tie, and set its negative slope."""
        cdef Py_ssize_t a, block = self.first[tie]
        self.n_slots = 0
        while block >= 0:
            for a in range(self.blocks.width(block)):
                self.slots[self.n_slots] = self.blocks.slot(block, a)
                self.n_slots += 1
            block = self.following[block]
        return self.working.probe(&self.slots[0], self.n_slots, &self.blocks.direction[0], outward)

    cdef void move(self, double magnitude) noexcept nogil:
        """Set the signed magnitude of the tie last probed, and turn it round if that is negative."""
        cdef Py_ssize_t i
        self.working.slide(&self.slots[0], self.n_slots, &self.blocks.direction[0], magnitude)
        if magnitude < 0:
            for i in range(self.n_slots):
                self.blocks.direction[self.slots[i]] *= -1
