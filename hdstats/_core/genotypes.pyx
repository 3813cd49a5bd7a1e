"""Genotypes as a PLINK .bed file packs them, four to a byte, after some dense covariates."""

import numpy as np

from cython.parallel cimport prange

from hdstats._core.blas cimport dot
from hdstats._core.matrix cimport Matrix

cdef enum:
    RUN = 64  # bytes of each marker per turn: their tables stay in the second-level cache


cdef class GenotypeMatrix(Matrix):
    """From a byte's low bits up, the codes 0, 2 and 3 are 2, 1 and 0 copies of the first allele.

    Code 1 is a missing call, and stands for that marker's `fill`. A product takes one look-up for each byte,
    in tables of what each of its 256 values adds: through its dosages, and through its missing calls.
    """

    cdef const unsigned char[:, ::1] packed
    cdef const double[::1] fills
    cdef const double[::1, :] covariates
    cdef double[:, :, ::1] tables
    cdef Py_ssize_t first

    def __init__(self, packed, fills, covariates, rows, weights, bint intercept, int threads, moments):
        self.packed, self.fills, self.covariates, self.first = packed, fills, covariates, covariates.shape[1]
        self._lay_out((len(covariates), self.first + len(packed)), rows, intercept, threads)
        self.tables, self.piece, self.fetch_cost = np.empty((packed.shape[1], 256, 2)), 2048, 30
        self._normalize(weights, moments)

    cdef void read(self, Py_ssize_t stored_column, double* out) noexcept nogil:
        cdef Py_ssize_t i
        cdef const Py_ssize_t* rows = &self.rows[0]
        if stored_column < self.first:
            for i in range(self.n_rows):
                out[i] = self.covariates[rows[i], stored_column]
            return
        cdef const unsigned char* codes = &self.packed[stored_column - self.first, 0]
        cdef double dosages[4]
        dosages[0], dosages[1], dosages[2], dosages[3] = 2, self.fills[stored_column - self.first], 1, 0
        for i in range(self.n_rows):
            out[i] = dosages[codes[rows[i] >> 2] >> 2 * (rows[i] & 3) & 3]

    cdef int multiply(self, const double* vector, double* out) except -1 nogil:
        cdef Py_ssize_t position, j
        for position in prange(self.packed.shape[1], num_threads=self.threads, schedule="static"):
            self.tabulate(position, vector)
        for j in range(self.first):
            out[j] = dot(self.stored_rows, &self.covariates[0, j], vector)
        return Matrix.multiply(self, vector, out)

    cdef void tabulate(self, Py_ssize_t position, const double* vector) noexcept nogil:
        """Each sample in turn quadruples the table."""
        cdef Py_ssize_t k, code, entry, size = 1
        cdef double* table = &self.tables[position, 0, 0]
        cdef double value
        table[0] = table[1] = 0
        for k in range(4 * position, 4 * position + 4):
            value = vector[k] if k < self.stored_rows else 0
            for code in range(3, -1, -1):
                for entry in range(size):
                    table[2 * (code * size + entry)] = table[2 * entry] + value * (2 * (code == 0) + (code == 2))
                    table[2 * (code * size + entry) + 1] = table[2 * entry + 1] + value * (code == 1)
            size *= 4

    cdef void multiply_piece(self, Py_ssize_t start, const double* vector, double* out) noexcept nogil:
        cdef Py_ssize_t j, k, run, count, width = self.packed.shape[1]
        cdef Py_ssize_t stop = min(start + self.piece, self.stored_columns)
        cdef const unsigned char* codes
        cdef const double* tables
        cdef const double* entry
        cdef double sums[4]
        start = max(start, self.first)
        for j in range(start, stop):
            out[j] = 0
        for run in range((width + RUN - 1) // RUN):
            count, tables = min(RUN, width - run * RUN), &self.tables[run * RUN, 0, 0]
            for j in range(start, stop):
                codes = &self.packed[j - self.first, run * RUN]
                sums[0] = sums[1] = sums[2] = sums[3] = 0
                for k in range(count // 2):
                    entry = tables + 1024 * k + 2 * codes[2 * k]
                    sums[0], sums[1] = sums[0] + entry[0], sums[1] + entry[1]
                    entry = tables + 1024 * k + 512 + 2 * codes[2 * k + 1]
                    sums[2], sums[3] = sums[2] + entry[0], sums[3] + entry[1]
                if count % 2:
                    entry = tables + 512 * (count - 1) + 2 * codes[count - 1]
                    sums[0], sums[1] = sums[0] + entry[0], sums[1] + entry[1]
                out[j] += sums[0] + sums[2] + self.fills[j - self.first] * (sums[1] + sums[3])


def mean_dosages(const unsigned char[:, ::1] packed, Py_ssize_t n_samples):
    """Each marker's mean over its calls; 0 if it has none."""
    cdef Py_ssize_t j, k, code, byte, dosage, calls, whole = n_samples // 4
    cdef long long tally
    cdef long long tallies[256]  # dosages in the high half, calls in the low
    result = np.zeros(packed.shape[0])
    cdef double[::1] out = result
    for byte in range(256):
        tallies[byte] = 0
        for k in range(4):
            code = byte >> 2 * k & 3
            tallies[byte] += (<long long>(2 * (code == 0) + (code == 2)) << 32) + (code != 1)
    with nogil:
        for j in range(packed.shape[0]):
            tally = 0
            for k in range(whole):
                tally += tallies[packed[j, k]]
            dosage, calls = tally >> 32, <unsigned int>tally
            for k in range(n_samples % 4):
                code = packed[j, whole] >> 2 * k & 3
                dosage, calls = dosage + 2 * (code == 0) + (code == 2), calls + (code != 1)
            out[j] = <double>dosage / max(calls, 1)
    return result
