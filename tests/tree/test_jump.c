/* G6: jump forward, on a vocabulary small enough to reason about and on a real one. */
#include "base/alloc.h"
#include "support/real_model.h"
#include "tree/rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void open_tree(void)
{
    OPEN_WITH_TEXT(TINY_PLAIN, .n_sequences = 8);
}

/* Jumps without a decode, and gives the new tokens' spellings, each followed by '|'. */
static const char *jump(bough_branch branch)
{
    static char list[512];
    size_t first = info_of(branch).n_tokens, n_forced, n;
    const bough_token *tokens;
    assert_ok(bough_tree_jump_forward(tree, &branch, 1, BOUGH_JUMP_NO_DECODE, NULL, &n_forced));
    assert_ok(bough_branch_get_tokens(tree, branch, first, &tokens, &n));
    assert_int_equal(n_forced, n);
    char *end = list;
    *end = '\0';
    for (size_t i = 0, n_bytes; i < n; i++) {
        const char *bytes;
        assert_ok(bough_token_get_bytes(model, tokens[i], &bytes, &n_bytes));
        end += sprintf(end, "%.*s|", (int)n_bytes, bytes);
    }
    return list;
}

static bough_branch empty_under(const char *gbnf)
{
    bough_branch root = prompt(0);
    set_gbnf(root, gbnf);
    return root;
}

TEST(g6_what_the_model_could_write_otherwise_is_left_to_it)
{
    const struct {
        const char *gbnf, *tokens;
    } cases[] = {
        {"root ::= \"x the cat\"", "x| the| cat|"},
        {"root ::= \"x the cat\" [.!]", "x| the| cat|"},
        {"root ::= \"x the cat\" [s!]", "x| the|"}, /* " cats" */
        {"root ::= \"xab\" [cd]", "x|"},            /* "bc" starts inside "ab" */
        {"root ::= \"x\" (\"木\" | \"本\")", "x|"},
        {"root ::= \"x木\" [.!]", "x|\xE6|\x9C|\xA8|"},
        {"root ::= \"xyñz\"", "x|y|"}, /* it has no token */
        {"root ::= \"x\" <[3]> \"y\"", "x|"},
        {"root ::= \"<s></s>\"", "<|s|>|<|/|s|>|"},
        {"root ::= \"x<tool>y\"", "x|"},
        {"root ::= \"x<to\" (\"ol>\" | \"p\")", "x|"},
        {"root ::= \"x\"?", ""},
        {"", ""},
    };
    open_tree();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        bough_branch root = empty_under(cases[i].gbnf);
        assert_string_equal(jump(root), cases[i].tokens);
        assert_string_equal(jump(root), "");
    }
}

TEST(g6_the_text_goes_on_from_the_tokens_before_it)
{
    open_tree();
    bough_branch root = empty_under("root ::= \"a\" \"bc the\"");
    ACCEPT(root, "a"); /* which the tokeniser would have joined to the "b" */
    assert_string_equal(jump(root), "bc| the|");

    root = empty_under("root ::= (\"木\" | \"本\") \" cat\" | \"x木 cat\"");
    bough_branch inside = fork_of(root), after_junk = prompt(0);
    ACCEPT(inside, "x", "\xE6");
    assert_string_equal(jump(inside), "\x9C|\xA8| cat|");
    ACCEPT(root, "\xE6");
    assert_string_equal(jump(root), "");

    ACCEPT(after_junk, "\xA8", "\xE6");
    set_gbnf(after_junk, "root ::= \" cat\"");
    assert_string_equal(jump(after_junk), " cat|");
}

TEST(g6_many_branches_jump_in_one_pass_with_what_they_had_pending)
{
    open_tree();
    bough_branch five[] = {prompt_under("root ::= [xy] \" the cat\" [.!]"), 0,
                           prompt_under("root ::= \"12345\""), prompt(1), prompt(1)};
    ACCEPT(five[0], "y");
    ACCEPT(five[3], "q");
    size_t n_forced[5];
    int n_passes = spy.n_passes;
    assert_ok(bough_tree_jump_forward(tree, five, 5, 0, NULL, n_forced));
    assert_int_equal(spy.n_passes, n_passes + 1);
    assert_memory_equal(n_forced, ((size_t[]){2, 0, 3, 0, 0}), sizeof n_forced);
    assert_string_equal(text_from(five[0], 1), "y the cat");
    assert_string_equal(allowed_by(five[0]), "!|.|");
    for (size_t i = 0; i < 5; i++)
        if (five[i]) expect_fresh(five[i]);

    int n_masks = spy.n_masks;
    assert_ok(bough_tree_jump_forward(tree, five, 5, 0, NULL, n_forced));
    assert_true(spy.n_passes == n_passes + 1 && spy.n_masks == n_masks && n_forced[0] == 0);
}

TEST(g6_tokens_left_pending_cost_no_pass_of_their_own)
{
    open_tree();
    bough_branch root = prompt_under("root ::= [xy] \" the cat: \" [0-9] \" cats.\"");
    int n_passes = spy.n_passes;
    for (int step = 0; step < 3; step++) {
        generate(root, 1, NULL);
        jump(root);
    }
    assert_int_equal(spy.n_passes, n_passes + 2);
    assert_string_equal(text_from(root, 1) + strlen("x the cat: 0"), " cats.</s>");
}

TEST(g6_forced_tokens_count_as_accepts_without_logits)
{
    static const float flat[TINY_VOCAB];
    open_tree();
    spy.logits = flat;
    bough_sampling sampling = seeded(7);
    sampling.presence_penalty = 50;
    bough_branch parent = prompt_under("root ::= \"xy:\" [p-z]{30}");
    assert_ok(bough_branch_set_sampling(tree, parent, &sampling));
    bough_branch by_hand, late = fork_of(parent);
    assert_ok(bough_branch_fork(tree, parent, BOUGH_FORK_NO_LOGITS, &by_hand));
    ACCEPT(by_hand, "x", "y", ":");
    assert_string_equal(jump(parent), "x|y|:|");
    assert_int_equal(metrics_of(parent).n_scored, 0);
    assert_fails(bough_branch_fast_forward(tree, parent, late), BOUGH_EDIVERGED, "");

    bough_token got[9], expected[9];
    generate(parent, 9, got);
    generate(by_hand, 9, expected);
    assert_memory_equal(got, expected, sizeof got);
    assert_null(strpbrk(text_from(parent, 4), "xy"));
}

TEST(g6_a_jump_stops_at_its_limits)
{
    open_tree();
    bough_branch root = prompt_under("root ::= \"x\"{9000}"),
                 pair[] = {fork_of(root), fork_of(root)};
    size_t counts[] = {5, 0};
    assert_ok(bough_tree_jump_forward(tree, pair, 2, 0, counts, counts));
    assert_true(counts[0] == 5 && counts[1] == 0 && info_of(pair[0]).position == 6);
    assert_ok(bough_branch_keep_only(tree, pair[0]));
    assert_ok(bough_tree_jump_forward(tree, pair, 1, 0, NULL, counts));
    assert_int_equal(info_of(pair[0]).position, TINY_CONTEXT);
    ACCEPT(pair[0], "x");
    assert_string_equal(jump(pair[0]), "");
}

TEST(g6_a_jump_that_fails_changes_nothing)
{
    OPEN_WITH_TEXT(TINY_PLAIN, .n_cells = 256, .n_batch = 8, .keep_cells = true);
    bough_branch root = prompt_under("root ::= [xy] \"-\"{10} \" cat\" [s!]");
    ACCEPT(root, "x");
    bough_branch three[] = {fork_of(root), root, fork_of(root)}, filler = prompt(230);
    assert_ok(bough_tree_flush(tree, three, 1));
    bough_branch child = fork_of(three[0]);
    for (int fault = 0; fault < 4; fault++) {
        const bough_status expected[] = {BOUGH_EFULL, BOUGH_EABORTED, BOUGH_ELIMIT, BOUGH_EINVAL};
        uint64_t before[] = {fingerprint(three[0]), fingerprint(root)};
        spy.abort_in_pass = fault == 1 ? spy.n_passes + 3 : 0;
        spy.fail_mask = fault == 2 ? spy.n_masks + 1 : 0;
        if (fault == 3) three[2] = root;
        assert_fails(bough_tree_jump_forward(tree, three, 3, 0, NULL, NULL), expected[fault], "");
        assert_true(fingerprint(three[0]) == before[0] && fingerprint(root) == before[1]);
        if (fault == 0) assert_ok(bough_branch_prune(tree, filler));
    }
    assert_fails(bough_tree_jump_forward(tree, three, 2, 2, NULL, NULL), BOUGH_EINVAL, "flags");
    assert_ok(bough_branch_fast_forward(tree, three[0], child));
    assert_ok(bough_tree_jump_forward(tree, three, 2, 0, NULL, NULL));
    assert_string_equal(text_from(root, 1), "x----------");
    expect_fresh(three[0]);
}

static ptrdiff_t jump_again(void *state, const char *bytes, size_t n_bytes, void *n_calls)
{
    (void)state, (void)bytes, (void)n_bytes;
    static const bough_branch NONE[64];
    mem_set_hook(fail_nth, &(long){0});
    bough_status status = bough_tree_jump_forward(tree, NONE, COUNT_OF(NONE), 0, NULL, NULL);
    mem_set_hook(NULL, NULL);
    assert_fails(status, BOUGH_EINVAL, "a callback cannot call its tree");
    ++*(int *)n_calls;
    return -1;
}

TEST(a_jump_from_within_a_jump_is_refused_before_it_moves_the_buffers)
{
    open_tree();
    bough_branch root = prompt_under("root ::= \"-\"{3}");
    int n_calls = 0;
    set_tracker(root, (bough_tracker_options){
                          .unit = BOUGH_UNIT_CUSTOM, .find_unit = jump_again, .user = &n_calls});
    assert_string_equal(jump(root), "-|-|-|");
    assert_int_equal(n_calls, 3);
}

TEST(d4_a_jump_that_poisons_a_branch_still_takes_its_tokens_back)
{
    OPEN_WITH_TEXT(TINY_RECURRENT, .n_batch = 8, .keep_cells = true);
    bough_branch root = prompt_under("root ::= \"-\"{20}");
    spy.abort_after_pass = spy.n_passes + 1;
    assert_fails(bough_tree_jump_forward(tree, &root, 1, 0, NULL, NULL), BOUGH_EABORTED, "");
    spy.abort_after_pass = 0;
    assert_true(info_of(root).poisoned && info_of(root).n_tokens == 1);
    assert_ok(bough_branch_replay(tree, root));
    assert_ok(bough_tree_jump_forward(tree, &root, 1, 0, NULL, NULL));
    assert_int_equal(info_of(root).position, 21);
    expect_fresh(root);
}

/* ---- A real tokeniser -------------------------------------------------------------------- */

/* Forces the first `n_bytes` of the text, and lets anything follow. */
static bough_branch forcing(const char *text, size_t n_bytes, const char *then)
{
    char *gbnf;
    size_t length;
    FILE *out = open_memstream(&gbnf, &length);
    fputs("root ::= \"", out);
    for (size_t i = 0; i < n_bytes; i++)
        fprintf(out, strchr("\"\\\n\t", text[i]) ? "\\x%02X" : "%c", text[i]);
    fprintf(out, "\" %s", then);
    fclose(out);
    bough_branch root = empty_under(gbnf);
    free(gbnf);
    return root;
}

/* Accepts the first tokens by hand and jumps. Returns how many the branch then has. */
static size_t follow(bough_branch branch, const bough_token *expected, size_t n_by_hand)
{
    for (size_t i = 0; i < n_by_hand; i++)
        assert_ok(bough_branch_accept(tree, branch, expected[i]));
    jump(branch);
    const bough_token *tokens;
    size_t n;
    assert_ok(bough_branch_get_tokens(tree, branch, 0, &tokens, &n));
    for (size_t i = 0; i < n; i++)
        CHECK(tokens[i] == expected[i], "token %zu differs in: %s", i, text_from(branch, 0));
    assert_ok(bough_branch_prune(tree, branch));
    return n;
}

TEST(g6_forced_text_gets_the_tokens_of_the_whole_text)
{
    const char *const texts[] = {
        "{\"name\": \"Ingrid Vasquez\", \"tags\": [\"a\", {}], \"year\":1987}",
        "It's unbelievably añ🪴木 — they'll've gone<|im_end|>...",
        "def f(x):\n\n    return  x\t+ n_settled  \n",
    };
    rig_open(real_model_load("q8_0", false),
             (bough_tree_options){.n_cells = 256, .n_sequences = 1});
    for (size_t t = 0; t < COUNT_OF(texts); t++) {
        const char *text = texts[t];
        bough_token *expected;
        size_t n, n_bytes = strlen(text), n_taken = 0;
        assert_ok(bough_tokenize(model, text, n_bytes, 0, &expected, &n));
        for (size_t i = 0; i < n; i++)
            assert_int_equal(follow(forcing(text, n_bytes, ""), expected, i), n);
        for (size_t cut = 1; cut <= n_bytes; cut++)
            if ((text[cut] & 0xC0) != 0x80) n_taken = follow(forcing(text, cut, ".*"), expected, 0);
        assert_true(n_taken + 3 >= n && n_taken < n);
        bough_free(expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(g6_what_the_model_could_write_otherwise_is_left_to_it),
        cmocka_unit_test(g6_the_text_goes_on_from_the_tokens_before_it),
        cmocka_unit_test(g6_many_branches_jump_in_one_pass_with_what_they_had_pending),
        cmocka_unit_test(g6_tokens_left_pending_cost_no_pass_of_their_own),
        cmocka_unit_test(g6_forced_tokens_count_as_accepts_without_logits),
        cmocka_unit_test(g6_a_jump_stops_at_its_limits),
        cmocka_unit_test(g6_a_jump_that_fails_changes_nothing),
        cmocka_unit_test(a_jump_from_within_a_jump_is_refused_before_it_moves_the_buffers),
        cmocka_unit_test(d4_a_jump_that_poisons_a_branch_still_takes_its_tokens_back),
        cmocka_unit_test(g6_forced_text_gets_the_tokens_of_the_whole_text),
    };
    return RUN(tests);
}
