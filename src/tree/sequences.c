#include "tree/sequences.h"

#include "tree/tree.h"

void sequence_join(bough_tree *tree, const struct state *state)
{
    struct sequences *sequences = &tree->sequences;
    if (state->sequence == NO_SEQUENCE)
        sequences->n_poisoned += state_poisoned(state);
    else if (sequences->items[state->sequence].n_branches++ == 0)
        sequences->n_used++;
}

void sequence_leave(bough_tree *tree, const struct state *state)
{
    struct sequences *sequences = &tree->sequences;
    if (state->sequence == NO_SEQUENCE) {
        sequences->n_poisoned -= state_poisoned(state);
    } else if (--sequences->items[state->sequence].n_branches == 0) {
        context_clear(tree->context, state->sequence);
        sequence_set_tip(tree, state->sequence, NO_NODE);
        sequences->n_used--;
    }
}

void sequence_set_tip(bough_tree *tree, int32_t sequence, node_id tip)
{
    /* Holding first means that each walk stops where the two lists meet. */
    node_id *held = &tree->sequences.items[sequence].tip;
    history_hold_cells(&tree->history, tip);
    history_drop_cells(&tree->history, *held);
    *held = tip;
}

int32_t sequence_next_free(const bough_tree *tree, int32_t first)
{
    while (tree->sequences.items[first].n_branches > 0) first++;
    return first;
}

void sequence_poison(bough_tree *tree, struct state *state)
{
    sequence_leave(tree, state);
    state->sequence = NO_SEQUENCE;
    sequence_join(tree, state);
}
