"""Newton's method on the non-zero coefficients, which finishes where coordinate descent would crawl."""

import numpy as np

from libc.math cimport INFINITY, copysign, fabs
from libc.string cimport memcpy, memset

from hdstats._core.blas cimport axpy, dot


cdef class ActiveSetNewton:
    """A box on which the penalty, and so the whole model, is one quadratic.

    The penalty fills in, by slot: whether the coefficient is `free` to move, its bounds, the
    penalty's second derivative (`bends`) and the objective's negative gradient (`gradient`).
    """

    def __init__(self, WorkingSet working):
        cdef Py_ssize_t p = working.matrix.n_columns
        self.working, self.factor = working, ActiveSetFactor(working)
        self.free = np.zeros(p, dtype=np.int8)
        self.lower, self.upper, self.bends, self.gradient, self.point = np.zeros((5, p))
        self.direction, self.product, self.remainder, self.search = np.zeros((4, p))

    cdef int minimize(self, double negligible) except -1 nogil:
        """Descend within the box. A coefficient that meets its bound stays there."""
        cdef Py_ssize_t slot
        memcpy(&self.point[0], &self.working.beta[0], self.working.size * sizeof(double))
        if self.working.has_gram:
            self.by_factor(negligible)
        else:
            self.by_conjugate_gradients(negligible)
        if self.working.has_gram:
            for slot in range(self.working.size):
                self.direction[slot] = self.point[slot] - self.working.beta[slot]
            self.working.multiply(&self.direction[0], &self.product[0])
            self.working.accept(&self.point[0], &self.product[0])
        else:
            for slot in range(self.working.size):
                self.working.set_coefficient(slot, self.point[slot])
        return 0

    cdef int by_factor(self, double negligible) except -1 nogil:
        cdef Py_ssize_t slot, size = self.working.size
        cdef double fraction = 0
        self.factor.match(&self.free[0], &self.bends[0])
        memcpy(&self.remainder[0], &self.gradient[0], size * sizeof(double))
        while fraction < 1:
            self.factor.solve(&self.remainder[0], &self.direction[0])
            fraction = self.advance(1)
            for slot in range(size):
                self.remainder[slot] *= 1 - fraction
            self.working.spend(2.0 * size * size)
        for slot in range(size):
            if self.free[slot] and self.factor.position_of[self.working.column_at[slot]] < 0:
                self.slide(slot, negligible)
                self.working.spend(2.0 * size * size)
        return 0

    cdef double advance(self, double longest) noexcept nogil:
        """Move along `direction` up to the first bound, and return how far. An endless move is not made."""
        cdef Py_ssize_t slot, blocked = -1
        cdef double room, bound, met = 0, length = longest
        for slot in range(self.working.size):
            if self.direction[slot] != 0:
                bound = self.upper[slot] if self.direction[slot] > 0 else self.lower[slot]
                room = max((bound - self.point[slot]) / self.direction[slot], 0)
                if room < length:
                    length, blocked, met = room, slot, bound
        if length == INFINITY:
            return length
        axpy(self.working.size, length, &self.direction[0], &self.point[0])
        if blocked >= 0:
            self.point[blocked], self.free[blocked] = met, False
            if self.factor.position_of[self.working.column_at[blocked]] >= 0:
                self.factor.delete(self.working.column_at[blocked])
        return length

    cdef void slide(self, Py_ssize_t slot, double negligible) noexcept nogil:
        """Move a column that the factor left out, with the others kept at their minimum.

        The objective is flat or concave in that direction, so its minimum is at a bound. Where it is
        level too, the column repeats the others and hands its coefficient over to them.
        """
        cdef Py_ssize_t other, size = self.working.size
        cdef const double* gram = &self.working.gram[0, slot]
        cdef double slope = self.gradient[slot], curvature, sign, longest, before = self.point[slot]
        for other in range(size):
            slope -= gram[other] * (self.point[other] - self.working.beta[other])
        self.factor.solve(gram, &self.direction[0])
        curvature = gram[slot] + self.bends[slot] - dot(size, gram, &self.direction[0])
        if fabs(slope) <= negligible and fabs(curvature) <= 1e-13 * gram[slot]:
            if self.working.damping > 1:  # it may repeat them only in the rows that still have curvature
                return
            sign, longest = -copysign(1, before), fabs(before)
        else:
            sign = copysign(1, slope)
            longest = fabs(slope) / curvature if curvature > 1e-14 * gram[slot] else INFINITY
        for other in range(size):
            self.direction[other] *= -sign
        self.direction[slot] = sign
        self.advance(longest)

    cdef void apply_hessian(self, const double* vector) noexcept nogil:
        cdef Py_ssize_t slot
        self.working.multiply(vector, &self.product[0])
        for slot in range(self.working.size):
            self.product[slot] = (self.product[slot] + self.bends[slot] * vector[slot]) * self.free[slot]

    cdef int by_conjugate_gradients(self, double negligible) except -1 nogil:
        """Solve for the Newton step, then backtrack along its projection on the box."""
        cdef Py_ssize_t slot, size = self.working.size
        cdef double* step = &self.direction[0]
        cdef double* search = &self.search[0]
        cdef double* remainder = &self.remainder[0]
        cdef double worst, energy, length, previous = INFINITY
        memset(step, 0, size * sizeof(double))
        memset(search, 0, size * sizeof(double))
        for slot in range(size):
            remainder[slot] = self.gradient[slot] if self.free[slot] else 0
        for _ in range(200):
            worst = energy = 0
            for slot in range(size):
                # Scaled by the bends, the Hessian is the identity plus a matrix of rank n.
                self.product[slot] = remainder[slot] / (
                    self.bends[slot] if self.bends[slot] > 0 else self.working.diagonal[slot]
                )
                worst, energy = max(worst, fabs(remainder[slot])), energy + remainder[slot] * self.product[slot]
            if worst <= negligible:
                break
            for slot in range(size):
                search[slot] = self.product[slot] + energy / previous * search[slot]
            self.apply_hessian(search)
            length, previous = energy / dot(size, search, &self.product[0]), energy
            if not 0 < length < INFINITY:
                break
            axpy(size, length, search, step)
            axpy(size, -length, &self.product[0], remainder)
            self.working.spend(2 * self.working.pass_cost())
        length = 1
        for _ in range(10):
            for slot in range(size):
                remainder[slot] = self.point[slot]
                if self.free[slot]:
                    remainder[slot] += length * step[slot]
                    remainder[slot] = min(max(remainder[slot], self.lower[slot]), self.upper[slot])
                search[slot] = remainder[slot] - self.point[slot]
            self.apply_hessian(search)
            if dot(size, search, &self.gradient[0]) >= dot(size, search, &self.product[0]) / 2:
                memcpy(&self.point[0], remainder, size * sizeof(double))
                break
            length /= 2
        return 0
