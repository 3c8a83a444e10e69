/* For a caller that puts unrelated work through one tree, as a server does. */
#include "tree/tree.h"

static bough_status check_own_accepts(const bough_tree *tree, const struct state *state)
{
    if (state->n_pending > 0)
        return FAIL(BOUGH_EPENDING, "the branch's accepted tokens have to be decoded first");
    const struct node *nodes = tree->history.nodes;
    for (node_id id = state->tip; nodes[id].tally.n_accepted > 0; id = nodes[id].parent)
        if (nodes[id].n_refs > 1)
            return FAIL(BOUGH_EINVAL, "another branch shares the accepted tokens up to index %u",
                        nodes[id].depth - 1);
    return BOUGH_OK;
}

/* The one place where entries change, which no other branch can see. */
bough_status bough_branch_forget_accepts(bough_tree *tree, bough_branch branch)
{
    struct branch *found;
    FIND(tree, branch, &found);
    struct state *state = &found->state;
    TRY(check_own_accepts(tree, state));
    struct node *nodes = tree->history.nodes;
    for (node_id id = state->tip; nodes[id].tally.n_accepted > 0; id = nodes[id].parent) {
        struct entry *entry = &nodes[id].entry;
        mask_release_matcher(&tree->mask, &entry->before);
        bough_tracker_free(tracks_at(tree, id).tracker);
        tracks_mark(tree, id, (struct track){0});
        *entry = (struct entry){entry->token, .in_block = entry->in_block,
                                .position = entry->position, .end = entry->end};
        nodes[id].tally = (struct tally){.n_rows = nodes[id].tally.n_rows};
    }
    state_set_matcher(tree, state, &(bough_matcher){0}, BOUGH_MASK_FIRST);
    state_set_track(state, (struct track){0});
    found->n_moves++;
    return BOUGH_OK;
}

/* Walks back as far as the nodes are otherwise, and counts them. */
static size_t set_marks(bough_tree *tree, node_id id, bool marked)
{
    struct node *nodes = tree->history.nodes;
    size_t n = 0;
    for (; id != NO_NODE && nodes[id].marked != marked; id = nodes[id].parent, n++)
        nodes[id].marked = marked;
    return n;
}

bough_status bough_tree_count_cells(bough_tree *tree, const bough_branch *branches, size_t n,
                                    size_t *n_cells)
{
    REQUIRE(tree);
    if (n > 0) REQUIRE(branches);
    REQUIRE(n_cells);
    struct branch *found;
    for (size_t i = 0; i < n; i++)
        if (branches[i]) TRY(tree_at_index(i, slots_find(&tree->slots, branches[i], &found)));

    const struct branch *all = tree->slots.branches;
    *n_cells = 0;
    for (size_t i = 0; i < n; i++)
        if (branches[i]) *n_cells += set_marks(tree, all[(slot_id)branches[i]].state.decoded, true);
    for (size_t i = 0; i < n; i++)
        if (branches[i]) set_marks(tree, all[(slot_id)branches[i]].state.decoded, false);
    return BOUGH_OK;
}

bough_status bough_tree_park(bough_tree *tree)
{
    REQUIRE(tree);
    TRY(slots_check_not_steering(&tree->slots));
    if (tree->history.n_cells == 0) return BOUGH_OK;
    TRY(store_learn_layout(tree));
    const struct store *store = &tree->store;
    size_t n_bytes = store->n_bytes + (size_t)tree->history.n_cells * store->layout.cell_bytes +
                     (size_t)sequences_n_used(tree) * store->layout.state_bytes;
    if (n_bytes > store->max_bytes)
        return FAIL(BOUGH_ELIMIT, "parking every branch takes %zu bytes, and the limit is %zu",
                    n_bytes, store->max_bytes);
    for (int32_t sequence; (sequence = park_choose(tree)) != NO_SEQUENCE;)
        TRY(park_sequence(tree, sequence, NO_NODE));
    return BOUGH_OK;
}
