# By-value wrappers of SciPy's BLAS, which picks its vector kernels at run time. Matrices are column-major.

from scipy.linalg.cython_blas cimport daxpy, ddot, dgemm, dgemv, drot, dsyrk, dtrsm, dtrsv
from scipy.linalg.cython_lapack cimport dpotrf


cdef inline double dot(int n, const double* x, const double* y) noexcept nogil:
    cdef int one = 1
    return ddot(&n, <double*>x, &one, <double*>y, &one)


cdef inline void axpy(int n, double a, const double* x, double* y) noexcept nogil:
    """y += a x"""
    cdef int one = 1
    daxpy(&n, &a, <double*>x, &one, y, &one)


cdef inline void rotate(int n, double* x, double* y, double cosine, double sine) noexcept nogil:
    cdef int one = 1
    drot(&n, x, &one, y, &one, &cosine, &sine)


cdef inline void gemv(
    char transpose, int rows, int columns, double a, const double* A, int lda, const double* x, double b, double* y
) noexcept nogil:
    """y = a op(A) x + b y"""
    cdef int one = 1
    dgemv(&transpose, &rows, &columns, &a, <double*>A, &lda, <double*>x, &one, &b, y, &one)


cdef inline void gemm(
    char transpose_a, char transpose_b, int rows, int columns, int depth, double a, const double* A, int lda,
    const double* B, int ldb, double b, double* C, int ldc,
) noexcept nogil:
    """C = a op(A) op(B) + b C, where C is rows x columns."""
    dgemm(&transpose_a, &transpose_b, &rows, &columns, &depth, &a, <double*>A, &lda, <double*>B, &ldb, &b, C, &ldc)


cdef inline void syrk(
    char transpose, int size, int depth, double a, const double* A, int lda, double b, double* C, int ldc
) noexcept nogil:
    """The lower triangle of C = a op(A) op(A)' + b C."""
    cdef char lower = b"L"
    dsyrk(&lower, &transpose, &size, &depth, &a, <double*>A, &lda, &b, C, &ldc)


cdef inline void solve_lower(char transpose, int size, const double* L, int ldl, double* x) noexcept nogil:
    """x = op(L)^-1 x"""
    cdef char lower = b"L", general = b"N"
    cdef int one = 1
    dtrsv(&lower, &transpose, &general, &size, <double*>L, &ldl, x, &one)


cdef inline void divide_rows(int rows, int size, const double* L, int ldl, double* B, int ldb) noexcept nogil:
    """B = B L'^-1"""
    cdef char right = b"R", lower = b"L", transpose = b"T", general = b"N"
    cdef double one = 1
    dtrsm(&right, &lower, &transpose, &general, &rows, &size, &one, <double*>L, &ldl, B, &ldb)


cdef inline bint cholesky(int size, double* A, int lda) noexcept nogil:
    """Overwrite A's lower triangle by its factor. False if A is not positive definite."""
    cdef char lower = b"L"
    cdef int info
    dpotrf(&lower, &size, A, &lda, &info)
    return info == 0
