/* Each mask against trying every token's bytes on a second copy of the grammar, which has no
 * vocabulary and so shares nothing with the code that makes masks. */
#include "base/utf8.h"
#include "grammar/automaton.h"
#include "grammar/draft.h"
#include "grammar/matcher.h"
#include "grammar/toy.h"
#include "support/real_model.h"

#include <stdlib.h>
#include <string.h>

/* Between them they take each way to a mask: slices whole and by length, the slices of words,
 * exits into calls and out of rules, and characters that tokens cut. */
static const struct {
    bough_grammar_kind kind;
    const char *text;
} GRAMMARS[] = {
    {BOUGH_GRAMMAR_SCHEMA, "{}"},
    {BOUGH_GRAMMAR_SCHEMA, "{\"items\": {\"type\": \"string\", \"minLength\": 3, \"maxLength\": 9},"
                           " \"type\": \"array\", \"minItems\": 4}"},
    {BOUGH_GRAMMAR_SCHEMA, "{\"type\": \"string\", \"minLength\": 30, \"maxLength\": 40}"},
    {BOUGH_GRAMMAR_SCHEMA,
     "{\"type\": \"object\", \"properties\": {\"a\": {\"enum\": [1, \"é\\n\"]}, \"ab\": {\"$ref\":"
     " \"#\"}}, \"additionalProperties\": {\"type\": \"integer\", \"multipleOf\": 7}}"},
    {BOUGH_GRAMMAR_SCHEMA, "{\"type\": \"string\", \"pattern\": \"ab\", \"maxLength\": 45}"},
    {BOUGH_GRAMMAR_SCHEMA, "{\"type\": \"string\", \"pattern\": \"^.{2,44}$\"}"},
    {BOUGH_GRAMMAR_SCHEMA, "{\"type\": \"string\", \"format\": \"uri\", \"maxLength\": 50}"},
    {BOUGH_GRAMMAR_SCHEMA,
     "{\"type\": \"object\", \"minProperties\": 1, \"properties\": {\"abc\": {\"type\": \"null\"}},"
     " \"patternProperties\": {\"^[a-z]{1,36}$\": {\"type\": [\"null\", \"string\"]}},"
     " \"additionalProperties\": false}"},
    {BOUGH_GRAMMAR_SCHEMA, "{\"anyOf\": [{\"type\": \"string\", \"maxLength\": 4}, {\"type\":"
                           " \"string\", \"not\": {\"pattern\": \"[a木]\"}}]}"},
    {BOUGH_GRAMMAR_REGEX, "([A-Z]?[a-z]{1,6}( [A-Za-z]{0,18})?[1-]){3}"},
    {BOUGH_GRAMMAR_REGEX, "[a-z]{5,40}[a-c ]{2}[^a-z]{0,34}"},
    {BOUGH_GRAMMAR_REGEX, "[^\\n]{1,12}\\n[à-ÿ木-本🌱-🌴]+(\\S+\\s+){0,6}"},
    {BOUGH_GRAMMAR_GBNF, "root ::= [^\\x00]* \"ab: \" (\"a\" | \"b\")"},
    {BOUGH_GRAMMAR_GBNF, "root ::= root root | \"[\" root? \"]\" | word \",\"\n"
                         "word ::= [a-z]{1,3} word? | [^a-z\\x5b\\x5d]{2}"},
    {BOUGH_GRAMMAR_GBNF, "root ::= ([a-z ]{3,35} tail){2}\ntail ::= [a-e] | \"{\" root \"}\" | "},
};

/* Mostly what the grammars above are made of, with long runs, cut characters and bad bytes. */
static bough_vocab *random_vocab(struct rng *rng)
{
    enum { N_TOKENS = 2500, MAX_BYTES = 160 };
    static const char *const PIECES[] = {
        "a",
        "b",
        "c",
        "q",
        "e",
        "ab",
        "A",
        " ",
        " ",
        "\"",
        "\"",
        "\\",
        "\\u",
        "d8",
        "dc",
        "00",
        "\n",
        ":",
        ",",
        "{",
        "}",
        "[",
        "]",
        "1",
        "7",
        "-",
        ".",
        "/",
        "é",
        "木",
        "🌳",
        "\t",
        "n",
        "l",
        "u",
        "\x7f",
        "\xc3",
        "\xa9",
        "\xf0\x9f",
        "\xed\xa0",
        "\xe2\x80\xa8",
    };
    static char bytes[N_TOKENS][MAX_BYTES];
    static bough_vocab_entry entries[N_TOKENS];
    for (size_t token = 0; token < N_TOKENS; token++) {
        size_t n = 0;
        bool is_run = rng_int(rng, 0, 5) == 0;
        if (is_run && rng_int(rng, 0, 1)) bytes[token][n++] = ' ';
        if (is_run && rng_int(rng, 0, 1)) bytes[token][n++] = 'A';
        for (int i = is_run ? rng_int(rng, 1, rng_int(rng, 1, 38)) : rng_int(rng, 1, 4); i > 0;
             i--) {
            const char *piece =
                is_run && rng_int(rng, 0, 30) ? PIECES[rng_int(rng, 0, 4)] : ANY_OF(rng, PIECES);
            while (*piece) bytes[token][n++] = *piece++;
        }
        if (token < 256) bytes[token][0] = (char)token, n = 1;
        unsigned flags = token == TOY_END       ? BOUGH_TOKEN_END
                         : token == TOY_CONTROL ? BOUGH_TOKEN_CONTROL
                                                : 0;
        entries[token] = (bough_vocab_entry){bytes[token], token == TOY_BLANK ? 0 : n, flags};
    }
    bough_vocab *vocab;
    assert_ok(bough_vocab_create(entries, N_TOKENS, &vocab));
    return vocab;
}

static bool bytes_allow(const bough_matcher *plain, const bough_vocab *vocab, bough_token token)
{
    if (vocab->flags[token] & BOUGH_TOKEN_END) return bough_matcher_is_complete(plain);
    if (!vocab_is_text(vocab, token)) return false;
    size_t n_bytes;
    const char *bytes = vocab_bytes(vocab, token, &n_bytes);
    automaton_enter(plain->automaton);
    uint32_t next = parser_read(&plain->automaton->parser, plain->state, bytes, n_bytes);
    assert_ok(automaton_leave(plain->automaton));
    return next != DEAD;
}

/* Checks the mask, and draws one of its text tokens; BOUGH_NO_TOKEN if there is none. */
static bough_token check_mask(struct rng *rng, const bough_matcher *matcher,
                              const bough_matcher *plain, const bough_vocab *vocab,
                              const char *grammar, const struct draft *text)
{
    static uint32_t mask[BOUGH_MASK_WORDS(1 << 16)];
    assert_ok(bough_matcher_get_mask(matcher, mask, COUNT_OF(mask)));
    bough_token drawn = BOUGH_NO_TOKEN;
    int n_allowed = 0;
    for (bough_token token = 0; (size_t)token < vocab->n_tokens; token++) {
        bool allowed = bytes_allow(plain, vocab, token);
        CHECK(bit_get(mask, token) == allowed, "%s after \"%s\": token %d should be %s", grammar,
              text->text, token, allowed ? "allowed" : "masked");
        if (allowed && vocab_is_text(vocab, token) && rng_int(rng, 0, n_allowed++) == 0)
            drawn = token;
    }
    CHECK(n_allowed > 0 || bough_matcher_is_complete(matcher), "%s: a dead end after \"%s\"",
          grammar, text->text);
    return drawn;
}

static void walk(struct rng *rng, bough_vocab *vocab, const bough_grammar_options *options,
                 size_t which, int n_steps)
{
    const char *grammar = GRAMMARS[which].text;
    bough_matcher *start = toy_matcher(vocab, GRAMMARS[which].kind, grammar, options);
    bough_matcher *plain_start = toy_matcher(NULL, GRAMMARS[which].kind, grammar, NULL);
    while (n_steps > 0) {
        bough_matcher matcher = *start, plain = *plain_start;
        struct draft text = {0};
        for (int i = 0; i < 24 && n_steps-- > 0; i++) {
            bough_token token = check_mask(rng, &matcher, &plain, vocab, grammar, &text);
            if (token == BOUGH_NO_TOKEN) break;
            size_t n_bytes;
            const char *bytes = vocab_bytes(vocab, token, &n_bytes);
            assert_ok(bough_matcher_accept(&matcher, token));
            assert_ok(bough_matcher_accept_bytes(&plain, bytes, n_bytes, NULL));
            draft_add(&text, "%.*s", (int)n_bytes, bytes);
        }
    }
    bough_matcher_free(start);
    bough_matcher_free(plain_start);
}

TEST(masks_are_exact_on_a_random_vocabulary)
{
    struct rng rng = rng_start(1);
    bough_vocab *vocab = random_vocab(&rng);
    for (size_t i = 0; i < COUNT_OF(GRAMMARS); i++) walk(&rng, vocab, NULL, i, 300);
    bough_vocab_free(vocab);
}

TEST(masks_are_exact_on_a_real_vocabulary)
{
    struct rng rng = rng_start(2);
    bough_model *model = real_model_load("q8_0", true);
    bough_vocab *vocab;
    assert_ok(bough_model_get_vocab(model, &vocab));
    for (size_t i = 0; i < COUNT_OF(GRAMMARS); i++) walk(&rng, vocab, NULL, i, 20);
    bough_model_free(model);
}

TEST(masks_are_exact_after_their_cache_is_dropped)
{
    struct rng rng = rng_start(3);
    bough_vocab *vocab = random_vocab(&rng);
    bough_matcher *matcher = toy_matcher(vocab, BOUGH_GRAMMAR_REGEX, "[a-e ]{200}|.{9}", NULL);
    bough_matcher *plain = toy_matcher(NULL, BOUGH_GRAMMAR_REGEX, "[a-e ]{200}|.{9}", NULL);
    struct automaton *automaton = matcher->automaton;
    struct budget *budget = parser_budget(&automaton->parser);
    struct draft text = {0};
    size_t most = 0;
    for (int i = 0; i < 200; i++) {
        /* Room for states as ever, and a share for masks that is always used up. */
        budget->memory = 0;
        budget->max_memory = 1 << 20;
        APPEND(budget, automaton->masks.words, NULL, (1 << 20) / 16 / 4);
        check_mask(&rng, matcher, plain, vocab, "a counted class", &text);
        most = MAX(most, automaton->masks.reaches.n);
        toy_feed(matcher, "a");
        toy_feed(plain, "a");
    }
    assert_true(most >= 1 && most <= 4);
    bough_matcher_free(matcher);
    bough_matcher_free(plain);
    bough_vocab_free(vocab);
}

/* Exactly the starts of valid UTF-8 are allowed, by the library's own reader of it. */
TEST(any_character_is_exactly_valid_utf8)
{
    static const uint8_t EDGES[] = {0x00, 0x7F, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC0};
    for (int with_hole = 0; with_hole < 2; with_hole++) {
        bough_matcher *start =
            toy_matcher(NULL, BOUGH_GRAMMAR_REGEX, with_hole ? "[^é木🌳]" : "[^]", NULL);
        for (size_t i = 0; i < (size_t)128 * 9 * 9 * 9; i++) {
            char bytes[] = {(char)(0x80 + i % 128), (char)EDGES[i / 128 % 9],
                            (char)EDGES[i / 128 / 9 % 9], (char)EDGES[i / 128 / 81]};
            size_t length, n_allowed;
            enum utf8_kind kind = utf8_next(bytes, sizeof bytes, &length);
            uint8_t lead = (uint8_t)bytes[0];
            bough_matcher matcher = *start;
            (void)bough_matcher_accept_bytes(&matcher, bytes, sizeof bytes, &n_allowed);
            assert_int_equal(n_allowed, lead < 0xC2 || lead > 0xF4 ? 0 : length);
            matcher = *start;
            (void)bough_matcher_accept_bytes(&matcher, bytes, length, NULL);
            assert_int_equal(bough_matcher_is_complete(&matcher), kind == UTF8_WHOLE);
        }
        bough_matcher_free(start);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(masks_are_exact_on_a_random_vocabulary),
        cmocka_unit_test(masks_are_exact_on_a_real_vocabulary),
        cmocka_unit_test(masks_are_exact_after_their_cache_is_dropped),
        cmocka_unit_test(any_character_is_exactly_valid_utf8),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
