# Row-major q x q matrices, too small to repay a call to BLAS.

from libc.math cimport sqrt


cdef inline void multiply(Py_ssize_t q, const double* A, const double* B, double* out) noexcept nogil:
    cdef Py_ssize_t a, b, c
    cdef double total
    for a in range(q):
        for b in range(q):
            total = 0
            for c in range(q):
                total += A[a * q + c] * B[c * q + b]
            out[a * q + b] = total


cdef inline void transform(Py_ssize_t q, const double* A, const double* x, double* out) noexcept nogil:
    cdef Py_ssize_t a
    for a in range(q):
        out[a] = inner(q, A + a * q, x)


cdef inline double inner(Py_ssize_t size, const double* x, const double* y) noexcept nogil:
    cdef Py_ssize_t a
    cdef double total = 0
    for a in range(size):
        total += x[a] * y[a]
    return total


cdef inline void row_products(Py_ssize_t q, const double* A, double* out) noexcept nogil:
    """out = A A'"""
    cdef Py_ssize_t a, b
    for a in range(q):
        for b in range(a + 1):
            out[a * q + b] = out[b * q + a] = inner(q, A + a * q, A + b * q)


cdef inline void column_products(Py_ssize_t q, const double* A, double* out) noexcept nogil:
    """out = A'A"""
    cdef Py_ssize_t a, b, c
    cdef double total
    for a in range(q):
        for b in range(a + 1):
            total = 0
            for c in range(q):
                total += A[c * q + a] * A[c * q + b]
            out[a * q + b] = out[b * q + a] = total


cdef inline double invert_factor(Py_ssize_t q, double* B, double* out) noexcept nogil:
    """For B = L L' >= I, set out = L^-1 and return det B. B is overwritten."""
    cdef Py_ssize_t a, b, c
    cdef double total, pivot, determinant = 1
    for a in range(q):
        for b in range(a):
            B[a * q + b] = (B[a * q + b] - inner(b, B + a * q, B + b * q)) * out[b * q + b]
        pivot = max(B[a * q + a] - inner(a, B + a * q, B + a * q), 1)
        determinant *= pivot
        out[a * q + a] = 1 / sqrt(pivot)
        for b in range(a):
            total = 0
            for c in range(b, a):
                total += B[a * q + c] * out[c * q + b]
            out[a * q + b] = -total * out[a * q + a]
            out[b * q + a] = 0
    return determinant


cdef inline void solve_block(Py_ssize_t q, const double* L, double shift, double* x) noexcept nogil:
    """x = (L + shift I)^-1 x"""
    cdef Py_ssize_t a
    for a in range(q):
        x[a] = (x[a] - inner(a, L + a * q, x)) / (L[a * q + a] + shift)


cdef inline void solve_block_transposed(Py_ssize_t q, const double* L, double shift, double* x) noexcept nogil:
    cdef Py_ssize_t a, b
    for a in range(q - 1, -1, -1):
        for b in range(a + 1, q):
            x[a] -= L[b * q + a] * x[b]
        x[a] /= L[a * q + a] + shift
