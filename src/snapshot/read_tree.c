/* Nodes, branches and their cells. What passes here is a tree that bough's own calls could have
 * made, as far as the tree or llama.cpp relies on it: llama.cpp aborts on a gap in the positions,
 * and a replay that met an embedding row would have no token to send. */
#include "base/util.h"
#include "sample/settings.h"
#include "snapshot/snapshot.h"

static bough_status at_number(const char *kind, size_t number, bough_status status)
{
    if (status == BOUGH_OK) return BOUGH_OK;
    return FAIL(status, "%s %zu: %s", kind, number, bough_last_error());
}

static bool is_row(const struct node *node)
{
    return node->depth > 0 && node->entry.token == BOUGH_NO_TOKEN;
}

static bough_status check_place(const bough_snapshot *snapshot, struct place_record place,
                                node_id after)
{
    if (place.flags & ~(uint32_t)(PLACE_GOES_ON | PLACE_SAMPLE_FIRST))
        return MALFORMED("unknown flags");
    if (place.grammar > snapshot->n_grammars) return MALFORMED("no such grammar");
    if (place.flags & PLACE_GOES_ON &&
        (place.grammar == 0 || place.grammar != snapshot->nodes[after].before.grammar))
        return MALFORMED("its grammar goes on from another");
    return BOUGH_OK;
}

/* Logits that were dropped are computed again from the last token. */
static bough_status check_logits(const bough_snapshot *snapshot, uint32_t logits, node_id after)
{
    if (logits > snapshot->n_logits) return MALFORMED("no such logits");
    if (logits && !snapshot->logits[logits].values &&
        (after == NO_NODE || is_row(&snapshot->history.nodes[after])))
        return MALFORMED("its logits are dropped, and follow no token");
    return BOUGH_OK;
}

/* ---- Nodes ------------------------------------------------------------------------------- */

/* Whether it is a row under M-RoPE, where rows share positions and skip them. */
static bool has_axes(const bough_snapshot *snapshot, const struct entry *entry)
{
    return entry->token == BOUGH_NO_TOKEN && snapshot->model.n_sections > 1;
}

/* Whether a token or a block may have this position where `next` is the first that is free. */
static bool may_start_at(const bough_snapshot *snapshot, const struct entry *entry, int32_t next)
{
    return has_axes(snapshot, entry) ? entry->position >= next : entry->position == next;
}

static bool has_position(const bough_snapshot *snapshot, const struct entry *entry,
                         const struct node *parent)
{
    if (entry->position < 0 || entry->end <= entry->position) return false;
    if (!has_axes(snapshot, entry) && entry->end - entry->position != 1) return false;
    if (has_axes(snapshot, entry) && parent->entry.in_block)
        return entry->position >= parent->entry.position && entry->end == parent->entry.end;
    return parent->depth == 0 || may_start_at(snapshot, entry, parent->entry.end);
}

static bough_status check_entry(const bough_snapshot *snapshot, const struct entry *entry,
                                const struct node *parent)
{
    if (entry->token == BOUGH_NO_TOKEN) {
        if (entry->accepted) return MALFORMED("a row is accepted");
    } else {
        if (snapshot_find_piece(snapshot, entry->token) == BOUGH_NO_TOKEN)
            return MALFORMED("token %d has no bytes", entry->token);
        if (entry->in_block || parent->entry.in_block) return MALFORMED("a token is in a block");
    }
    if (entry->scored && !entry->accepted) return MALFORMED("it is scored and not accepted");
    if (!has_position(snapshot, entry, parent)) return MALFORMED("its position does not follow");
    return BOUGH_OK;
}

static bough_status read_node(bough_snapshot *snapshot, struct unread *rest, node_id number)
{
    enum { KNOWN = NODE_ACCEPTED | NODE_SCORED | NODE_IN_BLOCK | NODE_HAS_CELL };
    struct node_record record;
    TRY(READ(rest, record));
    if (record.flags & ~(uint32_t)KNOWN) return MALFORMED("unknown flags");
    if (record.parent >= number) return MALFORMED("its parent does not come before it");
    TRY(check_place(snapshot, record.before, record.parent));
    const struct entry entry = {
        .token = record.token,
        .accepted = record.flags & NODE_ACCEPTED,
        .scored = record.flags & NODE_SCORED,
        .in_block = record.flags & NODE_IN_BLOCK,
        .order = place_order(record.before),
        .logprob = record.logprob,
        .filtered_logprob = record.filtered_logprob,
        .position = record.position,
        .end = record.end,
    };
    const struct node *parent = &snapshot->history.nodes[record.parent];
    TRY(check_entry(snapshot, &entry, parent));
    if (parent->entry.in_block && snapshot->nodes[record.parent].has_child)
        return MALFORMED("it forks inside a block");
    snapshot->nodes[record.parent].has_child = true;
    history_append(&snapshot->history, record.parent, &entry);
    snapshot->nodes[number] =
        (struct saved_node){record.before, .has_cell = record.flags & NODE_HAS_CELL};
    snapshot->has_rows |= record.token == BOUGH_NO_TOKEN;
    return BOUGH_OK;
}

bough_status snapshot_read_nodes(bough_snapshot *snapshot, struct unread *rest)
{
    size_t count = rest->n_bytes / sizeof(struct node_record);
    TRY(history_start(&snapshot->history));
    TRY(history_reserve(&snapshot->history, count));
    snapshot->nodes = mem_alloc(count + 1, sizeof *snapshot->nodes);
    if (!snapshot->nodes) return FAIL_NO_MEMORY();
    snapshot->n_nodes = count;
    for (node_id i = 1; i <= count; i++) TRY(at_number("node", i, read_node(snapshot, rest, i)));
    return BOUGH_OK;
}

/* ---- Branches ---------------------------------------------------------------------------- */

/* In depth-first order, a parent is the branch before or one of its ancestors. The walk up is paid
 * for by the way down. */
static bough_status link_branch(bough_snapshot *snapshot, uint32_t number)
{
    struct saved_branch *branches = snapshot->branches, *branch = &branches[number];
    uint32_t parent = number - 1;
    while (parent > branch->record.parent) parent = branches[parent].record.parent;
    if (parent != branch->record.parent) return MALFORMED("it is not in depth-first order");
    branch->depth = parent ? branches[parent].depth + 1 : 0;
    branches[parent].n_children++;
    branches[parent].youngest = number;
    if (branch->record.fork_head < 0 || (!parent && branch->record.fork_head != 0))
        return MALFORMED("its fork head is %d", branch->record.fork_head);
    return BOUGH_OK;
}

static bough_status check_tokens(bough_snapshot *snapshot, struct saved_branch *branch)
{
    const struct branch_record *record = &branch->record;
    const struct history *history = &snapshot->history;
    if (record->tip > snapshot->n_nodes) return MALFORMED("no such node");
    const struct node *tip = &history->nodes[record->tip];
    if (record->n_pending > tip->depth) return MALFORMED("more tokens are pending than it has");
    branch->decoded = history_at(history, record->tip, tip->depth - record->n_pending);
    const struct node *decoded = &history->nodes[branch->decoded];
    if (tip->tally.n_accepted - decoded->tally.n_accepted != record->n_pending)
        return MALFORMED("a pending token is not accepted");
    if (tip->entry.in_block) return MALFORMED("it ends inside a block");

    int32_t start = record->start_position, n_context = snapshot->model.n_context;
    if (start < 0 || start >= n_context || decoded->entry.end > n_context)
        return MALFORMED("it is outside the model's context");
    if (tip->depth > 0 &&
        !may_start_at(snapshot, &history->nodes[history_at(history, record->tip, 1)].entry, start))
        return MALFORMED("its first token is not at its start position");
    snapshot->max_tokens = MAX(snapshot->max_tokens, tip->depth);
    snapshot->max_decoded = MAX(snapshot->max_decoded, decoded->depth);
    return BOUGH_OK;
}

static bough_status read_sampling(struct saved_branch *branch)
{
    const struct branch_record *record = &branch->record;
    const bough_sampling sampling = {
        .size = sizeof sampling,
        .penalty_window = record->penalty_window,
        .repeat_penalty = record->repeat_penalty,
        .frequency_penalty = record->frequency_penalty,
        .presence_penalty = record->presence_penalty,
        .top_k = record->top_k,
        .typical_p = record->typical_p,
        .top_p = record->top_p,
        .min_p = record->min_p,
        .temperature = record->temperature,
        .ignore_end = record->flags & BRANCH_IGNORE_END,
        .has_seed = true,
        .seed = record->seed,
    };
    return settings_read(&branch->sampling, &sampling);
}

static bough_status read_branch(bough_snapshot *snapshot, struct unread *rest, uint32_t number)
{
    enum { KNOWN = BRANCH_IGNORE_END | BRANCH_MOVED | BRANCH_PARENT_MOVED };
    struct saved_branch *branch = &snapshot->branches[number];
    const struct branch_record *record = &branch->record;
    TRY(READ(rest, branch->record));
    if (record->flags & ~(uint32_t)KNOWN) return MALFORMED("unknown flags");
    TRY(link_branch(snapshot, number));
    TRY(check_tokens(snapshot, branch));
    TRY(check_place(snapshot, record->place, record->tip));
    TRY(check_logits(snapshot, record->logits, record->tip));
    if (record->logits && record->n_pending > 0)
        return MALFORMED("it has logits and pending tokens");
    if (record->bias > snapshot->n_biases) return MALFORMED("no such bias");
    snapshot->nodes[record->tip].is_tip = true;
    snapshot->nodes[branch->decoded].is_end = true;
    return read_sampling(branch);
}

bough_status snapshot_read_branches(bough_snapshot *snapshot, struct unread *rest)
{
    size_t count = rest->n_bytes / sizeof(struct branch_record);
    if (count > BOUGH_MAX_BRANCHES) return MALFORMED("it has %zu branches", count);
    snapshot->branches = mem_alloc(count + 1, sizeof *snapshot->branches);
    if (!snapshot->branches) return FAIL_NO_MEMORY();
    snapshot->n_branches = count;
    for (uint32_t i = 1; i <= count; i++)
        TRY(at_number("branch", i, read_branch(snapshot, rest, i)));

    for (size_t i = snapshot->n_nodes; i > 0; i--) {
        struct saved_node *node = &snapshot->nodes[i];
        if (!node->has_child && !node->is_tip) return MALFORMED("no branch has node %zu", i);
        node->decoded |= node->is_end;
        snapshot->nodes[snapshot->history.nodes[i].parent].decoded |= node->decoded;
        snapshot->n_cells += node->decoded;
    }
    return BOUGH_OK;
}

/* ---- Cells and checkpoints --------------------------------------------------------------- */

bough_status snapshot_read_cells(bough_snapshot *snapshot, struct unread *rest)
{
    for (size_t i = 1; i <= snapshot->n_nodes; i++) {
        struct saved_node *node = &snapshot->nodes[i];
        if (!node->has_cell && snapshot->history.nodes[i].pinned)
            return MALFORMED("node %zu has no cell, and cannot be decoded again", i);
        if (!node->has_cell) continue;
        if (!node->decoded) return MALFORMED("node %zu is pending and has a cell", i);
        snapshot->n_cells_stored++;
        if (snapshot->form.cell_bytes > 0)
            TRY(unread_take(rest, 1, snapshot->form.cell_bytes, &node->cell));
    }
    return BOUGH_OK;
}

static bough_status read_checkpoint(bough_snapshot *snapshot, struct unread *rest, node_id *last)
{
    struct checkpoint_record record;
    TRY(READ(rest, record));
    if (record.flags & ~(uint32_t)CHECKPOINT_LASTING) return MALFORMED("unknown flags");
    if (record.node <= *last || record.node > snapshot->n_nodes)
        return MALFORMED("its node is out of order or not there");
    struct saved_node *node = &snapshot->nodes[record.node];
    if (!node->decoded || snapshot->history.nodes[record.node].entry.in_block)
        return MALFORMED("its node is pending or inside a block");
    TRY(check_logits(snapshot, record.logits, record.node));
    node->lasting = record.flags & CHECKPOINT_LASTING;
    if (!node->lasting && !node->is_end) return MALFORMED("no branch ends at its node");
    node->logits = record.logits;
    *last = record.node;
    return unread_take(rest, 1, snapshot->form.state_bytes, &node->state);
}

bough_status snapshot_read_checkpoints(bough_snapshot *snapshot, struct unread *rest)
{
    if (snapshot->form.state_bytes == 0) return BOUGH_OK;
    for (node_id last = NO_NODE; rest->n_bytes > 0;)
        TRY(at_number("checkpoint", ++snapshot->n_checkpoints,
                      read_checkpoint(snapshot, rest, &last)));
    for (size_t i = 1; i <= snapshot->n_nodes; i++) {
        const struct node *node = &snapshot->history.nodes[i];
        if (is_row(node) && !node->entry.in_block && !snapshot->nodes[i].lasting)
            return MALFORMED("node %zu ends a block, and has no lasting checkpoint", i);
    }
    return BOUGH_OK;
}
