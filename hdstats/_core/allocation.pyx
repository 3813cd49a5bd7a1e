"""ADMM for a quadratic on an affine set, plus a sorted-L1 norm on a box."""

import numpy as np

from libc.math cimport INFINITY, fabs, sqrt

from hdstats._core.blas cimport gemv
from hdstats._core.ranking cimport Ranked, ranked_array
from hdstats._core.sorted_l1 cimport pool_excess

cdef double RELAXATION = 1.7


cdef class BoundedNorm:
    """The sorted-L1 norm where lower <= x <= upper, and infinity elsewhere."""

    cdef const double[::1] sequence, lower, upper, edges
    cdef double[::1] signs
    cdef Ranked[::1] items, pools

    def __init__(self, sequence, lower, upper):
        self.sequence, self.lower, self.upper = sequence, lower, upper
        self.edges = np.unique(np.abs(np.concatenate([lower, upper, [0, INFINITY]])))
        self.signs = np.empty(len(sequence))
        self.items, self.pools = ranked_array(len(sequence)), ranked_array(len(sequence))

    cdef void step(self, const double[::1] z, double level, double[::1] out) noexcept nogil:
        """The proximal step.

        The set of magnitudes above a threshold depends on the bounds only through which entries must, and which
        cannot, exceed it. So in each band between two bounds the step is the plain one on the undecided entries,
        ranked after those that must be larger.
        """
        cdef Py_ssize_t band, i, k, count, above, p = z.shape[0]
        cdef double low, high, least, most
        for i in range(p):
            self.signs[i] = 1 if self.lower[i] >= 0 or (self.upper[i] > 0 and z[i] >= 0) else -1
            out[i] = min(max(self.lower[i], 0), self.upper[i])
        for band in range(self.edges.shape[0] - 1):
            low, high, count, above = self.edges[band], self.edges[band + 1], 0, 0
            for i in range(p):
                least = self.lower[i] if self.signs[i] > 0 else -self.upper[i]
                most = self.upper[i] if self.signs[i] > 0 else -self.lower[i]
                if least >= high:
                    above += 1
                elif most > low and fabs(out[i]) == low:
                    self.items[count] = Ranked(self.signs[i] * z[i], i)
                    count += 1
            if count:
                pool_excess(&self.items[0], count, &self.sequence[above], level, &self.pools[0])
            for k in range(count):
                if self.items[k].key > low:
                    i = self.items[k].index
                    out[i] = self.signs[i] * min(self.items[k].key, high)


def alternate(
    BoundedNorm norm, double lam, const double[::1, :] axes, const double[::1] curvatures, const double[::1] origin,
    const double[::1] slope, double[::1] weights, double[::1] subgradient, double rho, int steps,
):
    """Update `weights`, and `subgradient`, which is one of lam * norm at them.

    At origin + axes @ t the quadratic is slope @ t + curvatures @ t**2 / 2. Returns the lengths of the last step's
    changes in the subgradient and in the weights.
    """
    cdef int i, p = weights.shape[0]
    cdef double[::1] point = np.empty(p), along = np.empty(p), moved = np.empty(p)
    cdef double dual = 0, primal = 0, latest
    with nogil:
        for _ in range(steps):
            for i in range(p):
                point[i] = rho * weights[i] - subgradient[i]
            gemv(b"T", p, p, 1, &axes[0, 0], p, &point[0], 0, &along[0])
            for i in range(p):
                along[i] = (along[i] - slope[i]) / (curvatures[i] + rho)
            gemv(b"N", p, p, 1, &axes[0, 0], p, &along[0], 0, &point[0])
            for i in range(p):
                point[i] = weights[i] + RELAXATION * (origin[i] + point[i] - weights[i]) + subgradient[i] / rho
            norm.step(point, lam / rho, moved)
            dual = primal = 0
            for i in range(p):
                latest = rho * (point[i] - moved[i])
                dual += (latest - subgradient[i]) * (latest - subgradient[i])
                primal += (moved[i] - weights[i]) * (moved[i] - weights[i])
                weights[i], subgradient[i] = moved[i], latest
    return sqrt(dual), sqrt(primal)
