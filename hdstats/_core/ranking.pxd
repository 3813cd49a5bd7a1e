# Sorting by a key, largest first, with ties in the order of the index.

from libc.stdlib cimport qsort


cdef struct Ranked:
    double key
    Py_ssize_t index


cdef inline int largest_first(const void* left, const void* right) noexcept nogil:
    cdef const Ranked* a = <const Ranked*>left
    cdef const Ranked* b = <const Ranked*>right
    if a.key != b.key:
        return -1 if a.key > b.key else 1
    return -1 if a.index < b.index else 1


cdef inline void sort(Ranked* items, Py_ssize_t count) noexcept nogil:
    qsort(items, count, sizeof(Ranked), largest_first)


cdef inline Ranked[::1] ranked_array(Py_ssize_t count):
    import numpy as np
    return np.zeros(count + 1, dtype=np.dtype([("key", float), ("index", np.intp)], align=True))
