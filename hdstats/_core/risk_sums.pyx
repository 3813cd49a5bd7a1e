"""Sums over the risk sets of a partial likelihood, each in O(n)."""

import numpy as np

cimport cython
from libc.math cimport INFINITY, exp, fabs, log
from libc.string cimport memcpy, memset


@cython.final
cdef class RiskSums:
    """For the slots and terms of a `RiskSets`, at the linear predictor last given.

    Term t has the total W_t = sum of a_it w_i exp(eta_i), where a_it is 1 for a row at risk, and 1 - fraction_t for one
    whose event is at that time. p_it is a row's share of W_t. The log-likelihood is events' eta - masses' log W.

    Lest exp overflow, a slot's sums are relative to exp(shift), the largest among the rows that leave then or later.
    `decays[k]` converts from slot k + 1 to slot k, and is 0 between strata. `carries` converts a row's risk to the slot
    after which it enters.
    """

    def __init__(self, sets, const double[::1] offset):
        self.leaves, self.enters, self.term_starts, self.offset = sets.leaves, sets.enters, sets.term_starts, offset
        self.events, self.exposed, self.fractions, self.masses = sets.events, sets.exposed, sets.fractions, sets.masses
        self.n, self.n_slots, self.n_terms = len(sets.events), len(sets.term_starts) - 1, len(sets.masses)
        self.has_entries, self.buckets = sets.has_entries, np.empty(2 * self.n_slots)
        self.shifts, self.decays = np.zeros((2, self.n_slots))
        self.risks, self.carries, self.expected = np.zeros((3, self.n))
        self.reciprocals, self.log_totals, self.by_term = np.zeros((3, self.n_terms))

    def at(self, const double[::1] eta):
        """The log-likelihood."""
        return self.update(&eta[0])

    def means(self, array):
        """Terms x columns: sum over i of p_it x_i."""
        cdef const double[::1, :] columns = np.asfortranarray(array)
        result = np.empty((self.n_terms, columns.shape[1]), order="F")
        cdef double[::1, :] out = result
        cdef Py_ssize_t j
        with nogil:
            for j in range(columns.shape[1]):
                self.total(&columns[0, j], &out[0, j])
        return result * np.asarray(self.reciprocals)[:, None]

    def shares(self, array):
        """Rows x columns: sum over t of p_it x_t."""
        cdef const double[::1, :] columns = np.asfortranarray(array)
        result = np.empty((self.n, columns.shape[1]), order="F")
        cdef double[::1, :] out = result
        cdef Py_ssize_t j
        with nogil:
            for j in range(columns.shape[1]):
                self.share(&columns[0, j], &out[0, j])
        return result

    def curved(self, array):
        """M array, where -M is the log-likelihood's Hessian in eta."""
        cdef const double[::1, :] columns = np.asfortranarray(array)
        result = np.empty((self.n, columns.shape[1]), order="F")
        cdef double[::1, :] out = result
        cdef Py_ssize_t j
        with nogil:
            for j in range(columns.shape[1]):
                self.curve(&columns[0, j], &out[0, j])
        return result

    cdef double update(self, const double* eta) noexcept nogil:
        cdef Py_ssize_t i, k, t
        cdef double term, value = 0
        self.set_risks(eta)
        self.total(NULL, &self.by_term[0])
        self.value_size = 0
        for k in range(self.n_slots):
            for t in range(self.term_starts[k], self.term_starts[k + 1]):
                # Rows that have yet to enter were subtracted. What cancellation leaves cannot be less than the events.
                term = max(self.by_term[t], (1 - self.fractions[t]) * self.buckets[2 * k + 1])
                if not term > 0:
                    return -INFINITY
                self.reciprocals[t], self.log_totals[t] = 1 / term, log(term) + self.shifts[k]
                value -= self.masses[t] * self.log_totals[t]
                self.value_size += self.masses[t] * (1 + fabs(self.log_totals[t]))
        for i in range(self.n):
            term = self.events[i] * (eta[i] + self.offset[i])
            value, self.value_size = value + term, self.value_size + fabs(term)
        self.share(&self.masses[0], &self.expected[0])
        return value

    cdef void set_risks(self, const double* eta) noexcept nogil:
        cdef Py_ssize_t i, k
        cdef double largest = -INFINITY
        for k in range(self.n_slots):
            self.shifts[k] = -INFINITY
        for i in range(self.n):
            if self.exposed[i] > 0:
                k = self.leaves[i] >> 1
                self.shifts[k] = max(self.shifts[k], eta[i] + self.offset[i])
        for k in range(self.n_slots - 1, -1, -1):
            if self.term_starts[k] == self.term_starts[k + 1]:
                largest, self.decays[k], self.shifts[k] = -INFINITY, 0, INFINITY
            elif self.shifts[k] > largest:
                largest, self.decays[k] = self.shifts[k], exp(largest - self.shifts[k])
            else:
                self.decays[k], self.shifts[k] = 1, largest
        for i in range(self.n):
            if self.exposed[i] > 0:
                self.risks[i] = self.exposed[i] * exp(eta[i] + self.offset[i] - self.shifts[self.leaves[i] >> 1])
                if self.has_entries:
                    self.carries[i] = self.risks[i] * exp(
                        self.shifts[self.leaves[i] >> 1] - self.shifts[self.enters[i]]
                    )

    cdef void total(self, const double* x, double* by_term) noexcept nogil:
        """W_t times the mean of x; or without x, W_t. A slot's two buckets hold the censored rows and the events."""
        cdef Py_ssize_t i, k, t
        cdef const Py_ssize_t* leaves = &self.leaves[0]
        cdef const Py_ssize_t* starts = &self.term_starts[0]
        cdef const double* risks = &self.risks[0]
        cdef const double* decays = &self.decays[0]
        cdef const double* fractions = &self.fractions[0]
        cdef double* buckets = &self.buckets[0]
        cdef double running = 0
        memset(buckets, 0, 2 * self.n_slots * sizeof(double))
        for i in range(self.n):
            buckets[leaves[i]] += risks[i] * x[i] if x != NULL else risks[i]
        if self.has_entries:
            for i in range(self.n):
                buckets[2 * self.enters[i]] -= self.carries[i] * x[i] if x != NULL else self.carries[i]
        for k in range(self.n_slots - 1, -1, -1):
            running = running * decays[k] + (buckets[2 * k] + buckets[2 * k + 1])
            for t in range(starts[k], starts[k + 1]):
                by_term[t] = running - fractions[t] * buckets[2 * k + 1]

    cdef void share(self, const double* by_term, double* out) noexcept nogil:
        """out_i = sum over t of p_it by_term_t"""
        cdef Py_ssize_t i, k, t
        cdef const Py_ssize_t* leaves = &self.leaves[0]
        cdef const Py_ssize_t* starts = &self.term_starts[0]
        cdef const double* risks = &self.risks[0]
        cdef const double* decays = &self.decays[0]
        cdef const double* fractions = &self.fractions[0]
        cdef const double* reciprocals = &self.reciprocals[0]
        cdef double* buckets = &self.buckets[0]
        cdef double step, spared, running = 0
        for k in range(self.n_slots):
            spared = 0
            for t in range(starts[k], starts[k + 1]):
                step = by_term[t] * reciprocals[t]
                running, spared = running + step, spared + fractions[t] * step
            buckets[2 * k], buckets[2 * k + 1] = running, running - spared
            running *= decays[k]
        for i in range(self.n):
            out[i] = risks[i] * buckets[leaves[i]]
        if self.has_entries:
            for i in range(self.n):
                out[i] -= self.carries[i] * buckets[2 * self.enters[i]]

    cdef void curve(self, const double* x, double* out) noexcept nogil:
        """out = M x, for M = diag(expected) - sum over t of mass_t p_t p_t'"""
        cdef Py_ssize_t i, t
        cdef const double* expected = &self.expected[0]
        cdef const double* masses = &self.masses[0]
        cdef const double* reciprocals = &self.reciprocals[0]
        cdef double* by_term = &self.by_term[0]
        self.total(x, by_term)
        for t in range(self.n_terms):
            by_term[t] *= masses[t] * reciprocals[t]
        self.share(by_term, out)
        for i in range(self.n):
            out[i] = expected[i] * x[i] - out[i]

    cdef void copy(self, RiskSums other) noexcept nogil:
        """As much as `curve` needs."""
        memcpy(&self.decays[0], &other.decays[0], self.n_slots * sizeof(double))
        memcpy(&self.reciprocals[0], &other.reciprocals[0], self.n_terms * sizeof(double))
        memcpy(&self.risks[0], &other.risks[0], self.n * sizeof(double))
        memcpy(&self.carries[0], &other.carries[0], self.n * sizeof(double))
        memcpy(&self.expected[0], &other.expected[0], self.n * sizeof(double))
