/* Reading stored rows as the bytes, scales and minimums of INTEGER_FORMATS. `format` is a constant
 * wherever these are inlined. */
#ifndef BOUGH_KERNELS_AVX2_BLOCKS_H
#define BOUGH_KERNELS_AVX2_BLOCKS_H

#include "kernels/avx2/scales.h"
#include "kernels/avx2/vector.h"

INLINE __m256i spread_nibbles(const uint8_t nibbles[16])
{
    __m256i twice = _mm256_broadcastsi128_si256(load_16_bytes(nibbles));
    return _mm256_srlv_epi64(twice, _mm256_setr_epi64x(0, 0, 4, 4)) & _mm256_set1_epi8(15);
}

/* `n` bits of each byte, moved from bit `from` up to bit `to` up. */
INLINE __m256i move_bits(const uint8_t bytes[BLOCK], size_t from, int n, size_t to)
{
    __m256i moved = load_bytes(bytes);
    if (from < to) moved = _mm256_slli_epi16(moved, (int)(to - from));
    if (from > to) moved = _mm256_srli_epi16(moved, (int)(from - to));
    return moved & _mm256_set1_epi8((char)(((1 << n) - 1) << to));
}

/* Block b's pairs of bits, moved to bit `to` up. */
INLINE __m256i move_pairs(const uint8_t pairs[SUPER_BLOCK / 4], size_t b, size_t to)
{
    return move_bits(pairs + b / 4 * BLOCK, b % 4 * 2, 2, to);
}

/* Bit i of a word becomes bit 4 of byte i. */
INLINE __m256i spread_fifth_bits(const uint8_t bits[4])
{
    const int64_t ones = 0x0101010101010101;
    __m256i own = _mm256_set1_epi64x((int64_t)0x8040201008040201U);
    __m256i bytes =
        _mm256_shuffle_epi8(splat_word(bits), _mm256_setr_epi64x(0, ones, 2 * ones, 3 * ones));
    return _mm256_cmpeq_epi8(bytes & own, own) & _mm256_set1_epi8(16);
}

INLINE __m256i without_sign(__m256i bytes)
{
    return bytes ^ _mm256_set1_epi8(-128);
}

INLINE __m256i look_up_iq4(const uint8_t nibbles[16])
{
    __m256i values = without_sign(_mm256_broadcastsi128_si256(load_16_bytes(iq4_values)));
    return _mm256_shuffle_epi8(values, spread_nibbles(nibbles));
}

/* The 32 bytes of a block, for a format without super-blocks. */
INLINE __m256i block_bytes(enum format format, const void *block)
{
    const struct block_q8_0 *q8_0 = block;
    const struct block_q4_0 *q4_0 = block;
    const struct block_q4_1 *q4_1 = block;
    const struct block_q5_0 *q5_0 = block;
    const struct block_q5_1 *q5_1 = block;
    switch (format) {
    case FORMAT_Q8_0: return without_sign(load_bytes(q8_0->values));
    case FORMAT_Q4_0: return spread_nibbles(q4_0->nibbles);
    case FORMAT_Q4_1: return spread_nibbles(q4_1->nibbles);
    case FORMAT_Q5_0: return spread_nibbles(q5_0->nibbles) | spread_fifth_bits(q5_0->bits);
    case FORMAT_Q5_1: return spread_nibbles(q5_1->nibbles) | spread_fifth_bits(q5_1->bits);
    default: return look_up_iq4(q4_0->nibbles);
    }
}

/* Such a block starts with its scale and, if it has one, its base: minus its minimum. */
INLINE __m256 block_scale(const void *block)
{
    return splat_half(((const uint16_t *)block)[0]);
}

INLINE __m256 block_base(const void *block)
{
    return splat_half(((const uint16_t *)block)[1]);
}

/* The 32 bytes of block `b` of a super-block. */
INLINE __m256i super_block_bytes(enum format format, const void *block, size_t b)
{
    const struct block_q2_k *q2_k = block;
    const struct block_q3_k *q3_k = block;
    const struct block_q4_k *q4_k = block;
    const struct block_q5_k *q5_k = block;
    const struct block_q6_k *q6_k = block;
    const struct block_iq4_xs *iq4_xs = block;
    switch (format) {
    case FORMAT_Q2_K: return move_pairs(q2_k->pairs, b, 0);
    case FORMAT_Q3_K: return move_pairs(q3_k->pairs, b, 0) | move_bits(q3_k->bits, b, 1, 2);
    case FORMAT_Q4_K: return move_bits(q4_k->nibbles + b / 2 * BLOCK, b % 2 * 4, 4, 0);
    case FORMAT_Q5_K:
        return move_bits(q5_k->nibbles + b / 2 * BLOCK, b % 2 * 4, 4, 0) |
               move_bits(q5_k->bits, b, 1, 4);
    case FORMAT_Q6_K:
        return move_bits(q6_k->nibbles + (b / 4 * 2 + b % 2) * BLOCK, b / 2 % 2 * 4, 4, 0) |
               move_pairs(q6_k->pairs, b, 4);
    default: return look_up_iq4(iq4_xs->nibbles + b * BLOCK / 2);
    }
}

#endif
