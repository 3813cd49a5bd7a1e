"""Block coordinate ascent on the graphical lasso's dual: maximize log det W, with W within `levels` of S."""

import numpy as np

from libc.math cimport copysign, fabs

from hdstats._core.blas cimport axpy

cdef int MOST_PASSES = 1000
cdef int MOST_ROUNDS = 20


cdef void descend(
    int size, const double* gram, const double* levels, double* descent, double* slopes, double tol
) noexcept nogil:
    """Coordinate descent for a lasso whose Gram matrix has a unit diagonal. `descent` is minus the gradient."""
    cdef Py_ssize_t k
    cdef double target, step, largest
    for _ in range(MOST_PASSES):
        largest = 0
        for k in range(size):
            target = slopes[k] + descent[k]
            target = copysign(max(fabs(target) - levels[k], 0), target)
            step = target - slopes[k]
            if step != 0:
                slopes[k] = target
                axpy(size, -step, gram + k * size, descent)
                largest = max(largest, fabs(step))
        if largest <= tol:
            return


def sweep(
    const double[:, ::1] sample, const double[:, ::1] levels, double[:, ::1] fitted, double[:, ::1] slopes, double tol
):
    """Regress each variable on the others under the `fitted` correlations, and update its row and column of them.

    Row j of `slopes` holds variable j's coefficients. Returns the largest change in `fitted`.
    """
    cdef int p = sample.shape[0], size, attempt
    cdef Py_ssize_t j, k, a, b
    cdef double change = 0
    cdef bint entered
    cdef double[::1] implied = np.empty(p), gram = np.empty(p * p)
    cdef double[::1] descent = np.empty(p), own_levels = np.empty(p), own_slopes = np.empty(p)
    cdef Py_ssize_t[::1] active = np.empty(p, dtype=np.intp)
    with nogil:
        for j in range(p):
            for attempt in range(MOST_ROUNDS + 1):
                implied[:] = 0
                for k in range(p):
                    if slopes[j, k] != 0:
                        axpy(p, slopes[j, k], &fitted[k, 0], &implied[0])
                size, entered = 0, False
                for k in range(p):
                    if slopes[j, k] != 0 or (k != j and fabs(sample[j, k] - implied[k]) > levels[j, k] + tol):
                        entered |= slopes[j, k] == 0
                        active[size] = k
                        size += 1
                if attempt == MOST_ROUNDS or (attempt > 0 and not entered):
                    break
                for a in range(size):
                    k = active[a]
                    descent[a], own_levels[a], own_slopes[a] = sample[j, k] - implied[k], levels[j, k], slopes[j, k]
                    for b in range(size):
                        gram[a * size + b] = fitted[k, active[b]]
                descend(size, &gram[0], &own_levels[0], &descent[0], &own_slopes[0], tol)
                for a in range(size):
                    slopes[j, active[a]] = own_slopes[a]
            implied[j] = 1
            for k in range(p):
                change = max(change, fabs(implied[k] - fitted[j, k]))
                fitted[j, k] = fitted[k, j] = implied[k]
    return change
