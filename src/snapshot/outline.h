/* What a save will write, numbered. Making it changes nothing in the tree. */
#ifndef BOUGH_SNAPSHOT_OUTLINE_H
#define BOUGH_SNAPSHOT_OUTLINE_H

#include "grammar/intern.h"
#include "grammar/origin.h"
#include "snapshot/format.h"
#include "tree/tree.h"

/* Things that may be shared, each listed once. Number n is items.at[n - 1]. */
struct numbering {
    struct interner keys;
    ARRAY(const void *) items;
};

struct listed_node {
    node_id id;
    bool decoded;
    bool is_end; /* of the decoded tokens of a branch that is saved */
    bool has_state;
    struct node_record record;
    uint32_t logits; /* of its checkpoint */
    struct track_record track;
};

struct outline {
    bough_tree *tree;
    struct budget budget;
    struct cell_layout layout; /* zero if nothing was decoded */
    ARRAY(struct branch_record) branches;
    ARRAY(struct track_record) branch_tracks; /* beside them */
    ARRAY(struct listed_node) nodes; /* each after its parent, and next to it where it can be */
    uint32_t *node_numbers;          /* by id */
    bool *has_token;                 /* [n_vocab] */
    size_t n_pieces;
    struct numbering grammars, biases, logits; /* of struct origin, bough_bias and struct row */
    struct numbering trackers;
};

/* `top` is NO_SLOT for the whole tree. Release the outline after a failure too. */
bough_status outline_make(struct outline *outline, bough_tree *tree, slot_id top);
void outline_release(struct outline *outline);

#endif
