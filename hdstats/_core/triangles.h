/* Lower triangular k x k matrices, stored by rows. Most blocks are narrow, and their loops cost more than their
 * arithmetic unless the compiler knows k. */
#ifndef HDSTATS_TRIANGLES_H
#define HDSTATS_TRIANGLES_H

#include <math.h>
#include <stddef.h>

#define FOR_WIDTH(width, ...)                                    \
    switch (width) {                                             \
        case 1: { const ptrdiff_t k = 1; __VA_ARGS__ } break;    \
        case 2: { const ptrdiff_t k = 2; __VA_ARGS__ } break;    \
        case 3: { const ptrdiff_t k = 3; __VA_ARGS__ } break;    \
        case 4: { const ptrdiff_t k = 4; __VA_ARGS__ } break;    \
        case 5: { const ptrdiff_t k = 5; __VA_ARGS__ } break;    \
        default: { const ptrdiff_t k = width; __VA_ARGS__ }      \
    }

/* x = L x, or L' x */
static inline void times_triangle(ptrdiff_t width, const double *__restrict L, int transposed, double *__restrict x) {
    FOR_WIDTH(width,
        if (transposed)
            for (ptrdiff_t a = 0; a < k; a++) {
                for (ptrdiff_t b = 0; b < a; b++) x[b] += L[a * k + b] * x[a];
                x[a] *= L[a * k + a];
            }
        else
            for (ptrdiff_t a = k - 1; a >= 0; a--) {
                double total = 0;
                for (ptrdiff_t b = 0; b <= a; b++) total += L[a * k + b] * x[b];
                x[a] = total;
            }
    )
}

/* x = L^-1 x, or L'^-1 x. The reciprocals do not wait for each other, as quotients would. */
static inline void over_triangle(ptrdiff_t width, const double *__restrict L, int transposed, double *__restrict x) {
    FOR_WIDTH(width,
        if (transposed)
            for (ptrdiff_t a = k - 1; a >= 0; a--) {
                double rest = x[a];
                for (ptrdiff_t b = k - 1; b > a; b--) rest -= L[b * k + a] * x[b];
                x[a] = rest * (1 / L[a * k + a]);
            }
        else
            for (ptrdiff_t a = 0; a < k; a++) {
                double rest = x[a];
                for (ptrdiff_t b = 0; b < a; b++) rest -= L[a * k + b] * x[b];
                x[a] = rest * (1 / L[a * k + a]);
            }
    )
}

/* |L^-1 x|, where x is values[members]. L^-1 x is left in `out`. */
static inline double solved_length(
    ptrdiff_t width, const double *__restrict L, const double *values, const Py_ssize_t *members, double *__restrict out
) {
    double squares = 0;
    FOR_WIDTH(width,
        for (ptrdiff_t a = 0; a < k; a++) {
            double rest = values[members[a]];
            for (ptrdiff_t b = 0; b < a; b++) rest -= L[a * k + b] * out[b];
            out[a] = rest *= 1 / L[a * k + a];
            squares += rest * rest;
        }
    )
    return sqrt(squares);
}

/* Reading pairs that were just written one by one would stall, so this loop must not be vectorized. */
static inline double short_length(ptrdiff_t k, const volatile double *x) {
    double squares = 0;
    for (ptrdiff_t a = 0; a < k; a++) {
        double value = x[a];
        squares += value * value;
    }
    return sqrt(squares);
}

#endif
