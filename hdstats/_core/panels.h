/* Products with a few columns. BLAS would spend longer on packing its operands than on the arithmetic. */
#ifndef HDSTATS_PANELS_H
#define HDSTATS_PANELS_H

#include "kernels.h"

enum { PANEL_LANES = 8 };

/* Solves L X' = B' for PANEL_LANES right-hand sides at once. x holds B column by column, and L is column-major. */
DISPATCHED void solve_lanes(ptrdiff_t size, const double *L, ptrdiff_t stride, double *x) {
    for (ptrdiff_t j = 0; j < size; j += 4) {
        ptrdiff_t stop = j + 4 < size ? j + 4 : size;
        double solved[4][PANEL_LANES];
        for (ptrdiff_t c = j; c < stop; c++) {
            double reciprocal = 1 / L[c * stride + c], *row = solved[c - j];
            for (int k = 0; k < PANEL_LANES; k++) row[k] = x[c * PANEL_LANES + k] *= reciprocal;
            for (ptrdiff_t i = c + 1; i < stop; i++)
                for (int k = 0; k < PANEL_LANES; k++) x[i * PANEL_LANES + k] -= L[c * stride + i] * row[k];
        }
        for (ptrdiff_t i = stop; i < size; i++) {
            const double *row = L + j * stride + i;
            double a = row[0], b = row[stride], c = row[2 * stride], d = row[3 * stride];
#pragma GCC unroll 1
            for (int k = 0; k < PANEL_LANES; k++)
                x[i * PANEL_LANES + k] -= a * solved[0][k] + b * solved[1][k] + c * solved[2][k] + d * solved[3][k];
        }
    }
}

#if defined(__x86_64__) && defined(__GNUC__) && !defined(_WIN32)
#include <immintrin.h>
#define WIDE __attribute__((target("avx512f"), unused)) static

static inline int has_wide_vectors(void) { return __builtin_cpu_supports("avx512f"); }

/* Four columns of A against `width` of B, in 4 x width of the 32 vector registers. */
WIDE inline __attribute__((always_inline)) void cross_block(
    ptrdiff_t n, const int width, const double *const *a, const double *const *b, double *out
) {
    __m512d sums[6][4], left[4];
    for (int j = 0; j < width; j++)
        for (int i = 0; i < 4; i++) sums[j][i] = _mm512_setzero_pd();
    for (ptrdiff_t k = 0; k < n; k += 8) {
        __mmask8 live = n - k < 8 ? (1 << (n - k)) - 1 : 255;
        for (int i = 0; i < 4; i++) left[i] = _mm512_maskz_loadu_pd(live, a[i] + k);
        for (int j = 0; j < width; j++) {
            __m512d right = _mm512_maskz_loadu_pd(live, b[j] + k);
            for (int i = 0; i < 4; i++) sums[j][i] = _mm512_fmadd_pd(left[i], right, sums[j][i]);
        }
    }
    for (int j = 0; j < width; j++) { /* the four sums over lanes, together */
        __m512d *s = sums[j];
        __m512d first = _mm512_add_pd(_mm512_unpacklo_pd(s[0], s[1]), _mm512_unpackhi_pd(s[0], s[1]));
        __m512d second = _mm512_add_pd(_mm512_unpacklo_pd(s[2], s[3]), _mm512_unpackhi_pd(s[2], s[3]));
        __m512d both = _mm512_add_pd(_mm512_shuffle_f64x2(first, second, 0x44), _mm512_shuffle_f64x2(first, second, 0xEE));
        both = _mm512_add_pd(_mm512_shuffle_f64x2(both, both, 0x08), _mm512_shuffle_f64x2(both, both, 0x0D));
        _mm256_storeu_pd(out + 4 * j, _mm512_castpd512_pd256(both));
    }
}

/* C += factor A'B for columns of length n; if `lower`, at least on and below the diagonal. Needs wide vectors. */
WIDE void add_cross_products(
    ptrdiff_t n, ptrdiff_t rows, ptrdiff_t columns, double factor, const double *A, const double *B, double *C,
    ptrdiff_t stride, int lower
) {
    const double *a[4], *b[6];
    double block[24];
    for (ptrdiff_t top = 0; top < rows; top += 4)
        for (ptrdiff_t first = 0; first < columns && (!lower || first < top + 4); first += 6) {
            int height = rows - top < 4 ? rows - top : 4, width = columns - first < 6 ? columns - first : 6;
            for (int i = 0; i < 4; i++) a[i] = A + (top + (i < height ? i : 0)) * n;
            for (int j = 0; j < 6; j++) b[j] = B + (first + (j < width ? j : 0)) * n;
            if (width > 3)
                cross_block(n, 6, a, b, block);
            else
                cross_block(n, 3, a, b, block);
            for (int j = 0; j < width; j++)
                for (int i = 0; i < height; i++) C[(first + j) * stride + top + i] += factor * block[4 * j + i];
        }
}
#else
#define has_wide_vectors() 0
#define add_cross_products(...) ((void)0)
#endif

#endif
