/* A loaded model. Layers above the engine read its fields and leave `llama` alone. */
#ifndef BOUGH_ENGINE_MODEL_H
#define BOUGH_ENGINE_MODEL_H

#include "bough.h"

#include <stdatomic.h>

enum { TOKEN_CONTROL = 1, TOKEN_END = 2 };

/* What each token stands for. A model without a tokeniser has empty bytes for all. */
struct token_table {
    int32_t n_tokens;
    char *bytes;
    uint32_t *offsets; /* [n_tokens + 1], into `bytes` */
    uint8_t *flags;    /* [n_tokens], TOKEN_* */
    bough_token *ends; /* [n_ends], the tokens with TOKEN_END, ascending */
    size_t n_ends;
};

struct bough_model {
    struct llama_model *llama;
    atomic_int n_holders;
    bool vocab_only;
    int32_t n_context;
    struct token_table tokens;
    struct vocab *vocab; /* NULL for a model without a tokeniser */
    char architecture[64];
};

/* Wraps a model that llama.cpp has loaded, and owns it from here on, also on failure. */
bough_status model_adopt(struct llama_model *llama, bool vocab_only, bough_model **model);

/* One more holder; bough_model_free() takes one away. */
bough_model *model_retain(bough_model *model);

#endif
