/* T10: what is loaded goes on as what was saved would have. */
#include "snapshot/grove.h"

#include <math.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char *program;

static void prune_all(const bough_branch *branches, size_t n)
{
    while (n-- > 0) assert_ok(bough_branch_prune(tree, branches[n]));
}

/* ---- b26 --------------------------------------------------------------------------------- */

enum { N_AFTER = 12 };

static void go_on_from(const char *path, bough_token *tokens)
{
    bough_snapshot *snapshot;
    bough_branch branch;
    assert_ok(bough_snapshot_open(path, &snapshot));
    assert_ok(bough_tree_load(tree, snapshot, &branch));
    bough_snapshot_free(snapshot);
    int n_passes = spy.n_passes;
    bough_token first = sample_of(branch);
    assert_int_equal(spy.n_passes, n_passes);
    generate(branch, N_AFTER, tokens);
    assert_int_equal(first, tokens[0]);
    assert_int_equal(pressure().n_replayed, 0);
}

/* The second process, which leaves its tokens in place of the snapshot. */
static int go_on_elsewhere(const char *kind, const char *path)
{
    bough_token tokens[N_AFTER];
    OPEN_WITH_TEXT((enum tiny_kind)(*kind - '0'), .n_sequences = 2);
    go_on_from(path, tokens);
    rig_close();
    FILE *file = fopen(path, "wb");
    if (!file) return 1;
    size_t n_written = fwrite(tokens, sizeof tokens, 1, file);
    return fclose(file) != 0 || n_written != 1;
}

static void run_elsewhere(enum tiny_kind kind, char *path, bough_token *tokens)
{
    pid_t child;
    int status;
    char *arguments[] = {program, (char[]){(char)('0' + kind), 0}, path, NULL};
    assert_int_equal(posix_spawn(&child, program, NULL, NULL, arguments, environ), 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    FILE *file = fopen(path, "rb");
    CHECK(file && fread(tokens, sizeof *tokens, N_AFTER + 1, file) == N_AFTER, "no tokens");
    fclose(file);
}

TEST(b26_the_same_tokens_here_and_in_another_process)
{
    char path[] = "/tmp/bough-test-XXXXXX";
    close(mkstemp(path));
    for (enum tiny_kind kind = 0; kind < N_TINY_KINDS; kind++) {
        OPEN_WITH_TEXT(kind, .n_sequences = 4);
        bough_branch branch = prompt(3 * TINY_WINDOW);
        set_gbnf(branch, "root ::= ([a-z] [0-9] [A-Z]){30}");
        generate(branch, 8, NULL);
        assert_ok(bough_tree_flush(tree, &branch, 1));
        assert_ok(bough_tree_save(tree, path, NULL));

        bough_token expected[N_AFTER], tokens[N_AFTER];
        generate(branch, N_AFTER, expected);
        for (int round = 0; round < 3; round++) {
            memset(tokens, 0, sizeof tokens);
            if (round < 2)
                go_on_from(path, tokens);
            else
                run_elsewhere(kind, path, tokens);
            assert_memory_equal(tokens, expected, sizeof tokens);
        }
    }
    remove(path);
}

/* ---- A whole grove ----------------------------------------------------------------------- */

/* All that a branch shows now, as it generates, and as it is taken back token by token. */
struct life {
    uint64_t print;
    bough_sampling sampling;
    bough_token tokens[4];
    float logits[TINY_VOCAB];
    struct past {
        bough_status status;
        char allowed[8 * TINY_VOCAB];
        bough_branch_info info;
        bough_metrics metrics;
    } pasts[32];
};

static void live(bough_branch branch, struct life *life)
{
    assert_ok(bough_branch_get_sampling(tree, branch, &life->sampling, sizeof life->sampling));
    bough_branch fork = fork_of(branch);
    generate(fork, COUNT_OF(life->tokens), life->tokens);
    assert_ok(bough_tree_flush(tree, &fork, 1));
    memcpy(life->logits, logits_of(fork), sizeof life->logits);
    for (size_t n = info_of(branch).n_tokens + 1; n-- > 0;) {
        struct past *past = &life->pasts[n];
        past->status = bough_branch_rewind(tree, fork, n);
        snprintf(past->allowed, sizeof past->allowed, "%s", allowed_by(fork));
        past->info = info_of(fork);
        past->metrics = metrics_of(fork);
    }
    assert_ok(bough_branch_prune(tree, fork));
}

static void live_all(const bough_branch *branches, struct life *lives)
{
    memset(lives, 0, N_GROVE * sizeof *lives);
    for (size_t i = 0; i < N_GROVE; i++) lives[i].print = branch_print(branches[i]);
    for (size_t i = 0; i < N_GROVE; i++) live(branches[i], &lives[i]);
}

static void expect_same_life(const struct life *got, const struct life *expected)
{
    assert_int_equal(got->print, expected->print);
    assert_memory_equal(&got->sampling, &expected->sampling, offsetof(bough_sampling, has_seed));
    assert_int_equal(got->sampling.seed, expected->sampling.seed);
    assert_memory_equal(got->tokens, expected->tokens, sizeof got->tokens);
    expect_logits(got->logits, expected->logits);
    for (size_t n = 0; n < COUNT_OF(got->pasts); n++) {
        const struct past *ours = &got->pasts[n], *theirs = &expected->pasts[n];
        assert_int_equal(ours->status, theirs->status);
        assert_string_equal(ours->allowed, theirs->allowed);
        assert_int_equal(ours->info.position, theirs->info.position);
        assert_int_equal(ours->info.grammar_order, theirs->info.grammar_order);
        assert_memory_equal(&ours->metrics, &theirs->metrics, sizeof ours->metrics);
    }
}

/* With two sequences most of the grove is parked, on one side or the other. */
TEST(every_branch_has_the_same_future_and_past)
{
    static struct life expected[N_GROVE], got[N_GROVE];
    for (enum tiny_kind kind = 0; kind < N_TINY_KINDS; kind++) {
        for (int parked = 0; parked < 2; parked++) {
            bough_branch branches[N_GROVE];
            OPEN_WITH_TEXT(kind, .n_sequences = parked ? 2 : 16, .checkpoint_interval = 8);
            grow_grove(branches);
            uint64_t before = fingerprint(branches[UNMASKED]);
            int n_passes = spy.n_passes;
            struct bytes saved = save_bytes(0);
            assert_int_equal(spy.n_passes, n_passes);
            assert_int_equal(fingerprint(branches[UNMASKED]), before);
            live_all(branches, expected);

            OPEN_WITH_TEXT(kind, .n_sequences = parked ? 16 : 2, .checkpoint_interval = 8);
            assert_ok(try_load(saved, branches));
            expect_engine_agrees();
            struct bytes again = save_bytes(0);
            assert_int_equal(again.n, saved.n);
            assert_memory_equal(again.at, saved.at, saved.n);
            bough_free(again.at);
            bough_free(saved.at);

            live_all(branches, got);
            for (size_t i = 0; i < N_GROVE; i++) expect_same_life(&got[i], &expected[i]);
            expect_fresh(branches[FORGETFUL]);
            prune_all(branches, N_GROVE);
            assert_int_equal(pressure().n_parked_bytes + pressure().n_logits_bytes, 0);
            assert_int_equal(pressure().n_cells_used, 0);
        }
    }
}

/* Rows that share positions, in a block whose first is past its start. One sequence parks them. */
TEST(rows_with_four_positions_go_on_as_they_would_have)
{
    static const int32_t positions[4][6] = {
        {1, 1, 1, 1, 2, 2}, {0, 0, 3, 3, 0, 0}, {0, 1, 0, 1, 0, 1}};
    const bough_segment block = {NULL,       row_of(ROW(0)), 6,
                                 TINY_WIDTH, positions[0],   .n_sections = 4};
    for (int32_t n_sequences = 1; n_sequences <= 3; n_sequences += 2) {
        bough_branch branches[3];
        float expected[3][TINY_VOCAB];
        OPEN(TINY_MROPE, .n_sequences = n_sequences);
        for (size_t i = 0; i < 3; i++) {
            branches[i] = i == 0 ? prompt(0) : fork_of(branches[0]);
            assert_ok(bough_branch_place(tree, branches[i], &block, 1, 0, NULL, 0));
            assert_ok(bough_branch_prefill(tree, branches[i], words((int)i), i, 0));
        }
        struct bytes saved = save_bytes(0);
        for (int loaded = 0; loaded < 2; loaded++) {
            if (loaded) OPEN(TINY_MROPE, .n_sequences = 4 - n_sequences);
            if (loaded) assert_ok(try_load(saved, branches));
            assert_int_equal(info_of(branches[2]).position, 4 + 4 + 2);
            for (size_t i = 0; i < 3; i++) {
                assert_ok(bough_branch_decode(tree, branches[i], 3));
                if (!loaded) memcpy(expected[i], logits_of(branches[i]), sizeof *expected);
                expect_logits(logits_of(branches[i]), expected[i]);
            }
        }
        assert_ok(bough_branch_rewind(tree, branches[2], 6));
        assert_ok(bough_branch_decode(tree, branches[2], 3));
        expect_logits(logits_of(branches[2]), expected[0]);
        assert_int_equal(pressure().n_replayed, 0);
        bough_free(saved.at);
    }
}

TEST(a_lazy_grammar_fires_after_a_load)
{
    bough_branch branches[N_GROVE];
    OPEN_WITH_TEXT(TINY_PLAIN, .n_sequences = 32);
    grow_grove(branches);
    struct bytes saved = save_bytes(branches[LAZY]);
    bough_branch by_pattern, by_token;
    assert_ok(try_load(saved, &by_pattern));
    assert_ok(try_load(saved, &by_token));
    ACCEPT(by_pattern, "n", "[");
    ACCEPT(by_token, "<tool>", "[");
    assert_string_equal(allowed_by(by_pattern), "1|3|");
    assert_string_equal(allowed_by(by_token), "1|3|");
    bough_free(saved.at);
}

TEST(a_fast_forward_is_allowed_where_it_was)
{
    OPEN(TINY_PLAIN, .n_sequences = 32);
    bough_branch root = prompt(3);
    fork_of(root);
    generate(root, 1, NULL);
    fork_of(root);
    generate(fork_of(root), 1, NULL);
    fork_of(root);
    enum { ROOT, EARLY, IDLE, MOVED, LAST, N };
    bough_branch loaded[N];
    struct bytes saved = save_bytes(0);
    assert_ok(try_load(saved, loaded));
    assert_fails(bough_branch_fast_forward(tree, loaded[ROOT], loaded[EARLY]), BOUGH_EDIVERGED, "");
    assert_ok(bough_branch_fast_forward(tree, loaded[ROOT], loaded[IDLE]));
    assert_ok(bough_branch_fast_forward(tree, loaded[ROOT], loaded[MOVED]));
    assert_fails(bough_branch_fast_forward(tree, loaded[ROOT], loaded[LAST]), BOUGH_EDIVERGED, "");
    bough_free(saved.at);
}

static void ban_all(const bough_steer_info *info, float *logits, void *status)
{
    void *bytes;
    size_t n_bytes;
    *(bough_status *)status = bough_tree_save_memory(tree, NULL, &bytes, &n_bytes);
    for (size_t i = 0; i < info->n_vocab; i++) logits[i] = -INFINITY;
}

TEST(a_steer_is_not_saved_and_cannot_save)
{
    OPEN(TINY_PLAIN, .n_sequences = 32);
    bough_branch root = prompt(3), loaded;
    bough_token unsteered = sample_of(root), token;
    bough_status inside = BOUGH_OK;
    assert_ok(bough_branch_set_steer(tree, root, ban_all, &inside));
    assert_fails(bough_branch_sample(tree, root, &token), BOUGH_ENOTOKEN, "");
    assert_int_equal(inside, BOUGH_EINVAL);
    struct bytes saved = save_bytes(0);
    assert_ok(try_load(saved, &loaded));
    assert_int_equal(sample_of(loaded), unsteered);
    bough_free(saved.at);
}

TEST(a_subtree_becomes_a_root_beside_the_live_ones)
{
    bough_branch branches[N_GROVE], loaded[4] = {0};
    OPEN_WITH_TEXT(TINY_HYBRID, .n_sequences = 3);
    grow_grove(branches);
    struct bytes saved = save_bytes(branches[LETTERED]);
    assert_ok(try_load(saved, loaded));
    assert_int_equal(loaded[3], 0);
    assert_int_equal(pressure().n_branches, N_GROVE + 3);
    assert_int_equal(info_of(loaded[0]).parent, 0);
    assert_int_equal(info_of(loaded[0]).fork_head, 0);
    assert_int_equal(info_of(loaded[2]).parent, loaded[0]);
    assert_int_equal(branch_print(loaded[1]), branch_print(branches[UNMASKED]));
    assert_int_equal(branch_print(loaded[2]), branch_print(branches[SWITCHED]));
    assert_ok(bough_branch_prune_subtree(tree, branches[TRUNK]));
    assert_ok(bough_tree_flush(tree, loaded, 3));
    for (size_t i = 0; i < 3; i++) expect_fresh(loaded[i]);
    bough_free(saved.at);

    void *bytes;
    const bough_save_options stale = {sizeof stale, .top = branches[TRUNK]};
    assert_fails(bough_tree_save_memory(tree, &stale, &bytes, &saved.n), BOUGH_ESTALE, "");
}

TEST(an_empty_tree_needs_no_pass)
{
    OPEN(TINY_HYBRID, .n_sequences = 32);
    struct bytes saved = save_bytes(0);
    assert_ok(try_load(saved, NULL));
    assert_int_equal(pressure().n_branches + (size_t)spy.n_passes, 0);
    bough_free(saved.at);
}

int main(int argc, char **argv)
{
    program = argv[0];
    if (argc == 3) return go_on_elsewhere(argv[1], argv[2]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(b26_the_same_tokens_here_and_in_another_process),
        cmocka_unit_test(every_branch_has_the_same_future_and_past),
        cmocka_unit_test(rows_with_four_positions_go_on_as_they_would_have),
        cmocka_unit_test(a_lazy_grammar_fires_after_a_load),
        cmocka_unit_test(a_fast_forward_is_allowed_where_it_was),
        cmocka_unit_test(a_steer_is_not_saved_and_cannot_save),
        cmocka_unit_test(a_subtree_becomes_a_root_beside_the_live_ones),
        cmocka_unit_test(an_empty_tree_needs_no_pass),
    };
    return RUN(tests);
}
