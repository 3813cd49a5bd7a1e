"""A matrix that is held elsewhere. Only products and announced columns come to the solver."""

import numpy as np

from libc.string cimport memcpy

from hdstats._core.matrix cimport Matrix


cdef class RemoteMatrix(Matrix):
    """`source` is a `Fetched` storage."""

    cdef object source, given_rows, last_products
    cdef dict announced
    cdef Py_ssize_t ahead

    def __init__(self, source, rows, bint intercept, moments):
        self._lay_out(source.shape, rows, intercept, 1)
        self.source, self.given_rows, self.announced, self.remote = source, rows, {}, True
        self.ahead = min(source.cells_kept // self.stored_rows // 4, self.n_columns // 32)
        self.fetch_cost = 2 * self.n_columns / max(self.ahead, 1)  # more columns than that would take a pass too
        self._normalize(None, moments)

    cdef int prefetch(self, const Py_ssize_t* columns, Py_ssize_t count) except -1 nogil:
        with gil:
            self._load(np.array(sorted({columns[k] - self.intercept for k in range(count)} - {-1}), np.intp))
        return 0

    def _load(self, wanted):
        """If that takes a pass, it also brings the columns with the largest products, which tend to be wanted next."""
        if self.ahead and self.last_products is not None and self.source.lacks(wanted):
            likely = np.union1d(wanted, np.argpartition(-np.abs(self.last_products), self.ahead)[:self.ahead])
            if self.source.can_keep(len(likely)):
                self.source.take(None, likely)
        self.announced = dict(zip(wanted.tolist(), self.source.take(self.given_rows, wanted).T))

    cdef int correlate(self, const double* vector, double* out) except -1 nogil:
        Matrix.correlate(self, vector, out)
        with gil:
            self.last_products = np.array(<double[:self.n_columns]>out)[self.intercept:]
        return 0

    def many_products(self, vectors):
        padded = np.zeros((len(vectors), self.stored_rows))
        padded[:, self.rows] = vectors
        products, totals = np.empty((len(vectors), self.n_columns)), vectors.sum(axis=1, keepdims=True)
        products[:, :self.intercept], products[:, self.intercept:] = totals, self.source.products(padded)
        products -= self.centres * totals
        products *= self.units
        products[:, self.far_from_zero] = vectors @ self.take(self.far_from_zero)
        return products / self.n_rows

    cdef void read(self, Py_ssize_t stored_column, double* out) noexcept nogil:
        with gil:
            copy(self.announced[stored_column], out)

    cdef int multiply(self, const double* vector, double* out) except -1 nogil:
        with gil:
            copy(self.source.products(np.array(<double[:self.stored_rows]><double*>vector)), out)
        return 0


cdef int copy(const double[::1] values, double* out) except -1:
    if values.shape[0]:
        memcpy(out, &values[0], values.shape[0] * sizeof(double))
    return 0
