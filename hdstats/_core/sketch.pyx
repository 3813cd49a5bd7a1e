"""Normalized columns in two bytes a cell. A pass is bound by memory traffic, and most columns need only the first."""

import numpy as np

from cython.parallel cimport prange
from libc.math cimport copysign, fabs, lrint, sqrt
from libc.stdint cimport int16_t
from libc.string cimport memset

from hdstats._core.kernels cimport LANES, byte_dot, round_column


cdef class Sketch:
    """A cell is (256 high + low) steps, to within half a step. `roughness` bounds the root mean square of what
    the high bytes leave out of a column, in steps.
    """

    def __init__(self, Py_ssize_t n, Py_ssize_t p, int threads):
        self.n, self.padded, self.threads = n, (n + LANES - 1) // LANES * LANES, threads
        self.high, self.low = np.empty((2, p, self.padded), dtype=np.int8)
        self.vector = np.zeros(self.padded, dtype=np.int16)
        self.steps, self.roughness = np.empty((2, p))

    cdef void draw(self, Py_ssize_t column, const double* values, double centre, double unit) noexcept nogil:
        cdef double squares
        memset(&self.high[column, self.padded - LANES], 0, LANES)
        memset(&self.low[column, self.padded - LANES], 0, LANES)
        self.steps[column] = unit * round_column(
            self.n, values, centre, &self.high[column, 0], &self.low[column, 0], &squares
        )
        self.roughness[column] = sqrt(squares / self.n) + 0.51

    cdef double correlate(self, const double* vector, const double* gains, double level, double* out) noexcept nogil:
        """As `Matrix.correlate_roughly`. The vector is rounded too, so that its products are exact."""
        cdef Py_ssize_t i, j, n = self.n
        cdef double product, bound, size = 1e-290, square = 0, largest_step = 0
        for i in range(n):
            size = max(size, fabs(vector[i]))
        size /= 32767
        for i in range(n):
            self.vector[i] = <int16_t>lrint(vector[i] / size)
            square += <double>self.vector[i] * self.vector[i]
        cdef double length = sqrt(square * n), factor = size / n
        for j in prange(self.steps.shape[0], num_threads=self.threads, schedule="static"):
            product = 256 * byte_dot(self.padded, &self.high[j, 0], &self.vector[0])
            bound = (fabs(product) + self.roughness[j] * length) * self.steps[j] * factor
            if level > 0 and bound * gains[j] < level:
                out[j] = copysign(bound, product)
            else:
                product = product + byte_dot(self.padded, &self.low[j, 0], &self.vector[0])
                out[j] = product * self.steps[j] * factor
        for j in range(self.steps.shape[0]):
            largest_step = max(largest_step, self.steps[j])
        # Rounding moves a cell by half a step, and a row of the vector by half of `size`.
        return 0.51 * largest_step * (length * factor + 32639 * size)
