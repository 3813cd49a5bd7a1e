"""The columns in play, with a quadratic model of the loss on them."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange
from libc.math cimport sqrt
from libc.stdint cimport int16_t
from libc.string cimport memcpy, memset

from hdstats._core.blas cimport axpy, dot, gemm, gemv, syrk
from hdstats._core.kernels cimport add_cross_products, combine_shorts, has_wide_vectors, scale_rows
from hdstats._core.kernels cimport correlate_shorts, round_to_shorts

cdef enum:
    TILE = 128  # columns per task; fixed, so that rounding does not depend on the threads
    BAND = 512  # and rows per task
    GRAM_BAND = 376  # rows that stay in cache while their products are summed
    CELLS_WORTH_THREADS = 200000
    CELLS_WORTH_MIRROR = 50000
    WORK_BETWEEN_SIGNALS = 100000000


cdef int check_signals() except -1 with gil:
    return PyErr_CheckSignals()


cdef object aligned_matrix(Py_ssize_t rows, Py_ssize_t columns):
    """One that starts a cache line, so that wide loads seldom straddle two."""
    cdef double[::1] cells = np.empty(rows * columns + 8)
    cdef Py_ssize_t first = -<size_t>&cells[0] % 64 // sizeof(double)
    return cells.base[first:first + rows * columns].reshape((rows, columns), order="F")


cdef class WorkingSet:
    """Copies of some columns, each in a slot, with their coefficients. All other coefficients are 0.

    `gradient` is the *negative* gradient by slot: that of the loss between steps, and that of its
    quadratic model during one. The model's Hessian is damping * X'MX/n for the loss's frozen M. It is
    held as a Gram matrix over the first `modelled` slots; a set much wider than it is tall (ridge,
    say) works through the model's residual instead. `edition` changes whenever the Hessian does.
    """

    def __init__(self, Matrix matrix, Loss loss):
        self.matrix, self.loss, self.n = matrix, loss, matrix.n_rows
        self.gram_limit = max(300, 4 * self.n)
        self.has_gram, self.damping = True, 1
        self.column_at = np.empty(matrix.n_columns, dtype=np.intp)
        self.slot_of = np.full(matrix.n_columns, -1, dtype=np.intp)
        self.beta, self.gradient, self.diagonal = np.zeros((3, matrix.n_columns))
        self.residual, self.model_residual, self.scratch, self.curved = np.zeros((4, self.n))
        self.panel = aligned_matrix(self.n, min(PANEL, matrix.n_columns))
        self.columns, self.gram = np.empty((self.n, 1), order="F"), np.empty((1, 1), order="F")
        self.bands = None
        self.capacity, self.mirror = 1, np.empty((self.n, 1), dtype=np.int16, order="F")
        self.mirror_steps = np.empty(matrix.n_columns)
        self.short_slots = np.empty(matrix.n_columns, np.float32)
        self.short_rows = np.empty(2 * self.n, np.float32)

    cdef int add(self, Py_ssize_t column) except -1 nogil:
        """Give a column the last slot, with its exact gradient."""
        cdef Py_ssize_t slot = self.size
        if slot == self.capacity:
            self.reserve(max(64, 2 * self.capacity))
        self.size += 1
        self.column_at[slot], self.slot_of[column] = column, slot
        self.matrix.fetch(column, &self.columns[0, slot])
        self.beta[slot] = 0
        self.gradient[slot] = dot(self.n, &self.columns[0, slot], &self.residual[0]) / self.n
        return self.spend(4 * self.n)

    cdef int reserve(self, Py_ssize_t capacity) except -1 nogil:
        with gil:
            if capacity > self.capacity:
                self.capacity = min(capacity, self.matrix.n_columns)
                columns = aligned_matrix(self.n, self.capacity)
                columns[:, :self.size] = self.columns[:, :self.size]
                self.columns = columns
        return 0

    cdef void remove(self, Py_ssize_t column) noexcept nogil:
        """Drop a column whose coefficient is 0; the last one takes its slot."""
        cdef Py_ssize_t slot = self.slot_of[column], last = self.size - 1, other
        if slot < last:
            if last >= self.modelled:
                self.modelled = min(self.modelled, slot)
            elif self.has_gram:
                memcpy(&self.gram[0, slot], &self.gram[0, last], self.size * sizeof(double))
                self.gram[slot, slot] = self.gram[last, last]
                for other in range(last):
                    self.gram[slot, other] = self.gram[other, slot]
            if last >= self.mirrored:
                self.mirrored = min(self.mirrored, slot)
            else:
                memcpy(&self.mirror[0, slot], &self.mirror[0, last], self.n * sizeof(int16_t))
                self.mirror_steps[slot] = self.mirror_steps[last]
            memcpy(&self.columns[0, slot], &self.columns[0, last], self.n * sizeof(double))
        self.move_last_to(slot)

    cdef void move_last_to(self, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t last = self.size - 1, column = self.column_at[slot]
        self.beta[slot], self.gradient[slot] = self.beta[last], self.gradient[last]
        self.diagonal[slot], self.column_at[slot] = self.diagonal[last], self.column_at[last]
        self.slot_of[self.column_at[slot]] = slot
        self.slot_of[column] = -1
        self.size, self.modelled, self.mirrored = last, min(self.modelled, last), min(self.mirrored, last)

    cdef double pass_cost(self) noexcept nogil:
        return <double>self.n * self.size

    cdef void discard_model(self, double damping) noexcept nogil:
        """Take the curvature at the current point for the next model."""
        self.loss.freeze_curvature()
        self.damping, self.modelled = damping, 0
        self.edition += 1

    cdef int build_model(self) except -1 nogil:
        """Extend the model to every slot."""
        cdef Py_ssize_t slot
        if self.size > self.gram_limit if self.has_gram else self.size < 0.7 * self.gram_limit:
            self.has_gram, self.modelled = not self.has_gram, 0
        if self.has_gram:
            if self.size > self.gram.shape[1]:
                grow_gram(self)
            if self.sums_bands():
                gram_from_bands(self)
            while self.modelled < self.size:
                slot, self.modelled = self.modelled, min(self.modelled + PANEL, self.size)
                self.add_gram_panel(slot, self.modelled)
                self.spend(<double>self.n * self.modelled * (self.modelled - slot) / 4)
        else:
            memcpy(&self.model_residual[0], &self.residual[0], self.n * sizeof(double))
            for slot in range(self.modelled, self.size):
                self.loss.apply_curvature(&self.columns[0, slot], &self.curved[0])
                self.diagonal[slot] = dot(self.n, &self.columns[0, slot], &self.curved[0])
                self.diagonal[slot] *= self.damping / self.n
        self.modelled = self.size
        return 0

    cdef bint sums_bands(self) noexcept nogil:
        """Whether to make the whole Gram matrix anew, from bands of rows."""
        cdef bint is_mostly_new = self.size - self.modelled > max(self.modelled, 32) and self.size <= 2000
        return is_mostly_new and self.loss.diagonal and (self.n > 4 * BAND or not has_wide_vectors())

    cdef void copy_band(self, Py_ssize_t top, Py_ssize_t rows, const double* factors, double* out) noexcept nogil:
        """So many rows of every slot, each times its factor."""
        cdef Py_ssize_t slot
        for slot in range(self.size):
            scale_rows(rows, &self.columns[top, slot], 0, 1, factors, out + slot * rows)

    cdef void add_gram_panel(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t slot, other, tile, tiles = (2 * stop + TILE - 1) // TILE
        for slot in range(start, stop):
            self.loss.apply_curvature(&self.columns[0, slot], &self.panel[0, slot - start])
        if self.threads() > 1:
            for tile in prange(tiles, num_threads=self.threads(), schedule="dynamic"):
                self.add_gram_tile(tile * TILE // 2, start, stop)
        else:
            for tile in range(tiles):
                self.add_gram_tile(tile * TILE // 2, start, stop)
        for other in range(start, stop):
            for slot in range(other + 1, stop):
                self.gram[slot, other] = self.gram[other, slot]
        for slot in range(start, stop):
            self.diagonal[slot] = self.gram[slot, slot]

    cdef void add_gram_tile(self, Py_ssize_t top, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Some rows of the panel, and their reflection left of it."""
        cdef Py_ssize_t slot, other, rows = min(TILE // 2, stop - top)
        self.multiply_panel(top, rows, start, stop)
        for other in range(top, min(top + rows, start)):
            for slot in range(start, stop):
                self.gram[slot, other] = self.gram[other, slot]

    cdef void multiply_panel(self, Py_ssize_t top, Py_ssize_t rows, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t k
        if has_wide_vectors():
            for k in range(start, stop):
                memset(&self.gram[top, k], 0, rows * sizeof(double))
            add_cross_products(
                self.n, rows, stop - start, self.damping / self.n, &self.columns[0, top], &self.panel[0, 0],
                &self.gram[top, start], self.gram.shape[0], False,
            )
            return
        if stop - start <= 6:  # too few to repay the packing that a matrix product begins with
            for k in range(stop - start):
                gemv(
                    b"T", self.n, rows, self.damping / self.n, &self.columns[0, top], self.n, &self.panel[0, k], 0,
                    &self.gram[top, start + k],
                )
            return
        gemm(
            b"T", b"N", rows, stop - start, self.n, self.damping / self.n, &self.columns[0, top], self.n,
            &self.panel[0, 0], self.n, 0, &self.gram[top, start], self.gram.shape[0],
        )

    cdef int threads(self) noexcept nogil:
        return self.matrix.threads if self.n * self.size >= CELLS_WORTH_THREADS else 1

    cdef void combine(self, const double* coefficients, double* out) noexcept nogil:
        """out = X coefficients"""
        cdef Py_ssize_t band, bands = (self.n + BAND - 1) // BAND
        if self.threads() > 1 and bands > 1:
            for band in prange(bands, num_threads=self.threads(), schedule="static"):
                self.combine_band(band * BAND, coefficients, out)
        else:
            for band in range(bands):
                self.combine_band(band * BAND, coefficients, out)

    cdef void combine_band(self, Py_ssize_t top, const double* coefficients, double* out) noexcept nogil:
        cdef Py_ssize_t start = 0, stop, rows = min(BAND, self.n - top)
        memset(out + top, 0, rows * sizeof(double))
        while start < self.size:
            stop = start
            while stop < self.size and coefficients[stop] != 0:
                stop += 1
            if stop > start:
                gemv(b"N", rows, stop - start, 1, &self.columns[top, start], self.n, coefficients + start, 1, out + top)
            start = stop + 1

    cdef void correlate(self, const double* vector, double* out) noexcept nogil:
        """out = X' vector / n"""
        cdef Py_ssize_t tile, tiles = (self.size + TILE - 1) // TILE
        if self.threads() > 1:
            for tile in prange(tiles, num_threads=self.threads(), schedule="static"):
                self.correlate_tile(tile * TILE, vector, out)
        else:
            for tile in range(tiles):
                self.correlate_tile(tile * TILE, vector, out)

    cdef void correlate_tile(self, Py_ssize_t top, const double* vector, double* out) noexcept nogil:
        cdef int count = min(TILE, self.size - top)
        gemv(b"T", self.n, count, 1.0 / self.n, &self.columns[0, top], self.n, vector, 0, out + top)

    cdef void multiply(self, const double* direction, double* out) noexcept nogil:
        """out = (the model's Hessian) direction"""
        cdef Py_ssize_t slot
        if self.has_gram:
            if self.size < 2 * TILE:
                self.multiply_tile(0, self.size, direction, out)
            else:
                for slot in prange(0, self.size, TILE, num_threads=self.threads(), schedule="static"):
                    self.multiply_tile(slot, min(TILE, self.size - slot), direction, out)
        else:
            self.combine(direction, &self.scratch[0])
            self.loss.apply_curvature(&self.scratch[0], &self.curved[0])
            self.correlate(&self.curved[0], out)
            for slot in range(self.size):
                out[slot] *= self.damping

    cdef void multiply_tile(self, Py_ssize_t top, Py_ssize_t count, const double* vector, double* out) noexcept nogil:
        gemv(b"T", self.size, count, 1, &self.gram[0, top], self.gram.shape[0], vector, 0, out + top)

    cdef int multiply_roughly(self, const double* direction, double* out) except -1 nogil:
        """The same to four digits, from a 16-bit `mirror` of the columns that is likelier to stay in cache."""
        if self.has_gram or self.n * self.size < CELLS_WORTH_MIRROR:
            self.multiply(direction, out)
            return self.spend(2.0 * self.n * self.size)
        cdef Py_ssize_t i, slot, top, half, n = self.n, size = self.size
        cdef float* by_slot = &self.short_slots[0]
        cdef float* by_row = &self.short_rows[0]
        cdef double unit = 1e-200
        if size > self.mirror.shape[1]:
            grow_mirror(self)
        for slot in range(self.mirrored, size):
            self.mirror_steps[slot] = round_to_shorts(n, &self.columns[0, slot], &self.mirror[0, slot])
        self.mirrored = size
        for slot in range(size):
            unit = max(unit, abs(direction[slot]))
        for slot in range(size):
            self.short_slots[slot] = <float>(direction[slot] / unit * self.mirror_steps[slot])
        for half in prange(2, num_threads=min(self.threads(), 2), schedule="static"):
            top = half * size // 2
            combine_shorts(n, (half + 1) * size // 2 - top, &self.mirror[0, top], by_slot + top, by_row + half * n)
        for i in range(n):
            self.scratch[i] = unit * (by_row[i] + by_row[n + i])
        self.loss.apply_curvature(&self.scratch[0], &self.curved[0])
        for i in range(n):
            self.short_rows[i] = <float>(self.curved[i] / unit)
        for top in prange(0, size, TILE, num_threads=self.threads(), schedule="static"):
            correlate_shorts(n, min(TILE, size - top), &self.mirror[0, top], by_row, by_slot + top)
        unit *= self.damping / n
        for slot in range(size):
            out[slot] = unit * self.short_slots[slot] * self.mirror_steps[slot]
        return self.spend(2.0 * n * size)

    cdef double gradient_at(self, Py_ssize_t slot) noexcept nogil:
        """The model's negative gradient in one slot, current even in the middle of a sweep."""
        if self.has_gram:
            return self.gradient[slot]
        return dot(self.n, &self.columns[0, slot], &self.model_residual[0]) / self.n

    cdef void set_coefficient(self, Py_ssize_t slot, double value) noexcept nogil:
        cdef double change = value - self.beta[slot]
        if change == 0:
            return
        self.beta[slot] = value
        if self.has_gram:
            axpy(self.size, -change, &self.gram[0, slot], &self.gradient[0])
        else:
            self.loss.apply_curvature(&self.columns[0, slot], &self.curved[0])
            axpy(self.n, -change * self.damping, &self.curved[0], &self.model_residual[0])
            self.stale = True

    cdef double probe(
        self, const Py_ssize_t* slots, Py_ssize_t count, const double* direction, double* slope
    ) noexcept nogil:
        """Return the model's curvature along a direction on some slots, and set its negative slope.

        Without a Gram matrix, X times the direction is left in `scratch`, and M times that in `curved`.
        """
        cdef Py_ssize_t i, j
        cdef double curvature = 0
        if not self.has_gram:
            memset(&self.scratch[0], 0, self.n * sizeof(double))
            for i in range(count):
                axpy(self.n, direction[slots[i]], &self.columns[0, slots[i]], &self.scratch[0])
            self.loss.apply_curvature(&self.scratch[0], &self.curved[0])
            slope[0] = dot(self.n, &self.scratch[0], &self.model_residual[0]) / self.n
            return self.damping * dot(self.n, &self.scratch[0], &self.curved[0]) / self.n
        slope[0] = 0
        for i in range(count):
            slope[0] += direction[slots[i]] * self.gradient[slots[i]]
            for j in range(count):
                curvature += direction[slots[i]] * direction[slots[j]] * self.gram[slots[j], slots[i]]
        return curvature

    cdef void slide(self, const Py_ssize_t* slots, Py_ssize_t count, const double* direction, double to) noexcept nogil:
        """Set coefficients that lie along the direction last probed to another multiple of it."""
        cdef Py_ssize_t i
        cdef double overlap = 0, square = 0
        for i in range(count):
            if self.has_gram:
                self.set_coefficient(slots[i], to * direction[slots[i]])
            else:
                overlap, square = overlap + self.beta[slots[i]] * direction[slots[i]], square + direction[slots[i]] ** 2
                self.beta[slots[i]] = to * direction[slots[i]]
        if not self.has_gram:
            axpy(self.n, (overlap / square - to) * self.damping, &self.curved[0], &self.model_residual[0])
            self.stale = True

    cdef void accept(self, const double* beta, const double* product) noexcept nogil:
        """Move to `beta`, where the last multiplication was of the move and gave `product`."""
        memcpy(&self.beta[0], beta, self.size * sizeof(double))
        axpy(self.size, -1, product, &self.gradient[0])
        if not self.has_gram:
            axpy(self.n, -self.damping, &self.curved[0], &self.model_residual[0])

    cdef void sync_gradient(self) noexcept nogil:
        """Bring `gradient` up to date after calls to `set_coefficient` or `slide`."""
        if self.stale:
            self.correlate(&self.model_residual[0], &self.gradient[0])
        self.stale = False

    cdef int spend(self, double operations) except -1 nogil:
        """Count work, and now and then let Ctrl-C through."""
        self.work += operations
        if self.work < WORK_BETWEEN_SIGNALS:
            return 0
        self.work = 0
        return check_signals()


cdef int gram_from_bands(WorkingSet working) except -1 with gil:
    """The whole Gram matrix for a diagonal curvature, summed over a fixed number of parts of the rows."""
    cdef Py_ssize_t part, a, b, n = working.n, size = working.size, parts = 2 if n < 8 * BAND else 4
    cdef Py_ssize_t cells = size * (size + GRAM_BAND) + 8
    if working.bands is None or working.bands.shape[1] < cells:  # fresh pages cost more than the product
        working.bands = np.empty((parts, 2 * cells))
    cdef double[:, ::1] partial = working.bands
    cdef double[::1] ones = np.ones(n), roots = np.empty(n)
    with nogil:
        working.loss.apply_curvature(&ones[0], &roots[0])
        for a in range(n):
            roots[a] = sqrt(roots[a] * working.damping / n)
        for part in prange(parts, num_threads=working.threads(), schedule="static"):
            add_bands(
                working, n * part // parts, n * (part + 1) // parts, &roots[0], &partial[part, size * size],
                &partial[part, 0],
            )
        for b in range(size):
            memcpy(&working.gram[b, b], &partial[0, b * size + b], (size - b) * sizeof(double))
            for part in range(1, parts):
                axpy(size - b, 1, &partial[part, b * size + b], &working.gram[b, b])
            working.diagonal[b] = working.gram[b, b]
        for part in range((size + 7) // 8):  # eight columns at a time, which fill the cache lines of the transpose
            for a in range(8 * part + 1, size):
                for b in range(8 * part, min(8 * part + 8, a)):
                    working.gram[b, a] = working.gram[a, b]
    working.modelled = size
    return working.spend(<double>n * size * size / 4)


cdef void add_bands(
    WorkingSet working, Py_ssize_t start, Py_ssize_t stop, const double* roots, double* scaled, double* gram
) noexcept nogil:
    cdef Py_ssize_t rows, top = start
    scaled += -<size_t>scaled % 64 // sizeof(double)  # to the start of a cache line
    memset(gram, 0, working.size * working.size * sizeof(double))
    while top < stop:
        rows = min(GRAM_BAND, stop - top)
        working.copy_band(top, rows, roots + top, scaled)
        if has_wide_vectors():
            add_cross_products(rows, working.size, working.size, 1, scaled, scaled, gram, working.size, True)
        else:
            syrk(b"T", working.size, rows, 1, scaled, rows, 1, gram, working.size)
        top += rows


cdef int grow_mirror(WorkingSet working) except -1 with gil:
    working.mirror, working.mirrored = np.empty((working.n, working.capacity), dtype=np.int16, order="F"), 0
    return 0


cdef int grow_gram(WorkingSet working) except -1 with gil:
    cdef Py_ssize_t kept = working.modelled, side = min(working.capacity, working.gram_limit)
    # The spare rows keep the stride off powers of two, where a row would fall in one cache set.
    gram = np.empty((side + 8, side), order="F")
    gram[:kept, :kept] = working.gram[:kept, :kept]
    working.gram = gram
    return 0
