/* What a branch holds, and the holds that go with it. */
#ifndef BOUGH_TREE_STATE_H
#define BOUGH_TREE_STATE_H

#include "tree/rows.h"
#include "tree/slots.h"

static inline uint32_t state_n_decoded(const struct state *state)
{
    return state->n_tokens - state->n_pending;
}

/* NULL if it has none, or while they are dropped. */
static inline const float *state_logits(const struct state *state)
{
    return state->logits ? state->logits->logits : NULL;
}

/* Takes the holds for a copy that was made by assignment; gives a state's up. */
void state_retain(bough_tree *tree, const struct state *state);
void state_release(bough_tree *tree, struct state *state);

/* Moves the end of its decoded tokens to another node of its list, and its position with it. */
void state_set_decoded(bough_tree *tree, struct state *state, node_id decoded);

/* The entry for a token after all that it has, which is neither accepted nor scored. */
struct entry state_next_entry(const struct state *state, bough_token token);

/* Adds a node, which has been reserved, after the state's tip. The counts are left to the caller.
 */
void state_append(bough_tree *tree, struct state *state, const struct entry *entry);

/* Takes a hold on the track's tracker, in place of the state's own. */
void state_set_track(struct state *state, struct track track);

/* Takes over a hold on `bias`, which may be NULL, in place of the state's own. */
void state_take_bias(struct state *state, bough_bias *bias);

/* Takes a hold on `matcher`, in place of the state's own. */
void state_set_matcher(bough_tree *tree, struct state *state, const bough_matcher *matcher,
                       bough_grammar_order order);

/* As bough_branch_set_grammar(). */
bough_status state_set_grammar(bough_tree *tree, struct state *state, bough_grammar *grammar);

/* Makes `to` pick tokens as `from` does, steer aside. `from` may be of another tree with the same
 * tokens, and no larger max_bias_entries. */
void state_pick_like(bough_tree *tree, struct state *to, const struct state *from);

/* BOUGH_ENOLOGITS, with the reason, unless the state has logits, dropped or not. */
bough_status state_check_logits(const struct state *state);

/* BOUGH_EPOISONED if it is. */
bough_status state_check_whole(const bough_tree *tree, const struct state *state);

/* A branch as it was, for a call that changes it before it knows that it will succeed. */
struct undo {
    struct state state;
    uint64_t n_moves;
};

struct undo undo_take(bough_tree *tree, const struct branch *branch);

/* Lets go of the undo, having put the branch back unless `status` is BOUGH_OK. */
void undo_settle(bough_tree *tree, struct branch *branch, struct undo *undo, bough_status status);

#endif
