/* Loading into a tree with other options than the one that was saved, and sizes. */
#include "snapshot/grove.h"

#include <stdio.h>
#include <string.h>

static void keep_warning(bough_log_level level, const char *line, void *warning)
{
    if (level == BOUGH_LOG_WARNING && !strstr(line, "llama.cpp"))
        snprintf(warning, 200, "%s", line);
}

TEST(another_cache_type_replays_all_but_rows)
{
    bough_branch branches[N_GROVE], loaded[N_GROVE];
    OPEN_WITH_TEXT(TINY_HYBRID, .cache_type = BOUGH_CACHE_Q8_0);
    grow_grove(branches);
    struct bytes tokens = save_bytes(branches[LETTERED]), rows = save_bytes(branches[GLIMPSE]);

    char warning[200] = "";
    OPEN_WITH_TEXT(TINY_HYBRID, .n_sequences = 32);
    assert_fails(try_load(rows, loaded), BOUGH_EUNSUPPORTED, "another cache type");
    bough_set_log(keep_warning, warning);
    assert_ok(try_load(tokens, loaded));
    bough_set_log(NULL, NULL);
    assert_non_null(strstr(warning, "the buffer has cells of another cache type"));
    assert_int_equal(pressure().n_parked_bytes + (size_t)pressure().n_cells_used, 0);
    size_t n_decoded = (size_t)info_of(loaded[0]).position;
    assert_ok(bough_tree_flush(tree, loaded, 1));
    assert_int_equal(pressure().n_replayed, n_decoded);
    expect_fresh(loaded[0]);

    OPEN_WITH_TEXT(TINY_HYBRID, .cache_type = BOUGH_CACHE_Q8_0);
    assert_ok(try_load(rows, loaded));
    generate(loaded[0], 3, NULL);
    assert_int_equal(pressure().n_replayed, 0);
    bough_free(tokens.at);
    bough_free(rows.at);
}

/* llama.cpp chooses the factors by the size of the cache, and keys are stored rotated. */
TEST(cells_with_the_other_factors_of_long_rope_are_replayed)
{
    enum { SHORT = TINY_CONTEXT / 2, LONG = TINY_CONTEXT, N = 40 };
    const int32_t sizes[][2] = {{SHORT, LONG}, {LONG, SHORT}, {LONG, 2 * LONG}};
    bough_token tokens[N];
    for (bough_token i = 0; i < N; i++) tokens[i] = i;
    for (size_t i = 0; i < 3; i++) {
        bough_branch branch, fresh;
        OPEN(TINY_LONG_ROPE, .n_cells = sizes[i][0]);
        assert_ok(bough_branch_create(tree, NULL, &branch));
        assert_ok(bough_branch_prefill(tree, branch, tokens, N - 1, 0));
        struct bytes saved = save_bytes(branch);

        OPEN(TINY_LONG_ROPE, .n_cells = sizes[i][1]);
        assert_ok(try_load(saved, &branch));
        assert_ok(bough_branch_prefill(tree, branch, tokens + N - 1, 1, 0));
        assert_ok(bough_branch_create(tree, NULL, &fresh));
        assert_ok(bough_branch_prefill(tree, fresh, tokens, N, 0));
        float expected[TINY_VOCAB];
        memcpy(expected, logits_of(fresh), sizeof expected);
        expect_logits(logits_of(branch), expected);
        assert_int_equal(pressure().n_replayed, i < 2 ? N - 1 : 0);
        bough_free(saved.at);
    }
}

TEST(cells_that_were_dropped_are_replayed_and_the_limit_holds)
{
    for (enum tiny_kind kind = 0; kind < N_TINY_KINDS; kind++) {
        for (int tight_at_load = 0; tight_at_load < 2; tight_at_load++) {
            enum { N = 4, TIGHT = 12000 };
            bough_branch branches[N];
            OPEN(kind, .n_sequences = 1, .max_parked_bytes = tight_at_load ? 0 : TIGHT);
            for (size_t i = 0; i < N; i++) branches[i] = prompt(40 + i);
            struct bytes saved = save_bytes(0);
            OPEN(kind, .n_sequences = 1, .max_parked_bytes = tight_at_load ? TIGHT : 0);
            assert_ok(try_load(saved, branches));
            bough_free(saved.at);
            assert_true(!tight_at_load || pressure().n_parked_bytes <= TIGHT);
            for (size_t i = 0; i < N; i++) {
                assert_ok(bough_branch_decode(tree, branches[i], 3));
                expect_fresh(branches[i]);
            }
            assert_true(pressure().n_replayed > 0);
        }
    }
}

TEST(the_vocabulary_map_has_to_keep_the_same_tokens)
{
    const bough_token map[] = {90, 3, 41}, shuffled[] = {41, 90, 3}, other[] = {41, 90, 4};
    bough_branch branch;
    float logits[TINY_VOCAB];
    OPEN(TINY_PLAIN, .n_sequences = 32);
    prompt(5);
    struct bytes full = save_bytes(0);
    OPEN(TINY_PLAIN, .vocab_map = map, .n_kept = 3);
    memcpy(logits, logits_of(prompt(5)), sizeof logits);
    struct bytes reduced = save_bytes(0);
    assert_int_equal(full.n - reduced.n, (TINY_VOCAB - 3 - 3) * 4);
    assert_fails(try_load(full, &branch), BOUGH_EINVAL, "keeps 128 tokens, the tree 3");

    OPEN(TINY_PLAIN, .vocab_map = shuffled, .n_kept = 3);
    assert_ok(try_load(reduced, &branch));
    assert_memory_equal(logits_of(branch), logits, sizeof logits);
    OPEN(TINY_PLAIN, .vocab_map = other, .n_kept = 3);
    assert_fails(try_load(reduced, &branch), BOUGH_EINVAL, "the tree 3, and both 2");
    OPEN(TINY_PLAIN, .n_sequences = 32);
    assert_fails(try_load(reduced, &branch), BOUGH_EINVAL, "different vocabulary map");
    bough_free(full.at);
    bough_free(reduced.at);
}

TEST(a_branch_has_to_fit_the_cache_but_the_tree_need_not)
{
    bough_branch branches[3];
    OPEN(TINY_PLAIN, .n_cells = 1024);
    for (size_t i = 0; i < 3; i++) branches[i] = prompt(200 + i);
    struct bytes wide = save_bytes(0), deep = save_bytes(prompt(257));
    OPEN(TINY_PLAIN, .n_cells = 256);
    assert_fails(try_load(deep, branches), BOUGH_EFULL, "needs 257 cells, and the tree has 256");
    assert_ok(try_load(wide, branches));
    for (size_t i = 0; i < 3; i++) {
        assert_ok(bough_branch_decode(tree, branches[i], 3));
        expect_fresh(branches[i]);
    }
    assert_int_equal(pressure().n_replayed, 0);
    bough_free(wide.at);
    bough_free(deep.at);
}

/* ---- Size -------------------------------------------------------------------------------- */

TEST(what_is_shared_is_stored_and_loaded_once)
{
    enum {
        N = 16,
        CELL = 2 * 2 * TINY_WIDTH * 2,
        NODE = 36,
        BRANCH = 96,
        ROW = 4 + 4 * TINY_VOCAB
    };
    bough_branch branches[N + 1];
    OPEN_WITH_TEXT(TINY_PLAIN, .n_sequences = 32);
    bough_branch root = prompt(200);
    BIAS(root, {1, 1}, {2, 2});
    set_gbnf(root, LETTERS);
    struct bytes one = save_bytes(0);
    assert_ok(bough_branch_fork_many(tree, root, 0, N, branches));
    for (size_t i = 0; i < N; i++) set_gbnf(branches[i], LETTERS);
    struct bytes idle = save_bytes(0);
    assert_int_equal(idle.n - one.n, N * BRANCH);
    for (size_t i = 0; i < N; i++) assert_ok(bough_branch_decode(tree, branches[i], words(0)[i]));
    struct bytes moved = save_bytes(0);
    assert_int_equal(moved.n - idle.n, N * (CELL + NODE + ROW));

    OPEN_WITH_TEXT(TINY_PLAIN, .n_sequences = 32);
    assert_ok(try_load(moved, branches));
    assert_int_equal(pressure().n_cells_used, 200 + N);
    assert_int_equal(pressure().n_resident, N + 1);
    assert_int_equal(pressure().n_parked_bytes, 0);
    expect_engine_agrees();
    bough_free(one.at);
    bough_free(idle.at);
    bough_free(moved.at);
}

TEST(a_hundred_thousand_in_a_chain_or_a_fan)
{
    enum { N = 100000 };
    static bough_branch branches[N + 1];
    for (int chain = 0; chain < 2; chain++) {
        OPEN_WITH_TEXT(TINY_PLAIN, .n_sequences = 32);
        bough_token digit = token_for("1");
        branches[0] = prompt_under("root ::= [0-9]+");
        assert_ok(bough_branch_accept(tree, branches[0], digit));
        for (size_t i = 1; i <= N; i++) {
            branches[i] = fork_of(branches[chain ? i - 1 : 0]);
            assert_ok(bough_branch_accept(tree, branches[i], digit));
        }
        uint64_t last = branch_print(branches[N]);
        struct bytes saved = save_bytes(0);
        assert_true(saved.n < N * (96 + 36) + 2000);
        OPEN_WITH_TEXT(TINY_PLAIN, .n_sequences = 32);
        assert_ok(try_load(saved, branches));
        bough_free(saved.at);
        assert_int_equal(branch_print(branches[N]), last);
        assert_int_equal(info_of(branches[N]).parent, branches[chain ? N - 1 : 0]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(another_cache_type_replays_all_but_rows),
        cmocka_unit_test(cells_with_the_other_factors_of_long_rope_are_replayed),
        cmocka_unit_test(cells_that_were_dropped_are_replayed_and_the_limit_holds),
        cmocka_unit_test(the_vocabulary_map_has_to_keep_the_same_tokens),
        cmocka_unit_test(a_branch_has_to_fit_the_cache_but_the_tree_need_not),
        cmocka_unit_test(what_is_shared_is_stored_and_loaded_once),
        cmocka_unit_test(a_hundred_thousand_in_a_chain_or_a_fan),
    };
    return RUN(tests);
}
