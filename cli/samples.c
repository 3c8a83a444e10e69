/* A step takes the first replies that are not done, as many as there are sequences, and the rest
 * wait. The library would take all of them, in waves, but then each would be parked and brought
 * back at every step, and all of their cells would have to be kept at once. */
#include "generation.h"
#include "program.h"

#include <stdio.h>
#include <stdlib.h>

struct batch {
    size_t n;
    size_t indices[BOUGH_MAX_SEQUENCES];        /* of the replies */
    bough_branch branches[BOUGH_MAX_SEQUENCES]; /* 0 once done */
    size_t room[BOUGH_MAX_SEQUENCES];           /* how many more tokens each may have */
};

static void update_batch(const struct generation *generation, const struct outcome *outcome,
                         struct batch *batch)
{
    for (size_t k = 0; k < batch->n; k++) {
        const struct reply *reply = &outcome->replies[batch->indices[k]];
        const struct track *track = &generation->tracks[batch->indices[k]];
        batch->branches[k] = reply->done ? 0 : track->branch;
        batch->room[k] = track->max_tokens - reply->n_tokens;
    }
}

/* Replies are only ever left out at the batch's end, so none that waits comes before its first. */
static void fill_batch(const struct generation *generation, struct outcome *outcome,
                       struct batch *batch)
{
    for (size_t k = 0; k < batch->n; k++) outcome->replies[batch->indices[k]].running = false;
    batch->n = 0;
    for (size_t i = batch->indices[0]; i < outcome->n_replies; i++) {
        if (outcome->replies[i].done) continue;
        outcome->replies[i].running = true;
        batch->indices[batch->n++] = i;
        if (batch->n == generation->max_running) break;
    }
    outcome->n_running = batch->n;
    outcome->ended = batch->n == 0;
    update_batch(generation, outcome, batch);
}

static bool has_pending(const struct generation *generation, const struct batch *batch)
{
    bough_branch_info info = {0};
    for (size_t k = 0; k < batch->n && !info.n_pending; k++)
        if (batch->branches[k])
            bough_branch_get_info(generation->tree, batch->branches[k], &info, sizeof info);
    return info.n_pending > 0;
}

/* Call between a step's decode and taking its tokens, which ends some branches. */
static void count_cells(const struct generation *generation, const struct batch *batch,
                        struct outcome *outcome)
{
    bough_tree_info info;
    bough_tree_get_info(generation->tree, &info, sizeof info);
    outcome->n_replayed = info.n_replayed;
    if (info.n_parked_bytes > outcome->n_parked_bytes)
        outcome->n_parked_bytes = info.n_parked_bytes;
    if ((size_t)info.n_cells_used <= outcome->n_cells) return;
    outcome->n_cells = (size_t)info.n_cells_used;
    outcome->n_cells_unshared = 0;
    for (size_t i = 0; i <= batch->indices[batch->n - 1]; i++) {
        if (outcome->replies[i].done && !generation->job->save) continue;
        bough_branch_info own;
        bough_branch_get_info(generation->tree, generation->tracks[i].branch, &own, sizeof own);
        if (own.resident) outcome->n_cells_unshared += own.n_tokens - own.n_pending;
    }
}

/* The forced tokens stay pending, and are decoded in the next step's one pass. */
static bough_status jump(struct generation *generation, struct batch *batch,
                         struct outcome *outcome)
{
    size_t n_forced[BOUGH_MAX_SEQUENCES];
    TRY_NOTED(bough_tree_jump_forward(generation->tree, batch->branches, batch->n,
                                      BOUGH_JUMP_NO_DECODE, batch->room, n_forced));
    for (size_t k = 0; k < batch->n; k++) {
        outcome->replies[batch->indices[k]].n_forced += n_forced[k];
        TRY_NOTED(reply_take(generation, outcome, batch->indices[k]));
    }
    update_batch(generation, outcome, batch);
    return BOUGH_OK;
}

/* The flags that take tokens away, to follow the cause of having none. */
static const char *name_bans(const struct job *job)
{
    if (job->biases.n_items) return job->map.path ? "; see --bias and --vocab-map" : "; see --bias";
    return job->map.path ? "; see --vocab-map" : "";
}

/* A branch that could pick has that token pending. With the end tokens banned, having none to pick
 * is how a branch meets the end of its grammar. Otherwise it is a failure. The step told the cause
 * for one branch only, so this one is asked for its own. */
static bough_status close_if_stuck(struct generation *generation, struct outcome *outcome, size_t i)
{
    bough_branch_info info;
    TRY_NOTED(
        bough_branch_get_info(generation->tree, generation->tracks[i].branch, &info, sizeof info));
    if (info.n_pending > 0) return BOUGH_OK;

    char cause[256];
    bough_branch_sample(generation->tree, generation->tracks[i].branch, &(bough_token){0});
    snprintf(cause, sizeof cause, "%s", bough_last_error());
    TRY_NOTED(reply_close(generation, outcome, i));
    if (outcome->replies[i].stopped) return BOUGH_OK;
    snprintf(outcome->error, sizeof outcome->error, "branch %zu has no token to pick: %s%s", i,
             cause, name_bans(generation->job));
    return BOUGH_ENOTOKEN;
}

/* One pass of the model. What the branches gain is read from them afterwards. */
static bough_status advance(struct generation *generation, const struct batch *batch)
{
    if (!generation->drafter) {
        bough_token tokens[BOUGH_MAX_SEQUENCES];
        return bough_tree_generate(generation->tree, batch->branches, batch->n, tokens);
    }
    size_t n_gained[BOUGH_MAX_SEQUENCES];
    return bough_tree_speculate(generation->tree, generation->drafter, batch->branches, batch->n,
                                batch->room, n_gained);
}

/* The cache is full, so fewer run from now on. One that does not fit alone has reached its end. */
static bough_status make_room(struct generation *generation, const struct batch *batch,
                              struct outcome *outcome)
{
    if (batch->n > 1) {
        generation->max_running = batch->n * 3 / 4;
        return BOUGH_OK;
    }
    outcome->n_cramped++;
    return reply_close(generation, outcome, batch->indices[0]);
}

static bough_status decode(struct generation *generation, const struct batch *batch,
                           struct outcome *outcome)
{
    bool decodes = has_pending(generation, batch);
    bough_status status = advance(generation, batch);
    if (status == BOUGH_EFULL) return make_room(generation, batch, outcome);
    bool stuck = status == BOUGH_ENOTOKEN;
    if (!stuck) outcome_note(outcome, status);
    if (status == BOUGH_OK || stuck) {
        outcome->n_steps += decodes;
        count_cells(generation, batch, outcome);
    }
    if (generation->drafter)
        bough_drafter_get_stats(generation->drafter, &outcome->draft, sizeof outcome->draft);

    const size_t *indices = batch->indices;
    for (size_t k = 0; k < batch->n; k++)
        if (!outcome->replies[indices[k]].done)
            TRY_NOTED(reply_take(generation, outcome, indices[k]));
    for (size_t k = 0; stuck && k < batch->n; k++)
        if (!outcome->replies[indices[k]].done)
            TRY_NOTED(close_if_stuck(generation, outcome, indices[k]));
    return stuck ? BOUGH_OK : status;
}

static bough_status reserve(struct generation *generation, struct outcome *outcome)
{
    size_t n_replies = (size_t)generation->job->n_branches;
    generation->batch = calloc(1, sizeof *generation->batch);
    generation->tracks = calloc(n_replies, sizeof *generation->tracks);
    if (generation->batch && generation->tracks)
        outcome->replies = calloc(n_replies, sizeof *outcome->replies);
    if (!outcome->replies) return outcome_no_memory(outcome);
    outcome->n_replies = n_replies;
    return BOUGH_OK;
}

static bough_status open_all(struct generation *generation, struct outcome *outcome)
{
    TRY_NOTED(stems_open_replies(generation, outcome));
    fill_batch(generation, outcome, generation->batch);
    return BOUGH_OK;
}

static bough_status prepare(struct generation *generation, struct outcome *outcome,
                            const bough_branch **branches, size_t *n)
{
    if (generation->job->jump_forward) TRY_NOTED(jump(generation, generation->batch, outcome));
    *branches = generation->batch->branches;
    *n = generation->drafter ? 0 : generation->batch->n; /* guesses go with the pending tokens */
    return BOUGH_OK;
}

static bough_status step(struct generation *generation, struct outcome *outcome)
{
    if (outcome->n_running > 0) TRY_NOTED(decode(generation, generation->batch, outcome));
    fill_batch(generation, outcome, generation->batch);
    return BOUGH_OK;
}

static bough_status close_replies(struct generation *generation, struct outcome *outcome)
{
    for (size_t i = 0; i < outcome->n_replies; i++) {
        if (!generation->tracks[i].branch)
            outcome->replies[i].cut_short = outcome->has_grammar;
        else if (!outcome->replies[i].done)
            TRY_NOTED(reply_close(generation, outcome, i));
    }
    return BOUGH_OK;
}

static bough_status close_all(struct generation *generation, struct outcome *outcome)
{
    bough_status status = close_replies(generation, outcome);
    free(generation->batch);
    free(generation->tracks);
    return status;
}

const struct stepper sample_stepper = {reserve, open_all, prepare, step, close_all};
