/* The tokens of every branch, as linked lists that share their beginnings.
 *
 * A node is one token and points at the one before. It never changes once made, so a fork copies
 * nothing. A decoded node stands for exactly one cache cell, which is how cells are counted. */
#ifndef BOUGH_TREE_HISTORY_H
#define BOUGH_TREE_HISTORY_H

#include "bough.h"

typedef uint32_t node_id;

enum { NO_NODE = 0 }; /* the end of every list; accepted wherever a node is */

/* What is known of a token in a history. */
struct entry {
    bough_token token;
    bool accepted;
    bool scored; /* accepted with logits at hand, which gave the next two */
    float logprob;
    float filtered_logprob;
};

struct node {
    struct entry entry;
    node_id parent;     /* in a free node, the next free one */
    uint32_t n_refs;    /* its children, and the branches that end here */
    uint32_t n_holders; /* of its cell: its children in the cache, and sequences that end here */
};

struct history {
    struct node *nodes;
    size_t capacity;
    size_t n_made; /* the highest id yet; the pages above it are untouched */
    size_t n_live;
    node_id first_free;
    int32_t n_cells; /* nodes with holders */
};

void history_free(struct history *history);

/* Makes sure that `n` more nodes can be made. The calls that make them cannot fail. */
bough_status history_reserve(struct history *history, size_t n);

/* A new node after `tip`. The caller's reference to `tip` becomes one to the new node. */
node_id history_append(struct history *history, node_id tip, struct entry entry);

/* A reference to a list like `tip`'s, whose last `n` nodes are new copies with no cells. */
node_id history_copy_end(struct history *history, node_id tip, size_t n);

void history_retain(struct history *history, node_id tip);
void history_release(struct history *history, node_id tip);

/* Marks the cells of a whole list as in use, or as no longer used, by one sequence. */
void history_hold_cells(struct history *history, node_id tip);
void history_drop_cells(struct history *history, node_id tip);

/* How many cells history_drop_cells() would free. */
int32_t history_own_cells(const struct history *history, node_id tip);

/* The node `n` before `tip`. */
node_id history_back(const struct history *history, node_id tip, size_t n);

/* The last `n` tokens, oldest first. */
void history_read(const struct history *history, node_id tip, size_t n, bough_token *tokens);

#endif
