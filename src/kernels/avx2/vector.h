/* Building blocks on vectors of eight floats. */
#ifndef BOUGH_KERNELS_AVX2_VECTOR_H
#define BOUGH_KERNELS_AVX2_VECTOR_H

#include "base/util.h"

#include <immintrin.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

enum { LANES = 8 };

/* A kernel is written once with its sizes as parameters, and inlined where they are constants. Its
 * loops then unroll, and its arrays of vectors become registers. */
#define INLINE static inline __attribute__((always_inline))
#ifdef BOUGH_KEEP_LOOPS /* with a sanitizer's checks in each copy, unrolling takes minutes */
#define FOR_UNROLLED for
#define FOR_UNROLLED_BY_4 for
#else
#define FOR_UNROLLED _Pragma("GCC unroll 16") for
#define FOR_UNROLLED_BY_4 _Pragma("GCC unroll 4") for
#endif

/* Holds a vector in a register here. Without it, compilers reorder an unrolled chain of integer
 * sums until it spills, or fold one load into each of its users. */
#define PIN(vector) __asm__("" : "+x"(vector))

INLINE __m256 splat(float x)
{
    return _mm256_set1_ps(x);
}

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

INLINE __m256 splat_half(uint16_t half)
{
    return _mm256_cvtph_ps(_mm_set1_epi16((short)half));
}

/* All ones in the first n lanes. */
INLINE __m256i first_lanes(size_t n)
{
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)n), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

/* Up to eight floats; lanes from `n` on are zero and their memory is not touched. */
INLINE __m256 load_some(const float *from, size_t n)
{
    return n >= LANES ? _mm256_loadu_ps(from) : _mm256_maskload_ps(from, first_lanes(n));
}

INLINE void store_some(float *to, __m256 x, size_t n)
{
    if (n >= LANES)
        _mm256_storeu_ps(to, x);
    else
        _mm256_maskstore_ps(to, first_lanes(n), x);
}

INLINE __m256 absolute(__m256 x)
{
    return _mm256_andnot_ps(splat(-0.0F), x);
}

INLINE float sum_lanes(__m256 x)
{
    __m128 half = _mm_add_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    half = _mm_add_ps(half, _mm_movehl_ps(half, half));
    return _mm_cvtss_f32(_mm_add_ss(half, _mm_movehdup_ps(half)));
}

INLINE float max_lanes(__m256 x)
{
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    return _mm_cvtss_f32(_mm_max_ss(half, _mm_movehdup_ps(half)));
}

/* The sums of four vectors' lanes. */
INLINE __m128 sum_lanes_4(__m256 a, __m256 b, __m256 c, __m256 d)
{
    __m256 ab = _mm256_unpacklo_ps(a, b) + _mm256_unpackhi_ps(a, b);
    __m256 cd = _mm256_unpacklo_ps(c, d) + _mm256_unpackhi_ps(c, d);
    __m256 all = _mm256_shuffle_ps(ab, cd, 0x44) + _mm256_shuffle_ps(ab, cd, 0xEE);
    return _mm256_castps256_ps128(all) + _mm256_extractf128_ps(all, 1);
}

INLINE void transpose(__m256 rows[LANES])
{
    __m256 pairs[LANES], quads[LANES];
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

/* 2^x for x <= 127, within 3e-7 of it and exact at 0. NaN, and anything at or below `floor` (at
 * least -125), gives 0. */
INLINE __m256 power_of_2(__m256 x, float floor)
{
    /* Adding 1.5 * 2^23 rounds to a whole number and leaves that in the low bits. */
    __m256 shifted = x + splat(0x1.8p23F), f = x - (shifted - splat(0x1.8p23F));
    /* Least largest relative error on [-0.5, 0.5]. */
    __m256 p = _mm256_fmadd_ps(splat(0.00132647272F), f, splat(0.00967151281F));
    p = _mm256_fmadd_ps(p, f, splat(0.0555073374F));
    p = _mm256_fmadd_ps(p, f, splat(0.240222421F));
    p = _mm256_fmadd_ps(p, f, splat(0.693146978F));
    p = _mm256_fmadd_ps(p, f, splat(1));
    __m256i bits = _mm256_add_epi32((__m256i)p, _mm256_slli_epi32((__m256i)shifted, 23));
    return _mm256_and_ps((__m256)bits, _mm256_cmp_ps(x, splat(floor), _CMP_GT_OQ));
}

/* sums[r][v] += the sum over k < n of scalars[r * row_stride + k * k_stride] times vector v of the
 * k-th run of `n_vectors` in `vectors`. Twelve sums hide the latency of both FMA units. */
INLINE void outer_products(__m256 *sums, size_t n_rows, size_t n_vectors, const float *scalars,
                           size_t row_stride, size_t k_stride, const __m256 *vectors, size_t n)
{
    FOR_UNROLLED_BY_4 (size_t k = 0; k < n; k++) {
        __m256 x[3];
        FOR_UNROLLED (size_t v = 0; v < n_vectors; v++) {
            x[v] = vectors[k * n_vectors + v];
            PIN(x[v]);
        }
        FOR_UNROLLED (size_t r = 0; r < n_rows; r++) {
            __m256 scalar = splat(scalars[r * row_stride + k * k_stride]);
            FOR_UNROLLED (size_t v = 0; v < n_vectors; v++)
                sums[r * n_vectors + v] = _mm256_fmadd_ps(scalar, x[v], sums[r * n_vectors + v]);
        }
    }
}

/* The address may lie past the end of its array: a prefetch never faults. */
INLINE void prefetch(const void *base, size_t offset)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    _mm_prefetch((const char *)((uintptr_t)base + offset), _MM_HINT_T0);
}

#endif
