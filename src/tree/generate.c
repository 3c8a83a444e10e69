/* A step of generation for many branches, with or without guesses. */
#include "base/util.h"
#include "tree/tree.h"

#include <stdio.h>

/* Rows of logits in a pass with guesses. llama.cpp's buffer for them grows and never shrinks. */
enum { MAX_GUESSING_OUTPUTS = 128 };

/* The branches of a call, which come as handles or as guesses. */
struct step {
    const bough_branch *handles;
    bough_token *tokens; /* beside `handles` */
    bough_guess *guesses;
    size_t n;

    /* The failure of a single branch that the call will return. */
    bough_status status;
    size_t index;
    char cause[512];
};

static bough_branch handle_at(const struct step *step, size_t i)
{
    return step->guesses ? step->guesses[i].branch : step->handles[i];
}

static bough_status add_guesses(const bough_tree *tree, const bough_guess *guess, struct job *job)
{
    if (guess->n_tokens > 0) REQUIRE(guess->tokens);
    size_t room = state_room(tree, &job->branch->state);
    for (size_t i = 0; i < guess->n_tokens; i++) TRY(tree_check_token(tree, guess->tokens[i]));
    job->guesses = guess->tokens;
    job->n_guesses =
        tree->shape.recurrent ? 0 : MIN(MIN(guess->n_tokens, room), MAX_GUESSING_OUTPUTS);
    return BOUGH_OK;
}

static bough_status add_branch(bough_tree *tree, struct branch *branch, const bough_guess *guess)
{
    struct job job = {branch, .n_tokens = branch->state.n_pending, .wants_logits = true};
    if (guess) TRY(add_guesses(tree, guess, &job));
    return job.n_tokens > 0 ? decode_add(tree, job) : decode_add_logits(tree, branch);
}

/* Refuses now whatever would fail after the decode, when it is too late to change nothing. */
static bough_status prepare(bough_tree *tree, const struct step *step)
{
    size_t n_nodes = 0;
    TRY(decode_begin(tree));
    for (size_t i = 0; i < step->n; i++) {
        if (handle_at(step, i) == 0) continue;
        struct branch *branch;
        TRY(decode_claim(tree, handle_at(step, i), i, &branch));
        TRY(tree_at_index(i, add_branch(tree, branch, step->guesses ? &step->guesses[i] : NULL)));
        n_nodes += (size_t)branch->state.n_pending + 1;
        /* A kept guess is a pending node and then a decoded one. */
        if (step->guesses) n_nodes += 2 * MIN(step->guesses[i].n_tokens, MAX_GUESSING_OUTPUTS);
    }
    return history_reserve(&tree->history, n_nodes);
}

/* Shortens the longest guesses until all fit one pass and the cache. */
static void fit_guesses(bough_tree *tree, struct wave wave)
{
    const struct context_shape *shape = &tree->shape;
    int64_t room = MIN(shape->n_microbatch, tree_free_cells(tree));
    for (struct job *job = wave.first; job < wave.end; job++) room -= (int64_t)job->n_tokens;
    room = MIN(room, MAX(shape->n_outputs, MAX_GUESSING_OUTPUTS) - (wave.end - wave.first));

    size_t n_guesses = 0;
    for (size_t length = 1, before = SIZE_MAX; n_guesses != before; length++) {
        before = n_guesses;
        for (struct job *job = wave.first; job < wave.end; job++) {
            if (job->n_guesses < length) continue;
            if ((int64_t)n_guesses < room)
                n_guesses++;
            else
                job->n_guesses = length - 1;
        }
    }
}

/* Goes on from the branch's first token, `token`, for as long as its guesses were right. */
static bough_status follow_guesses(bough_tree *tree, const struct job *job, bough_token token,
                                   size_t *n_accepted)
{
    for (size_t i = 0; i < job->n_guesses; i++) {
        if (token != job->guesses[i] || bough_token_is_end(tree->model, token)) break;
        if (tracks_stopped(tree, &job->branch->state)) break;
        decode_keep_guess(tree, job, i);
        TRY(branch_advance(tree, job->branch, &token));
        ++*n_accepted;
    }
    return BOUGH_OK;
}

/* `job` is NULL for a branch that had nothing to decode. */
static bough_status advance(bough_tree *tree, const struct step *step, struct branch *branch,
                            const struct job *job)
{
    bough_token token = BOUGH_NO_TOKEN;
    bough_status status = branch_advance(tree, branch, &token);
    if (!step->guesses) {
        step->tokens[branch->call_index] = token;
        return status;
    }
    bough_guess *guess = &step->guesses[branch->call_index];
    guess->n_accepted = status == BOUGH_OK;
    if (!job || job->n_guesses == 0) return status;
    guess->n_checked = job->n_guesses;
    if (status == BOUGH_OK) status = follow_guesses(tree, job, token, &guess->n_accepted);
    if (guess->n_accepted <= job->n_guesses) decode_drop_guesses(tree, job);
    return status;
}

/* Callers may take BOUGH_ENOTOKEN for a branch's normal end, so it must not hide a fault. Among
 * equals the first in the call counts, whatever the order of the waves. */
static void note(struct step *step, size_t index, bough_status status)
{
    if (status == BOUGH_OK) return;
    bool is_end = status == BOUGH_ENOTOKEN, had_end = step->status == BOUGH_ENOTOKEN;
    if (step->status != BOUGH_OK && (is_end == had_end ? index > step->index : is_end)) return;
    step->status = tree_at_index(index, status);
    step->index = index;
    snprintf(step->cause, sizeof step->cause, "%s", bough_last_error());
}

/* For at most as many branches as the bias batch has slots. Each gets one, which then serves all of
 * its rows. `jobs` is beside them, or NULL. */
static void advance_all(bough_tree *tree, struct step *step, struct branch *const *branches,
                        const struct job *jobs, size_t n)
{
    const bough_bias *biases[BOUGH_MAX_SEQUENCES] = {0};
    for (size_t i = 0; i < n; i++) biases[i] = branches[i]->state.bias;
    bough_bias_batch_set(tree->biases.batch, biases, n); /* each was checked when it was set */
    for (size_t i = 0; i < n; i++)
        note(step, branches[i]->call_index,
             advance(tree, step, branches[i], jobs ? &jobs[i] : NULL));
}

/* Picking wave by wave means that only one wave's logits exist at a time. */
static void advance_wave(bough_tree *tree, struct wave wave, void *step)
{
    struct branch *branches[BOUGH_MAX_SEQUENCES];
    size_t n = (size_t)(wave.end - wave.first);
    for (size_t i = 0; i < n; i++) branches[i] = wave.first[i].branch;
    advance_all(tree, step, branches, wave.first, n);
}

static void advance_the_rest(bough_tree *tree, struct step *step)
{
    struct branch *branches[BOUGH_MAX_SEQUENCES];
    size_t n = 0;
    for (size_t i = 0; i < step->n; i++) {
        struct branch *branch = &tree->slots.branches[(slot_id)handle_at(step, i)];
        if (handle_at(step, i) != 0 && !branch->has_job) branches[n++] = branch;
        if (n == 0 || (n < (size_t)tree->shape.n_sequences && i + 1 < step->n)) continue;
        advance_all(tree, step, branches, NULL, n);
        n = 0;
    }
}

static void clear_results(const struct step *step)
{
    for (size_t i = 0; i < step->n; i++)
        if (step->guesses)
            step->guesses[i].n_checked = step->guesses[i].n_accepted = 0;
        else
            step->tokens[i] = BOUGH_NO_TOKEN;
}

static bough_status run(bough_tree *tree, struct step *step)
{
    clear_results(step);
    TRY(prepare(tree, step));
    bough_status status = decode_run(tree, &(struct wave_hooks){fit_guesses, advance_wave, step});
    if (status != BOUGH_OK) {
        clear_results(step);
        return status;
    }
    advance_the_rest(tree, step);
    return step->status == BOUGH_OK ? BOUGH_OK : FAIL(step->status, "%s", step->cause);
}

bough_status bough_tree_generate(bough_tree *tree, const bough_branch *branches, size_t n,
                                 bough_token *tokens)
{
    REQUIRE(tree);
    if (n == 0) return BOUGH_OK;
    REQUIRE(branches);
    REQUIRE(tokens);
    return run(tree, &(struct step){branches, tokens, .n = n});
}

bough_status bough_tree_verify(bough_tree *tree, bough_guess *guesses, size_t n)
{
    REQUIRE(tree);
    if (n == 0) return BOUGH_OK;
    REQUIRE(guesses);
    return run(tree, &(struct step){.guesses = guesses, .n = n});
}
