/* A reduced vocabulary, as a context holds it. */
#ifndef BOUGH_ENGINE_KEPT_H
#define BOUGH_ENGINE_KEPT_H

#include "bough.h"

struct kept {
    size_t n_vocab, n_tokens;
    bough_token *tokens; /* ascending */
    float *row;          /* [n_vocab]; minus infinity for good, but at `tokens` */
};

/* `map` is in any order, and its ids are below `n_vocab`. Release it after a failure too. */
bough_status kept_init(struct kept *kept, const bough_token *map, size_t n_kept, size_t n_vocab);
void kept_release(struct kept *kept);

/* `logits` with minus infinity for every other token. Valid until the next call. */
const float *kept_logits(struct kept *kept, const float *logits);

/* Moves the first n_tokens values of a row of n_vocab to their places, and zeroes the rest. */
void kept_spread(const struct kept *kept, float *row);

#endif
