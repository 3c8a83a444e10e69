/* The matcher on its own: tokens, the end, forks, forced text, limits, failures and threads. */
#include "base/util.h"
#include "grammar/automaton.h"
#include "grammar/matcher.h"
#include "grammar/toy.h"

#include <string.h>

#define GBNF BOUGH_GRAMMAR_GBNF
#define SCHEMA BOUGH_GRAMMAR_SCHEMA

TEST(the_end_is_allowed_exactly_where_the_text_is_complete)
{
    bough_vocab *vocab = toy_vocab(NULL);
    bough_matcher *matcher = toy_matcher(vocab, GBNF, "root ::= \"a\" \"é\"?", NULL);
    bough_vocab_free(vocab);
    assert_false(toy_allows(matcher, TOY_END));
    assert_fails(bough_matcher_accept(matcher, TOY_END), BOUGH_ENOTOKEN, "token 256");
    assert_ok(bough_matcher_accept(matcher, 'a'));
    assert_true(toy_allows(matcher, TOY_END) && toy_allows(matcher, 0xC3));
    assert_false(toy_allows(matcher, TOY_BLANK) || toy_allows(matcher, TOY_CONTROL));

    bough_matcher *ended;
    assert_ok(bough_matcher_fork(matcher, &ended));
    assert_ok(bough_matcher_accept(ended, TOY_END));
    assert_true(toy_allows(ended, TOY_END) && !toy_allows(ended, 0xC3));
    assert_ok(bough_matcher_accept(matcher, 0xC3));
    assert_false(toy_allows(matcher, TOY_END) || bough_matcher_is_complete(matcher));
    bough_matcher_free(matcher);
    bough_matcher_free(ended);
}

TEST(b18_a_control_token_and_its_spelling_are_not_the_same)
{
    bough_vocab *vocab = toy_vocab((const char *[]){"<call>", NULL});
    bough_matcher *named = toy_matcher(vocab, GBNF, "root ::= \"a\" <[257]>", NULL);
    bough_matcher *spelled = toy_matcher(vocab, GBNF, "root ::= \"<call>\"", NULL);
    toy_feed(named, "a");
    assert_false(toy_allows(named, '<') || toy_allows(named, TOY_WORDS));
    assert_true(toy_allows(named, TOY_CONTROL));
    assert_ok(bough_matcher_accept(named, TOY_CONTROL));
    assert_true(bough_matcher_is_complete(named));
    assert_true(toy_allows(spelled, TOY_WORDS) && !toy_allows(spelled, TOY_CONTROL));
    bough_matcher_free(named);
    bough_matcher_free(spelled);

    /* A token that is both named and spelled takes both ways. */
    bough_matcher *both = toy_matcher(vocab, GBNF, "root ::= <[97]> \"1\" | \"a2\"", NULL);
    assert_ok(bough_matcher_accept(both, 'a'));
    assert_true(toy_completes(both, "1") && toy_completes(both, "2"));
    bough_matcher_free(both);
    bough_vocab_free(vocab);
}

TEST(refused_bytes_change_nothing)
{
    bough_matcher *matcher = toy_matcher(NULL, BOUGH_GRAMMAR_REGEX, "abc", NULL);
    size_t n_allowed;
    assert_fails(bough_matcher_accept_bytes(matcher, "abx", 3, &n_allowed), BOUGH_ENOTOKEN,
                 "0x78 at offset 2");
    assert_int_equal(n_allowed, 2);
    assert_true(toy_completes(matcher, "abc"));
    bough_matcher_free(matcher);
}

static void check_forced(const bough_matcher *matcher, size_t capacity, const char *expected)
{
    char bytes[64];
    size_t n_bytes;
    assert_ok(bough_matcher_get_forced_bytes(matcher, bytes, capacity, &n_bytes));
    bytes[n_bytes] = '\0';
    assert_string_equal(bytes, expected);
}

TEST(forced_bytes_stop_at_a_choice_or_an_end)
{
    bough_grammar_options options = toy_options();
    options.max_blanks = 0;
    bough_matcher *matcher =
        toy_matcher(NULL, SCHEMA, "{\"enum\": [{\"k\\\"\": \"é\"}, {\"k\\\"\": \"è\"}]}", &options);
    check_forced(matcher, 63, "{\"k\\\"\":\"\xc3");
    check_forced(matcher, 2, "{\"");
    bough_matcher_free(matcher);
    matcher = toy_matcher(NULL, GBNF, "root ::= \"ab\" \"cd\"?", NULL);
    check_forced(matcher, 63, "ab");
    bough_matcher_free(matcher);
}

TEST(bad_arguments_are_named)
{
    bough_vocab *vocab = toy_vocab(NULL);
    bough_matcher *matcher = toy_matcher(vocab, SCHEMA, "true", NULL);
    uint32_t mask[12];
    memset(mask, 0xFF, sizeof mask);
    assert_fails(bough_matcher_get_mask(matcher, mask, 8), BOUGH_EINVAL, "needs 9");
    assert_int_equal(mask['{' / 32], 0);
    assert_ok(bough_matcher_get_mask(matcher, mask, 12));
    assert_true(mask['{' / 32] != 0 && mask[11] == 0);
    assert_fails(bough_matcher_accept(matcher, TOY_WORDS), BOUGH_EINVAL, "vocabulary of 259");
    assert_fails(bough_matcher_accept(matcher, -1), BOUGH_EINVAL, "token -1");
    bough_matcher_free(matcher);

    matcher = toy_matcher(NULL, SCHEMA, "true", NULL);
    assert_fails(bough_matcher_get_mask(matcher, mask, 12), BOUGH_EINVAL, "without a vocabulary");
    bough_matcher_free(matcher);
    assert_int_equal(bough_matcher_get_mask(NULL, mask, 12), BOUGH_EINVAL);
    assert_string_equal(bough_last_error(), "`matcher` is NULL");
    bough_grammar_options options = toy_options();
    options.n_trigger_tokens = 1;
    assert_fails(toy_compile(vocab, SCHEMA, "true", &options), BOUGH_EINVAL,
                 "`trigger_tokens` is NULL");
    options.n_trigger_patterns = 1;
    assert_fails(toy_compile(vocab, SCHEMA, "true", &options), BOUGH_EINVAL,
                 "`trigger_patterns` is NULL");
    assert_fails(toy_compile(vocab, (bough_grammar_kind)7, "a", NULL), BOUGH_EINVAL, "no kind");
    assert_fails(toy_compile(vocab, GBNF, "\nroot ::= \"é\xff\"", NULL), BOUGH_EGRAMMAR,
                 "line 2, column 12: the byte 0xFF");
    bough_vocab_free(vocab);

    static const char LONG[BOUGH_MAX_TOKEN_BYTES + 1];
    bough_vocab_entry entry = {LONG, sizeof LONG, 0};
    assert_fails(bough_vocab_create(&entry, 1, &vocab), BOUGH_ELIMIT, "token 0 has 1025 bytes");
    assert_fails(bough_vocab_create(&entry, 0, &vocab), BOUGH_EINVAL, "at least one");
}

/* ---- Cost -------------------------------------------------------------------------------- */

static bool count_bytes(size_t n_bytes, void *total)
{
    *(size_t *)total += n_bytes;
    return true;
}

TEST(a_fork_costs_the_same_at_any_depth)
{
    bough_matcher *matcher = toy_matcher(NULL, SCHEMA, "{}", NULL), *copy;
    for (int depth = 0; depth < 20000; depth++) {
        size_t n_bytes = 0;
        mem_set_hook(count_bytes, &n_bytes);
        assert_ok(bough_matcher_fork(matcher, &copy));
        mem_set_hook(NULL, NULL);
        assert_int_equal(n_bytes, sizeof *matcher);
        bough_matcher_free(copy);
        toy_feed(matcher, "[");
    }
    for (int depth = 1; depth < 20000; depth++) toy_feed(matcher, "]");
    assert_true(toy_completes(matcher, "]") && !toy_completes(matcher, "]]"));
    bough_matcher_free(matcher);
}

/* Loops come back to a state that they have been in, so long texts need no more memory. */
TEST(loops_and_right_recursion_make_no_new_states)
{
    static const char *const GRAMMARS[] = {
        "root ::= item (\",\" root)?\nitem ::= \"[\" root \"]\" | \"a\"",
        "root ::= root \",\" item | item\nitem ::= \"[\" root \"]\" | \"a\"",
    };
    for (size_t i = 0; i < COUNT_OF(GRAMMARS); i++) {
        bough_matcher *matcher = toy_matcher(NULL, GBNF, GRAMMARS[i], NULL);
        toy_feed(matcher, "[a],[a],[a],");
        size_t n_states = matcher->automaton->parser.states.n;
        for (int j = 0; j < 1000; j++) toy_feed(matcher, "[a],");
        assert_int_equal(matcher->automaton->parser.states.n, n_states);
        bough_matcher_free(matcher);
    }
}

TEST(counts_are_not_copies)
{
    bough_grammar_options options = toy_options();
    options.max_memory = 200000;
    assert_ok(
        toy_compile(NULL, GBNF, "root ::= (\"[\" root? \"]\"){1000000,2000000000}", &options));
    assert_ok(toy_compile(
        NULL, SCHEMA, "{\"items\": {\"maxLength\": 1e9}, \"minItems\": 1e6, \"maxItems\": 1e30}",
        &options));
}

static const char AMBIGUOUS[] = "root ::= root root root | root root | \"a\"";

TEST(work_past_the_limit_is_an_error_and_no_free_text)
{
    bough_vocab *vocab = toy_vocab((const char *[]){"aaaaaaaa", NULL});
    bough_grammar_options options = toy_options();
    options.max_work = 50000;
    bough_matcher *matcher = toy_matcher(vocab, GBNF, AMBIGUOUS, &options);
    uint32_t mask[9];
    bough_status status;
    int n = 0;
    while ((status = bough_matcher_get_mask(matcher, mask, 9)) == BOUGH_OK && ++n < 1000)
        toy_feed(matcher, "aaaa");
    assert_fails(status, BOUGH_ELIMIT, "50000 steps at once (max_work)");
    for (size_t i = 0; i < COUNT_OF(mask); i++) assert_int_equal(mask[i], 0);
    assert_true(n > 1 && bough_matcher_is_complete(matcher));
    bough_matcher_free(matcher);

    /* With the default, the same grammar takes polynomial time. */
    matcher = toy_matcher(vocab, GBNF, AMBIGUOUS, NULL);
    for (int i = 0; i < 150; i++) toy_feed(matcher, "a");
    assert_true(toy_allows(matcher, TOY_WORDS) && !toy_allows(matcher, 'b'));
    bough_matcher_free(matcher);
    bough_vocab_free(vocab);
}

TEST(a_full_automaton_is_replaced_for_new_matchers)
{
    bough_grammar_options options = toy_options();
    options.max_memory = 1 << 20;
    bough_grammar *grammar;
    bough_matcher *old, *fresh;
    assert_ok(bough_grammar_compile(NULL, SCHEMA, "{}", 2, &options, &grammar));
    assert_ok(bough_matcher_create(grammar, &old));
    bough_status status;
    while ((status = bough_matcher_accept_bytes(old, "[", 1, NULL)) == BOUGH_OK) continue;
    assert_fails(status, BOUGH_ELIMIT, "1048576 bytes of memory (max_memory)");
    assert_ok(bough_matcher_create(grammar, &fresh));
    bough_grammar_free(grammar);
    assert_true(fresh->automaton != old->automaton);
    assert_true(toy_completes(fresh, "{\"new\": [\"states\", 1.5e3, true]}"));
    bough_matcher_free(old);
    bough_matcher_free(fresh);
}

/* ---- Failures and threads ---------------------------------------------------------------- */

static const char RICH_SCHEMA[] =
    "{\"$defs\": {\"n\": {\"type\": \"integer\", \"multipleOf\": 3, \"maximum\": 90}},"
    " \"properties\": {\"a\": {\"$ref\": \"#/$defs/n\"}, \"b\": {\"pattern\": \"^[a-z]{2,50}$\"},"
    " \"c\": {\"contains\": {\"const\": [1]}}, \"d\": {\"items\": {\"enum\": [1, \"x\"]},"
    " \"uniqueItems\": true}}, \"oneOf\": [{\"required\": [\"a\"]}, {\"additionalProperties\":"
    " {\"format\": \"date\"}}], \"unevaluatedProperties\": {\"maxLength\": 5}}";
static const char RICH_TEXT[] =
    "{\"a\": 12, \"b\": \"oak\", \"c\": [[1]], \"d\": [1], \"é\": \"x\"}";

/* The masks along a text, hashed. A call that runs out of memory is made again, and has to give
 * what it would have. */
static uint64_t masks_along(bough_grammar *grammar, const char *text)
{
    bough_matcher *matcher;
    while (bough_matcher_create(grammar, &matcher) == BOUGH_ENOMEM) continue;
    uint64_t hash = 0;
    for (bough_status status = BOUGH_OK; *text && status == BOUGH_OK; text++) {
        uint32_t mask[9];
        while (bough_matcher_get_mask(matcher, mask, 9) == BOUGH_ENOMEM) continue;
        for (size_t i = 0; i < COUNT_OF(mask); i++) hash = hash * 1000003 + mask[i];
        while ((status = bough_matcher_accept(matcher, (uint8_t)*text)) == BOUGH_ENOMEM) continue;
    }
    if (!bough_matcher_is_complete(matcher)) hash = 0;
    bough_matcher_free(matcher);
    return hash;
}

TEST(each_allocation_can_fail)
{
    static const char *const TRIGGERS[] = {"\\{"};
    bough_vocab *vocab = toy_vocab((const char *[]){"\": ", "\"}", "ak\",", "]], ", NULL});
    bough_grammar_options options = toy_options();
    options.trigger_patterns = TRIGGERS;
    options.n_trigger_patterns = 1;
    uint64_t expected = 0;
    for (long nth = -1, n_left = -1; n_left < 0; nth++) {
        n_left = nth;
        mem_set_hook(fail_nth, &n_left);
        bough_grammar *grammar = NULL;
        bough_status status = bough_grammar_compile(vocab, SCHEMA, RICH_SCHEMA, strlen(RICH_SCHEMA),
                                                    &options, &grammar);
        uint64_t hash = status == BOUGH_OK ? masks_along(grammar, RICH_TEXT) : expected;
        mem_set_hook(NULL, NULL);
        if (nth < 0) expected = hash;
        CHECK(status == BOUGH_OK || status == BOUGH_ENOMEM, "allocation %ld: %s", nth,
              bough_last_error());
        CHECK(hash == expected && hash != 0, "allocation %ld changed a mask", nth);
        bough_grammar_free(grammar);
    }
    bough_vocab_free(vocab);

    const bough_vocab_entry entries[] = {{"ab", 2, 0}, {"", 0, BOUGH_TOKEN_END}};
    bough_status status = BOUGH_ENOMEM;
    for (long nth = 0; status == BOUGH_ENOMEM; nth++) {
        long n_left = nth;
        mem_set_hook(fail_nth, &n_left);
        status = bough_vocab_create(entries, COUNT_OF(entries), &vocab);
        mem_set_hook(NULL, NULL);
    }
    assert_ok(status);
    bough_vocab_free(vocab);
}

struct worker {
    pthread_t thread;
    bough_grammar *grammar;
    uint64_t hash;
};

static void *work(void *argument)
{
    struct worker *worker = argument;
    worker->hash = masks_along(worker->grammar, RICH_TEXT);
    return NULL;
}

TEST(threads_share_a_grammar)
{
    bough_vocab *vocab = toy_vocab(NULL);
    uint64_t alone = 0;
    for (int round = 0; round < 30; round++) {
        bough_grammar *grammar;
        assert_ok(
            bough_grammar_compile(vocab, SCHEMA, RICH_SCHEMA, strlen(RICH_SCHEMA), NULL, &grammar));
        if (round == 0) alone = masks_along(grammar, RICH_TEXT);
        struct worker workers[4];
        for (size_t i = 0; i < COUNT_OF(workers); i++) {
            workers[i].grammar = grammar;
            assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
        }
        for (size_t i = 0; i < COUNT_OF(workers); i++) pthread_join(workers[i].thread, NULL);
        for (size_t i = 0; i < COUNT_OF(workers); i++)
            assert_true(alone && workers[i].hash == alone);
        bough_grammar_free(grammar);
    }
    bough_vocab_free(vocab);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_end_is_allowed_exactly_where_the_text_is_complete),
        cmocka_unit_test(b18_a_control_token_and_its_spelling_are_not_the_same),
        cmocka_unit_test(refused_bytes_change_nothing),
        cmocka_unit_test(forced_bytes_stop_at_a_choice_or_an_end),
        cmocka_unit_test(bad_arguments_are_named),
        cmocka_unit_test(a_fork_costs_the_same_at_any_depth),
        cmocka_unit_test(loops_and_right_recursion_make_no_new_states),
        cmocka_unit_test(counts_are_not_copies),
        cmocka_unit_test(work_past_the_limit_is_an_error_and_no_free_text),
        cmocka_unit_test(a_full_automaton_is_replaced_for_new_matchers),
        cmocka_unit_test(each_allocation_can_fail),
        cmocka_unit_test(threads_share_a_grammar),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
