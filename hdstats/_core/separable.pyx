"""Penalties that are a sum over columns."""

import numpy as np

from libc.math cimport INFINITY, copysign, fabs, sqrt

from hdstats._core.active_set_newton cimport ActiveSetNewton
from hdstats._core.penalty cimport Penalty
from hdstats._core.shapes cimport Piece, Shape
from hdstats._core.working_set cimport WorkingSet


cdef class SeparablePenalty(Penalty):
    """The sum of P(s_j |beta_j|; lam w_j).

    The scales s_j are fixed, unless `centres` is given: s_j is then the size of column j, less its
    centre, in the loss's metric.
    """

    cdef Shape shape
    cdef ActiveSetNewton newton
    cdef double[::1] scales, curvatures
    cdef const double[::1] centres
    cdef char[::1] settled
    cdef double typical_curvature, least_curvature, least_weight
    cdef bint follows_metric, jumps

    def __init__(self, Shape shape, weights, scales, centres, double typical_curvature):
        self.shape, self.weights, self.convex = shape, weights, shape.concavity == 0
        self.n_blocks = len(weights)
        self.starts = self.members = self.block_of = np.arange(self.n_blocks + 1)
        self.scales, self.gains = np.array(scales), 1 / scales
        self.centres, self.follows_metric = centres, centres is not None
        self.typical_curvature, self.settled = typical_curvature, np.empty(self.n_blocks, dtype=np.int8)

    cdef int attach(self, WorkingSet working) except -1:
        self.working, self.newton = working, ActiveSetNewton(working)
        # At low curvature a zero that is a local minimum may not be the coordinate's best value. That is
        # known exactly for a quadratic loss. Under any other, zeros leave only downhill, if they can.
        self.jumps = self.shape.steep or (working.loss.quadratic and not (self.convex or self.shape.local))
        self.curvatures = np.square(self.gains) * self.typical_curvature
        if self.follows_metric:
            self.curvatures[:] = self.typical_curvature
        penalized = np.multiply(self.weights, self.gains) > 0
        self.least_weight = np.min(self.weights, where=penalized, initial=1e300)
        self.least_curvature = np.min(self.curvatures, where=penalized, initial=np.inf) if self.jumps else np.inf
        return 0

    cdef void measure(self, Py_ssize_t column) noexcept nogil:
        if not (self.follows_metric or self.jumps):
            return
        cdef Py_ssize_t i, n = self.working.n
        cdef const double* x = &self.working.columns[0, self.working.slot_of[column]]
        if self.follows_metric and self.centres[column] != 0:
            for i in range(n):
                self.working.scratch[i] = x[i] - self.centres[column]
            x = &self.working.scratch[0]
        cdef double square = max(self.working.loss.metric_square(x, &self.working.curved[0]) / n, 1e-30)
        if self.follows_metric:
            self.scales[column] = sqrt(square)
            self.gains[column] = 1 / self.scales[column]
        else:
            self.curvatures[column] = square * self.gains[column] * self.gains[column]
            self.least_curvature = min(self.least_curvature, self.curvatures[column])

    cdef double gradient_norm(self, Py_ssize_t column, const double* gradient) noexcept nogil:
        return fabs(gradient[column]) * self.gains[column]

    cdef void gradient_norms(self, const double* gradient, double* out) noexcept nogil:
        cdef Py_ssize_t column
        cdef const double* gains = &self.gains[0]
        for column in range(self.n_blocks):
            out[column] = fabs(gradient[column]) * gains[column]

    cdef double least_threshold(self) noexcept nogil:
        return self.shape.threshold(self.least_curvature, self.lam * self.least_weight) if self.lam else 0

    cdef double column_threshold(self) noexcept nogil:
        return self.least_threshold()

    cdef double threshold(self, Py_ssize_t column) noexcept nogil:
        if self.weights[column] == 0 or self.lam == 0:
            return 0
        return self.shape.threshold(self.jump_curvature(column), self.lam * self.weights[column])

    cdef inline double jump_curvature(self, Py_ssize_t column) noexcept nogil:
        """That of the proximal step which decides jumps: never below the model's, so that a jump descends."""
        if not self.jumps:
            return INFINITY
        cdef Py_ssize_t slot = self.working.slot_of[column]
        if 0 <= slot < self.working.modelled:
            return max(self.curvatures[column], self.working.diagonal[slot] * self.gains[column] ** 2)
        return self.curvatures[column]

    cdef inline Piece piece_at(self, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t column = self.working.column_at[slot]
        if self.weights[column] == 0 or self.lam == 0:
            return Piece(-INFINITY, INFINITY, 0, 0)
        return self.shape.piece(fabs(self.working.beta[slot]) * self.scales[column], self.lam * self.weights[column])

    cdef double value(self) noexcept nogil:
        cdef Py_ssize_t slot, column
        cdef double total = 0
        for slot in range(self.working.size):
            column = self.working.column_at[slot]
            if self.working.beta[slot] != 0 and self.weights[column] > 0:
                total += self.shape.value(
                    fabs(self.working.beta[slot]) * self.scales[column], self.lam * self.weights[column]
                )
        return total

    cdef double violation(self) noexcept nogil:
        cdef Py_ssize_t slot, column
        cdef double gain, gradient, beta, breach, curvature, worst = 0
        for slot in range(self.working.size):
            column, beta = self.working.column_at[slot], self.working.beta[slot]
            gain = self.gains[column]
            gradient = self.working.gradient[slot] * gain
            if beta == 0:
                breach = fabs(gradient) - self.threshold(column)
            else:
                breach = fabs(gradient - copysign(self.piece_at(slot).slope, beta))
                if self.shape.steep:  # the proximal step may prefer 0
                    curvature = self.jump_curvature(column)
                    if fabs(curvature * beta / gain + gradient) < (1 - 1e-9) * self.threshold(column):
                        breach = max(breach, curvature * fabs(beta) / gain)
            if breach != breach:
                return INFINITY
            worst = max(worst, breach - self.working.noise * gain)
        return worst

    cdef int predict(self, double negligible) except -1 nogil:
        """Newton's method, with each non-zero coefficient kept on its piece of the shape."""
        cdef Py_ssize_t slot
        cdef double beta, scale, worst = 0, smallest_scale = INFINITY
        cdef Piece piece
        for slot in range(self.working.size):
            beta, scale = self.working.beta[slot], self.scales[self.working.column_at[slot]]
            self.newton.free[slot], self.newton.bends[slot], self.newton.gradient[slot] = beta != 0, 0, 0
            if beta == 0:
                continue
            piece = self.piece_at(slot)
            smallest_scale = min(smallest_scale, scale)
            self.newton.lower[slot] = (piece.lower if beta > 0 else -piece.upper) / scale
            self.newton.upper[slot] = (piece.upper if beta > 0 else -piece.lower) / scale
            self.newton.bends[slot] = piece.bend * scale * scale
            self.newton.gradient[slot] = self.working.gradient_at(slot) - copysign(piece.slope * scale, beta)
            worst = max(worst, fabs(self.newton.gradient[slot]) / scale)
        if worst > 1e-6 * negligible:
            self.newton.minimize(negligible * smallest_scale + self.working.noise / 2)
        return 0

    cdef int descend(self, double negligible) except -1 nogil:
        self.sweep(negligible)
        return self.predict(negligible)

    cdef bint is_settled(self, Py_ssize_t slot, double gradient, double negligible) noexcept nogil:
        """Whether a non-zero coefficient is at the one minimum of its own problem."""
        cdef double beta = self.working.beta[slot], gain = self.gains[self.working.column_at[slot]]
        if beta == 0 or not self.working.diagonal[slot] * gain * gain > self.shape.concavity:
            return False
        return fabs(gradient * gain - copysign(self.piece_at(slot).slope, beta)) <= negligible / 8

    cdef void sweep(self, double negligible) noexcept nogil:
        """Minimize over each coefficient in turn, in the coordinate t = s beta.

        In least squares, those that were settled before it began are left to the Newton step that follows.
        """
        cdef Py_ssize_t slot, column
        cdef double gain, beta, gradient, curvature, target, t
        cdef bint is_exact = self.working.has_gram and self.working.loss.quadratic and not self.working.loss.adaptive
        for slot in range(self.working.size):
            gradient = self.working.gradient[slot]
            self.settled[slot] = is_exact and self.is_settled(slot, gradient, negligible)
        for slot in range(self.working.size):
            if self.settled[slot]:
                continue
            column, beta = self.working.column_at[slot], self.working.beta[slot]
            gain, gradient = self.gains[column], self.working.gradient_at(slot)
            if self.is_settled(slot, gradient, negligible):
                continue
            gradient *= gain
            if beta == 0 and fabs(gradient) - self.threshold(column) <= negligible + self.working.noise * gain:
                continue
            curvature = self.working.diagonal[slot] * gain * gain
            if not curvature > 0:
                continue
            if self.shape.steep and self.weights[column] > 0:
                curvature = self.jump_curvature(column)
            target = beta * self.scales[column] + gradient / curvature
            if self.weights[column] == 0 or self.lam == 0:
                t = fabs(target)
            elif self.shape.local or (self.cautious and not self.shape.steep):  # a concave shape lies below its tangent
                t = max(fabs(target) - self.piece_at(slot).slope / curvature, 0)
            else:
                t = self.shape.prox(fabs(target), curvature, self.lam * self.weights[column])
            self.working.set_coefficient(slot, copysign(t * gain, target) if t > 0 else 0)
