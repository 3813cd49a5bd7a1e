/* Loops that BLAS lacks, for cells narrower than a double. Sums run in fixed lanes, so that the compiler may
 * vectorize them without reordering. Where the loader can choose, each is built for several instruction sets. */
#ifndef HDSTATS_KERNELS_H
#define HDSTATS_KERNELS_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__)
#define DISPATCHED __attribute__((target_clones("avx512f", "avx2", "default"), unused)) static
#else
#define DISPATCHED static
#endif

enum { LANES = 32, BYTE_RUN = 512 };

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
#pragma GCC unroll 1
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

/* The first position from `start` on where x exceeds the level, or n. */
DISPATCHED ptrdiff_t next_above(ptrdiff_t start, ptrdiff_t n, const double *x, double level) {
    for (; start + 16 <= n; start += 16) {
        int64_t found = 0;
#pragma GCC unroll 1
        for (int k = 0; k < 16; k++) found |= x[start + k] > level;
        if (found) break;
    }
    while (start < n && !(x[start] > level)) start++;
    return start;
}

DISPATCHED void scale_rows(
    ptrdiff_t n, const double *x, double centre, double unit, const double *factors, double *__restrict out
) {
    for (ptrdiff_t i = 0; i < n; i++) out[i] = (x[i] - centre) * unit * factors[i];
}

static inline double largest_distance(ptrdiff_t n, const double *x, double centre) {
    int64_t bits = 0;
    double largest;
    for (ptrdiff_t i = 0; i < n; i++) { /* positive doubles are ordered as their bits are */
        double size = fabs(x[i] - centre);
        int64_t own;
        memcpy(&own, &size, sizeof own);
        bits = own > bits ? own : bits;
    }
    memcpy(&largest, &bits, sizeof largest);
    return largest;
}

/* Rounds x to whole multiples of a step, which it returns. */
DISPATCHED double round_to_shorts(ptrdiff_t n, const double *x, int16_t *__restrict out) {
    double largest = largest_distance(n, x, 0), factor = largest > 1e-290 ? 32767 / largest : 0;
    for (ptrdiff_t i = 0; i < n; i++) out[i] = (int16_t)((int32_t)(x[i] * factor + 32768.5) - 32768);
    return largest / 32767;
}

/* out = columns times factors */
DISPATCHED void combine_shorts(
    ptrdiff_t n, ptrdiff_t count, const int16_t *columns, const float *factors, float *__restrict out
) {
    ptrdiff_t j = 0;
    memset(out, 0, n * sizeof *out);
    for (; j + 4 <= count; j += 4) {
        const int16_t *x = columns + j * n;
        float a = factors[j], b = factors[j + 1], c = factors[j + 2], d = factors[j + 3];
        for (ptrdiff_t i = 0; i < n; i++) out[i] += a * x[i] + b * x[n + i] + c * x[2 * n + i] + d * x[3 * n + i];
    }
    for (; j < count; j++)
        for (ptrdiff_t i = 0; i < n; i++) out[i] += factors[j] * columns[j * n + i];
}

/* out = columns' y. Four columns go together, so that no sum waits for its last term. */
DISPATCHED void correlate_shorts(ptrdiff_t n, ptrdiff_t count, const int16_t *columns, const float *y, float *out) {
    for (ptrdiff_t first = 0; first < count; first += 4) {
        const int16_t *x[4];
        float lanes[4][LANES] = {{0}};
        ptrdiff_t i = 0;
        for (int j = 0; j < 4; j++) x[j] = columns + (first + j < count ? first + j : first) * n;
        for (; i + LANES <= n; i += LANES)
            for (int j = 0; j < 4; j++)
#pragma GCC unroll 1
                for (int k = 0; k < LANES; k++) lanes[j][k] += x[j][i + k] * y[i + k];
        for (int j = 0; j < 4 && first + j < count; j++) {
            float eighths[8], total = 0;
            for (ptrdiff_t rest = i; rest < n; rest++) total += x[j][rest] * y[rest];
            for (int k = 0; k < 8; k++)
                eighths[k] = (lanes[j][k] + lanes[j][k + 16]) + (lanes[j][k + 8] + lanes[j][k + 24]);
            for (int k = 0; k < 8; k++) total += eighths[k];
            out[first + j] = total;
        }
    }
}

/* Rounds x - centre to whole multiples of a step, 256 high + low, which it returns. Sets the sum of low^2. */
DISPATCHED double round_column(
    ptrdiff_t n, const double *__restrict x, double centre, int8_t *__restrict high, int8_t *__restrict low, double *squares
) {
    int64_t total = 0;
    double largest = largest_distance(n, x, centre), factor = largest > 1e-290 ? 32639 / largest : 0;
    for (ptrdiff_t i = 0; i < n; i++) {
        int32_t raised = (int32_t)((x[i] - centre) * factor + 32896.5), rest = (raised & 255) - 128;
        high[i] = (int8_t)((raised >> 8) - 128), low[i] = (int8_t)rest;
        total += rest * rest;
    }
    *squares = (double)total;
    return largest / 32639;
}

/* The exact product, for n a multiple of LANES. A run is short enough for its sum to fit in 32 bits. */
DISPATCHED double byte_dot(ptrdiff_t n, const int8_t *x, const int16_t *y) {
    int64_t total = 0;
    for (ptrdiff_t start = 0; start < n; start += BYTE_RUN) {
        ptrdiff_t length = (n - start < BYTE_RUN ? n - start : BYTE_RUN) & -LANES;
        int32_t sum = 0;
        for (ptrdiff_t i = 0; i < length; i++) sum += (int16_t)x[start + i] * y[start + i];
        total += sum;
    }
    return (double)total;
}

#endif
