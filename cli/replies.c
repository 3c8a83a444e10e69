/* Collects the branches' tokens and text into the outcome, and ends the branches. */
#include "generation.h"
#include "tokens.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_UTF8_BYTES = 4 };

/* Gives a buffer of at least `n_bytes`; or NULL, and then the old one stays. */
static void *grow(void *buffer, size_t *capacity, size_t n_bytes)
{
    if (n_bytes <= *capacity) return buffer;
    void *grown = realloc(buffer, 2 * n_bytes);
    if (grown) *capacity = 2 * n_bytes;
    return grown;
}

/* Appends branch i's new text, less its last `n_dropped` bytes. */
static bough_status take_text(struct generation *generation, struct outcome *outcome, size_t i,
                              unsigned flags, size_t n_dropped)
{
    struct track *track = &generation->tracks[i];
    const char *text;
    size_t n_bytes;
    TRY_NOTED(bough_branch_get_text(generation->tree, track->branch, &track->cursor,
                                    flags | BOUGH_TEXT_STOP, &text, &n_bytes));
    if (n_bytes <= n_dropped) return BOUGH_OK;
    n_bytes -= n_dropped;

    struct reply *reply = &outcome->replies[i];
    char *grown = grow(reply->text, &reply->text_capacity, reply->n_bytes + n_bytes);
    if (!grown) return outcome_no_memory(outcome);
    reply->text = grown;
    memcpy(reply->text + reply->n_bytes, text, n_bytes);
    reply->n_bytes += n_bytes;
    return BOUGH_OK;
}

/* A branch that is done gives its cells to the others: at once, or if it is to be saved, by being
 * parked when they need them. */
static bough_status retire(struct generation *generation, struct outcome *outcome, size_t i)
{
    struct reply *reply = &outcome->replies[i];
    outcome->n_running -= reply->running;
    outcome->n_done++;
    reply->running = false;
    reply->done = true;
    if (generation->job->save) return BOUGH_OK;
    return outcome_note(outcome,
                        bough_branch_prune(generation->tree, generation->tracks[i].branch));
}

/* The end token, at `index` in the branch, has a text unless it is a control token. That is cut
 * off. */
static bough_status take_end(struct generation *generation, struct outcome *outcome, size_t i,
                             size_t index)
{
    const char *text;
    size_t n_bytes;
    TRY_NOTED(bough_branch_get_text(generation->tree, generation->tracks[i].branch,
                                    &(bough_text_cursor){index, 0}, BOUGH_TEXT_FINAL, &text,
                                    &n_bytes));
    TRY_NOTED(take_text(generation, outcome, i, BOUGH_TEXT_FINAL, n_bytes));
    outcome->replies[i].stopped = true;
    return retire(generation, outcome, i);
}

bough_status reply_close(struct generation *generation, struct outcome *outcome, size_t i)
{
    bough_branch branch = generation->tracks[i].branch;
    if (outcome->replies[i].n_tokens)
        TRY_NOTED(take_text(generation, outcome, i, BOUGH_TEXT_FINAL, 0));
    bough_branch_info info;
    TRY_NOTED(bough_branch_get_info(generation->tree, branch, &info, sizeof info));
    outcome->replies[i].cut_short = !info.complete;
    bool *stopped = &outcome->replies[i].stopped;
    *stopped = generation_has_stop(generation, branch);
    if (!*stopped) TRY_NOTED(bough_branch_must_end(generation->tree, branch, stopped));
    return retire(generation, outcome, i);
}

bough_status reply_open(struct generation *generation, struct outcome *outcome, size_t i,
                        bough_branch branch)
{
    bough_branch_info info;
    TRY_NOTED(bough_branch_get_info(generation->tree, branch, &info, sizeof info));
    bough_metrics metrics;
    TRY_NOTED(bough_branch_get_metrics(generation->tree, branch, &metrics, sizeof metrics));
    struct track *track = &generation->tracks[i];
    *track = (struct track){branch, info.n_tokens, .logprob_before = metrics.logprob};
    track->max_tokens = generation_room(generation, (size_t)info.position + info.n_pending);

    /* A saved leaf can end inside a character, and the reply then starts with all of that. */
    track->cursor.token = info.n_tokens > MAX_UTF8_BYTES ? info.n_tokens - MAX_UTF8_BYTES : 0;
    TRY_NOTED(bough_branch_get_text(generation->tree, branch, &track->cursor, 0, &(const char *){0},
                                    &(size_t){0}));

    bool has_ended = info.n_pending && has_end_token(generation->tree, branch);
    outcome->replies[i].stopped = has_ended;
    if (has_ended) return retire(generation, outcome, i);
    if (track->max_tokens && !generation_has_stop(generation, branch)) return BOUGH_OK;
    return reply_close(generation, outcome, i);
}

bough_status reply_take(struct generation *generation, struct outcome *outcome, size_t i)
{
    struct reply *reply = &outcome->replies[i];
    struct track *track = &generation->tracks[i];
    bough_metrics metrics;
    TRY_NOTED(bough_branch_get_metrics(generation->tree, track->branch, &metrics, sizeof metrics));
    const bough_token *tokens;
    size_t first = track->first_token + reply->n_tokens, n_tokens;
    TRY_NOTED(bough_branch_get_tokens(generation->tree, track->branch, first, &tokens, &n_tokens));
    if (n_tokens == 0) return BOUGH_OK;
    bough_token *grown =
        grow(reply->tokens, &track->n_token_bytes, (reply->n_tokens + n_tokens) * sizeof *tokens);
    if (!grown) return outcome_no_memory(outcome);
    reply->tokens = grown;
    outcome->n_generated += n_tokens;

    bool ends = bough_token_is_end(generation->assets->model, tokens[n_tokens - 1]);
    n_tokens -= ends;
    memcpy(reply->tokens + reply->n_tokens, tokens, n_tokens * sizeof *tokens);
    reply->n_tokens += n_tokens;
    if (n_tokens > 0)
        reply->logprob =
            metrics.logprob - track->logprob_before - (ends ? metrics.last_logprob : 0);

    if (ends) return take_end(generation, outcome, i, first + n_tokens);
    if (reply->n_tokens == track->max_tokens || generation_has_stop(generation, track->branch))
        return reply_close(generation, outcome, i);
    return take_text(generation, outcome, i, 0, 0);
}
