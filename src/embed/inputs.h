/* A call's inputs as the tokens that the model reads: checked, framed and cut to the context. */
#ifndef BOUGH_EMBED_INPUTS_H
#define BOUGH_EMBED_INPUTS_H

#include "engine/encoder.h"
#include "engine/vocab_text.h"

/* One input, as a stretch of the list. A pair's opening is left out, since all pairs share it. */
struct item {
    size_t first;
    int32_t n_own;
    int32_t n_query; /* how many of the query's tokens the pair keeps */
};

struct inputs {
    const bough_model *model;
    const struct encoder_shape *shape;
    bool truncate;

    bool are_pairs;
    struct token_list query, list;
    struct item *items;
    size_t n_items;
    bough_usage usage;
};

/* The first three fields are set, and the rest zeroed. Release `inputs` after a failure too. */
bough_status inputs_read(struct inputs *inputs, const bough_input *given, size_t n_given);
bough_status inputs_read_pairs(struct inputs *inputs, const bough_input *query,
                               const bough_input *documents, size_t n_documents);
void inputs_release(struct inputs *inputs);

/* Appends a text's tokens to the list, in the model's frame. */
bough_status inputs_frame_text(struct inputs *inputs, const bough_input *input, const char *name);

/* An item's length, special tokens included, and its token at a position. */
int32_t inputs_length(const struct inputs *inputs, size_t index);
bough_token inputs_token(const struct inputs *inputs, size_t index, int32_t position,
                         bool *in_document);

#endif
