"""Sorting by a key, largest first."""

import numpy as np

from libc.string cimport memcpy


cdef Ranked[::1] ranked_array(Py_ssize_t count):
    return np.zeros(count + 1, dtype=np.dtype([("key", float), ("index", np.intp)], align=True))


cdef void sort(Ranked* items, Py_ssize_t count, Ranked* spare) noexcept nogil:
    """A stable merge sort that does little work on what is nearly in order. `spare` is as long as `items`."""
    cdef Py_ssize_t i, j, left, half = count // 2
    cdef Ranked item
    if count <= 24:
        for i in range(1, count):
            item, j = items[i], i
            while j > 0 and items[j - 1].key < item.key:
                items[j] = items[j - 1]
                j -= 1
            items[j] = item
        return
    sort(items, half, spare)
    sort(items + half, count - half, spare)
    left = half
    while left > 0 and items[left - 1].key < items[half].key:
        left -= 1
    memcpy(spare, items + left, (half - left) * sizeof(Ranked))
    cdef Ranked* first = spare
    cdef Ranked* first_end = spare + half - left
    cdef Ranked* second = items + half
    cdef Ranked* out = items + left
    cdef bint from_second
    while first < first_end and second < items + count:
        from_second = first.key < second.key
        out[0] = (second if from_second else first)[0]
        out, first, second = out + 1, first + 1 - from_second, second + from_second
    memcpy(out, first, (first_end - first) * sizeof(Ranked))
