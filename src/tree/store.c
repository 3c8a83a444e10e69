#include "tree/store.h"

#include "tree/tree.h"

#include <string.h>

bough_status store_learn_layout(bough_tree *tree)
{
    if (!tree->store.has_layout) TRY(cells_layout(tree->context, &tree->store.layout));
    tree->store.has_layout = true;
    return BOUGH_OK;
}

static size_t record_bytes(const struct store *store, enum stored_kind kind)
{
    return kind == STORED_CELL ? store->layout.cell_bytes : store->layout.state_bytes;
}

static struct stored **place_of(bough_tree *tree, const struct stored *stored)
{
    struct node *node = &tree->history.nodes[stored->node];
    return stored->kind == STORED_CELL ? &node->cell : &node->checkpoint;
}

static struct stored *make(node_id node, enum stored_kind kind, size_t n_bytes)
{
    /* Not zeroed, since every record is written over. */
    struct stored *made = mem_alloc_aligned(1, sizeof *made + n_bytes);
    if (made) *made = (struct stored){.node = node, .kind = kind, .record = (uint8_t *)(made + 1)};
    return made;
}

static void attach(bough_tree *tree, struct stored *stored)
{
    *place_of(tree, stored) = stored;
    tree->store.n_bytes += record_bytes(&tree->store, stored->kind);
    store_touch(&tree->store, stored);
}

bough_status store_add(bough_tree *tree, node_id node, enum stored_kind kind,
                       struct stored **stored)
{
    *stored = make(node, kind, record_bytes(&tree->store, kind));
    if (!*stored) return FAIL_NO_MEMORY();
    attach(tree, *stored);
    return BOUGH_OK;
}

bough_status store_borrow(bough_tree *tree, node_id node, enum stored_kind kind,
                          const uint8_t *record)
{
    struct stored *stored = make(node, kind, 0);
    if (!stored) return FAIL_NO_MEMORY();
    stored->record = (uint8_t *)record; /* only a new record is ever written */
    attach(tree, stored);
    return BOUGH_OK;
}

static bough_status own(bough_tree *tree, struct stored *stored)
{
    if (!stored || stored->record == (uint8_t *)(stored + 1)) return BOUGH_OK;
    size_t n_bytes = record_bytes(&tree->store, stored->kind);
    struct stored *copy = make(stored->node, stored->kind, n_bytes);
    if (!copy) return FAIL_NO_MEMORY();
    memcpy(copy->record, stored->record, n_bytes);
    copy->logits = stored->logits;
    stored->logits = NULL;
    store_remove(tree, stored);
    attach(tree, copy);
    return BOUGH_OK;
}

bough_status store_own(bough_tree *tree, node_id node)
{
    TRY(own(tree, tree->history.nodes[node].cell));
    return own(tree, tree->history.nodes[node].checkpoint);
}

void store_remove(bough_tree *tree, struct stored *stored)
{
    if (!stored) return;
    *place_of(tree, stored) = NULL;
    tree->store.n_bytes -= record_bytes(&tree->store, stored->kind);
    list_remove(&stored->link);
    rows_release(&tree->rows, &stored->logits);
    bough_free(stored);
}

void store_touch(struct store *store, struct stored *stored)
{
    list_touch(&store->used, &stored->link);
}

void store_trim(bough_tree *tree)
{
    while (tree->store.n_bytes > tree->store.max_bytes) {
        struct stored *oldest = list_oldest(&tree->store.used);
        if (!oldest) return;
        const struct node *node = &tree->history.nodes[oldest->node];
        if (oldest->kind == STORED_CELL ? node->pinned : node->entry.token == BOUGH_NO_TOKEN)
            list_remove(&oldest->link);
        else
            store_remove(tree, oldest);
    }
}
