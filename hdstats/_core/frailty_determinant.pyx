"""The determinant in Laplace's approximation to a partial likelihood with frailties."""

import numpy as np

cimport cython
from libc.math cimport INFINITY, exp, log
from libc.string cimport memset

from hdstats._core.blas cimport cholesky, syrk
from hdstats._core.small cimport inner, invert_factor


@cython.final
cdef class FrailtyDeterminant:
    """log det(I + U'MU) at the present state of the sums and the factor, laid out by a `Sparsity`.

    A small level's own block needs the sum over terms of mass (S - fraction E)^2 / W^2, where S sums the level's rows
    at risk and E its events. S changes only at the level's cells, so running totals of mass / W^2 give it in O(n).
    """

    def __init__(self, RiskSums sums, EffectsFactor factor, sparsity):
        self.sums, self.factor, self.dense, self.small = sums, factor, sparsity.dense, sparsity.small
        self.cell_starts, self.cell_slots = sparsity.cell_starts, sparsity.cell_slots
        self.leaving, self.entering = sparsity.cells_of_rows
        lead, count = factor.lead, len(sparsity.dense)
        self.rows, self.curved = np.empty((2, sums.n))
        self.block, self.inverse, self.work = np.empty((3, lead * lead))
        self.scales, self.moments = np.empty(sums.n_slots), np.empty((sums.n_slots, 3))
        self.at_risk, self.dying = np.empty((2, len(sparsity.cell_slots), lead))
        self.own = np.empty((factor.m, lead * lead))
        self.columns, self.rest = np.empty((factor.size, count), order="F"), np.empty((count, count), order="F")
        self.coupling = np.empty((len(sparsity.small) * lead, count), order="F")

    cdef double value(self) noexcept nogil:
        cdef Py_ssize_t j, count = self.dense.shape[0], depth = self.coupling.shape[0]
        cdef double total = 0
        self.fill_columns()
        if depth:
            self.fill_cells()
        for j in range(self.small.shape[0]):
            total += self.eliminate(j)
        if count == 0:
            return total
        if depth:
            syrk(b"T", count, depth, -1, &self.coupling[0, 0], depth, 1, &self.rest[0, 0], count)
        if not cholesky(count, &self.rest[0, 0], count):
            return INFINITY
        for j in range(count):
            total += 2 * log(self.rest[j, j])
        return total

    cdef void fill_columns(self) noexcept nogil:
        """U'MU for the dense effects, and their own block of I + U'MU."""
        cdef Py_ssize_t a, i, j, effect, q = self.factor.q
        cdef const Py_ssize_t* index = &self.factor.index[0, 0]
        cdef const double* loadings = &self.factor.loadings[0, 0]
        cdef double* rows = &self.rows[0]
        for j in range(self.dense.shape[0]):
            effect = self.dense[j]
            memset(rows, 0, self.sums.n * sizeof(double))
            for a in range(self.sums.n * q):
                if index[a] == effect:
                    rows[a // q] = loadings[a]
            self.sums.curve(rows, &self.curved[0])
            self.factor.collect(&self.curved[0], &self.columns[0, j])
            for i in range(self.dense.shape[0]):
                self.rest[i, j] = self.columns[self.dense[i], j] + (i == j)

    cdef void fill_cells(self) noexcept nogil:
        """All risks are put on one scale. `moments` sum mass fraction^k / W^2: for k = 0 over the stratum so far."""
        cdef Py_ssize_t a, b, i, k, t, lead = self.factor.lead
        cdef double term, risk, running = 0, top = -INFINITY
        cdef const double* loadings
        cdef double* own
        for k in range(self.sums.n_slots):
            if self.sums.shifts[k] < INFINITY:
                top = max(top, self.sums.shifts[k])
        for k in range(self.sums.n_slots):
            if k and self.sums.shifts[k] == self.sums.shifts[k - 1]:
                self.scales[k] = self.scales[k - 1]
            else:
                self.scales[k] = exp(max(min(self.sums.shifts[k] - top, 0), -300))
            self.moments[k, 1] = self.moments[k, 2] = 0
            if self.sums.shifts[k] == INFINITY:  # a stratum begins
                running = 0
            for t in range(self.sums.term_starts[k], self.sums.term_starts[k + 1]):
                term = self.sums.masses[t] * (self.sums.reciprocals[t] / self.scales[k]) ** 2
                running += term
                self.moments[k, 1] += term * self.sums.fractions[t]
                self.moments[k, 2] += term * self.sums.fractions[t] ** 2
            self.moments[k, 0] = running
        memset(&self.at_risk[0, 0], 0, self.at_risk.shape[0] * lead * sizeof(double))
        memset(&self.dying[0, 0], 0, self.dying.shape[0] * lead * sizeof(double))
        memset(&self.own[0, 0], 0, self.own.shape[0] * lead * lead * sizeof(double))
        for i in range(self.sums.n):
            risk = self.sums.risks[i] * self.scales[self.sums.leaves[i] >> 1]
            loadings, own = &self.factor.loadings[i, 0], &self.own[self.factor.index[i, 0] // lead, 0]
            for a in range(lead):
                self.at_risk[self.leaving[i], a] += risk * loadings[a]
                self.at_risk[self.entering[i], a] -= risk * loadings[a]
                self.dying[self.leaving[i], a] += risk * loadings[a] * (self.sums.leaves[i] & 1)
                for b in range(lead):
                    own[a * lead + b] += self.sums.expected[i] * loadings[a] * loadings[b]

    cdef double eliminate(self, Py_ssize_t position) noexcept nogil:
        """Return the log determinant of a small level's block L L', and set its coupling to L^-1 times its columns."""
        cdef Py_ssize_t a, b, j, cell, lead = self.factor.lead, level = self.small[position]
        cdef double span, determinant
        cdef double* S = &self.work[0]
        cdef const double* E
        cdef const double* moments
        for a in range(lead):
            S[a] = 0
            for b in range(lead):
                self.block[a * lead + b] = self.own[level, a * lead + b] + (a == b)
        for cell in range(self.cell_starts[level + 1] - 1, self.cell_starts[level], -1):
            E, moments = &self.dying[cell, 0], &self.moments[self.cell_slots[cell], 0]
            span = moments[0] - self.moments[self.cell_slots[cell - 1], 0]
            for a in range(lead):
                S[a] += self.at_risk[cell, a]
            for a in range(lead):
                for b in range(lead):
                    self.block[a * lead + b] -= (
                        S[a] * (S[b] * span - E[b] * moments[1]) + E[a] * (E[b] * moments[2] - S[b] * moments[1])
                    )
        determinant = invert_factor(lead, &self.block[0], &self.inverse[0])
        for j in range(self.dense.shape[0]):
            for a in range(lead):
                self.coupling[position * lead + a, j] = inner(
                    lead, &self.inverse[a * lead], &self.columns[level * lead, j]
                )
        return log(determinant)
