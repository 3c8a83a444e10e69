/* Bringing a list of nodes back into the cache. */
#include "base/util.h"
#include "tree/tree.h"

/* Going on from a recurrent state uses it up, so one that others wait at is copied instead. */
static bool is_spare(const bough_tree *tree, const struct sequence *sequence, uint32_t n_leaving)
{
    return !sequence->has_state || tree->history.nodes[sequence->tip].n_ends <= n_leaving;
}

int32_t restore_in_place(bough_tree *tree, node_id tip, uint32_t n_leaving)
{
    if (tree->history.nodes[tip].n_holders == 0) return NO_SEQUENCE;
    for (int32_t i = 0; i < tree->shape.n_sequences; i++) {
        const struct sequence *sequence = &tree->sequences.items[i];
        if (sequence->tip != tip || sequence->claimed) continue;
        if (sequence->has_state != tree->shape.recurrent || !is_spare(tree, sequence, n_leaving))
            continue;
        sequence_claim(tree, i);
        return i;
    }
    return NO_SEQUENCE;
}

/* A sequence that is on its way to `tip` already, or else an empty one, or NO_SEQUENCE. */
static int32_t choose_without_parking(const bough_tree *tree, node_id tip)
{
    node_id resident = history_last_resident(&tree->history, tip);
    int32_t empty = NO_SEQUENCE;
    for (int32_t i = 0; i < tree->shape.n_sequences; i++) {
        const struct sequence *sequence = &tree->sequences.items[i];
        if (sequence->claimed) continue;
        if (sequence->tip == resident && is_spare(tree, sequence, 0)) return i;
        if (sequence->tip == NO_NODE && empty == NO_SEQUENCE) empty = i;
    }
    return empty;
}

/* The last node of the list that can be reached without a replay. */
static node_id find_base(const bough_tree *tree, node_id tip)
{
    const struct node *nodes = tree->history.nodes;
    node_id base = NO_NODE;
    for (; tip != NO_NODE; tip = nodes[tip].parent) {
        if (!parking_has_cell(tree, tip))
            base = NO_NODE;
        else if (base == NO_NODE && parking_has_state(tree, tip))
            base = tip;
        if (base != NO_NODE && nodes[tip].n_holders > 0) break;
    }
    return base;
}

static node_id tip_of(const bough_tree *tree, int32_t sequence)
{
    return tree->sequences.items[sequence].tip;
}

/* Lists the nodes after the sequence's tip up to `last` in parking.path, and counts them. */
static size_t list_the_rest(bough_tree *tree, int32_t sequence, node_id last)
{
    size_t n = tree->history.nodes[last].depth - tree->history.nodes[tip_of(tree, sequence)].depth;
    history_path(&tree->history, last, n, tree->parking.path);
    return n;
}

static void share_cells(bough_tree *tree, int32_t sequence, node_id base)
{
    const struct node *nodes = tree->history.nodes;
    node_id tip = tip_of(tree, sequence), last = history_last_resident(&tree->history, base);
    if (last == tip) return;
    context_share(tree->context, sequence_through(tree, last), sequence, nodes[tip].entry.end,
                  nodes[last].entry.end);
    sequence_set_tip(tree, sequence, last);
}

static bough_status copy_cells_in(bough_tree *tree, int32_t sequence, node_id base)
{
    const struct node *nodes = tree->history.nodes;
    struct parking *parking = &tree->parking;
    size_t n_all = list_the_rest(tree, sequence, base);
    if (n_all == 0) return BOUGH_OK;
    for (size_t i = 0; i < n_all; i++) {
        const struct node *node = &nodes[parking->path[i]];
        parking->copies[i] =
            (struct cell_copy){node->entry.position, node->cell ? node->cell->record : NULL};
    }
    size_t most = cells_per_call(tree->context);
    for (size_t i = 0; i < n_all; i += most) {
        bough_status status =
            cells_put(tree->context, sequence, parking->copies + i, MIN(most, n_all - i));
        if (status == BOUGH_OK) continue;
        context_cut(tree->context, sequence, nodes[tip_of(tree, sequence)].entry.end);
        tree->sequences.items[sequence].has_state = false;
        return status;
    }
    sequence_set_tip(tree, sequence, base);
    for (size_t i = 0; i < n_all && !parking->keep_copies; i++)
        store_remove(tree, nodes[parking->path[i]].cell);
    return BOUGH_OK;
}

static bough_status copy_state_in(bough_tree *tree, int32_t sequence)
{
    struct sequence *restored = &tree->sequences.items[sequence];
    if (!tree->shape.recurrent || restored->has_state || restored->tip == NO_NODE) return BOUGH_OK;
    struct node *node = &tree->history.nodes[restored->tip];
    int32_t source = sequence_with_state(tree, restored->tip);
    if (source != NO_SEQUENCE) {
        context_share(tree->context, source, sequence, 0, 0);
    } else {
        TRY(cells_put_state(tree->context, sequence, node->entry.end, node->checkpoint->record));
        store_touch(&tree->store, node->checkpoint);
    }
    restored->has_state = true;
    return BOUGH_OK;
}

/* On a recurrent model a replay can pass through nodes that others hold in the cache. Their cells
 * are then decoded a second time, into whatever room there is, and given back after each pass. */
static bough_status replay(bough_tree *tree, int32_t sequence, node_id tip)
{
    const struct node *nodes = tree->history.nodes;
    const node_id *path = tree->parking.path, *end = path + list_the_rest(tree, sequence, tip);
    while (path < end) {
        if (nodes[*path].n_holders > 0) TRY(park_for_room(tree, tip, 1));
        bool resident = nodes[*path].n_holders > 0;
        int32_t most = MIN(tree->shape.n_batch, tree_free_cells(tree)), n = 0;
        for (; n < most && path < end && (nodes[*path].n_holders > 0) == resident; n++, path++) {
            const struct entry *entry = &nodes[*path].entry;
            context_add(tree->context, entry->token, entry->position, sequence, false);
        }
        bough_status status = context_run(tree->context);
        if (status != BOUGH_OK) {
            sequence_roll_back(tree, sequence);
            return status;
        }
        sequence_absorb(tree, sequence, path[-1]);
        tree->parking.n_replayed += (uint64_t)n;
    }
    return BOUGH_OK;
}

/* Room is made only once the sequence holds what is in the cache of its list, so that none of that
 * is parked. What others lose on the way is in the store, which is not trimmed until the end. */
static bough_status bring(bough_tree *tree, int32_t sequence, node_id tip, size_t n_more)
{
    node_id base = find_base(tree, tip);
    TRY(park_sequence(tree, sequence,
                      history_common(&tree->history, tip_of(tree, sequence), base)));
    share_cells(tree, sequence, base);
    TRY(park_for_room(tree, tip, n_more));
    TRY(copy_cells_in(tree, sequence, base));
    TRY(copy_state_in(tree, sequence));
    return replay(tree, sequence, tip);
}

bough_status restore_list(bough_tree *tree, node_id tip, size_t n_more, int32_t *sequence)
{
    int32_t chosen = choose_without_parking(tree, tip);
    if (chosen == NO_SEQUENCE) chosen = park_choose(tree);
    sequence_claim(tree, chosen);
    bough_status status = bring(tree, chosen, tip, n_more);
    if (status == BOUGH_OK)
        *sequence = chosen;
    else
        sequence_unclaim(tree, chosen);
    store_trim(tree);
    return status;
}

bough_status restore_if_room(bough_tree *tree, node_id tip)
{
    if (sequences_have_ready(tree, tip) || sequences_n_used(tree) == tree->shape.n_sequences)
        return BOUGH_OK;
    const struct node *nodes = tree->history.nodes;
    node_id resident = history_last_resident(&tree->history, tip);
    if (nodes[tip].depth - nodes[resident].depth > (uint32_t)tree_free_cells(tree) ||
        find_base(tree, tip) != tip)
        return BOUGH_OK;
    int32_t sequence = choose_without_parking(tree, tip);
    sequence_claim(tree, sequence);
    bough_status status = bring(tree, sequence, tip, 0);
    sequence_unclaim(tree, sequence);
    return status;
}
