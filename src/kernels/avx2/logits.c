#include "kernels/avx2/slots.h"
#include "kernels/avx2/vector.h"

/* Floats are summed in stretches of this many, and the stretches as doubles. */
enum { STRETCH = 512 };

/* Eight of a block's n logits from `i` on, with minus infinity for those masked or past the end. */
INLINE __m256 load_logits(const float *x, const uint32_t *mask, size_t n, size_t i)
{
    __m256 logits = load_some(x + i, n - i);
    if (n - i < LANES)
        logits = _mm256_blendv_ps(splat(-INFINITY), logits, (__m256)first_lanes(n - i));
    if (!mask) return logits;
    /* Each lane moves its own bit to the sign, which is all that the blend reads. */
    __m256i shifts = _mm256_sub_epi32(_mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24),
                                      _mm256_set1_epi32((int)(i % 32)));
    __m256i signs = _mm256_sllv_epi32(splat_word(mask + i / 32), shifts);
    return _mm256_blendv_ps(splat(-INFINITY), logits, (__m256)signs);
}

/* MAXPS gives its second operand when either is NaN, so the running maximum goes there. */
INLINE __m256 block_tops(const float *x, const uint32_t *mask, size_t n)
{
    __m256 tops = splat(-INFINITY);
    if (!mask_bits(mask)) return tops;
    FOR_UNROLLED (size_t i = 0; i < LOGIT_BLOCK; i += LANES)
        if (i < n) tops = _mm256_max_ps(load_logits(x, mask, n, i), tops);
    return tops;
}

INLINE float find_maxima(const float *x, const uint32_t *mask, size_t n, float *maxima)
{
    __m256 top = splat(-INFINITY);
    size_t block = 0;
    for (; block + LANES <= n / LOGIT_BLOCK; block += LANES) {
        __m256 tops[LANES];
        FOR_UNROLLED (size_t b = 0; b < LANES; b++)
            tops[b] =
                block_tops(x + (block + b) * LOGIT_BLOCK, mask_from(mask, block + b), LOGIT_BLOCK);
        transpose(tops);
        FOR_UNROLLED (size_t b = 1; b < LANES; b++) tops[0] = _mm256_max_ps(tops[0], tops[b]);
        _mm256_storeu_ps(maxima + block, tops[0]);
        top = _mm256_max_ps(top, tops[0]);
    }
    for (size_t start = block * LOGIT_BLOCK; start < n; start += LOGIT_BLOCK, block++) {
        __m256 tops = block_tops(x + start, mask_from(mask, block), n - start);
        maxima[block] = max_lanes(tops);
        top = _mm256_max_ps(top, tops);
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
        __m256 reach = _mm256_cmp_ps(load_some(x + i, n - i), splat(floor), _CMP_GE_OQ);
        bits |= (uint64_t)_mm256_movemask_ps(reach) << i;
    }
    return n < LOGIT_BLOCK ? bits & (((uint64_t)1 << n) - 1) : bits;
}

/* The places of the set bits of each four. Eight at a time would take a table of 8 KiB. */
static const int32_t PLACES[16][4] = {
    {0}, {0},    {1},    {0, 1},    {2},    {0, 2},    {1, 2},    {0, 1, 2},
    {3}, {0, 3}, {1, 3}, {0, 1, 3}, {2, 3}, {0, 2, 3}, {1, 2, 3}, {0, 1, 2, 3},
};

static size_t pack_chosen(const float *x, uint64_t bits, int32_t first, float *values,
                          int32_t *indices)
{
    size_t n = 0;
    __m128i base = _mm_set1_epi32(first);
    FOR_UNROLLED (size_t i = 0; i < LOGIT_BLOCK; i += 4) {
        unsigned four = bits >> i & 15;
        __m128i places = _mm_loadu_si128((const __m128i *)PLACES[four]);
        _mm_storeu_ps(values + n, _mm_permutevar_ps(_mm_loadu_ps(x + i), places));
        _mm_storeu_si128((__m128i *)(indices + n), _mm_add_epi32(base, places));
        base = _mm_add_epi32(base, _mm_set1_epi32(4));
        n += (size_t)__builtin_popcount(four);
    }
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
    __m256 sums = splat(0), moments = splat(0);
    for (size_t start = 0; start < n; start += LOGIT_BLOCK, mask = mask_from(mask, 1)) {
        if (!mask_bits(mask)) continue;
        size_t length = n % LOGIT_BLOCK ? MIN(n - start, LOGIT_BLOCK) : LOGIT_BLOCK;
        FOR_UNROLLED (size_t i = 0; i < LOGIT_BLOCK; i += LANES) {
            if (i >= length) continue;
            __m256 below = load_logits(x + start, mask, length, i) - splat(shift);
            __m256 e = power_of_2(below * splat(factor), -125);
            sums += e;
            if (out) store_some(out + start + i, e, length - i);
            if (weighted) moments = _mm256_fmadd_ps(e, _mm256_max_ps(below, splat(-128)), moments);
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

void avx2_fill_logits(struct kernels *kernels)
{
    kernels->block_maxima = block_maxima;
    kernels->reaching = reaching;
    kernels->pack_chosen = pack_chosen;
    kernels->sum_exp = sum_exp;
    kernels->exp_shifted = exp_shifted;
}
