/* One pass of the model: a token for each reply that has a seat, and a chunk of the prompts. */
#include "sched/inner.h"

#include <string.h>

/* ---- How much of each prompt ------------------------------------------------------------- */

/* The rest of the segment that it has to read next. */
static bough_segment next_piece(const struct task *task)
{
    const bough_segment *segment = task->request.segments;
    size_t offset = task->n_read;
    while (offset >= segment->n) offset -= segment++->n;
    bough_segment piece = *segment;
    if (piece.tokens) piece.tokens += offset;
    piece.n -= offset;
    return piece;
}

/* A run ends where a follower's prompt parts from it. The follower then starts in the very next
 * pass, and on a recurrent model from a state that needs no replay. */
static size_t readable_length(const struct task *task)
{
    size_t n = next_piece(task).n;
    const struct task *follower;
    TAILQ_FOREACH (follower, &task->scheduler->waiting, in_place)
        if (follower->leader == task && follower->n_led > task->n_read)
            n = MIN(n, follower->n_led - task->n_read);
    return n;
}

/* Returns what is left of the budget. A block of rows is read whole, whatever that is. */
static size_t grant(struct task *task, size_t n_budget)
{
    size_t n = readable_length(task) - task->n_to_read;
    if (!next_piece(task).rows) n = MIN(n, n_budget);
    task->n_to_read += n;
    return n_budget - MIN(n, n_budget);
}

static struct task *shortest_without_grant(struct scheduler *scheduler, const struct task *oldest)
{
    struct task *task, *shortest = NULL;
    TAILQ_FOREACH (task, &scheduler->active, in_place) {
        if (!task_is_reading(task) || task == oldest || task->n_to_read > 0) continue;
        if (!shortest || task->prompt.n - task->n_read < shortest->prompt.n - shortest->n_read)
            shortest = task;
    }
    return shortest;
}

/* Half goes to the oldest prompt, so that it ends whatever comes after it, and half to those that
 * have least left, so that a short one does not wait for a long one. */
static void share_budget(struct scheduler *scheduler)
{
    struct task *task, *oldest = NULL;
    size_t n_seats = 0;
    bool has_replies = false;
    TAILQ_FOREACH (task, &scheduler->active, in_place) {
        task->n_to_read = 0;
        if (task_is_reading(task)) {
            if (!oldest) oldest = task;
        } else {
            has_replies = true;
            n_seats += task->n_seats;
        }
    }
    if (!oldest) return;
    size_t n_batch = (size_t)scheduler->sizes.n_microbatch;
    size_t n_budget = n_batch > n_seats ? n_batch - n_seats : 1;
    if (has_replies) n_budget = MIN(n_budget, scheduler->options.prefill_chunk);

    n_budget = n_budget / 2 + grant(oldest, n_budget - n_budget / 2);
    while (n_budget > 0 && (task = shortest_without_grant(scheduler, oldest)))
        n_budget = grant(task, n_budget);
    grant(oldest, n_budget);
}

/* ---- The shared pass --------------------------------------------------------------------- */

struct runs {
    bough_run items[BOUGH_MAX_SEQUENCES];
    size_t n;
    size_t n_pending; /* of scheduler->pending that are in use */
};

static bool reads_alone(const struct task *task)
{
    return task->request.score_prompt || next_piece(task).rows;
}

static unsigned reading_flags(const struct task *task)
{
    return task->n_read + task->n_to_read < task->prompt.n ? BOUGH_DECODE_NO_LOGITS : 0;
}

static bough_status add_pending(struct scheduler *scheduler, struct runs *runs, bough_branch branch)
{
    bough_branch_info info;
    const bough_token *tokens;
    size_t n;
    TRY(bough_branch_get_info(scheduler->tree, branch, &info, sizeof info));
    TRY(bough_branch_get_tokens(scheduler->tree, branch, info.n_tokens - info.n_pending, &tokens,
                                &n));
    n = MIN(n, (size_t)scheduler->sizes.n_cells - runs->n_pending);
    bough_token *copy = memcpy(scheduler->pending + runs->n_pending, tokens, n * sizeof *tokens);
    runs->n_pending += n;
    runs->items[runs->n++] = (bough_run){.branch = branch, .tokens = copy, .n_tokens = n};
    return BOUGH_OK;
}

static bough_status add_runs(struct task *task, struct runs *runs)
{
    if (task_is_reading(task)) {
        if (task->n_to_read > 0 && !reads_alone(task))
            runs->items[runs->n++] = (bough_run){.branch = task->stem,
                                                 .tokens = next_piece(task).tokens,
                                                 .n_tokens = task->n_to_read,
                                                 .flags = reading_flags(task)};
        return BOUGH_OK;
    }
    bough_branch branches[BOUGH_MAX_SEQUENCES];
    size_t n = task_branches(task, branches, task->n_seats);
    for (size_t i = 0; i < n; i++) TRY(add_pending(task->scheduler, runs, branches[i]));
    return BOUGH_OK;
}

/* The runs of one task, or with NULL of all that are active. */
static bough_status decode(struct scheduler *scheduler, const struct task *only)
{
    struct runs runs;
    runs.n = runs.n_pending = 0;
    struct task *task;
    TAILQ_FOREACH (task, &scheduler->active, in_place)
        if (!only || task == only) TRY(add_runs(task, &runs));
    return bough_tree_decode(scheduler->tree, runs.items, runs.n);
}

/* ---- Pieces with a pass of their own ----------------------------------------------------- */

static bough_status score_piece(struct task *task, const bough_token *tokens)
{
    struct scheduler *scheduler = task->scheduler;
    size_t n_top = task->request.n_top;
    TRY(bough_branch_score(scheduler->tree, task->stem, tokens, task->n_to_read,
                           scheduler->prompt_logprobs, scheduler->prompt_top, n_top));
    for (size_t i = 0; i < task->n_to_read; i++) {
        struct task_token token = {tokens[i], .logprob = scheduler->prompt_logprobs[i],
                                   .top = scheduler->prompt_top + i * n_top};
        while (token.n_top < n_top && token.top[token.n_top].token != BOUGH_NO_TOKEN) token.n_top++;
        TRY(task_send(task, (struct task_event){TASK_PROMPT, .token = token}));
    }
    return BOUGH_OK;
}

static bough_status finish_reading(struct task *task)
{
    if (task->n_to_read == 0) return BOUGH_OK;
    bough_segment piece = next_piece(task);
    if (piece.rows)
        TRY(bough_branch_place(task->scheduler->tree, task->stem, &piece, 1, reading_flags(task),
                               NULL, 0));
    else if (task->request.score_prompt)
        TRY(score_piece(task, piece.tokens));
    task->n_read += task->n_to_read;
    return BOUGH_OK;
}

/* ---- The whole --------------------------------------------------------------------------- */

void pass_run(struct scheduler *scheduler)
{
    struct task *task, *next;
    TAILQ_FOREACH (task, &scheduler->active, in_place) replies_prepare(task);
    share_budget(scheduler);
    scheduler->stats.n_passes++;
    /* A failed decode changes no branch, so each task can try alone, and only the cause fails. */
    bool failed = decode(scheduler, NULL) != BOUGH_OK;
    for (task = TAILQ_FIRST(&scheduler->active); task; task = next) {
        next = TAILQ_NEXT(task, in_place);
        bough_status status = failed ? decode(scheduler, task) : BOUGH_OK;
        if (status == BOUGH_OK && task_is_reading(task)) status = finish_reading(task);
        if (status != BOUGH_OK)
            task_end(task, status);
        else if (!task_is_reading(task))
            replies_advance(task);
        else if (task->n_read == task->prompt.n)
            replies_open(task);
    }
}
