/* T9: more branches than sequences, and more tokens than cells. */
#include "tree/rig.h"

#include <math.h>
#include <string.h>

TEST(b23_a_reused_sequence_remembers_nothing)
{
    for (enum tiny_kind kind = 0; kind < N_TINY_KINDS; kind++) {
        OPEN(kind, .n_cells = 256, .n_sequences = 1);
        assert_ok(bough_branch_prune(tree, prompt(20)));
        bough_branch second = prompt(0);
        read_on(second, words(1), 7);
        expect_fresh(second);
    }
}

TEST(b24_forks_are_not_bound_by_the_sequences)
{
    enum { N = 12 };
    for (enum tiny_kind kind = 0; kind < N_TINY_KINDS; kind++) {
        OPEN(kind, .n_cells = 256, .n_sequences = 4);
        bough_branch root = prompt(10), kids[N];
        for (int i = 0; i < 200; i++) {
            bough_branch child = fork_of(root);
            if (i % 4 == 0) read_on(child, words(1) + i, 1);
            assert_ok(bough_branch_prune(tree, child));
        }
        assert_int_equal(pressure().n_cells_used, 10);

        assert_ok(bough_branch_fork_many(tree, root, 0, N, kids));
        for (int step = 0; step < 3; step++)
            for (int i = 0; i < N; i++) read_on(kids[i], words(i + 1) + step, 1);
        for (int i = 0; i < N; i++) expect_fresh(kids[i]);
        /* Those that came back share the prompt again, and nothing was decoded twice. */
        assert_true(pressure().n_cells_used == 10 + 4 * 3 && pressure().n_replayed == 0);
        assert_true(!info_of(kids[0]).resident && info_of(kids[N - 1]).resident);
        expect_engine_agrees();
    }
}

TEST(b25_siblings_outlive_each_other_and_their_parent)
{
    for (enum tiny_kind kind = 0; kind < N_TINY_KINDS; kind++) {
        OPEN(kind, .n_cells = 256);
        bough_branch parent = prompt(20), pair[] = {fork_of(parent), fork_of(parent)};
        assert_int_equal(pressure().n_cells_used, 20);
        for (size_t step = 0; step < 6; step++)
            assert_ok(bough_tree_decode_each(tree, pair, words(1) + 2 * step, 2));
        expect_fresh(pair[0]);
        expect_fresh(pair[1]);
        assert_fails(bough_branch_prune(tree, parent), BOUGH_ECHILDREN, "");
        assert_ok(bough_branch_prune(tree, pair[0]));
        read_on(pair[1], words(2), 1);
        expect_fresh(pair[1]);
        assert_ok(bough_branch_keep_only(tree, pair[1]));
        read_on(pair[1], words(3), 1);
        expect_fresh(pair[1]);
        assert_int_equal(pressure().n_cells_used, 28);
    }
}

/* The logits of a step after 100 tokens, with or without a spell in host memory before it. */
static void step_after(enum tiny_kind kind, bough_cache_type type, bool parked, float *logits)
{
    OPEN(kind, .n_cells = 256, .n_sequences = 1, .cache_type = type);
    bough_branch root = prompt(100);
    if (parked) assert_ok(bough_branch_prune(tree, prompt(200)));
    assert_true(info_of(root).resident != parked);
    read_on(root, words(1), 1);
    memcpy(logits, logits_of(root), TINY_VOCAB * sizeof *logits);
    assert_true(pressure().n_replayed == 0 && pressure().n_parked_bytes == 0);
}

TEST(t9_cells_and_states_come_back_bit_for_bit)
{
    for (enum tiny_kind kind = 0; kind < N_TINY_KINDS; kind++)
        for (bough_cache_type type = BOUGH_CACHE_F16; type <= BOUGH_CACHE_Q4_0; type++) {
            float stayed[TINY_VOCAB], returned[TINY_VOCAB];
            step_after(kind, type, false, stayed);
            step_after(kind, type, true, returned);
            assert_memory_equal(stayed, returned, sizeof stayed);
        }
}

TEST(t9_a_call_runs_in_as_few_waves_as_the_sequences_allow)
{
    enum { N = 50, N_SEQUENCES = 8, N_STEPS = 5 };
    for (enum tiny_kind kind = 0; kind < N_TINY_KINDS; kind++) {
        OPEN(kind, .n_cells = 256, .n_sequences = N_SEQUENCES);
        bough_branch kids[N];
        bough_token tokens[N];
        assert_ok(bough_branch_fork_many(tree, prompt(12), 0, N, kids));
        for (int step = 0; step <= N_STEPS; step++) {
            assert_ok(bough_tree_generate(tree, kids, N, tokens));
            for (size_t i = 0; i < N; i++) {
                const bough_token *last;
                assert_ok(
                    bough_branch_get_tokens(tree, kids[i], 12 + (size_t)step, &last, &(size_t){0}));
                assert_int_equal(*last, tokens[i]);
            }
        }
        assert_int_equal(spy.n_passes, 1 + N_STEPS * DIV_UP(N, N_SEQUENCES));
        /* Those in the cache go first, so they are not parked and brought back within one call. */
        bool was_resident[N];
        for (size_t i = 0; i < N; i++) was_resident[i] = info_of(kids[i]).resident;
        assert_ok(bough_tree_flush(tree, kids, N));
        for (size_t i = 0; i < N; i++) assert_false(was_resident[i] && info_of(kids[i]).resident);
        for (size_t i = 0; i < N && kind != TINY_EXPERTS; i += 7) expect_fresh(kids[i]);
        assert_int_equal(pressure().n_replayed, 0);
    }
}

TEST(t9_waves_shrink_to_fit_the_cells)
{
    enum { N = 5, LENGTH = 100 };
    OPEN(TINY_PLAIN, .n_cells = 256, .n_sequences = N - 1);
    bough_branch root = prompt(40);
    bough_run runs[N];
    for (int i = 0; i < N; i++)
        runs[i] = (bough_run){fork_of(root), words(i + 1), .n_tokens = LENGTH};
    uint64_t before = fingerprint(runs[0].branch);
    assert_fails(bough_tree_decode(tree, runs, N - 1), BOUGH_EFULL, "needs 400 cells");
    runs[N - 1].n_tokens = 217;
    assert_fails(bough_tree_decode(tree, runs, N), BOUGH_EFULL, "at index 4");
    assert_true(fingerprint(runs[0].branch) == before && spy.n_passes == 1);

    runs[N - 1].n_tokens = LENGTH;
    assert_ok(bough_tree_decode(tree, runs, N));
    assert_int_equal(spy.n_passes, 1 + 3);
    for (int i = 0; i < N; i++) expect_fresh(runs[i].branch);
}

TEST(t9_the_longest_idle_give_up_their_cells_unless_the_caller_keeps_them)
{
    for (int keep = 0; keep < 2; keep++) {
        OPEN(TINY_PLAIN, .n_cells = 256, .keep_cells = keep);
        bough_branch roots[] = {prompt(80), prompt(80), prompt(80)}, late = prompt(0);
        read_on(roots[0], words(1), 1);
        bough_status status = bough_branch_prefill(tree, late, words(2), 60, 0);
        assert_fails(status, keep ? BOUGH_EFULL : BOUGH_OK, keep ? "60 cells, and 15 of 256" : "");
        assert_true(info_of(roots[0]).resident && info_of(roots[2]).resident);
        assert_true(info_of(roots[1]).resident == keep);
        assert_true((pressure().n_parked_bytes == 0) == keep);
        read_on(roots[1], words(1), 1);
        expect_fresh(roots[1]);
    }
}

TEST(t9_beyond_the_limit_the_oldest_ends_are_dropped_and_replayed)
{
    enum { CELL_BYTES = 2 * 2 * TINY_WIDTH * 2 }; /* layers, keys and values, F16 */
    OPEN(TINY_PLAIN, .n_cells = 256, .n_sequences = 1, .max_parked_bytes = 50 * (size_t)CELL_BYTES);
    bough_branch first = prompt(30), child = fork_of(first), second = prompt(30), third = prompt(1);
    assert_int_equal(pressure().n_parked_bytes, 50 * CELL_BYTES);
    assert_ok(bough_branch_prune(tree, third));
    read_on(second, words(1), 1);
    assert_int_equal(pressure().n_replayed, 0);
    assert_ok(bough_branch_prune(tree, second));
    read_on(first, words(1), 1);
    read_on(child, words(2), 1);
    assert_int_equal(pressure().n_replayed, 10); /* once, for both */
    expect_fresh(first);
    expect_fresh(child);
}

TEST(t9_idle_logits_are_dropped_and_computed_again_but_edited_ones_stay)
{
    enum { N = 10, ROW_BYTES = TINY_VOCAB * sizeof(float) };
    const float edited[TINY_VOCAB] = {[5] = 100};
    OPEN(TINY_PLAIN, .n_cells = 256, .n_sequences = 2, .max_logits_bytes = ROW_BYTES);
    bough_branch root = prompt(6), kids[N];
    assert_ok(bough_branch_fork_many(tree, root, 0, N, kids));
    assert_ok(bough_tree_decode_each(tree, kids, words(1), N));
    for (size_t i = 0; i < N; i++) assert_false(info_of(kids[i]).logits_dropped);
    assert_ok(bough_branch_set_logits(tree, kids[0], edited, TINY_VOCAB));
    assert_ok(bough_branch_merge_logits(tree, kids[1], kids, 1, 1));

    read_on(root, words(2), 1);
    assert_int_equal(pressure().n_logits_bytes, 3 * ROW_BYTES);
    assert_memory_equal(logits_of(kids[0]), edited, sizeof edited);
    assert_true(best_in(logits_of(kids[1])) == 5 && pressure().n_replayed == 0);
    assert_true(info_of(kids[2]).has_logits && info_of(kids[2]).logits_dropped);
    expect_fresh(kids[2]);

    /* Each way of needing them. */
    bough_token path[7], next = 9;
    memcpy(path, words(0), 6 * sizeof *path);
    float scored;
    double entropy, surprisal;
    assert_ok(bough_tree_decode(tree, &(bough_run){kids[3], &next, 1, 0, &scored}, 1));
    assert_ok(bough_branch_accept(tree, kids[4], next));
    assert_ok(bough_branch_get_surprisal(tree, kids[5], next, &surprisal));
    const double logprobs[] = {scored, metrics_of(kids[4]).logprob, -surprisal};
    for (size_t i = 0; i < COUNT_OF(logprobs); i++) {
        path[6] = words(1)[3 + i];
        assert_true(fabs(logprobs[i] - logprob_in(fresh_logits(path, 7, 0), next)) < TOLERANCE);
    }
    assert_ok(bough_branch_get_entropy(tree, kids[6], &entropy));
    assert_ok(bough_branch_get_log_sum_exp(tree, kids[7], &entropy));
    assert_ok(bough_branch_merge_logits(tree, kids[8], kids + 9, 1, 1));
    assert_int_equal(pressure().n_replayed, 8);
}

TEST(t9_a_deep_chain_of_parked_nodes_comes_back_whole)
{
    for (enum tiny_kind kind = 0; kind < N_TINY_KINDS; kind++) {
        OPEN(kind, .n_cells = 256, .n_sequences = 2);
        bough_branch chain[40] = {prompt(1)};
        for (size_t i = 1; i < COUNT_OF(chain); i++) {
            chain[i] = fork_of(chain[i - 1]);
            read_on(chain[i], words(1) + i, 1);
        }
        prompt(250);
        assert_false(info_of(chain[0]).resident);
        for (size_t i = COUNT_OF(chain) - 1; i > 12; i -= 13) {
            read_on(chain[i], words(2), 1);
            if (kind != TINY_EXPERTS) expect_fresh(chain[i]);
        }
        assert_int_equal(pressure().n_replayed, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(b23_a_reused_sequence_remembers_nothing),
        cmocka_unit_test(b24_forks_are_not_bound_by_the_sequences),
        cmocka_unit_test(b25_siblings_outlive_each_other_and_their_parent),
        cmocka_unit_test(t9_cells_and_states_come_back_bit_for_bit),
        cmocka_unit_test(t9_a_call_runs_in_as_few_waves_as_the_sequences_allow),
        cmocka_unit_test(t9_waves_shrink_to_fit_the_cells),
        cmocka_unit_test(t9_the_longest_idle_give_up_their_cells_unless_the_caller_keeps_them),
        cmocka_unit_test(t9_beyond_the_limit_the_oldest_ends_are_dropped_and_replayed),
        cmocka_unit_test(t9_idle_logits_are_dropped_and_computed_again_but_edited_ones_stay),
        cmocka_unit_test(t9_a_deep_chain_of_parked_nodes_comes_back_whole),
    };
    return RUN(tests);
}
