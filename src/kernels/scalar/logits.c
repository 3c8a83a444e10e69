#include "base/util.h"
#include "kernels/scalar/scalar.h"

#include <math.h>

static float logit_at(const float *x, const uint32_t *mask, size_t i)
{
    return !mask || mask[i / 32] >> i % 32 & 1 ? x[i] : -INFINITY;
}

static float block_maxima(const float *x, const uint32_t *mask, size_t n, float *maxima)
{
    float top = -INFINITY;
    for (size_t start = 0; start < n; start += LOGIT_BLOCK) {
        float block = -INFINITY;
        if (mask_bits(mask_from(mask, start / LOGIT_BLOCK)))
            for (size_t i = start; i < MIN(n, start + LOGIT_BLOCK); i++)
                block = MAX(logit_at(x, mask, i), block);
        *maxima++ = block;
        top = MAX(block, top);
    }
    return top;
}

static uint64_t reaching(const float *x, size_t n, float floor)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < n; i++) bits |= (uint64_t)(x[i] >= floor) << i;
    return bits;
}

static size_t pack_chosen(const float *x, uint64_t bits, int32_t first, float *values,
                          int32_t *indices)
{
    size_t n = 0;
    for (int32_t i = 0; i < LOGIT_BLOCK; i++) {
        values[n] = x[i];
        indices[n] = first + i;
        n += bits >> i & 1;
    }
    return n;
}

static double sum_exp(const float *x, const uint32_t *mask, size_t n, float shift, double *weighted)
{
    double sum = 0, moment = 0;
    for (size_t i = 0; i < n; i++) {
        if (!(logit_at(x, mask, i) > -INFINITY)) continue;
        double e = expf(x[i] - shift);
        sum += e;
        moment += e * (x[i] - shift);
    }
    if (weighted) *weighted = moment;
    return sum;
}

static double exp_shifted(const float *x, size_t n, float shift, float scale, float *out)
{
    double sum = 0;
    for (size_t i = 0; i < n; i++) {
        out[i] = x[i] > -INFINITY ? expf((x[i] - shift) * scale) : 0;
        sum += out[i];
    }
    return sum;
}

void scalar_fill_logits(struct kernels *kernels)
{
    kernels->block_maxima = block_maxima;
    kernels->reaching = reaching;
    kernels->pack_chosen = pack_chosen;
    kernels->sum_exp = sum_exp;
    kernels->exp_shifted = exp_shifted;
}
