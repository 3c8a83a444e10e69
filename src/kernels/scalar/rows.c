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

static float activation_of(enum activation activation, float x)
{
    switch (activation) {
    case ACTIVATION_SILU: return x / (1 + expf(-x));
    case ACTIVATION_GELU_QUICK: return x / (1 + expf(-GELU_QUICK_SLOPE * x));
    case ACTIVATION_GELU_TANH: return x / (1 + expf(-GELU_SLOPE * (x + GELU_CUBIC * x * x * x)));
    default: return x * erfcf(-x * (float)M_SQRT1_2) / 2;
    }
}

static void activate(enum activation activation, float *out, const float *x, const float *up,
                     size_t n)
{
    for (size_t i = 0; i < n; i++) out[i] = activation_of(activation, x[i]) * (up ? up[i] : 1);
}

static void rms_norm(float *out, const float *x, const float *weights, float epsilon, size_t n)
{
    double squares = 0;
    for (size_t i = 0; i < n; i++) squares += x[i] * x[i];
    float scale = 1 / sqrtf((float)(squares / (double)n) + epsilon);
    for (size_t i = 0; i < n; i++) out[i] = x[i] * scale * (weights ? weights[i] : 1);
}

static void layer_norm(float *out, const float *x, const float *weights, const float *biases,
                       float epsilon, size_t n)
{
    double sum = 0, squares = 0;
    for (size_t i = 0; i < n; i++) sum += x[i];
    float mean = (float)(sum / (double)n);
    for (size_t i = 0; i < n; i++) squares += (x[i] - mean) * (x[i] - mean);
    float scale = 1 / sqrtf((float)(squares / (double)n) + epsilon);
    for (size_t i = 0; i < n; i++)
        out[i] = (x[i] - mean) * scale * (weights ? weights[i] : 1) + (biases ? biases[i] : 0);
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
    kernels->activate = activate;
    kernels->rms_norm = rms_norm;
    kernels->layer_norm = layer_norm;
    kernels->rotate = rotate;
    kernels->to_half = to_half;
    kernels->to_float = scalar_to_float;
}
