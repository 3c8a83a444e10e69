/* The engine's sequences. Each holds the cells of one list of nodes, and belongs to no branch: a
 * branch is resident if some sequence passes through its decoded tokens. So a fork takes none, and
 * parking a sequence touches no branch. */
#ifndef BOUGH_TREE_SEQUENCES_H
#define BOUGH_TREE_SEQUENCES_H

#include "tree/history.h"

enum { NO_SEQUENCE = -1 };

struct sequence {
    node_id tip;    /* NO_NODE if it is empty. The branches keep the list alive */
    bool has_state; /* the recurrent state after `tip`; never on other models */
    bool claimed;   /* by a job of the current wave */
    uint64_t last_use;
};

struct sequences {
    struct sequence items[BOUGH_MAX_SEQUENCES];
    uint64_t n_uses;
};

int32_t sequences_n_used(const bough_tree *tree);
size_t sequences_n_resident(const bough_tree *tree);

/* Whether a branch whose decoded tokens end there can go on with nothing copied in or replayed. */
bool sequences_have_ready(const bough_tree *tree, node_id node);

/* One that passes through a resident node. */
int32_t sequence_through(const bough_tree *tree, node_id node);

/* One with the recurrent state after `node`, or NO_SEQUENCE. */
int32_t sequence_with_state(const bough_tree *tree, node_id node);

/* Records that the engine's sequence now holds the list that ends at `tip`. */
void sequence_set_tip(bough_tree *tree, int32_t sequence, node_id tip);

/* Takes it back to `tip`, which is on its list. The cells that it alone held are gone. */
void sequence_cut(bough_tree *tree, int32_t sequence, node_id tip);

/* Records that it has decoded the nodes after its tip up to `last`. If they are in the cache
 * already, which they are all or none, it trades its new cells for those. */
void sequence_absorb(bough_tree *tree, int32_t sequence, node_id last);

/* After a failed pass that may have had tokens of it, takes it back to its tip. */
void sequence_roll_back(bough_tree *tree, int32_t sequence);

void sequence_claim(bough_tree *tree, int32_t sequence);

/* Ends the claim, and empties the sequence if others have all that it has. */
void sequence_unclaim(bough_tree *tree, int32_t sequence);

/* Gives up a reference to a list. Nodes that no branch has any more go, with their cells. */
void tree_release_list(bough_tree *tree, node_id tip);

#endif
