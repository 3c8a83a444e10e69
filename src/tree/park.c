/* Cells and states on their way out of the cache. */
#include "base/util.h"
#include "tree/tree.h"

#include <string.h>

enum { DEFAULT_CHECKPOINT_INTERVAL = 128 };
#define DEFAULT_PARKED_BYTES MIN((uint64_t)4 << 30, SIZE_MAX / 4)

bough_status parking_init(bough_tree *tree, const bough_tree_options *options)
{
    int32_t interval = options->checkpoint_interval;
    if (interval < 0)
        return FAIL(BOUGH_EINVAL, "checkpoint_interval is %d, and cannot be negative", interval);
    list_init(&tree->store.used);
    tree->store.max_bytes =
        options->max_parked_bytes ? options->max_parked_bytes : (size_t)DEFAULT_PARKED_BYTES;

    struct parking *parking = &tree->parking;
    parking->keep_cells = options->keep_cells;
    parking->checkpoint_interval = interval ? (uint32_t)interval : DEFAULT_CHECKPOINT_INTERVAL;
    parking->path = mem_alloc_aligned((size_t)tree->shape.n_cells, sizeof *parking->path);
    parking->copies = mem_alloc_aligned((size_t)tree->shape.n_cells, sizeof *parking->copies);
    return parking->path && parking->copies ? BOUGH_OK : FAIL_NO_MEMORY();
}

void parking_free(struct parking *parking)
{
    bough_free(parking->path);
    bough_free(parking->copies);
}

bool parking_has_cell(const bough_tree *tree, node_id node)
{
    const struct node *at = &tree->history.nodes[node];
    return at->n_holders > 0 || at->cell ||
           (tree->store.has_layout && tree->store.layout.cell_bytes == 0);
}

bool parking_has_state(const bough_tree *tree, node_id node)
{
    return !tree->shape.recurrent || tree->history.nodes[node].checkpoint ||
           sequence_with_state(tree, node) != NO_SEQUENCE;
}

void parking_note_failure(bough_tree *tree, node_id node)
{
    struct node *at = &tree->history.nodes[node];
    if (tree->parking.keep_cells && node != NO_NODE && at->n_ends > 0 &&
        !parking_has_state(tree, node))
        at->lost = true;
}

/* ---- Copying out ------------------------------------------------------------------------- */

/* Fills the records in parking.copies for the `n` resident nodes that end at `last`. */
static bough_status copy_out(bough_tree *tree, int32_t sequence, node_id last, size_t n)
{
    const struct node *nodes = tree->history.nodes;
    struct cell_copy *copies = tree->parking.copies;
    for (size_t i = n; i-- > 0; last = nodes[last].parent)
        copies[i].position = nodes[last].entry.position;
    size_t n_skipped = 0;
    for (; last != NO_NODE && nodes[last].entry.position == copies[0].position; n_skipped++)
        last = nodes[last].parent;
    return cells_get(tree->context, sequence, copies, n, n_skipped);
}

bough_status parking_read_cells(bough_tree *tree, node_id last, size_t n, uint8_t *records)
{
    const struct node *nodes = tree->history.nodes;
    size_t n_bytes = tree->store.layout.cell_bytes;
    if (n_bytes == 0) return BOUGH_OK;
    for (; n > 0 && nodes[last].n_holders == 0; last = nodes[last].parent)
        memcpy(records + --n * n_bytes, nodes[last].cell->record, n_bytes);
    while (n > 0) {
        size_t n_now = MIN(n, cells_per_call(tree->context));
        n -= n_now;
        for (size_t i = 0; i < n_now; i++)
            tree->parking.copies[i].record = records + (n + i) * n_bytes;
        TRY(copy_out(tree, sequence_through(tree, last), last, n_now));
        last = history_at(&tree->history, last, nodes[last].depth - (uint32_t)n_now);
    }
    return BOUGH_OK;
}

bough_status parking_read_state(bough_tree *tree, node_id node, uint8_t *record)
{
    const struct stored *checkpoint = tree->history.nodes[node].checkpoint;
    if (!checkpoint) return cells_get_state(tree->context, sequence_with_state(tree, node), record);
    memcpy(record, checkpoint->record, tree->store.layout.state_bytes);
    return BOUGH_OK;
}

bough_status park_state(bough_tree *tree, int32_t sequence, enum stored_kind kind)
{
    node_id tip = tree->sequences.items[sequence].tip;
    struct stored *checkpoint = tree->history.nodes[tip].checkpoint;
    if (checkpoint) {
        store_touch(&tree->store, checkpoint);
        return BOUGH_OK;
    }
    TRY(store_learn_layout(tree));
    TRY(store_add(tree, tip, kind, &checkpoint));
    bough_status status = cells_get_state(tree->context, sequence, checkpoint->record);
    if (status != BOUGH_OK) store_remove(tree, checkpoint);
    return status;
}

/* Stores the `n` nodes that end at `last`, none of which is stored yet. */
static bough_status store_run(bough_tree *tree, int32_t sequence, node_id last, size_t n)
{
    const struct node *nodes = tree->history.nodes;
    bough_status status = BOUGH_OK;
    node_id id = last;
    for (size_t i = n; i-- > 0 && status == BOUGH_OK; id = nodes[id].parent) {
        struct stored *cell;
        status = store_add(tree, id, STORED_CELL, &cell);
        if (status == BOUGH_OK) tree->parking.copies[i].record = cell->record;
    }
    if (status == BOUGH_OK) status = copy_out(tree, sequence, last, n);
    for (; status != BOUGH_OK && last != id; last = nodes[last].parent)
        store_remove(tree, nodes[last].cell);
    return status;
}

/* Goes from the end backwards, so that a list's later cells are the first to be dropped. */
static bough_status store_cells(bough_tree *tree, int32_t sequence, node_id kept)
{
    const struct node *nodes = tree->history.nodes;
    node_id last = tree->sequences.items[sequence].tip;
    size_t n_left = 0;
    for (node_id id = last; id != kept && nodes[id].n_holders == 1; id = nodes[id].parent) n_left++;
    if (n_left > 0) TRY(store_learn_layout(tree));
    size_t n_bytes = tree->store.layout.cell_bytes;

    while (n_left > 0 && n_bytes > 0) {
        size_t n = 1;
        if (nodes[last].cell) {
            store_touch(&tree->store, nodes[last].cell);
        } else if (nodes[last].pinned || n_left <= tree->store.max_bytes / n_bytes) {
            size_t most = MIN(n_left, cells_per_call(tree->context));
            for (node_id id = nodes[last].parent; n < most && !nodes[id].cell; n++)
                id = nodes[id].parent;
            TRY(store_run(tree, sequence, last, n));
        }
        n_left -= n;
        while (n-- > 0) last = nodes[last].parent;
    }
    return BOUGH_OK;
}

/* ---- Parking ----------------------------------------------------------------------------- */

bough_status park_sequence(bough_tree *tree, int32_t sequence, node_id tip)
{
    const struct sequence *parked = &tree->sequences.items[sequence];
    if (parked->has_state) {
        bool awaited = tree->history.nodes[parked->tip].n_ends > 0;
        TRY(park_state(tree, sequence, awaited ? STORED_STATE : STORED_LANDMARK));
    }
    TRY(store_cells(tree, sequence, tip));
    sequence_cut(tree, sequence, tip);
    return BOUGH_OK;
}

int32_t park_choose(const bough_tree *tree)
{
    const struct sequence *items = tree->sequences.items;
    int32_t oldest = NO_SEQUENCE;
    for (int32_t i = 0; i < tree->shape.n_sequences; i++)
        if (!items[i].claimed && items[i].tip != NO_NODE &&
            (oldest == NO_SEQUENCE || items[i].last_use < items[oldest].last_use))
            oldest = i;
    return oldest;
}

bough_status park_for_room(bough_tree *tree, node_id tip, size_t n_more)
{
    const struct node *nodes = tree->history.nodes;
    for (;;) {
        node_id resident = history_last_resident(&tree->history, tip);
        size_t n_needed = nodes[tip].depth - nodes[resident].depth + n_more;
        if (n_needed <= (size_t)tree_free_cells(tree)) return BOUGH_OK;
        int32_t idle = tree->parking.keep_cells ? NO_SEQUENCE : park_choose(tree);
        if (idle == NO_SEQUENCE)
            return FAIL(BOUGH_EFULL, "the decode needs %zu cells, and %d of %d are free", n_needed,
                        tree_free_cells(tree), tree->shape.n_cells);
        TRY(park_sequence(tree, idle, NO_NODE));
    }
}
