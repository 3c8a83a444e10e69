/* Reading stored rows as the bytes of INTEGER_FORMATS, a pair of blocks to a vector. `format` is a
 * constant wherever these are inlined. */
#ifndef BOUGH_KERNELS_AVX512_BLOCKS_H
#define BOUGH_KERNELS_AVX512_BLOCKS_H

#include "kernels/avx2/scales.h"
#include "kernels/avx512/vector.h"

enum { PAIRS = SUPER_BLOCK / BLOCK / 2, UPPER_HALF = 0xFF00 };

INLINE __m512i in_halves(int32_t lower, int32_t upper)
{
    return _mm512_mask_mov_epi32(_mm512_set1_epi32(lower), UPPER_HALF, _mm512_set1_epi32(upper));
}

INLINE __m512i spread_nibbles(const uint8_t first[16], const uint8_t second[16])
{
    __m512i twice =
        _mm512_mask_broadcast_i32x4(_mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)first)),
                                    UPPER_HALF, _mm_loadu_si128((const __m128i *)second));
    return _mm512_srlv_epi64(twice, _mm512_setr_epi64(0, 0, 4, 4, 0, 0, 4, 4)) &
           _mm512_set1_epi8(15);
}

/* Bit i of the two words becomes bit 4 of byte i. */
INLINE __m512i add_fifth_bits(__m512i bytes, const uint8_t first[4], const uint8_t second[4])
{
    uint32_t low, high;
    memcpy(&low, first, sizeof low);
    memcpy(&high, second, sizeof high);
    return _mm512_mask_add_epi8(bytes, (uint64_t)high << 32 | low, bytes, _mm512_set1_epi8(16));
}

INLINE __m512i without_sign(__m512i bytes)
{
    return bytes ^ _mm512_set1_epi8(-128);
}

INLINE __m512i look_up_iq4(__m512i nibbles)
{
    __m512i values = _mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)iq4_values));
    return _mm512_shuffle_epi8(without_sign(values), nibbles);
}

/* For a format without super-blocks. */
INLINE __m512i pair_bytes(enum format format, const void *first, const void *second)
{
#define BOTH(type, field) ((const struct type *)first)->field, ((const struct type *)second)->field
    switch (format) {
    case FORMAT_Q8_0: {
        const int8_t *values[] = {BOTH(block_q8_0, values)};
        return without_sign(_mm512_inserti64x4(
            _mm512_castsi256_si512(_mm256_loadu_si256((const __m256i *)values[0])),
            _mm256_loadu_si256((const __m256i *)values[1]), 1));
    }
    case FORMAT_Q4_0: return spread_nibbles(BOTH(block_q4_0, nibbles));
    case FORMAT_Q4_1: return spread_nibbles(BOTH(block_q4_1, nibbles));
    case FORMAT_Q5_0:
        return add_fifth_bits(spread_nibbles(BOTH(block_q5_0, nibbles)), BOTH(block_q5_0, bits));
    case FORMAT_Q5_1:
        return add_fifth_bits(spread_nibbles(BOTH(block_q5_1, nibbles)), BOTH(block_q5_1, bits));
    default: return look_up_iq4(spread_nibbles(BOTH(block_q4_0, nibbles)));
    }
#undef BOTH
}

/* Half float `i` of each block, over that block's lanes: 0 is the scale, and 1 the base. */
INLINE vec pair_halves(const void *first, const void *second, size_t i)
{
    __m256i halves = _mm256_set1_epi16(((const short *)first)[i]);
    return _mm512_cvtph_ps(_mm256_mask_set1_epi16(halves, UPPER_HALF, ((const short *)second)[i]));
}

/* Of each byte, `n` bits from bit `from` up, and then the next `n`, moved to bit `to` up. */
INLINE __m512i move_bits(const uint8_t bytes[BLOCK], size_t from, size_t n, size_t to)
{
    __m512i twice = _mm512_broadcast_i64x4(_mm256_loadu_si256((const __m256i *)bytes));
    __m512i turns = in_halves((int32_t)((to - from) % 32), (int32_t)((to - from - n) % 32));
    return _mm512_rolv_epi32(twice, turns) & _mm512_set1_epi8((char)(((1 << n) - 1) << to));
}

/* Blocks 2p and 2p + 1 of a super-block. */
INLINE __m512i super_pair_bytes(enum format format, const void *block, size_t p)
{
    const struct block_q2_k *q2_k = block;
    const struct block_q3_k *q3_k = block;
    const struct block_q4_k *q4_k = block;
    const struct block_q5_k *q5_k = block;
    const struct block_q6_k *q6_k = block;
    const uint8_t *iq4_xs = ((const struct block_iq4_xs *)block)->nibbles + p * BLOCK;
    size_t run = p / 2 * BLOCK, from = p % 2 * 4;
    switch (format) {
    case FORMAT_Q2_K: return move_bits(q2_k->pairs + run, from, 2, 0);
    case FORMAT_Q3_K:
        return move_bits(q3_k->pairs + run, from, 2, 0) | move_bits(q3_k->bits, 2 * p, 1, 2);
    case FORMAT_Q4_K: return move_bits(q4_k->nibbles + p * BLOCK, 0, 4, 0);
    case FORMAT_Q5_K:
        return move_bits(q5_k->nibbles + p * BLOCK, 0, 4, 0) | move_bits(q5_k->bits, 2 * p, 1, 4);
    case FORMAT_Q6_K: {
        __m512i nibbles = _mm512_loadu_si512(q6_k->nibbles + 2 * run);
        if (from) nibbles = _mm512_srli_epi32(nibbles, 4);
        return (nibbles & _mm512_set1_epi8(15)) | move_bits(q6_k->pairs + run, from, 2, 4);
    }
    default: return look_up_iq4(spread_nibbles(iq4_xs, iq4_xs + BLOCK / 2));
    }
}

#endif
