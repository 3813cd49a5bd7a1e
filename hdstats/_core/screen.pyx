"""Decides which blocks belong in the working set, and proves that the others are rightly 0."""

import numpy as np

from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy

from hdstats._core.kernels cimport next_above
from hdstats._core.ranking cimport Ranked, ranked_array, sort

# Predicted gradient norms, as fractions of the threshold, at which a block joins and leaves the working set.
cdef double JOINS = 0.95, LEAVES = 0.85
cdef double HARMLESS = 0.8  # and below which a gradient need not be known well
cdef Py_ssize_t BATCH = 1024


cdef class Screen:
    """Keeps the last two surveys: the gradient over all columns, at the levels `level` and `earlier_level`.
    The last is off by at most `error` in each column.

    A mixed model's metric moves on after a block is measured. A block's `trust` is a lower bound on
    the ratio of the present metric to that one, so it need only be measured again when that matters.
    """

    def __init__(self, WorkingSet working, Penalty penalty):
        self.working, self.penalty = working, penalty
        self.gradient, self.earlier_gradient, self.scratch = np.zeros((3, working.matrix.n_columns))
        self.residual, self.trust = np.zeros(working.n), np.ones(penalty.n_blocks)
        self.suspects, self.spare = ranked_array(penalty.n_blocks), ranked_array(penalty.n_blocks)
        self.bounds = np.empty(penalty.n_blocks)
        self.wanted, self.sensitivities = np.empty(working.matrix.n_columns, dtype=np.intp), penalty.sensitivities()

    cdef bint holds(self, Py_ssize_t block) noexcept nogil:
        return self.working.slot_of[self.penalty.members[self.penalty.starts[block]]] >= 0

    cdef int admit(self, Py_ssize_t block) except -1 nogil:
        cdef Py_ssize_t i
        for i in range(self.penalty.starts[block], self.penalty.starts[block + 1]):
            self.working.add(self.penalty.members[i])
        if self.working.loss.adaptive:
            self.penalty.measure(block)
            self.trust[block] = 1
        return 0

    cdef void dismiss(self, Py_ssize_t block) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.penalty.starts[block + 1] - 1, self.penalty.starts[block] - 1, -1):
            self.working.remove(self.penalty.members[i])

    cdef bint is_zero(self, Py_ssize_t block) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.penalty.starts[block], self.penalty.starts[block + 1]):
            if self.working.beta[self.working.slot_of[self.penalty.members[i]]] != 0:
                return False
        return True

    cdef double exact_gradient_norm(self, Py_ssize_t block) noexcept nogil:
        """The gradient norm of a block of the working set."""
        cdef Py_ssize_t i, column
        for i in range(self.penalty.starts[block], self.penalty.starts[block + 1]):
            column = self.penalty.members[i]
            self.scratch[column] = self.working.gradient[self.working.slot_of[column]]
        return self.penalty.gradient_norm(block, &self.scratch[0])

    cdef void rank(self, bint exact) noexcept nogil:
        """Show the penalty the `bounds`: infinite for non-zero blocks and, if asked, exact for held ones."""
        cdef Py_ssize_t slot, column, block
        for slot in range(self.working.size):
            column = self.working.column_at[slot]
            block = self.penalty.block_of[column]
            if column != self.penalty.members[self.penalty.starts[block]]:
                continue
            if not self.is_zero(block):
                self.bounds[block] = INFINITY
            elif exact:
                self.bounds[block] = self.exact_gradient_norm(block)
        self.penalty.rank_gradients(&self.bounds[0])

    cdef int announce(self, Py_ssize_t position, Py_ssize_t count) except -1 nogil:
        """Call this before admitting each of so many suspects: a remote matrix sends them in batches."""
        cdef Py_ssize_t i, k, block, columns = 0
        if not self.working.matrix.remote or position % BATCH:
            return 0
        for i in range(position, min(position + BATCH, count)):
            block = self.suspects[i].index
            for k in range(self.penalty.starts[block], self.penalty.starts[block + 1]):
                self.wanted[columns] = self.penalty.members[k]
                columns += 1
        return self.working.matrix.prefetch(&self.wanted[0], columns)

    cdef int measure_all(self) except -1 nogil:
        cdef Py_ssize_t i, block, count = 0
        self.working.loss.metric_retained()
        for block in range(self.penalty.n_blocks):
            self.suspects[count].index = block
            count += self.penalty.gains[block] > 0 and not self.holds(block)
        for i in range(count):
            self.announce(i, count)
            self.admit(self.suspects[i].index)
            self.dismiss(self.suspects[i].index)
        return 0

    cdef int survey(self, bint roughly) except -1 nogil:
        """One pass over the whole matrix."""
        if self.level != self.penalty.lam:
            memcpy(&self.earlier_gradient[0], &self.gradient[0], self.gradient.shape[0] * sizeof(double))
            self.earlier_level, self.level = self.level, self.penalty.lam
        memcpy(&self.residual[0], &self.working.residual[0], self.working.n * sizeof(double))
        self.error = 0
        if roughly:
            self.error = self.working.matrix.correlate_roughly(
                &self.residual[0], &self.penalty.gains[0], HARMLESS * self.penalty.column_threshold(), &self.gradient[0]
            )
        else:
            self.working.matrix.correlate(&self.residual[0], &self.gradient[0])
        return self.working.spend(<double>self.working.n * self.gradient.shape[0])

    cdef Py_ssize_t list_above(self, double fraction) noexcept nogil:
        """List as suspects the blocks outside whose `bounds` exceed this fraction of their threshold."""
        cdef Py_ssize_t count = 0, n_blocks = self.penalty.n_blocks
        cdef const double* bounds = &self.bounds[0]
        cdef double threshold, least = fraction * self.penalty.least_threshold()
        cdef Py_ssize_t block = next_above(0, n_blocks, bounds, least)
        while block < n_blocks:
            if not self.holds(block) and self.penalty.gains[block] > 0:
                threshold = self.penalty.threshold(block)
                self.suspects[count] = Ranked(bounds[block] / threshold, block)
                count += bounds[block] > fraction * threshold
            block = next_above(block + 1, n_blocks, bounds, least)
        return count

    cdef int anticipate(self) except -1 nogil:
        """Guess the working set for a new level. The lasso's gradient is piecewise linear in lambda."""
        cdef Py_ssize_t j, block, count, slot = self.working.size
        cdef const double* last = &self.gradient[0]
        cdef const double* earlier = &self.earlier_gradient[0]
        cdef double* guess = &self.scratch[0]
        cdef double reach = 0
        # In least squares a non-convex penalty jumps between local minima, and its last move says little of the next.
        cdef bint jumps = self.working.loss.quadratic and not (self.working.loss.adaptive or self.penalty.convex)
        if not jumps and self.earlier_level > self.level > self.penalty.lam:
            reach = min((self.level - self.penalty.lam) / (self.earlier_level - self.level), 2)
        for j in range(self.gradient.shape[0]):
            guess[j] = last[j] + reach * (last[j] - earlier[j])
        self.penalty.gradient_norms(guess, &self.bounds[0])
        self.rank(False)
        while slot > 0:
            block = self.penalty.block_of[self.working.column_at[slot - 1]]
            if self.bounds[block] < LEAVES * self.penalty.threshold(block):
                self.dismiss(block)
            slot = min(slot - 1, self.working.size)
        count = self.list_above(JOINS)
        sort(&self.suspects[0], count, &self.spare[0])
        count = min(count, 8 + self.working.size // 2)
        for j in range(count):
            self.announce(j, count)
            self.admit(self.suspects[j].index)
        return 0

    cdef double drift(self, double* multiple) noexcept nogil:
        """Write the residual as a multiple of the survey's plus a rest, and return the rest's root mean square."""
        cdef Py_ssize_t i, n = self.working.n
        cdef const double* now = &self.working.residual[0]
        cdef const double* weights = &self.working.loss.weights[0]
        cdef double overlap = 0, square = 0, rest = 0
        for i in range(n):
            overlap += now[i] * self.residual[i] / weights[i]
            square += self.residual[i] * self.residual[i] / weights[i]
        multiple[0] = overlap / square if square > 0 else 0
        for i in range(n):
            rest += (now[i] - multiple[0] * self.residual[i]) ** 2 / weights[i]
        return sqrt(rest / n) - self.working.noise

    cdef Py_ssize_t list_suspects(self) noexcept nogil:
        """List the blocks outside that may violate their condition, going by the last survey.

        With u = a u_survey + e, each column has |x'u| <= |a| |x'u_survey| + |x| |e|.
        """
        cdef Py_ssize_t block
        cdef double* bounds = &self.bounds[0]
        cdef const double* gains = &self.penalty.gains[0]
        cdef const double* sensitivities = &self.sensitivities[0]
        cdef double error, multiple, slack = self.drift(&multiple)
        multiple, error = fabs(multiple), fabs(multiple) * self.error
        self.penalty.gradient_norms(&self.gradient[0], bounds)
        for block in range(self.penalty.n_blocks):
            bounds[block] = multiple * bounds[block] + gains[block] * (slack + error * sensitivities[block])
        if self.working.loss.adaptive:
            for block in range(self.penalty.n_blocks):
                bounds[block] /= sqrt(self.trust[block])
        self.rank(True)
        return self.list_above(1)

    cdef Py_ssize_t admit_violators(self) except -1 nogil:
        """Admit the worst violators and return their number. 0 certifies every block outside."""
        cdef Py_ssize_t block, i, count, admitted = 0, most = 16 + self.working.size
        cdef double retained = self.working.loss.metric_retained()
        if retained < 1:
            for block in range(self.penalty.n_blocks):
                self.trust[block] = 1 if self.holds(block) else max(self.trust[block] * retained, 1e-100)
        count = self.list_suspects()
        if count * self.working.matrix.fetch_cost > self.penalty.n_blocks:
            self.survey(True)
            count = self.list_suspects()
        sort(&self.suspects[0], count, &self.spare[0])
        for i in range(count):
            block = self.suspects[i].index
            self.announce(i, count)
            self.admit(block)
            if self.exact_gradient_norm(block) <= self.penalty.threshold(block):
                self.dismiss(block)
                continue
            admitted += 1
            if admitted == most:
                break
        return admitted
