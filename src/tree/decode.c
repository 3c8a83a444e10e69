/* Checking the jobs of a decode, and recording their results or taking them back. */
#include "tree/decode.h"

#include "base/util.h"
#include "tree/tree.h"

#include <math.h>

bough_status decoder_init(bough_tree *tree)
{
    struct decoder *decoder = &tree->decoder;
    const struct context_shape *shape = &tree->shape;
    decoder->outputs = mem_alloc((size_t)shape->n_outputs, sizeof *decoder->outputs);
    decoder->own_tokens = mem_alloc_aligned((size_t)shape->n_cells, sizeof *decoder->own_tokens);
    if (!decoder->outputs || !decoder->own_tokens) return FAIL_NO_MEMORY();
    return RESERVE(decoder->jobs, decoder->jobs_capacity, (size_t)shape->n_sequences);
}

void decoder_free(struct decoder *decoder)
{
    bough_free(decoder->jobs);
    bough_free(decoder->undos);
    bough_free(decoder->outputs);
    bough_free(decoder->own_tokens);
}

/* ---- Checking each job ------------------------------------------------------------------- */

bough_status decode_begin(bough_tree *tree)
{
    TRY(slots_check_not_steering(&tree->slots));
    tree->rows.call++;
    tree->decoder.n_jobs = 0;
    return BOUGH_OK;
}

bough_status decode_claim(bough_tree *tree, bough_branch handle, size_t index,
                          struct branch **branch)
{
    if (slots_find(&tree->slots, handle, branch) != BOUGH_OK)
        return FAIL(BOUGH_ESTALE, "at index %zu: %s", index, bough_last_error());
    if ((*branch)->call == tree->rows.call)
        return FAIL(BOUGH_EINVAL, "the same branch is at index %zu and at index %zu",
                    (*branch)->call_index, index);
    (*branch)->call = tree->rows.call;
    (*branch)->call_index = index;
    (*branch)->has_job = false;
    return BOUGH_OK;
}

static bough_status check_tokens(const bough_tree *tree, const struct job *job)
{
    TRY(tree_check_run(tree, job->tokens, job->n_tokens));
    const struct state *state = &job->branch->state;
    const struct node *nodes = tree->history.nodes;
    node_id id = state->tip;
    for (size_t i = state->n_pending; i-- > 0; id = nodes[id].parent)
        if (i < job->n_tokens && job->tokens[i] != nodes[id].entry.token)
            return FAIL(BOUGH_EPENDING, "the run has token %d where the branch accepted token %d",
                        job->tokens[i], nodes[id].entry.token);
    return BOUGH_OK;
}

static float first_logprob(bough_tree *tree, const struct job *job)
{
    const struct state *state = &job->branch->state;
    if (state_logits(state)) return (float)rows_logprob(&tree->rows, state->logits, job->tokens[0]);
    if (state->n_pending == 0) return NAN;
    node_id first = history_at(&tree->history, state->tip, state_n_decoded(state) + 1);
    const struct entry *entry = &tree->history.nodes[first].entry;
    return entry->scored ? entry->logprob : NAN;
}

static bough_status push_job(bough_tree *tree, struct job job)
{
    const struct state *state = &job.branch->state;
    TRY(state_check_whole(tree, state));
    job.start = job.recomputes ? tree->history.nodes[state->decoded].parent : state->decoded;
    job.sequence = NO_SEQUENCE;
    struct decoder *decoder = &tree->decoder;
    TRY(RESERVE(decoder->jobs, decoder->jobs_capacity, decoder->n_jobs + 1));
    decoder->jobs[decoder->n_jobs++] = job;
    job.branch->has_job = true;
    return BOUGH_OK;
}

bough_status decode_add(bough_tree *tree, struct job job)
{
    const struct state *state = &job.branch->state;
    if (!job.block) TRY(tree_check_context(tree, state->position, job.n_tokens));
    if (job.tokens) TRY(check_tokens(tree, &job));
    if (job.tokens && job.logprobs) job.logprobs[0] = first_logprob(tree, &job);

    /* Logits are for the end of a branch, so a job that stops short of that gets none. */
    if (job.n_tokens < state->n_pending) job.wants_logits = false;
    return push_job(tree, job);
}

bough_status decode_add_logits(bough_tree *tree, struct branch *branch)
{
    TRY(state_check_logits(&branch->state));
    struct row *row = branch->state.logits;
    bool in_hand = row->logits || row->last_call == tree->rows.call; /* a fork may have the job */
    rows_touch(&tree->rows, row);
    if (in_hand) return BOUGH_OK;
    return push_job(tree,
                    (struct job){branch, .n_tokens = 1, .wants_logits = true, .recomputes = true});
}

bough_status decode_logits(bough_tree *tree, struct branch *branch)
{
    if (!state_logits(&branch->state)) {
        TRY(decode_begin(tree));
        TRY(decode_add_logits(tree, branch));
        return decode_run(tree, NULL);
    }
    rows_touch(&tree->rows, branch->state.logits);
    return BOUGH_OK;
}

/* ---- Recording --------------------------------------------------------------------------- */

static void append_block(bough_tree *tree, struct state *state, const bough_segment *block)
{
    struct entry entry = state_next_entry(state, BOUGH_NO_TOKEN);
    entry.end = state->position + block_n_positions(block);
    for (size_t i = 0; i < block->n; i++) {
        entry.position = state->position + block_position(block, 0, i);
        /* With one section a row is like a token, so a run of them can be moved in parts. */
        if (tree->model->n_sections == 1) entry.end = entry.position + 1;
        entry.in_block = i + 1 < block->n;
        state_append(tree, state, &entry);
    }
    state->n_tokens += (uint32_t)block->n;
}

/* Pending nodes may be shared with forks that will put them in cells of their own, so the branch
 * gets new nodes for everything from the job's start on. Returns the last that the job decoded. */
static node_id append_tokens(bough_tree *tree, struct state *state, const struct job *job)
{
    struct history *history = &tree->history;
    node_id pending = state->tip;
    uint32_t n_decoded = state_n_decoded(state);
    history_retain(history, state->decoded);
    state->tip = state->decoded;
    for (uint32_t depth = n_decoded + 1; depth <= state->n_tokens; depth++) {
        node_id original = history_at(history, pending, depth);
        state->tip = history_append(history, state->tip, &history->nodes[original].entry);
        tracks_copy(tree, state->tip, original);
    }
    tree_release_list(tree, pending);

    for (size_t i = state->n_pending; i < job->n_tokens; i++) {
        const struct entry entry = state_next_entry(state, job->tokens[i]);
        state_append(tree, state, &entry);
        state->n_tokens++;
        state->n_pending++;
    }
    state->n_pending -= (uint32_t)job->n_tokens;
    return history_at(history, state->tip, state_n_decoded(state));
}

/* A checkpoint for rewinds saves time and nothing else, so the decode stands without it. */
static void leave_landmark(bough_tree *tree, const struct job *job)
{
    const struct state *state = &job->branch->state;
    struct node *node = &tree->history.nodes[state->decoded];
    if (!tree->shape.recurrent || node->n_unsaved < tree->parking.checkpoint_interval) return;
    if (park_state(tree, job->sequence, STORED_LANDMARK) != BOUGH_OK) return;
    node->n_unsaved = 0;
    node->checkpoint->logits = state->logits;
    if (state->logits) state->logits->n_refs++;
}

static void commit(bough_tree *tree, const struct job *job)
{
    struct state *state = &job->branch->state;
    state->output_pass = job->output_pass;
    state->output_index = job->output_index;
    if (job->recomputes) {
        sequence_absorb(tree, job->sequence, state->decoded);
        tree->parking.n_replayed++;
        return;
    }

    if (job->block) append_block(tree, state, job->block);
    node_id decoded = job->block ? state->tip : append_tokens(tree, state, job);
    sequence_absorb(tree, job->sequence, decoded);
    state_set_decoded(tree, state, decoded);
    rows_release(&tree->rows, &state->logits);
    state->logits = job->logits;
    job->branch->n_moves++;
    leave_landmark(tree, job);
}

/* ---- Running ----------------------------------------------------------------------------- */

/* `n_undos` counts the jobs from the first on whose branches can be put back. */
static bough_status run_wave(bough_tree *tree, struct wave wave, const struct wave_hooks *hooks,
                             size_t *n_undos)
{
    struct decoder *decoder = &tree->decoder;
    bool last = wave.end == decoder->jobs + decoder->n_jobs;
    if (!last) TRY(RESERVE(decoder->undos, decoder->undos_capacity, decoder->n_jobs));
    size_t n_nodes = 0;
    for (const struct job *job = wave.first; job < wave.end; job++)
        n_nodes += MAX(job->n_tokens, job->branch->state.n_pending);
    TRY(history_reserve(&tree->history, n_nodes));
    if (hooks) hooks->before(tree, wave);
    TRY(passes_run(tree, wave, last));

    for (const struct job *job = wave.first; job < wave.end; job++) {
        if (!last) decoder->undos[(*n_undos)++] = undo_take(tree, job->branch);
        commit(tree, job);
    }
    if (hooks) hooks->after(tree, wave, hooks->user);
    return BOUGH_OK;
}

bough_status decode_run(bough_tree *tree, const struct wave_hooks *hooks)
{
    struct decoder *decoder = &tree->decoder;
    if (decoder->n_jobs == 0) return BOUGH_OK;
    TRY(waves_plan(tree));

    bough_status status = BOUGH_OK;
    size_t n_undos = 0;
    struct wave wave = {.end = decoder->jobs};
    while (status == BOUGH_OK && wave.end < decoder->jobs + decoder->n_jobs) {
        status = wave_gather(tree, wave.end, &wave);
        if (status == BOUGH_OK) status = run_wave(tree, wave, hooks, &n_undos);
        wave_release(tree, wave);
        store_trim(tree);
        if (status == BOUGH_OK) rows_trim(&tree->rows);
    }
    for (size_t i = 0; i < n_undos; i++)
        undo_settle(tree, decoder->jobs[i].branch, &decoder->undos[i], status);
    return status;
}

/* ---- Guesses ----------------------------------------------------------------------------- */

/* Accepting the token gave the branch's last row back, so there is a spare. */
void decode_keep_guess(bough_tree *tree, const struct job *job, size_t at)
{
    struct job kept = *job;
    kept.n_tokens = 1;
    kept.output_index += 1 + (int32_t)at;
    kept.logits = rows_take(&tree->rows, context_logits(tree->context, kept.output_index));
    commit(tree, &kept);
}

void decode_drop_guesses(bough_tree *tree, const struct job *job)
{
    context_cut(tree->context, job->sequence, job->branch->state.position);
}
