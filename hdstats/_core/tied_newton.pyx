"""Newton's method for block penalties, with the zeros and the ties held as they are."""

import numpy as np

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy, memset

from hdstats._core.blas cimport axpy, cholesky, dot, gemm, solve_lower
from hdstats._core.working_set cimport PANEL

cdef enum:
    MAX_ITERATIONS = 200
    LARGEST_DIRECT = 1000  # slots


cdef class TiedNewton:
    """The unknowns are each tie's change of magnitude, and then, by slot, each block's sideways move.

    The first are ill-conditioned, and get a Cholesky factor. The second are held stiffly, by the `tension`
    gradient / magnitude of a norm, and are left to conjugate gradients. Single columns have none.

    A class that is nearly separated from the others leaves some sideways moves almost free. So a small working set
    that keeps no Gram matrix gets a direct solution, once the iterations have cost about as much.
    """

    def __init__(self, TiedBlocks ties):
        cdef Py_ssize_t p = ties.working.matrix.n_columns
        self.ties, self.blocks, self.working = ties, ties.blocks, ties.working
        self.factor, self.images = np.empty((1, 1), order="F"), np.empty((self.working.n, 1), order="F")
        self.step, self.remainder, self.search, self.product = np.zeros((4, 2 * p))
        self.curvatures, self.tensions, self.change, self.image = np.zeros((4, p))

    cdef int improve(self, double negligible) except -1 nogil:
        """Take the longest step that lowers the objective. A magnitude that would pass 0 stays there."""
        cdef Py_ssize_t tie
        cdef double before, fraction = 1, first_zero = 1
        # Many wide blocks are as ill-conditioned sideways as outward, so that a factor would not repay its cost.
        self.factored = self.working.has_gram or self.working.size < 3 * self.ties.count or self.ties.count < 50
        if self.ties.count == 0 or (self.factored and not self.factorize()):
            return 0
        if not self.factored:
            self.take_diagonal()
        self.solve(negligible)
        for tie in range(self.ties.count):
            if not self.ties.is_free(tie) and self.step[tie] < 0:
                first_zero = min(first_zero, -self.ties.magnitudes[tie] / self.step[tie] * (1 + 4 * DBL_EPSILON))
        before = self.blocks.value_on(&self.working.beta[0])
        for _ in range(12):
            if self.attempt(fraction, before):
                break
            if fraction > first_zero and (fraction < 3 * first_zero or fraction < 0.02):
                fraction = first_zero
            else:
                fraction /= 3
        return 0

    cdef void take_diagonal(self) noexcept nogil:
        """Estimate each tie's curvature as if its blocks were orthonormal, less what others can take over."""
        cdef Py_ssize_t tie, slot, block
        cdef double squares
        for tie in range(self.ties.count):
            block, self.ties.bends[tie] = self.ties.first[tie], max(self.ties.bends[tie], 0)
            squares = self.blocks.roots[self.blocks.root_starts[block]] ** 2
            slot = self.blocks.slot(block, 0)
            self.curvatures[tie] = 0.3 * self.working.diagonal[slot] / squares + 1e-300

    cdef int factorize(self) except -1 nogil:
        """If the Hessian of the magnitudes is not definite, the penalty's concavity is left out."""
        cdef Py_ssize_t tie, count = self.ties.count
        cdef double ridge = 0
        if count > self.factor.shape[1] or (not self.working.has_gram and count > self.images.shape[1]):
            grow(self, count + count // 4)
        while ridge < 1:
            self.reduce_hessian()
            for tie in range(count):
                if ridge > 0:
                    self.ties.bends[tie] = max(self.ties.bends[tie], 0)
                self.curvatures[tie] = self.factor[tie, tie] / self.ties.sizes[tie]
                self.factor[tie, tie] += self.ties.bends[tie] + (ridge + 1e-14) * self.factor[tie, tie] + 1e-300
            self.working.spend(<double>count * count * count / 12)
            if cholesky(count, &self.factor[0, 0], self.factor.shape[0]):
                return True
            ridge = max(1e-10, 1e4 * ridge)
        return False

    cdef void reduce_hessian(self) noexcept nogil:
        """The lower triangle of D'HD, where D's columns are the ties."""
        cdef Py_ssize_t slot, tie, other, panel, width
        cdef Py_ssize_t count = self.ties.count, size = self.working.size, n = self.working.n
        cdef const Py_ssize_t* tie_of = &self.ties.tie_of[0]
        cdef const double* direction = &self.blocks.direction[0]
        cdef const double* gram
        cdef double* column
        cdef double outward
        if self.working.has_gram:
            for tie in range(count):
                memset(&self.factor[0, tie], 0, count * sizeof(double))
            for slot in range(size):
                if tie_of[slot] >= 0:
                    gram, column = &self.working.gram[0, slot], &self.factor[0, tie_of[slot]]
                    for other in range(size):
                        if tie_of[other] >= 0:
                            column[tie_of[other]] += direction[slot] * direction[other] * gram[other]
            return
        for panel in range((count + PANEL - 1) // PANEL - 1, -1, -1):  # each needs the images of the later ones
            tie = panel * PANEL
            width = min(PANEL, count - tie)
            for other in range(width):
                self.ties.probe(tie + other, &outward)
                memcpy(&self.images[0, tie + other], &self.working.scratch[0], n * sizeof(double))
                memcpy(&self.working.panel[0, other], &self.working.curved[0], n * sizeof(double))
            gemm(
                b"T", b"N", count - tie, width, n, self.working.damping / n, &self.images[0, tie], n,
                &self.working.panel[0, 0], n, 0, &self.factor[tie, tie], self.factor.shape[0],
            )

    cdef void collect(self, const double* by_slot, double* out) noexcept nogil:
        """Turn a gradient in the coefficients into one in the unknowns."""
        cdef Py_ssize_t slot, tie, count = self.ties.count
        memset(out, 0, count * sizeof(double))
        for slot in range(self.working.size):
            tie = self.ties.tie_of[slot]
            out[count + slot] = by_slot[slot]
            if tie >= 0:
                out[tie] += self.blocks.direction[slot] * by_slot[slot]

    cdef double precondition(self, const double* right, double* out) noexcept nogil:
        """Also project each block's move sideways, and return the largest gradient that `right` has on one."""
        cdef Py_ssize_t a, slot, tie, block, count = self.ties.count
        cdef double outward, sideways, worst = 0
        memcpy(out, right, count * sizeof(double))
        if self.factored:
            solve_lower(b"N", count, &self.factor[0, 0], self.factor.shape[0], out)
            solve_lower(b"T", count, &self.factor[0, 0], self.factor.shape[0], out)
        else:
            for tie in range(count):
                out[tie] /= self.curvatures[tie] * self.ties.sizes[tie]
        memset(out + count, 0, self.working.size * sizeof(double))
        for tie in range(count):
            block = self.ties.first[tie]
            while block >= 0:
                sideways = 0
                if self.tensions[block] >= 0:
                    outward = self.blocks.along(block, right + count)
                    self.blocks.gather(block, right + count)
                    self.blocks.over_root(block, False)
                    sideways = self.blocks.length(block) ** 2 - outward * outward
                    self.blocks.over_root(block, True)
                    for a in range(self.blocks.width(block)):
                        slot = self.blocks.slot(block, a)
                        self.blocks.local[a] -= outward * self.blocks.direction[slot]
                    self.blocks.scatter(block, 1 / (self.curvatures[tie] + self.tensions[block]), out + count)
                worst = max(worst, (sideways + right[tie] * right[tie]) * self.blocks.stretches[block] ** 2)
                block = self.ties.following[block]
        return sqrt(worst)

    cdef int apply_hessian(self, const double* vector, double* out) except -1 nogil:
        cdef Py_ssize_t a, slot, tie, block, count = self.ties.count
        for slot in range(self.working.size):
            tie = self.ties.tie_of[slot]
            self.change[slot] = vector[count + slot] + vector[tie] * self.blocks.direction[slot] if tie >= 0 else 0
        self.working.multiply_roughly(&self.change[0], &self.image[0])
        self.collect(&self.image[0], out)
        for tie in range(count):
            out[tie] += self.ties.bends[tie] * vector[tie]
            block = self.ties.first[tie]
            while block >= 0:
                if self.tensions[block] > 0:
                    self.blocks.gather(block, vector + count)
                    self.blocks.times_root(block, True)
                    self.blocks.times_root(block, False)
                    for a in range(self.blocks.width(block)):
                        out[count + self.blocks.slot(block, a)] += self.tensions[block] * self.blocks.local[a]
                block = self.ties.following[block]
        return 0

    cdef int solve(self, double negligible) except -1 nogil:
        """Set `step`. A tension of -1 marks a block that cannot turn."""
        cdef Py_ssize_t i, iteration, tie, block, count = self.ties.count, size = count + self.working.size
        cdef double outward, energy, enough = 0, length, previous = INFINITY
        cdef bint turning = False
        cdef double* step = &self.step[0]
        cdef double* remainder = &self.remainder[0]
        cdef double* search = &self.search[0]
        cdef double* product = &self.product[0]
        self.collect(&self.working.gradient[0], remainder)
        for tie in range(count):
            remainder[tie] -= self.ties.slopes[tie]
            block = self.ties.first[tie]
            while block >= 0:
                self.tensions[block] = -1
                if self.blocks.width(block) > 1 and self.ties.magnitudes[tie] > 0:
                    outward = self.ties.slopes[tie] / self.ties.sizes[tie]
                    if self.ties.sizes[tie] > 1:  # tied blocks share the slope unequally
                        outward = max(self.blocks.along(block, &self.working.gradient[0]), outward / 2)
                    self.tensions[block] = outward / self.ties.magnitudes[tie]
                    turning = True
                    self.blocks.drop_outward(block, remainder + count)
                block = self.ties.following[block]
        if self.factored and not turning:
            self.precondition(remainder, step)
            return 0
        memset(step, 0, size * sizeof(double))
        memset(search, 0, size * sizeof(double))
        for iteration in range(MAX_ITERATIONS):
            if not self.precondition(remainder, product) > enough:
                break
            if iteration == min(10 + self.working.size // 2, MAX_ITERATIONS - 1) and solve_directly(self):
                break
            enough = enough or max(0.03 * self.precondition(remainder, product), 1.5 * negligible)
            energy = dot(size, remainder, product)
            for i in range(size):
                search[i] = product[i] + energy / previous * search[i]
            self.apply_hessian(search, product)
            length, previous = energy / dot(size, search, product), energy
            if not 0 < length < INFINITY:
                axpy(size, 1, search, step)
                break
            axpy(size, length, search, step)
            axpy(size, -length, product, remainder)
        return 0

    cdef int attempt(self, double fraction, double penalty_before) except -1 nogil:
        """Move by a fraction of the step, if that is no worse."""
        cdef Py_ssize_t a, slot, tie, block, count = self.ties.count, size = self.working.size
        cdef double magnitude, gain
        cdef double* trial = &self.search[0]
        memcpy(trial, &self.working.beta[0], size * sizeof(double))
        for tie in range(count):
            magnitude = self.ties.magnitudes[tie] + fraction * self.step[tie]
            if magnitude < 0 and not self.ties.is_free(tie):
                magnitude = 0
            block = self.ties.first[tie]
            while block >= 0:
                self.blocks.gather(block, &self.blocks.direction[0])
                if self.tensions[block] < 0:
                    self.blocks.scatter(block, magnitude, trial)
                elif self.tensions[block] == 0 and self.ties.sizes[tie] == 1:  # where the penalty is flat, go straight
                    for a in range(self.blocks.width(block)):
                        slot = self.blocks.slot(block, a)
                        trial[slot] = magnitude * self.blocks.local[a] + fraction * self.step[count + slot]
                else:
                    for a in range(self.blocks.width(block)):
                        slot = self.blocks.slot(block, a)
                        self.blocks.local[a] = trial[slot] = trial[slot] + fraction * self.step[count + slot]
                    self.blocks.times_root(block, True)
                    gain = magnitude / self.blocks.length(block)
                    self.blocks.gather(block, trial)
                    self.blocks.scatter(block, gain, trial)
                block = self.ties.following[block]
        return self.blocks.try_move(trial, penalty_before)


cdef int solve_directly(TiedNewton newton) except -1 with gil:
    """Set `step` from the whole Hessian, if that is small and each tie is one block. Return whether it was.

    A block's magnitude has the gradient g = L L' direction, and the Hessian (L L' - g g') / magnitude.
    """
    cdef TiedBlocks ties = newton.ties
    cdef BlockPenalty blocks = newton.blocks
    cdef Py_ssize_t a, b, tie, block, slot, size = newton.working.size, count = ties.count
    if newton.working.has_gram or size > min(LARGEST_DIRECT, 0.7 * newton.working.gram_limit):
        return False
    if np.max(ties.sizes[:count]) > 1:
        return False
    cdef double[::1, :] hessian = np.zeros((size, size), order="F"), factor = np.empty((size, size), order="F")
    cdef double[::1] normals = np.zeros(size), move = np.zeros(size)
    cdef double tension, ridge = 1e-14, outward
    with nogil:
        memset(&newton.change[0], 0, size * sizeof(double))
        for slot in range(size):
            if ties.tie_of[slot] >= 0:
                newton.change[slot] = 1
                newton.working.multiply_roughly(&newton.change[0], &hessian[0, slot])
                newton.change[slot] = 0
        for slot in range(size):
            if ties.tie_of[slot] < 0:
                for a in range(size):
                    hessian[slot, a] = a == slot
        for tie in range(count):
            block, tension = ties.first[tie], max(newton.tensions[ties.first[tie]], 0)
            blocks.gather(block, &blocks.direction[0])
            blocks.times_root(block, True)
            blocks.times_root(block, False)
            blocks.scatter(block, 1, &normals[0])
            for b in range(blocks.width(block)):
                slot = blocks.slot(block, b)
                move[slot] = newton.working.gradient[slot] - ties.slopes[tie] * normals[slot]
                for a in range(blocks.width(block)):
                    blocks.local[a] = a == b
                blocks.times_root(block, True)
                blocks.times_root(block, False)
                for a in range(blocks.width(block)):
                    outward = normals[blocks.slot(block, a)] * normals[slot]
                    hessian[blocks.slot(block, a), slot] += tension * (blocks.local[a] - outward)
                    hessian[blocks.slot(block, a), slot] += max(ties.bends[tie], 0) * outward
        while True:
            memcpy(&factor[0, 0], &hessian[0, 0], size * size * sizeof(double))
            for slot in range(size):
                factor[slot, slot] += ridge * hessian[slot, slot] + 1e-300
            if cholesky(size, &factor[0, 0], size):
                break
            ridge *= 1e3
            if ridge > 1:
                return False
        solve_lower(b"N", size, &factor[0, 0], size, &move[0])
        solve_lower(b"T", size, &factor[0, 0], size, &move[0])
        memset(&newton.step[0], 0, count * sizeof(double))
        for slot in range(size):
            if ties.tie_of[slot] >= 0:
                newton.step[ties.tie_of[slot]] += normals[slot] * move[slot]
        for slot in range(size):
            if ties.tie_of[slot] >= 0:
                newton.step[count + slot] = move[slot] - newton.step[ties.tie_of[slot]] * blocks.direction[slot]
    return True


cdef int grow(TiedNewton newton, Py_ssize_t side) except -1 with gil:
    newton.factor = np.empty((side + 8, side), order="F")
    if not newton.working.has_gram:
        newton.images = np.empty((newton.working.n, side), order="F")
    return 0
