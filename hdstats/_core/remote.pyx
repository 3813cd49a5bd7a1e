"""A matrix that is held elsewhere. Only products and announced columns come to the solver."""

import numpy as np

from libc.string cimport memcpy

from hdstats._core.matrix cimport Matrix

cdef enum:
    CELLS_KEPT = 10000000  # of columns fetched earlier, which often come back


cdef class RemoteMatrix(Matrix):
    """`source` has a `shape`, `take(rows, columns)` and `products(vector)`."""

    cdef object source, given_rows
    cdef dict cache

    def __init__(self, source, rows, bint intercept, moments):
        self._lay_out(source.shape, rows, intercept, 1)
        self.source, self.given_rows, self.cache, self.remote, self.fetch_cost = source, rows, {}, True, 100
        self._normalize(None, moments)

    cdef int prefetch(self, const Py_ssize_t* columns, Py_ssize_t count) except -1 nogil:
        with gil:
            self._load({columns[k] - self.intercept for k in range(count)} - {-1})
        return 0

    def _load(self, wanted):
        absent = sorted(wanted - self.cache.keys())
        if absent:
            if (len(self.cache) + len(absent)) * self.n_rows > CELLS_KEPT:
                self.cache = {column: self.cache[column] for column in wanted & self.cache.keys()}
            self.cache.update(zip(absent, self.source.take(self.given_rows, np.array(absent)).T))

    cdef void read(self, Py_ssize_t stored_column, double* out) noexcept nogil:
        with gil:
            copy(self.cache[stored_column], out)

    cdef int multiply(self, const double* vector, double* out) except -1 nogil:
        with gil:
            copy(self.source.products(np.array(<double[:self.stored_rows]><double*>vector)), out)
        return 0


cdef int copy(const double[::1] values, double* out) except -1:
    memcpy(out, &values[0], values.shape[0] * sizeof(double))
    return 0
