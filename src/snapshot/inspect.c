/* Reading an open snapshot, with no model. */
#include "base/sized.h"
#include "snapshot/snapshot.h"
#include "tree/tree.h"

bough_status bough_snapshot_get_info(const bough_snapshot *snapshot, bough_snapshot_info *info,
                                     size_t size)
{
    REQUIRE(snapshot);
    REQUIRE(info);
    const bough_snapshot_info ours = {
        .version = SNAPSHOT_VERSION,
        .n_bytes = snapshot->n_bytes,
        .model_name = snapshot->model_name,
        .architecture = snapshot->architecture,
        .fingerprint = snapshot->model.fingerprint,
        .n_vocab = snapshot->model.n_vocab,
        .cache_type = (bough_cache_type)snapshot->model.cache_type,
        .n_branches = snapshot->n_branches,
        .n_tokens = snapshot->n_nodes,
        .n_cells = snapshot->n_cells,
        .n_cells_stored = snapshot->n_cells_stored,
        .max_branch_tokens = snapshot->max_tokens,
        .max_bias_entries = (int32_t)snapshot->max_bias_entries,
        .vocab_map = snapshot->map,
        .n_kept = snapshot->n_kept,
        .note = snapshot->note,
        .n_note_bytes = snapshot->n_note_bytes,
    };
    sized_write(info, size, &ours, sizeof ours);
    return BOUGH_OK;
}

static bough_status find(const bough_snapshot *snapshot, size_t index,
                         const struct saved_branch **branch)
{
    if (index >= snapshot->n_branches)
        return FAIL(BOUGH_EINVAL, "index %zu is past the snapshot's %zu branches", index,
                    snapshot->n_branches);
    *branch = &snapshot->branches[index + 1];
    return BOUGH_OK;
}

/* How many of its decoded tokens end at the fork head or before it, and are still its parent's. */
static size_t count_inherited(const bough_snapshot *snapshot, const struct saved_branch *branch)
{
    const struct history *history = &snapshot->history;
    node_id theirs = snapshot->branches[branch->record.parent].record.tip;
    uint32_t low = 0, high = history->nodes[history_common(history, branch->decoded, theirs)].depth;
    while (low < high) {
        uint32_t middle = high - (high - low) / 2;
        const struct node *node = &history->nodes[history_at(history, branch->decoded, middle)];
        if (node->entry.end <= branch->record.fork_head)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

bough_status bough_snapshot_get_branch(const bough_snapshot *snapshot, size_t index,
                                       bough_snapshot_branch *branch, size_t size)
{
    REQUIRE(snapshot);
    REQUIRE(branch);
    const struct saved_branch *found;
    TRY(find(snapshot, index, &found));
    const struct branch_record *record = &found->record;
    const struct node *nodes = snapshot->history.nodes;
    const struct origin *grammar = snapshot->grammars[record->place.grammar];
    bough_snapshot_branch ours = {
        .parent = record->parent ? record->parent - 1 : BOUGH_NO_PARENT,
        .depth = found->depth,
        .n_children = found->n_children,
        .is_youngest = snapshot->branches[record->parent].youngest == index + 1,
        .n_tokens = nodes[record->tip].depth,
        .n_pending = record->n_pending,
        .position = found->decoded ? nodes[found->decoded].entry.end : record->start_position,
        .fork_head = record->fork_head,
        .logits_edited = snapshot->logits[record->logits].edited,
        .has_logits = snapshot->logits[record->logits].values != NULL,
        .n_inherited = count_inherited(snapshot, found),
        .n_accepted = nodes[record->tip].tally.n_accepted,
        .has_grammar = grammar != NULL,
        .grammar_kind = grammar ? grammar->kind : BOUGH_GRAMMAR_GBNF,
        .grammar_order = place_order(record->place),
    };
    bias_entries(snapshot->biases[record->bias], &ours.n_bias_entries);
    sized_write(branch, size, &ours, sizeof ours);
    return BOUGH_OK;
}

bough_status bough_snapshot_get_sampling(const bough_snapshot *snapshot, size_t index,
                                         bough_sampling *sampling, size_t size)
{
    REQUIRE(snapshot);
    REQUIRE(sampling);
    const struct saved_branch *found;
    TRY(find(snapshot, index, &found));
    sized_init(sampling, size, &found->sampling, sizeof found->sampling);
    return BOUGH_OK;
}

bough_status bough_snapshot_get_metrics(const bough_snapshot *snapshot, size_t index,
                                        bough_metrics *metrics, size_t size)
{
    REQUIRE(snapshot);
    REQUIRE(metrics);
    const struct saved_branch *found;
    TRY(find(snapshot, index, &found));
    const bough_metrics ours = tally_metrics(&snapshot->history.nodes[found->record.tip].tally);
    sized_write(metrics, size, &ours, sizeof ours);
    return BOUGH_OK;
}

bough_status bough_snapshot_get_tokens(bough_snapshot *snapshot, size_t index, size_t first,
                                       const bough_token **tokens, size_t *n_tokens)
{
    REQUIRE(snapshot);
    REQUIRE(tokens);
    REQUIRE(n_tokens);
    const struct saved_branch *found;
    TRY(find(snapshot, index, &found));
    return history_lend(&snapshot->history, found->record.tip, first, &snapshot->lent_tokens,
                        &snapshot->lent_capacity, tokens, n_tokens);
}

bough_status bough_snapshot_get_text(bough_snapshot *snapshot, size_t index,
                                     bough_text_cursor *cursor, unsigned flags, const char **text,
                                     size_t *n_bytes)
{
    REQUIRE(snapshot);
    REQUIRE(text);
    REQUIRE(n_bytes);
    TRY(check_flags(flags, BOUGH_TEXT_FINAL | BOUGH_TEXT_CONTROL));
    bough_text_cursor start = {0};
    if (!cursor) cursor = &start;
    const bough_token *tokens;
    size_t n;
    TRY(bough_snapshot_get_tokens(snapshot, index, cursor->token, &tokens, &n));
    bough_token *pieces = snapshot->lent_tokens;
    for (size_t i = 0; i < n; i++) pieces[i] = snapshot_find_piece(snapshot, tokens[i]);
    const bough_text_cursor end = {cursor->token + n, 0};
    return text_read(&snapshot->text, &snapshot->pieces, pieces, n, cursor, end, flags, text,
                     n_bytes);
}
