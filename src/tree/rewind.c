/* Taking a branch's last tokens back. Their nodes, and with them their cells, go if no other branch
 * has them. Whatever the engine then lacks is brought back by the next decode. */
#include "base/util.h"
#include "tree/tree.h"

/* Logits for a branch that now ends at `tip`: a row that exists, or one to compute on demand. */
static bough_status find_logits(bough_tree *tree, const struct branch *branch, node_id tip,
                                struct row **row)
{
    const struct node *node = &tree->history.nodes[tip];
    const struct state *parent = &tree->slots.branches[branch->parent].state;
    *row = NULL;
    if (tip == NO_NODE || node->depth > state_n_decoded(&branch->state)) return BOUGH_OK;
    if (node->checkpoint) *row = node->checkpoint->logits;
    if (parent->tip == tip && parent->logits && !parent->logits->edited) *row = parent->logits;
    if (*row)
        (*row)->n_refs++;
    else if (node->entry.token != BOUGH_NO_TOKEN)
        return rows_make_dropped(&tree->rows, row);
    return BOUGH_OK;
}

bough_status branch_rewind(bough_tree *tree, struct branch *branch, uint32_t n_tokens)
{
    struct state *state = &branch->state;
    if (n_tokens == state->n_tokens) return BOUGH_OK;
    const struct node *nodes = tree->history.nodes;
    node_id old = state->tip, first_undone = history_at(&tree->history, old, n_tokens + 1);
    node_id tip = nodes[first_undone].parent;
    if (nodes[tip].entry.in_block)
        return FAIL(BOUGH_EINVAL, "token %u is inside a block of rows, which cannot be split",
                    n_tokens);
    struct row *logits;
    TRY(find_logits(tree, branch, tip, &logits));

    const struct entry *undone = &nodes[first_undone].entry;
    state_set_matcher(tree, state, &undone->before, (bough_grammar_order)undone->order);
    state_set_track(state, tracks_at(tree, first_undone));
    uint32_t n_accepts = nodes[old].tally.n_accepted - nodes[tip].tally.n_accepted;
    state->n_draws -= MIN(state->n_draws, n_accepts);
    rows_release(&tree->rows, &state->logits);
    state->logits = logits;
    state->output_pass = 0;
    if (n_tokens < state_n_decoded(state)) state_set_decoded(tree, state, tip);
    state->n_pending = n_tokens - nodes[state->decoded].depth;
    state->n_tokens = n_tokens;
    state->tip = tip;
    history_retain(&tree->history, tip);
    tree_release_list(tree, old);

    branch->fork_head = MIN(branch->fork_head, state->position);
    branch->n_moves++;
    branch->n_rewinds++;
    return BOUGH_OK;
}

bough_status bough_branch_rewind(bough_tree *tree, bough_branch branch, size_t n_tokens)
{
    struct branch *found;
    FIND(tree, branch, &found);
    if (n_tokens > found->state.n_tokens)
        return FAIL(BOUGH_EINVAL, "the branch has %u tokens, and cannot go back to %zu",
                    found->state.n_tokens, n_tokens);
    return branch_rewind(tree, found, (uint32_t)n_tokens);
}
