/* A task, from the side of the thread that submits it. */
#include "sched/inner.h"

#include <math.h>
#include <stdlib.h>

#define REFUSE(error, ...) (scheduler_error_set(error, __VA_ARGS__), false)

void task_request_init(struct task_request *request)
{
    *request = (struct task_request){.n_choices = 1, .max_tokens = TASK_NO_LIMIT};
    bough_sampling_init(&request->sampling, sizeof request->sampling);
}

/* A bad token would fail a pass that others share. Rows have a pass of their own. */
static bool check_segment(const struct scheduler *scheduler, const struct task_request *request,
                          const bough_segment *segment, struct scheduler_error *error)
{
    if (segment->n > 0 && !segment->tokens == !segment->rows)
        return REFUSE(error, BOUGH_EINVAL, "a segment has either tokens or rows");
    if (segment->n > 0 && segment->rows && request->score_prompt)
        return REFUSE(error, BOUGH_EINVAL, "a prompt with a picture cannot be scored");
    for (size_t i = 0; segment->tokens && i < segment->n; i++)
        if (segment->tokens[i] < 0 || segment->tokens[i] >= scheduler->sizes.n_vocab)
            return REFUSE(error, BOUGH_EINVAL, "the prompt has token %d, and the model has 0 to %d",
                          segment->tokens[i], scheduler->sizes.n_vocab - 1);
    return true;
}

static bool check_request(const struct scheduler *scheduler, const struct task_request *request,
                          size_t *n_cells, struct scheduler_error *error)
{
    if (request->n_choices < 1 || request->n_choices > TASK_MAX_CHOICES)
        return REFUSE(error, BOUGH_EINVAL, "%zu choices were asked for, and there can be 1 to %d",
                      request->n_choices, TASK_MAX_CHOICES);
    if (request->n_top > TASK_MAX_TOP)
        return REFUSE(error, BOUGH_EINVAL, "%zu alternatives were asked for, and the most is %d",
                      request->n_top, TASK_MAX_TOP);
    if (request->search && request->max_tokens == 0)
        return REFUSE(error, BOUGH_EINVAL, "a search needs max_tokens of at least 1");
    *n_cells = 0;
    for (size_t i = 0; i < request->n_segments; i++) {
        if (!check_segment(scheduler, request, &request->segments[i], error)) return false;
        *n_cells += request->segments[i].n;
    }
    if (request->hooks && request->n_segments == 0) return true;
    if (*n_cells == 0) return REFUSE(error, BOUGH_EINVAL, "the prompt has no tokens");
    if (*n_cells + (request->max_tokens > 0) <= scheduler->n_context) return true;
    return REFUSE(error, BOUGH_ECONTEXT, "the prompt has %zu tokens, and the context of %zu %s",
                  *n_cells, scheduler->n_context,
                  *n_cells > scheduler->n_context ? "is too short" : "leaves none for a reply");
}

static void destroy(struct task *task)
{
    bough_search_free(task->search); /* it has ended, and so does not touch the tree */
    events_free(&task->shared.events);
    pthread_cond_destroy(&task->shared.changed);
    free(task->lent);
    free(task->prompt.items);
    free(task);
}

static struct task *make_task(struct scheduler *scheduler, const struct task_request *request,
                              size_t n_cells)
{
    struct task *task = malloc(sizeof *task);
    if (!task) return NULL;
    *task = (struct task){scheduler, *request, .submitted_at = clock_seconds(),
                          .shared.queued = true, .usage.n_prompt = n_cells};
    condition_init(&task->shared.changed);
    STAILQ_INIT(&task->shared.events);
    STAILQ_INIT(&task->outbox);
    if (n_cells == 0 ||
        units_make(request->segments, request->n_segments, n_cells, scheduler->salt, &task->prompt))
        return task;
    destroy(task);
    return NULL;
}

enum scheduler_answer scheduler_submit(struct scheduler *scheduler,
                                       const struct task_request *request, struct task **task,
                                       struct scheduler_error *error)
{
    *task = NULL;
    size_t n_cells;
    if (!check_request(scheduler, request, &n_cells, error)) return SCHEDULER_REFUSED;
    struct task *made = make_task(scheduler, request, n_cells);
    if (!made) {
        scheduler_error_set(error, BOUGH_ENOMEM, "out of memory");
        return SCHEDULER_REFUSED;
    }

    pthread_mutex_lock(&scheduler->lock);
    enum scheduler_answer answer = scheduler_let_in(scheduler);
    if (answer == SCHEDULER_OK) TAILQ_INSERT_TAIL(&scheduler->shared.arrivals, made, in_all);
    pthread_mutex_unlock(&scheduler->lock);

    if (answer == SCHEDULER_BUSY)
        scheduler_error_set(error, BOUGH_ELIMIT, "the queue is full, with %zu waiting",
                            scheduler->options.max_queue);
    if (answer == SCHEDULER_OK)
        *task = made;
    else
        destroy(made);
    return answer;
}

bool task_next(struct task *task, int timeout_ms, struct task_event *event)
{
    struct scheduler *scheduler = task->scheduler;
    double deadline = clock_seconds() + timeout_ms * 1e-3;
    free(task->lent);

    pthread_mutex_lock(&scheduler->lock);
    while (task->shared.n_events == 0 && !task->shared.released &&
           condition_wait(scheduler, &task->shared.changed, deadline)) {
    }
    task->lent = STAILQ_FIRST(&task->shared.events);
    if (task->lent) {
        STAILQ_REMOVE_HEAD(&task->shared.events, link);
        /* That is where a paused task goes on. */
        if (--task->shared.n_events == scheduler->options.max_backlog / 2)
            scheduler_wake(scheduler);
    }
    bool has_event = task->lent || task->shared.released;
    pthread_mutex_unlock(&scheduler->lock);

    if (has_event) *event = task->lent ? task->lent->shown : task->last;
    return has_event;
}

void task_cancel(struct task *task)
{
    pthread_mutex_lock(&task->scheduler->lock);
    task->shared.cancelled = true;
    if (!task->shared.released) scheduler_wake(task->scheduler);
    pthread_mutex_unlock(&task->scheduler->lock);
}

void task_free(struct task *task)
{
    if (!task) return;
    task_cancel(task);
    pthread_mutex_lock(&task->scheduler->lock);
    while (!task->shared.released) condition_wait(task->scheduler, &task->shared.changed, INFINITY);
    pthread_mutex_unlock(&task->scheduler->lock);
    destroy(task);
}
