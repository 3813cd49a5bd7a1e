"""Counts of pairs in order, in O(n log n)."""

import numpy as np


def weight_below(keys, const Py_ssize_t[::1] ranks, const double[::1] weights, limits):
    """For each row, the weight of the rows with a key below its limit: those of a lower rank, and those of its own."""
    cdef Py_ssize_t i, j, node, added = 0, n = ranks.shape[0]
    cdef const Py_ssize_t[::1] by_key = np.argsort(keys), by_limit = np.argsort(limits)
    cdef const Py_ssize_t[::1] counts = np.searchsorted(keys[by_key], limits[by_limit])
    result = np.zeros((2, n))
    cdef double[:, ::1] out = result
    cdef double[::1] tree = np.zeros(n + 1), at_rank = np.zeros(n)  # Fenwick's tree of the weights by rank
    with nogil:
        for j in range(n):
            while added < counts[j]:
                i, added = by_key[added], added + 1
                at_rank[ranks[i]] += weights[i]
                node = ranks[i] + 1
                while node <= n:
                    tree[node] += weights[i]
                    node += node & -node
            i = by_limit[j]
            node, out[1, i] = ranks[i], at_rank[ranks[i]]
            while node > 0:
                out[0, i] += tree[node]
                node -= node & -node
    return result
