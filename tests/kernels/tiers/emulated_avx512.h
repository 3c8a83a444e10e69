/* Goes ahead of the AVX-512 tier's files and of kernels.c, to run that tier on any CPU with AVX2.
 * SIMDe stands in for the intrinsics. Those that its release 0.7.4 lacks are below. */
#ifndef BOUGH_TESTS_KERNELS_EMULATED_AVX512_H
#define BOUGH_TESTS_KERNELS_EMULATED_AVX512_H

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include <string.h>

/* From here on, names that SIMDe or the compiler may have defined are replaced without a warning.
 */
#pragma GCC system_header

#define __builtin_cpu_supports(name) (!strncmp(name, "avx512", 6) || __builtin_cpu_supports(name))

/* ---- Conversions: AVX2's own, on each half ---- */

#define BY_HALVES(name, To, HalfTo, From, HalfFrom, convert)                                       \
    static inline To emulated_##name(From x)                                                       \
    {                                                                                              \
        HalfTo halves[2];                                                                          \
        for (size_t h = 0; h < 2; h++) {                                                           \
            HalfFrom half = {0};                                                                   \
            memcpy(&half, (char *)&x + h * sizeof x / 2, sizeof x / 2);                            \
            halves[h] = convert(half);                                                             \
        }                                                                                          \
        To whole;                                                                                  \
        memcpy(&whole, halves, sizeof whole);                                                      \
        return whole;                                                                              \
    }

#define ROUND_TO_HALVES(x) _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT)

BY_HALVES(cvtepi32_ps, __m512, __m256, __m512i, __m256i, _mm256_cvtepi32_ps)
BY_HALVES(cvtps_epi32, __m512i, __m256i, __m512, __m256, _mm256_cvtps_epi32)
BY_HALVES(cvtepi8_epi32, __m512i, __m256i, __m128i, __m128i, _mm256_cvtepi8_epi32)
BY_HALVES(cvtepu8_epi32, __m512i, __m256i, __m128i, __m128i, _mm256_cvtepu8_epi32)
BY_HALVES(cvtepu16_epi32, __m512i, __m256i, __m256i, __m128i, _mm256_cvtepu16_epi32)
BY_HALVES(cvtph_ps, __m512, __m256, __m256i, __m128i, _mm256_cvtph_ps)
BY_HALVES(cvtps_ph, __m256i, __m128i, __m512, __m256, ROUND_TO_HALVES)

#define _mm512_cvtepi32_ps emulated_cvtepi32_ps
#define _mm512_cvtps_epi32 emulated_cvtps_epi32
#define _mm512_cvtepi8_epi32 emulated_cvtepi8_epi32
#define _mm512_cvtepu8_epi32 emulated_cvtepu8_epi32
#define _mm512_cvtepu16_epi32 emulated_cvtepu16_epi32
#define _mm512_cvtph_ps emulated_cvtph_ps
#define _mm512_cvtps_ph(x, to_nearest) emulated_cvtps_ph(x)

/* ---- Masked loads and stores, which touch no memory of the other lanes ---- */

static inline void *copy_lanes(void *to, unsigned mask, const void *from, size_t lane_bytes)
{
    for (size_t at = 0; mask; mask >>= 1, at += lane_bytes)
        if (mask & 1) memcpy((char *)to + at, (const char *)from + at, lane_bytes);
    return to;
}

#define _mm512_maskz_loadu_ps(mask, from) (*(__m512 *)copy_lanes((__m512[1]){0}, mask, from, 4))
#define _mm256_maskz_loadu_epi16(mask, from)                                                       \
    (*(__m256i *)copy_lanes((__m256i[1]){0}, mask, from, 2))
#define _mm512_mask_storeu_ps(to, mask, x) copy_lanes(to, mask, (__m512[]){x}, 4)
#define _mm256_mask_storeu_epi16(to, mask, x) copy_lanes(to, mask, (__m256i[]){x}, 2)

/* ---- Across lanes ---- */

static inline float reduce(__m512 x, int to_largest)
{
    for (int n = 8; n; n /= 2)
        for (int i = 0; i < n; i++)
            x[i] = !to_largest ? x[i] + x[i + n] : x[i] > x[i + n] ? x[i] : x[i + n];
    return x[0];
}

static inline __m512 shuffle_fours(__m512 a, __m512 b, unsigned choices)
{
    __m512 out = {0};
    for (unsigned i = 0; i < 16; i++)
        out[i] = (i < 8 ? a : b)[(choices >> i / 4 * 2 & 3) * 4 + i % 4];
    return out;
}

#define _mm512_reduce_add_ps(x) reduce(x, 0)
#define _mm512_reduce_max_ps(x) reduce(x, 1)
#define _mm512_shuffle_f32x4 shuffle_fours
#define _mm512_zextps256_ps512(x) _mm512_insertf32x8(_mm512_setzero_ps(), x, 0)
#define _mm256_mask_set1_epi16(x, mask, value)                                                     \
    _mm256_mask_mov_epi16(x, mask, _mm256_set1_epi16(value))
#define _mm512_extractf32x8_ps(x, half) ((__m256)_mm512_extracti64x4_epi64((__m512i)(x), half))

#endif
