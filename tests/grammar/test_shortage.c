/* Vocabularies, grammars and matchers, with each allocation failed in turn. */
#include "base/util.h"
#include "support/shortage.h"

#include <string.h>

enum { N_BYTE_TOKENS = 256, N_WORDS = 7, N_TOKENS = N_BYTE_TOKENS + N_WORDS };

static const struct sample {
    bough_grammar_kind kind;
    const char *grammar, *text, *trigger;
} samples[] = {
    {BOUGH_GRAMMAR_GBNF,
     "root ::= list (\"!\" | <|mark|> | !<[3]>)\nlist ::= [a-z]{1,3} \", (\" list? \")\" [^x]*",
     "the, (ab, ())é!", NULL},
    {BOUGH_GRAMMAR_REGEX, "(?=t)(?:the|[\\d-f]){2,3}\\b é+", "thethe éé", NULL},
    {BOUGH_GRAMMAR_REGEX, "[0-9]+", "the <a>12", "<a>"},
    {BOUGH_GRAMMAR_SCHEMA,
     "{\"$id\": \"urn:a\", \"properties\": {\"a\": {\"$ref\": \"#/$defs/%6E\"}, \"b\": {\"enum\": "
     "[\"the\", 1.5, [null]]}}, \"required\": [\"a\"], \"patternProperties\": {\"^x\": false}, "
     "\"$defs\": {\"n\": {\"type\": \"number\", \"exclusiveMinimum\": 0.5, \"multipleOf\": 3}}}",
     "{\"a\": 12, \"b\": \"the\"}", NULL},
    {BOUGH_GRAMMAR_SCHEMA,
     "{\"$id\": \"https://example.com/a\", \"$dynamicAnchor\": \"d\", \"oneOf\": [{\"$ref\": "
     "\"b#c\"}, {\"type\": \"array\", \"items\": {\"$dynamicRef\": \"#d\"}, \"maxItems\": 2}], "
     "\"$defs\": {\"b\": {\"$id\": \"b\", \"$anchor\": \"c\", \"type\": \"string\", \"format\": "
     "\"uuid\", \"not\": {\"const\": \"\"}}}}",
     "[[], [[]]]", NULL},
    {BOUGH_GRAMMAR_SCHEMA,
     "{\"type\": \"array\", \"items\": {\"enum\": [1, 2, 3]}, \"uniqueItems\": true}", "[1,2]",
     NULL},
    {BOUGH_GRAMMAR_SCHEMA,
     "{\"if\": {\"required\": [\"a\"]}, \"then\": {\"minProperties\": 2}, \"type\": \"object\", "
     "\"properties\": {\"a\": {\"contains\": {\"type\": \"null\"}}}, \"unevaluatedProperties\": "
     "{\"type\": \"null\"}}",
     "{\"a\":[null],\"b\":null}", NULL},
};

static const struct sample *sample;
static bough_vocab *vocab;
static bough_matcher *matcher;

static void make_vocab(void)
{
    static const char *const words[N_WORDS] = {"the", "\":", ", (", "12", "é", "<|mark|>", "</s>"};
    static char bytes[N_BYTE_TOKENS];
    bough_vocab_entry entries[N_TOKENS];
    for (size_t i = 0; i < N_BYTE_TOKENS; i++) {
        bytes[i] = (char)i;
        entries[i] = (bough_vocab_entry){&bytes[i], 1, 0};
    }
    for (size_t i = 0; i < N_WORDS; i++)
        entries[N_BYTE_TOKENS + i] = (bough_vocab_entry){words[i], strlen(words[i]), 0};
    entries[N_TOKENS - 2].flags = BOUGH_TOKEN_CONTROL;
    entries[N_TOKENS - 1].flags = BOUGH_TOKEN_END;
    SURVIVE(bough_vocab_create(entries, N_TOKENS, &vocab));
}

static uint64_t print_matcher(void)
{
    uint32_t mask[BOUGH_MASK_WORDS(N_TOKENS)] = {0};
    if (matcher) assert_ok(bough_matcher_get_mask(matcher, mask, COUNT_OF(mask)));
    return hash_bytes(mask, sizeof mask);
}

static void look_ahead(void)
{
    uint32_t mask[BOUGH_MASK_WORDS(N_TOKENS)];
    char forced[8];
    size_t n_forced;
    bool allowed;
    SURVIVE(bough_matcher_allows(matcher, N_BYTE_TOKENS, &allowed));
    SURVIVE(bough_matcher_get_forced_bytes(matcher, forced, sizeof forced, &n_forced));
    SURVIVE(bough_matcher_get_mask(matcher, mask, COUNT_OF(mask)));
    NOTE(allowed);
    NOTE_ARRAY(forced, n_forced);
    NOTE_ARRAY(mask, COUNT_OF(mask));
}

static void match(void)
{
    bough_grammar_options options;
    bough_grammar_options_init(&options, sizeof options);
    options.trigger_patterns = &sample->trigger;
    options.trigger_tokens = (const bough_token[]){N_TOKENS - 2};
    options.n_trigger_patterns = options.n_trigger_tokens = sample->trigger != NULL;
    options.after_trigger = true;
    bough_grammar *grammar;
    bough_matcher *first;
    SURVIVE(bough_grammar_compile(vocab, sample->kind, sample->grammar, strlen(sample->grammar),
                                  &options, &grammar));
    SURVIVE(bough_matcher_create(grammar, &first));
    SURVIVE(bough_matcher_fork(first, &matcher));

    size_t n_bytes = strlen(sample->text), half = n_bytes / 2;
    SURVIVE(bough_matcher_accept_bytes(matcher, sample->text, half, NULL));
    for (size_t i = half; i < n_bytes; i++) {
        if (i % 2) look_ahead();
        SURVIVE(bough_matcher_accept(matcher, (uint8_t)sample->text[i]));
    }
    assert_true(bough_matcher_is_complete(matcher));
    bough_matcher_free(first);
    bough_matcher_free(matcher);
    bough_grammar_free(grammar);
    matcher = NULL;
}

static void match_on_a_new_vocab(void)
{
    make_vocab();
    match();
    bough_vocab_free(vocab);
}

TEST(each_kind_of_grammar)
{
    sample = samples;
    fail_each_allocation(match_on_a_new_vocab, print_matcher);
    make_vocab();
    for (sample++; sample < samples + COUNT_OF(samples); sample++)
        fail_each_allocation(match, print_matcher);
    bough_vocab_free(vocab);
}

/* PCRE2 is asked about every character, so this is kept apart from the long sweeps. */
static void look_up_a_property(void)
{
    bough_grammar *grammar;
    SURVIVE(bough_grammar_compile(NULL, BOUGH_GRAMMAR_REGEX, "\\p{sc=Greek}", 12, NULL, &grammar));
    assert_ok(bough_matcher_create(grammar, &matcher));
    assert_ok(bough_matcher_accept_bytes(matcher, "ω", strlen("ω"), NULL));
    bough_matcher_free(matcher);
    bough_grammar_free(grammar);
}

TEST(a_unicode_property)
{
    fail_each_allocation(look_up_a_property, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_of_grammar),
        cmocka_unit_test(a_unicode_property),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
