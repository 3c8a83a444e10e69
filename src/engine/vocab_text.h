/* Text to tokens. llama.cpp's tokeniser does the merging. Special tokens are found here, because it
 * cannot be told to leave some of them as text, and takes time quadratic in their number. */
#ifndef BOUGH_ENGINE_VOCAB_TEXT_H
#define BOUGH_ENGINE_VOCAB_TEXT_H

#include "engine/model.h"

struct span {
    size_t from, to; /* bytes; `to` is left out */
};

struct token_list {
    bough_token *items;
    size_t count, capacity;
};

/* A text in which some stretches must stay text: no markup token may overlap one. */
struct marked_text {
    const char *bytes;
    size_t n_bytes;
    const struct span *literals; /* in order, and none empty */
    size_t n_literals;
    bool exact;     /* as BOUGH_TOKENIZE_CONTINUE */
    bool continues; /* it goes on from other text, so SentencePiece puts no space before it */
};

/* Refuses a model without a tokeniser, and a text that is too long, is not UTF-8 or holds a
 * character that the vocabulary lacks. `name` is what the error calls the text. */
bough_status text_check(const bough_model *model, const char *text, size_t n_bytes,
                        const char *name);

/* Tokenises a text, which it checks. With `add_bos`, it starts with one BOS if the model asks. */
bough_status text_tokenize(const bough_model *model, const struct marked_text *text, bool add_bos,
                           bough_token **tokens, size_t *n_tokens);

/* For text_tokenize(): appends the tokens of a checked text in which llama.cpp finds no special
 * token. With `continues`, it goes on from other text, so SentencePiece puts no space before it. */
bough_status plain_tokenize(const bough_model *model, const char *text, size_t n_bytes,
                            bool continues, struct token_list *list);

/* Where to cut the start of a longer text, which is whole characters, so that both parts keep their
 * tokens: the last such place in its second half, or else its end. */
size_t plain_last_cut(const struct vocab *vocab, const char *text, size_t n_bytes);

#endif
