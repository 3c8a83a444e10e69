/* A loaded model. Layers above the engine read its fields and leave `llama` alone. */
#ifndef BOUGH_ENGINE_MODEL_H
#define BOUGH_ENGINE_MODEL_H

#include "bough.h"

#include <stdatomic.h>

/* What each token stands for. A model without a tokeniser has empty bytes for all. */
struct token_table {
    int32_t n_tokens;
    char *bytes;
    uint32_t *offsets; /* [n_tokens + 1], into `bytes` */
    uint8_t *flags;    /* [n_tokens], BOUGH_TOKEN_* */
    bough_token *ends; /* [n_ends], the tokens with BOUGH_TOKEN_END, ascending */
    size_t n_ends;
};

static inline const char *table_bytes(const struct token_table *table, bough_token token,
                                      size_t *n_bytes)
{
    *n_bytes = table->offsets[token + 1] - table->offsets[token];
    return table->bytes + table->offsets[token];
}

/* Whether it stands for no text, whatever its bytes. An end token need not be a control token. */
static inline bool table_is_silent(const struct token_table *table, bough_token token)
{
    return table->flags[token] & (BOUGH_TOKEN_CONTROL | BOUGH_TOKEN_END);
}

struct bough_model {
    struct llama_model *llama;
    atomic_int n_holders;
    bool vocab_only;
    int32_t n_context;
    int32_t input_width, n_sections; /* of an embedding row; not known with vocab_only */
    int32_t long_rope_above; /* a larger cache gets LongRoPE's long factors; 0 if it has none */
    bool causal;
    bough_pooling pooling;
    struct token_table tokens;
    struct vocab *vocab;                  /* NULL for a model without a tokeniser */
    _Atomic(bough_vocab *) grammar_vocab; /* NULL until bough_model_get_vocab() makes it */
    char architecture[64];
    char name[128];       /* for people; may be empty, or not UTF-8 */
    uint64_t fingerprint; /* see fingerprint.h */
};

/* Wraps a model that llama.cpp has loaded, and owns it from here on, also on failure. */
bough_status model_adopt(struct llama_model *llama, bool vocab_only, bough_model **model);

/* Refuses a grammar's vocabulary, which may be NULL, unless it has exactly the model's tokens. */
bough_status model_check_vocab(const bough_model *model, const bough_vocab *vocab);

#endif
