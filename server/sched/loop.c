/* The scheduler's thread. Each round takes the news of the other threads, admits tasks, runs one
 * pass and hands its events over. */
#include "sched/inner.h"

void task_end(struct task *task, bough_status status)
{
    struct scheduler *scheduler = task->scheduler;
    task->last = (struct task_event){TASK_DONE, .text = "", .usage = task->usage};
    if (status != BOUGH_OK) {
        /* These two are also returned here, and then the library has not heard of them. */
        bool is_ours = status == BOUGH_ENOMEM || status == BOUGH_EABORTED;
        scheduler_error_set(&task->error, status, "%s",
                            is_ours ? bough_status_message(status) : bough_last_error());
        task->last.kind = TASK_FAILED;
        task->last.error = &task->error;
    }
    if (status == BOUGH_OK)
        scheduler->stats.n_done++;
    else if (task->cancelled)
        scheduler->stats.n_cancelled++;
    else
        scheduler->stats.n_failed++;

    replies_close(task);
    task_move(task, PLACE_ENDED, false);
    task_drop_stem(task);
    if (task->request.hooks)
        task->request.hooks->end(&task->usage, status != BOUGH_OK, task->request.user);
}

/* ---- Out to the other threads ------------------------------------------------------------ */

/* Waking a reader takes a core from the model, whose other threads then wait too. So it is woken at
 * once for its first event, and then for several at a time. */
static void wake_reader(struct task *task, double now)
{
    const double least_seconds = 0.05;
    bool is_due = !task->request.is_patient && now >= task->next_wake_at;
    bool are_many = task->shared.n_events > task->scheduler->options.max_backlog / 2;
    if (task->place != PLACE_ENDED && !are_many && !(is_due && task->shared.n_events > 0)) return;
    task->next_wake_at = now + least_seconds;
    pthread_cond_signal(&task->shared.changed);
}

static void hand_over(struct task *task, double now)
{
    struct scheduler *scheduler = task->scheduler;
    bool ended = task->place == PLACE_ENDED;
    if (task->shared.queued && (task->was_admitted || ended)) {
        task->shared.queued = false;
        scheduler->shared.n_queued--;
    }
    STAILQ_CONCAT(&task->shared.events, &task->outbox);
    task->shared.n_events += task->n_outbox;
    task->n_outbox = 0;
    wake_reader(task, now);
    if (!ended) return;
    TAILQ_REMOVE(&scheduler->all, task, in_all);
    task->shared.released = true;
}

/* Counters and events change together, so whoever has a task's last event finds it counted. */
static void publish(struct scheduler *scheduler)
{
    struct scheduler_stats *stats = &scheduler->stats;
    const struct keeper *keeper = &scheduler->keeper;
    size_t n_kept = 0;
    if (keeper->tend)
        scheduler->tend_at = clock_seconds() + keeper->tend(scheduler->tree, &n_kept, keeper->user);
    bough_tree_get_info(scheduler->tree, &stats->tree, sizeof stats->tree);
    stats->n_cache_entries = scheduler->cache.n_entries;
    stats->n_cache_tokens = scheduler->cache.n_tokens;
    stats->n_task_branches = stats->tree.n_branches - stats->n_cache_entries - n_kept;
    stats->n_running = stats->n_paused = 0;
    double now = clock_seconds();

    pthread_mutex_lock(&scheduler->lock);
    for (struct task *task = TAILQ_FIRST(&scheduler->all), *next; task; task = next) {
        next = TAILQ_NEXT(task, in_all);
        stats->n_running += task->was_admitted && task->place != PLACE_ENDED;
        stats->n_paused += task->place == PLACE_PAUSED;
        hand_over(task, now);
    }
    scheduler->shared.stats = *stats;
    pthread_mutex_unlock(&scheduler->lock);
}

/* ---- In from them ------------------------------------------------------------------------ */

static bool has_work(const struct scheduler *scheduler)
{
    return scheduler->n_active > 0 || !TAILQ_EMPTY(&scheduler->waiting) ||
           scheduler->cache.changed || scheduler->shared.has_news ||
           !STAILQ_EMPTY(&scheduler->shared.calls);
}

/* Sleeps while there is nothing to do. False when it is time to stop. */
static bool take_news(struct scheduler *scheduler)
{
    double expiry = MIN(cache_next_expiry(&scheduler->cache), scheduler->tend_at);
    pthread_mutex_lock(&scheduler->lock);
    while (!has_work(scheduler) && condition_wait(scheduler, &scheduler->shared.news, expiry)) {
    }
    scheduler->shared.has_news = false;
    TAILQ_CONCAT(&scheduler->all, &scheduler->shared.arrivals, in_all);
    struct task *task;
    TAILQ_FOREACH (task, &scheduler->all, in_all) {
        task->cancelled = task->shared.cancelled;
        task->n_unread = task->shared.n_events;
    }
    bool goes_on = !scheduler->shared.stopping;
    pthread_mutex_unlock(&scheduler->lock);
    return goes_on;
}

static void follow_news(struct task *task)
{
    size_t max_backlog = task->scheduler->options.max_backlog;
    if (task->place == PLACE_ENDED) return; /* by a call */
    const struct task_request *request = &task->request;
    if (!task->cancelled && request->should_abort)
        task->cancelled = request->should_abort(request->abort_user);
    if (task->cancelled) {
        task_end(task, BOUGH_EABORTED);
    } else if (task->place == PLACE_NEW) {
        bough_status status = task_check(task);
        bool is_idle =
            task->choices && task->n_unfinished == 0; /* its hook found nothing to grow */
        if (status == BOUGH_OK && !is_idle)
            task_move(task, PLACE_WAITING, false);
        else
            task_end(task, status);
    } else if (task->place == PLACE_PAUSED) {
        if (task->n_unread <= max_backlog / 2) task_move(task, PLACE_WAITING, true);
    } else if (task->n_unread >= max_backlog) {
        task_move(task, PLACE_PAUSED, false);
    }
}

/* Says whether there was one. */
static bool run_call(struct scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->lock);
    struct call *call = STAILQ_FIRST(&scheduler->shared.calls);
    if (call) {
        STAILQ_REMOVE_HEAD(&scheduler->shared.calls, link);
        scheduler->shared.n_queued--;
    }
    pthread_mutex_unlock(&scheduler->lock);
    if (!call) return false;

    call->function(scheduler->tree, call->user);

    pthread_mutex_lock(&scheduler->lock);
    call->over = true;
    scheduler->shared.has_news = true; /* for one more round, which counts what the call did */
    pthread_cond_broadcast(&scheduler->shared.retired);
    pthread_mutex_unlock(&scheduler->lock);
    return true;
}

/* Short calls go together, or each would wait for a pass of its own. The tasks then get as long as
 * they took before the next. */
static void run_calls(struct scheduler *scheduler)
{
    const double most_seconds = 0.002;
    double start = clock_seconds(), end = start;
    if (scheduler->n_active > 0 && start < scheduler->next_call_at) return;
    while (end - start < most_seconds && run_call(scheduler)) end = clock_seconds();
    scheduler->next_call_at = end + (end - start);
}

void *loop_run(void *user)
{
    struct scheduler *scheduler = user;
    while (take_news(scheduler)) {
        struct task *task;
        TAILQ_FOREACH (task, &scheduler->all, in_all) follow_news(task);
        admit_tasks(scheduler);
        /* Only now, so that those who waited for a prompt find it whatever the cache's limits. */
        cache_trim(&scheduler->cache, clock_seconds());
        publish(scheduler); /* a cached prompt has its first tokens already */
        if (scheduler->n_active > 0) {
            seats_assign(scheduler);
            pass_run(scheduler);
            publish(scheduler);
        }
        run_calls(scheduler);
    }
    return NULL;
}
