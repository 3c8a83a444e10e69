#include "tree/history.h"

#include "base/alloc.h"
#include "base/util.h"

#include <string.h>

bough_status history_start(struct history *history)
{
    TRY(RESERVE(history->nodes, history->capacity, 1));
    history->nodes[NO_NODE] = (struct node){0};
    return BOUGH_OK;
}

void history_free(struct history *history)
{
    bough_free(history->nodes);
    bough_free(history->marks);
}

bough_status history_reserve(struct history *history, size_t n)
{
    if (n >= UINT32_MAX - history->n_live)
        return FAIL(BOUGH_ELIMIT, "a tree holds fewer than %u tokens", UINT32_MAX);
    size_t count = 1 + history->n_live + n;
    TRY(RESERVE(history->nodes, history->capacity, count));
    if (!history->marks) return BOUGH_OK;
    return mem_reserve(&history->marks, &history->marks_capacity, count, history->mark_bytes);
}

bough_status history_widen_marks(struct history *history, size_t mark_bytes)
{
    if (mark_bytes <= history->mark_bytes) return BOUGH_OK;
    uint8_t *marks = mem_alloc(history->capacity, mark_bytes);
    if (!marks) return FAIL_NO_MEMORY();
    for (size_t id = 1; history->marks && id <= history->n_made; id++)
        memcpy(marks + id * mark_bytes, history->marks + id * history->mark_bytes,
               history->mark_bytes);
    bough_free(history->marks);
    history->marks = marks;
    history->mark_bytes = mark_bytes;
    history->marks_capacity = history->capacity;
    return BOUGH_OK;
}

static struct tally tally_with(struct tally tally, const struct entry *entry)
{
    tally.n_accepted += entry->accepted;
    tally.n_rows += entry->token == BOUGH_NO_TOKEN;
    if (!entry->scored) return tally;
    tally.n_scored++;
    tally.logprob += entry->logprob;
    tally.filtered_logprob += entry->filtered_logprob;
    tally.last_logprob = entry->logprob;
    tally.last_filtered_logprob = entry->filtered_logprob;
    return tally;
}

/* Myers's skew-binary scheme: two jumps of equal length are followed by one over both. */
static node_id jump_after(const struct node *nodes, node_id parent)
{
    node_id once = nodes[parent].jump, twice = nodes[once].jump;
    bool equal = nodes[parent].depth - nodes[once].depth == nodes[once].depth - nodes[twice].depth;
    return equal ? twice : parent;
}

node_id history_append(struct history *history, node_id tip, const struct entry *entry)
{
    struct node *nodes = history->nodes;
    node_id id = history->first_free;
    if (id == NO_NODE)
        id = (node_id)++history->n_made;
    else
        history->first_free = nodes[id].parent;
    nodes[id] = (struct node){
        .entry = *entry,
        .tally = tally_with(nodes[tip].tally, entry),
        .parent = tip,
        .jump = jump_after(nodes, tip),
        .depth = nodes[tip].depth + 1,
        .n_refs = 1,
        .n_unsaved = nodes[tip].n_unsaved + 1,
    };
    matcher_retain(&entry->before);
    history->n_live++;
    if (entry->token == BOUGH_NO_TOKEN)
        for (node_id at = id; at != NO_NODE && !nodes[at].pinned; at = nodes[at].parent)
            nodes[at].pinned = true;
    return id;
}

void history_retain(struct history *history, node_id tip)
{
    if (tip != NO_NODE) history->nodes[tip].n_refs++;
}

void history_recycle(struct history *history, node_id id)
{
    history->nodes[id].parent = history->first_free;
    history->first_free = id;
    history->n_live--;
}

void history_count_end(struct history *history, node_id decoded, int change)
{
    history->nodes[decoded].n_ends += (uint32_t)change;
    if (history->nodes[decoded].n_holders > 0) history->n_resident_ends += (size_t)change;
}

void history_hold_cells(struct history *history, node_id tip)
{
    struct node *nodes = history->nodes;
    for (; tip != NO_NODE && nodes[tip].n_holders++ == 0; tip = nodes[tip].parent) {
        history->n_cells++;
        history->n_resident_ends += nodes[tip].n_ends;
    }
}

void history_drop_cells(struct history *history, node_id tip)
{
    struct node *nodes = history->nodes;
    for (; tip != NO_NODE && --nodes[tip].n_holders == 0; tip = nodes[tip].parent) {
        history->n_cells--;
        history->n_resident_ends -= nodes[tip].n_ends;
    }
}

node_id history_last_resident(const struct history *history, node_id tip)
{
    while (tip != NO_NODE && history->nodes[tip].n_holders == 0) tip = history->nodes[tip].parent;
    return tip;
}

node_id history_at(const struct history *history, node_id tip, uint32_t depth)
{
    const struct node *nodes = history->nodes;
    while (nodes[tip].depth > depth)
        tip = nodes[nodes[tip].jump].depth >= depth ? nodes[tip].jump : nodes[tip].parent;
    return tip;
}

node_id history_common(const struct history *history, node_id a, node_id b)
{
    const struct node *nodes = history->nodes;
    uint32_t depth = MIN(nodes[a].depth, nodes[b].depth);
    a = history_at(history, a, depth);
    b = history_at(history, b, depth);
    /* At equal depths the jumps are of equal length. */
    while (a != b) {
        bool too_far = nodes[a].jump == nodes[b].jump;
        a = too_far ? nodes[a].parent : nodes[a].jump;
        b = too_far ? nodes[b].parent : nodes[b].jump;
    }
    return a;
}

void history_read(const struct history *history, node_id tip, size_t n, bough_token *tokens)
{
    for (; n > 0; tip = history->nodes[tip].parent) tokens[--n] = history->nodes[tip].entry.token;
}

void history_path(const struct history *history, node_id tip, size_t n, node_id *path)
{
    for (; n > 0; tip = history->nodes[tip].parent) path[--n] = tip;
}

bough_status history_lend(const struct history *history, node_id tip, size_t first,
                          bough_token **buffer, size_t *capacity, const bough_token **tokens,
                          size_t *n_tokens)
{
    size_t n_all = history->nodes[tip].depth;
    if (first > n_all)
        return FAIL(BOUGH_EINVAL, "token index %zu is past the branch's %zu tokens", first, n_all);
    TRY(RESERVE(*buffer, *capacity, n_all - first + 1));
    history_read(history, tip, n_all - first, *buffer);
    *tokens = *buffer;
    *n_tokens = n_all - first;
    return BOUGH_OK;
}
