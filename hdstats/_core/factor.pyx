"""A Cholesky factor that follows the set of non-zero coefficients by updates."""

import numpy as np

from libc.math cimport hypot, sqrt
from libc.string cimport memset

from hdstats._core.blas cimport divide_rows, rotate, solve_lower, syrk
from hdstats._core.kernels cimport PANEL_LANES, solve_lanes

cdef enum:
    CHUNK = 48

cdef double SMALLEST_PIVOT = 1e-11


cdef class ActiveSetFactor:
    """L L' = Gram + diag(bends) on some of the working set's columns.

    A column that would make the matrix singular or indefinite is left out. A position whose column
    has left (`column_at` is -1) holds a row of the identity until the next compaction.
    """

    def __init__(self, WorkingSet working):
        cdef Py_ssize_t p = working.matrix.n_columns
        self.working, self.L = working, np.empty((1, 1), order="F")
        self.column_at, self.position_of, self.newcomers, self.slots = np.full((4, 2 * p), -1, dtype=np.intp)
        self.bends, self.vector = np.empty((2, 2 * p))

    cdef int match(self, const char* active, const double* bends) except -1 nogil:
        """Make the factor hold the slots that are active, with these bends."""
        cdef Py_ssize_t chunk, position, slot, column, count = 0, leaving = 0, vacant = 0
        for position in range(self.size):
            column = self.column_at[position]
            if column < 0:
                vacant += 1
                continue
            slot = self.working.slot_of[column]
            if slot < 0 or not active[slot] or bends[slot] != self.bends[position]:
                self.newcomers[leaving] = column
                leaving += 1
        if self.edition != self.working.edition or leaving > 2 + self.size // 16:
            # Starting again is cheaper. The order stays: early columns seldom leave, and cost most to delete.
            for position in range(self.size):
                column = self.column_at[position]
                if column >= 0:
                    slot, self.position_of[column] = self.working.slot_of[column], -1
                    if slot >= 0 and active[slot]:
                        self.newcomers[count], self.position_of[column] = slot, count
                        count += 1
            self.size, self.edition = 0, self.working.edition
        else:
            for position in range(leaving):
                self.delete(self.newcomers[position])
            if vacant + leaving > self.size // 12:
                self.compact()
        for slot in range(self.working.size):
            if active[slot] and self.position_of[self.working.column_at[slot]] < 0:
                self.newcomers[count] = slot
                count += 1
        if self.size + count > self.L.shape[1]:
            grow(self, self.size + count)
        for chunk in range((count + CHUNK - 1) // CHUNK):
            position = chunk * CHUNK
            self.append(&self.newcomers[position], min(CHUNK, count - position), bends)
            self.working.spend(<double>self.size * self.size * min(CHUNK, count - position) / 4)
        return 0

    cdef void append(self, const Py_ssize_t* slots, Py_ssize_t count, const double* bends) noexcept nogil:
        cdef Py_ssize_t i, j, c, column, old = self.size, stride = self.L.shape[0]
        cdef const double* gram
        cdef double* corner = &self.L[old, old]
        cdef double pivot, entry
        for i in range(count):
            column = self.working.column_at[slots[i]]
            self.column_at[old + i], self.position_of[column] = column, old + i
            self.bends[old + i] = bends[slots[i]]
        self.size += count
        for j in range(self.size):
            if self.column_at[j] < 0:
                memset(&self.L[old, j], 0, count * sizeof(double))
                continue
            gram = &self.working.gram[0, self.working.slot_of[self.column_at[j]]]
            for i in range(count):
                self.L[old + i, j] = gram[slots[i]]
        if old > 0:
            self.eliminate(old, count)
            syrk(b"N", count, old, -1, &self.L[old, 0], stride, 1, corner, stride)
        for j in range(count):
            pivot = corner[j * stride + j] + bends[slots[j]]
            if not pivot > SMALLEST_PIVOT * self.working.diagonal[slots[j]]:
                self.vacate(old + j)
                continue
            corner[j * stride + j] = pivot = sqrt(pivot)
            for i in range(j + 1, count):
                corner[j * stride + i] /= pivot
            for c in range(j + 1, count):
                entry = corner[j * stride + c]
                for i in range(c, count):
                    corner[c * stride + i] -= corner[j * stride + i] * entry

    cdef void eliminate(self, Py_ssize_t old, Py_ssize_t count) noexcept nogil:
        """Multiply the new rows by the inverse of the old factor's transpose."""
        cdef Py_ssize_t i, j, lanes, top = old, stride = self.L.shape[0]
        if count > 3 * PANEL_LANES:
            divide_rows(count, old, &self.L[0, 0], stride, &self.L[old, 0], stride)
            return
        while top < old + count:
            lanes = min(PANEL_LANES, old + count - top)
            for j in range(old):
                for i in range(PANEL_LANES):
                    self.lanes[j, i] = self.L[top + i, j] if i < lanes else 0
            solve_lanes(old, &self.L[0, 0], stride, &self.lanes[0, 0])
            for j in range(old):
                for i in range(lanes):
                    self.L[top + i, j] = self.lanes[j, i]
            top += lanes

    cdef void vacate(self, Py_ssize_t position) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(position):
            self.L[position, j] = 0
        memset(&self.L[position, position], 0, (self.size - position) * sizeof(double))
        self.L[position, position] = 1
        self.position_of[self.column_at[position]] = -1
        self.column_at[position] = -1

    cdef void delete(self, Py_ssize_t column) noexcept nogil:
        """Fold the column's part of L into the later columns by plane rotations."""
        cdef Py_ssize_t j, position = self.position_of[column]
        cdef double* spike = &self.L[0, position]
        cdef double length
        for j in range(position + 1, self.size):
            if spike[j] != 0:
                length = hypot(self.L[j, j], spike[j])
                rotate(self.size - j, &self.L[j, j], spike + j, self.L[j, j] / length, spike[j] / length)
        self.vacate(position)

    cdef void compact(self) noexcept nogil:
        cdef Py_ssize_t i, j, kept = 0
        cdef Py_ssize_t* source = &self.slots[0]
        for j in range(self.size):
            if self.column_at[j] >= 0:
                source[kept] = j
                kept += 1
        for j in range(kept):
            self.column_at[j], self.bends[j] = self.column_at[source[j]], self.bends[source[j]]
            self.position_of[self.column_at[j]] = j
            for i in range(j, kept):
                self.L[i, j] = self.L[source[i], source[j]]
        self.size = kept

    cdef void solve(self, const double* right, double* out) noexcept nogil:
        """out = (L L')^-1 right, both by slot. Slots outside the factor get 0."""
        cdef Py_ssize_t j, column
        for j in range(self.size):
            column = self.column_at[j]
            self.vector[j] = right[self.working.slot_of[column]] if column >= 0 else 0
        memset(out, 0, self.working.size * sizeof(double))
        if self.size == 0:
            return
        solve_lower(b"N", self.size, &self.L[0, 0], self.L.shape[0], &self.vector[0])
        solve_lower(b"T", self.size, &self.L[0, 0], self.L.shape[0], &self.vector[0])
        for j in range(self.size):
            if self.column_at[j] >= 0:
                out[self.working.slot_of[self.column_at[j]]] = self.vector[j]


cdef int grow(ActiveSetFactor factor, Py_ssize_t needed) except -1 with gil:
    cdef Py_ssize_t side = max(64, needed + needed // 2)
    L = np.empty((side + 8, side), order="F")
    L[:factor.size, :factor.size] = factor.L[:factor.size, :factor.size]
    factor.L, factor.lanes = L, np.empty((side, PANEL_LANES))
    return 0
