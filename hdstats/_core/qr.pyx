"""The QR factorization of a large matrix. Unlike one call to LAPACK, it uses our threads and lets Ctrl-C through."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid
from scipy.linalg.cython_lapack cimport dgeqrt3, dlarfb

cdef enum:
    PANEL = 96  # columns that are reflected together
    TILE = 192  # and that one task applies those reflections to


def householder(double[::1, :] A, int threads):
    """Overwrite A's upper triangle by R. A has no more columns than rows."""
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
