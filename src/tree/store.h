/* Host memory for the cells of nodes, and for checkpoints: the recurrent state after a node.
 * Beyond its limit the store drops what has been unused longest, unless that cannot be replayed. */
#ifndef BOUGH_TREE_STORE_H
#define BOUGH_TREE_STORE_H

#include "base/list.h"
#include "engine/cells.h"
#include "tree/history.h"

enum stored_kind {
    STORED_CELL,
    STORED_STATE,   /* a checkpoint for the branches that end there, which goes with the last */
    STORED_LANDMARK /* a checkpoint for rewinds, which lasts as long as its node */
};

struct stored {
    struct link link;
    node_id node;
    enum stored_kind kind;
    struct row *logits; /* a landmark may hold those that follow its node */
    uint8_t *record;    /* behind this struct, unless it is borrowed */
};

struct store {
    struct link used; /* by last use */
    size_t n_bytes, max_bytes;
    bool has_layout;
    struct cell_layout layout;
};

/* Sets tree->store.layout, which the calls below need. */
bough_status store_learn_layout(bough_tree *tree);

/* Gives a node that has no such copy a new one, with a record for the caller to fill. */
bough_status store_add(bough_tree *tree, node_id node, enum stored_kind kind,
                       struct stored **stored);

/* The same with a record that is read in place, so that cells on their way into the cache are
 * copied once. While it is still valid, call store_own() on the node. */
bough_status store_borrow(bough_tree *tree, node_id node, enum stored_kind kind,
                          const uint8_t *record);

/* Copies whatever the node still has on loan. */
bough_status store_own(bough_tree *tree, node_id node);

/* Frees a node's `cell` or `checkpoint`, which may be NULL. */
void store_remove(bough_tree *tree, struct stored *stored);

void store_touch(struct store *store, struct stored *stored);

/* Brings the store down to its limit. Nothing else drops a copy that may be needed. */
void store_trim(bough_tree *tree);

#endif
