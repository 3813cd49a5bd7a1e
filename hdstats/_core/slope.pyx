"""The sorted-L1 penalty on columns or on groups."""

import numpy as np

from libc.math cimport INFINITY, copysign, fabs, hypot

from hdstats._core.accelerated cimport AcceleratedDescent
from hdstats._core.blocks cimport BlockPenalty
from hdstats._core.ranking cimport Ranked, ranked_array, sort
from hdstats._core.tied_newton cimport TiedNewton
from hdstats._core.tied_blocks cimport TiedBlocks
from hdstats._core.sorted_l1 cimport pool_excess, sorted_dual_norm
from hdstats._core.working_set cimport WorkingSet

cdef double TIE = 1e-12  # magnitudes this close, relatively, differ by rounding alone
cdef Py_ssize_t FEW = 50  # so few non-zeros are always solved for exactly


cdef class SortedPenalty(BlockPenalty):
    """lam times the sum of sequence[i] times the i-th largest magnitude. Weights stretch the magnitudes.

    Blocks of equal magnitude form a cluster. Proximal gradient steps split clusters and free zeros,
    coordinate descent over the clusters merges them, and Newton's method solves for the pattern so found.
    """

    cdef const double[::1] sequence, cumulative
    cdef TiedBlocks ties
    cdef TiedNewton newton
    cdef Ranked[::1] order, pools
    cdef Py_ssize_t[::1] ranks, above, below
    cdef AcceleratedDescent accelerated
    cdef Py_ssize_t n_clusters, n_nonzero, n_penalized
    cdef double cutoff

    def __init__(self, sequence, layout, weights, bint follows_metric):
        BlockPenalty.__init__(self, layout, weights, np.where(weights > 0, weights, 1), follows_metric)
        self.sequence, self.cumulative = np.append(sequence, 0), np.append(0, np.cumsum(sequence))
        self.convex = True
        self.order, self.pools = ranked_array(self.n_blocks), ranked_array(self.n_blocks)
        self.ranks, self.above, self.below = np.empty((3, self.n_blocks), dtype=np.intp)

    cdef int attach(self, WorkingSet working) except -1:
        BlockPenalty.attach(self, working)
        self.accelerated = AcceleratedDescent(self, self.sequence)
        self.ties = TiedBlocks(self)
        self.newton = TiedNewton(self.ties)
        return 0

    cdef double threshold(self, Py_ssize_t block) noexcept nogil:
        return self.cutoff if self.weights[block] > 0 else 0

    cdef double least_threshold(self) noexcept nogil:
        return self.cutoff

    cdef void rank_gradients(self, const double* gradients) noexcept nogil:
        """The zeros that can leave are the first i by gradient norm, where i maximizes their total excess over the
        sequence. They are those above that rank's weight, and all others may be screened out.
        """
        cdef Py_ssize_t block, i, kept, count = 0, taken = 0, best = 0
        cdef double excess = 0, most = 0
        for block in range(self.n_blocks):
            if self.weights[block] > 0 and gradients[block] == INFINITY:
                taken += 1
            elif self.weights[block] > 0:
                self.order[count] = Ranked(gradients[block], block)
                count += 1
        while count > 0:  # a gradient below the last weight in play has no excess, and need not be sorted
            kept, self.cutoff = 0, self.lam * self.sequence[taken + count - 1]
            for i in range(count):
                self.order[kept] = self.order[i]
                kept += self.order[i].key > self.cutoff
            kept, count = count, kept
            if count > 0.8 * kept:
                break
        sort(&self.order[0], count, &self.pools[0])
        for i in range(count):
            excess += self.order[i].key - self.lam * self.sequence[taken + i]
            if excess > most:
                best, most = i, excess
        self.cutoff = self.lam * self.sequence[taken + best]

    cdef double entry_level(self, const double* gradients) noexcept nogil:
        cdef Py_ssize_t block, count = 0
        for block in range(self.n_blocks):
            if self.weights[block] > 0:
                self.order[count] = Ranked(gradients[block], block)
                count += 1
        sort(&self.order[0], count, &self.pools[0])
        return sorted_dual_norm(&self.order[0], count, &self.sequence[0])

    cdef double value_on(self, const double* beta) noexcept nogil:
        cdef Py_ssize_t i, count = 0
        cdef double total = 0
        for i in range(self.n_held):
            self.pools[count].key = self.magnitude_of(self.held[i], beta)
            count += self.weights[self.held[i]] > 0 and self.pools[count].key > 0
        sort(&self.pools[0], count, &self.order[0])
        for i in range(count):
            total += self.sequence[i] * self.pools[i].key
        return self.lam * total

    cdef void find_clusters(self) noexcept nogil:
        """Make a tie of each cluster, largest first, then of each unpenalized block.

        `order` lists the penalized blocks: the non-zero ones by magnitude, then the others.
        """
        cdef Py_ssize_t i, block, tie = -1, count = 0
        self.take_stock()
        self.ties.clear()
        for i in range(self.n_held):
            block = self.held[i]
            self.order[count] = Ranked(self.magnitudes[block], block)
            count += self.weights[block] > 0 and self.magnitudes[block] > 0
        sort(&self.order[0], count, &self.pools[0])
        for i in range(count):
            if i > 0 and self.order[i].key >= (1 - TIE) * self.order[i - 1].key:
                self.ties.extend(tie, self.order[i].index)
            else:
                tie = self.ties.start(self.order[i].index)
                self.ranks[tie] = i
            self.ties.slopes[tie] += self.lam * self.sequence[i]
        self.n_clusters, self.n_nonzero = self.ties.count, count
        for i in range(self.n_held):
            block = self.held[i]
            if self.weights[block] == 0:
                self.ties.start(block)
            elif self.magnitudes[block] == 0:
                self.order[count] = Ranked(0, block)
                count += 1
        self.n_penalized = count

    cdef double violation(self) noexcept nogil:
        """The gradient less its projection on the subdifferential, which is found cluster by cluster."""
        cdef Py_ssize_t i, tie, block, start, stop
        cdef double breach, worst = 0
        self.find_clusters()
        for i in range(self.n_penalized):
            block = self.order[i].index
            self.order[i].key = (
                self.along(block, &self.working.gradient[0]) if i < self.n_nonzero else self.held_gradient_norm(block)
            )
        for tie in range(self.n_clusters + 1):
            start = self.ranks[tie] if tie < self.n_clusters else self.n_nonzero
            stop = start + self.ties.sizes[tie] if tie < self.n_clusters else self.n_penalized
            pool_excess(&self.order[start], stop - start, &self.sequence[start], self.lam, &self.pools[0])
        for i in range(self.n_penalized):
            block, breach = self.order[i].index, self.order[i].key
            if i < self.n_nonzero:
                breach = hypot(breach, self.sideways_gradient(block))
            worst = max(worst, self.beyond_rounding(block, breach))
        for tie in range(self.n_clusters, self.ties.count):
            block = self.ties.first[tie]
            worst = max(worst, self.beyond_rounding(block, self.held_gradient_norm(block)))
        return worst

    cdef bint realign(self) noexcept nogil:
        """Give the blocks of each of the last clusters their mean magnitude."""
        cdef Py_ssize_t tie, block
        cdef double mean
        cdef bint moved = False
        for tie in range(self.n_clusters):
            if self.ties.sizes[tie] < 2:
                continue
            mean, block, moved = 0, self.ties.first[tie], True
            while block >= 0:
                self.magnitudes[block] = self.magnitude_of(block, &self.working.beta[0])
                mean += self.magnitudes[block] / self.ties.sizes[tie]
                block = self.ties.following[block]
            block = self.ties.first[tie]
            while block >= 0:
                self.gather(block, &self.working.beta[0])
                self.scatter(block, mean / (self.magnitudes[block] or 1), &self.working.beta[0])
                block = self.ties.following[block]
        return moved

    cdef int predict(self, double negligible) except -1 nogil:
        return self.extrapolate()

    cdef int descend(self, double negligible) except -1 nogil:
        # As the non-zeros approach the rows in number, every new lambda reshuffles the clusters. The pattern
        # is then worth solving for only when gradient steps have nearly found it.
        if self.n_nonzero == 0 and self.violation() <= negligible:
            return 0  # rounding must not spoil the empty model
        cdef double crowding = <double>self.n_nonzero / self.working.n
        if self.accelerated.run(3 + <Py_ssize_t>min(300 * crowding * crowding, 500), negligible):
            if crowding > 0.25 and self.n_nonzero > FEW and self.violation() <= 2 * negligible:
                return 0
        self.sweep()
        self.working.sync_gradient()
        self.find_clusters()
        return self.newton.improve(negligible)

    cdef inline double slope_at(self, Py_ssize_t rank, Py_ssize_t size) noexcept nogil:
        return self.lam * (self.sequence[rank] if size == 1 else self.cumulative[rank + size] - self.cumulative[rank])

    cdef void sweep(self) noexcept nogil:
        """Minimize over each cluster's magnitude in turn. `above` and `below` link the clusters in order."""
        cdef Py_ssize_t tie
        cdef double curvature, outward, target
        self.find_clusters()
        for tie in range(self.n_clusters):
            self.above[tie], self.below[tie] = tie - 1, tie + 1 if tie + 1 < self.n_clusters else -1
        for tie in range(self.ties.count):
            curvature = self.ties.probe(tie, &outward)
            if curvature > 0:
                target = curvature * self.ties.magnitudes[tie] + outward
                if tie < self.n_clusters:
                    self.ties.move(copysign(self.place(tie, fabs(target), curvature), target))
                else:
                    self.ties.move(target / curvature)

    cdef double place(self, Py_ssize_t tie, double target, double curvature) noexcept nogil:
        """Minimize curvature t^2 / 2 - target t + the penalty, which has a kink at every other cluster."""
        cdef Py_ssize_t other, size = self.ties.sizes[tie]
        cdef double t
        cdef double* magnitudes = &self.ties.magnitudes[0]
        while True:
            t = (target - self.slope_at(self.ranks[tie], size)) / curvature
            if self.above[tie] >= 0 and t >= magnitudes[self.above[tie]]:
                other = self.above[tie]
                if (target - self.slope_at(self.ranks[other], size)) / curvature <= magnitudes[other]:
                    break
                self.swap(other, tie)
            elif self.below[tie] >= 0 and t <= magnitudes[self.below[tie]]:
                other = self.below[tie]
                t = (target - self.slope_at(self.ranks[tie] + self.ties.sizes[other], size)) / curvature
                if t >= magnitudes[other]:
                    break
                self.swap(tie, other)
            else:
                magnitudes[tie] = max(t, 0)
                if t <= 0:
                    self.unlink(tie)
                return magnitudes[tie]
        self.ranks[other] = min(self.ranks[other], self.ranks[tie])
        self.unlink(tie)
        self.ties.absorb(other, tie)
        return magnitudes[other]

    cdef void unlink(self, Py_ssize_t tie) noexcept nogil:
        if self.above[tie] >= 0:
            self.below[self.above[tie]] = self.below[tie]
        if self.below[tie] >= 0:
            self.above[self.below[tie]] = self.above[tie]

    cdef void swap(self, Py_ssize_t upper, Py_ssize_t lower) noexcept nogil:
        self.unlink(upper)
        self.above[upper], self.below[upper] = lower, self.below[lower]
        if self.below[lower] >= 0:
            self.above[self.below[lower]] = upper
        self.below[lower] = upper
        self.ranks[lower] = self.ranks[upper]
        self.ranks[upper] += self.ties.sizes[lower]

    def clusters(self):
        """Each block's rank among the distinct non-zero magnitudes (1 for the smallest), and those, largest first."""
        result = np.zeros(self.n_blocks, dtype=np.intp)
        cdef Py_ssize_t[::1] out = result
        cdef Py_ssize_t tie, i
        self.find_clusters()
        for tie in range(self.n_clusters):
            for i in range(self.ranks[tie], self.ranks[tie] + self.ties.sizes[tie]):
                out[self.order[i].index] = self.n_clusters - tie
        return result, np.array(self.ties.magnitudes[:self.n_clusters])

    def duality(self):
        """The factor c <= 1 that makes the gradient g dual feasible, and the penalty less c g'beta."""
        cdef Py_ssize_t i
        cdef double norm, factor = 1, product = 0
        self.find_clusters()
        for i in range(self.n_penalized):
            self.order[i].key = self.held_gradient_norm(self.order[i].index)
            product += self.magnitudes[self.order[i].index] * self.along(self.order[i].index, &self.working.gradient[0])
        sort(&self.order[0], self.n_penalized, &self.pools[0])
        norm = sorted_dual_norm(&self.order[0], self.n_penalized, &self.sequence[0])
        if norm > self.lam:
            factor = self.lam / norm
        return factor, self.value() - factor * product
