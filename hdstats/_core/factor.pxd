from hdstats._core.working_set cimport WorkingSet


cdef class ActiveSetFactor:
    cdef WorkingSet working
    cdef Py_ssize_t size, edition
    cdef Py_ssize_t[::1] column_at, position_of, newcomers, slots
    cdef double[::1] bends, vector
    cdef double[::1, :] L
    cdef double[:, ::1] lanes

    cdef int match(self, const char* active, const double* bends) except -1 nogil
    cdef void append(self, const Py_ssize_t* slots, Py_ssize_t count, const double* bends) noexcept nogil
    cdef void eliminate(self, Py_ssize_t old, Py_ssize_t count) noexcept nogil
    cdef void vacate(self, Py_ssize_t position) noexcept nogil
    cdef void delete(self, Py_ssize_t column) noexcept nogil
    cdef void compact(self) noexcept nogil
    cdef void solve(self, const double* right, double* out) noexcept nogil
