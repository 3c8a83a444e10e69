/* The table of kernels. Plain C fills it and is their definition; each instruction set then
 * overwrites the slots that it improves. No pointer to floats or rows needs more than its type's
 * alignment; panels and scratch start on a cache line. */
#ifndef BOUGH_KERNELS_KERNELS_H
#define BOUGH_KERNELS_KERNELS_H

#include "kernels/formats.h"

struct strip;
struct sweep;

/* Logits are scanned in blocks of this many. */
enum { LOGIT_BLOCK = 64 };

/* A mask has bit i % 32 of word i / 32 set if logit i counts, and room for whole blocks. With NULL,
 * all count. These give the mask from a block on, and the bits of its first block. */
static inline const uint32_t *mask_from(const uint32_t *mask, size_t block)
{
    return mask ? mask + block * (LOGIT_BLOCK / 32) : NULL;
}

static inline uint64_t mask_bits(const uint32_t *mask)
{
    return mask ? (uint64_t)mask[1] << 32 | mask[0] : UINT64_MAX;
}

/* Each is x times a curve that rises from 0 to 1. */
enum activation {
    ACTIVATION_SILU,       /* sigmoid(x) */
    ACTIVATION_GELU_QUICK, /* sigmoid(GELU_QUICK_SLOPE * x) */
    ACTIVATION_GELU_TANH,  /* sigmoid(GELU_SLOPE * (x + GELU_CUBIC * x^3)) */
    ACTIVATION_GELU_ERF,   /* the normal distribution's, which the two above come close to */
};

#define GELU_QUICK_SLOPE 1.702F
#define GELU_SLOPE 1.59576912F /* 2 * sqrt(2 / pi) */
#define GELU_CUBIC 0.044715F

struct kernels {
    const char *name;

    /* ---- For the sampler ---- */

    /* maxima[b] = the largest of block b, for DIV_UP(n, LOGIT_BLOCK) blocks; returns the largest of
     * all. NaN and what is masked count as minus infinity, here and in the next two. */
    float (*block_maxima)(const float *x, const uint32_t *mask, size_t n, float *maxima);
    /* The sum of exp(x[i] - shift), where `shift` is finite and no x[i] is above it. If `weighted`
     * is not NULL it gets the sum of exp(x[i] - shift) * (x[i] - shift), for the entropy. */
    double (*sum_exp)(const float *x, const uint32_t *mask, size_t n, float shift,
                      double *weighted);
    /* out[i] = exp((x[i] - shift) * scale), likewise, for scale > 0; returns their sum.
     * `out` may be `x`. */
    double (*exp_shifted)(const float *x, size_t n, float shift, float scale, float *out);

    /* Bit i says that x[i] >= floor, for n <= LOGIT_BLOCK. */
    uint64_t (*reaching)(const float *x, size_t n, float floor);

    /* Of a whole block, writes each x[i] whose bit is set to `values` and first + i to `indices`,
     * in order, and returns how many. Both have room for a block, and may be written past that
     * count. */
    size_t (*pack_chosen)(const float *x, uint64_t bits, int32_t first, float *values,
                          int32_t *indices);

    /* ---- For matmul.h. A panel's layout is the tier's own, so these three go together. ---- */

    /* A multiple of 64. */
    size_t (*panel_bytes)(enum format format, size_t length);
    /* Puts values [first, end) of up to PANEL_COLUMNS columns into a panel. */
    void (*pack)(enum format format, size_t length, const float *const *columns, size_t n_columns,
                 size_t first, size_t end, void *panel);
    void (*multiply)(const struct strip *strip, void *scratch);

    /* ---- For attention.h ---- */

    void (*attend)(const struct sweep *sweep, void *scratch);

    /* ---- Rows of n floats. `out` may be one of the inputs. ---- */

    void (*add)(float *out, const float *a, const float *b, size_t n);
    void (*mul)(float *out, const float *a, const float *b, size_t n);
    /* out += x * scale */
    void (*add_scaled)(float *out, const float *x, float scale, size_t n);
    /* The activation of x, times `up` unless that is NULL */
    void (*activate)(enum activation activation, float *out, const float *x, const float *up,
                     size_t n);
    /* x / sqrt(mean(x^2) + epsilon), times `weights` unless that is NULL */
    void (*rms_norm)(float *out, const float *x, const float *weights, float epsilon, size_t n);
    /* (x - mean) / sqrt(variance + epsilon), times `weights`, plus `biases`; either may be NULL */
    void (*layer_norm)(float *out, const float *x, const float *weights, const float *biases,
                       float epsilon, size_t n);
    /* Turns pairs of x: out[i] = x[i] * cosines[i] + x[partner of i] * sines[i]. The partner is the
     * neighbour (i ^ 1), or with `halves` the same place in the other half. n is even. */
    void (*rotate)(float *out, const float *x, const float *cosines, const float *sines,
                   bool halves, size_t n);
    /* Rounds to half floats, ties to even. */
    void (*to_half)(uint16_t *out, const float *x, size_t n);
    /* Widens the first n values of a stored row, which are whole blocks. */
    void (*to_float)(const struct row_format *format, const void *row, float *out, size_t n);

    /* ---- The machine's limits. NULL in the scalar tier, which comes near none. ---- */

    /* Multiplies bytes or floats in registers, and returns how many. */
    double (*only_multiply)(bool bytes, size_t n_rounds);
    /* Brings in each cache line of x, where n is a multiple of 64. The result means nothing. */
    float (*only_read)(const float *x, size_t n);
};

/* The tiers that this CPU runs, from index 0 (scalar) up; NULL past the last. */
const struct kernels *kernels_tier(size_t index);
const struct kernels *kernels_best(void);

#endif
