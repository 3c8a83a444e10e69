#include "kernels/avx2/blocks.h"
#include "kernels/avx2/slots.h"

static void add(float *out, const float *a, const float *b, size_t n)
{
    for (size_t i = 0; i < n; i += LANES)
        store_some(out + i, load_some(a + i, n - i) + load_some(b + i, n - i), n - i);
}

static void mul(float *out, const float *a, const float *b, size_t n)
{
    for (size_t i = 0; i < n; i += LANES)
        store_some(out + i, load_some(a + i, n - i) * load_some(b + i, n - i), n - i);
}

static void add_scaled(float *out, const float *x, float scale, size_t n)
{
    for (size_t i = 0; i < n; i += LANES) {
        __m256 sum =
            _mm256_fmadd_ps(load_some(x + i, n - i), splat(scale), load_some(out + i, n - i));
        store_some(out + i, sum, n - i);
    }
}

/* x * sigmoid(slope) */
INLINE __m256 times_sigmoid(__m256 x, __m256 slope)
{
    __m256 e = power_of_2(_mm256_min_ps(slope * splat(-(float)M_LOG2E), splat(126)), -125);
    return x / (splat(1) + e);
}

/* The normal distribution's tail is from formula 7.1.26 of Abramowitz and Stegun, within 1e-7. */
INLINE __m256 times_normal(__m256 x)
{
    __m256 t = splat(1) / (splat(1) + absolute(x) * splat(0.3275911F * (float)M_SQRT1_2));
    __m256 p = _mm256_fmadd_ps(splat(1.061405429F / 2), t, splat(-1.453152027F / 2));
    p = _mm256_fmadd_ps(p, t, splat(1.421413741F / 2));
    p = _mm256_fmadd_ps(p, t, splat(-0.284496736F / 2));
    p = _mm256_fmadd_ps(p, t, splat(0.254829592F / 2));
    __m256 tail = p * t * power_of_2(x * x * splat(-(float)M_LOG2E / 2), -100);
    return x * _mm256_blendv_ps(splat(1) - tail, tail, x);
}

INLINE __m256 activation_of(enum activation activation, __m256 x)
{
    switch (activation) {
    case ACTIVATION_SILU: return times_sigmoid(x, x);
    case ACTIVATION_GELU_QUICK: return times_sigmoid(x, x * splat(GELU_QUICK_SLOPE));
    case ACTIVATION_GELU_TANH:
        return times_sigmoid(
            x, x * _mm256_fmadd_ps(x * x, splat(GELU_SLOPE * GELU_CUBIC), splat(GELU_SLOPE)));
    default: return times_normal(x);
    }
}

INLINE void activate_row(enum activation activation, float *out, const float *x, const float *up,
                         size_t n)
{
    for (size_t i = 0; i < n; i += LANES) {
        __m256 y = activation_of(activation, load_some(x + i, n - i));
        if (up) y *= load_some(up + i, n - i);
        store_some(out + i, y, n - i);
    }
}

static void activate(enum activation activation, float *out, const float *x, const float *up,
                     size_t n)
{
    switch (activation) {
    case ACTIVATION_SILU: activate_row(ACTIVATION_SILU, out, x, up, n); break;
    case ACTIVATION_GELU_QUICK: activate_row(ACTIVATION_GELU_QUICK, out, x, up, n); break;
    case ACTIVATION_GELU_TANH: activate_row(ACTIVATION_GELU_TANH, out, x, up, n); break;
    default: activate_row(ACTIVATION_GELU_ERF, out, x, up, n);
    }
}

/* The mean of x - centre, or of its square. Four sums hide the latency. */
INLINE float mean_about(const float *x, float centre, bool squared, size_t n)
{
    __m256 sums[4] = {0}, ones = splat(1);
    size_t i = 0;
    for (; i + 4 * LANES <= n; i += 4 * LANES) {
        FOR_UNROLLED (size_t j = 0; j < 4; j++) {
            __m256 v = _mm256_loadu_ps(x + i + j * LANES) - splat(centre);
            sums[j] = _mm256_fmadd_ps(v, squared ? v : ones, sums[j]);
        }
    }
    for (; i < n; i += LANES) {
        __m256 v = load_some(x + i, n - i) - splat(centre);
        v = _mm256_and_ps(v, (__m256)first_lanes(MIN(n - i, LANES)));
        sums[0] = _mm256_fmadd_ps(v, squared ? v : ones, sums[0]);
    }
    return sum_lanes(sums[0] + sums[1] + sums[2] + sums[3]) / (float)n;
}

INLINE void normalise(float *out, const float *x, float centre, const float *weights,
                      const float *biases, float epsilon, size_t n)
{
    __m256 scale = splat(1 / sqrtf(mean_about(x, centre, true, n) + epsilon));
    for (size_t i = 0; i < n; i += LANES) {
        __m256 v = (load_some(x + i, n - i) - splat(centre)) * scale;
        if (weights) v *= load_some(weights + i, n - i);
        if (biases) v += load_some(biases + i, n - i);
        store_some(out + i, v, n - i);
    }
}

static void rms_norm(float *out, const float *x, const float *weights, float epsilon, size_t n)
{
    normalise(out, x, 0, weights, NULL, epsilon, n);
}

static void layer_norm(float *out, const float *x, const float *weights, const float *biases,
                       float epsilon, size_t n)
{
    normalise(out, x, mean_about(x, 0, false, n), weights, biases, epsilon, n);
}

INLINE void turn(float *out, __m256 own, __m256 partner, const float *cosines, const float *sines,
                 size_t n)
{
    store_some(out, _mm256_fmadd_ps(own, load_some(cosines, n), partner * load_some(sines, n)), n);
}

static void rotate(float *out, const float *x, const float *cosines, const float *sines,
                   bool halves, size_t n)
{
    if (!halves) {
        for (size_t i = 0; i < n; i += LANES) {
            __m256 own = load_some(x + i, n - i);
            turn(out + i, own, _mm256_permute_ps(own, 0xB1), cosines + i, sines + i, n - i);
        }
        return;
    }
    for (size_t i = 0, j = n / 2; j < n; i += LANES, j += LANES) {
        __m256 first = load_some(x + i, n - j), second = load_some(x + j, n - j);
        turn(out + i, first, second, cosines + i, sines + i, n - j);
        turn(out + j, second, first, cosines + j, sines + j, n - j);
    }
}

static void to_half(uint16_t *out, const float *x, size_t n)
{
    for (size_t i = 0; i < n; i += LANES) {
        __m128i halves = _mm256_cvtps_ph(load_some(x + i, n - i), _MM_FROUND_TO_NEAREST_INT);
        if (n - i >= LANES)
            _mm_storeu_si128((__m128i *)(out + i), halves);
        else
            memcpy(out + i, &halves, (n - i) * sizeof *out);
    }
}

void avx2_fill_rows(struct kernels *kernels)
{
    kernels->add = add;
    kernels->mul = mul;
    kernels->add_scaled = add_scaled;
    kernels->activate = activate;
    kernels->rms_norm = rms_norm;
    kernels->layer_norm = layer_norm;
    kernels->rotate = rotate;
    kernels->to_half = to_half;
    kernels->to_float = avx2_to_float;
}
