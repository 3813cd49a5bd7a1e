"""The driver: minimizes loss + penalty at one level after another, each from the last solution."""

import numpy as np

from hdstats._core.dense import DenseMatrix
from hdstats._core.separable import SeparablePenalty
from hdstats._core.sparse import SparseMatrix
from hdstats._core.sparse_set import SparseWorkingSet
from hdstats._core.stacked import StackedMatrix
from hdstats._core.stacked_set import StackedWorkingSet
from hdstats._core.tall_set import TallWorkingSet

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs
from libc.string cimport memcpy

from hdstats._core.loss cimport Loss
from hdstats._core.matrix cimport Matrix
from hdstats._core.penalty cimport Penalty
from hdstats._core.ranking cimport Ranked, ranked_array, sort
from hdstats._core.screen cimport Screen
from hdstats._core.working_set cimport WorkingSet

cdef enum:
    MAX_STEPS = 800  # quadratic models per level
    MAX_ROUNDS = 200  # rounds of descent per model
    SLOTS_PER_REUSE = 32  # rebuilding a model costs about one step for each so many slots


cdef class Solver:
    """A proximal Newton method on a working set.

    A step minimizes the penalized quadratic model, then lets the loss re-estimate its variance
    parameters. The gradient is always exact, but a large model's Hessian is reused for several steps.
    A step that falls short of its promise is retried with a fresh Hessian, then with a stiffer one.
    """

    cdef WorkingSet working
    cdef Loss loss
    cdef Penalty penalty
    cdef Screen screen
    cdef double[::1] eta, old_beta, old_gradient, last_move
    cdef Ranked[::1] order
    cdef Py_ssize_t age, last_size
    cdef double relaxation, least_damping
    cdef bint screening, reuses_model
    cdef readonly double value, violation
    cdef readonly Py_ssize_t steps

    def __init__(self, Matrix matrix, Loss loss, Penalty penalty, blocks, start, bint is_tall=False):
        """Begin with `blocks` in the working set, and with their columns' coefficients from `start`.

        `is_tall` promises least squares on more rows than columns, with no screening.
        """
        stays_sparse = isinstance(matrix, SparseMatrix) and isinstance(penalty, SeparablePenalty) and loss.diagonal
        kind = SparseWorkingSet if stays_sparse else WorkingSet
        if is_tall and isinstance(matrix, DenseMatrix) and loss.diagonal:
            kind = TallWorkingSet
        self.reuses_model = not isinstance(matrix, StackedMatrix)  # without a Gram matrix a new one costs little
        self.working = (kind if self.reuses_model else StackedWorkingSet)(matrix, loss)
        self.loss, self.penalty = loss, penalty
        penalty.attach(self.working)
        self.screen = Screen(self.working, penalty)
        self.eta, self.order = np.empty(matrix.n_rows), ranked_array(2 * matrix.n_columns)
        self.old_beta, self.old_gradient, self.last_move = np.zeros((3, matrix.n_columns))
        self.admit(blocks)
        cdef Py_ssize_t slot
        for slot in range(self.working.size):
            self.working.beta[slot] = start[self.working.column_at[slot]]
        self.value = self.evaluate()
        self.settle()
        self.refresh(1)

    def admit(self, const Py_ssize_t[::1] blocks):
        cdef Py_ssize_t i
        with nogil:
            self.value = self.evaluate()
            self.working.reserve(self.working.size + blocks.shape[0])
            for i in range(blocks.shape[0]):
                self.screen.suspects[i].index = blocks[i]
            for i in range(blocks.shape[0]):
                self.screen.announce(i, blocks.shape[0])
                if not self.screen.holds(blocks[i]):
                    self.screen.admit(blocks[i])
            self.working.correlate(&self.working.residual[0], &self.working.gradient[0])

    def reevaluate(self):
        """Take in a change that was made to the loss."""
        with nogil:
            self.value = self.evaluate()
            self.settle()
            self.refresh(1)

    def start_screening(self):
        """From now on choose the working set among all blocks, and certify those outside it."""
        self.screening = True

    def gradients(self):
        """The exact gradient norm of every block at the current point."""
        result = np.zeros(self.penalty.n_blocks)
        cdef double[::1] out = result
        with nogil:
            self.value = self.evaluate()
            self.screen.survey(False)
            if self.loss.adaptive:
                self.screen.measure_all()
            self.penalty.gradient_norms(&self.screen.gradient[0], &out[0])
        return result

    def entry_level(self, const double[::1] gradients):
        """The smallest lambda at which these gradient norms leave every penalized block at 0."""
        self.screen.level = self.penalty.entry_level(&gradients[0])
        return self.screen.level

    @property
    def surveyed_gradient(self):
        """The negative gradient over all columns at the last call of `gradients`."""
        return np.array(self.screen.gradient)

    def coefficients(self):
        """The columns with non-zero coefficients in order, and those coefficients."""
        cdef Py_ssize_t slot, i, count = 0
        for slot in range(self.working.size):
            self.order[count] = Ranked(-self.working.column_at[slot], slot)
            count += self.working.beta[slot] != 0
        sort(&self.order[0], count, &self.order[count])
        columns, values = np.empty(count, dtype=np.intp), np.empty(count)
        cdef Py_ssize_t[::1] column_view = columns
        cdef double[::1] value_view = values
        for i in range(count):
            slot = self.order[i].index
            column_view[i], value_view[i] = self.working.column_at[slot], self.working.beta[slot]
        return columns, values

    def unshrunk(self, double tolerance, const double[::1] scales):
        """The columns with non-zero coefficients and no gradient, in order: the penalty does not shrink them."""
        cdef Py_ssize_t slot, column
        found = []
        for slot in range(self.working.size):
            column = self.working.column_at[slot]
            if self.working.beta[slot] != 0 and (
                fabs(self.working.gradient[slot]) <= tolerance * scales[column] + self.working.noise
            ):
                found.append(column)
        return np.array(sorted(found), np.intp)

    def largest_score(self):
        """The largest gradient over all columns, in standard errors."""
        self.value = self.evaluate()
        self.screen.survey(False)
        noise = np.linalg.norm(self.working.residual) / self.working.n
        return np.abs(self.screen.gradient).max() / (noise + self.working.noise + 1e-300)

    @property
    def rounding(self):
        """The size of a gradient that rounding error alone can explain."""
        return self.working.noise

    @property
    def residual_size(self):
        return self.loss.residual_size

    def solve(self, double lam, double tolerance):
        """Return whether `violation`, the worst over all columns, came down to the tolerance."""
        cdef bint converged, recent
        with nogil:
            # An older survey overstates the gradients, and would admit many blocks for nothing.
            recent = self.screen.level == self.penalty.lam or self.loss.adaptive
            self.penalty.lam, self.penalty.cautious = lam, False
            if self.screening and recent:
                self.screen.anticipate()
            converged = self.iterate(tolerance)
            if self.screening and not converged:
                self.screen.admit_violators()
                self.violation = self.penalty.violation()
        return converged

    cdef int iterate(self, double tolerance) except -1 nogil:
        cdef Py_ssize_t step
        self.violation = self.penalty.violation()
        self.least_damping = 1
        for step in range(MAX_STEPS):
            if self.loss.adaptive and not self.penalty.convex and step in (40, 200):
                # Coefficients may leap between two local minima, each undone by the variances that it
                # leads to. Short steps let the variances keep up.
                self.least_damping *= 3
            if not self.step(tolerance, step == 0):
                return False
            self.violation = self.penalty.violation()
            while self.violation <= tolerance:
                if not self.screening or self.screen.admit_violators() == 0:
                    return True
                self.violation = self.penalty.violation()
        return False

    cdef int step(self, double tolerance, bint new_level) except -1 nogil:
        cdef Py_ssize_t size = self.working.size, slot
        cdef bint fixed_model = self.loss.quadratic and not self.loss.adaptive
        cdef double before = self.penalty.value(), penalty_gain, model_gain, value, slack
        cdef double target = tolerance / 2 if fixed_model else max(tolerance / 2, self.violation / 50)
        self.steps += 1
        if self.age * SLOTS_PER_REUSE > size * self.reuses_model or max(self.working.damping, self.least_damping) > 1:
            self.refresh(max(self.least_damping, self.working.damping / 4))
        memcpy(&self.old_beta[0], &self.working.beta[0], size * sizeof(double))
        memcpy(&self.old_gradient[0], &self.working.gradient[0], size * sizeof(double))
        while True:
            self.minimize_model(target, new_level)
            penalty_gain, model_gain = before - self.penalty.value(), 0
            for slot in range(size):
                model_gain += (self.working.beta[slot] - self.old_beta[slot]) * (
                    self.working.gradient[slot] + self.old_gradient[slot]
                ) / 2
            if fixed_model and self.working.has_gram and not self.screening:
                # The model is the loss, and nothing else needs the residual.
                self.value -= model_gain
                self.set_noise()
                return True
            slack = 64 * DBL_EPSILON * (self.loss.value_size + before)
            value = self.evaluate()
            if self.loss.quadratic and self.age == 0 and value < INFINITY:
                break
            if self.value - value + penalty_gain >= 0.1 * max(model_gain + penalty_gain, 0) - slack:
                break
            memcpy(&self.working.beta[0], &self.old_beta[0], size * sizeof(double))
            memcpy(&self.working.gradient[0], &self.old_gradient[0], size * sizeof(double))
            self.evaluate()
            if self.age > 0:
                self.refresh(1)
            elif not (self.penalty.convex or self.penalty.cautious):
                self.penalty.cautious = True
            elif self.working.damping < 1e30:
                self.refresh(4 * self.working.damping)
            else:
                return False
        self.value = value
        self.age += not fixed_model
        if self.loss.adaptive and self.relax(new_level) and not self.evaluate() <= 1.2 * value + slack:
            # Columns that nearly cancel were stretched apart. The variances would follow, and never come back.
            self.relaxation = 1
            for slot in range(size):
                self.working.beta[slot] = self.old_beta[slot] + self.last_move[slot]
            self.evaluate()
        if fixed_model and self.working.has_gram and tolerance > 1e6 * self.working.noise:
            return True  # the model's gradient is the loss's, but for rounding
        return self.settle()

    cdef bint relax(self, bint new_level) noexcept nogil:
        """Rescale the step by Aitken's rule. Return whether that moved the coefficients.

        Coefficients and variances answer each other, so that plain alternation may creep, or swing for ever.
        """
        cdef Py_ssize_t slot, size = self.working.size
        cdef double move, change, beta, overlap = 0, square = 0
        for slot in range(size):
            move = self.working.beta[slot] - self.old_beta[slot]
            change = move - self.last_move[slot]
            overlap, square = overlap - self.last_move[slot] * change, square + change * change
            self.last_move[slot] = move
        if new_level or size != self.last_size:
            self.relaxation, self.last_size = 1, size
            return False
        if overlap > 0:
            self.relaxation = max(self.relaxation * min(overlap / square, 4), 0.02)
        else:  # the moves are growing: hurry past a point that is almost a solution
            self.relaxation = max(self.relaxation * 2, 1)
        self.relaxation = min(self.relaxation, 30 * self.least_damping)
        for slot in range(size):
            beta = self.old_beta[slot] + self.relaxation * self.last_move[slot]
            if beta * self.working.beta[slot] > 0:
                self.working.beta[slot] = beta
        return True

    cdef int minimize_model(self, double target, bint new_level) except -1 nogil:
        cdef double size = self.working.size
        self.working.build_model()
        if new_level:
            self.penalty.predict(target / 2)
        for _ in range(MAX_ROUNDS):
            self.penalty.descend(target / 2)
            self.working.sync_gradient()
            self.working.spend(size * size if self.working.has_gram else self.working.pass_cost())
            self.set_noise()
            if not target < self.penalty.violation() < INFINITY:
                break
        return 0

    cdef void refresh(self, double damping) noexcept nogil:
        self.working.discard_model(damping)
        self.age = 0

    cdef double evaluate(self) noexcept nogil:
        self.working.combine(&self.working.beta[0], &self.eta[0])
        return self.loss.evaluate(&self.eta[0], &self.working.residual[0])

    cdef int settle(self) except -1 nogil:
        """Update all that depends on the coefficients. False if the variances have no estimate."""
        cdef Py_ssize_t slot, column, block
        cdef bint estimated = True
        if self.loss.adaptive:
            estimated = self.loss.adapt(&self.eta[0])
            for slot in range(self.working.size):
                column = self.working.column_at[slot]
                block = self.penalty.block_of[column]
                if column == self.penalty.members[self.penalty.starts[block]]:
                    self.penalty.measure(block)
            if self.penalty.realign():
                self.working.combine(&self.working.beta[0], &self.eta[0])
            self.value = self.loss.evaluate(&self.eta[0], &self.working.residual[0])
        self.working.correlate(&self.working.residual[0], &self.working.gradient[0])
        self.set_noise()
        self.working.spend(50.0 * self.working.n + 4 * self.working.pass_cost())
        return estimated

    cdef void set_noise(self) noexcept nogil:
        cdef double curvature, size = self.loss.residual_size
        cdef Py_ssize_t slot
        for slot in range(self.working.size):
            curvature = 1 if self.loss.quadratic else self.working.diagonal[slot] / self.working.damping
            size += fabs(self.working.beta[slot]) * curvature
        self.working.noise = 16 * DBL_EPSILON * size
