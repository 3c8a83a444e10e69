/* BERT adds one vector to the query's tokens and another to the document's. llama.cpp adds the
 * first to all, so a pair goes in as embedding rows, and the document's carry the difference. */
#ifndef BOUGH_ENGINE_ENCODER_TYPES_H
#define BOUGH_ENGINE_ENCODER_TYPES_H

#include "bough.h"

struct ggml_tensor;

/* llama.cpp has no call that gives a model's tensors, so they are picked out of a graph. */
struct weights_seen {
    const struct ggml_tensor *tokens, *types; /* the tables, or NULL */
    bool has_pooler, has_classifier;          /* the two layers of a head */
};

void weights_note(struct weights_seen *seen, const struct ggml_tensor *node);

struct token_types {
    const struct ggml_tensor *tokens;
    size_t width;
    float *difference; /* [width] */
    void *stored;      /* room for a row as a table holds it */
};

/* `seen` has both tables, and two types. Release `types` after a failure too. */
bough_status types_init(struct token_types *types, const struct weights_seen *seen);
void types_release(struct token_types *types);

/* Writes the row that stands for a token. */
void types_make_row(struct token_types *types, bough_token token, bool in_document, float *row);

#endif
