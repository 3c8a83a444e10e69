/* A llama.cpp context that gives a vector for each token or, with a cross-encoder's head, a score
 * for each sequence. The caller keeps to the sizes below; llama.cpp aborts outside them. */
#ifndef BOUGH_ENGINE_ENCODER_H
#define BOUGH_ENGINE_ENCODER_H

#include "engine/placement.h"

struct encoder;

/* The special tokens around a text, "open text close", and around a pair, "open query close between
 * document close". Any may be BOUGH_NO_TOKEN. */
struct frame {
    bough_token open, close, between;
};

/* What the options came out as. */
struct encoder_shape {
    bough_encoder_info info;
    int32_t n_packed; /* short inputs share a pass up to this many tokens */
    struct traits traits;
    struct frame frame;
};

/* Checks the options and fills in their defaults. The model has to outlive the encoder, which is to
 * be freed after a failure too. */
bough_status encoder_create(const bough_model *model, const bough_encoder_options *options,
                            struct encoder **encoder, struct encoder_shape *shape);
void encoder_free(struct encoder *encoder);

/* Adds a token to the next pass. `in_document` marks the second half of a pair. */
void encoder_add(struct encoder *encoder, bough_token token, int32_t position, int32_t sequence,
                 bool in_document);

bough_status encoder_run(struct encoder *encoder);

/* The last pass's results: [its tokens, width] or, for BOUGH_POOL_RANK, a sequence's score. */
const float *encoder_rows(struct encoder *encoder);
float encoder_score(struct encoder *encoder, int32_t sequence);

/* Empties the model's memory, if it keeps any. */
void encoder_forget(struct encoder *encoder);

#endif
