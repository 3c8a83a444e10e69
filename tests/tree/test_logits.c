/* S6: reading, overwriting and merging logits. */
#include "sample/watch.h"
#include "tree/rig.h"

#include <math.h>
#include <string.h>

static void set_logits(bough_branch branch, const float *logits)
{
    assert_ok(bough_branch_set_logits(tree, branch, logits, TINY_VOCAB));
}

static double surprisal_of(bough_branch branch, bough_token token)
{
    double surprisal;
    assert_ok(bough_branch_get_surprisal(tree, branch, token, &surprisal));
    return surprisal;
}

TEST(s6_logits_are_read_at_checked_indices)
{
    OPEN(TINY_PLAIN, .n_sequences = 2);
    bough_branch root = prompt(3);
    const bough_token tokens[] = {127, 0, 127, TINY_VOCAB};
    float got[4] = {0};
    assert_fails(bough_branch_get_logits_at(tree, root, tokens, 4, got), BOUGH_EINVAL,
                 "at index 3: token 128");
    assert_true(got[0] == 0);
    assert_ok(bough_branch_get_logits_at(tree, root, tokens, 3, got));
    for (size_t i = 0; i < 3; i++) assert_true(got[i] == logits_of(root)[tokens[i]]);
    assert_fails(bough_branch_get_logits_at(tree, prompt(0), tokens, 1, got), BOUGH_ENOLOGITS, "");
}

TEST(s6_an_overwrite_is_the_branchs_own_and_counts_as_raw)
{
    OPEN(TINY_PLAIN, .n_sequences = 4);
    bough_branch root = prompt(3), before = fork_of(root);
    assert_ptr_equal(logits_of(root), logits_of(before));
    for (bough_token token = 5; token < 9; token++) { /* so that a row is used again */
        float row[TINY_VOCAB] = {0};
        row[token] = 4.0F * (float)token;
        surprisal_of(root, 1); /* the old softmax is now cached */
        set_logits(root, row);
        assert_int_equal(sample_of(root), token);
        assert_true(fabs(surprisal_of(root, 1) + logprob_in(row, 1)) < 1e-4);
    }
    expect_fresh(before);
    bough_branch after = fork_of(root);
    assert_true(info_of(after).logits_edited && !info_of(before).logits_edited);

    set_logits(root, logits_of(root));
    assert_int_equal(sample_of(root), 8);
    set_logits(root, logits_of(before));
    expect_fresh(root);
    assert_ok(bough_branch_decode(tree, after, 1));
    assert_false(info_of(after).logits_edited);
    expect_fresh(after);
}

TEST(s6_a_drop_and_a_replay_keep_an_edit_and_a_capture_undoes_it)
{
    OPEN(TINY_PLAIN, .n_sequences = 2);
    const float row[TINY_VOCAB] = {[5] = 100};
    bough_branch root = prompt(3);
    set_logits(root, row);
    assert_ok(bough_branch_drop_logits(tree, root));
    assert_ok(bough_branch_replay(tree, root));
    assert_memory_equal(logits_of(root), row, sizeof row);
    assert_ok(bough_branch_capture_logits(tree, root));
    assert_false(info_of(root).logits_edited);
    expect_fresh(root);
}

TEST(s6_a_bad_overwrite_changes_nothing)
{
    OPEN(TINY_PLAIN, .n_sequences = 2);
    float row[TINY_VOCAB] = {[9] = NAN};
    bough_branch root = prompt(3), empty = prompt(0);
    uint64_t before = fingerprint(root);
    assert_fails(bough_branch_set_logits(tree, root, row, TINY_VOCAB), BOUGH_EINVAL, "token 9");
    assert_fails(bough_branch_set_logits(tree, root, row, 8), BOUGH_EINVAL, "8 logits");
    assert_fails(bough_branch_set_logits(tree, root, NULL, TINY_VOCAB), BOUGH_EINVAL, "NULL");
    assert_true(fingerprint(root) == before);

    row[9] = 100;
    set_logits(empty, row);
    assert_ok(bough_branch_accept(tree, empty, sample_of(empty)));
    assert_fails(bough_branch_set_logits(tree, empty, row, TINY_VOCAB), BOUGH_EPENDING, "");
    assert_ok(bough_branch_decode(tree, empty, 9));
    expect_fresh(empty);
}

TEST(s6_a_merge_adds_alpha_times_the_sum)
{
    OPEN(TINY_PLAIN, .n_sequences = 4);
    bough_branch root = prompt(3);
    /* The last source shares the destination's row. */
    const bough_branch sources[] = {prompt(4), 0, prompt(5), fork_of(root)};
    float expected[TINY_VOCAB];
    for (size_t i = 0; i < TINY_VOCAB; i++)
        expected[i] = 0.25F * logits_of(root)[i] -
                      0.75F * (logits_of(sources[0])[i] + logits_of(sources[2])[i]);
    surprisal_of(root, 1);
    assert_ok(bough_branch_merge_logits(tree, root, sources, 4, -0.75F));
    assert_true(distance(logits_of(root), expected) < 1e-5);
    assert_true(fabs(surprisal_of(root, 1) + logprob_in(expected, 1)) < 1e-4);
    for (size_t i = 0; i < 4; i++)
        if (sources[i]) expect_fresh(sources[i]);
}

TEST(s6_a_merge_makes_no_nan_and_revives_no_token)
{
    OPEN(TINY_PLAIN, .n_sequences = 4);
    const float ours[TINY_VOCAB] = {-INFINITY, 1, -INFINITY, 1, NAN, -INFINITY, INFINITY};
    const float theirs[TINY_VOCAB] = {1, -INFINITY, -INFINITY, NAN, 1, INFINITY, INFINITY};
    spy.logits = ours;
    bough_branch root = prompt(1);
    spy.logits = theirs;
    bough_branch source = prompt(1);
    for (int alpha = -1; alpha <= 1; alpha++) {
        bough_branch merged = fork_of(root);
        assert_ok(bough_branch_merge_logits(tree, merged, &source, 1, (float)alpha));
        float expected[TINY_VOCAB] = {[6] = (float)alpha * INFINITY};
        for (size_t i = 0; i < 6; i++) expected[i] = -INFINITY;
        assert_memory_equal(logits_of(merged), alpha == 0 ? ours : expected, sizeof expected);
    }
}

TEST(s6_a_bad_merge_changes_nothing)
{
    OPEN(TINY_PLAIN, .n_sequences = 4);
    bough_branch root = prompt(3), other = prompt(4), empty = prompt(0), ended = fork_of(other);
    assert_ok(bough_branch_prune(tree, ended));
    uint64_t before = fingerprint(root);
    const struct {
        bough_branch second;
        float alpha;
        bough_status status;
        const char *words;
    } cases[] = {
        {root, 1, BOUGH_EINVAL, "at index 1: the destination"},
        {other, 1, BOUGH_EINVAL, "at index 0 and at index 1"},
        {empty, 1, BOUGH_ENOLOGITS, "at index 1"},
        {ended, 1, BOUGH_ESTALE, "at index 1"},
        {0, NAN, BOUGH_EINVAL, "alpha"},
        {0, -INFINITY, BOUGH_EINVAL, "alpha"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const bough_branch sources[] = {other, cases[i].second};
        assert_fails(bough_branch_merge_logits(tree, root, sources, 2, cases[i].alpha),
                     cases[i].status, cases[i].words);
    }
    assert_fails(bough_branch_merge_logits(tree, empty, &other, 1, 1), BOUGH_ENOLOGITS, "");
    assert_ok(bough_branch_merge_logits(tree, root, NULL, 0, 1));
    assert_true(fingerprint(root) == before);
}

TEST(d5_a_contrastive_loop_allocates_nothing)
{
    OPEN(TINY_PLAIN, .n_sequences = 2);
    const bough_branch pair[] = {prompt(9), prompt(2)};
    for (int step = 0; step < 20; step++) {
        if (step == 1) watch();
        assert_ok(bough_branch_merge_logits(tree, pair[0], &pair[1], 1, -0.5F));
        bough_token token = sample_of(pair[0]);
        assert_ok(bough_branch_accept(tree, pair[0], token));
        assert_ok(bough_tree_decode_each(tree, pair, (const bough_token[]){token, token}, 2));
    }
    assert_int_equal(watched.n_allocations, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(s6_logits_are_read_at_checked_indices),
        cmocka_unit_test(s6_an_overwrite_is_the_branchs_own_and_counts_as_raw),
        cmocka_unit_test(s6_a_drop_and_a_replay_keep_an_edit_and_a_capture_undoes_it),
        cmocka_unit_test(s6_a_bad_overwrite_changes_nothing),
        cmocka_unit_test(s6_a_merge_adds_alpha_times_the_sum),
        cmocka_unit_test(s6_a_merge_makes_no_nan_and_revives_no_token),
        cmocka_unit_test(s6_a_bad_merge_changes_nothing),
        cmocka_unit_test(d5_a_contrastive_loop_allocates_nothing),
    };
    return RUN(tests);
}
