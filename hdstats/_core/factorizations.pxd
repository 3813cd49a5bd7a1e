cdef bint tiled_cholesky(int size, double* A, int threads) noexcept nogil
cdef void tiled_inverse(int size, const double* L, double* out, int threads) noexcept nogil
