"""The sorted-L1 norm, the sum of w_i |x|_(i) for decreasing weights: its proximal step and its dual."""

import numpy as np

from libc.math cimport copysign, fabs

from hdstats._core.ranking cimport Ranked, ranked_array, sort


cdef void pool_excess(
    Ranked* items, Py_ssize_t count, const double* weights, double level, Ranked* pools
) noexcept nogil:
    """Sort, and replace the keys by the decreasing sequence nearest to key - level * weight.

    Its positive part is the proximal step. `pools` is scratch space for the pooled adjacent violators:
    a mean and a length each.
    """
    cdef Py_ssize_t i, length, top = 0
    cdef double mean
    sort(items, count, pools)
    for i in range(count):
        mean, length = items[i].key - level * weights[i], 1
        while top > 0 and pools[top - 1].key <= mean:
            top -= 1
            length += pools[top].index
            mean += (pools[top].key - mean) * pools[top].index / length
        pools[top] = Ranked(mean, length)
        top += 1
    for i in range(count - 1, -1, -1):
        items[i].key = pools[top - 1].key
        pools[top - 1].index -= 1
        top -= pools[top - 1].index == 0


cdef double sorted_dual_norm(Ranked* items, Py_ssize_t count, const double* weights) noexcept nogil:
    """That of sorted keys."""
    cdef double keys = 0, total = 0, largest = 0
    cdef Py_ssize_t i
    for i in range(count):
        keys, total = keys + items[i].key, total + weights[i]
        largest = max(largest, keys / total)
    return largest


def proximal_step(const double[::1] z, const double[::1] weights):
    """The minimizer of |x - z|^2 / 2 plus the norm of x."""
    cdef Py_ssize_t i, count = z.shape[0]
    if weights.shape[0] != count:
        raise ValueError(f"There must be {count} weights, not {weights.shape[0]}.")
    cdef Ranked[::1] items = ranked_array(count), pools = ranked_array(count)
    result = np.empty(count)
    cdef double[::1] out = result
    for i in range(count):
        items[i] = Ranked(fabs(z[i]), i)
    pool_excess(&items[0], count, &weights[0], 1, &pools[0])
    for i in range(count):
        out[items[i].index] = copysign(max(items[i].key, 0), z[items[i].index])
    return result
