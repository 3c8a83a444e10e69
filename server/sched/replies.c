/* What follows a prompt: its choices, token by token, or its search. */
#include "sched/inner.h"

#include <stdlib.h>
#include <string.h>

bough_status task_configure(const struct task *task, bough_branch branch)
{
    const struct task_request *request = &task->request;
    bough_tree *tree = task->scheduler->tree;
    TRY(bough_branch_set_sampling(tree, branch, &request->sampling));
    TRY(bough_branch_set_bias(tree, branch, request->bias, request->n_bias));
    TRY(bough_branch_set_grammar(tree, branch, request->grammar));
    return bough_branch_set_tracker(tree, branch, request->tracker);
}

static void count_tokens(struct task *task, size_t n)
{
    struct scheduler_stats *stats = &task->scheduler->stats;
    if (task->usage.n_generated == 0 && n > 0) {
        double seconds = clock_seconds() - task->submitted_at;
        for (size_t i = 0; i < SCHEDULER_N_BUCKETS; i++)
            stats->first_token_buckets[i] += seconds <= scheduler_bucket_seconds[i];
        stats->n_first_tokens++;
        stats->first_token_seconds += seconds;
    }
    task->usage.n_generated += n;
    stats->n_generated_tokens += n;
}

/* ---- Choices ----------------------------------------------------------------------------- */

/* Sends the event with the text that the choice has settled since its last one. */
static bough_status send_text(struct task *task, struct choice *choice, struct task_event event)
{
    unsigned flags = BOUGH_TEXT_STOP;
    if (event.kind == TASK_FINISH) flags |= BOUGH_TEXT_FINAL;
    if (task->request.spell_control) flags |= BOUGH_TEXT_CONTROL;
    event.choice = (size_t)(choice - task->choices);
    if (task->request.hooks) return task->request.hooks->advance(&event, task->request.user);
    TRY(bough_branch_get_text(task->scheduler->tree, choice->branch, &choice->cursor, flags,
                              &event.text, &event.n_text_bytes));
    return task_send(task, event);
}

bough_status replies_finish(struct task *task, struct choice *choice, bough_finish reason)
{
    TRY(send_text(task, choice, (struct task_event){TASK_FINISH, .finish = reason}));
    choice->finished = true;
    task->n_unfinished--;
    task->scheduler->room_was_freed = true;
    return BOUGH_OK;
}

/* Whether its grammar is complete and allows nothing more. */
static bough_status is_at_end(struct task *task, const struct choice *choice, bool *at_end)
{
    struct scheduler *scheduler = task->scheduler;
    bough_branch_info info;
    TRY(bough_branch_get_info(scheduler->tree, choice->branch, &info, sizeof info));
    *at_end = info.has_grammar && info.complete;
    if (!*at_end) return BOUGH_OK;
    size_t n_vocab = (size_t)scheduler->sizes.n_vocab;
    memset(scheduler->mask, 0, n_vocab * sizeof *scheduler->mask);
    TRY(bough_branch_apply_mask(scheduler->tree, choice->branch, scheduler->mask, n_vocab));
    for (bough_token token = 0; *at_end && token < scheduler->sizes.n_vocab; token++)
        *at_end = scheduler->mask[token] < 0 || bough_token_is_end(scheduler->model, token);
    return BOUGH_OK;
}

/* With the end tokens banned, this is how a choice meets the end of its grammar. */
static bough_status finish_stuck(struct task *task, struct choice *choice)
{
    bool at_end;
    TRY(is_at_end(task, choice, &at_end));
    if (at_end) return replies_finish(task, choice, BOUGH_FINISH_STOP);
    bough_branch_sample(task->scheduler->tree, choice->branch, &(bough_token){0}); /* the cause */
    return BOUGH_ENOTOKEN;
}

static bough_status finish_if_over(struct task *task, struct choice *choice)
{
    bough_boundary boundary;
    TRY(bough_branch_get_boundary(task->scheduler->tree, choice->branch, &boundary,
                                  sizeof boundary));
    if (boundary.stopped) return replies_finish(task, choice, BOUGH_FINISH_STOP);
    if (choice->n_tokens < choice->max_tokens) return BOUGH_OK;
    bool at_end;
    TRY(is_at_end(task, choice, &at_end));
    return replies_finish(task, choice, at_end ? BOUGH_FINISH_STOP : BOUGH_FINISH_LENGTH);
}

/* One choice at a time, so that a failure is known to be its own. It has its logits, so none of
 * this decodes. */
static bough_status pick(struct task *task, struct choice *choice)
{
    bough_tree *tree = task->scheduler->tree;
    bough_choice top[TASK_MAX_TOP];
    struct task_token token = {.top = top};
    if (choice->max_tokens == 0) return replies_finish(task, choice, BOUGH_FINISH_LENGTH);
    if (task->request.n_top > 0)
        TRY(bough_branch_get_top_tokens(tree, choice->branch, BOUGH_TOP_RAW, top,
                                        task->request.n_top, &token.n_top, NULL));
    if (choice->script) token.id = choice->script[choice->n_tokens];
    bough_status status = choice->script ? bough_branch_accept(tree, choice->branch, token.id)
                                         : bough_tree_generate(tree, &choice->branch, 1, &token.id);
    if (status == BOUGH_ENOTOKEN) return finish_stuck(task, choice);
    TRY(status);
    if (bough_token_is_end(task->scheduler->model, token.id)) {
        TRY(bough_branch_rewind(tree, choice->branch, choice->n_before + choice->n_tokens));
        return replies_finish(task, choice, BOUGH_FINISH_STOP);
    }

    bough_metrics metrics;
    TRY(bough_branch_get_metrics(tree, choice->branch, &metrics, sizeof metrics));
    token.logprob = (float)metrics.last_logprob;
    choice->n_tokens++;
    count_tokens(task, !choice->script);
    TRY(send_text(task, choice, (struct task_event){TASK_TOKEN, .token = token}));
    return finish_if_over(task, choice);
}

static bough_status open_choices(struct task *task)
{
    bough_tree *tree = task->scheduler->tree;
    task->choices = calloc(task->request.n_choices, sizeof *task->choices);
    if (!task->choices) return BOUGH_ENOMEM;
    task->n_unfinished = task->request.n_choices;
    for (size_t i = 0; i < task->request.n_choices; i++) {
        struct choice *choice = &task->choices[i];
        choice->cursor.token = choice->n_before = task->prompt.n;
        choice->max_tokens = task->max_tokens;
        TRY(bough_branch_fork(tree, task->stem, BOUGH_FORK_DETACHED, &choice->branch));
        TRY(bough_branch_reseed(tree, choice->branch,
                                bough_seed_derive(task->request.sampling.seed, i)));
        TRY(pick(task, choice));
    }
    return BOUGH_OK;
}

static bough_status advance_choices(struct task *task)
{
    size_t n_left = task->n_seats;
    for (struct choice *choice = task->choices; n_left > 0; choice++) {
        if (choice->finished) continue;
        TRY(pick(task, choice));
        n_left--;
    }
    return BOUGH_OK;
}

/* The cache takes over the branch. To a later request its reply is prompt like any other. */
static bough_status cache_choice(struct task *task, const struct choice *choice)
{
    struct scheduler *scheduler = task->scheduler;
    bough_tree *tree = scheduler->tree;
    bough_branch_info info;
    TRY(bough_branch_get_info(tree, choice->branch, &info, sizeof info));
    TRY(bough_branch_rewind(tree, choice->branch, info.n_tokens - info.n_pending));
    TRY(bough_branch_forget_accepts(tree, choice->branch));
    TRY(bough_branch_set_bias(tree, choice->branch, NULL, 0));
    const bough_token *tokens;
    size_t n_tokens;
    struct units units;
    TRY(bough_branch_get_tokens(tree, choice->branch, task->prompt.n, &tokens, &n_tokens));
    if (!units_extend(task->prompt, task->prompt.n, tokens, n_tokens, &units)) return BOUGH_ENOMEM;
    cache_put(&scheduler->cache, choice->branch, units, clock_seconds());
    return BOUGH_OK;
}

/* ---- A search ---------------------------------------------------------------------------- */

bough_status replies_open_search(struct task *task, bough_branch branch)
{
    bough_search_options options = *task->request.search;
    if (task->request.max_tokens != TASK_NO_LIMIT || options.max_tokens > (int32_t)task->max_tokens)
        options.max_tokens = (int32_t)task->max_tokens;
    task->n_unfinished = 1;
    return bough_search_create(task->scheduler->tree, branch, &options, &task->search);
}

static bough_status send_candidates(struct task *task)
{
    const bough_candidate *const *candidates;
    size_t n;
    TRY(bough_search_get_candidates(task->search, &candidates, &n));
    for (size_t i = 0; i < MIN(n, task->request.n_choices); i++) {
        const bough_candidate *candidate = candidates[i];
        bool stopped = candidate->finish == BOUGH_FINISH_STOP;
        TRY(task_send(task, (struct task_event){
                                TASK_FINISH, i, .text = candidate->text,
                                .n_text_bytes = candidate->n_bytes, .candidate = candidate,
                                .finish = stopped ? BOUGH_FINISH_STOP : BOUGH_FINISH_LENGTH}));
    }
    return BOUGH_OK;
}

/* With fewer seats than branches, a step takes several passes. */
static bough_status advance_search(struct task *task)
{
    if (task_branches(task, &(bough_branch){0}, 1) > 0) return BOUGH_OK;
    TRY(bough_search_step(task->search));
    bough_search_info info;
    TRY(bough_search_get_info(task->search, &info, sizeof info));
    count_tokens(task, info.n_tokens - task->usage.n_generated);
    task->n_unfinished = info.end == BOUGH_SEARCH_RUNNING;
    if (task->request.hooks) return task->request.hooks->searched(task->search, task->request.user);
    return task->n_unfinished > 0 ? BOUGH_OK : send_candidates(task);
}

/* ---- Either ------------------------------------------------------------------------------ */

/* Where cells lie decides the order of attention's sums, and on a quantised model that rounding
 * soon tips a draw. An emptied cache lays them out the same way each time, so a request that asks
 * to be repeatable is, whatever came before it, as long as it runs alone. */
static void lay_out_afresh(const struct task *task)
{
    const struct scheduler *scheduler = task->scheduler;
    const bough_sampling *sampling = &task->request.sampling;
    bool is_alone = scheduler->n_active == 1 && TAILQ_EMPTY(&scheduler->waiting);
    if (is_alone && (sampling->has_seed || sampling->temperature == 0))
        bough_tree_park(scheduler->tree); /* if the cells are too many for that, they stay */
}

static bough_status open_replies(struct task *task)
{
    struct scheduler *scheduler = task->scheduler;
    scheduler->stats.n_prompt_tokens += task->prompt.n;
    scheduler->stats.n_cached_tokens += task->usage.n_cached;
    task_cache_stem(task);
    if (task->request.hooks) return task->request.hooks->read(task->stem, task->request.user);
    task->max_tokens = MIN(task->request.max_tokens, scheduler->n_context - task->prompt.n);
    TRY(task_configure(task, task->stem));
    TRY(bough_branch_reseed(scheduler->tree, task->stem, task->request.sampling.seed));
    TRY(task->request.search ? replies_open_search(task, task->stem) : open_choices(task));
    task_drop_stem(task);
    return BOUGH_OK;
}

static void end_if_over(struct task *task, bough_status status)
{
    if (status != BOUGH_OK || task->n_unfinished == 0) task_end(task, status);
}

void replies_open(struct task *task)
{
    task->is_fresh = true;
    end_if_over(task, open_replies(task));
}

void replies_prepare(struct task *task)
{
    if (task->is_fresh) lay_out_afresh(task);
    task->is_fresh = false;
}

void replies_advance(struct task *task)
{
    end_if_over(task, task->choices ? advance_choices(task) : advance_search(task));
}

/* A choice is not cached as soon as it finishes: replacing an equal entry would free cells, and
 * the other choices would then lie differently from one time to the next. */
void replies_close(struct task *task)
{
    if (task->search) bough_search_stop(task->search);
    for (size_t i = 0; task->choices && !task->request.hooks && i < task->request.n_choices; i++) {
        const struct choice *choice = &task->choices[i];
        bool has_cells = choice->finished && choice->n_tokens > 1;
        if (!has_cells || cache_choice(task, choice) != BOUGH_OK)
            bough_branch_prune(task->scheduler->tree, choice->branch);
    }
    free(task->choices);
    task->choices = NULL;
}
