/* Householder's reduction of a small symmetric matrix. LAPACK's spends most of its time between calls to BLAS.
 * Columns and vectors are padded with zeros to a `stride` of whole runs, so that no loop has a remainder. */
#ifndef HDSTATS_REFLECTIONS_H
#define HDSTATS_REFLECTIONS_H

#include "kernels.h"

enum { RUN = 8 };

static inline double padded_dot(ptrdiff_t start, ptrdiff_t stride, const double *x, const double *y) {
    double lanes[RUN] = {0};
    for (ptrdiff_t i = start; i < stride; i += RUN)
#pragma GCC unroll 1
        for (int k = 0; k < RUN; k++) lanes[k] += x[i + k] * y[i + k];
    return ((lanes[0] + lanes[4]) + (lanes[2] + lanes[6])) + ((lanes[1] + lanes[5]) + (lanes[3] + lanes[7]));
}

/* Q'AQ, for both triangles of A. Q is a product of reflections I - v v', and the j-th v replaces A's column j. */
DISPATCHED void tridiagonalize(
    ptrdiff_t n, ptrdiff_t stride, double *A, double *diagonal, double *beside, double *__restrict w
) {
    for (ptrdiff_t j = 0; j < n; j++) {
        ptrdiff_t start = (j + 1) & -RUN;
        double *__restrict v = A + j * stride;
        diagonal[j] = v[j], beside[j] = 0;
        for (ptrdiff_t i = start; i <= j; i++) v[i] = 0;
        double length = sqrt(padded_dot(start, stride, v, v));
        if (!(length > 1e-150)) continue;
        beside[j] = -copysign(length, v[j + 1]);
        double scale = 1 / sqrt(length * (length + fabs(v[j + 1])));
        v[j + 1] -= beside[j];
        for (ptrdiff_t i = start; i < stride; i++) v[i] *= scale;
        for (ptrdiff_t i = start; i < stride; i += RUN) { /* w = A v */
            double lanes[RUN] = {0};
            for (ptrdiff_t c = j + 1; c < n; c++)
#pragma GCC unroll 1
                for (int k = 0; k < RUN; k++) lanes[k] += A[c * stride + i + k] * v[c];
            memcpy(w + i, lanes, sizeof lanes);
        }
        double half = padded_dot(start, stride, v, w) / 2;
        for (ptrdiff_t i = start; i < stride; i++) w[i] -= half * v[i];
        for (ptrdiff_t i = start; i < stride; i += RUN) {
            double own_v[RUN], own_w[RUN];
            memcpy(own_v, v + i, sizeof own_v), memcpy(own_w, w + i, sizeof own_w);
            for (ptrdiff_t c = j + 1; c < n; c++) {
                double *column = A + c * stride + i, a = v[c], b = w[c];
#pragma GCC unroll 1
                for (int k = 0; k < RUN; k++) column[k] -= a * own_w[k] + b * own_v[k];
            }
        }
    }
}

/* x = Q'x, or Q x if `back`. */
DISPATCHED void reflect(ptrdiff_t n, ptrdiff_t stride, const double *A, int back, double *__restrict x) {
    for (ptrdiff_t step = 0; step < n - 1; step++) {
        ptrdiff_t j = back ? n - 2 - step : step, start = (j + 1) & -RUN;
        const double *v = A + j * stride;
        double product = padded_dot(start, stride, v, x);
        for (ptrdiff_t i = start; i < stride; i += RUN)
#pragma GCC unroll 1
            for (int k = 0; k < RUN; k++) x[i + k] -= product * v[i + k];
    }
}

#endif
