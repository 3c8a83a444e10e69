/* A llama.cpp context: its cache, the numbered sequences in it, and the batch that feeds it.
 * The caller keeps to the sizes below; llama.cpp aborts on much of what is outside them. */
#ifndef BOUGH_ENGINE_CONTEXT_H
#define BOUGH_ENGINE_CONTEXT_H

#include "bough.h"

struct context;
struct profile;

/* What the options came out as. */
struct context_shape {
    int32_t n_cells;
    int32_t n_sequences;
    int32_t n_batch;   /* tokens in a pass */
    int32_t n_outputs; /* rows of logits from a pass; at least n_sequences */
    int32_t n_microbatch;
    int32_t n_threads;
    bough_cache_type cache_type;
    bool recurrent; /* wholly or in some layers: a sequence has a state, which cannot be cut */
    const struct kernels *kernels; /* for work on logits; never NULL */
    const char *kernels_name;      /* of those in the forward pass, or "off" */
};

/* Checks the options and fills in their defaults, but takes `vocab_map` as checked. The model has
 * to outlive the context. */
bough_status context_create(const bough_model *model, const bough_tree_options *options,
                            struct context **context, struct context_shape *shape);
void context_free(struct context *context);

/* Adds a token to the next pass, and returns its index there. */
int32_t context_add(struct context *context, bough_token token, int32_t position, int32_t sequence,
                    bool wants_logits);

/* Decodes the tokens that were added. A failure may leave some of them in the cache. */
bough_status context_run(struct context *context);

/* From the block's start. */
static inline int32_t block_position(const bough_segment *block, size_t section, size_t row)
{
    return block->positions ? block->positions[section * block->n + row] : (int32_t)row;
}

/* How far a checked block advances a branch. */
static inline int32_t block_n_positions(const bough_segment *block)
{
    if (!block->positions) return (int32_t)block->n;
    int32_t last = 0;
    for (size_t i = 0; i < block->n * block->n_sections; i++)
        if (block->positions[i] > last) last = block->positions[i];
    return last + 1;
}

/* Some rows of a checked block: at most n_batch, and all of a non-causal one. */
struct row_pass {
    const bough_segment *block;
    size_t first, n;
    int32_t position; /* of the block's start */
    int32_t sequence;
    bool wants_logits; /* after the last, which has index n - 1 */
};

/* Decodes them as a pass of their own. It fails as context_run() does. */
bough_status context_run_rows(struct context *context, const struct row_pass *pass);

struct profile *context_profile(struct context *context);

/* Counts the passes, failed ones too. Each one ends the logits of the one before. */
uint64_t context_pass(const struct context *context);

/* The logits after the last pass's token `index`, which asked for them: a whole row, with minus
 * infinity outside a reduced vocabulary. Valid until the next call or pass. */
const float *context_logits(struct context *context, int32_t index);

/* Whether the last pass failed in a way that may have harmed the recurrent state of any sequence,
 * in the pass or not. */
bool context_lost_states(const struct context *context);

/* The next three scan the cache. */

/* Lets `to` share the cells that `from` has at positions `start` up to `end`, where it has none.
 * It gets the recurrent state of `from` too, whatever the range. */
void context_share(struct context *context, int32_t from, int32_t to, int32_t start, int32_t end);

/* Takes a sequence back to where position `end` comes next; 0 empties it. False if that has cost it
 * its recurrent state. */
bool context_cut(struct context *context, int32_t sequence, int32_t end);

/* Has `to` give up its last cells, from `start` up to `end`, for those of `from`. It keeps its own
 * recurrent state. */
void context_trade_cells(struct context *context, int32_t from, int32_t to, int32_t start,
                         int32_t end);

#endif
