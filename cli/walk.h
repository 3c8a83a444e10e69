/* Takes a given text through a matcher, token by token, as generation would. */
#ifndef BOUGH_CLI_WALK_H
#define BOUGH_CLI_WALK_H

#include "bough.h"

struct walker {
    const bough_model *model;
    bough_vocab *vocab;
    bough_token end;
    uint32_t *mask;
    size_t n_words;
};

/* Indexes the model's vocabulary. Returns an exit code; release the walker whatever it is. */
int walker_start(bough_model *model, struct walker *walker);
void walker_release(struct walker *walker);

/* Makes the mask, and accepts the token if it is in it. */
bough_status walker_step(const struct walker *walker, bough_matcher *matcher, bough_token token,
                         bool *allowed);

/* How many bytes the tokens stand for. */
size_t walker_offset(const struct walker *walker, const bough_token *tokens, size_t n_tokens);

#endif
