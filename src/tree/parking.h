/* Moving lists of nodes between the cache and the store. None of this changes a branch. */
#ifndef BOUGH_TREE_PARKING_H
#define BOUGH_TREE_PARKING_H

#include "tree/store.h"

struct parking {
    bool keep_cells;
    /* Set while a call runs in waves. Its branches will soon be parked again, so their stored cells
     * are kept when they come back, and only the new ones have to be copied out. */
    bool keep_copies;
    uint32_t checkpoint_interval;
    uint64_t n_replayed;
    node_id *path;            /* [shape.n_cells], for a list on its way back */
    struct cell_copy *copies; /* [shape.n_cells], likewise */
};

bough_status parking_init(bough_tree *tree, const bough_tree_options *options);
void parking_free(struct parking *parking);

/* ---- Out (park.c) ------------------------------------------------------------------------ */

/* Takes a sequence back to `tip`, with the cells and the state that it alone had put in the store.
 * After a failure it is as it was. */
bough_status park_sequence(bough_tree *tree, int32_t sequence, node_id tip);

/* The unclaimed sequence that has cells and has been idle longest, or NO_SEQUENCE. */
int32_t park_choose(const bough_tree *tree);

/* Parks idle sequences until the list that ends at `tip` and `n_more` cells would fit. */
bough_status park_for_room(bough_tree *tree, node_id tip, size_t n_more);

/* Gives the tip of a sequence that has its state a checkpoint, unless it has one. */
bough_status park_state(bough_tree *tree, int32_t sequence, enum stored_kind kind);

/* Whether a decoded node's cell can be had without a replay; and the recurrent state after it. Both
 * are true of every node on a model that has no such thing. They need the store's layout. */
bool parking_has_cell(const bough_tree *tree, node_id node);
bool parking_has_state(const bough_tree *tree, node_id node);

/* Under keep_cells, poisons the branches that end at `node` if a failure has cost them their state.
 */
void parking_note_failure(bough_tree *tree, node_id node);

/* Copies out the records of the `n` nodes that end at `last`, all of which have their cells, one
 * after the other and oldest first; and the state after a node that has it. */
bough_status parking_read_cells(bough_tree *tree, node_id last, size_t n, uint8_t *records);
bough_status parking_read_state(bough_tree *tree, node_id node, uint8_t *record);

/* ---- Back (restore.c) -------------------------------------------------------------------- */

/* Claims a sequence that ends at `tip` and may go on from there as it is, or gives NO_SEQUENCE.
 * `n_leaving` is 1 if the caller's branch is among those that end there. */
int32_t restore_in_place(bough_tree *tree, node_id tip, uint32_t n_leaving);

/* Claims a sequence, of which one has to be unclaimed, and brings it to `tip` by sharing, copying
 * and replaying, in that order of preference. `n_more` cells are left free. The list has to fit the
 * cache. After a failure nothing is claimed, and nothing is lost that cannot be replayed. */
bough_status restore_list(bough_tree *tree, node_id tip, size_t n_more, int32_t *sequence);

/* For a snapshot's lists. Brings one into the cache if that parks nothing and needs no replay. */
bough_status restore_if_room(bough_tree *tree, node_id tip);

#endif
