#include "kernels/simd/slots.h"
#include "kernels/simd/vector.h"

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
        vec sum = multiply_add(load_some(x + i, n - i), splat(scale), load_some(out + i, n - i));
        store_some(out + i, sum, n - i);
    }
}

/* x * sigmoid(slope) */
INLINE vec times_sigmoid(vec x, vec slope)
{
    vec e = power_of_2(minimum(slope * splat(-(float)M_LOG2E), splat(126)), -125);
    return x / (splat(1) + e);
}

/* The normal distribution's tail is from formula 7.1.26 of Abramowitz and Stegun, within 1e-7. */
INLINE vec times_normal(vec x)
{
    vec t = splat(1) / (splat(1) + absolute(x) * splat(0.3275911F * (float)M_SQRT1_2));
    vec p = multiply_add(splat(1.061405429F / 2), t, splat(-1.453152027F / 2));
    p = multiply_add(p, t, splat(1.421413741F / 2));
    p = multiply_add(p, t, splat(-0.284496736F / 2));
    p = multiply_add(p, t, splat(0.254829592F / 2));
    vec tail = p * t * power_of_2(x * x * splat(-(float)M_LOG2E / 2), -100);
    return x * where_negative(x, tail, splat(1) - tail);
}

INLINE vec activation_of(enum activation activation, vec x)
{
    switch (activation) {
    case ACTIVATION_SILU: return times_sigmoid(x, x);
    case ACTIVATION_GELU_QUICK: return times_sigmoid(x, x * splat(GELU_QUICK_SLOPE));
    case ACTIVATION_GELU_TANH:
        return times_sigmoid(
            x, x * multiply_add(x * x, splat(GELU_SLOPE * GELU_CUBIC), splat(GELU_SLOPE)));
    default: return times_normal(x);
    }
}

INLINE void activate_row(enum activation activation, float *out, const float *x, const float *up,
                         size_t n)
{
    for (size_t i = 0; i < n; i += LANES) {
        vec y = activation_of(activation, load_some(x + i, n - i));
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
    vec sums[4] = {0}, ones = splat(1);
    size_t i = 0;
    for (; i + 4 * LANES <= n; i += 4 * LANES) {
        FOR_UNROLLED (size_t j = 0; j < 4; j++) {
            vec v = load_some(x + i + j * LANES, LANES) - splat(centre);
            sums[j] = multiply_add(v, squared ? v : ones, sums[j]);
        }
    }
    for (; i < n; i += LANES) {
        vec v = keep_first(load_some(x + i, n - i) - splat(centre), n - i, 0);
        sums[0] = multiply_add(v, squared ? v : ones, sums[0]);
    }
    return sum_lanes(sums[0] + sums[1] + sums[2] + sums[3]) / (float)n;
}

INLINE void normalise(float *out, const float *x, float centre, const float *weights,
                      const float *biases, float epsilon, size_t n)
{
    vec scale = splat(1 / sqrtf(mean_about(x, centre, true, n) + epsilon));
    for (size_t i = 0; i < n; i += LANES) {
        vec v = (load_some(x + i, n - i) - splat(centre)) * scale;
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

INLINE void turn(float *out, vec own, vec partner, const float *cosines, const float *sines,
                 size_t n)
{
    store_some(out, multiply_add(own, load_some(cosines, n), partner * load_some(sines, n)), n);
}

static void rotate(float *out, const float *x, const float *cosines, const float *sines,
                   bool halves, size_t n)
{
    if (!halves) {
        for (size_t i = 0; i < n; i += LANES) {
            vec own = load_some(x + i, n - i);
            turn(out + i, own, swap_neighbours(own), cosines + i, sines + i, n - i);
        }
        return;
    }
    for (size_t i = 0, j = n / 2; j < n; i += LANES, j += LANES) {
        vec first = load_some(x + i, n - j), second = load_some(x + j, n - j);
        turn(out + i, first, second, cosines + i, sines + i, n - j);
        turn(out + j, second, first, cosines + j, sines + j, n - j);
    }
}

static void to_half(uint16_t *out, const float *x, size_t n)
{
    for (size_t i = 0; i < n; i += LANES) store_halves(out + i, load_some(x + i, n - i), n - i);
}

void TIER(fill_rows)(struct kernels *kernels)
{
    kernels->add = add;
    kernels->mul = mul;
    kernels->add_scaled = add_scaled;
    kernels->activate = activate;
    kernels->rms_norm = rms_norm;
    kernels->layer_norm = layer_norm;
    kernels->rotate = rotate;
    kernels->to_half = to_half;
    kernels->to_float = TIER(to_float);
}
