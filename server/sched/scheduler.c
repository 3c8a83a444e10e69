/* Starting and stopping the scheduler, and what other threads ask of it as a whole. */
#include "sched/inner.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define DEFAULT_PARKED_BYTES ((size_t)1 << 30)
enum { CACHED_TOKENS_PER_CELL = 8 };

const double scheduler_bucket_seconds[SCHEDULER_N_BUCKETS] = {0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
                                                              1,    2.5,   5,    10,  30,   120};

void condition_init(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool condition_wait(struct scheduler *scheduler, pthread_cond_t *condition, double deadline)
{
    if (deadline >= INT32_MAX) return pthread_cond_wait(condition, &scheduler->lock) == 0;
    if (deadline <= clock_seconds()) return false;
    const struct timespec until = {(time_t)deadline, (long)((deadline - floor(deadline)) * 1e9)};
    return pthread_cond_timedwait(condition, &scheduler->lock, &until) != ETIMEDOUT;
}

void scheduler_error_set(struct scheduler_error *error, bough_status status, const char *format,
                         ...)
{
    error->status = status;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

void scheduler_wake(struct scheduler *scheduler)
{
    scheduler->shared.has_news = true;
    pthread_cond_signal(&scheduler->shared.news);
}

enum scheduler_answer scheduler_let_in(struct scheduler *scheduler)
{
    if (scheduler->shared.n_queued >= scheduler->options.max_queue) return SCHEDULER_BUSY;
    scheduler->shared.n_queued++;
    scheduler_wake(scheduler);
    return SCHEDULER_OK;
}

/* ---- Starting ---------------------------------------------------------------------------- */

void scheduler_options_init(struct scheduler_options *options)
{
    *options = (struct scheduler_options){.max_queue = 256,
                                          .prefill_chunk = 64,
                                          .turn_passes = 512,
                                          .cache_seconds = 600,
                                          .max_backlog = 1024};
    bough_tree_options_init(&options->tree, sizeof options->tree);
}

static const char *find_bad_option(const struct scheduler_options *options)
{
    if (options->max_queue == 0) return "max_queue has to be at least 1";
    if (options->prefill_chunk == 0) return "prefill_chunk has to be at least 1";
    if (options->turn_passes == 0) return "turn_passes has to be at least 1";
    if (options->max_backlog == 0) return "max_backlog has to be at least 1";
    if (!(options->cache_seconds >= 0)) return "cache_seconds cannot be negative";
    if (options->tree.keep_cells) return "keep_cells would stop the cache from giving way";
    return NULL;
}

/* The seed of a root that was given none is the library's own fresh random number. */
static bough_status draw_salt(bough_tree *tree, uint64_t *salt)
{
    bough_branch root;
    bough_sampling sampling;
    TRY(bough_branch_create(tree, NULL, &root));
    TRY(bough_branch_get_sampling(tree, root, &sampling, sizeof sampling));
    *salt = sampling.seed;
    return bough_branch_prune(tree, root);
}

static bough_status make_tree(struct scheduler *scheduler)
{
    struct scheduler_options *options = &scheduler->options;
    if (!options->tree.max_parked_bytes) options->tree.max_parked_bytes = DEFAULT_PARKED_BYTES;
    bough_model_info model;
    TRY(bough_model_get_info(scheduler->model, &model, sizeof model));
    TRY(bough_tree_create(scheduler->model, &options->tree, &scheduler->tree));
    TRY(bough_tree_get_info(scheduler->tree, &scheduler->sizes, sizeof scheduler->sizes));
    size_t n_cells = (size_t)scheduler->sizes.n_cells;
    scheduler->n_context = MIN((size_t)model.n_context, n_cells);
    scheduler->shared.stats.tree = scheduler->sizes;

    struct cache *cache = &scheduler->cache;
    cache->tree = scheduler->tree;
    cache->max_seconds = options->cache_seconds;
    cache->max_tokens =
        options->max_cached_tokens ? options->max_cached_tokens : CACHED_TOKENS_PER_CELL * n_cells;
    /* At the full limit the tree would drop cells, a waiting task's too, to decode them again. */
    cache->max_parked_bytes = options->tree.max_parked_bytes / 4 * 3;
    return draw_salt(scheduler->tree, &scheduler->salt);
}

static bool make_buffers(struct scheduler *scheduler)
{
    const bough_tree_info *sizes = &scheduler->sizes;
    scheduler->mask = calloc((size_t)sizes->n_vocab, sizeof *scheduler->mask);
    scheduler->pending = calloc((size_t)sizes->n_cells, sizeof *scheduler->pending);
    scheduler->prompt_logprobs = calloc((size_t)sizes->n_batch, sizeof *scheduler->prompt_logprobs);
    scheduler->prompt_top =
        calloc((size_t)sizes->n_batch * TASK_MAX_TOP, sizeof *scheduler->prompt_top);
    return scheduler->mask && scheduler->pending && scheduler->prompt_logprobs &&
           scheduler->prompt_top;
}

/* The engine's threads inherit its mask, so signals reach the program's own threads alone. */
static int start_thread(struct scheduler *scheduler)
{
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    int failure = pthread_create(&scheduler->thread, NULL, loop_run, scheduler);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    return failure;
}

static bool start(struct scheduler *scheduler, struct scheduler_error *error)
{
    bough_status status = make_tree(scheduler);
    if (status != BOUGH_OK) {
        scheduler_error_set(error, status, "%s", bough_last_error());
        return false;
    }
    int failure = make_buffers(scheduler) ? start_thread(scheduler) : ENOMEM;
    if (failure)
        scheduler_error_set(error, BOUGH_ENOMEM, "the scheduler cannot start: %s",
                            strerror(failure));
    return !failure;
}

static void release(struct scheduler *scheduler)
{
    if (scheduler->keeper.release) scheduler->keeper.release(scheduler->keeper.user);
    cache_clear(&scheduler->cache);
    bough_tree_free(scheduler->tree);
    free(scheduler->mask);
    free(scheduler->pending);
    free(scheduler->prompt_logprobs);
    free(scheduler->prompt_top);
    pthread_cond_destroy(&scheduler->shared.news);
    pthread_cond_destroy(&scheduler->shared.retired);
    pthread_mutex_destroy(&scheduler->lock);
    free(scheduler);
}

struct scheduler *scheduler_create(bough_model *model, const struct scheduler_options *options,
                                   struct scheduler_error *error)
{
    const char *fault = find_bad_option(options);
    struct scheduler *scheduler = fault ? NULL : calloc(1, sizeof *scheduler);
    if (!scheduler) {
        scheduler_error_set(error, fault ? BOUGH_EINVAL : BOUGH_ENOMEM, "%s",
                            fault ? fault : "out of memory");
        return NULL;
    }
    scheduler->options = *options;
    scheduler->model = model;
    scheduler->tend_at = INFINITY;
    pthread_mutex_init(&scheduler->lock, NULL);
    condition_init(&scheduler->shared.news);
    condition_init(&scheduler->shared.retired);
    TAILQ_INIT(&scheduler->shared.arrivals);
    STAILQ_INIT(&scheduler->shared.calls);
    TAILQ_INIT(&scheduler->all);
    TAILQ_INIT(&scheduler->waiting);
    TAILQ_INIT(&scheduler->active);
    if (start(scheduler, error)) return scheduler;
    release(scheduler);
    return NULL;
}

/* ---- Running ----------------------------------------------------------------------------- */

size_t scheduler_context(const struct scheduler *scheduler)
{
    return scheduler->n_context;
}

enum scheduler_answer scheduler_call(struct scheduler *scheduler, scheduler_call_fn call,
                                     void *user)
{
    struct call queued = {.function = call, .user = user};
    pthread_mutex_lock(&scheduler->lock);
    enum scheduler_answer answer = scheduler_let_in(scheduler);
    if (answer == SCHEDULER_OK) {
        STAILQ_INSERT_TAIL(&scheduler->shared.calls, &queued, link);
        while (!queued.over) condition_wait(scheduler, &scheduler->shared.retired, INFINITY);
    }
    pthread_mutex_unlock(&scheduler->lock);
    return answer;
}

void scheduler_get_stats(struct scheduler *scheduler, struct scheduler_stats *stats)
{
    pthread_mutex_lock(&scheduler->lock);
    *stats = scheduler->shared.stats;
    stats->n_queued = scheduler->shared.n_queued;
    pthread_mutex_unlock(&scheduler->lock);
}

/* ---- Stopping ---------------------------------------------------------------------------- */

void scheduler_free(struct scheduler *scheduler)
{
    if (!scheduler) return;
    pthread_mutex_lock(&scheduler->lock);
    scheduler->shared.stopping = true;
    scheduler_wake(scheduler);
    pthread_mutex_unlock(&scheduler->lock);
    pthread_join(scheduler->thread, NULL);
    release(scheduler);
}
