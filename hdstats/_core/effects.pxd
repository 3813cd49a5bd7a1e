cimport cython


@cython.final
cdef class EffectsFactor:
    cdef Py_ssize_t n, q, lead, m, size, n_parameters
    cdef int threads
    cdef const double[:, ::1] Z
    cdef const Py_ssize_t[:, ::1] index, links, pattern
    cdef const Py_ssize_t[::1] reach, reach_starts, parts, part_of, cell
    cdef double[::1] theta, weights, work, dense, dense_inverse, small
    cdef double[:, ::1] loadings, coupling, coupling_inverse, reactions
    cdef double[:, :, ::1] blocks, block_inverses
    cdef readonly double log_determinant

    cdef void move_to(self, const double* theta) noexcept nogil
    cdef void factorize(self, const double* weights) noexcept nogil
    cdef void eliminate(self, Py_ssize_t level) noexcept nogil
    cdef void subtract_explained(self, int thread) noexcept nogil
    cdef void copy(self, EffectsFactor other) noexcept nogil
    cdef void collect(self, const double* by_row, double* out) noexcept nogil
    cdef double spread(self, Py_ssize_t row, const double* effects) noexcept nogil
    cdef void divide_dense(self, char transpose, double shift, double* x) noexcept nogil
    cdef void forward(self, double shift, double* x) noexcept nogil
    cdef void backward(self, double shift, double* x) noexcept nogil
    cdef void regress(self, const double* by_row, double* out) noexcept nogil
    cdef void apply_inverse(self, const double* x, double* out) noexcept nogil
    cdef void invert(self) noexcept nogil
    cdef void invert_level(self, Py_ssize_t level) noexcept nogil
    cdef double dense_entry(self, Py_ssize_t e, Py_ssize_t f) noexcept nogil
    cdef void contract(self, const double* by_row, const double* effects, double* gradient) noexcept nogil
    cdef void add_determinant_gradient(self, double* gradient) noexcept nogil
