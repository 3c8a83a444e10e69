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

static void q8_0_to_float(const struct block_q8_0 *block, float *out)
{
    float scale = half_to_float(block->scale);
    for (size_t i = 0; i < BLOCK; i++) out[i] = scale * (float)block->values[i];
}

static void q4_0_to_float(const struct block_q4_0 *block, float *out)
{
    float scale = half_to_float(block->scale);
    for (size_t i = 0; i < BLOCK; i++) out[i] = scale * (float)(nibble(block->nibbles, 16, i) - 8);
}

static void q5_0_to_float(const struct block_q5_0 *block, float *out)
{
    float scale = half_to_float(block->scale);
    for (size_t i = 0; i < BLOCK; i++) {
        int bit = block->bits[i / 8] >> i % 8 & 1;
        out[i] = scale * (float)(nibble(block->nibbles, 16, i) + 16 * bit - 16);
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
            int value = nibble(nibbles, 32, b * BLOCK + i) + (bits ? 16 * (bits[i] >> b & 1) : 0);
            out[b * BLOCK + i] = scale * (float)value - minimum;
        }
    }
}

static void q6_k_to_float(const struct block_q6_k *block, float *out)
{
    float scale = half_to_float(block->scale);
    for (size_t i = 0; i < SUPER_BLOCK; i++) {
        int pair = block->bit_pairs[i / 128 * 32 + i % 32] >> (i / 32 % 4 * 2) & 3;
        size_t group = i / 16;
        out[i] = scale * (float)block->scales[group] *
                 (float)(nibble(block->nibbles, 64, i) + 16 * pair - 32);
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
    case FORMAT_Q8_0: q8_0_to_float(block, out); break;
    case FORMAT_Q4_0: q4_0_to_float(block, out); break;
    case FORMAT_Q5_0: q5_0_to_float(block, out); break;
    case FORMAT_Q4_K: k_to_float(&q4_k->scales, q4_k->nibbles, NULL, out); break;
    case FORMAT_Q5_K: k_to_float(&q5_k->scales, q5_k->nibbles, q5_k->bits, out); break;
    case FORMAT_Q6_K: q6_k_to_float(block, out); break;
    case FORMAT_OTHER: break;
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
