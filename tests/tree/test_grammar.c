/* Grammars on branches: setting them, and what forks and accepts do with them. */
#include "base/alloc.h"
#include "tree/rig.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

static void open_tree(void)
{
    OPEN_WITH_TEXT(TINY_PLAIN, .n_sequences = 20);
}

static bough_grammar *compile_for(bough_vocab *vocab, const char *regex)
{
    bough_grammar *grammar;
    assert_ok(
        bough_grammar_compile(vocab, BOUGH_GRAMMAR_REGEX, regex, strlen(regex), NULL, &grammar));
    return grammar;
}

static bough_vocab *vocab_of(bough_model *owner)
{
    bough_vocab *vocab;
    assert_ok(bough_model_get_vocab(owner, &vocab));
    return vocab;
}

static bough_status set_text(bough_branch branch, bough_grammar_kind kind, const char *text)
{
    return bough_branch_set_grammar_text(tree, branch, kind, text, strlen(text), NULL);
}

/* ---- Setting one ------------------------------------------------------------------------- */

TEST(g1_each_language_can_be_set_replaced_and_removed)
{
    open_tree();
    bough_branch root = prompt(1);
    assert_true(!info_of(root).has_grammar && info_of(root).complete);
    size_t n_free = strlen(allowed_by(root));

    assert_ok(set_text(root, BOUGH_GRAMMAR_GBNF, "root ::= \"ab\" | \"x\""));
    assert_true(info_of(root).has_grammar && !info_of(root).complete);
    assert_string_equal(allowed_by(root), "ab|a|x|");
    ACCEPT(root, "a");
    assert_ok(set_text(root, BOUGH_GRAMMAR_REGEX, "123?"));
    assert_string_equal(allowed_by(root), "12|123|1|");
    ACCEPT(root, "12");
    assert_true(info_of(root).complete);
    assert_string_equal(allowed_by(root), END "|3|");
    assert_ok(set_text(root, BOUGH_GRAMMAR_SCHEMA, "{\"const\": true}"));
    ACCEPT(root, "t");
    assert_string_equal(finish(root), "a12true" END);

    bough_branch three[] = {fork_of(root), fork_of(root), fork_of(root)};
    assert_ok(bough_branch_set_grammar(tree, three[0], NULL));
    assert_ok(bough_branch_set_grammar_text(tree, three[1], BOUGH_GRAMMAR_GBNF, NULL, 0, NULL));
    assert_ok(set_text(three[2], BOUGH_GRAMMAR_SCHEMA, ""));
    for (size_t i = 0; i < 3; i++)
        assert_true(!info_of(three[i]).has_grammar && strlen(allowed_by(three[i])) == n_free);
    assert_string_equal(allowed_by(root), END "|");
}

TEST(g1_t1_roots_share_a_compiled_grammar_and_not_their_place_in_it)
{
    open_tree();
    bough_root_options options;
    bough_root_options_init(&options, sizeof options);
    options.grammar = compile_for(vocab_of(model), "xy|yz");
    bough_branch a, b;
    assert_ok(bough_branch_create(tree, &options, &a));
    assert_ok(bough_branch_create(tree, &options, &b));
    bough_grammar_free(options.grammar);
    ACCEPT(a, "x");
    assert_string_equal(allowed_by(b), "x|y|");
    ACCEPT(b, "y");
    assert_string_equal(allowed_by(a), "y|");
    assert_string_equal(allowed_by(b), "z|");
}

/* The allocator is likely to give each grammar the address of the one before last. */
TEST(a_mask_does_not_outlive_its_grammar)
{
    open_tree();
    bough_branch root = prompt(1);
    for (char letter[] = "p"; letter[0] <= 'z'; letter[0]++) {
        assert_ok(bough_branch_set_grammar(tree, root, NULL));
        assert_ok(set_text(root, BOUGH_GRAMMAR_REGEX, letter));
        assert_int_equal(allowed_by(root)[0], letter[0]);
    }
}

TEST(g2_a_refused_grammar_leaves_the_old_one_in_its_place)
{
    open_tree();
    bough_branch root = prompt_under("root ::= \"xyz\"");
    ACCEPT(root, "x");
    assert_ok(bough_branch_set_grammar_order(tree, root, BOUGH_SAMPLE_FIRST));
    uint64_t before = fingerprint(root);
    assert_fails(set_text(root, BOUGH_GRAMMAR_GBNF, "\nroot ::= nowhere"), BOUGH_EGRAMMAR,
                 "line 2");
    assert_fails(set_text(root, BOUGH_GRAMMAR_GBNF, " "), BOUGH_EGRAMMAR, "root");
    assert_fails(set_text(root, BOUGH_GRAMMAR_REGEX, "(oak"), BOUGH_EGRAMMAR, "column");
    assert_fails(
        set_text(root, BOUGH_GRAMMAR_SCHEMA, "{\"type\": \"array\", \"uniqueItems\": true}"),
        BOUGH_EUNSUPPORTED, "uniqueItems");
    assert_int_equal(fingerprint(root), before);
    assert_string_equal(finish(root), "xyz" END);
}

TEST(a_grammar_needs_the_same_tokens_but_not_the_same_model)
{
    open_tree();
    bough_branch root = prompt(1);
    bough_model *twin = tiny_model_with_text(TINY_RECURRENT);
    bough_grammar *grammar = compile_for(vocab_of(twin), "ok the cat");
    bough_model_free(twin);
    assert_ok(bough_branch_set_grammar(tree, root, grammar));
    bough_grammar_free(grammar);

    bough_vocab_entry entries[TINY_VOCAB];
    for (bough_token token = 0; token < TINY_VOCAB; token++) {
        assert_ok(
            bough_token_get_bytes(model, token, &entries[token].bytes, &entries[token].n_bytes));
        entries[token].flags =
            (token < 4 ? BOUGH_TOKEN_CONTROL : 0) | (token == 2 ? BOUGH_TOKEN_END : 0);
    }
    const char *const causes[] = {"no vocabulary", "of 127 tokens", "token 127 differs",
                                  "token 3 differs"};
    for (size_t i = 0; i < COUNT_OF(causes); i++) {
        bough_vocab *vocab = NULL;
        if (i == 2) entries[127].bytes = "!";
        if (i == 3) entries[3].flags = 0;
        if (i > 0) assert_ok(bough_vocab_create(entries, TINY_VOCAB - (i == 1), &vocab));
        bough_root_options options = {sizeof options, .grammar = compile_for(vocab, "a")};
        assert_fails(bough_branch_set_grammar(tree, root, options.grammar), BOUGH_EINVAL,
                     causes[i]);
        assert_fails(bough_branch_create(tree, &options, &(bough_branch){0}), BOUGH_EINVAL,
                     causes[i]);
        bough_grammar_free(options.grammar);
        bough_vocab_free(vocab);
    }
    assert_int_equal(pressure().n_branches, 1);
    assert_ok(bough_tree_jump_forward(tree, &root, 1, 0, NULL, NULL));
    assert_string_equal(text_from(root, 1), "ok the cat");

    OPEN(TINY_PLAIN, .n_cells = 256);
    assert_fails(set_text(prompt(1), BOUGH_GRAMMAR_REGEX, "a"), BOUGH_EUNSUPPORTED, "no tokeniser");
}

static void *ask_for_vocab(void *unused)
{
    (void)unused;
    bough_vocab *vocab = NULL;
    bough_model_get_vocab(model, &vocab);
    return vocab;
}

TEST(threads_get_one_vocabulary)
{
    open_tree();
    pthread_t threads[8];
    void *vocabs[COUNT_OF(threads)];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, ask_for_vocab, NULL), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++) pthread_join(threads[i], &vocabs[i]);
    for (size_t i = 0; i < COUNT_OF(threads); i++) assert_ptr_equal(vocabs[i], vocab_of(model));
}

/* The sanitizers find what is freed too early, or never. */
TEST(model_grammar_tree_and_matcher_may_be_freed_in_any_order)
{
    rig_close();
    for (int order = 0; order < 24; order++) {
        model = tiny_model_with_text(TINY_PLAIN);
        bough_tree_options options = {sizeof options, .n_sequences = 2, .n_threads = 1};
        assert_ok(bough_tree_create(model, &options, &tree));
        bough_grammar *grammar = compile_for(vocab_of(model), "x+");
        bough_matcher *matcher;
        assert_ok(bough_matcher_create(grammar, &matcher));
        bough_branch root = prompt(1);
        assert_ok(bough_branch_set_grammar(tree, root, grammar));
        bough_token x = token_for("x"), y = token_for("y");

        int left[] = {0, 1, 2, 3};
        for (int n = 4, code = order; n > 0; code /= n--) {
            int which = left[code % n];
            left[code % n] = left[n - 1];
            if (which == 0) bough_model_free(model), model = NULL;
            if (which == 1) bough_grammar_free(grammar);
            if (which == 2) bough_tree_free(tree), tree = NULL;
            if (which == 3) bough_matcher_free(matcher), matcher = NULL;
            if (matcher) assert_ok(bough_matcher_accept(matcher, x));
            if (tree) assert_ok(bough_branch_accept(tree, fork_of(root), x));
            if (tree) assert_fails(bough_branch_accept(tree, root, y), BOUGH_ENOTOKEN, "");
        }
    }
}

/* ---- Forks and decodes ------------------------------------------------------------------- */

TEST(b16_t3_a_fork_goes_on_as_its_parent_would)
{
    open_tree();
    bough_sampling sampling = seeded(1);
    sampling.temperature = 0;
    sampling.repeat_penalty = 1.5F;
    sampling.penalty_window = 32;
    bough_branch unforked = prompt_under("root ::= [a-z ]{80}"),
                 parent = prompt_under("root ::= [a-z ]{80}");
    assert_ok(bough_branch_set_sampling(tree, unforked, &sampling));
    assert_ok(bough_branch_set_sampling(tree, parent, &sampling));
    bough_token expected[20], by_parent[20], by_child[10];
    generate(unforked, 20, expected);
    generate(parent, 10, by_parent);
    bough_branch child = fork_of(parent);
    generate(child, 10, by_child);
    generate(parent, 10, by_parent + 10);
    assert_memory_equal(by_parent, expected, sizeof expected);
    assert_memory_equal(by_child, expected + 10, sizeof by_child);
    const char *text = finish(child);
    assert_int_equal(strspn(text, "abcdefghijklmnopqrstuvwxyz "), 80);
    assert_string_equal(text + 80, END);
}

static bool count_allocation(size_t n_bytes, void *count)
{
    (void)n_bytes;
    ++*(int *)count;
    return true;
}

TEST(t3_d5_forks_at_any_depth_and_steady_steps_allocate_nothing)
{
    open_tree();
    bough_branch deep = prompt_under("root ::= \"(\" root \")\" | \"x\""), kids[64];
    for (int i = 0; i < 300; i++) ACCEPT(deep, "(");
    bough_branch steady = prompt_under("root ::= [a-c]+ \"木\"{9}");
    static float logits[TINY_VOCAB];
    logits[token_for("\xE6")] = -INFINITY;
    spy.logits = logits;
    assert_ok(bough_branch_decode(tree, steady, 0));
    generate(steady, 20, NULL);
    assert_ok(bough_branch_fork_many(tree, deep, 0, 64, kids));
    for (size_t i = 0; i < 64; i++) assert_ok(bough_branch_prune(tree, kids[i]));

    int n_allocations = 0, n_masks = spy.n_masks;
    mem_set_hook(count_allocation, &n_allocations);
    assert_ok(bough_branch_fork_many(tree, deep, 0, 64, kids));
    assert_int_equal(spy.n_masks, n_masks);
    generate(steady, 20, NULL);
    mem_set_hook(NULL, NULL);
    assert_int_equal(n_allocations, 0);

    ACCEPT(kids[63], "x");
    for (int i = 0; i < 300; i++) ACCEPT(kids[63], ")");
    assert_string_equal(allowed_by(kids[63]), END "|");
    assert_string_equal(allowed_by(deep), "(|x|");
}

TEST(t5_a_parent_takes_over_the_grammar_of_its_child)
{
    open_tree();
    bough_branch parent = prompt_under("root ::= \"xyz\""), child = fork_of(parent);
    ACCEPT(child, "x");
    assert_ok(bough_branch_fast_forward(tree, parent, child));
    assert_string_equal(allowed_by(parent), "y|");

    child = fork_of(parent);
    set_gbnf(child, "root ::= \"7\"");
    assert_ok(bough_branch_set_grammar_order(tree, child, BOUGH_SAMPLE_FIRST));
    assert_ok(bough_branch_fast_forward(tree, parent, child));
    assert_int_equal(info_of(parent).grammar_order, BOUGH_SAMPLE_FIRST);
    assert_string_equal(finish(parent), "x7" END);
}

TEST(d12_only_accepts_move_the_grammar)
{
    open_tree();
    bough_branch root = prompt_under("root ::= \"xxy\"");
    assert_ok(
        bough_branch_prefill(tree, root, (bough_token[]){token_for("x"), token_for("!")}, 2, 0));
    ACCEPT(root, "x");
    assert_ok(bough_tree_flush(tree, &root, 1));
    assert_ok(bough_branch_replay(tree, root));
    assert_string_equal(finish(root), "x!xxy" END);
}

/* ---- What is allowed --------------------------------------------------------------------- */

TEST(s2_an_illegal_token_is_refused_and_changes_nothing)
{
    open_tree();
    bough_branch root = prompt_under("root ::= \"a\" [x-z]");
    const char *const illegal[] = {"b", "ab", END, "<|mark|>"};
    for (int with_logits = 1; with_logits >= 0; with_logits--) {
        uint64_t before = fingerprint(root);
        for (size_t i = 0; i < COUNT_OF(illegal); i++)
            assert_fails(bough_branch_accept(tree, root, token_for(illegal[i])), BOUGH_ENOTOKEN,
                         "grammar");
        assert_int_equal(fingerprint(root), before);
        assert_ok(bough_branch_prefill(tree, root, words(1), 1, BOUGH_DECODE_NO_LOGITS));
    }
}

TEST(b18_a_control_token_is_not_its_spelling)
{
    open_tree();
    bough_branch root = prompt_under("root ::= \"a\" <[3]>");
    ACCEPT(root, "a");
    assert_fails(bough_branch_accept(tree, root, token_for("<")), BOUGH_ENOTOKEN, "");
    ACCEPT(root, "<|mark|>");
    assert_true(info_of(root).complete);

    root = prompt_under("root ::= \"<|mark|>\"");
    assert_string_equal(allowed_by(root), "<|");
}

TEST(b17_g4_a_lazy_grammar_holds_from_its_trigger)
{
    open_tree();
    const char gbnf[] = "root ::= \"@run:\" (\"mow\" | \"dig\")";
    bough_grammar_options options;
    bough_grammar_options_init(&options, sizeof options);
    options.trigger_patterns = (const char *[]){"@run:"};
    options.n_trigger_patterns = 1;
    bough_branch root = prompt(1);
    assert_ok(bough_branch_set_grammar_text(tree, root, BOUGH_GRAMMAR_GBNF, gbnf, strlen(gbnf),
                                            &options));
    ACCEPT(root, "ok ", "@ru");
    assert_true(info_of(root).waiting && info_of(root).complete);
    assert_ok(bough_tree_jump_forward(tree, &root, 1, 0, NULL, NULL));
    ACCEPT(fork_of(root), END);

    bough_branch other = fork_of(root);
    uint64_t before = fingerprint(other);
    assert_fails(bough_branch_accept(tree, other, token_for("n:x")), BOUGH_ENOTOKEN, "");
    assert_int_equal(fingerprint(other), before);

    ACCEPT(root, "n:m");
    assert_true(!info_of(root).waiting && !info_of(root).complete && info_of(other).waiting);
    assert_string_equal(allowed_by(root), "ow|o|");
    assert_string_equal(finish(root), "ok @run:mow" END);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(g1_each_language_can_be_set_replaced_and_removed),
        cmocka_unit_test(g1_t1_roots_share_a_compiled_grammar_and_not_their_place_in_it),
        cmocka_unit_test(a_mask_does_not_outlive_its_grammar),
        cmocka_unit_test(g2_a_refused_grammar_leaves_the_old_one_in_its_place),
        cmocka_unit_test(a_grammar_needs_the_same_tokens_but_not_the_same_model),
        cmocka_unit_test(threads_get_one_vocabulary),
        cmocka_unit_test(model_grammar_tree_and_matcher_may_be_freed_in_any_order),
        cmocka_unit_test(b16_t3_a_fork_goes_on_as_its_parent_would),
        cmocka_unit_test(t3_d5_forks_at_any_depth_and_steady_steps_allocate_nothing),
        cmocka_unit_test(t5_a_parent_takes_over_the_grammar_of_its_child),
        cmocka_unit_test(d12_only_accepts_move_the_grammar),
        cmocka_unit_test(s2_an_illegal_token_is_refused_and_changes_nothing),
        cmocka_unit_test(b18_a_control_token_is_not_its_spelling),
        cmocka_unit_test(b17_g4_a_lazy_grammar_holds_from_its_trigger),
    };
    return RUN(tests);
}
