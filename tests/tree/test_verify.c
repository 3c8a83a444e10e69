/* Generating with guesses, against a fork that generates without. */
#include "tree/rig.h"

#include <math.h>
#include <string.h>

enum { N_PLAIN = 40 };

/* A branch with one token pending, and in `plain` what it goes on to generate. */
static bough_branch started(bough_sampling sampling, bough_token plain[N_PLAIN])
{
    bough_branch root = prompt(10);
    assert_ok(bough_branch_set_sampling(tree, root, &sampling));
    generate(root, 1, NULL);
    bough_branch other = fork_of(root);
    generate(other, N_PLAIN, plain);
    assert_ok(bough_branch_prune(tree, other));
    return root;
}

static bough_guess verify(bough_branch branch, const bough_token *tokens, size_t n)
{
    bough_guess guess = {branch, tokens, .n_tokens = n};
    assert_ok(bough_tree_verify(tree, &guess, 1));
    return guess;
}

static void expect_tokens(bough_branch branch, const bough_token *expected, size_t n)
{
    const bough_token *tokens;
    size_t n_tokens;
    assert_ok(bough_branch_get_tokens(tree, branch, 11, &tokens, &n_tokens));
    assert_int_equal(n_tokens, n);
    assert_memory_equal(tokens, expected, n * sizeof *tokens);
}

static void expect_sound(bough_branch branch)
{
    assert_ok(bough_tree_flush(tree, &branch, 1));
    expect_fresh(branch);
    expect_free_cells_usable();
}

TEST(right_guesses_are_kept_and_the_rest_taken_back)
{
    for (enum tiny_kind kind = TINY_PLAIN; kind <= TINY_SLIDING; kind++) {
        OPEN(kind, .n_cells = 256);
        bough_sampling sampling = seeded(3);
        sampling.repeat_penalty = 1.4F;
        bough_token plain[N_PLAIN], guesses[12];
        bough_branch branch = started(sampling, plain);
        size_t at = 0;
        for (size_t n_right = 0; n_right <= 6; at += ++n_right) {
            memcpy(guesses, plain + at, sizeof guesses);
            guesses[n_right] = (guesses[n_right] + 1) % TINY_VOCAB;
            int n_passes = spy.n_passes;
            bough_guess guess = verify(branch, guesses, n_right < 6 ? 12 : 6);
            assert_int_equal(spy.n_passes, n_passes + 1);
            assert_int_equal(guess.n_accepted, n_right + 1);
            expect_tokens(branch, plain, at + n_right + 1);
            assert_int_equal(info_of(branch).n_pending, 1);
            assert_int_equal(pressure().n_cells_used, 11 + at + n_right);
        }
        assert_int_equal(metrics_of(branch).n_scored, 1 + at);
        expect_sound(branch);
    }
}

TEST(kept_guesses_are_scored_as_if_generated)
{
    OPEN(TINY_PLAIN, .n_cells = 256);
    bough_token plain[N_PLAIN];
    bough_branch branch = started(seeded(5), plain), other = fork_of(branch);
    generate(other, 9, NULL);
    verify(branch, plain, 8);
    bough_metrics got = metrics_of(branch), expected = metrics_of(other);
    assert_true(fabs(got.logprob - expected.logprob) < 9 * TOLERANCE);
    assert_true(fabs(log(got.filtered_perplexity / expected.filtered_perplexity)) < 0.1);
}

/* The forks share a sequence until the pass, and one has nothing to decode. */
TEST(branches_verify_together_in_one_pass)
{
    OPEN(TINY_PLAIN, .n_cells = 256);
    bough_token plain[N_PLAIN], wrong[] = {0, 0, 0};
    bough_branch root = started(seeded(7), plain), ready = fork_of(root);
    wrong[0] = (plain[0] + 1) % TINY_VOCAB;
    assert_ok(bough_tree_flush(tree, &ready, 1));
    bough_guess guesses[] = {
        {root, plain, .n_tokens = 5},         {0, plain, .n_tokens = 5},
        {ready, plain, .n_tokens = 5},        {fork_of(root), wrong, .n_tokens = 3},
        {fork_of(root), NULL, .n_tokens = 0},
    };
    int n_passes = spy.n_passes;
    assert_ok(bough_tree_verify(tree, guesses, COUNT_OF(guesses)));
    assert_int_equal(spy.n_passes, n_passes + 1);
    static const size_t CHECKED[] = {5, 0, 0, 3, 0}, ACCEPTED[] = {6, 0, 1, 1, 1};
    for (size_t i = 0; i < COUNT_OF(guesses); i++) {
        assert_int_equal(guesses[i].n_checked, CHECKED[i]);
        assert_int_equal(guesses[i].n_accepted, ACCEPTED[i]);
        if (!guesses[i].branch) continue;
        expect_tokens(guesses[i].branch, plain, ACCEPTED[i]);
        expect_sound(guesses[i].branch);
    }
}

TEST(guesses_give_way_to_the_pass_the_cache_and_the_memory)
{
    bough_token plain[N_PLAIN];
    OPEN(TINY_PLAIN, .n_cells = 256, .n_microbatch = 16);
    bough_branch root = started(seeded(1), plain);
    bough_guess pair[] = {{root, plain, .n_tokens = 30}, {fork_of(root), plain, .n_tokens = 4}};
    assert_ok(bough_tree_verify(tree, pair, 2));
    assert_true(pair[0].n_checked == 10 && pair[1].n_checked == 4);

    OPEN(TINY_PLAIN, .n_cells = 256);
    root = started(seeded(1), plain);
    prompt(243);
    assert_int_equal(verify(root, plain, 30).n_checked, 2);
    expect_tokens(root, plain, 3);

    OPEN(TINY_PLAIN, .n_cells = 1024);
    root = prompt(TINY_CONTEXT - 3);
    generate(root, 1, NULL);
    assert_int_equal(verify(root, plain, 30).n_checked, 2);

    for (enum tiny_kind kind = TINY_RECURRENT; kind < N_TINY_KINDS; kind++) {
        OPEN(kind, .n_cells = 256);
        root = started(seeded(1), plain);
        assert_int_equal(verify(root, plain, 30).n_checked, 0);
        expect_tokens(root, plain, 1);
    }
}

/* Guesses longer than the window, in a cache so small that its cells are used again. */
TEST(a_sliding_window_survives_wrong_guesses)
{
    OPEN(TINY_SLIDING, .n_cells = 256);
    bough_branch branch = prompt(5);
    generate(branch, 1, NULL);
    for (int i = 0; i < 200; i++) verify(branch, words(i % 4), 3 * TINY_WINDOW);
    assert_false(info_of(branch).poisoned);
    expect_sound(branch);
}

TEST(the_grammar_and_the_end_token_stop_guesses)
{
    OPEN_WITH_TEXT(TINY_PLAIN, .n_cells = 256);
    bough_branch branch = prompt_under("root ::= \"#$%&\"");
    generate(branch, 1, NULL);
    const bough_token illegal[] = {token_for("$"), token_for("&"), token_for("&")};
    assert_int_equal(verify(branch, illegal, 3).n_accepted, 2);
    const bough_token ends[] = {token_for("&"), token_for(END), token_for(END)};
    bough_branch stuck = fork_of(branch);
    assert_int_equal(verify(branch, ends, 3).n_accepted, 2);
    assert_string_equal(text_from(branch, 1), "#$%&" END);

    bough_sampling sampling = seeded(1);
    sampling.ignore_end = true;
    assert_ok(bough_branch_set_sampling(tree, stuck, &sampling));
    bough_guess guess = {stuck, ends, .n_tokens = 3};
    assert_fails(bough_tree_verify(tree, &guess, 1), BOUGH_ENOTOKEN, "at index 0");
    assert_int_equal(guess.n_accepted, 1);
    assert_string_equal(text_from(stuck, 1), "#$%&");
    expect_sound(stuck);
}

TEST(a_failure_changes_nothing)
{
    OPEN(TINY_PLAIN, .n_cells = 256);
    bough_token plain[N_PLAIN];
    bough_branch branch = started(seeded(2), plain);
    uint64_t before = fingerprint(branch);
    bough_guess guess = {branch, (const bough_token[]){1, TINY_VOCAB}, .n_tokens = 2};
    assert_fails(bough_tree_verify(tree, &guess, 1), BOUGH_EINVAL, "at index 0: token 128");
    guess = (bough_guess){branch, plain, .n_tokens = 6};
    spy.fail_pass = spy.n_passes + 1;
    assert_fails(bough_tree_verify(tree, &guess, 1), BOUGH_EENGINE, "failed");
    assert_true(fingerprint(branch) == before && guess.n_accepted == 0);
    assert_int_equal(verify(branch, plain, 6).n_accepted, 7);
    expect_sound(branch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(right_guesses_are_kept_and_the_rest_taken_back),
        cmocka_unit_test(kept_guesses_are_scored_as_if_generated),
        cmocka_unit_test(branches_verify_together_in_one_pass),
        cmocka_unit_test(guesses_give_way_to_the_pass_the_cache_and_the_memory),
        cmocka_unit_test(a_sliding_window_survives_wrong_guesses),
        cmocka_unit_test(the_grammar_and_the_end_token_stop_guesses),
        cmocka_unit_test(a_failure_changes_nothing),
    };
    return RUN(tests);
}
