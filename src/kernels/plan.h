/* Reads the tree back out of an attention mask: which cells are seen by which tokens.
 *
 * Cells that the same tokens see form a segment, wherever they lie in the cache. The prompt under
 * 16 branches is then one segment of 16 tokens, which is read once and multiplied as a matrix, and
 * each branch's own cells are a segment of one token. A plan is made once for all layers. */
#ifndef BOUGH_KERNELS_PLAN_H
#define BOUGH_KERNELS_PLAN_H

#include <stddef.h>
#include <stdint.h>

enum {
    PLAN_TOKENS = 64, /* a plan covers this many tokens of the batch: a set of them is one word */
    PLAN_SHARED_SEGMENTS = 127
};

struct segment {
    uint64_t tokens; /* bit t is the plan's token t */
    uint32_t *cells; /* ascending */
    size_t n_cells;
    /* NULL if all of `tokens` see all of `cells`; else who sees a cell, indexed by the cell. */
    const uint64_t *seen_by;
};

struct plan {
    size_t n_pairs, n_cells_seen; /* of a token and a cell that it sees; by any token */
    size_t n_segments;
    struct segment segments[PLAN_SHARED_SEGMENTS + 1 + PLAN_TOKENS];
    /* The segments' arrays follow. */
};

/* The size of a plan with its arrays, a multiple of 64. */
size_t plan_bytes(size_t n_cells);

/* `mask` is n_tokens (1 to PLAN_TOKENS) rows of n_cells half floats, `stride` bytes apart, where
 * minus infinity hides a cell and anything else shows it. NULL shows all. Each pair of a token and
 * a cell that it sees ends up in exactly one segment. */
void plan_make(struct plan *plan, const char *mask, size_t stride, size_t n_tokens, size_t n_cells);

#endif
