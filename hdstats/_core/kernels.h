/* Loops that BLAS lacks, for cells narrower than a double. Sums run in fixed lanes, so that the compiler may
 * vectorize them without reordering. Where the loader can choose, each is built for several instruction sets. */
#ifndef HDSTATS_KERNELS_H
#define HDSTATS_KERNELS_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__)
#define DISPATCHED __attribute__((target_clones("avx512f", "avx2", "default"), unused)) static
#else
#define DISPATCHED static
#endif

enum { LANES = 32, SKETCH_RUN = 1024 };

DISPATCHED double single_dot(ptrdiff_t n, const float *x, const double *y) {
    double lanes[LANES] = {0}, total = 0;
    ptrdiff_t i = 0;
    for (; i + LANES <= n; i += LANES)
        for (int k = 0; k < LANES; k++) lanes[k] += x[i + k] * y[i + k];
    for (; i < n; i++) total += x[i] * y[i];
    for (int k = 0; k < LANES; k++) total += lanes[k];
    return total;
}

DISPATCHED void single_axpy(ptrdiff_t n, double a, const float *x, double *y) {
    for (ptrdiff_t i = 0; i < n; i++) y[i] += a * x[i];
}

/* The weighted sum and sum of squares of x - shift. */
DISPATCHED void shifted_sums(ptrdiff_t n, const double *x, double shift, const double *weights, double *sums) {
    double first[8] = {0}, second[8] = {0};
    ptrdiff_t i = 0;
    for (; i + 8 <= n; i += 8)
        for (int k = 0; k < 8; k++) {
            double d = x[i + k] - shift;
            first[k] += weights[i + k] * d;
            second[k] += weights[i + k] * d * d;
        }
    for (; i < n; i++) {
        first[0] += weights[i] * (x[i] - shift);
        second[0] += weights[i] * (x[i] - shift) * (x[i] - shift);
    }
    sums[0] = sums[1] = 0;
    for (int k = 0; k < 8; k++) sums[0] += first[k], sums[1] += second[k];
}

/* The same for a run of columns, from one row. */
DISPATCHED void add_shifted_row(
    ptrdiff_t n, const double *x, const double *shift, double weight, double *first, double *second
) {
    for (ptrdiff_t j = 0; j < n; j++) {
        double d = x[j] - shift[j];
        first[j] += weight * d;
        second[j] += weight * d * d;
    }
}

/* A sketch holds tiles of LANES columns, each row by row, as whole numbers. */
DISPATCHED void round_row(ptrdiff_t n, const double *x, const double *centre, const double *unit, int16_t *out) {
    for (ptrdiff_t k = 0; k < n; k++) out[k] = (int16_t)(int32_t)((x[k] - centre[k]) * unit[k]);
}

DISPATCHED void tile_products(ptrdiff_t n, const int16_t *tile, const float *vector, double factor, double *out) {
    double totals[LANES] = {0};
    for (ptrdiff_t start = 0; start < n; start += SKETCH_RUN) {
        ptrdiff_t i = start, stop = start + SKETCH_RUN < n ? start + SKETCH_RUN : n;
        float even[LANES] = {0}, odd[LANES] = {0};
        for (; i + 1 < stop; i += 2)
            for (int k = 0; k < LANES; k++) {
                even[k] += (float)tile[i * LANES + k] * vector[i];
                odd[k] += (float)tile[(i + 1) * LANES + k] * vector[i + 1];
            }
        if (i < stop)
            for (int k = 0; k < LANES; k++) even[k] += (float)tile[i * LANES + k] * vector[i];
        for (int k = 0; k < LANES; k++) totals[k] += (double)even[k] + odd[k];
    }
    for (int k = 0; k < LANES; k++) out[k] = factor * totals[k];
}

#endif
