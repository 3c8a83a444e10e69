/* Small graphs, each run by llama.cpp's own kernels and then by every tier of ours. */
#include "base/alloc.h"
#include "base/util.h"
#include "engine/runtime.h"
#include "engine/swap.h"
#include "kernels/kernels.h"
#include "support/test.h"

#include <ggml-backend.h>
#include <ggml-cpu.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { N_THREADS = 2, MAX_NODES = 64 };

typedef struct ggml_tensor tensor;
typedef tensor *(*build_fn)(struct ggml_context *context, int variant);

static tensor *input(struct ggml_context *context, enum ggml_type type, int a, int b, int c)
{
    tensor *made = ggml_new_tensor_3d(context, type, a, b, c);
    ggml_set_input(made);
    return made;
}

static tensor *floats(struct ggml_context *context, int a, int b, int c)
{
    return input(context, GGML_TYPE_F32, a, b, c);
}

/* An input's name says what it may hold. */
static void fill(struct rng *rng, tensor *leaf)
{
    int64_t n = ggml_nelements(leaf);
    if (leaf->type == GGML_TYPE_I32 || leaf->type == GGML_TYPE_I64) {
        int start = rng_int(rng, 0, 3);
        for (int64_t i = 0; i < n; i++) {
            if (leaf->type == GGML_TYPE_I64)
                ((int64_t *)leaf->data)[i] = 2 * (n - 1 - i);
            else
                ((int32_t *)leaf->data)[i] =
                    strcmp(leaf->name, "ids") ? rng_int(rng, 0, 8000) : (int)(start + i) % 4;
        }
        return;
    }
    float *values = malloc(n * sizeof *values);
    for (int64_t i = 0; i < n; i++) {
        values[i] = rng_float(rng, strcmp(leaf->name, "positive") ? -1 : 0.25F, 1);
        if (!strcmp(leaf->name, "mask")) values[i] = values[i] < 0 ? -INFINITY : 0;
        if (!strcmp(leaf->name, "blocks"))
            values[i] = i / leaf->ne[0] / 11 == i % leaf->ne[0] / 11 ? 0 : -INFINITY;
    }
    ggml_quantize_chunk(leaf->type, values, leaf->data, 0, ggml_nrows(leaf), leaf->ne[0], NULL);
    free(values);
}

struct outcome {
    float *values;
    size_t n_values;
    int n_left; /* nodes that compute, and were not swapped */
};

/* Runs the graph twice, on other inputs the second time, as llama.cpp does when it reuses one. */
static struct outcome run(build_fn build, int variant, struct swap *swap, uint64_t seed)
{
    struct ggml_context *context = ggml_init((struct ggml_init_params){1 << 18, NULL, true});
    tensor *result = build(context, variant);
    struct ggml_cgraph *graph = ggml_new_graph_custom(context, MAX_NODES, false);
    ggml_build_forward_expand(graph, result);
    ggml_backend_t cpu = ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, NULL);
    ggml_backend_cpu_set_n_threads(cpu, N_THREADS);
    ggml_backend_sched_t scheduler = ggml_backend_sched_new(&cpu, NULL, 1, MAX_NODES, false, false);
    if (swap) ggml_backend_sched_set_eval_callback(scheduler, swap_node, swap);
    assert_true(ggml_backend_sched_alloc_graph(scheduler, graph));

    struct rng rng = {seed};
    for (int pass = 0; pass < 2; pass++) {
        for (tensor *t = ggml_get_first_tensor(context); t; t = ggml_get_next_tensor(context, t))
            if ((t->flags & GGML_TENSOR_FLAG_INPUT) && t->data) fill(&rng, t);
        assert_int_equal(ggml_backend_sched_graph_compute(scheduler, graph), GGML_STATUS_SUCCESS);
    }

    struct outcome outcome = {.n_values = (size_t)ggml_nelements(result)};
    outcome.values = malloc(outcome.n_values * sizeof(float));
    if (result->type == GGML_TYPE_F16)
        ggml_fp16_to_fp32_row(result->data, outcome.values, (int64_t)outcome.n_values);
    else
        ggml_backend_tensor_get(result, outcome.values, 0, ggml_nbytes(result));
    for (int i = 0; i < ggml_graph_n_nodes(graph); i++) {
        const char *op = ggml_op_name(ggml_graph_node(graph, i)->op);
        outcome.n_left += !strstr("CUSTOM NONE PERMUTE RESHAPE VIEW", op);
    }
    ggml_backend_sched_free(scheduler);
    ggml_backend_free(cpu);
    ggml_free(context);
    return outcome;
}

/* `tolerance` is a share of the largest value. */
static void check_values(const struct outcome *got, const struct outcome *expected, float tolerance,
                         int variant)
{
    float size = 0;
    for (size_t i = 0; i < expected->n_values; i++) size = fmaxf(size, fabsf(expected->values[i]));
    CHECK(size > 0, "variant %d computes nothing", variant);
    for (size_t i = 0; i < expected->n_values; i++)
        CHECK(fabsf(got->values[i] - expected->values[i]) <= tolerance * size,
              "variant %d, value %zu: %g for %g", variant, i, got->values[i], expected->values[i]);
}

static void compare(build_fn build, int n_variants, float tolerance, int n_left)
{
    struct rng rng = rng_start(1);
    for (size_t tier = 0; kernels_tier(tier); tier++) {
        struct swap *swap;
        assert_ok(swap_create(kernels_tier(tier)->name, N_THREADS, &swap));
        CHECK(swap, "the start-up check failed");
        for (int variant = 0; variant < n_variants; variant++) {
            uint64_t seed = rng_next(&rng);
            struct outcome expected = run(build, variant, NULL, seed);
            struct outcome got = run(build, variant, swap, seed);
            check_values(&got, &expected, tolerance, variant);
            assert_int_equal(got.n_left, n_left);
            free(expected.values);
            free(got.values);
        }
        swap_free(swap);
    }
}

static const enum ggml_type weight_types[] = {GGML_TYPE_F32,    GGML_TYPE_F16,  GGML_TYPE_BF16,
                                              GGML_TYPE_Q8_0,   GGML_TYPE_Q4_0, GGML_TYPE_Q5_0,
                                              GGML_TYPE_Q4_K,   GGML_TYPE_Q5_K, GGML_TYPE_Q6_K,
                                              GGML_TYPE_IQ4_NL, GGML_TYPE_MXFP4};

/* The second product reuses the first one's panels; the third's type and the last's input differ.
 */
static tensor *build_matmuls(struct ggml_context *context, int variant)
{
    enum ggml_type type = weight_types[variant];
    tensor *x = floats(context, 256, 1 + 4 * variant, 2), *sum = NULL;
    for (int i = 0; i < 4; i++) {
        if (i == 3) x = floats(context, 256, 1 + 4 * variant, 2);
        tensor *weights = input(context, i < 2 ? type : GGML_TYPE_Q8_0, 256, 37, 1);
        tensor *product = ggml_mul_mat(context, weights, x);
        sum = sum ? ggml_add(context, sum, product) : product;
    }
    return sum;
}

TEST(matmuls_of_every_type)
{
    compare(build_matmuls, COUNT_OF(weight_types), 0.02F, 0);
}

static tensor *build_several_matrices(struct ggml_context *context, int variant)
{
    tensor *weights = input(context, variant % 2 ? GGML_TYPE_Q4_K : GGML_TYPE_F16, 256, 30, 4);
    if (variant >= 4) {
        tensor *x = ggml_permute(context, floats(context, 256, 8, 5), 0, 2, 1, 3);
        return ggml_mul_mat(context, weights, x);
    }
    tensor *ids = ggml_set_name(input(context, GGML_TYPE_I32, 3, 11, 1), "ids");
    return ggml_mul_mat_id(context, weights, floats(context, 256, variant < 2 ? 1 : 2, 11),
                           ggml_view_2d(context, ids, 2, 11, ids->nb[1], 0));
}

TEST(experts_and_a_matrix_for_each_head)
{
    compare(build_several_matrices, 6, 0.02F, 0);
}

static tensor *attend(struct ggml_context *context, enum ggml_type type, tensor *mask, float scale,
                      float alibi, float softcap)
{
    tensor *q = ggml_permute(context, floats(context, 64, 6, 5), 0, 2, 1, 3);
    tensor *k = ggml_permute(context, input(context, type, 64, 2, 70), 0, 2, 1, 3);
    tensor *v = ggml_permute(context, input(context, type, 64, 2, 70), 0, 2, 1, 3);
    return ggml_flash_attn_ext(context, q, k, v, mask, scale, alibi, softcap);
}

static tensor *new_mask(struct ggml_context *context)
{
    return ggml_set_name(input(context, GGML_TYPE_F16, 70, 5, 1), "mask");
}

/* Layers with their own scales, that share three masks: more than there are slots for plans. */
static tensor *build_attention(struct ggml_context *context, int variant)
{
    static const enum ggml_type types[] = {GGML_TYPE_F16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_0};
    tensor *masks[] = {new_mask(context), new_mask(context), NULL}, *sum = NULL;
    for (int layer = 0; layer < 6; layer++) {
        tensor *out = attend(context, types[variant], masks["010201"[layer] - '0'],
                             0.3F + 0.1F * (float)layer, 0, layer == 1 ? 1.5F : 0);
        if (layer == 2) ggml_flash_attn_ext_add_sinks(out, floats(context, 6, 1, 1));
        sum = sum ? ggml_add(context, sum, out) : out;
    }
    return sum;
}

TEST(attention_with_each_cache_type)
{
    compare(build_attention, 3, 0.01F, 0);
}

static tensor *build_ropes(struct ggml_context *context, int variant)
{
    tensor *positions = input(context, GGML_TYPE_I32, 5, 1, 1), *sum = NULL;
    tensor *divisors = variant & 2 ? ggml_set_name(floats(context, 20, 1, 1), "positive") : NULL;
    for (int layer = 0; layer < 4; layer++) {
        tensor *out = ggml_rope_ext(
            context, floats(context, 40, 3, 5), positions, divisors, variant & 8 ? 28 : 40,
            variant & 1 ? GGML_ROPE_TYPE_NEOX : GGML_ROPE_TYPE_NORMAL, 2048,
            layer % 2 ? 1e4F : 1e6F, variant & 12 ? 0.25F : 1, variant & 4 ? 1 : 0, 0.9F, 32, 1);
        sum = sum ? ggml_add(context, sum, out) : out;
    }
    return sum;
}

TEST(rope_with_divisors_yarn_and_a_part_of_the_head)
{
    compare(build_ropes, 16, 2e-3F, 0);
}

static tensor *build_rows(struct ggml_context *context, int variant)
{
    tensor *x = floats(context, 42, 6, 3);
    switch (variant) {
    case 0: return ggml_add(context, x, floats(context, 42, 2, 1));
    case 1: return ggml_mul(context, ggml_rms_norm(context, x, 0.1F), floats(context, 42, 1, 1));
    case 2: return ggml_mul(context, ggml_rms_norm(context, x, 0.1F), floats(context, 42, 6, 3));
    case 3: return ggml_swiglu_split(context, x, floats(context, 42, 6, 3));
    case 4: return ggml_swiglu(context, x);
    case 5: return ggml_swiglu_swapped(context, x);
    case 6: {
        tensor *norm = ggml_rms_norm(context, x, 1e-5F); /* has two users */
        return ggml_add(context, ggml_mul(context, norm, floats(context, 42, 1, 1)), norm);
    }
    default:
        return ggml_set_rows(context, input(context, GGML_TYPE_F16, 42, 12, 1),
                             floats(context, 42, 6, 1), input(context, GGML_TYPE_I64, 6, 1, 1));
    }
}

TEST(the_small_ops)
{
    compare(build_rows, 8, 1e-6F, 0);
}

static tensor *vector(struct ggml_context *context)
{
    return floats(context, 42, 1, 1);
}

/* A norm takes over one MUL and then one ADD, in that order alone, and only if nothing else reads
 * what is between them. */
static tensor *build_norm_chain(struct ggml_context *context, int variant)
{
    static const char *const chains[] = {"", "*", "+", "*+", "+*", "**+", "*++", "*2+", "2*+"};
    tensor *x = floats(context, 42, 6, 3), *read_again = NULL;
    x = variant % 2 ? ggml_rms_norm(context, x, 0.1F) : ggml_norm(context, x, 0.1F);
    for (const char *step = chains[variant / 2]; *step; step++) {
        if (*step == '2')
            read_again = x;
        else
            x = (*step == '*' ? ggml_mul : ggml_add)(context, x, vector(context));
    }
    return read_again ? ggml_mul(context, x, read_again) : x;
}

TEST(norms_with_their_weights_and_biases)
{
    compare(build_norm_chain, 18, 1e-6F, 0);
}

static tensor *build_activation(struct ggml_context *context, int variant)
{
    static tensor *(*const kinds[])(struct ggml_context *, tensor *) = {
        ggml_silu, ggml_gelu_erf,   ggml_geglu_erf, ggml_geglu_erf_swapped,
        ggml_gelu, ggml_gelu_quick, ggml_geglu,     ggml_geglu_quick};
    tensor *x = floats(context, 42, 6, 3);
    for (int i = 0; i < 2; i++) x = ggml_add(context, x, x); /* to where the kinds differ */
    return kinds[variant](context, x);
}

/* llama.cpp looks the last four up in tables of half floats. */
TEST(activations_with_and_without_a_gate)
{
    compare(build_activation, 4, 1e-6F, 0);
    compare(build_activation, 8, 1e-3F, 0);
}

/* Inputs of an encoder's pass, 11 tokens long, that see only themselves; or one without a mask. */
static tensor *build_encoder_attention(struct ggml_context *context, int variant)
{
    int size = variant % 2 ? 32 : 64, n_tokens = 75;
    tensor *qkv[3], *mask = NULL;
    for (int i = 0; i < 3; i++) {
        qkv[i] = ggml_permute(context, floats(context, size, 3, n_tokens), 0, 2, 1, 3);
        if (i > 0) qkv[i] = ggml_cast(context, qkv[i], GGML_TYPE_F16);
    }
    if (variant >= 2) {
        mask = ggml_set_name(floats(context, n_tokens, n_tokens, 1), "blocks");
        mask = ggml_cast(context, mask, GGML_TYPE_F16);
    }
    return ggml_flash_attn_ext(context, qkv[0], qkv[1], qkv[2], mask, 0.5F, 0, 0);
}

TEST(attention_without_a_cache)
{
    compare(build_encoder_attention, 4, 0.01F, 0);
}

static tensor *build_convolution(struct ggml_context *context, int variant)
{
    tensor *patches = input(context, GGML_TYPE_F16, 48, 30, 1);
    return ggml_mul_mat(context, patches, input(context, GGML_TYPE_F16, 48, 1 + 20 * variant, 2));
}

TEST(a_convolution_multiplies_half_floats)
{
    compare(build_convolution, 2, 1e-6F, 0);
}

static tensor *build_unsupported(struct ggml_context *context, int variant)
{
    int sections[] = {4, 6, 6, 0};
    switch (variant) {
    case 0: return attend(context, GGML_TYPE_F16, new_mask(context), 0.2F, 8, 0);
    case 3:
        return ggml_mul_mat(context, input(context, GGML_TYPE_MXFP4, 256, 5, 1),
                            floats(context, 256, 1, 1));
    case 1: return ggml_reglu(context, floats(context, 42, 6, 1));
    case 2: return ggml_mul(context, floats(context, 42, 6, 1), floats(context, 1, 6, 1));
    default:
        return ggml_rope_multi(context, floats(context, 32, 2, 3),
                               input(context, GGML_TYPE_I32, 12, 1, 1), NULL, 32, sections,
                               GGML_ROPE_TYPE_MROPE, 0, 1e4F, 1, 0, 1, 0, 0);
    }
}

TEST(options_that_we_lack_stay_with_llama_cpp)
{
    compare(build_unsupported, 5, 0, 1);
}

static bool refuse_one(size_t n_bytes, void *user)
{
    (void)n_bytes;
    return (*(int *)user)-- != 0;
}

TEST(a_node_without_memory_stays_right)
{
    struct outcome expected = run(build_attention, 0, NULL, 7);
    for (int failing = 0, countdown = -1; countdown < 0; failing++) {
        struct swap *swap;
        assert_ok(swap_create(kernels_best()->name, N_THREADS, &swap));
        countdown = failing;
        mem_set_hook(refuse_one, &countdown);
        struct outcome got = run(build_attention, 0, swap, 7);
        mem_set_hook(NULL, NULL);
        check_values(&got, &expected, 0.01F, failing);
        free(got.values);
        swap_free(swap);
        CHECK(failing > 0 || countdown < 0, "nothing was allocated");
    }
    free(expected.values);
}

TEST(kernels_are_chosen_by_name)
{
    struct swap *swap;
    assert_ok(swap_create("off", 1, &swap));
    assert_null(swap);
    assert_fails(swap_create("mmx", 1, &swap), BOUGH_EINVAL, "auto, off, scalar");
    assert_ok(swap_create(NULL, 1, &swap));
    assert_int_equal(swap != NULL, kernels_tier(1) != NULL);
    assert_ptr_equal(swap_kernels(swap), kernels_best());
    swap_free(swap);
}

int main(void)
{
    engine_begin();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matmuls_of_every_type),
        cmocka_unit_test(experts_and_a_matrix_for_each_head),
        cmocka_unit_test(attention_with_each_cache_type),
        cmocka_unit_test(rope_with_divisors_yarn_and_a_part_of_the_head),
        cmocka_unit_test(the_small_ops),
        cmocka_unit_test(norms_with_their_weights_and_biases),
        cmocka_unit_test(activations_with_and_without_a_gate),
        cmocka_unit_test(attention_without_a_cache),
        cmocka_unit_test(a_convolution_multiplies_half_floats),
        cmocka_unit_test(options_that_we_lack_stay_with_llama_cpp),
        cmocka_unit_test(a_node_without_memory_stays_right),
        cmocka_unit_test(kernels_are_chosen_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
