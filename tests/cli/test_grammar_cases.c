/* All of tests/data/grammar.jsonl, through the public API. */
#include "support/real_model.h"
#include "support/test.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N_CASES = 49, N_VOCAB = 49152, END_TOKEN = 2 };

static bough_model *model;

typedef bool (*match_fn)(bough_matcher *matcher, const char *text, size_t n_bytes);

static bool went_on(bough_status status)
{
    if (status != BOUGH_ENOTOKEN) assert_ok(status);
    return status == BOUGH_OK;
}

static bool match_whole(bough_matcher *matcher, const char *text, size_t n_bytes)
{
    return went_on(bough_matcher_accept_bytes(matcher, text, n_bytes, NULL)) &&
           bough_matcher_is_complete(matcher);
}

static bool match_each_byte(bough_matcher *matcher, const char *text, size_t n_bytes)
{
    for (size_t i = 0; i < n_bytes; i++)
        if (!went_on(bough_matcher_accept_bytes(matcher, text + i, 1, NULL))) return false;
    return bough_matcher_is_complete(matcher);
}

/* The mask, the test of one token and the accept all have to say the same. */
static bool match_token(bough_matcher *matcher, bough_token token)
{
    uint32_t mask[BOUGH_MASK_WORDS(N_VOCAB)];
    assert_ok(bough_matcher_get_mask(matcher, mask, BOUGH_MASK_WORDS(N_VOCAB)));
    bool in_mask = mask[token / 32] >> token % 32 & 1, allowed;
    assert_ok(bough_matcher_allows(matcher, token, &allowed));
    assert_int_equal(allowed, in_mask);
    assert_int_equal(went_on(bough_matcher_accept(matcher, token)), in_mask);
    return in_mask;
}

static bool match_tokens(bough_matcher *matcher, const char *text, size_t n_bytes)
{
    bough_token *tokens;
    size_t n_tokens, i = 0;
    assert_ok(bough_tokenize(model, text, n_bytes, BOUGH_TOKENIZE_CONTINUE, &tokens, &n_tokens));
    while (i < n_tokens && match_token(matcher, tokens[i])) i++;
    bough_free(tokens);
    return i == n_tokens && match_token(matcher, END_TOKEN);
}

static const char *field(const json_t *one, const char *key)
{
    return json_string_value(json_object_get(one, key));
}

static bough_status compile(const json_t *one, bough_vocab *vocab, bough_grammar **grammar)
{
    const char *kind = field(one, "kind"), *source = field(one, "source");
    if (strcmp(kind, "schema") != 0)
        return bough_grammar_compile(vocab, *kind == 'g' ? BOUGH_GRAMMAR_GBNF : BOUGH_GRAMMAR_REGEX,
                                     source, strlen(source), NULL, grammar);
    char *text = json_dumps(json_object_get(one, "source"), JSON_ENSURE_ASCII);
    bough_status status =
        bough_grammar_compile(vocab, BOUGH_GRAMMAR_SCHEMA, text, strlen(text), NULL, grammar);
    free(text);
    return status;
}

static void check_texts(const json_t *one, bough_grammar *grammar, match_fn match, bool expected)
{
    const json_t *texts = json_object_get(one, expected ? "accept" : "reject");
    CHECK(json_array_size(texts) > 0, "%s has no texts", field(one, "id"));
    for (size_t i = 0; i < json_array_size(texts); i++) {
        const json_t *text = json_array_get(texts, i);
        bough_matcher *matcher;
        assert_ok(bough_matcher_create(grammar, &matcher));
        CHECK(match(matcher, json_string_value(text), json_string_length(text)) == expected,
              "%s should %s %.200s", field(one, "id"), expected ? "accept" : "reject",
              json_string_value(text));
        bough_matcher_free(matcher);
    }
}

static void check_case(const json_t *one, bough_vocab *vocab, match_fn match)
{
    bough_grammar *grammar = NULL;
    bough_status status = compile(one, vocab, &grammar);
    const char *error = field(one, "error");
    if (error) {
        CHECK(status != BOUGH_OK && strstr(bough_last_error(), error), "%s should fail with %s: %s",
              field(one, "id"), error, bough_last_error());
        return;
    }
    CHECK(status == BOUGH_OK, "%s: %s", field(one, "id"), bough_last_error());
    check_texts(one, grammar, match, true);
    check_texts(one, grammar, match, false);
    bough_grammar_free(grammar);
}

static void check_cases(bough_vocab *vocab, match_fn match)
{
    FILE *file = fopen(TEST_DATA "/grammar.jsonl", "rb");
    CHECK(file, "cannot read grammar.jsonl");
    int n_cases = 0;
    for (json_t *one; (one = json_loadf(file, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, NULL));) {
        check_case(one, vocab, match);
        json_decref(one);
        n_cases++;
    }
    fclose(file);
    assert_int_equal(n_cases, N_CASES);
}

TEST(by_whole_texts)
{
    check_cases(NULL, match_whole);
}

TEST(one_byte_at_a_time)
{
    check_cases(NULL, match_each_byte);
}

TEST(through_token_masks)
{
    model = real_model_load("q8_0", true);
    bough_vocab *vocab;
    assert_ok(bough_model_get_vocab(model, &vocab));
    check_cases(vocab, match_tokens);
    bough_model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(by_whole_texts),
        cmocka_unit_test(one_byte_at_a_time),
        cmocka_unit_test(through_token_masks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
