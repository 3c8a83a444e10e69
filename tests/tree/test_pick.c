/* S1 to S4 and S8, through the tree. The spy supplies the logits where a test needs known ones. */
#include "tree/rig.h"

#include <math.h>

static const float flat[TINY_VOCAB];

static void open_on(const float *logits)
{
    OPEN(TINY_PLAIN, .n_sequences = 8);
    spy.logits = logits;
}

static bough_branch root_with(bough_sampling sampling, size_t n_prompt)
{
    bough_branch root = prompt(n_prompt);
    assert_ok(bough_branch_set_sampling(tree, root, &sampling));
    return root;
}

static bough_sampling sampling_of(bough_branch branch)
{
    bough_sampling sampling;
    assert_ok(bough_branch_get_sampling(tree, branch, &sampling, sizeof sampling));
    assert_true(sampling.has_seed);
    return sampling;
}

/* Logits that fall with the id, so that a large penalty makes greedy picks count upwards. */
static bough_sampling open_on_a_slope(void)
{
    static float slope[TINY_VOCAB];
    for (size_t i = 0; i < TINY_VOCAB; i++) slope[i] = (float)i * -0.01F;
    open_on(slope);
    bough_sampling sampling = seeded(1);
    sampling.temperature = 0;
    sampling.presence_penalty = 5;
    return sampling;
}

TEST(s1_penalties_see_the_window_of_accepted_tokens_alone)
{
    bough_sampling sampling = open_on_a_slope();
    sampling.penalty_window = 3;
    bough_branch root = root_with(sampling, 0);
    assert_ok(bough_branch_prefill(tree, root, (bough_token[]){0, 1, 2}, 3, 0));
    bough_token got[9];
    generate(root, 6, got);
    /* Prefilled tokens are neither penalised nor given a place in the window. */
    assert_ok(bough_branch_prefill(tree, root, (bough_token[]){got[5], 2, 2, 2}, 4, 0));
    generate(root, 3, got + 6);
    assert_memory_equal(got, ((bough_token[]){0, 1, 2, 3, 0, 1, 2, 3, 0}), sizeof got);
}

TEST(b16_a_fork_inherits_the_penalty_history)
{
    open_on(NULL);
    bough_sampling sampling = seeded(1);
    sampling.temperature = 0;
    bough_token plain[20], unforked[20], by_parent[20], by_child[10];
    generate(root_with(sampling, 5), 20, plain);
    sampling.repeat_penalty = 1.5F;
    sampling.penalty_window = 32;
    generate(root_with(sampling, 5), 20, unforked);
    assert_memory_not_equal(plain + 10, unforked + 10, sizeof by_child);

    bough_branch parent = root_with(sampling, 5);
    generate(parent, 10, by_parent);
    generate(fork_of(parent), 10, by_child);
    generate(parent, 10, by_parent + 10);
    assert_memory_equal(by_parent, unforked, sizeof unforked);
    assert_memory_equal(by_child, unforked + 10, sizeof by_child);
}

TEST(s2_sample_changes_nothing_and_accept_moves_the_stream)
{
    open_on(flat);
    bough_branch root = prompt(2);
    bough_token first, again;
    assert_ok(bough_branch_sample(tree, root, &first));
    for (int i = 0; i < 5; i++) {
        assert_ok(bough_branch_decode(tree, root, 1));
        assert_ok(bough_branch_sample(tree, root, &again));
        assert_int_equal(again, first);
    }
    assert_int_equal(metrics_of(root).n_scored, 0);

    bough_token stream[6], got[5];
    generate(fork_of(root), 6, stream);
    assert_ok(bough_branch_accept(tree, root, TINY_VOCAB - 1));
    generate(root, 5, got);
    assert_memory_equal(got, stream + 1, sizeof got);
    assert_memory_not_equal(got, stream, sizeof got);
}

TEST(s2_an_illegal_token_is_neither_picked_nor_accepted)
{
    static float logits[TINY_VOCAB];
    for (size_t i = 0; i < TINY_VOCAB; i++) logits[i] = i % 2 ? NAN : -INFINITY;
    open_on(logits);
    bough_branch stuck = prompt(2);
    logits[70] = -50;
    bough_branch pair[] = {stuck, prompt(2)};

    uint64_t before = fingerprint(pair[1]);
    assert_fails(bough_branch_accept(tree, pair[1], 0), BOUGH_ENOTOKEN, "-inf");
    assert_fails(bough_branch_accept(tree, pair[1], 1), BOUGH_ENOTOKEN, "nan");
    assert_fails(bough_branch_accept(tree, pair[1], TINY_VOCAB), BOUGH_EINVAL, "vocabulary");
    assert_int_equal(fingerprint(pair[1]), before);

    bough_token tokens[2];
    assert_fails(bough_branch_sample(tree, stuck, tokens), BOUGH_ENOTOKEN, "banned");
    assert_fails(bough_tree_generate(tree, pair, 2, tokens), BOUGH_ENOTOKEN, "at index 0");
    assert_true(tokens[0] == BOUGH_NO_TOKEN && info_of(stuck).n_tokens == 2);
    assert_true(tokens[1] == 70 && info_of(pair[1]).n_tokens == 3);
}

TEST(b04_a_seed_gives_the_same_draws_in_any_company)
{
    enum { K = 32 };
    open_on(flat);
    bough_token alone[K];
    generate(root_with(seeded(11), 1), K, alone);

    const uint64_t seeds[] = {0, UINT32_MAX, 11, UINT64_MAX};
    bough_branch four[4];
    for (size_t i = 0; i < 4; i++) four[i] = root_with(seeded(seeds[i]), 3);
    int n_shared = 0;
    for (size_t step = 0; step < K; step++) {
        bough_token tokens[4];
        assert_ok(bough_tree_generate(tree, four, 4, tokens));
        assert_int_equal(tokens[2], alone[step]);
        for (size_t i = 1; i < 4; i++) n_shared += tokens[i] == tokens[i - 1];
    }
    assert_true(n_shared < K / 2);
}

TEST(s3_reseeding_restarts_and_forks_diverge)
{
    enum { K = 10 };
    open_on(flat);
    bough_token first[K], got[K], expected[K];
    bough_branch root = root_with(seeded(5), 1), children[2];
    generate(root, K, first);
    assert_ok(bough_branch_fork_many(tree, root, 0, 2, children));
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(sampling_of(children[i]).seed, bough_seed_derive(5, i));
        generate(children[i], K, got);
        if (i > 0) assert_memory_not_equal(got, expected, sizeof got);
        generate(root_with(seeded(bough_seed_derive(5, i)), 1), K, expected);
        assert_memory_equal(got, expected, sizeof got);
    }
    assert_int_not_equal(bough_seed_derive(5, 1), bough_seed_derive(6, 0));

    assert_ok(bough_branch_reseed(tree, root, 5));
    generate(root, K, got);
    assert_memory_equal(got, first, sizeof got);
}

TEST(s3_a_fresh_seed_can_be_read_back)
{
    open_on(flat);
    bough_branch a, b;
    assert_ok(bough_branch_create(tree, NULL, &a));
    assert_ok(bough_branch_create(tree, NULL, &b));
    assert_int_not_equal(sampling_of(a).seed, sampling_of(b).seed);

    bough_token got[10], expected[10];
    assert_ok(bough_branch_decode(tree, a, 0));
    generate(a, 10, expected);
    generate(root_with(sampling_of(a), 1), 10, got);
    assert_memory_equal(got, expected, sizeof got);
}

TEST(s4_new_settings_keep_the_seed_and_the_place_in_the_stream)
{
    enum { K = 12 };
    open_on(flat);
    bough_token expected[K], got[K];
    generate(root_with(seeded(9), 1), K, expected);

    bough_branch root = root_with(seeded(3), 1);
    for (size_t i = 0; i < K; i++) {
        bough_sampling sampling = seeded(i == 4 ? 9 : 1000);
        sampling.has_seed = i == 4;
        sampling.temperature = 1 + (float)i; /* which flat logits don't feel */
        assert_ok(bough_branch_set_sampling(tree, root, &sampling));
        assert_true(sampling_of(root).temperature == sampling.temperature);
        assert_int_equal(sampling_of(root).seed, i < 4 ? 3 : 9);
        generate(root, 1, &got[i]);
    }
    assert_memory_equal(got + 4, expected + 4, (K - 4) * sizeof *got);

    bough_sampling bad = seeded(1);
    bad.top_p = 2;
    assert_fails(bough_branch_set_sampling(tree, root, &bad), BOUGH_EINVAL, "top_p is 2");
    assert_int_equal(sampling_of(root).seed, 9);
}

TEST(s4_a_penalty_turned_on_later_sees_earlier_tokens)
{
    bough_sampling penalising = open_on_a_slope();
    bough_branch root = prompt(1);
    for (bough_token token = 0; token < 4; token++)
        assert_ok(bough_branch_accept(tree, root, token));
    assert_ok(bough_branch_set_sampling(tree, root, &penalising));
    bough_token token;
    generate(root, 1, &token);
    assert_int_equal(token, 4);
}

static void expect_near(double got, double expected)
{
    CHECK(fabs(got - expected) < 1e-5, "%g is not %g", got, expected);
}

TEST(s8_metrics_follow_their_definitions)
{
    /* Raw: 1/2, 1/4, 1/8, 1/8. Top-2 at temperature 1/2 squares the first two: 4/5, 1/5. */
    static float logits[TINY_VOCAB];
    const float weights[TINY_VOCAB] = {4, 2, 1, 1};
    for (size_t i = 0; i < TINY_VOCAB; i++) logits[i] = logf(weights[i]);
    open_on(logits);
    bough_sampling sampling = seeded(1);
    sampling.top_k = 2;
    sampling.temperature = 0.5F;
    bough_branch root = root_with(sampling, 3);

    bough_metrics metrics = metrics_of(root);
    assert_true(metrics.perplexity == INFINITY && metrics.filtered_perplexity == INFINITY);
    assert_true(metrics.n_scored == 0 && metrics.last_probability == 0);
    double entropy, surprisal;
    assert_ok(bough_branch_get_entropy(tree, root, &entropy));
    assert_ok(bough_branch_get_surprisal(tree, root, 2, &surprisal));
    expect_near(entropy, 1.75 * log(2));
    expect_near(surprisal, log(8));
    assert_fails(bough_branch_get_surprisal(tree, root, -1, &surprisal), BOUGH_EINVAL, "token -1");

    for (bough_token token = 0; token < 2; token++) {
        assert_ok(bough_tree_flush(tree, &root, 1));
        assert_ok(bough_branch_accept(tree, root, token));
    }
    assert_ok(bough_branch_accept(tree, root, 3)); /* without logits, so not scored */
    assert_fails(bough_branch_get_entropy(tree, root, &entropy), BOUGH_ENOLOGITS, "");
    metrics = metrics_of(root);
    assert_int_equal(metrics.n_scored, 2);
    expect_near(metrics.logprob, -log(8));
    expect_near(metrics.perplexity, sqrt(8));
    expect_near(metrics.filtered_perplexity, 2.5);
    expect_near(metrics.last_logprob, -log(4));
    expect_near(metrics.last_probability, 0.2);
    float logprobs[4];
    assert_ok(bough_branch_get_logprobs(tree, root, logprobs, 4));
    assert_true(isnan(logprobs[0]) && isnan(logprobs[3])); /* the prompt's, and the unscored */
    expect_near(logprobs[1], -log(2));
    expect_near(logprobs[2], -log(4));
    assert_fails(bough_branch_get_logprobs(tree, root, logprobs, 999), BOUGH_EINVAL, "not 999");

    assert_ok(bough_tree_flush(tree, &root, 1));
    assert_ok(bough_branch_accept(tree, root, 2)); /* which top-k cuts */
    metrics = metrics_of(root);
    expect_near(metrics.perplexity, 4);
    assert_true(metrics.filtered_perplexity == INFINITY && metrics.last_probability == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(s1_penalties_see_the_window_of_accepted_tokens_alone),
        cmocka_unit_test(b16_a_fork_inherits_the_penalty_history),
        cmocka_unit_test(s2_sample_changes_nothing_and_accept_moves_the_stream),
        cmocka_unit_test(s2_an_illegal_token_is_neither_picked_nor_accepted),
        cmocka_unit_test(b04_a_seed_gives_the_same_draws_in_any_company),
        cmocka_unit_test(s3_reseeding_restarts_and_forks_diverge),
        cmocka_unit_test(s3_a_fresh_seed_can_be_read_back),
        cmocka_unit_test(s4_new_settings_keep_the_seed_and_the_place_in_the_stream),
        cmocka_unit_test(s4_a_penalty_turned_on_later_sees_earlier_tokens),
        cmocka_unit_test(s8_metrics_follow_their_definitions),
    };
    return RUN(tests);
}
