cdef struct Ranked:
    double key
    Py_ssize_t index


cdef Ranked[::1] ranked_array(Py_ssize_t count)
cdef void sort(Ranked* items, Py_ssize_t count, Ranked* spare) noexcept nogil
