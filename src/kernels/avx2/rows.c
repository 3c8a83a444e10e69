#include "kernels/avx2/slots.h"
#include "kernels/avx2/vector.h"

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

static void swiglu(float *out, const float *gate, const float *up, size_t n)
{
    for (size_t i = 0; i < n; i += LANES) {
        __m256 x = load_some(gate + i, n - i);
        __m256 e = power_of_2(_mm256_min_ps(x * splat(-(float)M_LOG2E), splat(126)), -125);
        store_some(out + i, x / (splat(1) + e) * load_some(up + i, n - i), n - i);
    }
}

static void rms_norm(float *out, const float *x, const float *weights, float epsilon, size_t n)
{
    __m256 squares[4] = {0};
    size_t i = 0;
    for (; i + 4 * LANES <= n; i += 4 * LANES) {
        FOR_UNROLLED (size_t j = 0; j < 4; j++) {
            __m256 v = _mm256_loadu_ps(x + i + j * LANES);
            squares[j] = _mm256_fmadd_ps(v, v, squares[j]);
        }
    }
    for (; i < n; i += LANES) {
        __m256 v = load_some(x + i, n - i);
        squares[0] = _mm256_fmadd_ps(v, v, squares[0]);
    }
    float mean = sum_lanes(squares[0] + squares[1] + squares[2] + squares[3]) / (float)n;
    __m256 scale = splat(1 / sqrtf(mean + epsilon));
    for (i = 0; i < n; i += LANES) {
        __m256 v = load_some(x + i, n - i) * scale;
        if (weights) v *= load_some(weights + i, n - i);
        store_some(out + i, v, n - i);
    }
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
    kernels->swiglu = swiglu;
    kernels->rms_norm = rms_norm;
    kernels->rotate = rotate;
    kernels->to_half = to_half;
}
