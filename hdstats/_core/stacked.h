/* Loops over vectors that hold one run of n rows for each of a few linear predictors. */
#ifndef HDSTATS_STACKED_H
#define HDSTATS_STACKED_H

#include "kernels.h"

/* Run k of out gains X B[:, k]. X is column-major and B row-major; `stride` parts both X's columns and the runs.
 * Eight columns at a time share the loads and stores of out, and rows of B that are 0 are skipped. */
DISPATCHED void add_thin_product(
    ptrdiff_t n, ptrdiff_t columns, ptrdiff_t width, const double *X, ptrdiff_t stride, const double *B, double *out
) {
    for (ptrdiff_t j = 0; j < columns;) {
        const double *x[8], *b[8];
        int count = 0;
        for (; j < columns && count < 8; j++) {
            int used = 0;
            for (ptrdiff_t k = 0; k < width; k++) used |= B[j * width + k] != 0;
            x[count] = X + j * stride, b[count] = B + j * width;
            count += used;
        }
        for (ptrdiff_t k = 0; k < width && count; k += 2) {
            ptrdiff_t next = k + 1 < width ? k + 1 : k;
            double u[8], v[8], *first = out + k * stride, *second = out + next * stride;
            for (int c = 0; c < 8; c++) {
                u[c] = c < count ? b[c][k] : 0, v[c] = c < count && next > k ? b[c][next] : 0;
                x[c] = x[c < count ? c : 0];
            }
#pragma GCC ivdep
            for (ptrdiff_t i = 0; i < n; i++) {
                double one = first[i], other = second[i];
                for (int c = 0; c < 8; c++) one += u[c] * x[c][i], other += v[c] * x[c][i];
                second[i] = other, first[i] = one;
            }
        }
    }
}

/* out = w (diag(p) - p p') x in each row. `means` is scratch for p'x. */
DISPATCHED void softmax_curvature(
    ptrdiff_t n, ptrdiff_t width, const double *p, const double *w, const double *x, double *__restrict means,
    double *__restrict out
) {
    for (ptrdiff_t i = 0; i < n; i++) means[i] = p[i] * x[i];
    for (ptrdiff_t k = 1; k < width; k++)
        for (ptrdiff_t i = 0; i < n; i++) means[i] += p[k * n + i] * x[k * n + i];
    for (ptrdiff_t k = 0; k < width; k++)
        for (ptrdiff_t i = 0; i < n; i++) out[k * n + i] = w[i] * p[k * n + i] * (x[k * n + i] - means[i]);
}

enum { SHORT_LANES = 16, SHORT_RUNS = 4 };

/* The products of x with SHORT_RUNS runs, for n a multiple of SHORT_LANES. */
DISPATCHED void short_products(ptrdiff_t n, const int16_t *x, const float *runs, double *out) {
    float lanes[SHORT_RUNS][SHORT_LANES] = {{0}};
    for (ptrdiff_t i = 0; i < n; i += SHORT_LANES)
        for (int k = 0; k < SHORT_RUNS; k++)
#pragma GCC unroll 1
            for (int lane = 0; lane < SHORT_LANES; lane++) lanes[k][lane] += x[i + lane] * runs[k * n + i + lane];
    for (int k = 0; k < SHORT_RUNS; k++) {
        float quarter[4];
        for (int lane = 0; lane < 4; lane++)
            quarter[lane] = (lanes[k][lane] + lanes[k][lane + 8]) + (lanes[k][lane + 4] + lanes[k][lane + 12]);
        out[k] = (quarter[0] + quarter[2]) + (quarter[1] + quarter[3]);
    }
}

#endif
