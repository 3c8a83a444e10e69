/* Small hand-made vocabularies with no weights, and ways to look at what they give. */
#ifndef BOUGH_TESTS_VOCABULARY_H
#define BOUGH_TESTS_VOCABULARY_H

#include "bough.h"

/* SentencePiece, with a space prefix and BOS.
 * Control: <s>, </s>, <|system|>, <|user|>, <|assistant|>, <|end|> and "#<|end|>".
 * User-defined: <tool>, [CALL] and the word "zebra". Merging "<s" and ">" gives "<s>". */
struct sentencepiece {
    const char *template; /* Jinja, or NULL for none */
    const char *tool_use; /* likewise */
    const char *name;     /* "phi3" makes special tokens swallow the white space after them */
    bool lacks_bytes;     /* no byte tokens to fall back on */
};

bough_model *sentencepiece_load(struct sentencepiece kind);

/* BPE over ASCII with the one merge "aa", and the pre-tokeniser of that name. */
bough_model *bpe_load(const char *pre_tokeniser);

struct tokens {
    bough_token *items;
    size_t count;
};

struct tokens tokens_of(const bough_model *model, const char *text, unsigned flags);

/* What llama.cpp gives for the text as a whole, reading all special tokens. */
struct tokens stock_tokens_of(const bough_model *model, const char *text, bool add_bos);

/* These free the tokens. In the spelling, each special token stands in braces. */
void assert_same_tokens(struct tokens got, struct tokens expected, const char *text);
void assert_spelling(const bough_model *model, struct tokens tokens, const char *expected);

struct rng;

/* `n_parts` random picks from a list that ends in NULL, joined. The caller frees it. */
char *random_text(struct rng *rng, const char *const *parts, int n_parts);

#endif
