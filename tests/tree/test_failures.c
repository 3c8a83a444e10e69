/* D4: what is left after a full cache, an abort or an engine error. */
#include "tree/rig.h"

#include <string.h>

TEST(b19_a_full_cache_changes_nothing_and_a_prune_makes_room)
{
    enum { N = 4, MAX_STEPS = 80 };
    bough_token crowded[MAX_STEPS][N], roomy[N];
    bough_branch branches[N];
    OPEN(TINY_PLAIN, .n_cells = 256);
    assert_ok(bough_branch_fork_many(tree, prompt(40), 0, N, branches));

    size_t step = 0;
    uint64_t before[N];
    bough_status status = BOUGH_OK;
    for (; status == BOUGH_OK && step < MAX_STEPS; step += status == BOUGH_OK) {
        for (size_t i = 0; i < N; i++) before[i] = fingerprint(branches[i]);
        status = bough_tree_generate(tree, branches, N, crowded[step]);
    }
    assert_fails(status, BOUGH_EFULL, "needs 4 cells beside its branches' 256, and there are 256");
    assert_int_equal(step, 1 + (256 - 40) / N);
    for (size_t i = 0; i < N; i++) assert_int_equal(fingerprint(branches[i]), before[i]);

    assert_ok(bough_branch_prune(tree, branches[2]));
    assert_ok(bough_branch_prune(tree, branches[3]));
    for (; step < MAX_STEPS; step++)
        assert_ok(bough_tree_generate(tree, branches, 2, crowded[step]));
    assert_ok(bough_tree_flush(tree, branches, 2));
    expect_fresh(branches[0]);
    expect_fresh(branches[1]);

    /* Draws could tip either way with rounding, so the logits are compared, on the same tokens. */
    float last[TINY_VOCAB];
    memcpy(last, logits_of(branches[1]), sizeof last);
    OPEN(TINY_PLAIN, .n_cells = 512);
    assert_ok(bough_branch_fork_many(tree, prompt(40), 0, 2, branches));
    int n_same = 0;
    for (step = 0; step < MAX_STEPS; step++) {
        for (size_t i = 0; i < 2; i++) {
            assert_ok(bough_branch_sample(tree, branches[i], &roomy[i]));
            assert_ok(bough_branch_accept(tree, branches[i], crowded[step][i]));
            n_same += roomy[i] == crowded[step][i];
        }
        assert_ok(bough_tree_flush(tree, branches, 2));
    }
    expect_logits(logits_of(branches[1]), last);
    assert_true(n_same > 2 * MAX_STEPS - 8);
}

/* Three passes of 8 tokens: for a branch that moves in place, one that is copied, and a new one. */
struct scene {
    bough_branch idle;
    bough_run runs[3];
};

static struct scene set_scene(enum tiny_kind kind, bool keep_cells)
{
    OPEN(kind, .n_cells = 256, .n_sequences = 6, .n_batch = 8, .keep_cells = keep_cells);
    bough_branch idle = prompt(7), alone = fork_of(idle);
    assert_ok(bough_branch_decode(tree, alone, 3));
    return (struct scene){idle,
                          {{alone, words(1), .n_tokens = 6},
                           {fork_of(idle), words(2), .n_tokens = 9},
                           {prompt(0), words(3), .n_tokens = 9}}};
}

static void expect_scene_works(const struct scene *scene)
{
    expect_free_cells_usable();
    assert_ok(bough_tree_decode(tree, scene->runs, 3));
    assert_ok(bough_branch_decode(tree, scene->idle, 1));
    for (size_t i = 0; i < 3; i++) expect_fresh(scene->runs[i].branch);
    expect_fresh(scene->idle);
}

TEST(d4_a_failure_in_any_pass_is_taken_back)
{
    int *faults[] = {&spy.abort_in_pass, &spy.abort_after_pass, &spy.fail_pass};
    for (size_t fault = 0; fault < COUNT_OF(faults); fault++) {
        for (int pass = 1; pass <= 3; pass++) {
            struct scene scene = set_scene(pass == 2 ? TINY_SLIDING : TINY_PLAIN, false);
            uint64_t before[3];
            for (size_t i = 0; i < 3; i++) before[i] = fingerprint(scene.runs[i].branch);
            *faults[fault] = spy.n_passes + pass - (faults[fault] == &spy.abort_after_pass);
            bough_status expected =
                faults[fault] == &spy.fail_pass ? BOUGH_EENGINE : BOUGH_EABORTED;
            assert_fails(bough_tree_decode(tree, scene.runs, 3), expected, "decode");
            *faults[fault] = 0;
            for (size_t i = 0; i < 3; i++)
                assert_int_equal(fingerprint(scene.runs[i].branch), before[i]);
            expect_scene_works(&scene);
        }
    }
}

TEST(d4_a_recurrent_state_that_moved_is_replayed_when_it_is_needed)
{
    for (enum tiny_kind kind = TINY_RECURRENT; kind <= TINY_HYBRID_SLIDING; kind++) {
        struct scene scene = set_scene(kind, false);
        bough_branch alone = scene.runs[0].branch;
        uint64_t before = branch_print(alone);
        spy.abort_after_pass = spy.n_passes + 2;
        assert_fails(bough_tree_decode(tree, scene.runs, 3), BOUGH_EABORTED, "");
        spy.abort_after_pass = 0;
        assert_true(branch_print(alone) == before && !info_of(alone).resident);
        expect_scene_works(&scene);
        assert_int_equal(pressure().n_replayed, 1); /* from its parent's state */
    }
}

TEST(d4_with_keep_cells_it_is_poisoned_until_a_replay)
{
    for (enum tiny_kind kind = TINY_RECURRENT; kind <= TINY_HYBRID_SLIDING; kind++) {
        struct scene scene = set_scene(kind, true);
        bough_branch alone = scene.runs[0].branch;
        spy.abort_after_pass = spy.n_passes + 2;
        assert_fails(bough_tree_decode(tree, scene.runs, 3), BOUGH_EABORTED, "");
        spy.abort_after_pass = 0;

        bough_branch_info info = info_of(alone);
        assert_true(info.poisoned && !info.resident && info.n_tokens == 8);
        assert_true(pressure().n_resident == 3 && pressure().n_cells_used == 8);
        assert_fails(bough_branch_decode(tree, alone, 1), BOUGH_EPOISONED, "replay");
        bough_branch heir = fork_of(alone);
        assert_true(info_of(heir).poisoned && pressure().n_resident == 3);
        assert_ok(bough_branch_prune(tree, heir));

        spy.abort_after_pass = spy.n_passes;
        assert_fails(bough_branch_replay(tree, alone), BOUGH_EABORTED, "");
        assert_true(info_of(alone).poisoned);
        spy.abort_after_pass = 0;
        assert_ok(bough_branch_replay(tree, alone));
        assert_true(pressure().n_resident == 4 && pressure().n_cells_used == 8);
        expect_fresh(alone);
        expect_scene_works(&scene);
    }
}

TEST(d4_an_engine_error_costs_every_recurrent_state)
{
    struct scene scene = set_scene(TINY_HYBRID, true);
    spy.fail_pass = spy.n_passes + 1;
    assert_fails(bough_tree_decode(tree, scene.runs, 3), BOUGH_EENGINE, "code -3");
    assert_int_equal(pressure().n_resident, 1); /* the empty one */
    assert_true(info_of(scene.idle).poisoned);
    assert_ok(bough_branch_replay(tree, scene.idle));
    for (size_t i = 0; i < 3; i++) assert_ok(bough_branch_replay(tree, scene.runs[i].branch));
    expect_scene_works(&scene);
}

TEST(d4_a_window_keeps_its_cells_however_far_the_failed_decode_went)
{
    enum { BATCH = 16, LENGTH = 10 };
    for (size_t n_beyond = 1; n_beyond <= LENGTH; n_beyond++) {
        /* The first pass fills the gap in front. Left alone, llama.cpp would put the second in the
         * root's oldest cells. */
        OPEN(TINY_SLIDING, .n_cells = 256, .n_batch = BATCH);
        bough_branch in_front = prompt(BATCH), root = prompt(LENGTH);
        assert_ok(bough_branch_prune(tree, in_front));
        spy.abort_in_pass = spy.n_passes + 2;
        assert_fails(bough_branch_prefill(tree, root, words(1), BATCH + n_beyond, 0),
                     BOUGH_EABORTED, "");
        assert_ok(bough_branch_decode(tree, root, 1));
        expect_fresh(root);
        assert_int_equal(pressure().n_replayed, 0);
    }
}

TEST(d4_a_failure_in_a_late_wave_takes_the_earlier_ones_back)
{
    enum { N = 7 };
    for (enum tiny_kind kind = 0; kind < N_TINY_KINDS; kind++) {
        OPEN_WITH_TEXT(kind, .n_cells = 256, .n_sequences = 2);
        bough_branch kids[N];
        bough_token tokens[N];
        assert_ok(bough_branch_fork_many(tree, prompt_under("root ::= [a-z]{99}"), 0, N, kids));
        for (int step = 0; step < 3; step++) assert_ok(bough_tree_generate(tree, kids, N, tokens));
        uint64_t before[N];
        bough_branch heirs[N];
        for (size_t i = 0; i < N; i++) heirs[i] = fork_of(kids[i]);
        for (size_t i = 0; i < N; i++) before[i] = branch_print(kids[i]);

        spy.abort_after_pass = spy.n_passes + 3;
        assert_fails(bough_tree_generate(tree, kids, N, tokens), BOUGH_EABORTED, "");
        spy.abort_after_pass = 0;
        for (size_t i = 0; i < N; i++)
            assert_true(branch_print(kids[i]) == before[i] && tokens[i] == BOUGH_NO_TOKEN);
        expect_engine_agrees();
        /* A step that was taken back is no move. */
        for (size_t i = 0; i < N; i++)
            assert_ok(bough_branch_fast_forward(tree, kids[i], heirs[i]));
        assert_ok(bough_tree_flush(tree, kids, N));
        for (size_t i = 0; i < N; i++) expect_fresh(kids[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(b19_a_full_cache_changes_nothing_and_a_prune_makes_room),
        cmocka_unit_test(d4_a_failure_in_any_pass_is_taken_back),
        cmocka_unit_test(d4_a_recurrent_state_that_moved_is_replayed_when_it_is_needed),
        cmocka_unit_test(d4_with_keep_cells_it_is_poisoned_until_a_replay),
        cmocka_unit_test(d4_an_engine_error_costs_every_recurrent_state),
        cmocka_unit_test(d4_a_window_keeps_its_cells_however_far_the_failed_decode_went),
        cmocka_unit_test(d4_a_failure_in_a_late_wave_takes_the_earlier_ones_back),
    };
    return RUN(tests);
}
