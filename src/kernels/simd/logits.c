#include "kernels/simd/slots.h"
#include "kernels/simd/vector.h"

/* Floats are summed in stretches of this many, and the stretches as doubles. */
enum { STRETCH = 512 };

/* A vector of a block's n logits from `i` on, with minus infinity for those masked or past the end.
 */
INLINE vec load_logits(const float *x, const uint32_t *mask, size_t n, size_t i)
{
    vec logits = keep_first(load_some(x + i, n - i), n - i, -INFINITY);
    return mask ? keep_set(logits, mask, i, -INFINITY) : logits;
}

/* The running maximum goes second, where it wins against NaN. */
INLINE vec block_tops(const float *x, const uint32_t *mask, size_t n)
{
    vec tops = splat(-INFINITY);
    if (!mask_bits(mask)) return tops;
    FOR_UNROLLED (size_t i = 0; i < LOGIT_BLOCK; i += LANES)
        if (i < n) tops = maximum(load_logits(x, mask, n, i), tops);
    return tops;
}

INLINE float find_maxima(const float *x, const uint32_t *mask, size_t n, float *maxima)
{
    vec top = splat(-INFINITY);
    size_t block = 0;
    for (; block + LANES <= n / LOGIT_BLOCK; block += LANES) {
        vec tops[LANES];
        FOR_UNROLLED (size_t b = 0; b < LANES; b++)
            tops[b] =
                block_tops(x + (block + b) * LOGIT_BLOCK, mask_from(mask, block + b), LOGIT_BLOCK);
        transpose(tops);
        FOR_UNROLLED (size_t b = 1; b < LANES; b++) tops[0] = maximum(tops[0], tops[b]);
        store_some(maxima + block, tops[0], LANES);
        top = maximum(top, tops[0]);
    }
    for (size_t start = block * LOGIT_BLOCK; start < n; start += LOGIT_BLOCK, block++) {
        vec tops = block_tops(x + start, mask_from(mask, block), n - start);
        maxima[block] = max_lanes(tops);
        top = maximum(top, tops);
    }
    return max_lanes(top);
}

static float block_maxima(const float *x, const uint32_t *mask, size_t n, float *maxima)
{
    return mask ? find_maxima(x, mask, n, maxima) : find_maxima(x, NULL, n, maxima);
}

static uint64_t reaching(const float *x, size_t n, float floor)
{
    uint64_t bits = 0;
    FOR_UNROLLED (size_t i = 0; i < LOGIT_BLOCK; i += LANES) {
        if (i >= n) continue;
        bits |= (uint64_t)bits_reaching(load_some(x + i, n - i), floor) << i;
    }
    return n < LOGIT_BLOCK ? bits & (((uint64_t)1 << n) - 1) : bits;
}

static size_t pack_chosen(const float *x, uint64_t bits, int32_t first, float *values,
                          int32_t *indices)
{
    size_t n = 0;
    FOR_UNROLLED (size_t i = 0; i < LOGIT_BLOCK; i += LANES)
        n += pack_lanes(x + i, (unsigned)(bits >> i), first + (int32_t)i, values + n, indices + n);
    return n;
}

struct totals {
    double sum, moment;
};

/* The uses of 2^((x - shift) * factor), on at most a stretch. Only without a mask is there `out`.
 */
INLINE void add_stretch(const float *x, const uint32_t *mask, size_t n, float shift, float factor,
                        float *out, bool weighted, struct totals *totals)
{
    vec sums = splat(0), moments = splat(0);
    for (size_t start = 0; start < n; start += LOGIT_BLOCK, mask = mask_from(mask, 1)) {
        if (!mask_bits(mask)) continue;
        size_t length = n % LOGIT_BLOCK ? MIN(n - start, LOGIT_BLOCK) : LOGIT_BLOCK;
        FOR_UNROLLED (size_t i = 0; i < LOGIT_BLOCK; i += LANES) {
            if (i >= length) continue;
            vec below = load_logits(x + start, mask, length, i) - splat(shift);
            vec e = power_of_2(below * splat(factor), -125);
            sums += e;
            if (out) store_some(out + start + i, e, length - i);
            if (weighted) moments = multiply_add(e, maximum(below, splat(-128)), moments);
        }
    }
    totals->sum += sum_lanes(sums);
    if (weighted) totals->moment += sum_lanes(moments);
}

INLINE double exponentials(const float *x, const uint32_t *mask, size_t n, float shift, float scale,
                           float *out, double *weighted)
{
    /* Were this infinite, the largest logit would give 0 times infinity. */
    float factor = MIN(scale * (float)M_LOG2E, 0x1p127F);
    struct totals totals = {0};
    size_t at = 0;
    for (; at + STRETCH <= n; at += STRETCH, mask = mask_from(mask, STRETCH / LOGIT_BLOCK))
        add_stretch(x + at, mask, STRETCH, shift, factor, out ? out + at : NULL, weighted, &totals);
    add_stretch(x + at, mask, n - at, shift, factor, out ? out + at : NULL, weighted, &totals);
    if (weighted) *weighted = totals.moment;
    return totals.sum;
}

/* Each common case gets a copy of the loop with its tests folded away. */
static double sum_exp(const float *x, const uint32_t *mask, size_t n, float shift, double *weighted)
{
    if (weighted) return exponentials(x, mask, n, shift, 1, NULL, weighted);
    if (mask) return exponentials(x, mask, n, shift, 1, NULL, NULL);
    return exponentials(x, NULL, n, shift, 1, NULL, NULL);
}

static double exp_shifted(const float *x, size_t n, float shift, float scale, float *out)
{
    return exponentials(x, NULL, n, shift, scale, out, NULL);
}

void TIER(fill_logits)(struct kernels *kernels)
{
    kernels->block_maxima = block_maxima;
    kernels->reaching = reaching;
    kernels->pack_chosen = pack_chosen;
    kernels->sum_exp = sum_exp;
    kernels->exp_shifted = exp_shifted;
}
