/* Vectors of eight floats, for simd/vector.h. The comments here hold for every tier. */
#ifndef BOUGH_KERNELS_AVX2_VECTOR_H
#define BOUGH_KERNELS_AVX2_VECTOR_H

#include "kernels/simd/inline.h"

#include <immintrin.h>

typedef __m256 vec;
typedef int32_t ivec __attribute__((vector_size(32)));
enum { LANES = 8, REGISTERS = 16, MULTIPLIES_WORDS = true };

#define TIER(name) avx2_##name
#define PIN(vector) __asm__("" : "+x"(vector))

/* ---- This tier's own ---- */

INLINE __m256i load_bytes(const void *from)
{
    return _mm256_loadu_si256((const __m256i *)from);
}

INLINE __m128i load_16_bytes(const void *from)
{
    return _mm_loadu_si128((const __m128i *)from);
}

/* Four bytes in every lane. */
INLINE __m256i splat_word(const void *from)
{
    int32_t word;
    memcpy(&word, from, sizeof word);
    return _mm256_set1_epi32(word);
}

/* All ones in the first n lanes. */
INLINE __m256i first_lanes(size_t n)
{
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)n), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

/* ---- Loads and stores, at any alignment. Memory past the first `n` values is not touched. ---- */

INLINE vec splat(float x)
{
    return _mm256_set1_ps(x);
}

INLINE vec splat_half(uint16_t half)
{
    return _mm256_cvtph_ps(_mm_set1_epi16((short)half));
}

/* Lanes from `n` on are zero. */
INLINE vec load_some(const float *from, size_t n)
{
    return n >= LANES ? _mm256_loadu_ps(from) : _mm256_maskload_ps(from, first_lanes(n));
}

INLINE void store_some(float *to, vec x, size_t n)
{
    if (n >= LANES)
        _mm256_storeu_ps(to, x);
    else
        _mm256_maskstore_ps(to, first_lanes(n), x);
}

/* The same from value `i` on of a row in F32, F16 or BF16. */
INLINE vec load_floats(enum format format, const void *row, size_t i, size_t n)
{
    if (format == FORMAT_F32) return load_some((const float *)row + i, n);
    __m128i halves = _mm_setzero_si128();
    if (n >= LANES)
        halves = load_16_bytes((const uint16_t *)row + i);
    else
        memcpy(&halves, (const uint16_t *)row + i, n * sizeof(uint16_t));
    if (format == FORMAT_F16) return _mm256_cvtph_ps(halves);
    return (vec)_mm256_slli_epi32(_mm256_cvtepu16_epi32(halves), 16);
}

INLINE void store_halves(uint16_t *to, vec x, size_t n)
{
    __m128i halves = _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
    if (n >= LANES)
        _mm_storeu_si128((__m128i *)to, halves);
    else
        memcpy(to, &halves, n * sizeof *to);
}

INLINE vec load_signed_bytes(const int8_t *from)
{
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadu_si64(from)));
}

/* The low and the high halves of LANES bytes. */
INLINE void load_nibbles(const uint8_t *from, vec *low, vec *high)
{
    __m256i bytes = _mm256_cvtepu8_epi32(_mm_loadu_si64(from));
    *low = _mm256_cvtepi32_ps(bytes & _mm256_set1_epi32(15));
    *high = _mm256_cvtepi32_ps(_mm256_srli_epi32(bytes, 4));
}

/* ---- Lane by lane ---- */

INLINE vec multiply_add(vec a, vec b, vec c)
{
    return _mm256_fmadd_ps(a, b, c);
}

/* Multiplies the bytes of `a` and `b`, and adds the products to `sums` in whatever way is quickest.
 * It is there to be timed. */
INLINE ivec add_byte_products(ivec sums, ivec a, ivec b)
{
    return (ivec)_mm256_add_epi16((__m256i)sums, _mm256_maddubs_epi16((__m256i)a, (__m256i)b));
}

/* These two give `b` where `a` is NaN. */
INLINE vec maximum(vec a, vec b)
{
    return _mm256_max_ps(a, b);
}

INLINE vec minimum(vec a, vec b)
{
    return _mm256_min_ps(a, b);
}

INLINE vec absolute(vec x)
{
    return _mm256_andnot_ps(splat(-0.0F), x);
}

/* `a` where the sign bit of `x` is set, and else `b`. */
INLINE vec where_negative(vec x, vec a, vec b)
{
    return _mm256_blendv_ps(b, a, x);
}

/* x * 2^n, where `shifted` is n + ROUNDER and the result is a normal float. */
INLINE vec add_to_exponent(vec x, vec shifted)
{
    return (vec)_mm256_add_epi32((__m256i)x, _mm256_slli_epi32((__m256i)shifted, 23));
}

INLINE vec zero_unless_above(vec x, vec test, float floor)
{
    return _mm256_and_ps(x, _mm256_cmp_ps(test, splat(floor), _CMP_GT_OQ));
}

/* The first n lanes of `x`, and `other` in the rest. */
INLINE vec keep_first(vec x, size_t n, float other)
{
    return n >= LANES ? x : _mm256_blendv_ps(splat(other), x, (vec)first_lanes(n));
}

/* The lanes whose bits are set, from bit `i` (a multiple of LANES) of `words` on. */
INLINE vec keep_set(vec x, const uint32_t *words, size_t i, float other)
{
    /* Each lane moves its own bit to the sign, which is all that the blend reads. */
    __m256i shifts = _mm256_sub_epi32(_mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24),
                                      _mm256_set1_epi32((int)(i % 32)));
    return where_negative((vec)_mm256_sllv_epi32(splat_word(words + i / 32), shifts), x,
                          splat(other));
}

/* The lanes whose own 64 bits, given as low and high words, have one in common with `bits`. */
INLINE vec keep_meeting(vec x, const uint64_t *bits, const uint32_t *low, const uint32_t *high,
                        float other)
{
    __m256i common = (splat_word(bits) & load_bytes(low)) |
                     (splat_word((const char *)bits + 4) & load_bytes(high));
    return where_negative((vec)_mm256_cmpeq_epi32(common, _mm256_setzero_si256()), splat(other), x);
}

/* ---- With MULTIPLIES_WORDS: each lane is a pair of 16-bit integers ---- */

INLINE ivec splat_pair(const void *from)
{
    return (ivec)splat_word(from);
}

/* The low 16 bits of each. */
INLINE ivec join_words(vec first, vec second)
{
    return (ivec)_mm256_blend_epi16((__m256i)first, _mm256_slli_epi32((__m256i)second, 16), 0xAA);
}

INLINE ivec add_word_products(ivec sums, ivec a, ivec b)
{
    return sums + (ivec)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

INLINE vec to_floats(ivec x)
{
    return _mm256_cvtepi32_ps((__m256i)x);
}

INLINE vec square_root(vec x)
{
    return _mm256_sqrt_ps(x);
}

/* ---- Across lanes ---- */

/* Bit i says that x[i] >= floor. */
INLINE unsigned bits_reaching(vec x, float floor)
{
    return (unsigned)_mm256_movemask_ps(_mm256_cmp_ps(x, splat(floor), _CMP_GE_OQ));
}

/* Writes each x[i], i < LANES, whose bit is set to `values` and first + i to `indices`, and returns
 * how many. Up to LANES of each may be written. */
INLINE size_t pack_lanes(const float *x, unsigned bits, int32_t first, float *values,
                         int32_t *indices)
{
    /* The places of the set bits of each four. Eight at a time would take a table of 8 KiB. */
    static const int32_t PLACES[16][4] = {
        {0}, {0},    {1},    {0, 1},    {2},    {0, 2},    {1, 2},    {0, 1, 2},
        {3}, {0, 3}, {1, 3}, {0, 1, 3}, {2, 3}, {0, 2, 3}, {1, 2, 3}, {0, 1, 2, 3},
    };
    size_t n = 0;
    FOR_UNROLLED (size_t i = 0; i < LANES; i += 4) {
        unsigned four = bits >> i & 15;
        __m128i places = load_16_bytes(PLACES[four]);
        _mm_storeu_ps(values + n, _mm_permutevar_ps(_mm_loadu_ps(x + i), places));
        places = _mm_add_epi32(places, _mm_set1_epi32((int32_t)i));
        _mm_storeu_si128((__m128i *)(indices + n), _mm_add_epi32(_mm_set1_epi32(first), places));
        n += (size_t)__builtin_popcount(four);
    }
    return n;
}

/* Lane i gets x[i ^ 1]. */
INLINE vec swap_neighbours(vec x)
{
    return _mm256_permute_ps(x, 0xB1);
}

INLINE float sum_lanes(vec x)
{
    __m128 half = _mm_add_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    half = _mm_add_ps(half, _mm_movehl_ps(half, half));
    return _mm_cvtss_f32(_mm_add_ss(half, _mm_movehdup_ps(half)));
}

INLINE float max_lanes(vec x)
{
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    return _mm_cvtss_f32(_mm_max_ss(half, _mm_movehdup_ps(half)));
}

/* to[i] = the sum of the lanes of x[i], for four vectors. */
INLINE void store_4_sums(float *to, const vec x[4])
{
    vec ab = _mm256_unpacklo_ps(x[0], x[1]) + _mm256_unpackhi_ps(x[0], x[1]);
    vec cd = _mm256_unpacklo_ps(x[2], x[3]) + _mm256_unpackhi_ps(x[2], x[3]);
    vec all = _mm256_shuffle_ps(ab, cd, 0x44) + _mm256_shuffle_ps(ab, cd, 0xEE);
    _mm_storeu_ps(to, _mm256_castps256_ps128(all) + _mm256_extractf128_ps(all, 1));
}

INLINE void transpose(vec rows[LANES])
{
    vec pairs[LANES], quads[LANES];
    FOR_UNROLLED (size_t i = 0; i < LANES; i += 2) {
        pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
        pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
    }
    FOR_UNROLLED (size_t i = 0; i < LANES; i += 2) {
        size_t from = i / 4 * 4 + i / 2 % 2;
        quads[i] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0x44);
        quads[i + 1] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0xEE);
    }
    FOR_UNROLLED (size_t i = 0; i < LANES / 2; i++) {
        rows[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
    }
}

#endif
