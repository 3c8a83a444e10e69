/* Bringing a branch back because the caller asks, which also cures a poisoned one. */
#include "tree/tree.h"

static bough_status restore(bough_tree *tree, node_id decoded)
{
    if (sequences_have_ready(tree, decoded)) return BOUGH_OK;
    int32_t sequence;
    TRY(restore_list(tree, decoded, 0, &sequence));
    sequence_unclaim(tree, sequence);
    return BOUGH_OK;
}

/* Computing its logits leaves a branch in the cache. */
static bough_status restore_with_logits(bough_tree *tree, struct branch *branch)
{
    struct state *state = &branch->state;
    if (state->logits) return decode_logits(tree, branch);
    TRY(rows_make_dropped(&tree->rows, &state->logits));
    bough_status status = decode_logits(tree, branch);
    if (status != BOUGH_OK) rows_release(&tree->rows, &state->logits);
    return status;
}

bough_status bough_branch_replay(bough_tree *tree, bough_branch branch)
{
    struct branch *found;
    FIND(tree, branch, &found);
    const struct state *state = &found->state;
    struct node *last = &tree->history.nodes[state->decoded];
    bool lacks_logits = state->n_pending == 0 && state->n_tokens > 0 && !state_logits(state) &&
                        last->entry.token != BOUGH_NO_TOKEN;
    bool was_lost = last->lost;
    last->lost = false;
    bough_status status =
        lacks_logits ? restore_with_logits(tree, found) : restore(tree, state->decoded);
    if (status != BOUGH_OK) tree->history.nodes[state->decoded].lost |= was_lost;
    return status;
}
