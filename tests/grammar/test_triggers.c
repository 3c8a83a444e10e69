/* Lazy grammars. */
#include "grammar/draft.h"
#include "grammar/toy.h"

#include <string.h>

#define GBNF BOUGH_GRAMMAR_GBNF

static bough_grammar_options lazy(const char *const *patterns, size_t n)
{
    bough_grammar_options options = toy_options();
    options.trigger_patterns = patterns;
    options.n_trigger_patterns = n;
    return options;
}

TEST(b17_a_trigger_fires_inside_a_token)
{
    enum { OK = TOY_WORDS, AT_RU, N_M, N_X, OW };
    bough_vocab *vocab = toy_vocab((const char *[]){"ok ", "@ru", "n:m", "n:x", "ow", NULL});
    bough_grammar_options options = lazy((const char *[]){"@run:"}, 1);
    bough_matcher *matcher =
        toy_matcher(vocab, GBNF, "root ::= \"@run:\" (\"mow\" | \"dig\")", &options);
    assert_ok(bough_matcher_accept(matcher, OK));
    assert_ok(bough_matcher_accept(matcher, AT_RU));
    assert_true(bough_matcher_is_waiting(matcher) && toy_allows(matcher, TOY_END));
    assert_true(toy_allows(matcher, 0xFF) && toy_allows(matcher, TOY_CONTROL));
    assert_false(toy_allows(matcher, N_X));
    assert_fails(bough_matcher_accept(matcher, N_X), BOUGH_ENOTOKEN, "does not allow");

    assert_ok(bough_matcher_accept(matcher, N_M));
    assert_false(bough_matcher_is_waiting(matcher));
    for (bough_token token = 0; token <= OW; token++)
        assert_int_equal(toy_allows(matcher, token), token == 'o' || token == OW);
    bough_matcher_free(matcher);
    bough_vocab_free(vocab);
}

/* Against a search of the text: the match that ends first, and of those the longest. */
TEST(the_first_trigger_to_be_complete_fires)
{
    static const char *const TRIGGERS[] = {"abab", "bab", "aac", "cc"};
    static const char GRAMMAR[] = "(abab|aac|cc)a*|babb*";
    struct rng rng = rng_start(1);
    bough_grammar_options options = lazy(TRIGGERS, COUNT_OF(TRIGGERS));
    bough_matcher *matcher = toy_matcher(NULL, BOUGH_GRAMMAR_REGEX, GRAMMAR, &options);
    bough_matcher *eager = toy_matcher(NULL, BOUGH_GRAMMAR_REGEX, GRAMMAR, NULL);
    int n_fired = 0;
    for (int round = 0; round < 3000; round++) {
        struct draft text = {0};
        for (int i = rng_int(&rng, 0, 9); i > 0; i--)
            draft_add(&text, "%c", rng_int(&rng, 'a', 'c'));
        const char *start = NULL, *end = NULL;
        for (size_t i = 0; i < COUNT_OF(TRIGGERS); i++) {
            const char *found = strstr(text.text, TRIGGERS[i]);
            if (!found || (end && found + strlen(TRIGGERS[i]) >= end)) continue;
            start = found;
            end = found + strlen(TRIGGERS[i]);
        }
        bool expected = !start || toy_completes(eager, start);
        CHECK(toy_completes(matcher, text.text) == expected, "\"%s\"", text.text);
        n_fired += start && expected;
    }
    assert_true(n_fired > 100);
    bough_matcher_free(matcher);
    bough_matcher_free(eager);
}

TEST(a_trigger_can_be_anchored_and_left_out_of_the_grammar)
{
    bough_grammar_options options = lazy((const char *[]){"^!", "=+>"}, 2);
    options.after_trigger = true;
    bough_matcher *matcher = toy_matcher(NULL, BOUGH_GRAMMAR_SCHEMA, "{\"const\": 7}", &options);
    assert_true(toy_completes(matcher, "!7") && toy_completes(matcher, "so! ==>7"));
    assert_false(toy_completes(matcher, "!8") || toy_completes(matcher, "so! ==>"));
    bough_matcher_free(matcher);
}

TEST(a_token_can_be_a_trigger)
{
    static const char *const GRAMMARS[] = {"root ::= <call> \"x\"", "root ::= \"<call>x\""};
    bough_vocab *vocab = toy_vocab(NULL);
    bough_grammar_options options = toy_options();
    options.trigger_tokens = (const bough_token[]){TOY_CONTROL};
    options.n_trigger_tokens = 1;
    for (size_t i = 0; i < COUNT_OF(GRAMMARS); i++) {
        bough_matcher *matcher = toy_matcher(vocab, GBNF, GRAMMARS[i], &options);
        toy_feed(matcher, "<call> is only text");
        assert_true(toy_allows(matcher, TOY_CONTROL));
        assert_ok(bough_matcher_accept(matcher, TOY_CONTROL));
        assert_true(toy_allows(matcher, 'x'));
        assert_false(toy_allows(matcher, 'y') || toy_allows(matcher, TOY_END));
        bough_matcher_free(matcher);
    }
    assert_fails(toy_compile(vocab, GBNF, "root ::= \"x\"", &options), BOUGH_EGRAMMAR,
                 "cannot start with token 257");
    assert_fails(toy_compile(NULL, GBNF, "root ::= \"x\"", &options), BOUGH_EINVAL, "token 257");
    bough_vocab_free(vocab);
}

TEST(a_trigger_that_cannot_work_is_refused)
{
    static const char *const CASES[][2] = {
        {"x(", "trigger 1: line 1, column 2"},
        {"x*", "trigger 1: it matches the empty text"},
        {"xz+", "cannot start with trigger 1"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        const char *patterns[] = {"x", CASES[i][0]};
        bough_grammar_options options = lazy(patterns, 2);
        assert_fails(toy_compile(NULL, GBNF, "root ::= \"xy\"", &options), BOUGH_EGRAMMAR,
                     CASES[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(b17_a_trigger_fires_inside_a_token),
        cmocka_unit_test(the_first_trigger_to_be_complete_fires),
        cmocka_unit_test(a_trigger_can_be_anchored_and_left_out_of_the_grammar),
        cmocka_unit_test(a_token_can_be_a_trigger),
        cmocka_unit_test(a_trigger_that_cannot_work_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
