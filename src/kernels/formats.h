/* How rows of weights and of the cache are stored. The layouts are GGUF's. */
#ifndef BOUGH_KERNELS_FORMATS_H
#define BOUGH_KERNELS_FORMATS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum format {
    FORMAT_F32,
    FORMAT_F16,
    FORMAT_BF16,
    FORMAT_Q8_0,
    FORMAT_Q4_0,
    FORMAT_Q5_0,
    FORMAT_Q4_K,
    FORMAT_Q5_K,
    FORMAT_Q6_K,
    FORMAT_OTHER /* read through a function of the caller's */
};

enum { BLOCK = 32, SUPER_BLOCK = 256 };

/* Every `uint16_t` below is a half float. In `nibbles`, the low halves of a run of bytes come
 * first and their high halves second. */

struct block_q8_0 { /* scale * value */
    uint16_t scale;
    int8_t values[BLOCK];
};

struct block_q4_0 { /* scale * (nibble - 8) */
    uint16_t scale;
    uint8_t nibbles[BLOCK / 2];
};

struct block_q5_0 { /* scale * (nibble + 16 * bit - 16) */
    uint16_t scale;
    uint8_t bits[BLOCK / 8];
    uint8_t nibbles[BLOCK / 2];
};

/* Eight blocks of 32, each with a 6-bit scale and a 6-bit minimum that are scaled in turn. */
struct k_scales {
    uint16_t scale, minimum;
    uint8_t packed[12];
};

struct block_q4_k { /* scale * nibble - minimum; runs of 32 bytes */
    struct k_scales scales;
    uint8_t nibbles[SUPER_BLOCK / 2];
};

struct block_q5_k { /* bit b of bits[i] is the fifth bit of value i in block b */
    struct k_scales scales;
    uint8_t bits[BLOCK];
    uint8_t nibbles[SUPER_BLOCK / 2];
};

struct block_q6_k { /* scale * scales[i / 16] * (nibble + 16 * two bits - 32); runs of 64 bytes */
    uint8_t nibbles[SUPER_BLOCK / 2];
    uint8_t bit_pairs[SUPER_BLOCK / 4];
    int8_t scales[SUPER_BLOCK / 16];
    uint16_t scale;
};

/* A row is whole blocks: `block_length` values in `block_bytes`. */
struct row_format {
    enum format id;
    size_t block_length, block_bytes;                         /* the length divides SUPER_BLOCK */
    void (*to_float)(const void *row, float *out, int64_t n); /* for FORMAT_OTHER */
};

static inline size_t format_bytes(const struct row_format *format, size_t n_values)
{
    return n_values / format->block_length * format->block_bytes;
}

/* Whether weights of this format are multiplied as integers, by inputs rounded to 8 bits. */
static inline bool format_is_integer(enum format format)
{
    return format >= FORMAT_Q8_0 && format <= FORMAT_Q6_K;
}

/* How many inputs share a scale then. */
static inline size_t format_input_block(enum format format)
{
    return format == FORMAT_Q6_K ? BLOCK / 2 : BLOCK;
}

/* A block of inputs whose largest is below this counts as zeros: its inverse would overflow. */
#define SMALLEST_INPUT 1e-30F

#endif
