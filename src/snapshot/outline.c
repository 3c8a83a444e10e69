#include "snapshot/outline.h"

static uint32_t number_by(struct outline *outline, struct numbering *numbering, const void *item,
                          const uint32_t *key, size_t n_words)
{
    uint32_t number = intern(&outline->budget, &numbering->keys, key, n_words);
    if (number > numbering->items.n) (void)PUSH(&outline->budget, numbering->items, item);
    return number;
}

static uint32_t number_by_address(struct outline *outline, struct numbering *numbering,
                                  const void *item)
{
    const uint64_t address = (uintptr_t)item;
    const uint32_t key[] = {(uint32_t)address, (uint32_t)(address >> 32)};
    return item ? number_by(outline, numbering, item, key, 2) : 0;
}

/* A matcher only ever starts, or moves past an accepted token. So one that is not at its start has
 * gone on from the node before. */
static struct place_record describe_place(struct outline *outline, const bough_matcher *matcher,
                                          bough_grammar_order order)
{
    struct place_record place = {.flags = order == BOUGH_SAMPLE_FIRST ? PLACE_SAMPLE_FIRST : 0};
    const struct origin *origin = matcher_origin(matcher);
    if (!origin) return place;
    place.grammar = number_by(outline, &outline->grammars, origin, origin->digest, 4);
    if (!matcher_is_at_start(matcher)) place.flags |= PLACE_GOES_ON;
    return place;
}

static struct track_record describe_track(struct outline *outline, struct track track)
{
    return (struct track_record){number_by_address(outline, &outline->trackers, track.tracker),
                                 track.tracker ? track.first : 0};
}

/* ---- Nodes ------------------------------------------------------------------------------- */

/* Numbers the nodes of a list that have no number yet. */
static void add_list(struct outline *outline, node_id tip)
{
    const struct node *nodes = outline->tree->history.nodes;
    size_t n_new = 0;
    for (node_id id = tip; id != NO_NODE && !outline->node_numbers[id]; id = nodes[id].parent)
        n_new++;
    if (!APPEND(&outline->budget, outline->nodes, NULL, n_new)) return;
    for (size_t number = outline->nodes.n; n_new-- > 0; number--, tip = nodes[tip].parent) {
        outline->node_numbers[tip] = (uint32_t)number;
        outline->nodes.at[number - 1].id = tip;
    }
}

static void mark_decoded(struct outline *outline, node_id decoded)
{
    uint32_t number = outline->node_numbers[decoded];
    if (number) outline->nodes.at[number - 1].is_end = true;
    while (number && !outline->nodes.at[number - 1].decoded) {
        outline->nodes.at[number - 1].decoded = true;
        decoded = outline->tree->history.nodes[decoded].parent;
        number = outline->node_numbers[decoded];
    }
}

static void describe_node(struct outline *outline, struct listed_node *listed)
{
    const bough_tree *tree = outline->tree;
    const struct node *node = &tree->history.nodes[listed->id];
    const struct entry *entry = &node->entry;
    bool has_cell = listed->decoded && parking_has_cell(tree, listed->id);
    listed->has_state =
        listed->decoded && tree->shape.recurrent && parking_has_state(tree, listed->id);
    if (listed->has_state && node->checkpoint)
        listed->logits = number_by_address(outline, &outline->logits, node->checkpoint->logits);
    if (entry->token != BOUGH_NO_TOKEN && !outline->has_token[entry->token]) {
        outline->has_token[entry->token] = true;
        outline->n_pieces++;
    }
    listed->track = describe_track(outline, tracks_at(tree, listed->id));
    listed->record = (struct node_record){
        .parent = outline->node_numbers[node->parent],
        .flags = (entry->accepted ? NODE_ACCEPTED : 0) | (entry->scored ? NODE_SCORED : 0) |
                 (entry->in_block ? NODE_IN_BLOCK : 0) | (has_cell ? NODE_HAS_CELL : 0),
        .token = entry->token,
        .position = entry->position,
        .end = entry->end,
        .logprob = entry->scored ? entry->logprob : 0,
        .filtered_logprob = entry->scored ? entry->filtered_logprob : 0,
        .before = describe_place(outline, &entry->before, (bough_grammar_order)entry->order),
    };
}

/* ---- Branches ---------------------------------------------------------------------------- */

/* `parent` is its parent's number, or 0 to make it a root. */
static void add_branch(struct outline *outline, const struct branch *branch, uint32_t parent)
{
    const struct state *state = &branch->state;
    const bough_sampling *sampling = &state->sampling;
    add_list(outline, state->tip);
    if (outline->budget.status != BOUGH_OK) return;
    mark_decoded(outline, state->decoded);

    bool parent_moved =
        parent && branch->parent_moves != outline->tree->slots.branches[branch->parent].n_moves;
    const struct branch_record record = {
        .parent = parent,
        .flags = (sampling->ignore_end ? BRANCH_IGNORE_END : 0) |
                 (branch->n_moves > 0 ? BRANCH_MOVED : 0) |
                 (parent_moved ? BRANCH_PARENT_MOVED : 0),
        .tip = outline->node_numbers[state->tip],
        .n_pending = state->n_pending,
        .start_position = state->start_position,
        .fork_head = parent ? branch->fork_head : 0,
        .logits = number_by_address(outline, &outline->logits, state->logits),
        .bias = number_by_address(outline, &outline->biases, state->bias),
        .place = describe_place(outline, &state->matcher, state->order),
        .seed = sampling->seed,
        .n_draws = state->n_draws,
        .penalty_window = sampling->penalty_window,
        .top_k = sampling->top_k,
        .repeat_penalty = sampling->repeat_penalty,
        .frequency_penalty = sampling->frequency_penalty,
        .presence_penalty = sampling->presence_penalty,
        .typical_p = sampling->typical_p,
        .top_p = sampling->top_p,
        .min_p = sampling->min_p,
        .temperature = sampling->temperature,
    };
    (void)PUSH(&outline->budget, outline->branches, record);
    const struct track_record track = describe_track(outline, state->track);
    (void)PUSH(&outline->budget, outline->branch_tracks, track);
}

/* Depth first. The records' own parents are the stack. */
static bough_status add_branches(struct outline *outline, slot_id top)
{
    const struct branch *branches = outline->tree->slots.branches;
    uint32_t parent = 0;
    for (slot_id at = top ? top : branches[NO_SLOT].first_child; at != NO_SLOT;) {
        add_branch(outline, &branches[at], parent);
        TRY(outline->budget.status);
        if (branches[at].first_child != NO_SLOT) {
            parent = (uint32_t)outline->branches.n;
            at = branches[at].first_child;
            continue;
        }
        for (; parent && branches[at].younger == NO_SLOT; at = branches[at].parent)
            parent = outline->branches.at[parent - 1].parent;
        at = at == top ? NO_SLOT : branches[at].younger;
    }
    return BOUGH_OK;
}

bough_status outline_make(struct outline *outline, bough_tree *tree, slot_id top)
{
    *outline = (struct outline){
        .tree = tree,
        .budget = {.max_work = UINT64_MAX, .max_memory = SIZE_MAX},
        .node_numbers = mem_alloc(tree->history.n_made + 1, sizeof *outline->node_numbers),
        .has_token = mem_alloc(tree->rows.n_vocab, sizeof *outline->has_token),
    };
    if (!outline->node_numbers || !outline->has_token) return FAIL_NO_MEMORY();
    TRY(add_branches(outline, top));

    bool any_decoded = false;
    for (size_t i = 0; i < outline->nodes.n && !any_decoded; i++)
        any_decoded = outline->nodes.at[i].decoded;
    if (any_decoded) {
        TRY(store_learn_layout(tree));
        outline->layout = tree->store.layout;
    }
    for (size_t i = 0; i < outline->nodes.n; i++) describe_node(outline, &outline->nodes.at[i]);
    return outline->budget.status;
}

static void numbering_release(struct numbering *numbering)
{
    interner_free(&numbering->keys);
    bough_free(numbering->items.at);
}

void outline_release(struct outline *outline)
{
    bough_free(outline->branches.at);
    bough_free(outline->branch_tracks.at);
    bough_free(outline->nodes.at);
    bough_free(outline->node_numbers);
    bough_free(outline->has_token);
    numbering_release(&outline->grammars);
    numbering_release(&outline->biases);
    numbering_release(&outline->logits);
    numbering_release(&outline->trackers);
}
