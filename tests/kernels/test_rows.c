/* The kernels on plain rows of floats: each tier against the scalar one, on every short length and
 * at unaligned starts. tests/engine/test_swap.c holds the scalar ones against llama.cpp. */
#include "base/util.h"
#include "kernels/kernels.h"
#include "kernels/random_mask.h"
#include "kernels/scalar/scalar.h"
#include "support/test.h"

#include <ggml.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST = 1100, GUARD = 12345 };

struct rows {
    float a[LONGEST + 1], b[LONGEST + 1], c[LONGEST + 1];
};

static size_t next_length(size_t n)
{
    return n < 70 ? n + 1 : 2 * n - 3;
}

static void fill(struct rng *rng, float *x, float size)
{
    for (size_t i = 0; i <= LONGEST; i++) x[i] = rng_float(rng, -size, size);
}

static void check_close(const char *what, size_t n, double got, double expected)
{
    CHECK(got == expected || fabs(got - expected) <= 3e-6 * fmax(1, fabs(expected)),
          "%s, length %zu: %.9g for %.9g", what, n, got, expected);
}

static void apply(const struct kernels *kernels, int op, const struct rows *in, float *out,
                  size_t n)
{
    memcpy(out, in->a, n * sizeof *out); /* the result overwrites the first input */
    out[n] = GUARD;
    switch (op) {
    case 0: kernels->add(out, out, in->b + 1, n); break;
    case 1: kernels->mul(out, out, in->b + 1, n); break;
    case 2: kernels->add_scaled(out, in->b + 1, 0.3F, n); break;
    case 3: kernels->activate(ACTIVATION_SILU, out, out, in->b + 1, n); break;
    case 4: kernels->rms_norm(out, out, NULL, 1e-5F, n); break;
    case 5: kernels->rms_norm(out, out, in->b + 1, 0.5F, n); break;
    case 6: kernels->layer_norm(out, out, NULL, NULL, 0.5F, n); break;
    case 7: kernels->layer_norm(out, out, in->b + 1, in->c + 1, 0.1F, n); break;
    case 8: kernels->activate(ACTIVATION_GELU_QUICK, out, out, NULL, n); break;
    case 9: kernels->activate(ACTIVATION_GELU_TANH, out, out, in->b + 1, n); break;
    case 10: kernels->activate(ACTIVATION_GELU_ERF, out, out, NULL, n); break;
    default: kernels->rotate(out, out, in->b + 1, in->c + 1, op == 12, n / 2 * 2);
    }
}

TEST(row_kernels_agree_with_scalar)
{
    static const char *const names[] = {"add",          "mul",      "add_scaled", "swiglu",
                                        "rms_norm",     "weighted", "layer_norm", "with biases",
                                        "quick GELU",   "GEGLU",    "exact GELU", "rotate",
                                        "rotate halves"};
    static struct rows in;
    static float expected[LONGEST + 2], got[LONGEST + 2];
    struct rng rng = rng_start(1);
    for (size_t n = 1; n <= LONGEST; n = next_length(n)) {
        for (int op = 0; op < (int)COUNT_OF(names); op++) {
            bool activates = op == 3 || (op >= 8 && op <= 10);
            fill(&rng, in.a, activates && n % 2 ? 200 : 4);
            fill(&rng, in.b, 1);
            fill(&rng, in.c, 1);
            apply(kernels_tier(0), op, &in, expected, n);
            for (size_t tier = 1; kernels_tier(tier); tier++) {
                apply(kernels_tier(tier), op, &in, got + 1, n);
                for (size_t i = 0; i <= n; i++) check_close(names[op], n, got[i + 1], expected[i]);
            }
        }
    }
}

/* The mean of the squares less the square of the mean would leave nothing of this variance. */
TEST(layer_norm_keeps_a_small_variance_about_a_large_mean)
{
    float x[38], out[COUNT_OF(x)];
    for (size_t i = 0; i < COUNT_OF(x); i++) x[i] = i % 2 ? 8192.5F : 8191.5F;
    for (size_t tier = 0; kernels_tier(tier); tier++) {
        kernels_tier(tier)->layer_norm(out, x, NULL, NULL, 1e-12F, COUNT_OF(x));
        for (size_t i = 0; i < COUNT_OF(x); i++) check_close("norm", i, out[i], i % 2 ? 1 : -1);
    }
}

TEST(half_floats_convert_as_in_ggml)
{
    for (uint32_t half = 0; half < 0x10000; half++) {
        float value = ggml_fp16_to_fp32((uint16_t)half), ours = half_to_float((uint16_t)half);
        CHECK(ours == value || (isnan(ours) && isnan(value)), "%#x", half);
        if (!isfinite(value)) continue;

        /* The value, the tie above it and the floats on both sides of that. */
        float above = (half & 0x7FFF) == 0x7BFF ? copysignf(65536, value)
                                                : ggml_fp16_to_fp32((uint16_t)(half + 1));
        float tie = (value + above) / 2;
        float x[] = {value, tie, nextafterf(tie, value), nextafterf(tie, above), value * 1e6F};
        for (size_t tier = 0; kernels_tier(tier); tier++) {
            uint16_t got[COUNT_OF(x)];
            kernels_tier(tier)->to_half(got, x, COUNT_OF(x));
            for (size_t i = 0; i < COUNT_OF(x); i++)
                CHECK(got[i] == ggml_fp32_to_fp16(x[i]), "%s: %a", kernels_tier(tier)->name, x[i]);
        }
    }
}

static void check_packing(const struct kernels *kernels, const float *x, uint64_t bits,
                          int32_t first)
{
    float values[LOGIT_BLOCK];
    int32_t indices[LOGIT_BLOCK];
    size_t n = kernels->pack_chosen(x, bits, first, values, indices), k = 0;
    for (int32_t i = 0; i < LOGIT_BLOCK; i++) {
        if (!(bits >> i & 1)) continue;
        CHECK(k < n && indices[k] == first + i && values[k] == x[i], "%s, item %zu", kernels->name,
              k);
        k++;
    }
    assert_int_equal(n, k);
}

static void check_logits(const struct kernels *kernels, const float *x, size_t n)
{
    float maxima[DIV_UP(LONGEST, LOGIT_BLOCK)], top = kernels->block_maxima(x, NULL, n, maxima);
    double best = -INFINITY, sum = 0, moment = 0, scaled_sum = 0, weighted;
    for (size_t first = 0; first < n; first += LOGIT_BLOCK) {
        double block = -INFINITY;
        for (size_t i = first; i < MIN(first + LOGIT_BLOCK, n); i++) block = fmax(block, x[i]);
        CHECK(maxima[first / LOGIT_BLOCK] == block, "%s, length %zu", kernels->name, n);
        best = fmax(best, block);

        size_t length = MIN(LOGIT_BLOCK, n - first);
        float floor = first % 128 ? -1 : (float)block;
        uint64_t bits = kernels->reaching(x + first, length, floor);
        for (size_t i = 0; i < LOGIT_BLOCK; i++)
            CHECK((bits >> i & 1) == (i < length && x[first + i] >= floor), "%s, bit %zu",
                  kernels->name, first + i);
        if (length == LOGIT_BLOCK) check_packing(kernels, x + first, bits, (int32_t)first);
    }
    CHECK(top == best, "%s, length %zu", kernels->name, n);

    float shift = isfinite(top) ? top : 0, out[LONGEST + 1];
    out[n] = GUARD;
    double got = kernels->exp_shifted(x, n, shift, 1.25F, out);
    for (size_t i = 0; i < n; i++) {
        double below = (double)x[i] - shift, scaled = isfinite(below) ? exp(below * 1.25) : 0;
        check_close("exp_shifted", n, out[i], scaled);
        scaled_sum += scaled;
        if (isfinite(below)) sum += exp(below), moment += exp(below) * below;
    }
    CHECK(out[n] == GUARD, "wrote past the end");
    check_close("exp_shifted's sum", n, got, scaled_sum);
    check_close("sum_exp", n, kernels->sum_exp(x, NULL, n, shift, NULL), sum);
    check_close("sum_exp", n, kernels->sum_exp(x, NULL, n, shift, &weighted), sum);
    check_close("weighted", n, weighted, moment);
}

TEST(logit_kernels_skip_what_is_masked)
{
    static float x[LONGEST + 1];
    struct rng rng = rng_start(2);
    for (size_t n = 1; n <= LONGEST; n = next_length(n)) {
        for (int masked_tenths = 0; masked_tenths <= 10; masked_tenths += 5) {
            fill(&rng, x, n % 2 ? 8 : 300);
            for (size_t i = 0; i <= n; i++)
                if (rng_int(&rng, 0, 9) < masked_tenths) x[i] = i % 3 ? -INFINITY : NAN;
            for (size_t tier = 0; kernels_tier(tier); tier++)
                check_logits(kernels_tier(tier), x + 1, n);
        }
    }
}

/* To the bit, since a seed has to give one draw whichever way a token is taken away. */
static void check_mask(const struct kernels *kernels, const float *x, const uint32_t *mask,
                       const float *written, size_t n)
{
    float got[DIV_UP(LONGEST, LOGIT_BLOCK)], expected[COUNT_OF(got)];
    float top = kernels->block_maxima(written, NULL, n, expected);
    CHECK(kernels->block_maxima(x, mask, n, got) == top, "%s, length %zu", kernels->name, n);
    assert_memory_equal(got, expected, DIV_UP(n, LOGIT_BLOCK) * sizeof *got);

    float shift = isfinite(top) ? top : 0;
    double moment, expected_moment,
        sum = kernels->sum_exp(written, NULL, n, shift, &expected_moment);
    CHECK(kernels->sum_exp(x, mask, n, shift, NULL) == sum &&
              kernels->sum_exp(x, mask, n, shift, &moment) == sum && moment == expected_moment,
          "%s, length %zu", kernels->name, n);
    check_close("masked sum_exp", n, sum, kernels_tier(0)->sum_exp(x, mask, n, shift, NULL));
}

TEST(a_mask_acts_as_minus_infinity_in_the_row)
{
    static float x[LONGEST + 1], written[LONGEST];
    const float odd[] = {NAN, -INFINITY, INFINITY};
    struct rng rng = rng_start(3);
    for (size_t n = 1; n <= LONGEST; n = next_length(n)) {
        for (int round = 0; round < 20; round++) {
            uint32_t *mask = random_mask(&rng, n);
            fill(&rng, x, 8);
            for (size_t i = 0; i < n; i++) {
                bool counts = mask[i / 32] >> i % 32 & 1;
                if (rng_int(&rng, 0, 9) == 0) x[i + 1] = odd[rng_int(&rng, 0, counts ? 1 : 2)];
                written[i] = counts ? x[i + 1] : -INFINITY;
            }
            for (size_t tier = 0; kernels_tier(tier); tier++)
                check_mask(kernels_tier(tier), x + 1, mask, written, n);
            free(mask);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(row_kernels_agree_with_scalar),
        cmocka_unit_test(layer_norm_keeps_a_small_variance_about_a_large_mean),
        cmocka_unit_test(half_floats_convert_as_in_ggml),
        cmocka_unit_test(logit_kernels_skip_what_is_masked),
        cmocka_unit_test(a_mask_acts_as_minus_infinity_in_the_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
