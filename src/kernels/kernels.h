/* The table of kernels. Plain C fills it and is their definition; each instruction set then
 * overwrites the slots that it improves. */
#ifndef BOUGH_KERNELS_KERNELS_H
#define BOUGH_KERNELS_KERNELS_H

#include <stddef.h>
#include <stdint.h>

/* Logits are scanned in blocks of this many. */
enum { LOGIT_BLOCK = 64 };

struct kernels {
    const char *name;

    /* maxima[b] = the largest of block b, for DIV_UP(n, LOGIT_BLOCK) blocks; returns the largest of
     * all. NaN counts as minus infinity, here and in the next two. */
    float (*block_maxima)(const float *x, size_t n, float *maxima);
    /* The sum of exp(x[i] - shift), where `shift` is finite and no x[i] is above it. If `weighted`
     * is not NULL it gets the sum of exp(x[i] - shift) * (x[i] - shift), for the entropy. */
    double (*sum_exp)(const float *x, size_t n, float shift, double *weighted);
    /* out[i] = exp((x[i] - shift) * scale), likewise, for scale > 0; returns their sum.
     * `out` may be `x`. */
    double (*exp_shifted)(const float *x, size_t n, float shift, float scale, float *out);
};

/* The tiers that this CPU runs, from index 0 (scalar) up; NULL past the last. */
const struct kernels *kernels_tier(size_t index);
const struct kernels *kernels_best(void);

#endif
