/* Sending a wave's tokens or rows through the engine. */
#include "base/util.h"
#include "tree/tree.h"

static int32_t start_position(const struct job *job)
{
    return job->branch->state.position - job->recomputes;
}

static void read_own_tokens(bough_tree *tree, struct wave wave)
{
    const struct history *history = &tree->history;
    bough_token *own_tokens = tree->decoder.own_tokens;
    for (struct job *job = wave.first; job < wave.end; job++) {
        if (job->tokens || job->block) continue;
        uint32_t depth = history->nodes[job->start].depth + (uint32_t)job->n_tokens;
        history_read(history, history_at(history, job->branch->state.tip, depth), job->n_tokens,
                     own_tokens);
        job->tokens = own_tokens;
        own_tokens += job->n_tokens;
    }
}

/* Old logits have to outlast every pass but the last, in case a later one fails. */
static bough_status reserve_rows(bough_tree *tree, struct wave wave, bool last)
{
    size_t n_tokens = 0, n_outputs = 0, n_rows = 0, n_reusable_rows = 0;
    for (const struct job *job = wave.first; job < wave.end; job++) {
        const struct row *old = job->branch->state.logits;
        n_tokens += job->n_tokens;
        n_outputs += (job->logprobs ? job->n_tokens - 1 : 0) + job->wants_logits;
        n_rows += job->wants_logits;
        n_reusable_rows += job->wants_logits && old && old->logits && old->n_refs == 1;
    }
    bool one_pass =
        n_tokens <= (size_t)tree->shape.n_batch && n_outputs <= (size_t)tree->shape.n_outputs;
    return rows_reserve(&tree->rows, last && one_pass ? n_rows - n_reusable_rows : n_rows);
}

/* Fills a pass from the first job of `left`, and moves that on to the first with tokens left.
 * Returns the number of outputs. */
static size_t fill_pass(bough_tree *tree, struct wave *left)
{
    size_t n_outputs = 0;
    for (int32_t n = 0; n < tree->shape.n_batch && left->first < left->end; n++) {
        struct job *job = left->first;
        size_t token = job->n_sent;
        bool is_last = token + 1 == job->n_tokens;
        bool has_output = is_last ? job->wants_logits : job->logprobs != NULL;
        if (has_output && n_outputs == (size_t)tree->shape.n_outputs) break;

        int32_t index =
            context_add(tree->context, job->tokens[token], start_position(job) + (int32_t)token,
                        job->sequence, has_output);
        if (has_output) tree->decoder.outputs[n_outputs++] = (struct output){job, token, index};
        for (size_t i = 0; is_last && i < job->n_guesses; i++)
            context_add(tree->context, job->guesses[i],
                        start_position(job) + (int32_t)(job->n_tokens + i), job->sequence, true);
        job->n_sent++;
        left->first += is_last;
    }
    return n_outputs;
}

static void read_output(bough_tree *tree, struct output output, bool cannot_fail)
{
    struct job *job = output.job;
    struct state *state = &job->branch->state;
    const float *logits = context_logits(tree->context, output.index);
    size_t following = output.token + 1;
    if (following < job->n_tokens) {
        struct softmax softmax =
            softmax_of(tree->rows.kernels, logits, NULL, tree->rows.n_vocab, NULL);
        job->logprobs[following] = (float)softmax_logprob(softmax, logits[job->tokens[following]]);
        job_list_top(tree, job, following, logits);
        return;
    }
    if (job->recomputes) {
        rows_refill(&tree->rows, state->logits, logits);
    } else {
        if (cannot_fail) rows_release(&tree->rows, &state->logits);
        job->logits = rows_take(&tree->rows, logits);
    }
    job->output_pass = context_pass(tree->context);
    job->output_index = output.index;
}

static bough_status run_tokens(bough_tree *tree, struct wave left, bool last)
{
    while (left.first < left.end) {
        size_t n_outputs = fill_pass(tree, &left);
        TRY(context_run(tree->context));
        for (size_t i = 0; i < n_outputs; i++)
            read_output(tree, tree->decoder.outputs[i], last && left.first == left.end);
    }
    return BOUGH_OK;
}

static bough_status run_rows(bough_tree *tree, struct job *job, bool last)
{
    struct row_pass pass = {job->block, .position = start_position(job), .sequence = job->sequence};
    while (job->n_sent < job->n_tokens) {
        pass.first = job->n_sent;
        pass.n = MIN(job->n_tokens - job->n_sent, (size_t)tree->shape.n_batch);
        job->n_sent += pass.n;
        pass.wants_logits = job->wants_logits && job->n_sent == job->n_tokens;
        TRY(context_run_rows(tree->context, &pass));
    }
    if (!job->wants_logits) return BOUGH_OK;
    read_output(tree, (struct output){job, job->n_tokens - 1, (int32_t)pass.n - 1}, last);
    rows_pin(job->logits);
    return BOUGH_OK;
}

bough_status passes_run(bough_tree *tree, struct wave wave, bool last)
{
    TRY(reserve_rows(tree, wave, last));
    read_own_tokens(tree, wave);
    bough_status status =
        wave.first->block ? run_rows(tree, wave.first, last) : run_tokens(tree, wave, last);
    for (struct job *job = wave.first; job < wave.end && status != BOUGH_OK; job++) {
        rows_release(&tree->rows, &job->logits);
        if (job->n_sent > 0) sequence_roll_back(tree, job->sequence);
    }
    return status;
}
