cimport cython


@cython.final
cdef class RiskSums:
    cdef Py_ssize_t n, n_slots, n_terms
    cdef bint has_entries
    cdef const Py_ssize_t[::1] leaves, enters, term_starts
    cdef const double[::1] events, exposed, offset, fractions, masses
    cdef double[::1] shifts, decays, risks, carries, reciprocals, buckets, by_term
    cdef readonly double[::1] expected, log_totals
    cdef double value_size

    cdef double update(self, const double* eta) noexcept nogil
    cdef void set_risks(self, const double* eta) noexcept nogil
    cdef void total(self, const double* x, double* by_term) noexcept nogil
    cdef void share(self, const double* by_term, double* out) noexcept nogil
    cdef void curve(self, const double* x, double* out) noexcept nogil
    cdef void copy(self, RiskSums other) noexcept nogil
