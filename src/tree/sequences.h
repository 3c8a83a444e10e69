/* The engine's sequences, shared by branches until they decode.
 *
 * Copying a sequence scans the whole cache and there are at most 256, so a fork takes none: it
 * joins its parent's. All branches on a sequence have the same decoded tokens. */
#ifndef BOUGH_TREE_SEQUENCES_H
#define BOUGH_TREE_SEQUENCES_H

#include "tree/slots.h"

struct sequence {
    uint32_t n_branches; /* 0 if it is free */
    node_id tip;         /* it holds the cells of this list, and its branches keep the list alive */
};

struct sequences {
    struct sequence items[BOUGH_MAX_SEQUENCES];
    int32_t n_used;
    size_t n_poisoned; /* branches that have decoded tokens and no sequence */
};

static inline uint32_t state_n_decoded(const struct state *state)
{
    return state->n_tokens - state->n_pending;
}

static inline int32_t state_position(const struct state *state)
{
    return state->start_position + (int32_t)state_n_decoded(state);
}

static inline bool state_poisoned(const struct state *state)
{
    return state->sequence == NO_SEQUENCE && state_n_decoded(state) > 0;
}

/* Counts a branch in, or out, with the sequence that its state names. The last one out clears the
 * sequence and frees its cells. */
void sequence_join(bough_tree *tree, const struct state *state);
void sequence_leave(bough_tree *tree, const struct state *state);

/* Records that the engine's sequence now holds the list that ends at `tip`. */
void sequence_set_tip(bough_tree *tree, int32_t sequence, node_id tip);

/* The first free sequence from `first` on. There has to be one. */
int32_t sequence_next_free(const bough_tree *tree, int32_t first);

/* Takes a branch off its sequence. It keeps its tokens and logits. */
void sequence_poison(bough_tree *tree, struct state *state);

#endif
