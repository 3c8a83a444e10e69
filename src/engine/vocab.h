/* What we know of a model's vocabulary: its token table, and what tokenising safely takes. */
#ifndef BOUGH_ENGINE_VOCAB_H
#define BOUGH_ENGINE_VOCAB_H

#include "engine/model.h"

#include <string.h>

/* A token that is found by its spelling, before the rest of the text is tokenised. */
struct special {
    const char *spelling;
    size_t n_bytes;
    bough_token token;
    bool is_markup;     /* it structures a conversation, so users' text must never become it */
    bool always_parsed; /* llama.cpp finds it even when told to parse no special tokens */
    bool strips_left;   /* it swallows the white space before it */
    bool strips_right;
};

struct vocab {
    const struct llama_vocab *llama;
    bool merges; /* BPE or SentencePiece, which spell a text exactly and have no unknown token */
    bough_token unknown;                    /* "[UNK]", or BOUGH_NO_TOKEN */
    struct special *specials;               /* by first byte, and the longest first among those */
    size_t specials_from[257];              /* where those that start with each byte begin */
    bough_token byte_tokens[256];           /* BOUGH_NO_TOKEN for a byte that has none */
    uint8_t joined[256 * 256 / 8];          /* bits: the pairs of bytes that some token holds */
    uint8_t characters[(0x10FFFF + 1) / 8]; /* bits: the code points that are a token */
};

/* Fills in `model->tokens` and `model->vocab`. Release them after a failure too. */
bough_status vocab_read(bough_model *model);
void vocab_release(bough_model *model);

/* Whether the token is a control token, or a user-defined one such as "<tool_call>". */
bool vocab_is_markup(const bough_model *model, bough_token token);

/* Whether a token could span the border between these two bytes. */
bool vocab_joins(const struct vocab *vocab, char left, char right);

/* Whether one UTF-8 character is a token; and whether it is that, or each of its bytes is. */
bool vocab_has_character(const struct vocab *vocab, const char *character, size_t n_bytes);
bool vocab_spells(const struct vocab *vocab, const char *character, size_t n_bytes);

/* U+2581, which stands for a space in SentencePiece. */
static inline bool is_space_symbol(const char *character, size_t n_bytes)
{
    return n_bytes == 3 && memcmp(character, "\xE2\x96\x81", 3) == 0;
}

/* White space as llama.cpp trims and strips it. */
static inline bool is_ascii_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

#endif
