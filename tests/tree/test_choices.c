/* The likeliest tokens, many draws at once, and detached forks. */
#include "tree/rig.h"

#include <math.h>

static void lift_token_9(const bough_steer_info *info, float *logits, void *user)
{
    (void)info;
    logits[9] += *(const float *)user;
}

TEST(top_tokens_follow_bias_steer_and_penalties_but_no_filter)
{
    OPEN(TINY_PLAIN, .n_sequences = 2);
    bough_branch root = prompt(4);
    bough_sampling sampling = seeded(1);
    sampling.top_k = 1;
    sampling.temperature = 0;
    sampling.presence_penalty = 2;
    assert_ok(bough_branch_set_sampling(tree, root, &sampling));
    assert_ok(bough_branch_accept(tree, root, 7));
    assert_ok(bough_tree_flush(tree, &root, 1));
    BIAS(root, {3, -INFINITY}, {5, 4});
    assert_ok(bough_branch_set_steer(tree, root, lift_token_9, &(float){1.5F}));
    const double moves[TINY_VOCAB] = {[5] = 4, [7] = -2, [9] = 1.5};

    uint64_t before = fingerprint(root);
    bough_choice all[TINY_VOCAB + 1], few[5];
    size_t n;
    double log_mass, mass = 0;
    assert_ok(bough_branch_get_top_tokens(tree, root, 0, all, COUNT_OF(all), &n, &log_mass));
    assert_int_equal(n, TINY_VOCAB - 1);
    for (size_t i = 0; i < n; i++) {
        double logprob = logprob_in(logits_of(root), all[i].token);
        assert_float_equal(all[i].logprob, logprob, 1e-4);
        assert_float_equal(all[i].adjusted, logprob + moves[all[i].token], 1e-4);
        assert_true(all[i].token != 3 && (i == 0 || all[i].adjusted <= all[i - 1].adjusted));
        mass += exp(logprob + moves[all[i].token]);
    }
    assert_float_equal(log_mass, log(mass), 1e-4);
    assert_ok(bough_branch_get_top_tokens(tree, root, 0, few, COUNT_OF(few), &n, NULL));
    assert_memory_equal(few, all, sizeof few);

    assert_ok(
        bough_branch_get_top_tokens(tree, root, BOUGH_TOP_RAW, all, COUNT_OF(all), &n, &log_mass));
    assert_true(n == TINY_VOCAB && log_mass == 0 && all[0].token == best_in(logits_of(root)));
    assert_int_equal(fingerprint(root), before);
    assert_fails(bough_branch_get_top_tokens(tree, root, 2, all, 1, &n, NULL), BOUGH_EINVAL,
                 "flag");
}

TEST(top_tokens_are_the_legal_ones_and_may_be_none)
{
    OPEN_WITH_TEXT(TINY_PLAIN, .n_sequences = 2);
    bough_branch root = prompt_under("root ::= [xy]");
    bough_choice top[4];
    size_t n;
    double log_mass;
    bool must_end;
    assert_ok(bough_branch_get_top_tokens(tree, root, 0, top, COUNT_OF(top), &n, &log_mass));
    assert_int_equal(n, 2);
    assert_float_equal(exp(log_mass), expf(top[0].logprob) + expf(top[1].logprob), 1e-6);
    BIAS(root, {token_for("x"), -INFINITY}, {token_for("y"), -INFINITY});
    assert_ok(bough_branch_get_top_tokens(tree, root, 0, top, COUNT_OF(top), &n, &log_mass));
    assert_true(n == 0 && log_mass == -INFINITY);

    root = prompt_under("root ::= \"x\" \"y\"?");
    for (int i = 0; i < 3; i++) {
        assert_ok(bough_branch_must_end(tree, root, &must_end));
        assert_int_equal(must_end, i == 2);
        if (i < 2) ACCEPT(root, i ? "y" : "x");
    }
}

TEST(many_draws_are_what_each_stream_would_sample)
{
    OPEN_WITH_TEXT(TINY_PLAIN, .n_sequences = 2);
    for (int order = BOUGH_MASK_FIRST; order <= BOUGH_SAMPLE_FIRST; order++) {
        bough_branch root = prompt_under("root ::= [a-z]+");
        assert_ok(bough_branch_set_grammar_order(tree, root, (bough_grammar_order)order));
        bough_draw draws[40];
        bough_choice choices[COUNT_OF(draws)];
        for (size_t i = 0; i < COUNT_OF(draws); i++) draws[i] = (bough_draw){i, 0};
        double log_mass, legal;
        assert_ok(bough_branch_sample_many(tree, root, draws, COUNT_OF(draws), choices, &log_mass));
        assert_ok(bough_branch_get_top_tokens(tree, root, 0, NULL, 0, &(size_t){0}, &legal));
        assert_true(log_mass == legal && legal < 0);
        for (size_t i = 0; i < COUNT_OF(draws); i++) {
            assert_ok(bough_branch_reseed(tree, root, i));
            assert_int_equal(choices[i].token, sample_of(root));
            assert_float_equal(choices[i].logprob, logprob_in(logits_of(root), choices[i].token),
                               1e-4);
        }
    }
}

TEST(a_detached_fork_outlives_its_original)
{
    OPEN(TINY_PLAIN, .n_sequences = 2);
    bough_branch root = prompt(6), plain, steered;
    assert_ok(bough_branch_set_steer(tree, root, lift_token_9, &(float){50}));
    assert_ok(bough_branch_fork(tree, root, BOUGH_FORK_DETACHED, &plain));
    assert_ok(bough_branch_fork(tree, root, BOUGH_FORK_DETACHED | BOUGH_FORK_STEER, &steered));
    assert_ok(bough_branch_prune(tree, root));
    assert_true(info_of(plain).parent == 0 && info_of(plain).fork_head == 0 &&
                !info_of(plain).has_steer);
    assert_int_equal(sample_of(steered), 9);
    assert_int_equal(pressure().n_cells_used, 6);
    read_on(plain, words(1), 2);
    expect_fresh(plain);
}
int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(top_tokens_follow_bias_steer_and_penalties_but_no_filter),
        cmocka_unit_test(top_tokens_are_the_legal_ones_and_may_be_none),
        cmocka_unit_test(many_draws_are_what_each_stream_would_sample),
        cmocka_unit_test(a_detached_fork_outlives_its_original),
    };
    return RUN(tests);
}
