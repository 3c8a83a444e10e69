/* B5: a reduced vocabulary's logits are the full model's, and the other rows are not computed. */
#include "base/alloc.h"
#include "base/util.h"
#include "engine/kept.h"
#include "engine/runtime.h"
#include "engine/swap.h"
#include "kernels/kernels.h"
#include "kernels/matmul.h"
#include "support/real_model.h"
#include "support/test.h"
#include "support/tiny_model.h"

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpu.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { N_THREADS = 2, MAX_BRANCHES = 21 };

/* The output layer is the last matmul of a pass. */
static size_t rows_of_last_matmul;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
__typeof__(matmul_run) __real_matmul_run, __wrap_matmul_run;

void __wrap_matmul_run(const struct kernels *kernels, const struct matmul *matmul, void *panels,
                       bool packed, struct worker *worker)
{
    if (worker->index == 0) rows_of_last_matmul = matmul->weights.n_rows;
    __real_matmul_run(kernels, matmul, panels, packed, worker);
}
/* NOLINTEND(bugprone-reserved-identifier) */

struct map {
    bough_token *tokens; /* all of them, shuffled; the first n_kept are kept */
    size_t n_kept, n_vocab;
};

static struct map random_map(struct rng *rng, size_t n_kept, size_t n_vocab)
{
    bough_token *tokens = calloc(n_vocab, sizeof *tokens);
    CHECK(tokens, "out of memory");
    for (int i = 0; i < (int)n_vocab; i++) {
        int other = rng_int(rng, 0, i);
        tokens[i] = tokens[other];
        tokens[other] = i;
    }
    return (struct map){tokens, n_kept, n_vocab};
}

static void expect_reduced(const struct map *map, const float *got, const float *full)
{
    for (size_t i = 0; i < map->n_vocab; i++) {
        bough_token token = map->tokens[i];
        float expected = i < map->n_kept ? full[token] : -INFINITY;
        CHECK(isfinite(full[token]) && got[token] == expected, "token %d: %a for %a", token,
              got[token], expected);
    }
}

/* ---- Whole models ---- */

struct side {
    bough_tree *tree;
    bough_branch branches[MAX_BRANCHES];
};

static const bough_token prompt[] = {5, 90, 17, 3, 127, 0, 64};

static struct side open_side(bough_model *model, const char *kernels, const struct map *map)
{
    bough_tree_options options;
    bough_tree_options_init(&options, sizeof options);
    options.n_cells = 256;
    options.n_sequences = MAX_BRANCHES + 1;
    options.n_microbatch = 16; /* so that the widest step takes two graphs */
    options.n_threads = N_THREADS;
    options.kernels = kernels;
    options.vocab_map = map ? map->tokens : NULL;
    options.n_kept = map ? map->n_kept : 0;

    struct side side;
    bough_branch root;
    assert_ok(bough_tree_create(model, &options, &side.tree));
    assert_ok(bough_branch_create(side.tree, NULL, &root));
    assert_ok(bough_branch_prefill(side.tree, root, prompt, COUNT_OF(prompt), 0));
    assert_ok(bough_branch_fork_many(side.tree, root, 0, MAX_BRANCHES, side.branches));
    return side;
}

static const float *logits_of(const struct side *side, size_t i)
{
    const float *logits;
    assert_ok(bough_branch_get_logits(side->tree, side->branches[i], &logits));
    return logits;
}

/* Steps of these widths, on tokens that are kept or not. A repeated width reuses the graph. */
static void compare_steps(bough_model *model, const char *kernels, const struct map *map,
                          const char *widths, struct rng *rng)
{
    bool ours = strcmp(kernels, "off") != 0;
    struct side full = open_side(model, kernels, NULL), reduced = open_side(model, kernels, map);
    expect_reduced(map, logits_of(&reduced, 0), logits_of(&full, 0));
    for (; *widths; widths++) {
        size_t n = (size_t)*widths;
        bough_token tokens[MAX_BRANCHES];
        for (size_t i = 0; i < n; i++) tokens[i] = rng_int(rng, 0, (int)map->n_vocab - 1);
        rows_of_last_matmul = 0;
        assert_ok(bough_tree_decode_each(full.tree, full.branches, tokens, n));
        assert_int_equal(rows_of_last_matmul, ours ? map->n_vocab : 0);
        assert_ok(bough_tree_decode_each(reduced.tree, reduced.branches, tokens, n));
        assert_int_equal(rows_of_last_matmul, ours ? map->n_kept : 0);
        for (size_t i = 0; i < n; i++)
            expect_reduced(map, logits_of(&reduced, i), logits_of(&full, i));
    }
    bough_tree_free(full.tree);
    bough_tree_free(reduced.tree);
}

TEST(every_kind_of_model_with_any_kernels)
{
    struct rng rng = rng_start(1);
    for (enum tiny_kind kind = 0; kind < N_TINY_KINDS; kind++) {
        bough_model *model = tiny_model(kind);
        for (size_t tier = 0; tier == 0 || kernels_tier(tier - 1); tier++) {
            const char *kernels = tier ? kernels_tier(tier - 1)->name : "off";
            struct map map = random_map(&rng, (size_t)rng_int(&rng, 2, 126), TINY_VOCAB);
            compare_steps(model, kernels, &map, (char[]){1, 1, 3, 3, MAX_BRANCHES, 1, 0}, &rng);
            free(map.tokens);
        }
        bough_model_free(model);
    }
}

TEST(one_token_and_all_tokens)
{
    struct rng rng = rng_start(2);
    bough_model *model = tiny_model(TINY_SLIDING);
    for (size_t n_kept = 1; n_kept <= TINY_VOCAB; n_kept += TINY_VOCAB - 1) {
        struct map map = random_map(&rng, n_kept, TINY_VOCAB);
        compare_steps(model, kernels_best()->name, &map, (char[]){1, 6, 0}, &rng);
        free(map.tokens);
    }
    bough_model_free(model);
}

/* Its output layer is its embedding, which still has to serve the tokens that are not kept. */
TEST(the_real_model)
{
    if (!kernels_tier(1)) skip(); /* scalar would take minutes */
    struct rng rng = rng_start(3);
    bough_model *model = real_model_load("q8_0", false);
    struct map map = random_map(&rng, 4096, 49152);
    compare_steps(model, kernels_best()->name, &map, (char[]){1, 1, 5, 0}, &rng);
    free(map.tokens);
    bough_model_free(model);
}

TEST(an_absent_token_scores_minus_infinity_and_the_rest_share_all_probability)
{
    struct rng rng = rng_start(4);
    bough_model *model = tiny_model(TINY_SLIDING);
    struct map map = random_map(&rng, 30, TINY_VOCAB);
    struct side full = open_side(model, "auto", NULL), reduced = open_side(model, "auto", &map);
    bough_token tokens[] = {map.tokens[40], map.tokens[3], map.tokens[99], map.tokens[7]};
    float logprobs[COUNT_OF(tokens)];
    bough_run run = {reduced.branches[0], tokens, COUNT_OF(tokens), .logprobs = logprobs};
    assert_ok(bough_tree_decode(reduced.tree, &run, 1));

    for (size_t i = 0; i < COUNT_OF(tokens); i++) {
        const float *logits = logits_of(&full, 0);
        double sum = 0;
        for (size_t k = 0; k < map.n_kept; k++) sum += exp((double)logits[map.tokens[k]]);
        if (i % 2)
            assert_float_equal(logprobs[i], logits[tokens[i]] - log(sum), 0.02);
        else
            assert_true(logprobs[i] == -INFINITY);
        assert_ok(bough_branch_decode(full.tree, full.branches[0], tokens[i]));
    }
    assert_fails(bough_branch_accept(reduced.tree, reduced.branches[0], tokens[0]), BOUGH_ENOTOKEN,
                 "");
    bough_tree_free(full.tree);
    bough_tree_free(reduced.tree);
    free(map.tokens);
    bough_model_free(model);
}

static bool refuse_size(size_t n_bytes, void *size)
{
    return n_bytes != *(size_t *)size;
}

TEST(without_memory_for_the_rows_only_the_saving_is_lost)
{
    struct rng rng = rng_start(5);
    bough_model *model = tiny_model(TINY_SLIDING);
    struct map map = random_map(&rng, 37, TINY_VOCAB);
    size_t packed_bytes = map.n_kept * 64 * sizeof(float);
    struct side full = open_side(model, kernels_best()->name, NULL);
    mem_set_hook(refuse_size, &packed_bytes);
    struct side reduced = open_side(model, kernels_best()->name, &map);
    for (int step = 0; step < 4; step++) {
        if (step == 2) mem_set_hook(NULL, NULL);
        assert_ok(bough_branch_decode(full.tree, full.branches[0], step));
        assert_ok(bough_branch_decode(reduced.tree, reduced.branches[0], step));
        assert_int_equal(rows_of_last_matmul, step < 2 ? map.n_vocab : map.n_kept);
        expect_reduced(&map, logits_of(&reduced, 0), logits_of(&full, 0));
    }
    bough_tree_free(full.tree);
    bough_tree_free(reduced.tree);
    free(map.tokens);
    bough_model_free(model);
}

/* ---- Output layers that no tiny model has ---- */

enum { WIDTH = 256, N_ROWS = 64, N_KEPT = 27, MAX_NODES = 32 };

enum ending {
    PLAIN,
    BIAS_AND_SOFTCAP,
    USED_TWICE,
    N_SAVING,
    SOFTMAX = N_SAVING,
    FED_BACK,
    N_ENDINGS
};

typedef struct ggml_tensor tensor;

static tensor *build(struct ggml_context *graph, tensor *weights, tensor *bias, tensor *x,
                     enum ending ending)
{
    tensor *out = ggml_mul_mat(graph, weights, x);
    switch (ending) {
    case BIAS_AND_SOFTCAP:
        return ggml_mul(
            graph, ggml_tanh(graph, ggml_scale(graph, ggml_add(graph, out, bias), 0.1F)), bias);
    case USED_TWICE: return ggml_mul_mat(graph, weights, ggml_repeat(graph, out, x));
    case SOFTMAX: return ggml_soft_max(graph, out);
    case FED_BACK: return ggml_add(graph, out, ggml_soft_max(graph, out));
    default: return out;
    }
}

static void fill(tensor *leaf, struct rng *rng)
{
    static float values[WIDTH * N_ROWS];
    for (int64_t i = 0; i < ggml_nelements(leaf); i++) values[i] = rng_float(rng, -1, 1);
    ggml_quantize_chunk(leaf->type, values, leaf->data, 0, ggml_nrows(leaf), leaf->ne[0], NULL);
}

static void run_layer(enum ggml_type type, enum ending ending, int n_columns,
                      const struct kept *kept, float *logits)
{
    struct swap *swap;
    assert_ok(swap_create(kernels_best()->name, N_THREADS, &swap));
    if (kept) swap_keep_rows(swap, kept);
    ggml_backend_t cpu = ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, NULL);
    ggml_backend_cpu_set_n_threads(cpu, N_THREADS);

    struct ggml_context *context = ggml_init((struct ggml_init_params){1 << 18, NULL, true});
    tensor *weights = ggml_new_tensor_2d(context, type, WIDTH, N_ROWS);
    tensor *bias = ggml_new_tensor_1d(context, GGML_TYPE_F32, N_ROWS);
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(context, cpu);
    ggml_backend_buffer_set_usage(buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    tensor *x = ggml_new_tensor_2d(context, GGML_TYPE_F32, WIDTH, n_columns);
    ggml_set_input(x);
    tensor *result = ggml_set_name(build(context, weights, bias, x, ending), "result_output");
    struct ggml_cgraph *graph = ggml_new_graph_custom(context, MAX_NODES, false);
    ggml_build_forward_expand(graph, result);

    ggml_backend_sched_t scheduler = ggml_backend_sched_new(&cpu, NULL, 1, MAX_NODES, false, false);
    ggml_backend_sched_set_eval_callback(scheduler, swap_node, swap);
    assert_true(ggml_backend_sched_alloc_graph(scheduler, graph));
    struct rng rng = {type};
    fill(weights, &rng);
    fill(bias, &rng);
    fill(x, &rng);
    rows_of_last_matmul = 0;
    assert_int_equal(ggml_backend_sched_graph_compute(scheduler, graph), GGML_STATUS_SUCCESS);
    ggml_backend_tensor_get(result, logits, 0, ggml_nbytes(result));

    ggml_backend_sched_free(scheduler);
    ggml_backend_buffer_free(buffer);
    ggml_free(context);
    ggml_backend_free(cpu);
    swap_free(swap);
}

/* Returns how many rows our matmul computed. */
static size_t compare_layer(enum ggml_type type, enum ending ending, int n_columns, struct rng *rng)
{
    static float full[N_ROWS * N_ROWS], reduced[N_ROWS * N_ROWS];
    struct map map = random_map(rng, N_KEPT, N_ROWS);
    struct kept kept;
    assert_ok(kept_init(&kept, map.tokens, map.n_kept, map.n_vocab));
    run_layer(type, ending, n_columns, NULL, full);
    run_layer(type, ending, n_columns, &kept, reduced);
    for (size_t at = 0; at < (size_t)n_columns * N_ROWS; at += N_ROWS)
        expect_reduced(&map, kept_logits(&kept, reduced + at), full + at);
    kept_release(&kept);
    free(map.tokens);
    return rows_of_last_matmul;
}

TEST(rows_are_skipped_only_where_nothing_reads_them)
{
    struct rng rng = rng_start(6);
    for (enum ending ending = 0; ending < N_ENDINGS; ending++)
        assert_int_equal(compare_layer(GGML_TYPE_Q8_0, ending, 3, &rng),
                         ending < N_SAVING ? N_KEPT : N_ROWS);
}

TEST(weights_of_every_family)
{
    static const enum ggml_type types[] = {GGML_TYPE_F16,  GGML_TYPE_BF16, GGML_TYPE_Q4_0,
                                           GGML_TYPE_Q5_1, GGML_TYPE_Q4_K, GGML_TYPE_Q6_K};
    struct rng rng = rng_start(7);
    for (size_t i = 0; i < COUNT_OF(types); i++)
        for (int n_columns = 1; n_columns < 20; n_columns += 17)
            assert_int_equal(compare_layer(types[i], PLAIN, n_columns, &rng), N_KEPT);
    /* This type is ours only for many columns. */
    assert_int_equal(compare_layer(GGML_TYPE_MXFP4, BIAS_AND_SOFTCAP, 1, &rng), 0);
    assert_int_equal(compare_layer(GGML_TYPE_MXFP4, BIAS_AND_SOFTCAP, 64, &rng), N_KEPT);
}

int main(void)
{
    engine_begin();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_model_with_any_kernels),
        cmocka_unit_test(one_token_and_all_tokens),
        cmocka_unit_test(the_real_model),
        cmocka_unit_test(an_absent_token_scores_minus_infinity_and_the_rest_share_all_probability),
        cmocka_unit_test(without_memory_for_the_rows_only_the_saving_is_lost),
        cmocka_unit_test(rows_are_skipped_only_where_nothing_reads_them),
        cmocka_unit_test(weights_of_every_family),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
