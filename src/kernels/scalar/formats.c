#include "kernels/scalar/scalar.h"

#include <math.h>
#include <string.h>

static float float_of_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

float half_to_float(uint16_t half)
{
    uint32_t exponent = half >> 10 & 31, fraction = half & 1023;
    float magnitude = exponent == 0    ? (float)fraction * 0x1p-24F
                      : exponent == 31 ? float_of_bits(0x7F800000 | fraction << 13)
                                       : float_of_bits((exponent + 112) << 23 | fraction << 13);
    return half & 0x8000 ? -magnitude : magnitude;
}

uint16_t float_to_half(float value)
{
    uint16_t sign = signbit(value) ? 0x8000 : 0;
    float magnitude = fabsf(value);
    if (isnan(value)) return sign | 0x7E00;
    if (magnitude >= 65520) return sign | 0x7C00;
    if (magnitude < 0x1p-14F) return sign | (uint16_t)lrintf(magnitude * 0x1p24F);

    /* Rounding up may carry into the exponent, which is right. */
    uint32_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    return sign | (uint16_t)((bits - (112U << 23) + 0xFFF + (bits >> 13 & 1)) >> 13);
}

/* Value i of nibbles that are stored in runs of `run` bytes. */
static int nibble(const uint8_t *nibbles, size_t run, size_t i)
{
    return nibbles[i / (2 * run) * run + i % run] >> (i / run % 2 * 4) & 15;
}

/* Value i of pairs of bits that are stored likewise. */
static int pair(const uint8_t *pairs, size_t run, size_t i)
{
    return pairs[i / (4 * run) * run + i % run] >> (i / run % 4 * 2) & 3;
}

static int bit(const uint8_t *bits, size_t run, size_t i)
{
    return bits[i / (8 * run) * run + i % run] >> (i / run % 8) & 1;
}

/* Value i of a format without super-blocks, before its scale. */
static int block_value(enum format format, const void *block, size_t i)
{
    const struct block_q8_0 *q8_0 = block;
    const struct block_q4_0 *q4_0 = block;
    const struct block_q4_1 *q4_1 = block;
    const struct block_q5_0 *q5_0 = block;
    const struct block_q5_1 *q5_1 = block;
    switch (format) {
    case FORMAT_Q8_0: return q8_0->values[i];
    case FORMAT_Q4_0: return nibble(q4_0->nibbles, 16, i) - 8;
    case FORMAT_Q4_1: return nibble(q4_1->nibbles, 16, i);
    case FORMAT_Q5_0: return nibble(q5_0->nibbles, 16, i) + 16 * bit(q5_0->bits, 1, i) - 16;
    case FORMAT_Q5_1: return nibble(q5_1->nibbles, 16, i) + 16 * bit(q5_1->bits, 1, i);
    default: return iq4_values[nibble(q4_0->nibbles, 16, i)];
    }
}

/* Each starts with its scale, and then its base if it has one. */
static void small_block_to_float(enum format format, const uint16_t *block, float *out)
{
    float scale = half_to_float(block[0]);
    float base = integer_format(format).has_minimums ? half_to_float(block[1]) : 0;
    for (size_t i = 0; i < BLOCK; i++) out[i] = scale * (float)block_value(format, block, i) + base;
}

static void q2_k_to_float(const struct block_q2_k *block, float *out)
{
    float scale = half_to_float(block->scale), minimum = half_to_float(block->minimum);
    for (size_t i = 0; i < SUPER_BLOCK; i++) {
        int smalls = block->smalls[i / 16];
        out[i] = scale * (float)(smalls & 15) * (float)pair(block->pairs, 32, i) -
                 minimum * (float)(smalls >> 4);
    }
}

static void q3_k_to_float(const struct block_q3_k *block, float *out)
{
    float scale = half_to_float(block->scale);
    for (size_t i = 0; i < SUPER_BLOCK; i++) {
        int small =
            nibble(block->small_nibbles, 8, i / 16) + 16 * pair(block->small_pairs, 4, i / 16) - 32;
        out[i] = scale * (float)small *
                 (float)(pair(block->pairs, 32, i) + 4 * bit(block->bits, 32, i) - 4);
    }
}

/* Q4_K, or Q5_K with `bits`. The first four scales and minimums have a byte each; the last four
 * share the remaining bytes, and keep their top two bits in the top of the first four's. */
static void k_to_float(const struct k_scales *scales, const uint8_t *nibbles, const uint8_t *bits,
                       float *out)
{
    const uint8_t *packed = scales->packed;
    for (size_t b = 0; b < SUPER_BLOCK / BLOCK; b++) {
        int small_scale = b < 4 ? packed[b] & 63 : (packed[b + 4] & 15) | packed[b - 4] >> 6 << 4;
        int small_minimum = b < 4 ? packed[b + 4] & 63 : packed[b + 4] >> 4 | packed[b] >> 6 << 4;
        float scale = half_to_float(scales->scale) * (float)small_scale;
        float minimum = half_to_float(scales->minimum) * (float)small_minimum;
        for (size_t i = 0; i < BLOCK; i++) {
            int value =
                nibble(nibbles, 32, b * BLOCK + i) + (bits ? 16 * bit(bits, 32, b * BLOCK + i) : 0);
            out[b * BLOCK + i] = scale * (float)value - minimum;
        }
    }
}

static void q6_k_to_float(const struct block_q6_k *block, float *out)
{
    float scale = half_to_float(block->scale);
    for (size_t i = 0; i < SUPER_BLOCK; i++) {
        float group = scale * (float)block->scales[i >> 4];
        out[i] =
            group * (float)(nibble(block->nibbles, 64, i) + 16 * pair(block->pairs, 32, i) - 32);
    }
}

static void iq4_xs_to_float(const struct block_iq4_xs *block, float *out)
{
    float scale = half_to_float(block->scale);
    for (size_t i = 0; i < SUPER_BLOCK; i++) {
        int small = nibble(block->small_nibbles, 1, i / BLOCK) +
                    16 * pair(block->small_pairs, 1, i / BLOCK) - 32;
        out[i] = scale * (float)small * (float)iq4_values[nibble(block->nibbles, 16, i)];
    }
}

static void block_to_float(enum format format, const void *block, float *out)
{
    const struct block_q4_k *q4_k = block;
    const struct block_q5_k *q5_k = block;
    switch (format) {
    case FORMAT_F32: *out = *(const float *)block; break;
    case FORMAT_F16: *out = half_to_float(*(const uint16_t *)block); break;
    case FORMAT_BF16: *out = float_of_bits((uint32_t)(*(const uint16_t *)block) << 16); break;
    case FORMAT_Q2_K: q2_k_to_float(block, out); break;
    case FORMAT_Q3_K: q3_k_to_float(block, out); break;
    case FORMAT_Q4_K: k_to_float(&q4_k->scales, q4_k->nibbles, NULL, out); break;
    case FORMAT_Q5_K: k_to_float(&q5_k->scales, q5_k->nibbles, q5_k->bits, out); break;
    case FORMAT_Q6_K: q6_k_to_float(block, out); break;
    case FORMAT_IQ4_XS: iq4_xs_to_float(block, out); break;
    default: small_block_to_float(format, block, out);
    }
}

void scalar_to_float(const struct row_format *format, const void *row, float *out, size_t n)
{
    if (format->id == FORMAT_OTHER) {
        format->to_float(row, out, (int64_t)n);
        return;
    }
    const char *block = row;
    for (size_t i = 0; i < n; i += format->block_length, block += format->block_bytes)
        block_to_float(format->id, block, out + i);
}
