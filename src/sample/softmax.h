/* The distribution that a row of raw logits stands for. NaN and minus infinity have no
 * probability. If any logits are plus infinity, they share all of it. */
#ifndef BOUGH_SAMPLE_SOFTMAX_H
#define BOUGH_SAMPLE_SOFTMAX_H

#include "kernels/kernels.h"

struct softmax {
    float top;      /* the largest logit; minus infinity if no token has any probability */
    double log_sum; /* of exp(logit - top) */
};

/* `entropy` may be NULL, which is faster. */
struct softmax softmax_of(const struct kernels *kernels, const float *logits, size_t n,
                          double *entropy);

double softmax_logprob(struct softmax softmax, float logit);

#endif
