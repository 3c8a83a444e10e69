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
static float block_maxima(const float *x, size_t n, float *maxima)
{
    float top = -INFINITY;
    for (size_t start = 0; start < n; start += LOGIT_BLOCK) {
        __m256 tops = splat(-INFINITY);
        if (start + LOGIT_BLOCK <= n) {
            FOR_UNROLLED (size_t i = 0; i < LOGIT_BLOCK; i += LANES)
                tops = _mm256_max_ps(_mm256_loadu_ps(x + start + i), tops);
        } else {
            for (size_t i = start; i < n; i += LANES)
                tops = _mm256_max_ps(load_logits(x + i, n - i), tops);
        }
        float block = *maxima++ = max_lanes(tops);
        top = MAX(top, block);
    }
    return top;
}

/* The three uses of exp((x - shift) * scale). `out` and `weighted` are constant where inlined. */
INLINE double exponentials(const float *x, size_t n, float shift, float scale, float *out,
                           double *weighted)
{
    /* Were this infinite, the largest logit would give 0 times infinity. */
    __m256 factor = splat(fminf(scale * (float)M_LOG2E, 0x1p127F));
    double sum = 0, moment = 0;
    for (size_t start = 0; start < n; start += STRETCH) {
        __m256 sums = splat(0), moments = splat(0);
        for (size_t i = start; i < MIN(start + STRETCH, n); i += LANES) {
            __m256 below = load_logits(x + i, n - i) - splat(shift);
            __m256 e = power_of_2(below * factor, -125);
            sums += e;
            if (out) store_some(out + i, e, n - i);
            if (weighted) moments = _mm256_fmadd_ps(e, _mm256_max_ps(below, splat(-128)), moments);
        }
        sum += sum_lanes(sums);
        moment += sum_lanes(moments);
    }
    if (weighted) *weighted = moment;
    return sum;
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
    kernels->sum_exp = sum_exp;
    kernels->exp_shifted = exp_shifted;
}
