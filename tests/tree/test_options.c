/* T1: whatever the options and the model, the result is a working tree or a status. */
#include "engine/cores.h"
#include "tree/rig.h"

#include <sched.h>
#include <string.h>

static bough_status try_options(bough_tree_options options)
{
    bough_tree *made = NULL;
    options.size = sizeof options;
    bough_status status = bough_tree_create(model, &options, &made);
    assert_true((made != NULL) == (status == BOUGH_OK));
    bough_tree_free(made);
    return status;
}

#define TRY_OPTIONS(...) try_options((bough_tree_options){__VA_ARGS__})

TEST(t1_sizes_have_defaults_and_are_rounded)
{
    rig_close();
    model = tiny_model(TINY_PLAIN);
    assert_ok(bough_tree_create(model, NULL, &tree));
    bough_tree_info info = pressure();
    assert_true(info.n_cells == TINY_CONTEXT && info.n_sequences == 32);
    assert_true(info.n_batch == 512 && info.n_microbatch == 512 && info.n_vocab == TINY_VOCAB);
    assert_int_equal(info.n_threads, cores_available());

    OPEN(TINY_PLAIN, .n_cells = 513, .n_sequences = 3, .n_batch = INT32_MAX, .n_microbatch = 7,
         .n_threads = 2, .kernels = "off");
    info = pressure();
    assert_true(info.n_cells == 768 && info.n_sequences == 3 && info.n_threads == 2);
    assert_true(info.n_batch == 768 && info.n_microbatch == 7);
    assert_string_equal(info.kernels, "off");

    OPEN(TINY_PLAIN, .n_cells = 1024, .n_microbatch = 600, .kernels = "off");
    assert_true(pressure().n_batch == 600 && pressure().n_microbatch == 600);
}

TEST(the_default_threads_keep_to_the_affinity_mask)
{
    cpu_set_t all, one;
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    assert_true(cores_available() >= 1 && cores_available() <= CPU_COUNT(&all));
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(cores_available(), 1);
    assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
}

TEST(t1_bad_options_are_refused_by_name)
{
    OPEN(TINY_PLAIN, .n_cells = 1);
    assert_fails(TRY_OPTIONS(.n_cells = -1), BOUGH_EINVAL, "n_cells is -1");
    assert_fails(TRY_OPTIONS(.n_cells = INT32_MAX), BOUGH_ELIMIT, "n_cells is 2147483647");
    assert_fails(TRY_OPTIONS(.n_sequences = 257), BOUGH_ELIMIT, "n_sequences is 257");
    assert_fails(TRY_OPTIONS(.n_batch = -2), BOUGH_EINVAL, "n_batch");
    assert_fails(TRY_OPTIONS(.n_microbatch = -2), BOUGH_EINVAL, "n_microbatch");
    assert_fails(TRY_OPTIONS(.n_threads = 513), BOUGH_ELIMIT, "n_threads");
    assert_fails(TRY_OPTIONS(.kernels = "abacus"), BOUGH_EINVAL, "abacus");
    assert_fails(TRY_OPTIONS(.cache_type = (bough_cache_type)3), BOUGH_EINVAL, "cache_type");

    bough_tree *made;
    assert_fails(bough_tree_create(model, &(bough_tree_options){0}, &made), BOUGH_EINVAL, "_init");
    assert_fails(bough_tree_create(NULL, NULL, &made), BOUGH_EINVAL, "`model` is NULL");
}

TEST(t1_models_that_cannot_do_the_job_are_refused)
{
    OPEN(TINY_NARROW_HEADS, .n_cells = 1);
    assert_fails(TRY_OPTIONS(.cache_type = BOUGH_CACHE_Q8_0), BOUGH_EENGINE, "does not divide");
    rig_close();
    model = tiny_model(TINY_NOT_CAUSAL);
    assert_fails(TRY_OPTIONS(.n_cells = 1), BOUGH_EUNSUPPORTED, "causal decoder");
}

/* A step on every sequence at once, and a run that is longer than the batch. */
static void exercise(int32_t n_sequences)
{
    bough_branch branches[BOUGH_MAX_SEQUENCES] = {prompt(0)};
    size_t n = (size_t)n_sequences;
    if (n < BOUGH_MAX_SEQUENCES) assert_ok(bough_branch_prefill(tree, branches[0], words(0), 9, 0));
    assert_ok(bough_branch_fork_many(tree, branches[0], 0, n - 1, branches + 1));
    assert_ok(bough_tree_decode_each(tree, branches, words(1), n));
    assert_int_equal(pressure().n_sequences_used, MIN(n_sequences, pressure().n_sequences));
    expect_fresh(branches[0]);
    expect_fresh(branches[n - 1]);
}

TEST(t1_odd_sizes_work_on_every_kind_of_model)
{
    const bough_tree_options shapes[] = {
        {.n_sequences = 1, .n_batch = 1},
        {.n_sequences = 7, .n_batch = 2},
        {.n_sequences = 7, .n_batch = 5, .n_microbatch = 3},
        {.n_sequences = 256, .n_batch = 1},
        {.n_sequences = 256, .n_microbatch = 1},
        {.n_sequences = 256, .n_batch = INT32_MAX, .n_microbatch = INT32_MAX},
        {.n_sequences = 200, .n_batch = 255},
    };
    for (enum tiny_kind kind = 0; kind < N_TINY_KINDS; kind++) {
        for (size_t i = 0; i < COUNT_OF(shapes); i++) {
            bough_tree_options options = shapes[i];
            options.n_cells = 1;
            rig_open(tiny_model(kind), options);
            exercise(options.n_sequences);
            assert_true(spy.most_tokens <= pressure().n_batch);
        }
    }
}

static double distance_from_fresh(bough_cache_type type, const char *kernels)
{
    OPEN(TINY_PLAIN, .cache_type = type, .kernels = kernels);
    return distance(logits_of(prompt(20)), fresh_logits(words(0), 20, 0));
}

TEST(t1_a_coarser_cache_gives_coarser_logits)
{
    const char *kernels[] = {"auto", "off"};
    for (size_t i = 0; i < COUNT_OF(kernels); i++) {
        double f16 = distance_from_fresh(BOUGH_CACHE_F16, kernels[i]);
        double q8 = distance_from_fresh(BOUGH_CACHE_Q8_0, kernels[i]);
        double q4 = distance_from_fresh(BOUGH_CACHE_Q4_0, kernels[i]);
        CHECK(f16 < q8 && 4 * q8 < q4 && q4 < 0.5, "errors of %g, %g and %g", f16, q8, q4);
    }
}

static void find_context_line(bough_log_level level, const char *line, void *user)
{
    (void)level;
    if (strstr(line, "n_ctx") && strstr(line, "= 768")) *(bool *)user = true;
}

TEST(t1_the_engine_logs_to_the_callback)
{
    bool seen = false;
    bough_set_log(find_context_line, &seen);
    OPEN(TINY_PLAIN, .n_cells = 768);
    bough_set_log(NULL, NULL);
    assert_true(seen);
}

TEST(t1_a_root_can_start_at_any_position_in_the_context)
{
    for (enum tiny_kind kind = 0; kind < N_TINY_KINDS; kind++) {
        OPEN(kind, .n_sequences = 2);
        bough_branch root;
        bough_root_options options;
        bough_root_options_init(&options, sizeof options);
        options.start_position = TINY_CONTEXT - 12;
        assert_ok(bough_branch_create(tree, &options, &root));
        assert_fails(bough_branch_prefill(tree, root, words(0), 13, 0), BOUGH_ECONTEXT,
                     "13 tokens from position 500 pass the model's context of 512");
        assert_ok(bough_branch_prefill(tree, root, words(0), 12, 0));
        assert_int_equal(info_of(root).position, TINY_CONTEXT);
        assert_int_equal(pressure().n_cells_used, 12);
        expect_fresh(root);

        options.start_position = INT32_MAX;
        assert_fails(bough_branch_create(tree, &options, &root), BOUGH_ECONTEXT, "2147483647");
        options.start_position = -1;
        assert_fails(bough_branch_create(tree, &options, &root), BOUGH_EINVAL, "start_position");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(t1_sizes_have_defaults_and_are_rounded),
        cmocka_unit_test(the_default_threads_keep_to_the_affinity_mask),
        cmocka_unit_test(t1_bad_options_are_refused_by_name),
        cmocka_unit_test(t1_models_that_cannot_do_the_job_are_refused),
        cmocka_unit_test(t1_odd_sizes_work_on_every_kind_of_model),
        cmocka_unit_test(t1_a_coarser_cache_gives_coarser_logits),
        cmocka_unit_test(t1_the_engine_logs_to_the_callback),
        cmocka_unit_test(t1_a_root_can_start_at_any_position_in_the_context),
    };
    return RUN(tests);
}
