"""What the solver needs of a penalty."""

import numpy as np

from libc.math cimport INFINITY


cdef class Penalty:
    """A penalty at level `lam` on blocks of columns, which enter the working set together.

    Block b holds the columns members[starts[b]:starts[b + 1]], and is unpenalized if its weight is 0.
    Its `gain` bounds its `gradient_norm` on a residual of root mean square 1. A `cautious` non-convex penalty
    does not jump between local minima, because the quadratic model has proved wrong that far away.
    """

    @property
    def block_weights(self):
        """The weights themselves, which may be lowered to 0 and restored between solves."""
        return self.weights.base

    @property
    def block_gains(self):
        return np.array(self.gains)

    def blocks_of(self, columns):
        return np.asarray(self.block_of)[columns]

    cdef int attach(self, WorkingSet working) except -1:
        self.working = working
        return 0

    cdef void measure(self, Py_ssize_t block) noexcept nogil:
        """Bring a block of the working set up to date with the loss's metric."""

    cdef double gradient_norm(self, Py_ssize_t block, const double* gradient) noexcept nogil:
        """The size of a block's part of a gradient (by column), on the penalty's scale."""
        return 0

    cdef void gradient_norms(self, const double* gradient, double* out) noexcept nogil:
        cdef Py_ssize_t block
        for block in range(self.n_blocks):
            out[block] = self.gradient_norm(block, gradient)

    def sensitivities(self):
        """Times a block's gain, a bound on the norm of a gradient whose entries are at most 1."""
        return np.ones(self.n_blocks)

    cdef double least_threshold(self) noexcept nogil:
        """A lower bound on that of every penalized block."""
        return 0

    cdef double column_threshold(self) noexcept nogil:
        """The same if every block is one column, else 0."""
        return 0

    cdef double threshold(self, Py_ssize_t block) noexcept nogil:
        """The gradient norm up to which a block stays at 0."""
        return 0

    cdef void rank_gradients(self, const double* gradients) noexcept nogil:
        """Set thresholds that depend on bounds on all blocks' gradient norms. A non-zero block's is infinite."""

    cdef double entry_level(self, const double* gradients) noexcept nogil:
        """The smallest lambda at which these gradient norms leave every penalized block at 0."""
        cdef Py_ssize_t block, strongest = 0
        cdef double low, high = 0
        for block in range(self.n_blocks):
            strongest = block if gradients[block] > gradients[strongest] else strongest
        for block in range(-1, self.n_blocks):  # the strongest goes first, and seldom leaves the others anything to do
            block, self.lam = block if block >= 0 else strongest, high
            if self.weights[block] == 0 or gradients[block] == 0 or gradients[block] <= self.threshold(block):
                continue
            low, high = high, max(high, gradients[block])
            self.lam = high
            while gradients[block] > self.threshold(block) and high < INFINITY:
                low, high = high, 2 * high
                self.lam = high
            while low < low + (high - low) / 2 < high:
                self.lam = low + (high - low) / 2
                if gradients[block] > self.threshold(block):
                    low = self.lam
                else:
                    high = self.lam
        return high

    cdef bint realign(self) noexcept nogil:
        """Restore ties that a change of metric broke. Return whether coefficients moved."""
        return False

    cdef double value(self) noexcept nogil:
        return 0

    cdef double violation(self) noexcept nogil:
        """The worst breach of the optimality conditions in the working set, beyond rounding error."""
        return 0

    cdef int predict(self, double negligible) except -1 nogil:
        """Follow the solution to a new level without changing its support, if that is cheap."""
        return 0

    cdef int descend(self, double negligible) except -1 nogil:
        """One round of descent on the quadratic model. A negligible violation does not free a zero."""
        return 0
