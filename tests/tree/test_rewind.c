/* T7: going back, on every kind of memory. */
#include "tree/rig.h"

#include <string.h>

static void rewind_to(bough_branch branch, size_t n_tokens)
{
    assert_ok(bough_branch_rewind(tree, branch, n_tokens));
}

TEST(b21_a_rewound_branch_matches_a_fresh_run)
{
    for (enum tiny_kind kind = 0; kind < N_TINY_KINDS; kind++) {
        OPEN(kind, .n_cells = 256);
        bough_branch root = prompt(30);
        rewind_to(root, 18);
        assert_true(spy.n_passes == 1 && pressure().n_cells_used == 18);
        read_on(root, words(1), 5);
        assert_int_equal(info_of(root).position, 23);
        expect_fresh(root);
        assert_int_equal(pressure().n_replayed, kind >= TINY_RECURRENT ? 18 : 0);

        rewind_to(root, 1);
        expect_fresh(root);
        rewind_to(root, 0);
        assert_true(!info_of(root).has_logits && pressure().n_cells_used == 0);
        read_on(root, words(2), 3);
        expect_fresh(root);
    }
}

TEST(b22_a_window_can_go_back_past_its_width_again_and_again)
{
    enum { W = TINY_WINDOW, LONG = 4 * W, FORK = 2 * W };
    const enum tiny_kind kinds[] = {TINY_SLIDING, TINY_HYBRID_SLIDING};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        OPEN(kinds[i], .n_cells = 256, .n_microbatch = W);
        /* A gap in front makes llama.cpp look for cells from the start, where the oldest are. */
        bough_branch in_front = prompt(1), root = prompt(FORK);
        assert_ok(bough_branch_prune(tree, in_front));
        for (int round = 0; round < 10; round++) {
            while (info_of(root).n_tokens < LONG)
                read_on(root, words(round) + info_of(root).n_tokens, 1);
            rewind_to(root, W / 2);
            read_on(root, words(round + 1), 8);
            expect_fresh(root);
            assert_int_equal(pressure().n_cells_used, W / 2 + 8);
            expect_engine_agrees();
        }
        if (kinds[i] == TINY_SLIDING) assert_int_equal(pressure().n_replayed, 0);

        bough_branch parent = prompt(FORK), child = fork_of(parent);
        for (int step = 0; step < 3 * W; step++) read_on(child, words(1) + step, 1);
        read_on(parent, words(2), 1);
        expect_fresh(parent);
        expect_fresh(child);
    }
}

TEST(t7_grammar_penalties_metrics_and_draws_are_as_they_were)
{
    enum { KEPT = 5, MORE = 12 };
    static const float flat[TINY_VOCAB]; /* so that no rounding can tip a draw */
    OPEN_WITH_TEXT(TINY_PLAIN, .n_cells = 256);
    spy.logits = flat;
    bough_sampling sampling = seeded(3);
    sampling.presence_penalty = 50;
    bough_branch root = prompt_under("root ::= [a-z]{6} \"-:-\" [A-Z]{30}");
    assert_ok(bough_branch_set_sampling(tree, root, &sampling));
    generate(root, KEPT, NULL);
    assert_ok(bough_tree_flush(tree, &root, 1));
    size_t length = info_of(root).n_tokens;
    uint64_t there = fingerprint(root);

    bough_token first[MORE], again[MORE];
    generate(root, MORE, first);
    bough_metrics at_the_end = metrics_of(root);
    set_gbnf(root, "root ::= [0-9]+");
    generate(root, 2, NULL);
    rewind_to(root, length);
    logits_of(root);
    assert_int_equal(fingerprint(root), there);
    generate(root, MORE, again);
    assert_memory_equal(first, again, sizeof first);
    assert_true(metrics_of(root).logprob == at_the_end.logprob);

    assert_ok(bough_branch_reseed(tree, root, 4));
    rewind_to(root, length);
    generate(root, MORE, again);
    assert_memory_not_equal(first, again, sizeof first);
}

TEST(t7_the_grammar_is_the_one_that_the_branch_last_had_there)
{
    OPEN_WITH_TEXT(TINY_PLAIN, .n_cells = 256);
    bough_branch root = prompt(4);
    set_gbnf(root, "root ::= \"xyz-\" [pq]");
    assert_ok(bough_branch_set_grammar_order(tree, root, BOUGH_SAMPLE_FIRST));
    assert_ok(bough_tree_jump_forward(tree, &root, 1, 0, NULL, NULL));
    set_gbnf(root, "");
    rewind_to(root, 6); /* into the jump */
    assert_string_equal(allowed_by(root), "z|");
    assert_int_equal(info_of(root).grammar_order, BOUGH_SAMPLE_FIRST);
    rewind_to(root, 4);
    assert_string_equal(allowed_by(root), "x|");
    rewind_to(root, 3);
    assert_false(info_of(root).has_grammar);
}

TEST(t7_children_stay_and_the_fork_head_moves_down)
{
    for (enum tiny_kind kind = 0; kind < N_TINY_KINDS; kind++) {
        OPEN(kind, .n_cells = 256, .n_batch = 8);
        bough_branch root = prompt(20), middle = fork_of(root), idle = fork_of(middle);
        read_on(middle, words(1), 5);
        bough_branch leaf = fork_of(middle);
        uint64_t before = branch_print(leaf);
        rewind_to(middle, 22);
        assert_int_equal(info_of(middle).fork_head, 20);
        rewind_to(middle, 11);
        assert_true(info_of(middle).fork_head == 11 && branch_print(leaf) == before);
        assert_fails(bough_branch_fast_forward(tree, middle, idle), BOUGH_EDIVERGED, "rewound");

        read_on(middle, words(2), 2);
        assert_int_equal(pressure().n_cells_used, 25 + 2); /* its first 11 are shared still */
        expect_engine_agrees();
        read_on(leaf, words(3), 1);
        expect_fresh(middle);
        expect_fresh(leaf);
        expect_fresh(root);
    }
}

TEST(d12_pending_tokens_that_are_left_stay_pending)
{
    OPEN(TINY_HYBRID, .n_cells = 256);
    bough_branch root = prompt(6);
    for (bough_token token = 1; token <= 3; token++)
        assert_ok(bough_branch_accept(tree, root, token));
    rewind_to(root, 8);
    bough_branch_info info = info_of(root);
    assert_true(info.n_pending == 2 && info.position == 6 && !info.has_logits && info.resident);
    assert_fails(bough_branch_decode(tree, root, 3), BOUGH_EPENDING, "token 1");
    rewind_to(root, 6);
    assert_int_equal(metrics_of(root).n_scored, 0);
    expect_fresh(root);
    assert_fails(bough_branch_rewind(tree, root, 7), BOUGH_EINVAL, "has 6 tokens");
    assert_fails(bough_branch_rewind(tree, 0, 0), BOUGH_ESTALE, "");
}

TEST(t7_logits_come_from_the_parent_or_from_one_pass_for_all)
{
    enum { N = 4 };
    OPEN(TINY_PLAIN, .n_cells = 256);
    bough_branch root = prompt(9), kids[N];
    bough_token tokens[N];
    assert_ok(bough_branch_fork_many(tree, root, 0, N, kids));
    for (int step = 0; step < 4; step++) assert_ok(bough_tree_generate(tree, kids, N, tokens));
    int n_passes = spy.n_passes;
    for (size_t i = 0; i < N; i++) rewind_to(kids[i], 11);
    bough_branch heir = fork_of(kids[0]), all[] = {kids[0], heir, kids[1], kids[2], kids[3]};
    assert_ok(bough_tree_generate(tree, all, N + 1, (bough_token[N + 1]){0}));
    assert_true(spy.n_passes == n_passes + 1 && pressure().n_replayed == N);
    assert_int_equal(pressure().n_cells_used, 9 + 2 * N);

    rewind_to(kids[1], 9);
    assert_ptr_equal(logits_of(kids[1]), logits_of(root));
}

TEST(t7_a_recurrent_model_replays_from_its_last_checkpoint)
{
    for (enum tiny_kind kind = TINY_RECURRENT; kind < N_TINY_KINDS; kind++) {
        OPEN(kind, .n_cells = 256, .checkpoint_interval = 10);
        bough_branch root = prompt(50);
        for (int step = 0; step < 35; step++) read_on(root, words(1) + step, 1);
        rewind_to(root, 77);
        expect_fresh(root);
        assert_int_equal(pressure().n_replayed, 7);
        rewind_to(root, 50); /* the checkpoint has the logits too */
        expect_fresh(root);
        read_on(root, words(2), 1);
        expect_fresh(root);
        assert_int_equal(pressure().n_replayed, 7);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(b21_a_rewound_branch_matches_a_fresh_run),
        cmocka_unit_test(b22_a_window_can_go_back_past_its_width_again_and_again),
        cmocka_unit_test(t7_grammar_penalties_metrics_and_draws_are_as_they_were),
        cmocka_unit_test(t7_the_grammar_is_the_one_that_the_branch_last_had_there),
        cmocka_unit_test(t7_children_stay_and_the_fork_head_moves_down),
        cmocka_unit_test(d12_pending_tokens_that_are_left_stay_pending),
        cmocka_unit_test(t7_logits_come_from_the_parent_or_from_one_pass_for_all),
        cmocka_unit_test(t7_a_recurrent_model_replays_from_its_last_checkpoint),
    };
    return RUN(tests);
}
