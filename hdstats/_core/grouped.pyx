"""Penalties that are a sum over groups."""

import numpy as np

from libc.math cimport copysign, fabs, hypot

from hdstats._core.blocks cimport BlockPenalty
from hdstats._core.tied_newton cimport TiedNewton
from hdstats._core.tied_blocks cimport TiedBlocks
from hdstats._core.shapes cimport Piece, Shape
from hdstats._core.working_set cimport WorkingSet


cdef class GroupPenalty(BlockPenalty):
    """The sum of P(magnitude; lam * weight). A sweep changes magnitudes, and Newton's method directions too."""

    cdef Shape shape
    cdef double first_slope  # P'(0; 1)
    cdef TiedBlocks ties
    cdef TiedNewton newton

    def __init__(self, Shape shape, layout, weights, bint follows_metric):
        BlockPenalty.__init__(self, layout, weights, np.ones(len(weights)), follows_metric)
        self.shape, self.convex, self.first_slope = shape, shape.concavity == 0, shape.piece(0, 1).slope

    cdef int attach(self, WorkingSet working) except -1:
        BlockPenalty.attach(self, working)
        self.ties = TiedBlocks(self)
        self.newton = TiedNewton(self.ties)
        return 0

    cdef inline double level(self, Py_ssize_t block) noexcept nogil:
        return self.lam * self.weights[block]

    cdef double threshold(self, Py_ssize_t block) noexcept nogil:
        return self.first_slope * self.level(block)

    cdef inline Piece piece_at(self, Py_ssize_t block) noexcept nogil:
        if self.weights[block] == 0:
            return Piece(0, 0, 0, 0)
        return self.shape.piece(self.magnitudes[block], self.level(block))

    cdef double value_on(self, const double* beta) noexcept nogil:
        cdef Py_ssize_t i, block
        cdef double total = 0
        for i in range(self.n_held):
            block = self.held[i]
            if self.weights[block] > 0:
                total += self.shape.value(self.magnitude_of(block, beta), self.level(block))
        return total

    cdef double violation(self) noexcept nogil:
        cdef Py_ssize_t i, block
        cdef double breach, worst = 0
        self.take_stock()
        for i in range(self.n_held):
            block = self.held[i]
            if self.magnitudes[block] == 0:
                breach = self.held_gradient_norm(block) - self.threshold(block)
            else:
                breach = self.along(block, &self.working.gradient[0]) - self.piece_at(block).slope
                breach = hypot(breach, self.sideways_gradient(block))
            worst = max(worst, self.beyond_rounding(block, breach))
        return worst

    cdef int predict(self, double negligible) except -1 nogil:
        return self.extrapolate() if self.convex else self.take_newton_step(negligible)

    cdef int take_newton_step(self, double negligible) except -1 nogil:
        cdef Py_ssize_t i, tie, block
        cdef Piece piece
        self.take_stock()
        self.ties.clear()
        for i in range(self.n_held):
            block = self.held[i]
            if self.magnitudes[block] > 0:
                tie, piece = self.ties.start(block), self.piece_at(block)
                self.ties.slopes[tie], self.ties.bends[tie] = piece.slope, piece.bend
        return self.newton.improve(negligible)

    cdef int descend(self, double negligible) except -1 nogil:
        self.sweep(negligible)
        self.working.sync_gradient()
        return self.take_newton_step(negligible)

    cdef void sweep(self, double negligible) noexcept nogil:
        cdef Py_ssize_t i, a, slot, block
        cdef double curvature, outward, target, t
        self.take_stock()
        self.ties.clear()
        for i in range(self.n_held):
            block = self.held[i]
            if self.magnitudes[block] == 0:
                for a in range(self.width(block)):
                    slot = self.slot(block, a)
                    self.working.gradient[slot] = self.working.gradient_at(slot)
                if self.beyond_rounding(block, self.held_gradient_norm(block) - self.threshold(block)) <= negligible:
                    continue
            curvature = self.ties.probe(self.ties.start(block), &outward)
            if not curvature > 0:
                continue
            target = self.magnitudes[block] + outward / curvature
            if self.weights[block] == 0:
                t = fabs(target)
            elif self.cautious:  # a concave shape lies below its tangent
                t = max(fabs(target) - self.piece_at(block).slope / curvature, 0)
            else:
                t = self.shape.prox(fabs(target), curvature, self.level(block))
            self.ties.move(copysign(t, target))
