/* A prompt as the cache compares it: one unit for each cell. A token's unit is its id, and every
 * row of a block has the hash of the whole block, so that a match never ends inside one. */
#ifndef SERVER_SCHED_UNITS_H
#define SERVER_SCHED_UNITS_H

#include "bough.h"

struct units {
    uint64_t *items; /* for free() */
    size_t n;
};

/* `n_cells` is the sum of the segments' lengths, at least 1. False without memory. */
bool units_make(const bough_segment *segments, size_t n_segments, size_t n_cells, uint64_t salt,
                struct units *units);

/* The first `n_kept` of `from`, and then `tokens`. False without memory. */
bool units_extend(struct units from, size_t n_kept, const bough_token *tokens, size_t n_tokens,
                  struct units *units);

/* How many units both start with. */
size_t units_shared(struct units a, struct units b);

#endif
