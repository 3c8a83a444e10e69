/* Cells and recurrent states as plain bytes, out of the cache and back.
 *
 * A cell's record is its keys and values, layer by layer, and nothing else. A state's is likewise
 * bare. All that llama.cpp parses is written here, so no record can lead it astray. */
#ifndef BOUGH_ENGINE_CELLS_H
#define BOUGH_ENGINE_CELLS_H

#include "bough.h"

struct context;

struct cell_layout {
    size_t cell_bytes;  /* 0 on a purely recurrent model */
    size_t state_bytes; /* 0 unless it is recurrent or hybrid */
    uint64_t hash; /* of the parts and the rope's factors: equal where records are exchangeable */
};

/* A context that has run no pass yet runs one of a single token for this. The calls below need it
 * to have succeeded. */
bough_status cells_layout(struct context *context, struct cell_layout *layout);

/* A cell on its way. */
struct cell_copy {
    int32_t position;
    uint8_t *record;
};

/* How many cells one call of the next two should move, to keep its buffer small. At least 1. */
size_t cells_per_call(const struct context *context);

/* Writes the records of `n` cells of a sequence, which follow each other by position. Rows may
 * share a position, so the first `n_skipped` cells at the first one are left out. */
bough_status cells_get(struct context *context, int32_t sequence, const struct cell_copy *cells,
                       size_t n, size_t n_skipped);

/* Adds `n` cells to a sequence, which loses its recurrent state. The cache has to have room. */
bough_status cells_put(struct context *context, int32_t sequence, const struct cell_copy *cells,
                       size_t n);

/* The sequence has to have a state. */
bough_status cells_get_state(struct context *context, int32_t sequence, uint8_t *record);

/* Gives a sequence the state from before position `end`. */
bough_status cells_put_state(struct context *context, int32_t sequence, int32_t end,
                             const uint8_t *record);

#endif
