/* A libFuzzer target for the front end FUZZ_KIND. Whatever compiles is walked at random through its
 * masks, which must never be empty, and must agree with asking about each token. */
#include "base/util.h"
#include "support/test.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N_STEPS = 16, MAX_WORK = 1 << 18, MAX_MEMORY = 32 << 20, N_BYTES = 256 };

/* Beside every single byte: tokens that span a grammar's parts or end inside a character. */
static const char *const pieces[] = {"ab",
                                     "abc",
                                     "aaaa",
                                     "foo",
                                     " a",
                                     "a b",
                                     "12",
                                     "0.5",
                                     "-1",
                                     "e+",
                                     "{\"",
                                     "\":",
                                     "\",",
                                     "\"}",
                                     "\"\"",
                                     "\": \"",
                                     "}}",
                                     "]}",
                                     "[]",
                                     ", ",
                                     "  ",
                                     "\n ",
                                     "\\n",
                                     "\\u",
                                     "\\u00",
                                     "true",
                                     "null",
                                     "é",
                                     "木",
                                     "🌳",
                                     "a\xC3",
                                     "\xA9\"",
                                     "\xF0\x9F",
                                     "<think>",
                                     "abcdefghijklmnopqrstuvwxyzabcdefghijklmnopqrstuvwxyz"};

enum { CONTROL_TOKEN = N_BYTES + COUNT_OF(pieces), END_TOKEN, N_TOKENS };

#define EXPECT(condition) ((condition) ? (void)0 : give_up(#condition))

static _Noreturn void give_up(const char *condition)
{
    fprintf(stderr, "expected %s; the last error was: %s\n", condition, bough_last_error());
    abort();
}

static bough_vocab *make_vocab(void)
{
    char bytes[N_BYTES];
    bough_vocab_entry entries[N_TOKENS] = {[CONTROL_TOKEN] = {"<|tool|>", 8, BOUGH_TOKEN_CONTROL},
                                           [END_TOKEN] = {"<|end|>", 7, BOUGH_TOKEN_END}};
    for (int i = 0; i < N_BYTES; i++) {
        bytes[i] = (char)i;
        entries[i] = (bough_vocab_entry){bytes + i, 1, 0};
    }
    for (size_t i = 0; i < COUNT_OF(pieces); i++)
        entries[N_BYTES + i] = (bough_vocab_entry){pieces[i], strlen(pieces[i]), 0};
    bough_vocab *vocab;
    EXPECT(bough_vocab_create(entries, N_TOKENS, &vocab) == BOUGH_OK);
    return vocab;
}

/* False for a limit, which is the only failure that a matcher may meet here. */
static bool within_limits(bough_status status)
{
    EXPECT(status == BOUGH_OK || status == BOUGH_ELIMIT);
    return status == BOUGH_OK;
}

static bool step(bough_matcher *matcher, struct rng *rng)
{
    uint32_t mask[BOUGH_MASK_WORDS(N_TOKENS)];
    if (!within_limits(bough_matcher_get_mask(matcher, mask, COUNT_OF(mask)))) return false;

    /* Punctuation and longer tokens get more chances, or no walk would leave a string. */
    bough_token picked = BOUGH_NO_TOKEN;
    int chances = 0;
    for (bough_token token = 0; token < N_TOKENS; token++) {
        bool allowed, in_mask = mask[token / 32] >> token % 32 & 1;
        if (!within_limits(bough_matcher_allows(matcher, token, &allowed))) return false;
        EXPECT(allowed == in_mask);
        if (token == END_TOKEN) EXPECT(allowed || !bough_matcher_is_complete(matcher));
        if (!allowed) continue;
        int weight = token >= N_BYTES || (token && strchr("\",:[]{}", token)) ? 16 : 1;
        chances += weight;
        if (rng_int(rng, 1, chances) <= weight) picked = token;
    }
    EXPECT(picked != BOUGH_NO_TOKEN);
    return within_limits(bough_matcher_accept(matcher, picked)) && picked != END_TOKEN;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static bough_vocab *vocab;
    if (!vocab) vocab = make_vocab();
    struct rng rng = {size};

    bough_grammar_options options;
    bough_grammar_options_init(&options, sizeof options);
    /* Looking up one Unicode property takes more than the usual allowance. */
    options.max_work = MAX_WORK + (memmem(data, size, "\\p{L", 4) ? 1 << 22 : 0);
    options.max_memory = MAX_MEMORY;
    options.lenient = size % 2;

    bough_grammar *grammar;
    bough_status status =
        bough_grammar_compile(vocab, FUZZ_KIND, (const char *)data, size, &options, &grammar);
    if (status == BOUGH_EGRAMMAR || status == BOUGH_EUNSUPPORTED || !within_limits(status))
        return 0;

    bough_matcher *matcher;
    if (within_limits(bough_matcher_create(grammar, &matcher))) {
        for (int i = 0; i < N_STEPS && step(matcher, &rng);) i++;
        bough_matcher_free(matcher);
    }
    bough_grammar_free(grammar);
    return 0;
}
