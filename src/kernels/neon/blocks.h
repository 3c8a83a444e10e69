/* Reading the blocks of INTEGER_FORMATS, half a block to a vector. `format`, `b` and `h` are
 * constants wherever these are inlined. */
#ifndef BOUGH_KERNELS_NEON_BLOCKS_H
#define BOUGH_KERNELS_NEON_BLOCKS_H

#include "kernels/neon/vector.h"

enum { HALF_BLOCK = BLOCK / 2 };

/* The bytes below are signed. Where it costs nothing they are the weights themselves, and else they
 * are this much above. */
INLINE int8_t byte_offset(enum format format)
{
    const struct integer_format traits = integer_format(format);
    if (traits.has_minimums || traits.bits == 8 || format == FORMAT_Q5_0) return 0;
    return (int8_t)(1 << (traits.bits - 1));
}

INLINE bool needs_correction(enum format format)
{
    return integer_format(format).has_minimums || byte_offset(format);
}

/* `n` bits of each byte, moved from bit `from` up to bit `to` up. */
INLINE uint8x16_t move_bits(const uint8_t bytes[HALF_BLOCK], size_t from, size_t n, size_t to)
{
    uint8x16_t moved = vld1q_u8(bytes);
    if (from < to) moved <<= (uint8_t)(to - from);
    if (from > to) moved >>= (uint8_t)(from - to);
    return from + n == 8 && to == 0 ? moved : moved & (uint8_t)(((1 << n) - 1) << to);
}

INLINE uint8x16_t nibbles_of(const uint8_t nibbles[HALF_BLOCK], size_t high)
{
    return move_bits(nibbles, 4 * high, 4, 0);
}

/* Puts the nibbles below the upper halves of `tops`. */
INLINE uint8x16_t nibbles_under(uint8x16_t tops, const uint8_t nibbles[HALF_BLOCK], size_t high)
{
    uint8x16_t bytes = vld1q_u8(nibbles);
    return high ? vsriq_n_u8(tops, bytes, 4) : vbslq_u8(vdupq_n_u8(15), bytes, tops);
}

/* Byte i is all ones if bit 16 * h + i of the word is set. */
INLINE uint8x16_t spread_bits(uint8x16_t word, size_t h)
{
    uint8x16_t places = vcombine_u8(vdup_n_u8(2 * h), vdup_n_u8(2 * h + 1));
    return vtstq_u8(vqtbl1q_u8(word, places), (uint8x16_t)vdupq_n_u64(0x8040201008040201U));
}

INLINE int8x16_t look_up_iq4(const uint8_t nibbles[HALF_BLOCK], size_t h)
{
    return vqtbl1q_s8(vld1q_s8(iq4_values), nibbles_of(nibbles, h));
}

/* Half `h` of a block, for a format without super-blocks. */
INLINE int8x16_t block_bytes(enum format format, const void *block, size_t h)
{
    const struct block_q8_0 *q8_0 = block;
    const struct block_q4_0 *q4_0 = block;
    const struct block_q4_1 *q4_1 = block;
    const struct block_q5_0 *q5_0 = block;
    const struct block_q5_1 *q5_1 = block;
    switch (format) {
    case FORMAT_Q8_0: return vld1q_s8(q8_0->values + h * HALF_BLOCK);
    case FORMAT_Q4_0: return (int8x16_t)nibbles_of(q4_0->nibbles, h);
    case FORMAT_Q4_1: return (int8x16_t)nibbles_of(q4_1->nibbles, h);
    case FORMAT_Q5_0: /* four ones above a nibble take 16 from it */
        return (int8x16_t)nibbles_under(spread_bits(~load_word(q5_0->bits), h), q5_0->nibbles, h);
    case FORMAT_Q5_1:
        return (int8x16_t)nibbles_under(spread_bits(load_word(q5_1->bits), h) & 16, q5_1->nibbles,
                                        h);
    default: return look_up_iq4(q4_0->nibbles, h);
    }
}

/* Half `h` of block `b` of a super-block. */
INLINE int8x16_t super_block_bytes(enum format format, const void *block, size_t b, size_t h)
{
    const struct block_q2_k *q2_k = block;
    const struct block_q3_k *q3_k = block;
    const struct block_q4_k *q4_k = block;
    const struct block_q5_k *q5_k = block;
    const struct block_q6_k *q6_k = block;
    const struct block_iq4_xs *iq4_xs = block;
    const size_t half = h * HALF_BLOCK, pairs = b / 4 * BLOCK + half, pair = b % 4 * 2;
    switch (format) {
    case FORMAT_Q2_K: return (int8x16_t)move_bits(q2_k->pairs + pairs, pair, 2, 0);
    case FORMAT_Q3_K:
        return (int8x16_t)(move_bits(q3_k->pairs + pairs, pair, 2, 0) |
                           move_bits(q3_k->bits + half, b, 1, 2));
    case FORMAT_Q4_K: return (int8x16_t)nibbles_of(q4_k->nibbles + b / 2 * BLOCK + half, b % 2);
    case FORMAT_Q5_K:
        return (int8x16_t)nibbles_under(move_bits(q5_k->bits + half, b, 1, 4),
                                        q5_k->nibbles + b / 2 * BLOCK + half, b % 2);
    case FORMAT_Q6_K:
        return (int8x16_t)nibbles_under(move_bits(q6_k->pairs + pairs, pair, 2, 4),
                                        q6_k->nibbles + (b / 4 * 2 + b % 2) * BLOCK + half,
                                        b / 2 % 2);
    default: return look_up_iq4(iq4_xs->nibbles + b * HALF_BLOCK, h);
    }
}

/* Eight signed bytes times a half float, as two vectors. */
INLINE void scale_8(int8x8_t bytes, uint16_t half, vec out[2])
{
    int16x8_t words = vmovl_s8(bytes);
    out[0] = vcvtq_f32_s32(vmovl_s16(vget_low_s16(words))) * splat_half(half);
    out[1] = vcvtq_f32_s32(vmovl_high_s16(words)) * splat_half(half);
}

INLINE void scale_16(int8x16_t bytes, uint16_t half, vec out[4])
{
    scale_8(vget_low_s8(bytes), half, out);
    scale_8(vget_high_s8(bytes), half, out + 2);
}

/* Eight small scales and then eight small minimums. */
INLINE int8x16_t unpack_k_scales(const struct k_scales *scales)
{
    /* The words are: both halves; scales 0-3; minimums 0-3; the low nibbles of the rest. */
    uint32x4_t words = (uint32x4_t)vld1q_u8((const uint8_t *)scales);
    uint32x4_t low = __builtin_shufflevector(words, words, 1, 3, 2, 3) >> (uint32x4_t){0, 0, 0, 4};
    uint32x4_t high = __builtin_shufflevector(words, words, 1, 1, 2, 2) >> 2;
    return (int8x16_t)((low & (uint32x4_t){0x3F3F3F3F, 0x0F0F0F0F, 0x3F3F3F3F, 0x0F0F0F0F}) |
                       (high & (uint32x4_t){0, 0x30303030, 0, 0x30303030}));
}

INLINE int8x16_t unpack_q3_k_scales(const struct block_q3_k *block)
{
    uint8x8_t nibbles = vld1_u8(block->small_nibbles);
    uint32x4_t pairs = splat_word(block->small_pairs) >> (uint32x4_t){0, 2, 4, 6};
    return (int8x16_t)vsliq_n_u8(vcombine_u8(nibbles, nibbles >> 4), (uint8x16_t)pairs & 3, 4) - 32;
}

INLINE int8x8_t unpack_iq4_xs_scales(const struct block_iq4_xs *block)
{
    /* The block's first bytes are its scale, two of pairs and four of nibbles. */
    uint8x8_t head = vld1_u8((const uint8_t *)block);
    uint8x8_t pairs = vtbl1_u8(head, (uint8x8_t){2, 2, 2, 2, 3, 3, 3, 3});
    uint8x8_t nibbles = vtbl1_u8(head, (uint8x8_t){4, 4, 5, 5, 6, 6, 7, 7});
    pairs >>= (uint8x8_t){0, 2, 4, 6, 0, 2, 4, 6};
    nibbles >>= (uint8x8_t){0, 4, 0, 4, 0, 4, 0, 4};
    return (int8x8_t)vsli_n_u8(nibbles, pairs & 3, 4) - 32;
}

/* A super-block's scales, in two vectors or four, and as many minimums if the format has those. */
INLINE void super_block_scales(enum format format, const void *block, vec *scales, vec *minimums)
{
    const struct block_q2_k *q2_k = block;
    const struct block_q3_k *q3_k = block;
    const struct block_q6_k *q6_k = block;
    const struct block_iq4_xs *iq4_xs = block;
    const struct k_scales *k = block;
    switch (format) {
    case FORMAT_Q2_K:
        scale_16((int8x16_t)nibbles_of(q2_k->smalls, 0), q2_k->scale, scales);
        scale_16((int8x16_t)nibbles_of(q2_k->smalls, 1), q2_k->minimum, minimums);
        break;
    case FORMAT_Q3_K: scale_16(unpack_q3_k_scales(q3_k), q3_k->scale, scales); break;
    case FORMAT_Q6_K: scale_16(vld1q_s8(q6_k->scales), q6_k->scale, scales); break;
    case FORMAT_IQ4_XS: scale_8(unpack_iq4_xs_scales(iq4_xs), iq4_xs->scale, scales); break;
    default: {
        int8x16_t smalls = unpack_k_scales(k);
        scale_8(vget_low_s8(smalls), k->scale, scales);
        scale_8(vget_high_s8(smalls), k->minimum, minimums);
    }
    }
}

#endif
