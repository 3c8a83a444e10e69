/* The calls that let unrelated work follow in one tree. */
#include "rig.h"

#include <math.h>

static size_t cells_of(const bough_branch *branches, size_t n)
{
    size_t n_cells;
    assert_ok(bough_tree_count_cells(tree, branches, n, &n_cells));
    return n_cells;
}

TEST(forgotten_accepts_are_as_if_prefilled_even_after_a_rewind)
{
    OPEN_WITH_TEXT(TINY_PLAIN, .n_cells = 256);
    bough_branch branch = prompt_under("root ::= [0-9]+");
    bough_tracker *tracker;
    assert_ok(bough_tracker_create(&(bough_tracker_options){sizeof(bough_tracker_options),
                                                            (const char *[]){"7"}, .n_stops = 1},
                                   &tracker));
    assert_ok(bough_branch_set_tracker(tree, branch, tracker));
    bough_tracker_free(tracker);
    ACCEPT(branch, "7", "7", "7");
    assert_fails(bough_branch_forget_accepts(tree, branch), BOUGH_EPENDING, "decoded first");
    assert_ok(bough_tree_flush(tree, &branch, 1));

    bough_branch child = fork_of(branch);
    assert_ok(bough_branch_rewind(tree, child, 2));
    assert_fails(bough_branch_forget_accepts(tree, branch), BOUGH_EINVAL, "up to index 1");
    assert_int_equal(metrics_of(branch).n_scored, 1);
    assert_ok(bough_branch_rewind(tree, child, 1)); /* the prompt may be shared */
    assert_ok(bough_branch_forget_accepts(tree, branch));

    bough_sampling sampling = seeded(1);
    sampling.presence_penalty = 1000;
    assert_ok(bough_branch_set_sampling(tree, branch, &sampling));
    BIAS(branch, {token_for("7"), 100});
    for (size_t n = 4; n >= 2; n--) {
        assert_ok(bough_branch_rewind(tree, branch, n));
        assert_int_equal(sample_of(branch), token_for("7"));
        assert_int_equal(metrics_of(branch).n_scored, 0);
        assert_false(info_of(branch).has_grammar || boundary_of(branch).has_tracker);
        expect_fresh(branch);
    }
}

/* Its nodes may be shared, so they cannot forget. */
TEST(a_prompt_keeps_the_grammar_that_it_was_read_under)
{
    OPEN_WITH_TEXT(TINY_PLAIN, .n_cells = 256);
    bough_branch branch = prompt_under("root ::= [0-9]+");
    read_on(branch, words(1), 2);
    ACCEPT(branch, "7");
    assert_ok(bough_tree_flush(tree, &branch, 1));
    assert_ok(bough_branch_forget_accepts(tree, branch));
    assert_ok(bough_branch_rewind(tree, branch, 3));
    assert_false(info_of(branch).has_grammar);
    assert_ok(bough_branch_rewind(tree, branch, 2));
    assert_true(info_of(branch).has_grammar);
}

TEST(cells_count_once_whether_parked_or_not)
{
    OPEN(TINY_PLAIN, .n_sequences = 1);
    bough_branch root = prompt(10), a = fork_of(root), b = fork_of(root), other = prompt(7);
    read_on(a, words(1), 3);
    read_on(b, words(2), 5);
    generate(b, 1, NULL); /* a pending token has no cell */
    assert_int_equal(cells_of((bough_branch[]){a, 0, b, a, root}, 5), 10 + 3 + 5);
    assert_int_equal(cells_of((bough_branch[]){other, a}, 2), 7 + 10 + 3);
    assert_int_equal(cells_of(NULL, 0), 0);
    assert_ok(bough_branch_prune(tree, b));
    assert_fails(bough_tree_count_cells(tree, (bough_branch[]){a, b}, 2, &(size_t){0}),
                 BOUGH_ESTALE, "index 1");
    assert_int_equal(cells_of(&a, 1), 13);
}

TEST(parking_everything_empties_the_cache_and_loses_nothing)
{
    for (enum tiny_kind kind = 0; kind < N_TINY_KINDS; kind++) {
        OPEN(kind, .n_sequences = 4);
        bough_branch root = prompt(20), child = fork_of(root);
        read_on(child, words(1), 5);
        assert_ok(bough_tree_park(tree));
        assert_int_equal(pressure().n_cells_used + pressure().n_sequences_used, 0);
        expect_engine_agrees();
        read_on(root, words(2), 1);
        read_on(child, words(2), 1);
        expect_fresh(root);
        expect_fresh(child);
        assert_int_equal(pressure().n_replayed, 0);
    }
    OPEN(TINY_PLAIN, .max_parked_bytes = 1000);
    prompt(20);
    assert_fails(bough_tree_park(tree), BOUGH_ELIMIT, "the limit is 1000");
    assert_int_equal(pressure().n_cells_used, 20);
}

/* Two rows of logits to a pass, so the scores come from many. */
TEST(scores_and_alternatives_are_those_of_stock_logits)
{
    enum { N = 9, N_TOP = TINY_VOCAB + 1 };
    OPEN(TINY_PLAIN, .n_sequences = 2);
    bough_branch branch = prompt(0);
    float logprobs[N];
    static bough_choice top[N][N_TOP];
    assert_ok(bough_branch_score(tree, branch, words(0), 4, logprobs, top[0], N_TOP));
    assert_ok(bough_branch_drop_logits(tree, branch));
    assert_ok(bough_branch_score(tree, branch, words(0) + 4, N - 4, logprobs + 4, top[4], N_TOP));
    CHECK(isnan(logprobs[0]) && top[0][0].token == BOUGH_NO_TOKEN, "nothing is before the first");
    for (size_t i = 1; i < N; i++) {
        const float *logits = fresh_logits(words(0), i, 0);
        CHECK(fabs(logprobs[i] - logprob_in(logits, words(0)[i])) < TOLERANCE, "token %zu", i);
        for (size_t k = 0; k < TINY_VOCAB; k++) {
            const bough_choice *at = &top[i][k];
            CHECK(fabs(at->logprob - logprob_in(logits, at->token)) < TOLERANCE, "rank %zu", k);
            CHECK(at->logprob >= at[1].logprob && at->token != at[1].token, "rank %zu", k);
        }
        assert_int_equal(top[i][TINY_VOCAB].token, BOUGH_NO_TOKEN);
    }
    expect_fresh(branch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(forgotten_accepts_are_as_if_prefilled_even_after_a_rewind),
        cmocka_unit_test(a_prompt_keeps_the_grammar_that_it_was_read_under),
        cmocka_unit_test(cells_count_once_whether_parked_or_not),
        cmocka_unit_test(parking_everything_empties_the_cache_and_loses_nothing),
        cmocka_unit_test(scores_and_alternatives_are_those_of_stock_logits),
    };
    return RUN(tests);
}
