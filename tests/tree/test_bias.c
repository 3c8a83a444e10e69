/* Bias on branches (B1 to B4), and trees with a reduced vocabulary. */
#include "sample/watch.h"
#include "tree/rig.h"

#include <math.h>
#include <string.h>

static bool has_bias(bough_branch branch)
{
    bool any;
    assert_ok(bough_tree_has_bias(tree, &branch, 1, &any));
    return any;
}

static void step(const bough_branch *branches, size_t n)
{
    bough_token tokens[16];
    assert_ok(bough_tree_generate(tree, branches, n, tokens));
}

TEST(b06_a_bias_comes_before_truncation_and_leaves_the_logits_alone)
{
    OPEN(TINY_PLAIN, .n_sequences = 4);
    bough_branch root = prompt(5);
    float raw[TINY_VOCAB], others[TINY_VOCAB];
    memcpy(raw, logits_of(root), sizeof raw);
    memcpy(others, raw, sizeof raw);
    bough_token best = best_in(raw);
    others[best] = -INFINITY;
    for (int by_top_k = 0; by_top_k < 2; by_top_k++) {
        bough_sampling sampling = seeded(1);
        sampling.top_k = by_top_k;
        sampling.temperature = (float)by_top_k;
        assert_ok(bough_branch_set_sampling(tree, root, &sampling));
        bough_branch biased = fork_of(root);
        BIAS(biased, {best, -100});
        bough_token tokens[20];
        generate(biased, COUNT_OF(tokens), tokens);
        assert_int_equal(tokens[0], best_in(others));
        for (size_t i = 0; i < COUNT_OF(tokens); i++) assert_int_not_equal(tokens[i], best);
        assert_int_equal(sample_of(root), best);
        assert_memory_equal(logits_of(root), raw, sizeof raw);
    }
}

TEST(b1_a_bias_is_replaced_read_back_and_cleared)
{
    OPEN(TINY_PLAIN, .n_sequences = 2);
    bough_branch three[] = {prompt(3), 0, prompt(0)};
    bough_token plain = sample_of(three[0]);
    BIAS(three[0], {5, 200});
    BIAS(three[0], {9, 60}, {2, -INFINITY}, {7, 100}, {9, 60});
    assert_int_equal(sample_of(three[0]), 9);

    const bough_bias_entry expected[] = {{2, -INFINITY}, {7, 100}, {9, 120}}, *entries;
    size_t n;
    assert_ok(bough_branch_get_bias(tree, three[0], &entries, &n));
    assert_int_equal(n, 3);
    assert_memory_equal(entries, expected, sizeof expected);
    assert_ok(bough_branch_set_bias(tree, three[0], entries + 1, 1));
    assert_int_equal(sample_of(three[0]), 7);

    bool any;
    assert_true(bough_tree_has_bias(tree, three, 3, &any) == BOUGH_OK && any);
    assert_true(bough_tree_has_bias(tree, three + 1, 2, &any) == BOUGH_OK && !any);
    assert_ok(bough_branch_set_bias(tree, three[0], NULL, 0));
    assert_true(!has_bias(three[0]) && sample_of(three[0]) == plain);
    assert_ok(bough_branch_prune(tree, three[2]));
    assert_fails(bough_tree_has_bias(tree, three, 3, &any), BOUGH_ESTALE, "at index 2");
}

TEST(b1_a_bad_bias_changes_nothing)
{
    OPEN(TINY_PLAIN, .n_sequences = 2);
    bough_branch root = prompt(3);
    BIAS(root, {5, 100});
    uint64_t before = fingerprint(root);
    const bough_bias_entry bad[][2] = {
        {{1, 1}, {TINY_VOCAB, 1}}, {{1, 1}, {-1, 1}}, {{1, 1}, {2, NAN}}, {{1, 1}, {2, INFINITY}}};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_fails(bough_branch_set_bias(tree, root, bad[i], 2), BOUGH_EINVAL, "entry 1");
    assert_fails(bough_branch_set_bias(tree, root, NULL, 2), BOUGH_EINVAL, "NULL");
    assert_fails(bough_branch_set_bias(tree, 0, bad[0], 1), BOUGH_ESTALE, "");
    assert_true(fingerprint(root) == before);
}

TEST(t3_t5_a_fork_shares_the_bias_and_a_fast_forward_takes_it)
{
    OPEN(TINY_PLAIN, .n_sequences = 4);
    bough_branch root = prompt(3);
    BIAS(root, {5, 100});
    assert_ok(bough_branch_prune(tree, fork_of(root))); /* makes room for the next */
    watch();
    bough_branch child = fork_of(root);
    assert_int_equal(watched.n_allocations, 0);
    BIAS(root, {6, 100});
    assert_true(sample_of(root) == 6 && sample_of(child) == 5);
    assert_ok(bough_branch_fast_forward(tree, root, child));
    assert_int_equal(sample_of(root), 5);
    assert_ok(bough_branch_prune(tree, root));
    assert_false(has_bias(prompt(1)));
}

TEST(s2_s7_a_ban_refuses_an_accept_and_priors_ignore_it)
{
    OPEN(TINY_PLAIN, .n_sequences = 2);
    bough_branch root = prompt(3);
    double before, after, expected = logprob_in(logits_of(root), 6);
    bool legal;
    assert_ok(bough_branch_get_log_sum_exp(tree, root, &before));
    BIAS(root, {5, -INFINITY}, {6, -100}, {7, 50});
    assert_ok(bough_branch_get_log_sum_exp(tree, root, &after));
    assert_ok(bough_branch_is_legal(tree, root, 5, &legal));
    assert_true(legal && after == before);

    assert_fails(bough_branch_accept(tree, root, 5), BOUGH_ENOTOKEN, "token 5 is banned");
    assert_ok(bough_branch_accept(tree, root, 6));
    assert_true(fabs(metrics_of(root).last_logprob - expected) < 1e-4);
    assert_fails(bough_branch_accept(tree, root, 5), BOUGH_ENOTOKEN, "token 5 is banned");
    assert_ok(bough_tree_decode_each(tree, &root, (const bough_token[]){6}, 1));
    assert_ok(bough_branch_decode(tree, root, 5));
}

/* ---- The batch --------------------------------------------------------------------------- */

static void expect_rebuilds(uint64_t n)
{
    assert_int_equal(pressure().n_bias_rebuilds, n);
}

TEST(b2_the_batch_is_rebuilt_after_a_change_and_at_no_other_time)
{
    OPEN(TINY_PLAIN, .n_sequences = 6);
    bough_branch root = prompt(3), four[4];
    assert_ok(bough_branch_fork_many(tree, root, 0, 4, four));
    for (bough_token i = 0; i < 3; i++) BIAS(four[i], {i, 1});
    expect_rebuilds(0);
    for (int i = 0; i < 3; i++) step(four, 4);
    expect_rebuilds(1);

    BIAS(root, {9, 1});
    BIAS(four[1], {1, 0.5F}, {1, 0.5F}); /* what it has already */
    assert_ok(bough_tree_flush(tree, four, 4));
    for (size_t i = 0; i < 4; i++)
        assert_ok(bough_branch_accept(tree, four[i], sample_of(four[i])));
    watch();
    for (int i = 0; i < 10; i++) step(four, 4);
    assert_int_equal(watched.n_allocations, 0);
    expect_rebuilds(1);

    BIAS(four[2], {7, 100});
    step(four, 4);
    expect_rebuilds(2);
    four[1] = 0; /* it finishes, and the others move up a slot */
    bough_token tokens[4];
    for (int i = 0; i < 3; i++) assert_ok(bough_tree_generate(tree, four, 4, tokens));
    assert_int_equal(tokens[2], 7);
    expect_rebuilds(3);

    sample_of(root); /* a batch of one */
    sample_of(root);
    expect_rebuilds(4);
    step(four, 4);
    expect_rebuilds(5);
}

TEST(b2_a_step_may_have_more_branches_than_the_batch_has_slots)
{
    OPEN(TINY_PLAIN, .n_sequences = 3);
    bough_branch root = prompt(3), branches[12] = {0};
    bough_token tokens[12];
    for (bough_token i = 0; i < 12; i++) {
        if (i % 4 == 1) continue;
        branches[i] = fork_of(root);
        BIAS(branches[i], {i, 100});
    }
    assert_ok(bough_tree_generate(tree, branches, 12, tokens));
    for (bough_token i = 0; i < 12; i++) assert_int_equal(tokens[i], branches[i] ? i : -1);
    expect_rebuilds(3);
}

/* ---- Jumps and reduced vocabularies ------------------------------------------------------ */

static const char *after_a_jump(bough_branch branch)
{
    assert_ok(bough_tree_jump_forward(tree, &branch, 1, 0, NULL, NULL));
    return text_from(branch, 1);
}

TEST(g6_a_jump_stops_before_a_banned_token)
{
    OPEN_WITH_TEXT(TINY_PLAIN, .n_sequences = 4);
    bough_branch root = prompt_under("root ::= \"#$ the%&\""), disliked = fork_of(root);
    BIAS(disliked, {token_for(" the"), -100});
    assert_string_equal(after_a_jump(disliked), "#$ the%&");
    BIAS(root, {token_for(" the"), -INFINITY});
    assert_string_equal(after_a_jump(root), "#$");
    assert_string_equal(finish(root), "#$ the%&" END);
    assert_true(info_of(root).n_tokens > info_of(disliked).n_tokens + 1);
}

/* A tree that lacks only " the", which is returned. */
static bough_token open_reduced(void)
{
    OPEN_WITH_TEXT(TINY_PLAIN, .n_sequences = 1);
    bough_token absent = token_for(" the"), map[TINY_VOCAB];
    for (bough_token i = 0; i < TINY_VOCAB; i++) map[i] = (absent + 1 + i) % TINY_VOCAB;
    OPEN_WITH_TEXT(TINY_PLAIN, .n_sequences = 4, .vocab_map = map, .n_kept = TINY_VOCAB - 1);
    return absent;
}

static void favour(const bough_steer_info *info, float *logits, void *token)
{
    (void)info;
    logits[*(bough_token *)token] = INFINITY;
}

TEST(b4_nothing_brings_an_absent_token_back)
{
    bough_token absent = open_reduced();
    bough_branch root = prompt(3), other = prompt(4);
    watch();
    BIAS(root, {absent, -5});
    assert_int_equal(watched.n_warnings, 0);
    BIAS(root, {absent, 100}, {7, 50});
    assert_int_equal(sample_of(root), 7);
    bough_branch child = fork_of(root);
    generate(child, 3, NULL);
    assert_int_equal(watched.n_warnings, 1);
    assert_non_null(strstr(watched.warning, "vocabulary map"));

    bool legal;
    assert_true(bough_branch_is_legal(tree, child, absent, &legal) == BOUGH_OK && !legal);
    assert_fails(bough_branch_accept(tree, child, absent), BOUGH_ENOTOKEN, "vocabulary map");
    assert_ok(bough_branch_set_steer(tree, root, favour, &absent));
    assert_int_equal(sample_of(root), 7);
    assert_ok(bough_branch_merge_logits(tree, root, &other, 1, -1));
    assert_true(logits_of(root)[absent] == -INFINITY);

    float row[TINY_VOCAB] = {0};
    for (int i = 0; i < 2; i++) {
        row[absent] = i ? NAN : 9;
        assert_ok(bough_branch_set_logits(tree, root, row, TINY_VOCAB));
        assert_true(logits_of(root)[absent] == -INFINITY && logits_of(root)[absent + 1] == 0);
    }
    assert_string_equal(after_a_jump(prompt_under("root ::= \"#$ the%&\"")), "#$");
}

TEST(b4_bad_tree_options_are_named)
{
    OPEN(TINY_PLAIN, .max_bias_entries = 5);
    assert_int_equal(pressure().max_bias_entries, 1024);
    const bough_token map[] = {4, 1, 4, TINY_VOCAB};
    const struct {
        bough_tree_options options;
        const char *words;
    } cases[] = {
        {{.max_bias_entries = -1}, "max_bias_entries is -1"},
        {{.vocab_map = map, .n_kept = 3}, "entry 2: token 4 is a duplicate"},
        {{.vocab_map = map + 1, .n_kept = 3}, "entry 2: token 128"},
        {{.vocab_map = map}, "empty"},
        {{.n_kept = 3}, "NULL"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        bough_tree *none;
        bough_tree_options options = cases[i].options;
        options.size = sizeof options;
        assert_fails(bough_tree_create(model, &options, &none), BOUGH_EINVAL, cases[i].words);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(b06_a_bias_comes_before_truncation_and_leaves_the_logits_alone),
        cmocka_unit_test(b1_a_bias_is_replaced_read_back_and_cleared),
        cmocka_unit_test(b1_a_bad_bias_changes_nothing),
        cmocka_unit_test(t3_t5_a_fork_shares_the_bias_and_a_fast_forward_takes_it),
        cmocka_unit_test(s2_s7_a_ban_refuses_an_accept_and_priors_ignore_it),
        cmocka_unit_test(b2_the_batch_is_rebuilt_after_a_change_and_at_no_other_time),
        cmocka_unit_test(b2_a_step_may_have_more_branches_than_the_batch_has_slots),
        cmocka_unit_test(g6_a_jump_stops_before_a_banned_token),
        cmocka_unit_test(b4_nothing_brings_an_absent_token_back),
        cmocka_unit_test(b4_bad_tree_options_are_named),
    };
    return RUN(tests);
}
