/* Adding a snapshot's branches to a tree. The load has a hold of its own on all that it makes, and
 * gives those up at the end. So after a failure it only has to prune the roots that it added. */
#include "base/util.h"
#include "snapshot/snapshot.h"
#include "tree/tree.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

struct loaded_node {
    node_id id;
    bough_matcher after; /* past its token; the node has the hold */
};

/* The arrays are by number. */
struct load {
    bough_tree *tree;
    const bough_snapshot *snapshot;
    bool with_cells;
    bough_grammar **grammars;
    struct row **logits;
    float *values; /* [n_vocab] */
    struct loaded_node *nodes;
    bough_branch *branches;
};

/* ---- Whether it fits --------------------------------------------------------------------- */

static const char *name_or_architecture(const char *name, const char *architecture)
{
    return *name ? name : architecture;
}

static bough_status check_model(const bough_model *model, const bough_snapshot *snapshot)
{
    const struct model_record *theirs = &snapshot->model;
    if (theirs->fingerprint == model->fingerprint && theirs->n_vocab == model->tokens.n_tokens &&
        theirs->n_context == model->n_context && theirs->n_sections == model->n_sections)
        return BOUGH_OK;
    const char *name = name_or_architecture(model->name, model->architecture);
    return FAIL(BOUGH_EINVAL,
                "it comes from a different model: %s (%016" PRIx64 "), not %.*s (%016" PRIx64 ")",
                name_or_architecture(snapshot->model_name, snapshot->architecture),
                theirs->fingerprint, (int)snapshot_name_length(name, strlen(name)), name,
                model->fingerprint);
}

static bough_status check_map(const bough_tree *tree, const bough_snapshot *snapshot)
{
    size_t n_vocab = tree->rows.n_vocab, n_ours = 0, n_common = 0;
    size_t n_theirs = snapshot->map ? snapshot->n_kept : n_vocab;
    for (size_t i = 0; i < n_vocab; i++)
        n_ours += !vocab_map_lacks(tree->biases.places, (bough_token)i);
    for (size_t i = 0; i < n_theirs; i++)
        n_common += !vocab_map_lacks(tree->biases.places,
                                     snapshot->map ? snapshot->map[i] : (bough_token)i);
    if (n_ours == n_common && n_theirs == n_common) return BOUGH_OK;
    return FAIL(
        BOUGH_EINVAL,
        "it has a different vocabulary map: it keeps %zu tokens, the tree %zu, and both %zu",
        n_theirs, n_ours, n_common);
}

static bough_status check_fits(const bough_tree *tree, const bough_snapshot *snapshot)
{
    TRY(check_model(tree->model, snapshot));
    TRY(check_map(tree, snapshot));
    if (snapshot->max_bias_entries > (size_t)tree->biases.max_entries)
        return FAIL(BOUGH_ELIMIT, "a bias has %zu entries, and the tree's max_bias_entries is %d",
                    snapshot->max_bias_entries, tree->biases.max_entries);
    if (snapshot->max_decoded > (size_t)tree->shape.n_cells)
        return FAIL(BOUGH_EFULL, "a branch needs %zu cells, and the tree has %d",
                    snapshot->max_decoded, tree->shape.n_cells);
    return BOUGH_OK;
}

/* Sets `with_cells`. */
static bough_status check_form(struct load *load)
{
    const bough_snapshot *snapshot = load->snapshot;
    if (snapshot->n_cells_stored == 0 && snapshot->n_checkpoints == 0) return BOUGH_OK;
    TRY(store_learn_layout(load->tree));
    const struct cell_layout *ours = &load->tree->store.layout;
    const struct form_record *theirs = &snapshot->form;
    load->with_cells = ours->cell_bytes == theirs->cell_bytes &&
                       ours->state_bytes == theirs->state_bytes && ours->hash == theirs->hash;
    if (load->with_cells) return BOUGH_OK;
    const char *cause = snapshot->model.cache_type == load->tree->shape.cache_type
                            ? "another form"
                            : "another cache type";
    if (snapshot->has_rows)
        return FAIL(BOUGH_EUNSUPPORTED,
                    "its cells are of %s, and its embedding rows cannot be decoded again", cause);
    log_line(BOUGH_LOG_WARNING, "%s has cells of %s, so its %zu tokens will be decoded again",
             snapshot->name, cause, snapshot->n_cells);
    return BOUGH_OK;
}

/* ---- Grammars and logits ----------------------------------------------------------------- */

static bough_status compile_grammars(struct load *load)
{
    for (size_t i = 1; i <= load->snapshot->n_grammars; i++) {
        const struct origin *origin = load->snapshot->grammars[i];
        bough_vocab *vocab;
        TRY(bough_model_get_vocab(load->tree->model, &vocab));
        bough_status status =
            bough_grammar_compile(vocab, origin->kind, origin->text, origin->n_bytes,
                                  &origin->options, &load->grammars[i]);
        if (status != BOUGH_OK) return FAIL(status, "grammar %zu: %s", i, bough_last_error());
    }
    return BOUGH_OK;
}

/* A matcher for the place after a node, with a hold. */
static bough_status find_place(const struct load *load, struct place_record place, uint32_t node,
                               bough_matcher *matcher)
{
    *matcher = (bough_matcher){0};
    if (place.grammar == 0) return BOUGH_OK;
    if (!(place.flags & PLACE_GOES_ON))
        return matcher_start(load->grammars[place.grammar], matcher);
    *matcher = load->nodes[node].after;
    matcher_retain(matcher);
    return BOUGH_OK;
}

static bough_status make_row(struct load *load, const struct saved_logits *saved, struct row **row)
{
    const bough_snapshot *snapshot = load->snapshot;
    struct rows *rows = &load->tree->rows;
    if (!saved->values) return rows_make_dropped(rows, row);
    TRY(rows_reserve(rows, 1));
    const bough_token *map = snapshot->map;
    if (!map) memcpy(load->values, saved->values, rows->n_vocab * sizeof(float));
    for (size_t i = 0; map && i < snapshot->n_kept; i++)
        memcpy(&load->values[map[i]], saved->values + i * sizeof(float), sizeof(float));
    *row = rows_take(rows, load->values);
    (*row)->edited = saved->edited;
    if (saved->edited) rows_pin(*row);
    return BOUGH_OK;
}

static bough_status make_rows(struct load *load)
{
    for (size_t i = 0; i < load->tree->rows.n_vocab; i++) load->values[i] = -INFINITY;
    for (size_t i = 1; i <= load->snapshot->n_logits; i++)
        TRY(make_row(load, &load->snapshot->logits[i], &load->logits[i]));
    return BOUGH_OK;
}

/* The logits of that number, as those after a node. They get no hold. */
static struct row *logits_after(const struct load *load, uint32_t number, uint32_t node)
{
    struct row *row = load->logits[number];
    if (row &&
        (node == NO_NODE || load->snapshot->history.nodes[node].entry.token == BOUGH_NO_TOKEN))
        rows_pin(row);
    return row;
}

/* ---- Nodes ------------------------------------------------------------------------------- */

static bough_status borrow_records(struct load *load, uint32_t number)
{
    bough_tree *tree = load->tree;
    const struct saved_node *saved = &load->snapshot->nodes[number];
    node_id id = load->nodes[number].id;
    if (saved->cell) TRY(store_borrow(tree, id, STORED_CELL, saved->cell));
    if (!saved->state) return BOUGH_OK;
    TRY(store_borrow(tree, id, saved->lasting ? STORED_LANDMARK : STORED_STATE, saved->state));
    struct node *node = &tree->history.nodes[id];
    if (saved->lasting) node->n_unsaved = 0;
    node->checkpoint->logits = logits_after(load, saved->logits, number);
    if (node->checkpoint->logits) node->checkpoint->logits->n_refs++;
    return BOUGH_OK;
}

static struct track find_track(const struct load *load, struct track_record record)
{
    return (struct track){snapshot_tracker(load->snapshot, record), record.first};
}

static bough_status add_node(struct load *load, uint32_t number)
{
    struct history *history = &load->tree->history;
    const struct node *saved = &load->snapshot->history.nodes[number];
    struct loaded_node *node = &load->nodes[number];
    struct entry entry = saved->entry;
    TRY(find_place(load, load->snapshot->nodes[number].before, saved->parent, &entry.before));
    history_retain(history, load->nodes[saved->parent].id);
    node->id = history_append(history, load->nodes[saved->parent].id, &entry);
    tracks_mark(load->tree, node->id, find_track(load, load->snapshot->nodes[number].track));
    node->after = entry.before;
    matcher_release(&entry.before);

    if (node->after.automaton && entry.accepted) {
        bough_status status = bough_matcher_accept(&node->after, entry.token);
        if (status == BOUGH_ENOTOKEN)
            return MALFORMED("it is malformed: node %u: %s", number, bough_last_error());
        TRY(status);
    }
    return load->with_cells ? borrow_records(load, number) : BOUGH_OK;
}

/* ---- Branches ---------------------------------------------------------------------------- */

static bough_status add_branch(struct load *load, uint32_t number)
{
    bough_tree *tree = load->tree;
    const struct saved_branch *saved = &load->snapshot->branches[number];
    const struct branch_record *record = &saved->record;
    const struct node *nodes = tree->history.nodes;
    node_id tip = load->nodes[record->tip].id, decoded = load->nodes[saved->decoded].id;
    struct state state = {
        .tip = tip,
        .decoded = decoded,
        .n_tokens = nodes[tip].depth,
        .n_pending = record->n_pending,
        .start_position = record->start_position,
        .position = decoded == NO_NODE ? record->start_position : nodes[decoded].entry.end,
        .logits = logits_after(load, record->logits, record->tip),
        .sampling = saved->sampling,
        .n_draws = record->n_draws,
        .bias = load->snapshot->biases[record->bias],
        .order = place_order(record->place),
        .track = find_track(load, saved->track),
    };
    struct branch *parent = &tree->slots.branches[NO_SLOT];
    if (record->parent) TRY(slots_find(&tree->slots, load->branches[record->parent], &parent));
    TRY(find_place(load, record->place, record->tip, &state.matcher));

    struct branch *branch = slots_add(&tree->slots, slots_id(&tree->slots, parent));
    branch->state = state;
    state_retain(tree, &state);
    matcher_release(&state.matcher);
    branch->fork_head = record->fork_head;
    /* Moves are only ever compared and added up. Any of them may have been a rewind. */
    branch->n_moves = branch->n_rewinds = record->flags & BRANCH_MOVED ? 1 : 0;
    branch->parent_moves = record->flags & BRANCH_PARENT_MOVED ? UINT64_MAX : parent->n_moves;
    load->branches[number] = slots_handle_of(&tree->slots, branch);
    return BOUGH_OK;
}

/* ---- Cells ------------------------------------------------------------------------------- */

/* Leaves are what goes on. Their cells would otherwise be copied to the store, and from there to
 * the cache at their first use. */
static bough_status fill_cache(struct load *load)
{
    const bough_snapshot *snapshot = load->snapshot;
    int32_t n_tries = load->tree->shape.n_sequences;
    node_id last = NO_NODE;
    for (size_t i = 1; i <= snapshot->n_branches && n_tries > 0; i++) {
        const struct saved_branch *branch = &snapshot->branches[i];
        if (branch->n_children > 0 || branch->decoded == last) continue;
        last = branch->decoded;
        n_tries--;
        TRY(restore_if_room(load->tree, load->nodes[last].id));
    }
    return BOUGH_OK;
}

/* Copies what is still on loan, up to the store's limit, which `n_before` bytes do not count
 * against. It goes backwards, since a list's later cells should be the first to be dropped. */
static bough_status own_records(struct load *load, size_t n_before)
{
    bough_tree *tree = load->tree;
    for (size_t i = load->snapshot->n_nodes; i > 0; i--) {
        struct node *node = &tree->history.nodes[load->nodes[i].id];
        if (tree->store.n_bytes - n_before > tree->store.max_bytes && !node->pinned) {
            store_remove(tree, node->cell);
            store_remove(tree, node->checkpoint);
        }
        TRY(store_own(tree, load->nodes[i].id));
    }
    return BOUGH_OK;
}

/* ---- The whole --------------------------------------------------------------------------- */

static bough_status allocate(struct load *load)
{
    const bough_snapshot *snapshot = load->snapshot;
    load->grammars = mem_alloc(snapshot->n_grammars + 1, sizeof(bough_grammar *));
    load->logits = mem_alloc(snapshot->n_logits + 1, sizeof(struct row *));
    load->values = mem_alloc_aligned(load->tree->rows.n_vocab, sizeof *load->values);
    load->nodes = mem_alloc(snapshot->n_nodes + 1, sizeof *load->nodes);
    load->branches = mem_alloc(snapshot->n_branches + 1, sizeof *load->branches);
    if (!load->grammars || !load->logits || !load->values || !load->nodes || !load->branches)
        return FAIL_NO_MEMORY();
    for (size_t i = 1; i <= snapshot->n_trackers; i++)
        TRY(tracks_make_room(load->tree, snapshot->trackers[i]));
    TRY(slots_reserve(&load->tree->slots, snapshot->n_branches));
    return history_reserve(&load->tree->history, snapshot->n_nodes);
}

static bough_status add_all(struct load *load)
{
    const bough_snapshot *snapshot = load->snapshot;
    size_t n_stored_bytes = load->tree->store.n_bytes;
    TRY(slots_check_not_steering(&load->tree->slots));
    TRY(check_fits(load->tree, snapshot));
    TRY(check_form(load));
    TRY(allocate(load));
    TRY(compile_grammars(load));
    TRY(make_rows(load));
    for (uint32_t i = 1; i <= snapshot->n_nodes; i++) TRY(add_node(load, i));
    for (uint32_t i = 1; i <= snapshot->n_branches; i++) TRY(add_branch(load, i));
    if (load->with_cells) TRY(fill_cache(load));
    return own_records(load, n_stored_bytes);
}

static void let_go(struct load *load, bool failed)
{
    bough_tree *tree = load->tree;
    const bough_snapshot *snapshot = load->snapshot;
    for (size_t i = 1; failed && load->branches && i <= snapshot->n_branches; i++)
        if (snapshot->branches[i].record.parent == 0)
            bough_branch_prune_subtree(tree, load->branches[i]);
    for (size_t i = 1; load->nodes && i <= snapshot->n_nodes; i++)
        tree_release_list(tree, load->nodes[i].id);
    for (size_t i = 1; load->logits && i <= snapshot->n_logits; i++)
        rows_release(&tree->rows, &load->logits[i]);
    for (size_t i = 1; load->grammars && i <= snapshot->n_grammars; i++)
        bough_grammar_free(load->grammars[i]);
    bough_free(load->grammars);
    bough_free(load->logits);
    bough_free(load->values);
    bough_free(load->nodes);
    bough_free(load->branches);
}

bough_status bough_tree_load(bough_tree *tree, const bough_snapshot *snapshot,
                             bough_branch *branches)
{
    REQUIRE(tree);
    REQUIRE(snapshot);
    if (snapshot->n_branches > 0) REQUIRE(branches);
    struct load load = {tree, .snapshot = snapshot};
    bough_status status = add_all(&load);
    for (size_t i = 0; status == BOUGH_OK && i < snapshot->n_branches; i++)
        branches[i] = load.branches[i + 1];
    let_go(&load, status != BOUGH_OK);
    if (status != BOUGH_OK)
        return FAIL(status, "cannot load %s: %s", snapshot->name, bough_last_error());
    store_trim(tree);
    return BOUGH_OK;
}
