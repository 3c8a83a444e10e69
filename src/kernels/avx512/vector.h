/* Vectors of sixteen floats, for simd/vector.h. avx2/vector.h says what each function does. */
#ifndef BOUGH_KERNELS_AVX512_VECTOR_H
#define BOUGH_KERNELS_AVX512_VECTOR_H

#include "kernels/simd/inline.h"

#include <immintrin.h>

typedef __m512 vec;
typedef int32_t ivec __attribute__((vector_size(64)));
enum { LANES = 16, REGISTERS = 32, MULTIPLIES_WORDS = true };

#define TIER(name) avx512_##name
#ifdef __AVX512F__
#define PIN(vector) __asm__("" : "+v"(vector))
#else /* the tests emulate it, and no register holds a vector */
#define PIN(vector) (void)(vector)
#endif

/* ---- This tier's own ---- */

INLINE __m512i splat_word(const void *from)
{
    int32_t word;
    memcpy(&word, from, sizeof word);
    return _mm512_set1_epi32(word);
}

/* For n < LANES. */
INLINE __mmask16 first_lanes(size_t n)
{
    return (__mmask16)((1U << n) - 1);
}

/* ---- Loads and stores ---- */

INLINE vec splat(float x)
{
    return _mm512_set1_ps(x);
}

INLINE vec splat_half(uint16_t half)
{
    return _mm512_cvtph_ps(_mm256_set1_epi16((short)half));
}

INLINE vec load_some(const float *from, size_t n)
{
    return n >= LANES ? _mm512_loadu_ps(from) : _mm512_maskz_loadu_ps(first_lanes(n), from);
}

INLINE void store_some(float *to, vec x, size_t n)
{
    if (n >= LANES)
        _mm512_storeu_ps(to, x);
    else
        _mm512_mask_storeu_ps(to, first_lanes(n), x);
}

INLINE vec load_floats(enum format format, const void *row, size_t i, size_t n)
{
    if (format == FORMAT_F32) return load_some((const float *)row + i, n);
    const uint16_t *from = (const uint16_t *)row + i;
    __m256i halves = n >= LANES ? _mm256_loadu_si256((const __m256i *)from)
                                : _mm256_maskz_loadu_epi16(first_lanes(n), from);
    if (format == FORMAT_F16) return _mm512_cvtph_ps(halves);
    return (vec)_mm512_slli_epi32(_mm512_cvtepu16_epi32(halves), 16);
}

INLINE void store_halves(uint16_t *to, vec x, size_t n)
{
    __m256i halves = _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
    if (n >= LANES)
        _mm256_storeu_si256((__m256i *)to, halves);
    else
        _mm256_mask_storeu_epi16(to, first_lanes(n), halves);
}

INLINE vec load_signed_bytes(const int8_t *from)
{
    return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128((const __m128i *)from)));
}

INLINE void load_nibbles(const uint8_t *from, vec *low, vec *high)
{
    __m512i bytes = _mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)from));
    *low = _mm512_cvtepi32_ps(bytes & _mm512_set1_epi32(15));
    *high = _mm512_cvtepi32_ps(_mm512_srli_epi32(bytes, 4));
}

/* ---- Lane by lane ---- */

INLINE vec multiply_add(vec a, vec b, vec c)
{
    return _mm512_fmadd_ps(a, b, c);
}

INLINE ivec add_byte_products(ivec sums, ivec a, ivec b)
{
    return (ivec)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)a, (__m512i)b);
}

INLINE vec maximum(vec a, vec b)
{
    return _mm512_max_ps(a, b);
}

INLINE vec minimum(vec a, vec b)
{
    return _mm512_min_ps(a, b);
}

INLINE vec absolute(vec x)
{
    return _mm512_abs_ps(x);
}

INLINE vec where_negative(vec x, vec a, vec b)
{
    return _mm512_mask_mov_ps(b, _mm512_movepi32_mask((__m512i)x), a);
}

INLINE vec add_to_exponent(vec x, vec shifted)
{
    return (vec)_mm512_add_epi32((__m512i)x, _mm512_slli_epi32((__m512i)shifted, 23));
}

INLINE vec zero_unless_above(vec x, vec test, float floor)
{
    return (vec)_mm512_maskz_mov_epi32(_mm512_cmp_ps_mask(test, splat(floor), _CMP_GT_OQ),
                                       (__m512i)x);
}

INLINE vec keep_first(vec x, size_t n, float other)
{
    return n >= LANES ? x : _mm512_mask_mov_ps(splat(other), first_lanes(n), x);
}

INLINE vec keep_set(vec x, const uint32_t *words, size_t i, float other)
{
    return _mm512_mask_mov_ps(splat(other), (__mmask16)(words[i / 32] >> i % 32), x);
}

INLINE vec keep_meeting(vec x, const uint64_t *bits, const uint32_t *low, const uint32_t *high,
                        float other)
{
    __m512i common = (splat_word(bits) & _mm512_loadu_si512(low)) |
                     (splat_word((const char *)bits + 4) & _mm512_loadu_si512(high));
    return _mm512_mask_mov_ps(splat(other), _mm512_test_epi32_mask(common, common), x);
}

/* ---- Pairs of words ---- */

INLINE ivec splat_pair(const void *from)
{
    return (ivec)splat_word(from);
}

INLINE ivec join_words(vec first, vec second)
{
    return (ivec)_mm512_mask_blend_epi16(0xAAAAAAAAU, (__m512i)first,
                                         _mm512_slli_epi32((__m512i)second, 16));
}

INLINE ivec add_word_products(ivec sums, ivec a, ivec b)
{
    return (ivec)_mm512_dpwssd_epi32((__m512i)sums, (__m512i)a, (__m512i)b);
}

INLINE vec to_floats(ivec x)
{
    return _mm512_cvtepi32_ps((__m512i)x);
}

INLINE vec square_root(vec x)
{
    return _mm512_sqrt_ps(x);
}

/* ---- Across lanes ---- */

INLINE unsigned bits_reaching(vec x, float floor)
{
    return _mm512_cmp_ps_mask(x, splat(floor), _CMP_GE_OQ);
}

/* Compressed in a register: straight to memory takes Zen 4 over a hundred cycles. */
INLINE size_t pack_lanes(const float *x, unsigned bits, int32_t first, float *values,
                         int32_t *indices)
{
    __mmask16 chosen = (__mmask16)bits;
    __m512i places = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    places = _mm512_add_epi32(places, _mm512_set1_epi32(first));
    _mm512_storeu_ps(values, _mm512_maskz_compress_ps(chosen, _mm512_loadu_ps(x)));
    _mm512_storeu_si512(indices, _mm512_maskz_compress_epi32(chosen, places));
    return (size_t)__builtin_popcount(chosen);
}

INLINE vec swap_neighbours(vec x)
{
    return _mm512_shuffle_ps(x, x, 0xB1);
}

INLINE float sum_lanes(vec x)
{
    return _mm512_reduce_add_ps(x);
}

INLINE float max_lanes(vec x)
{
    return _mm512_reduce_max_ps(x);
}

INLINE void store_4_sums(float *to, const vec x[4])
{
    vec ab = _mm512_unpacklo_ps(x[0], x[1]) + _mm512_unpackhi_ps(x[0], x[1]);
    vec cd = _mm512_unpacklo_ps(x[2], x[3]) + _mm512_unpackhi_ps(x[2], x[3]);
    vec all = _mm512_shuffle_ps(ab, cd, 0x44) + _mm512_shuffle_ps(ab, cd, 0xEE);
    __m256 half = _mm512_castps512_ps256(all) + _mm512_extractf32x8_ps(all, 1);
    _mm_storeu_ps(to, _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1));
}

INLINE void transpose(vec rows[LANES])
{
    vec other[LANES];
    FOR_UNROLLED (size_t i = 0; i < LANES; i += 2) {
        other[i] = _mm512_unpacklo_ps(rows[i], rows[i + 1]);
        other[i + 1] = _mm512_unpackhi_ps(rows[i], rows[i + 1]);
    }
    FOR_UNROLLED (size_t i = 0; i < LANES; i += 2) {
        size_t from = i / 4 * 4 + i / 2 % 2;
        rows[i] = _mm512_shuffle_ps(other[from], other[from + 2], 0x44);
        rows[i + 1] = _mm512_shuffle_ps(other[from], other[from + 2], 0xEE);
    }
    /* Each square of 4 by 4 is transposed by now. It remains to move the squares. */
    FOR_UNROLLED (size_t i = 0; i < LANES / 2; i++) {
        size_t at = i / 4 * 8 + i % 4;
        other[at] = _mm512_shuffle_f32x4(rows[at], rows[at + 4], 0x88);
        other[at + 4] = _mm512_shuffle_f32x4(rows[at], rows[at + 4], 0xDD);
    }
    FOR_UNROLLED (size_t i = 0; i < LANES / 2; i++) {
        rows[i] = _mm512_shuffle_f32x4(other[i], other[i + 8], 0x88);
        rows[i + 8] = _mm512_shuffle_f32x4(other[i], other[i + 8], 0xDD);
    }
}

#endif
