#include "tree/history.h"

#include "base/alloc.h"

void history_free(struct history *history)
{
    bough_free(history->nodes);
}

bough_status history_reserve(struct history *history, size_t n)
{
    if (n >= UINT32_MAX - history->n_live)
        return FAIL(BOUGH_ELIMIT, "a tree holds fewer than %u tokens", UINT32_MAX);
    return RESERVE(history->nodes, history->capacity, 1 + history->n_live + n);
}

node_id history_append(struct history *history, node_id tip, struct entry entry)
{
    node_id id = history->first_free;
    if (id == NO_NODE)
        id = (node_id)++history->n_made;
    else
        history->first_free = history->nodes[id].parent;
    history->nodes[id] = (struct node){.entry = entry, .parent = tip, .n_refs = 1};
    history->n_live++;
    return id;
}

node_id history_copy_end(struct history *history, node_id tip, size_t n)
{
    node_id copy;
    node_id *link = &copy;
    for (; n > 0; n--, tip = history->nodes[tip].parent) {
        *link = history_append(history, NO_NODE, history->nodes[tip].entry);
        link = &history->nodes[*link].parent;
    }
    *link = tip;
    history_retain(history, tip);
    return copy;
}

void history_retain(struct history *history, node_id tip)
{
    if (tip != NO_NODE) history->nodes[tip].n_refs++;
}

void history_release(struct history *history, node_id tip)
{
    while (tip != NO_NODE && --history->nodes[tip].n_refs == 0) {
        node_id parent = history->nodes[tip].parent;
        history->nodes[tip].parent = history->first_free;
        history->first_free = tip;
        history->n_live--;
        tip = parent;
    }
}

void history_hold_cells(struct history *history, node_id tip)
{
    for (; tip != NO_NODE && history->nodes[tip].n_holders++ == 0; tip = history->nodes[tip].parent)
        history->n_cells++;
}

void history_drop_cells(struct history *history, node_id tip)
{
    for (; tip != NO_NODE && --history->nodes[tip].n_holders == 0; tip = history->nodes[tip].parent)
        history->n_cells--;
}

int32_t history_own_cells(const struct history *history, node_id tip)
{
    int32_t n_cells = 0;
    for (; tip != NO_NODE && history->nodes[tip].n_holders == 1; tip = history->nodes[tip].parent)
        n_cells++;
    return n_cells;
}

node_id history_back(const struct history *history, node_id tip, size_t n)
{
    for (; n > 0; n--) tip = history->nodes[tip].parent;
    return tip;
}

void history_read(const struct history *history, node_id tip, size_t n, bough_token *tokens)
{
    for (; n > 0; tip = history->nodes[tip].parent) tokens[--n] = history->nodes[tip].entry.token;
}
