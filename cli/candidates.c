/* Leaves the replies to the library's search, and takes its candidates when it has ended. */
#include "generation.h"
#include "program.h"
#include "replacement.h"
#include "tokens.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bough_status reserve(struct generation *generation, struct outcome *outcome)
{
    (void)generation;
    outcome->search.end = BOUGH_SEARCH_CANCELLED; /* unless it gets to start */
    outcome->replies = calloc(1, sizeof *outcome->replies);
    return outcome->replies ? BOUGH_OK : outcome_no_memory(outcome);
}

static void take_info(const struct generation *generation, struct outcome *outcome)
{
    bough_search_info *info = &outcome->search;
    bough_search_get_info(generation->search, info, sizeof *info);
    outcome->ended = info->end != BOUGH_SEARCH_RUNNING;
    outcome->n_running = info->n_running;
    outcome->n_generated = info->n_tokens;
    outcome->n_steps = info->n_steps;
    /* Only samples are sure not to be replaced. */
    if (generation->job->search.options.method <= BOUGH_SEARCH_VOTE)
        outcome->n_done = info->n_candidates + info->n_pruned;
}

static bough_status open_search(struct generation *generation, struct outcome *outcome)
{
    const struct job *job = generation->job;
    bough_branch stem = *generation->stems;
    bool has_end = !job_has_prompt(job) && has_end_token(generation->tree, stem);
    if (has_end || generation_has_stop(generation, stem)) {
        snprintf(outcome->error, sizeof outcome->error,
                 "the leaf of %.300s has ended; a PROMPT adds a turn", job->load);
        return BOUGH_EINVAL;
    }

    bough_search_options options = job->search.options;
    options.max_tokens = (int32_t)generation->max_tokens;
    options.answer = generation->assets->answer;
    if (job->verify.command) {
        generation->verifier.tally = &outcome->verified;
        generation->verifier.deadline_ms = elapsed_ms() + 1e3 * options.budget_seconds;
        options.scorer = verify_candidates;
        options.scorer_user = &generation->verifier;
    }
    TRY_NOTED(bough_search_create(generation->tree, stem, &options, &generation->search));
    take_info(generation, outcome);
    return BOUGH_OK;
}

static bough_status prepare(struct generation *generation, struct outcome *outcome,
                            const bough_branch **branches, size_t *n)
{
    return outcome_note(outcome, bough_search_get_branches(generation->search, branches, n));
}

/* After Ctrl-C the verifier has skipped candidates, so the step does not count as a whole one. */
static bough_status step(struct generation *generation, struct outcome *outcome)
{
    bough_status status = bough_search_step(generation->search);
    snprintf(outcome->error, sizeof outcome->error, "%s", outcome->verified.error);
    outcome_note(outcome, status);
    take_info(generation, outcome);
    return status == BOUGH_OK && interrupted(NULL) ? BOUGH_EABORTED : status;
}

static void *copy_of(const void *bytes, size_t n_bytes)
{
    void *copy = malloc(n_bytes + 1);
    return copy && n_bytes ? memcpy(copy, bytes, n_bytes) : copy;
}

static bough_status take_candidates(struct generation *generation, struct outcome *outcome)
{
    const bough_candidate *const *candidates;
    size_t n;
    TRY_NOTED(bough_search_get_candidates(generation->search, &candidates, &n));
    struct reply *replies = calloc(n + 1, sizeof *replies);
    if (!replies) return outcome_no_memory(outcome);
    free(outcome->replies);
    outcome->replies = replies;
    for (size_t i = 0; i < n; i++) {
        const bough_candidate *candidate = candidates[i];
        replies[outcome->n_replies++] = (struct reply){
            .text = copy_of(candidate->text, candidate->n_bytes),
            .tokens = copy_of(candidate->tokens, candidate->n_tokens * sizeof(bough_token)),
            .logprob = candidate->logprob,
            .done = true,
            .stopped = candidate->finish == BOUGH_FINISH_STOP,
            .cut_short = !candidate->complete,
            .failed = !candidate->passed,
            .unfinished = candidate->finish == BOUGH_FINISH_NONE,
            .n_samples = candidate->n_samples,
            .score = candidate->score,
            .weight = candidate->weight};
        if (!replies[i].text || !replies[i].tokens) return outcome_no_memory(outcome);
        replies[i].n_bytes = candidate->n_bytes;
        replies[i].n_tokens = candidate->n_tokens;
    }
    return BOUGH_OK;
}

static void write_tree(const struct generation *generation, struct outcome *outcome)
{
    const char *path = generation->tree_path, *extension = strrchr(path, '.');
    bool is_dot =
        extension && (strcasecmp(extension, ".dot") == 0 || strcasecmp(extension, ".gv") == 0);
    char *text = NULL;
    size_t n_bytes;
    if (bough_search_write_tree(generation->search, is_dot ? BOUGH_SEARCH_DOT : BOUGH_SEARCH_JSON,
                                &text, &n_bytes) != BOUGH_OK)
        snprintf(outcome->tree_error, sizeof outcome->tree_error, "%s", bough_last_error());
    else if (!file_replace(path, text, n_bytes))
        snprintf(outcome->tree_error, sizeof outcome->tree_error, "cannot write %.300s: %s", path,
                 strerror(errno));
    bough_free(text);
}

static bough_status close_search(struct generation *generation, struct outcome *outcome)
{
    if (!generation->search) return BOUGH_OK;
    bough_search_stop(generation->search);
    take_info(generation, outcome);
    if (interrupted(NULL)) outcome->search.end = BOUGH_SEARCH_CANCELLED;
    bough_status status = take_candidates(generation, outcome);
    if (generation->tree_path) write_tree(generation, outcome);
    bough_search_free(generation->search);
    return status;
}

const struct stepper search_stepper = {reserve, open_search, prepare, step, close_search};
