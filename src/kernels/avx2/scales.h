/* The scales of super-blocks. The AVX-512 tier reads them so too, so this uses neither's vector.h.
 */
#ifndef BOUGH_KERNELS_AVX2_SCALES_H
#define BOUGH_KERNELS_AVX2_SCALES_H

#include "kernels/simd/inline.h"

#include <immintrin.h>

INLINE __m256 widen_smalls(__m128i bytes)
{
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(bytes));
}

INLINE __m256 spread_half(uint16_t half)
{
    return _mm256_cvtph_ps(_mm_set1_epi16((short)half));
}

INLINE __m256i spread_word(const void *from)
{
    int32_t word;
    memcpy(&word, from, sizeof word);
    return _mm256_set1_epi32(word);
}

/* Sixteen signed bytes times a half float. */
INLINE void scale_smalls(__m128i smalls, uint16_t half, __m256 out[2])
{
    out[0] = widen_smalls(smalls) * spread_half(half);
    out[1] = widen_smalls(_mm_srli_si128(smalls, 8)) * spread_half(half);
}

/* Eight small scales and then eight small minimums. */
INLINE __m128i unpack_k_scales(const struct k_scales *scales)
{
    /* The words are: both halves; scales 0-3; minimums 0-3; the low nibbles of the rest. */
    __m128i words = _mm_loadu_si128((const __m128i *)scales);
    __m128i low = _mm_srlv_epi32(_mm_shuffle_epi32(words, _MM_SHUFFLE(3, 2, 3, 1)),
                                 _mm_setr_epi32(0, 0, 0, 4));
    __m128i high = _mm_srli_epi32(_mm_shuffle_epi32(words, _MM_SHUFFLE(2, 2, 1, 1)), 2);
    return (low & _mm_setr_epi32(0x3F3F3F3F, 0x0F0F0F0F, 0x3F3F3F3F, 0x0F0F0F0F)) |
           (high & _mm_setr_epi32(0, 0x30303030, 0, 0x30303030));
}

INLINE __m128i unpack_q3_k_scales(const struct block_q3_k *block)
{
    __m128i nibbles = _mm_loadu_si64(block->small_nibbles);
    nibbles = _mm_unpacklo_epi64(nibbles, _mm_srli_epi64(nibbles, 4)) & _mm_set1_epi8(15);
    __m128i pairs = _mm256_castsi256_si128(spread_word(block->small_pairs));
    pairs = _mm_srlv_epi32(pairs, _mm_setr_epi32(0, 2, 4, 6)) & _mm_set1_epi8(3);
    return _mm_sub_epi8(nibbles | _mm_slli_epi32(pairs, 4), _mm_set1_epi8(32));
}

INLINE __m256 unpack_iq4_xs_scales(const struct block_iq4_xs *block)
{
    /* The pairs are the upper half of the block's first word. */
    __m256i nibbles = _mm256_srlv_epi32(spread_word(block->small_nibbles),
                                        _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
    __m256i pairs =
        _mm256_srlv_epi32(spread_word(block), _mm256_setr_epi32(12, 14, 16, 18, 20, 22, 24, 26));
    __m256i smalls = (nibbles & _mm256_set1_epi32(15)) | (pairs & _mm256_set1_epi32(0x30));
    return _mm256_cvtepi32_ps(smalls) - _mm256_set1_ps(32);
}

/* A super-block's scales, in one vector or two, and as many minimums if the format has those. */
INLINE void super_block_scales(enum format format, const void *block, __m256 *scales,
                               __m256 *minimums)
{
    const struct block_q2_k *q2_k = block;
    const struct block_q3_k *q3_k = block;
    const struct block_q6_k *q6_k = block;
    const struct k_scales *k = block;
    switch (format) {
    case FORMAT_Q2_K: {
        __m128i smalls = _mm_loadu_si128((const __m128i *)q2_k->smalls);
        scale_smalls(smalls & _mm_set1_epi8(15), q2_k->scale, scales);
        scale_smalls(_mm_srli_epi16(smalls, 4) & _mm_set1_epi8(15), q2_k->minimum, minimums);
        break;
    }
    case FORMAT_Q3_K: scale_smalls(unpack_q3_k_scales(q3_k), q3_k->scale, scales); break;
    case FORMAT_Q6_K:
        scale_smalls(_mm_loadu_si128((const __m128i *)q6_k->scales), q6_k->scale, scales);
        break;
    case FORMAT_IQ4_XS:
        *scales = unpack_iq4_xs_scales(block) * spread_half(*(const uint16_t *)block);
        break;
    default: {
        __m128i smalls = unpack_k_scales(k);
        *scales = widen_smalls(smalls) * spread_half(k->scale);
        *minimums = widen_smalls(_mm_srli_si128(smalls, 8)) * spread_half(k->minimum);
    }
    }
}

#endif
