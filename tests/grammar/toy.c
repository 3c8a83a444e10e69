#include "grammar/toy.h"

#include "base/util.h"

#include <string.h>

enum { MAX_TOKENS = 512 };

bough_vocab *toy_vocab(const char *const *words)
{
    char bytes[256];
    bough_vocab_entry entries[MAX_TOKENS] = {
        [TOY_END] = {"<end>", 5, BOUGH_TOKEN_END | BOUGH_TOKEN_CONTROL},
        [TOY_CONTROL] = {"<call>", 6, BOUGH_TOKEN_CONTROL},
    };
    for (size_t i = 0; i < COUNT_OF(bytes); i++) {
        bytes[i] = (char)i;
        entries[i] = (bough_vocab_entry){&bytes[i], 1, 0};
    }
    size_t n = TOY_WORDS;
    for (; words && *words; words++) entries[n++] = (bough_vocab_entry){*words, strlen(*words), 0};
    bough_vocab *vocab;
    assert_ok(bough_vocab_create(entries, n, &vocab));
    return vocab;
}

bough_grammar_options toy_options(void)
{
    bough_grammar_options options;
    bough_grammar_options_init(&options, sizeof options);
    return options;
}

bough_matcher *toy_matcher(bough_vocab *vocab, bough_grammar_kind kind, const char *text,
                           const bough_grammar_options *options)
{
    bough_grammar *grammar;
    bough_matcher *matcher;
    bough_status status = bough_grammar_compile(vocab, kind, text, strlen(text), options, &grammar);
    CHECK(status == BOUGH_OK, "%.300s: %s", text, bough_last_error());
    assert_ok(bough_matcher_create(grammar, &matcher));
    bough_grammar_free(grammar);
    return matcher;
}

bough_status toy_compile(bough_vocab *vocab, bough_grammar_kind kind, const char *text,
                         const bough_grammar_options *options)
{
    bough_grammar *grammar = NULL;
    bough_status status = bough_grammar_compile(vocab, kind, text, strlen(text), options, &grammar);
    bough_grammar_free(grammar);
    return status;
}

void toy_feed(bough_matcher *matcher, const char *text)
{
    assert_ok(bough_matcher_accept_bytes(matcher, text, strlen(text), NULL));
}

bool toy_completes(const bough_matcher *matcher, const char *text)
{
    bough_matcher *copy;
    assert_ok(bough_matcher_fork(matcher, &copy));
    bough_status status = bough_matcher_accept_bytes(copy, text, strlen(text), NULL);
    CHECK(status == BOUGH_OK || status == BOUGH_ENOTOKEN, "%s", bough_last_error());
    bool completes = status == BOUGH_OK && bough_matcher_is_complete(copy);
    bough_matcher_free(copy);
    return completes;
}

bool toy_allows(const bough_matcher *matcher, bough_token token)
{
    uint32_t mask[BOUGH_MASK_WORDS(MAX_TOKENS)];
    bool allowed;
    assert_ok(bough_matcher_get_mask(matcher, mask, COUNT_OF(mask)));
    assert_ok(bough_matcher_allows(matcher, token, &allowed));
    CHECK(allowed == (mask[token / 32] >> token % 32 & 1), "the mask is wrong on token %d", token);
    return allowed;
}
