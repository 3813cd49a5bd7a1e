"""Factorizations of large dense matrices, on threads. Tiles are fixed, so that rounding does not depend on those."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid
from libc.string cimport memcpy, memset
from scipy.linalg.cython_blas cimport dtrsm
from scipy.linalg.cython_lapack cimport dgeqrt3, dlarfb, dpotri

from hdstats._core.blas cimport cholesky, divide_rows, gemm

cdef enum:
    PANEL = 96  # columns that are eliminated together
    TILE = 192  # and that one task applies reflections to
    LARGEST_WHOLE = 300  # rows of a square matrix that is not worth tiles


def householder(double[::1, :] A, int threads):
    """Overwrite A's upper triangle by the R of A = Q R, for rows >= columns. Ctrl-C comes through between panels."""
    cdef int n = A.shape[0], k = A.shape[1], start, first, rows, width, side = PANEL, info
    cdef double[::1, :] T = np.empty((PANEL, PANEL), order="F")
    cdef double[:, ::1] work = np.empty((threads, TILE * PANEL))
    for start in range(0, k, PANEL):
        rows, width = n - start, min(PANEL, k - start)
        with nogil:
            dgeqrt3(&rows, &width, &A[start, start], &n, &T[0, 0], &side, &info)
            for first in prange(start + width, k, TILE, num_threads=threads, schedule="dynamic"):
                reflect(
                    rows, min(TILE, k - first), &A[start, start], &T[0, 0], &A[start, first], n, &work[threadid(), 0]
                )
        PyErr_CheckSignals()


cdef void reflect(int rows, int columns, double* V, double* T, double* C, int stride, double* work) noexcept nogil:
    """C = (I - V T V')' C"""
    cdef int width = PANEL
    dlarfb(b"L", b"T", b"F", b"C", &rows, &columns, &width, V, &stride, T, &width, C, &stride, work, &columns)


cdef bint tiled_cholesky(int size, double* A, int threads) noexcept nogil:
    """As `cholesky`. Cells above the diagonal may be overwritten too."""
    cdef int start = 0, first, below
    while size - start > LARGEST_WHOLE:
        below = start + PANEL
        if not cholesky(PANEL, A + start * size + start, size):
            return False
        for first in prange(below, size, PANEL, num_threads=threads, schedule="static"):
            divide_rows(min(PANEL, size - first), PANEL, A + start * size + start, size, A + start * size + first, size)
        for first in prange(below, size, PANEL, num_threads=threads, schedule="dynamic"):
            gemm(
                b"N", b"T", size - first, min(PANEL, size - first), PANEL, -1, A + start * size + first, size,
                A + start * size + first, size, 1, A + first * size + first, size,
            )
        start = below
    return cholesky(size - start, A + start * size + start, size)


cdef void tiled_inverse(int size, const double* L, double* out, int threads) noexcept nogil:
    """Both triangles of (L L')^-1. Its trailing blocks are the inverses for L's own."""
    cdef int first, info
    if size <= LARGEST_WHOLE:
        memcpy(out, L, size * size * sizeof(double))
        dpotri(b"L", &size, out, &size, &info)
        symmetrize(size, 0, size, out)
        return
    for first in prange(0, size, PANEL, num_threads=threads, schedule="dynamic"):
        invert_columns(size, size - first, L + first * size + first, out + first * size + first)
        symmetrize(size, first, min(first + PANEL, size), out)


cdef void invert_columns(int stride, int rows, const double* L, double* out) noexcept nogil:
    cdef int j, width = min(PANEL, rows)
    cdef double one = 1
    for j in range(width):
        memset(out + j * stride, 0, rows * sizeof(double))
        out[j * stride + j] = 1
    dtrsm(b"L", b"L", b"N", b"N", &rows, &width, &one, <double*>L, &stride, out, &stride)
    dtrsm(b"L", b"L", b"T", b"N", &rows, &width, &one, <double*>L, &stride, out, &stride)


cdef void symmetrize(int size, int start, int stop, double* A) noexcept nogil:
    """Copy these columns' cells below the diagonal to their places above it."""
    cdef int i, j
    for i in range(start + 1, size):
        for j in range(start, min(stop, i)):
            A[i * size + j] = A[j * size + i]
