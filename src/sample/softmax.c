#include "sample/softmax.h"

#include "base/util.h"

#include <math.h>

static float largest(const struct kernels *kernels, const float *logits, size_t n)
{
    enum { N_BLOCKS = 256, STRETCH = N_BLOCKS * LOGIT_BLOCK };
    float maxima[N_BLOCKS], top = -INFINITY;
    for (size_t start = 0; start < n; start += STRETCH)
        top = fmaxf(top, kernels->block_maxima(logits + start, MIN(n - start, STRETCH), maxima));
    return top;
}

struct softmax softmax_of(const struct kernels *kernels, const float *logits, size_t n,
                          double *entropy)
{
    float top = largest(kernels, logits, n);
    double sum = 0, weighted = 0;
    if (isfinite(top))
        sum = kernels->sum_exp(logits, n, top, entropy ? &weighted : NULL);
    else
        for (size_t i = 0; i < n; i++) sum += logits[i] == INFINITY;

    if (entropy) *entropy = sum > 0 ? log(sum) - weighted / sum : 0;
    return (struct softmax){top, log(sum)};
}

double softmax_logprob(struct softmax softmax, float logit)
{
    if (!(logit > -INFINITY)) return -INFINITY;
    /* Infinity minus itself would be NaN. */
    return (logit == softmax.top ? 0 : (double)logit - softmax.top) - softmax.log_sum;
}
