#include "tree/sequences.h"

#include "tree/tree.h"

int32_t sequences_n_used(const bough_tree *tree)
{
    int32_t n_used = 0;
    for (int32_t i = 0; i < tree->shape.n_sequences; i++)
        n_used += tree->sequences.items[i].tip != NO_NODE;
    return n_used;
}

/* Between calls no two sequences have the same state. */
size_t sequences_n_resident(const bough_tree *tree)
{
    const struct node *nodes = tree->history.nodes;
    size_t n_resident = nodes[NO_NODE].n_ends;
    if (!tree->shape.recurrent) return n_resident + tree->history.n_resident_ends;
    for (int32_t i = 0; i < tree->shape.n_sequences; i++) {
        const struct sequence *sequence = &tree->sequences.items[i];
        if (sequence->has_state) n_resident += nodes[sequence->tip].n_ends;
    }
    return n_resident;
}

bool sequences_have_ready(const bough_tree *tree, node_id node)
{
    if (node == NO_NODE) return true;
    if (tree->shape.recurrent) return sequence_with_state(tree, node) != NO_SEQUENCE;
    return tree->history.nodes[node].n_holders > 0;
}

int32_t sequence_through(const bough_tree *tree, node_id node)
{
    uint32_t depth = tree->history.nodes[node].depth;
    int32_t found = 0;
    while (history_at(&tree->history, tree->sequences.items[found].tip, depth) != node) found++;
    return found;
}

static int32_t other_with_state(const bough_tree *tree, node_id node, int32_t sequence)
{
    if (tree->history.nodes[node].n_holders == 0) return NO_SEQUENCE;
    for (int32_t i = 0; i < tree->shape.n_sequences; i++) {
        const struct sequence *other = &tree->sequences.items[i];
        if (other->tip == node && other->has_state && i != sequence) return i;
    }
    return NO_SEQUENCE;
}

int32_t sequence_with_state(const bough_tree *tree, node_id node)
{
    return other_with_state(tree, node, NO_SEQUENCE);
}

void sequence_set_tip(bough_tree *tree, int32_t sequence, node_id tip)
{
    /* Holding first means that each walk stops where the two lists meet. */
    struct sequence *moved = &tree->sequences.items[sequence];
    history_hold_cells(&tree->history, tip);
    history_drop_cells(&tree->history, moved->tip);
    moved->tip = tip;
    moved->has_state = false;
}

void sequence_cut(bough_tree *tree, int32_t sequence, node_id tip)
{
    if (tree->sequences.items[sequence].tip == tip) return;
    context_cut(tree->context, sequence, tree->history.nodes[tip].entry.end);
    sequence_set_tip(tree, sequence, tip);
}

void sequence_absorb(bough_tree *tree, int32_t sequence, node_id last)
{
    const struct node *nodes = tree->history.nodes;
    struct sequence *moved = &tree->sequences.items[sequence];
    if (nodes[last].n_holders > 0)
        context_trade_cells(tree->context, sequence_through(tree, last), sequence,
                            nodes[moved->tip].entry.end, nodes[last].entry.end);
    sequence_set_tip(tree, sequence, last);
    moved->has_state = tree->shape.recurrent;
}

static void lose_state(bough_tree *tree, struct sequence *sequence)
{
    if (!sequence->has_state) return;
    sequence->has_state = false;
    parking_note_failure(tree, sequence->tip);
}

void sequence_roll_back(bough_tree *tree, int32_t sequence)
{
    struct sequence *items = tree->sequences.items;
    if (!context_cut(tree->context, sequence, tree->history.nodes[items[sequence].tip].entry.end))
        lose_state(tree, &items[sequence]);
    for (int32_t i = 0; context_lost_states(tree->context) && i < tree->shape.n_sequences; i++)
        lose_state(tree, &items[i]);
}

void sequence_claim(bough_tree *tree, int32_t sequence)
{
    tree->sequences.items[sequence].claimed = true;
    tree->sequences.items[sequence].last_use = ++tree->sequences.n_uses;
}

void sequence_unclaim(bough_tree *tree, int32_t sequence)
{
    struct sequence *idle = &tree->sequences.items[sequence];
    idle->claimed = false;
    if (tree->history.nodes[idle->tip].n_holders > 1 &&
        (!idle->has_state || other_with_state(tree, idle->tip, sequence) != NO_SEQUENCE))
        sequence_cut(tree, sequence, NO_NODE);
}

/* Takes a sequence off `dead` and the nodes before it that are going too. It stays on for `alive`
 * only if no other has those cells. */
static void retreat(bough_tree *tree, node_id dead, node_id alive)
{
    int32_t sequence = 0;
    while (tree->sequences.items[sequence].tip != dead) sequence++;
    sequence_set_tip(tree, sequence, alive);
    if (tree->history.nodes[alive].n_holders > 1) sequence_set_tip(tree, sequence, NO_NODE);
    context_cut(tree->context, sequence,
                tree->history.nodes[tree->sequences.items[sequence].tip].entry.end);
}

void tree_release_list(bough_tree *tree, node_id tip)
{
    struct node *nodes = tree->history.nodes;
    node_id alive = tip;
    while (alive != NO_NODE && --nodes[alive].n_refs == 0) alive = nodes[alive].parent;
    while (tip != alive) {
        struct node *node = &nodes[tip];
        while (node->n_holders > 0) retreat(tree, tip, alive);
        store_remove(tree, node->cell);
        store_remove(tree, node->checkpoint);
        mask_release_matcher(&tree->mask, &node->entry.before);
        bough_tracker_free(tracks_at(tree, tip).tracker);
        node_id parent = node->parent;
        history_recycle(&tree->history, tip);
        tip = parent;
    }
}
