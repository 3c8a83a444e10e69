/* D1 to D3, D5 and D10 to D12: decodes that succeed, and input that is refused before any work. */
#include "base/alloc.h"
#include "tree/rig.h"

#include <math.h>

TEST(d1_prefill_is_chunked_and_captures_logits)
{
    OPEN(TINY_PLAIN, .n_batch = 16, .n_microbatch = 5);
    bough_branch root = prompt(0);
    bough_token token;
    const float *logits;
    assert_fails(bough_branch_sample(tree, root, &token), BOUGH_ENOLOGITS, "no tokens yet");
    assert_ok(bough_branch_prefill(tree, root, words(0), 50, 0));
    assert_true(spy.n_passes == 4 && spy.most_tokens == 16 && spy.most_outputs == 1);
    expect_logits(logits_of(root), fresh_logits(words(0), 50, 0));

    assert_ok(bough_branch_prefill(tree, root, words(0) + 50, 2, BOUGH_DECODE_NO_LOGITS));
    assert_fails(bough_branch_sample(tree, root, &token), BOUGH_ENOLOGITS, "left out");
    assert_fails(bough_branch_get_logits(tree, root, &logits), BOUGH_ENOLOGITS, "left out");
    assert_ok(bough_branch_decode(tree, root, words(0)[52]));
    expect_logits(logits_of(root), fresh_logits(words(0), 53, 0));
}

TEST(d2_many_branches_take_as_few_passes_as_fit)
{
    enum { N = 40 };
    OPEN(TINY_PLAIN, .n_sequences = N, .n_batch = N);
    bough_branch branches[N] = {prompt(7)};
    spy.n_copies = 0;
    assert_ok(bough_branch_fork_many(tree, branches[0], 0, N - 1, branches + 1));
    assert_ok(bough_tree_decode_each(tree, branches, words(1), N));
    assert_true(spy.n_passes == 2 && spy.n_copies == N - 1);
    for (size_t i = 0; i < N; i++) expect_fresh(branches[i]);

    const size_t lengths[] = {25, 0, 30, 1, 24};
    bough_run runs[COUNT_OF(lengths)];
    for (size_t i = 0; i < COUNT_OF(runs); i++)
        runs[i] = (bough_run){branches[i], words((int)i), .n_tokens = lengths[i]};
    assert_ok(bough_tree_decode(tree, runs, COUNT_OF(runs)));
    assert_true(spy.n_passes == 4 && spy.n_copies == N - 1);
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        assert_int_equal(info_of(branches[i]).position, 8 + lengths[i]);
        expect_fresh(branches[i]);
    }
}

TEST(d3_a_repeat_or_a_bad_run_is_refused_before_any_work)
{
    OPEN(TINY_PLAIN, .n_sequences = 4);
    bough_branch a = prompt(3), b = fork_of(a), twice[] = {0, a, b, 0, a};
    uint64_t before = fingerprint(a);
    bough_token picked[5];
    const char *both = "index 1 and at index 4";
    assert_fails(bough_tree_decode_each(tree, twice, words(1), 5), BOUGH_EINVAL, both);
    assert_fails(bough_tree_generate(tree, twice, 5, picked), BOUGH_EINVAL, both);

    bough_run runs[] = {{a, words(1), .n_tokens = 2}, {b, (bough_token[]){1, 128}, .n_tokens = 2}};
    assert_fails(bough_tree_decode(tree, runs, 2), BOUGH_EINVAL,
                 "at index 1: token 128 is not in the vocabulary of 128 (place 1");
    runs[1].tokens = NULL;
    assert_fails(bough_tree_decode(tree, runs, 2), BOUGH_EINVAL, "NULL tokens");
    runs[1] = (bough_run){b, words(1), .n_tokens = SIZE_MAX};
    assert_fails(bough_tree_decode(tree, runs, 2), BOUGH_ECONTEXT, "at index 1");
    runs[1] = (bough_run){b, words(1), 1, .flags = 4};
    assert_fails(bough_tree_decode(tree, runs, 2), BOUGH_EINVAL, "flags");
    assert_fails(bough_branch_decode(tree, a, BOUGH_NO_TOKEN), BOUGH_EINVAL, "token -1");
    assert_int_equal(spy.n_passes, 1);
    assert_int_equal(fingerprint(a), before);

    /* Handle 0 and empty runs are not repeats. */
    assert_ok(bough_tree_decode_each(tree, twice, (bough_token[]){-1, 5, 6, -1}, 4));
    runs[1] = (bough_run){.branch = a};
    assert_ok(bough_tree_decode(tree, runs, 2));
    assert_ok(bough_tree_decode(tree, NULL, 0));
    assert_true(info_of(a).position == 6 && info_of(b).position == 4);
}

static bool count(size_t n_bytes, void *user)
{
    (void)n_bytes;
    ++*(int *)user;
    return true;
}

/* Steps by each route in turn. Returns the allocations after the first round. */
static int allocations_in_a_loop(int32_t n_batch)
{
    enum { N = 8 };
    OPEN(TINY_PLAIN, .n_sequences = N, .n_batch = n_batch);
    bough_branch branches[N] = {prompt(8)};
    bough_sampling sampling = seeded(1);
    sampling.repeat_penalty = 1.2F;
    assert_ok(bough_branch_set_sampling(tree, branches[0], &sampling));
    assert_ok(bough_branch_fork_many(tree, branches[0], 0, N - 1, branches + 1));

    int n_allocations = 0;
    for (int round = 0; pressure().n_cells_free > 0; round++) {
        if (round == 1) mem_set_hook(count, &n_allocations);
        bough_token tokens[N];
        assert_ok(bough_tree_generate(tree, branches, N, tokens));
        assert_ok(bough_tree_flush(tree, branches, N));
        for (int accepting = 0; accepting < 2; accepting++) {
            for (size_t i = 0; i < N; i++) {
                assert_ok(bough_branch_set_sampling(tree, branches[i], &sampling));
                assert_ok(bough_branch_sample(tree, branches[i], &tokens[i]));
                if (accepting) assert_ok(bough_branch_accept(tree, branches[i], tokens[i]));
            }
            assert_ok(bough_tree_decode_each(tree, branches, tokens, N));
        }
    }
    mem_set_hook(NULL, NULL);
    return n_allocations;
}

TEST(d5_a_steady_loop_allocates_nothing_until_the_cache_is_full)
{
    assert_int_equal(allocations_in_a_loop(512), 0);
    assert_int_equal(allocations_in_a_loop(3), 0);
}

TEST(d10_only_the_owner_captures_the_last_logits)
{
    OPEN(TINY_PLAIN, .n_sequences = 4);
    bough_branch earlier = prompt(3), pair[] = {fork_of(earlier), fork_of(earlier)};
    assert_ok(bough_tree_decode_each(tree, pair, words(1), 2));
    for (size_t i = 0; i < 2; i++) {
        assert_ok(bough_branch_drop_logits(tree, pair[i]));
        assert_true(info_of(pair[i]).logits_dropped);
        assert_ok(bough_branch_capture_logits(tree, pair[i]));
        expect_fresh(pair[i]);
    }
    assert_int_equal(spy.n_passes, 2);
    assert_fails(bough_branch_capture_logits(tree, earlier), BOUGH_ENOLOGITS, "last pass");
    assert_fails(bough_branch_capture_logits(tree, fork_of(pair[0])), BOUGH_ENOLOGITS, "last pass");
    assert_ok(bough_branch_accept(tree, pair[0], 1));
    assert_fails(bough_branch_capture_logits(tree, pair[0]), BOUGH_ENOLOGITS, "last pass");

    /* A pass that failed has overwritten them too. */
    spy.abort_in_pass = 3;
    assert_fails(bough_branch_decode(tree, earlier, 1), BOUGH_EABORTED, "");
    assert_fails(bough_branch_capture_logits(tree, pair[1]), BOUGH_ENOLOGITS, "last pass");
    assert_ok(bough_branch_prefill(tree, earlier, words(1), 1, BOUGH_DECODE_NO_LOGITS));
    assert_fails(bough_branch_capture_logits(tree, earlier), BOUGH_ENOLOGITS, "last pass");
}

static void expect_scores(bough_branch branch, const float *logprobs, size_t n_scored)
{
    const bough_token *tokens;
    size_t n;
    assert_ok(bough_branch_get_tokens(tree, branch, 0, &tokens, &n));
    for (size_t i = n - n_scored; i < n; i++, logprobs++) {
        double expected = logprob_in(fresh_logits(tokens, i, 0), tokens[i]);
        CHECK(fabs(*logprobs - expected) < TOLERANCE, "token %zu scores %g, not %g", i, *logprobs,
              expected);
    }
}

TEST(d11_given_text_is_scored_for_many_branches)
{
    enum { LONG = 70, SHORT = 5 };
    const enum tiny_kind kinds[] = {TINY_PLAIN, TINY_HYBRID}; /* which reorders its outputs */
    for (size_t k = 0; k < COUNT_OF(kinds); k++) {
        OPEN(kinds[k], .n_sequences = 5);
        bough_branch root = prompt(4), pending = fork_of(root), empty = prompt(0);
        assert_ok(bough_branch_accept(tree, pending, words(3)[0]));
        float scores[4][LONG];
        bough_run runs[] = {
            {root, words(1), LONG, 0, scores[0]},
            {fork_of(root), words(2), SHORT, BOUGH_DECODE_NO_LOGITS, scores[1]},
            {pending, words(3), SHORT, 0, scores[2]},
            {empty, words(4), SHORT, 0, scores[3]},
        };
        assert_ok(bough_tree_decode(tree, runs, COUNT_OF(runs)));
        assert_true(spy.most_outputs == 32 && spy.n_passes == 1 + 3);

        for (size_t i = 0; i < 3; i++) expect_scores(runs[i].branch, scores[i], runs[i].n_tokens);
        assert_true(isnan(scores[3][0]));
        expect_scores(empty, scores[3] + 1, SHORT - 1);
        expect_fresh(root);
        assert_false(info_of(runs[1].branch).has_logits);
        assert_int_equal(metrics_of(root).n_scored, 0);
    }
}

TEST(d11_dropped_logits_come_back_in_one_pass_to_score_first_tokens)
{
    OPEN(TINY_PLAIN, .n_sequences = 4);
    float scores[3][2];
    bough_run runs[3];
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        runs[i] = (bough_run){prompt(3 + i), words(1), 2, 0, scores[i]};
        assert_ok(bough_branch_drop_logits(tree, runs[i].branch));
    }
    int n_passes = spy.n_passes;
    assert_ok(bough_tree_decode(tree, runs, COUNT_OF(runs)));
    assert_int_equal(spy.n_passes, n_passes + 2);
    for (size_t i = 0; i < COUNT_OF(runs); i++) expect_scores(runs[i].branch, scores[i], 2);
}

TEST(d12_accepted_tokens_are_pending_until_decoded)
{
    OPEN(TINY_PLAIN, .n_sequences = 4);
    bough_branch root = prompt(5);
    const bough_token *next = words(0) + 5;
    for (size_t i = 0; i < 3; i++) assert_ok(bough_branch_accept(tree, root, next[i]));
    assert_true(spy.n_passes == 1 && pressure().n_cells_used == 5);
    assert_true(info_of(root).position == 5 && info_of(root).n_pending == 3);
    assert_int_equal(metrics_of(root).n_scored, 1);

    bough_token token, wrong[] = {next[0], next[1], next[2] ^ 1};
    assert_fails(bough_branch_sample(tree, root, &token), BOUGH_ENOLOGITS, "decoded first");
    assert_fails(bough_branch_prefill(tree, root, wrong, 3, 0), BOUGH_EPENDING, "accepted token");

    bough_branch in_parts = fork_of(root), with_more = fork_of(root);
    assert_ok(bough_branch_decode(tree, in_parts, next[0]));
    assert_true(info_of(in_parts).n_pending == 2 && !info_of(in_parts).has_logits);
    assert_ok(bough_branch_prefill(tree, with_more, next, 6, 0));
    assert_int_equal(info_of(root).n_pending, 3);
    assert_ok(bough_tree_flush(tree, (bough_branch[]){root, 0, in_parts, with_more}, 4));

    assert_int_equal(pressure().n_cells_used, 5 + 3 + 3 + 6);
    expect_logits(logits_of(root), fresh_logits(words(0), 8, 0));
    expect_logits(logits_of(in_parts), fresh_logits(words(0), 8, 0));
    expect_logits(logits_of(with_more), fresh_logits(words(0), 11, 0));
}

TEST(d12_generate_is_sample_accept_and_decode)
{
    enum { K = 12 };
    OPEN(TINY_PLAIN, .n_sequences = 4);
    bough_branch root = prompt(5), by_hand = fork_of(root), batch[] = {0, fork_of(root)};
    bough_token got[K][2];
    for (size_t i = 0; i < K; i++) assert_ok(bough_tree_generate(tree, batch, 2, got[i]));
    assert_int_equal(spy.n_passes, 1 + K - 1);

    for (size_t i = 0; i < K; i++) {
        bough_token token;
        assert_ok(bough_branch_sample(tree, by_hand, &token));
        assert_true(got[i][0] == BOUGH_NO_TOKEN && got[i][1] == token);
        assert_ok(bough_branch_accept(tree, by_hand, token));
        assert_ok(bough_branch_decode(tree, by_hand, token));
    }
    bough_metrics ours = metrics_of(batch[1]), theirs = metrics_of(by_hand);
    assert_true(fabs(ours.logprob - theirs.logprob) < TOLERANCE);
    assert_true(fabs(ours.last_probability - theirs.last_probability) < 1e-3);

    /* One branch that can't go on stops the call before the others are decoded. */
    batch[0] = prompt(0);
    uint64_t before = fingerprint(batch[1]);
    assert_fails(bough_tree_generate(tree, batch, 2, got[0]), BOUGH_ENOLOGITS, "at index 0");
    assert_int_equal(fingerprint(batch[1]), before);
}

/* The layout in which llama.cpp, given several micro-batches at once, loses cells that the first
 * still needs: free cells for the first, then shared ones, then the branch's own for the second. */
static void check_run_over_reused_cells(enum tiny_kind kind, size_t n_first, size_t n_beside)
{
    enum { MICROBATCH = 16, N_SHARED = 2, N_BEFORE = N_SHARED + 4 };
    OPEN(kind, .n_microbatch = MICROBATCH);
    bough_branch filler = prompt(n_first + n_beside), parent = prompt(N_SHARED);
    bough_branch branch = fork_of(parent), beside = fork_of(parent);
    const bough_token *tokens = words(0);
    assert_ok(bough_branch_prefill(tree, branch, tokens + N_SHARED, N_BEFORE - N_SHARED, 0));
    assert_ok(bough_branch_prune(tree, filler));

    /* Attention moves the hybrid's logits little, but so does rounding. */
    double tolerance = kind == TINY_SLIDING ? TOLERANCE : 5e-4;
    float logprobs[MICROBATCH + 2];
    const bough_run runs[] = {{branch, tokens + N_BEFORE, n_first + 2, 0, logprobs},
                              {beside, words(1), .n_tokens = n_beside}};
    assert_ok(bough_tree_decode(tree, runs, COUNT_OF(runs)));
    for (size_t i = 0; i < runs[0].n_tokens; i++) {
        double fresh = logprob_in(fresh_logits(tokens, N_BEFORE + i, 0), tokens[N_BEFORE + i]);
        CHECK(fabs(logprobs[i] - fresh) < tolerance, "token %zu: %g for %g", i, logprobs[i], fresh);
    }
}

TEST(d2_a_window_keeps_its_cells_across_microbatches)
{
    check_run_over_reused_cells(TINY_SLIDING, 16, 0);
    check_run_over_reused_cells(TINY_HYBRID_SLIDING, 16, 0);
    /* Recurrent memory splits unequal runs, however short. */
    check_run_over_reused_cells(TINY_HYBRID_SLIDING, 5, 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(d1_prefill_is_chunked_and_captures_logits),
        cmocka_unit_test(d2_many_branches_take_as_few_passes_as_fit),
        cmocka_unit_test(d2_a_window_keeps_its_cells_across_microbatches),
        cmocka_unit_test(d3_a_repeat_or_a_bad_run_is_refused_before_any_work),
        cmocka_unit_test(d5_a_steady_loop_allocates_nothing_until_the_cache_is_full),
        cmocka_unit_test(d10_only_the_owner_captures_the_last_logits),
        cmocka_unit_test(d11_given_text_is_scored_for_many_branches),
        cmocka_unit_test(d11_dropped_logits_come_back_in_one_pass_to_score_first_tokens),
        cmocka_unit_test(d12_accepted_tokens_are_pending_until_decoded),
        cmocka_unit_test(d12_generate_is_sample_accept_and_decode),
    };
    return RUN(tests);
}
