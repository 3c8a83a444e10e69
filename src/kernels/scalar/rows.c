#include "kernels/scalar/scalar.h"

#include <math.h>

static void add(float *out, const float *a, const float *b, size_t n)
{
    for (size_t i = 0; i < n; i++) out[i] = a[i] + b[i];
}

static void mul(float *out, const float *a, const float *b, size_t n)
{
    for (size_t i = 0; i < n; i++) out[i] = a[i] * b[i];
}

static void add_scaled(float *out, const float *x, float scale, size_t n)
{
    for (size_t i = 0; i < n; i++) out[i] += x[i] * scale;
}

static void swiglu(float *out, const float *gate, const float *up, size_t n)
{
    for (size_t i = 0; i < n; i++) out[i] = gate[i] / (1 + expf(-gate[i])) * up[i];
}

static void rms_norm(float *out, const float *x, const float *weights, float epsilon, size_t n)
{
    double squares = 0;
    for (size_t i = 0; i < n; i++) squares += x[i] * x[i];
    float scale = 1 / sqrtf((float)(squares / (double)n) + epsilon);
    for (size_t i = 0; i < n; i++) out[i] = x[i] * scale * (weights ? weights[i] : 1);
}

static void rotate(float *out, const float *x, const float *cosines, const float *sines,
                   bool halves, size_t n)
{
    for (size_t pair = 0; pair < n / 2; pair++) {
        size_t i = halves ? pair : 2 * pair, j = halves ? pair + n / 2 : i + 1;
        float first = x[i], second = x[j];
        out[i] = first * cosines[i] + second * sines[i];
        out[j] = second * cosines[j] + first * sines[j];
    }
}

static void to_half(uint16_t *out, const float *x, size_t n)
{
    for (size_t i = 0; i < n; i++) out[i] = float_to_half(x[i]);
}

void scalar_fill_rows(struct kernels *kernels)
{
    kernels->add = add;
    kernels->mul = mul;
    kernels->add_scaled = add_scaled;
    kernels->swiglu = swiglu;
    kernels->rms_norm = rms_norm;
    kernels->rotate = rotate;
    kernels->to_half = to_half;
}
