#include "kernels/avx2/slots.h"
#include "kernels/avx2/vector.h"

/* Floats are summed in stretches of this many, and the stretches as doubles. */
enum { STRETCH = 512 };

/* Up to eight logits, and minus infinity in the rest of the lanes. */
INLINE __m256 load_logits(const float *x, size_t n)
{
    if (n >= LANES) return _mm256_loadu_ps(x);
    return _mm256_blendv_ps(splat(-INFINITY), load_some(x, n), (__m256)first_lanes(n));
}

/* MAXPS gives its second operand when either is NaN, so the running maximum goes there. */
INLINE __m256 block_tops(const float *x, size_t n)
{
    __m256 tops = splat(-INFINITY);
    FOR_UNROLLED (size_t i = 0; i < LOGIT_BLOCK; i += LANES)
        if (i < n) tops = _mm256_max_ps(load_logits(x + i, n - i), tops);
    return tops;
}

static float block_maxima(const float *x, size_t n, float *maxima)
{
    __m256 top = splat(-INFINITY);
    for (; n >= LANES * LOGIT_BLOCK; n -= LANES * LOGIT_BLOCK, maxima += LANES) {
        __m256 tops[LANES];
        FOR_UNROLLED (size_t b = 0; b < LANES; b++, x += LOGIT_BLOCK)
            tops[b] = block_tops(x, LOGIT_BLOCK);
        transpose(tops);
        FOR_UNROLLED (size_t b = 1; b < LANES; b++) tops[0] = _mm256_max_ps(tops[0], tops[b]);
        _mm256_storeu_ps(maxima, tops[0]);
        top = _mm256_max_ps(top, tops[0]);
    }
    for (size_t start = 0; start < n; start += LOGIT_BLOCK) {
        __m256 tops = block_tops(x + start, n - start);
        *maxima++ = max_lanes(tops);
        top = _mm256_max_ps(top, tops);
    }
    return max_lanes(top);
}

static uint64_t reaching(const float *x, size_t n, float floor)
{
    uint64_t bits = 0;
    FOR_UNROLLED (size_t i = 0; i < LOGIT_BLOCK; i += LANES) {
        if (i >= n) continue;
        __m256 reach = _mm256_cmp_ps(load_some(x + i, n - i), splat(floor), _CMP_GE_OQ);
        bits |= (uint64_t)_mm256_movemask_ps(reach) << i;
    }
    return n < LOGIT_BLOCK ? bits & (((uint64_t)1 << n) - 1) : bits;
}

struct totals {
    double sum, moment;
};

/* The three uses of 2^((x - shift) * factor), on at most a stretch. */
INLINE void add_stretch(const float *x, size_t n, float shift, float factor, float *out,
                        bool weighted, struct totals *totals)
{
    __m256 sums = splat(0), moments = splat(0);
    FOR_UNROLLED_BY_4 (size_t i = 0; i < n; i += LANES) {
        __m256 below = load_logits(x + i, n - i) - splat(shift);
        __m256 e = power_of_2(below * splat(factor), -125);
        sums += e;
        if (out) store_some(out + i, e, n - i);
        if (weighted) moments = _mm256_fmadd_ps(e, _mm256_max_ps(below, splat(-128)), moments);
    }
    totals->sum += sum_lanes(sums);
    if (weighted) totals->moment += sum_lanes(moments);
}

INLINE double exponentials(const float *x, size_t n, float shift, float scale, float *out,
                           double *weighted)
{
    /* Were this infinite, the largest logit would give 0 times infinity. */
    float factor = MIN(scale * (float)M_LOG2E, 0x1p127F);
    struct totals totals = {0};
    size_t at = 0;
    for (; at + STRETCH <= n; at += STRETCH)
        add_stretch(x + at, STRETCH, shift, factor, out ? out + at : NULL, weighted, &totals);
    add_stretch(x + at, n - at, shift, factor, out ? out + at : NULL, weighted, &totals);
    if (weighted) *weighted = totals.moment;
    return totals.sum;
}

static double sum_exp(const float *x, size_t n, float shift, double *weighted)
{
    if (weighted) return exponentials(x, n, shift, 1, NULL, weighted);
    return exponentials(x, n, shift, 1, NULL, NULL);
}

static double exp_shifted(const float *x, size_t n, float shift, float scale, float *out)
{
    return exponentials(x, n, shift, scale, out, NULL);
}

void avx2_fill_logits(struct kernels *kernels)
{
    kernels->block_maxima = block_maxima;
    kernels->reaching = reaching;
    kernels->sum_exp = sum_exp;
    kernels->exp_shifted = exp_shifted;
}
