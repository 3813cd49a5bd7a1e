"""What the solver needs of a design, however it is stored."""

import numpy as np

from cython.parallel cimport prange, threadid

from hdstats._core.blas cimport dot
from hdstats._core.kernels cimport shifted_sums

cdef enum:
    CELLS_WORTH_THREADS = 400000
    COLUMNS_PER_PREFETCH = 4096


cdef class Matrix:
    """Normalized columns (x - centre) * unit, of weighted mean square 1, on distinct rows of a storage.

    With an intercept, column 0 is all ones and the others are centred. A column that carries no
    information has unit 0, and is never fetched by the solver. `fetch_cost` is the time to fetch
    a column, relative to that column's share of `correlate`.

    A storage defines `read` and `multiply_piece` on its own columns. Work is cut into the same pieces
    for any number of threads, so that rounding is the same too.
    """

    def _lay_out(self, shape, rows, bint intercept, int threads):
        self.stored_rows, self.stored_columns = shape
        self.all_rows = rows is None
        self.rows = np.arange(self.stored_rows) if rows is None else rows
        self.intercept, self.piece, self.fetch_cost = intercept, 256, 4
        self.n_rows, self.n_columns = self.rows.shape[0], self.stored_columns + intercept
        self.threads = threads if self.stored_rows * self.stored_columns >= CELLS_WORTH_THREADS else 1
        self.scattered, self.scratch = np.zeros(self.stored_rows), np.empty(self.n_rows)

    def _normalize(self, weights, moments):
        """`moments`, the stored columns' weighted means and variances, are computed unless they are known."""
        self.moments = means, variances = self._moments(weights) if moments is None else moments
        sds = np.sqrt(np.maximum(variances, 0))
        sds[sds <= 1e-14 * np.abs(means)] = 0  # constant but for rounding
        if self.intercept:
            self.means, self.sds = np.concatenate(([1.0], means)), np.concatenate(([0.0], sds))
            self.centres, sizes = np.concatenate(([0.0], means)), np.concatenate(([1.0], sds))
        else:
            self.means, self.sds = means, sds
            self.centres, sizes = np.zeros_like(means), np.hypot(means, sds)
        self._scale(sizes)

    def centre_columns(self):
        """For a loss that no shift of the linear predictor changes, and so has no intercept. Call it before any use."""
        self.centres = self.means
        self._scale(self.sds)

    def _scale(self, sizes):
        self.units = np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > 0)
        self.centre, self.unit = self.centres, self.units
        # Centring after the product would cancel too many digits of these columns.
        self.far_from_zero = np.flatnonzero(np.abs(self.centres) * self.units > 1e3)

    def _moments(self, const double[::1] weights):
        """One pass, about the heaviest row so that little cancels."""
        cdef Py_ssize_t start, p = self.stored_columns, heaviest = np.argmax(weights)
        result = np.zeros((3, p + 1))
        cdef double[:, ::1] sums = result, scratch = np.empty((self.threads, self.n_rows + 2 * self.piece))
        for start in prange(0, p, self.piece, nogil=True, num_threads=self.threads, schedule="static"):
            self.sum_piece(start, &weights[0], heaviest, &scratch[threadid(), 0], &sums[0, 0])
        origins, shifts, squares = result[0, :p], result[1, :p] / self.n_rows, result[2, :p] / self.n_rows
        return origins + shifts, squares - shifts**2

    cdef void sum_piece(
        self, Py_ssize_t start, const double* weights, Py_ssize_t heaviest, double* scratch, double* sums
    ) noexcept nogil:
        """Set three rows, each one longer than the stored columns: the origins, and the two sums about them."""
        cdef Py_ssize_t j, stride = self.stored_columns + 1
        cdef double both[2]
        for j in range(start, min(start + self.piece, self.stored_columns)):
            self.read(j, scratch)
            shifted_sums(self.n_rows, scratch, scratch[heaviest], weights, both)
            sums[j], sums[stride + j], sums[2 * stride + j] = scratch[heaviest], both[0], both[1]

    cdef void read(self, Py_ssize_t stored_column, double* out) noexcept nogil:
        """A stored column's values in the rows in use."""

    cdef void multiply_piece(self, Py_ssize_t start, const double* vector, double* out) noexcept nogil:
        """out[j] = (stored column j)' vector over all stored rows, for one piece of the columns."""

    cdef int multiply(self, const double* vector, double* out) except -1 nogil:
        cdef Py_ssize_t start
        for start in prange(0, self.stored_columns, self.piece, num_threads=self.threads, schedule="static"):
            self.multiply_piece(start, vector, out)
        return 0

    cdef int prefetch(self, const Py_ssize_t* columns, Py_ssize_t count) except -1 nogil:
        """Announce the next columns to be fetched. A `remote` storage can fetch no others."""
        return 0

    cdef void fetch(self, Py_ssize_t column, double* out) noexcept nogil:
        cdef Py_ssize_t i
        cdef double centre = self.centre[column], unit = self.unit[column]
        if self.intercept and column == 0:
            for i in range(self.n_rows):
                out[i] = 1
            return
        self.read(column - self.intercept, out)
        for i in range(self.n_rows):
            out[i] = (out[i] - centre) * unit

    cdef void fetch_band(
        self, Py_ssize_t column, Py_ssize_t top, Py_ssize_t count, const double* factors, double* out
    ) noexcept nogil:
        """So many rows of a column, each times its factor. Only a dense storage has it."""

    cdef int correlate(self, const double* vector, double* out) except -1 nogil:
        """out = X' vector / n"""
        cdef Py_ssize_t i, j
        cdef const double* padded = vector
        cdef const double* centre = &self.centre[0]
        cdef const double* unit = &self.unit[0]
        cdef double total = 0, per_row = 1.0 / self.n_rows
        for i in range(self.n_rows):
            total += vector[i]
        if not self.all_rows:
            for i in range(self.n_rows):
                self.scattered[self.rows[i]] = vector[i]
            padded = &self.scattered[0]
        self.multiply(padded, out + self.intercept)
        if self.intercept:
            out[0] = total
        for j in range(self.n_columns):
            out[j] = (out[j] - centre[j] * total) * unit[j] * per_row
        if self.far_from_zero.shape[0]:
            self.prefetch(&self.far_from_zero[0], self.far_from_zero.shape[0])
        for i in range(self.far_from_zero.shape[0]):
            j = self.far_from_zero[i]
            self.fetch(j, &self.scratch[0])
            out[j] = dot(self.n_rows, &self.scratch[0], vector) * per_row
        return 0

    cdef double correlate_roughly(
        self, const double* vector, const double* gains, double level, double* out
    ) except -1 nogil:
        """The same, if need be less exactly. Return a bound on each entry's error.

        An entry whose size, times its gain, is surely below a positive level may be overstated up to that level.
        """
        self.correlate(vector, out)
        return 0

    def take(self, const Py_ssize_t[::1] columns):
        """The given normalized columns, as a column-major array."""
        taken = np.empty((self.n_rows, columns.shape[0]), order="F")
        cdef double[::1, :] out = taken
        cdef Py_ssize_t k
        with nogil:
            for k in range(columns.shape[0]):
                if k % COLUMNS_PER_PREFETCH == 0:
                    self.prefetch(&columns[k], min(COLUMNS_PER_PREFETCH, columns.shape[0] - k))
                self.fetch(columns[k], &out[0, k])
        return taken

    def restore(self, const Py_ssize_t[::1] columns, double[::1] coefficients, double shift):
        """Put coefficients in the data's units, in place. An intercept must be the first, and gains the shift."""
        cdef Py_ssize_t k
        for k in range(columns.shape[0]):
            coefficients[k] *= self.unit[columns[k]]
            shift -= coefficients[k] * self.centre[columns[k]]
        if self.intercept:
            coefficients[0] += shift

    def products(self, const double[::1] vector):
        """X' vector / n"""
        result = np.empty(self.n_columns)
        cdef double[::1] out = result
        with nogil:
            self.correlate(&vector[0], &out[0])
        return result

    def many_products(self, vectors):
        """Those of each row. A `remote` storage needs only one pass for all."""
        return np.reshape([self.products(row) for row in vectors], (len(vectors), self.n_columns))
