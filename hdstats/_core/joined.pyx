"""The columns of two matrices, the second of which has one row for several of the design's."""

import numpy as np

from libc.string cimport memset

from hdstats._core.matrix cimport Matrix


cdef class JoinedMatrix(Matrix):
    """Row i of the `assay`'s columns is its row `codes[i]`. Column j is the `sources[j]`-th of both matrices' columns.

    Both are normalized as the whole is. With R for the 0/1 matrix that repeats the rows, (RA)'v = A'(R'v), so a pass
    sums the vector by row of the assay and then reads each of its cells once.
    """

    cdef Matrix own, assay
    cdef const Py_ssize_t[::1] codes, sources
    cdef double[::1] by_row, both, gains

    def __init__(self, Matrix own, Matrix assay, codes, sources):
        """`sources` does not count intercepts."""
        self._lay_out((len(codes), len(sources)), None, own.intercept, assay.threads)
        self.own, self.assay, self.codes = own, assay, codes
        self.remote, self.fetch_cost = own.remote or assay.remote, assay.fetch_cost
        positions = sources + self.intercept * (1 + (sources >= own.n_columns - self.intercept))
        self.sources = np.append(0, positions) if self.intercept else positions
        self.by_row = np.empty(assay.n_rows)
        self.both, self.gains = np.zeros((2, own.n_columns + assay.n_columns))
        self._normalize(None, tuple(np.concatenate(each)[sources] for each in zip(own.moments, assay.moments)))

    def centre_columns(self):
        self.own.centre_columns()
        self.assay.centre_columns()
        Matrix.centre_columns(self)

    cdef int prefetch(self, const Py_ssize_t* columns, Py_ssize_t count) except -1 nogil:
        if self.remote and count:
            with gil:
                wanted = np.asarray(self.sources)[np.asarray(<Py_ssize_t[:count]><Py_ssize_t*>columns)]
                announce(self.own, wanted[wanted < self.own.n_columns])
                announce(self.assay, wanted[wanted >= self.own.n_columns] - self.own.n_columns)
        return 0

    cdef void fetch(self, Py_ssize_t column, double* out) noexcept nogil:
        cdef Py_ssize_t i, source = self.sources[column]
        if source < self.own.n_columns:
            self.own.fetch(source, out)
            return
        self.assay.fetch(source - self.own.n_columns, &self.by_row[0])
        for i in range(self.n_rows):
            out[i] = self.by_row[self.codes[i]]

    cdef int correlate(self, const double* vector, double* out) except -1 nogil:
        self.sum_by_row(vector)
        self.own.correlate(vector, &self.both[0])
        self.assay.correlate(&self.by_row[0], &self.both[self.own.n_columns])
        self.arrange(out)
        return 0

    cdef double correlate_roughly(
        self, const double* vector, const double* gains, double level, double* out
    ) except -1 nogil:
        cdef Py_ssize_t j, first = self.own.n_columns
        cdef double error
        for j in range(self.n_columns):
            self.gains[self.sources[j]] = gains[j]
        self.sum_by_row(vector)
        self.own.correlate(vector, &self.both[0])
        error = self.assay.correlate_roughly(&self.by_row[0], &self.gains[first], level, &self.both[first])
        self.arrange(out)
        return error

    def many_products(self, vectors):
        by_row = np.zeros((self.assay.n_rows, len(vectors)))
        np.add.at(by_row, self.codes, vectors.T * (<double>self.assay.n_rows / self.n_rows))
        both = self.own.many_products(vectors), self.assay.many_products(np.ascontiguousarray(by_row.T))
        return np.hstack(both)[:, self.sources]

    cdef void sum_by_row(self, const double* vector) noexcept nogil:
        """Scaled, because the assay divides its products by its own number of rows."""
        cdef Py_ssize_t i
        cdef double share = <double>self.assay.n_rows / self.n_rows
        memset(&self.by_row[0], 0, self.assay.n_rows * sizeof(double))
        for i in range(self.n_rows):
            self.by_row[self.codes[i]] += share * vector[i]

    cdef void arrange(self, double* out) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.n_columns):
            out[j] = self.both[self.sources[j]]


cdef int announce(Matrix matrix, const Py_ssize_t[::1] columns) except -1:
    return matrix.prefetch(&columns[0], columns.shape[0]) if columns.shape[0] else 0
