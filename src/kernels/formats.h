/* How rows of weights and of the cache are stored. The layouts are GGUF's. */
#ifndef BOUGH_KERNELS_FORMATS_H
#define BOUGH_KERNELS_FORMATS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The formats that are multiplied as integers, by inputs rounded to 8 bits. A weight is a byte of
 * `bits` bits: scale * (byte - 2^(bits - 1)), or with minimums scale * byte - minimum.
 *
 *    name, its block, bits, weights that share a scale, with minimums, in super-blocks */
#define INTEGER_FORMATS(X)                                                                         \
    X(Q8_0, block_q8_0, 8, 32, false, false)                                                       \
    X(Q4_0, block_q4_0, 4, 32, false, false)                                                       \
    X(Q4_1, block_q4_1, 4, 32, true, false)                                                        \
    X(Q5_0, block_q5_0, 5, 32, false, false)                                                       \
    X(Q5_1, block_q5_1, 5, 32, true, false)                                                        \
    X(IQ4_NL, block_q4_0, 8, 32, false, false)                                                     \
    X(Q2_K, block_q2_k, 2, 16, true, true)                                                         \
    X(Q3_K, block_q3_k, 3, 16, false, true)                                                        \
    X(Q4_K, block_q4_k, 4, 32, true, true)                                                         \
    X(Q5_K, block_q5_k, 5, 32, true, true)                                                         \
    X(Q6_K, block_q6_k, 6, 16, false, true)                                                        \
    X(IQ4_XS, block_iq4_xs, 8, 32, false, true)

enum format {
    FORMAT_F32,
    FORMAT_F16,
    FORMAT_BF16,
    FORMAT_OTHER, /* read through a function of the caller's */
#define NAME(name, ...) FORMAT_##name,
    INTEGER_FORMATS(NAME)
#undef NAME
};

enum { BLOCK = 32, SUPER_BLOCK = 256 };

/* Every `uint16_t` below is a half float. In `nibbles`, the low halves of a run of bytes come
 * first and their high halves second. `pairs` hold two bits a value likewise, in runs of 32. */

struct block_q8_0 { /* scale * value */
    uint16_t scale;
    int8_t values[BLOCK];
};

struct block_q4_0 { /* scale * (nibble - 8) */
    uint16_t scale;
    uint8_t nibbles[BLOCK / 2];
};

/* In IQ4_NL and IQ4_XS, a nibble picks one of these. */
static const int8_t iq4_values[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                      1,    13,   25,  38,  53,  69,  89,  113};

struct block_q4_1 { /* scale * nibble + base */
    uint16_t scale, base;
    uint8_t nibbles[BLOCK / 2];
};

struct block_q5_0 { /* scale * (nibble + 16 * bit - 16) */
    uint16_t scale;
    uint8_t bits[BLOCK / 8];
    uint8_t nibbles[BLOCK / 2];
};

struct block_q5_1 { /* scale * (nibble + 16 * bit) + base */
    uint16_t scale, base;
    uint8_t bits[BLOCK / 8];
    uint8_t nibbles[BLOCK / 2];
};

struct block_q2_k {                   /* scale * small scale * pair - minimum * small minimum */
    uint8_t smalls[SUPER_BLOCK / 16]; /* the scale in the low nibble, the minimum in the high */
    uint8_t pairs[SUPER_BLOCK / 4];
    uint16_t scale, minimum;
};

struct block_q3_k { /* scale * (small scale - 32) * (pair + 4 * bit - 4); `bits` as in Q5_K */
    uint8_t bits[BLOCK];
    uint8_t pairs[SUPER_BLOCK / 4];
    uint8_t small_nibbles[8], small_pairs[4]; /* each one run */
    uint16_t scale;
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

struct block_q6_k { /* scale * scales[i / 16] * (nibble + 16 * pair - 32); runs of 64 bytes */
    uint8_t nibbles[SUPER_BLOCK / 2];
    uint8_t pairs[SUPER_BLOCK / 4];
    int8_t scales[SUPER_BLOCK / 16];
    uint16_t scale;
};

struct block_iq4_xs { /* scale * (small scale - 32) * iq4_values[nibble]; runs of 16 bytes */
    uint16_t scale;
    uint8_t small_pairs[2], small_nibbles[4]; /* in order, from the low bits up */
    uint8_t nibbles[SUPER_BLOCK / 2];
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

static inline bool format_is_integer(enum format format)
{
    return format > FORMAT_OTHER;
}

struct integer_format {
    size_t stored_bytes; /* of a block, or of a super-block where it has those */
    size_t bits;
    size_t input_block; /* inputs share a scale as the weights do */
    bool has_minimums, has_super_blocks;
};

/* Folds to constants where `format` is one. */
static inline __attribute__((always_inline)) struct integer_format
integer_format(enum format format)
{
    switch (format) {
#define CASE(name, block, ...)                                                                     \
    case FORMAT_##name: return (struct integer_format){sizeof(struct block), __VA_ARGS__};
        INTEGER_FORMATS(CASE)
#undef CASE
    default: return (struct integer_format){.bits = 8, .input_block = BLOCK};
    }
}

/* A block of inputs whose largest is below this counts as zeros: its inverse would overflow. */
#define SMALLEST_INPUT 1e-30F

#endif
