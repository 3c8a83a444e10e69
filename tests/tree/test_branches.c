/* T2 to T8: handles, forks, prunes, fast-forwards and reading back. */
#include "base/alloc.h"
#include "tree/rig.h"

static void expect_stale(bough_branch branch)
{
    bough_branch_info info;
    assert_fails(bough_branch_get_info(tree, branch, &info, sizeof info), BOUGH_ESTALE, "ended");
}

static void expect_children(bough_branch parent, const bough_branch *expected, size_t n_expected)
{
    const bough_branch *children;
    size_t n;
    assert_ok(bough_branch_get_children(tree, parent, &children, &n));
    assert_int_equal(n, n_expected);
    assert_int_equal(info_of(parent).n_children, n);
    for (size_t i = 0; i < n_expected; i++) {
        assert_int_equal(children[i], expected[i]);
        assert_int_equal(info_of(expected[i]).parent, parent);
    }
}

TEST(t2_a_handle_ends_with_its_branch)
{
    OPEN(TINY_PLAIN, .n_sequences = 2);
    bough_branch first = prompt(3), other;
    assert_ok(bough_branch_prune(tree, first));
    expect_stale(first);
    bough_branch second = prompt(3);
    assert_int_equal((uint32_t)first, (uint32_t)second); /* the slot is reused */
    expect_stale(first);
    expect_stale(0);
    expect_stale(UINT64_MAX);

    bough_token token;
    uint64_t before = fingerprint(second);
    assert_fails(bough_branch_prune(tree, first), BOUGH_ESTALE, "ended");
    assert_fails(bough_branch_fork(tree, first, 0, &other), BOUGH_ESTALE, "ended");
    assert_fails(bough_branch_decode(tree, first, 1), BOUGH_ESTALE, "ended");
    assert_fails(bough_branch_decode(tree, 0, 1), BOUGH_ESTALE, "ended");
    assert_fails(bough_branch_keep_only(tree, 0), BOUGH_ESTALE, "ended");
    assert_fails(bough_tree_generate(tree, &first, 1, &token), BOUGH_ESTALE, "index 0");
    assert_fails(bough_branch_prune(NULL, second), BOUGH_EINVAL, "`tree` is NULL");
    assert_ok(bough_branch_prune(tree, 0));
    assert_ok(bough_branch_prune_subtree(tree, 0));
    assert_int_equal(fingerprint(second), before);

    OPEN(TINY_PLAIN, .n_sequences = 2);
    prompt(3);
    expect_stale(first); /* the first root of another tree */
}

TEST(t3_a_fork_shares_and_inherits)
{
    OPEN(TINY_PLAIN, .n_sequences = 4);
    bough_branch parent = prompt(10), bare;
    generate(parent, 3, NULL);
    assert_ok(bough_tree_flush(tree, &parent, 1));
    bough_branch child = fork_of(parent);
    assert_ok(bough_branch_fork(tree, parent, BOUGH_FORK_NO_LOGITS, &bare));
    assert_fails(bough_branch_fork(tree, parent, 256, &bare), BOUGH_EINVAL, "flags");

    assert_true(pressure().n_cells_used == 13 && pressure().n_sequences_used == 1);
    assert_ptr_equal(logits_of(child), logits_of(parent));
    assert_false(info_of(bare).has_logits);
    bough_metrics theirs = metrics_of(parent), ours = metrics_of(child);
    assert_int_equal(ours.n_scored, 3);
    assert_memory_equal(&ours, &theirs, sizeof ours);

    /* The child goes its way, and the parent, untouched by that, then goes the same one. */
    bough_token by_child[8], by_parent[8];
    generate(child, 8, by_child);
    expect_fresh(parent);
    generate(parent, 8, by_parent);
    assert_memory_equal(by_child, by_parent, sizeof by_child);
    assert_ok(bough_branch_decode(tree, bare, 5));
    expect_fresh(bare);
}

static bool add_up(size_t n_bytes, void *user)
{
    *(size_t *)user += n_bytes;
    return true;
}

TEST(t3_forks_are_small_and_need_nothing_of_the_engine)
{
    enum { N = 5000 };
    OPEN(TINY_PLAIN, .n_sequences = 1);
    bough_branch root = prompt(400);
    spy.n_copies = 0;
    size_t n_bytes = 0; /* counts a grown array in full each time */
    mem_set_hook(add_up, &n_bytes);
    for (size_t n = 1; n <= N; n++) {
        fork_of(root);
        if (n_bytes > n * 1500) break;
    }
    mem_set_hook(NULL, NULL);
    assert_int_equal(pressure().n_resident, N + 1);
    assert_true(spy.n_copies == 0 && spy.n_passes == 1);

    bough_branch unused;
    assert_fails(bough_branch_fork_many(tree, root, 0, SIZE_MAX, &unused), BOUGH_ELIMIT, "at most");
}

TEST(t4_prunes_free_what_no_one_else_holds)
{
    OPEN(TINY_PLAIN, .n_sequences = 8);
    bough_branch root = prompt(10), a = fork_of(root), b = fork_of(root), c = fork_of(root);
    assert_ok(bough_branch_prefill(tree, b, words(1), 5, 0));
    bough_branch below = fork_of(b), deeper = fork_of(below), beside = fork_of(b);
    assert_ok(bough_branch_prefill(tree, deeper, words(2), 3, 0));
    assert_ok(bough_branch_prefill(tree, c, words(3), 2, 0));
    assert_int_equal(pressure().n_cells_used, 20);
    expect_children(root, (bough_branch[]){a, b, c}, 3);

    assert_fails(bough_branch_prune(tree, b), BOUGH_ECHILDREN, "2");
    assert_ok(bough_branch_prune(tree, beside));
    assert_int_equal(pressure().n_cells_used, 20);
    assert_ok(bough_branch_prune_subtree(tree, b));
    expect_stale(b);
    expect_stale(below);
    expect_stale(deeper);
    expect_children(root, (bough_branch[]){a, c}, 2);
    assert_true(pressure().n_cells_used == 12 && pressure().n_branches == 3);
    expect_free_cells_usable();
}

TEST(t4_keep_only_leaves_one_root)
{
    OPEN(TINY_PLAIN, .n_sequences = 8);
    bough_branch older = prompt(4), root = prompt(10), winner = fork_of(root), younger = prompt(2);
    assert_ok(bough_branch_prefill(tree, winner, words(1), 5, 0));
    assert_ok(bough_branch_prefill(tree, root, words(2), 3, 0));
    bough_branch others[] = {older, younger, root, fork_of(root), fork_of(fork_of(winner))};

    assert_ok(bough_branch_keep_only(tree, winner));
    for (size_t i = 0; i < COUNT_OF(others); i++) expect_stale(others[i]);
    bough_branch_info info = info_of(winner);
    assert_true(info.parent == 0 && info.fork_head == 0 && info.n_children == 0);
    assert_true(pressure().n_branches == 1 && pressure().n_cells_used == 15);
    assert_ok(bough_branch_decode(tree, winner, 9));
    expect_fresh(winner);
}

TEST(t4_a_deep_chain_is_pruned_without_recursion)
{
    enum { DEPTH = 100000 };
    OPEN(TINY_PLAIN, .n_sequences = 2);
    for (int keep_last = 0; keep_last < 2; keep_last++) {
        bough_branch root = prompt(2), last = root;
        for (int i = 0; i < DEPTH; i++) {
            last = fork_of(last);
            assert_ok(bough_branch_accept(tree, last, i % TINY_VOCAB));
        }
        assert_int_equal(info_of(last).n_tokens, 2 + DEPTH);
        if (keep_last) assert_ok(bough_branch_keep_only(tree, last));
        assert_ok(bough_branch_prune_subtree(tree, keep_last ? last : root));
        assert_true(pressure().n_branches == 0 && pressure().n_cells_used == 0);
    }
}

TEST(t5_a_parent_takes_over_from_its_child)
{
    OPEN(TINY_PLAIN, .n_sequences = 4);
    bough_branch root = prompt(6), parent = fork_of(root);
    bough_branch child = fork_of(parent), sibling = fork_of(parent);
    assert_ok(bough_branch_reseed(tree, child, 77));
    generate(child, 4, NULL);

    bough_branch twin = fork_of(child);
    assert_fails(bough_branch_fast_forward(tree, parent, child), BOUGH_ECHILDREN, "child");
    assert_fails(bough_branch_fast_forward(tree, parent, twin), BOUGH_EINVAL, "direct child");
    assert_fails(bough_branch_fast_forward(tree, parent, parent), BOUGH_EINVAL, "direct child");
    bough_token expected[5], got[5];
    generate(twin, 5, expected);
    bough_metrics metrics = metrics_of(twin);
    assert_ok(bough_branch_prune(tree, twin));

    int n_passes = spy.n_passes;
    assert_ok(bough_branch_fast_forward(tree, parent, child));
    assert_int_equal(spy.n_passes, n_passes);
    expect_stale(child);
    bough_branch_info info = info_of(parent);
    assert_true(info.parent == root && info.fork_head == 6 && info.n_children == 1);
    assert_true(info.position == 9 && info.n_pending == 1);
    assert_fails(bough_branch_fast_forward(tree, parent, sibling), BOUGH_EDIVERGED, "since");

    generate(parent, 5, got);
    assert_memory_equal(got, expected, sizeof got);
    assert_true(metrics_of(parent).logprob == metrics.logprob);
}

TEST(t5_a_parent_that_moved_is_refused)
{
    OPEN(TINY_PLAIN, .n_sequences = 4);
    bough_branch parent = prompt(6), before_accept = fork_of(parent);
    assert_ok(bough_branch_accept(tree, parent, 3));
    assert_fails(bough_branch_fast_forward(tree, parent, before_accept), BOUGH_EDIVERGED, "since");
    bough_branch before_decode = fork_of(parent);
    assert_ok(bough_branch_decode(tree, parent, 3));
    assert_fails(bough_branch_fast_forward(tree, parent, before_decode), BOUGH_EDIVERGED, "since");
    bough_branch before_rewind = fork_of(parent);
    assert_ok(bough_branch_rewind(tree, parent, 6));
    assert_fails(bough_branch_fast_forward(tree, parent, before_rewind), BOUGH_EDIVERGED, "since");

    /* Neither a pick nor a failed decode is a move. */
    bough_token token;
    bough_branch before_nothing = fork_of(parent);
    assert_ok(bough_branch_sample(tree, parent, &token));
    spy.abort_in_pass = spy.n_passes + 1;
    assert_fails(bough_branch_decode(tree, parent, 3), BOUGH_EABORTED, "");
    assert_ok(bough_branch_fast_forward(tree, parent, before_nothing));
}

TEST(t6_a_branch_reads_back)
{
    OPEN(TINY_PLAIN, .n_sequences = 4);
    bough_branch root = prompt(4), child = fork_of(root);
    assert_ok(bough_branch_prefill(tree, child, words(0) + 4, 2, 0));
    assert_ok(bough_branch_accept(tree, child, words(0)[6]));

    bough_branch_info info = info_of(child);
    assert_true(info.parent == root && info.fork_head == 4 && info.position == 6);
    assert_true(info.n_tokens == 7 && info.n_pending == 1 && info.resident && !info.poisoned);
    assert_int_equal(info_of(fork_of(child)).fork_head, 6);
    assert_true(info_of(root).parent == 0 && info_of(root).fork_head == 0);

    const bough_token *tokens;
    size_t n;
    for (size_t first = 0; first <= 7; first++) {
        assert_ok(bough_branch_get_tokens(tree, child, first, &tokens, &n));
        assert_int_equal(n, 7 - first);
        assert_memory_equal(tokens, words(0) + first, n * sizeof *tokens);
    }
    assert_fails(bough_branch_get_tokens(tree, child, 8, &tokens, &n), BOUGH_EINVAL, "7 tokens");
}

TEST(lent_arrays_may_be_passed_to_the_next_call)
{
    OPEN(TINY_PLAIN, .n_sequences = 8);
    bough_branch root = prompt(20), copy = prompt(0), made[3];
    const bough_token *tokens;
    size_t n;
    assert_ok(bough_branch_get_tokens(tree, root, 0, &tokens, &n));
    assert_ok(bough_branch_prefill(tree, copy, tokens, n, 0));
    expect_logits(logits_of(copy), logits_of(root));

    assert_ok(bough_branch_fork_many(tree, root, 0, 3, made));
    for (int step = 0; step < 2; step++) {
        const bough_branch *children;
        bough_token picked[3];
        assert_ok(bough_branch_get_children(tree, root, &children, &n));
        assert_ok(bough_tree_generate(tree, children, n, picked));
    }
    for (size_t i = 0; i < 3; i++) assert_int_equal(info_of(made[i]).n_tokens, 22);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(t2_a_handle_ends_with_its_branch),
        cmocka_unit_test(t3_a_fork_shares_and_inherits),
        cmocka_unit_test(t3_forks_are_small_and_need_nothing_of_the_engine),
        cmocka_unit_test(t4_prunes_free_what_no_one_else_holds),
        cmocka_unit_test(t4_keep_only_leaves_one_root),
        cmocka_unit_test(t4_a_deep_chain_is_pruned_without_recursion),
        cmocka_unit_test(t5_a_parent_takes_over_from_its_child),
        cmocka_unit_test(t5_a_parent_that_moved_is_refused),
        cmocka_unit_test(t6_a_branch_reads_back),
        cmocka_unit_test(lent_arrays_may_be_passed_to_the_next_call),
    };
    return RUN(tests);
}
