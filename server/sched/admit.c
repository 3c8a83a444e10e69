/* The queue: whose turn it is, and where each prompt starts from. */
#include "sched/inner.h"

enum {
    /* Waiting for another task costs a pass, which is worth about this many prompt tokens. */
    MIN_LED_UNITS = 8,
    /* Each task that is sent back holds host memory, so turns are taken among this many at most. */
    MAX_SUSPENDED = 16
};

bough_status task_check(struct task *task)
{
    bough_tree *tree = task->scheduler->tree;
    bough_sampling settled;
    if (task->request.hooks) return task->request.hooks->begin(task, task->request.user);
    TRY(bough_branch_create(tree, NULL, &task->stem));
    TRY(task_configure(task, task->stem));
    TRY(bough_branch_get_sampling(tree, task->stem, &settled, sizeof settled));
    task->request.sampling.seed = settled.seed;
    task_drop_stem(task);
    return BOUGH_OK;
}

void task_drop_stem(struct task *task)
{
    bough_branch_prune(task->scheduler->tree, task->stem);
    task->stem = 0;
}

void task_cache_stem(struct task *task)
{
    struct scheduler *scheduler = task->scheduler;
    bough_branch copy;
    struct units units;
    if (task->extends) return;
    if (bough_branch_fork(scheduler->tree, task->stem, BOUGH_FORK_DETACHED, &copy) != BOUGH_OK)
        return;
    if (units_extend(task->prompt, task->n_read, NULL, 0, &units))
        cache_put(&scheduler->cache, copy, units, clock_seconds());
    else
        bough_branch_prune(scheduler->tree, copy);
}

/* What it has read of its prompt is left for its followers, or for its client's next try. */
static void leave_active(struct task *task)
{
    struct scheduler *scheduler = task->scheduler;
    TAILQ_REMOVE(&scheduler->active, task, in_place);
    scheduler->n_active--;
    if (task->n_read > task->usage.n_cached && task->n_read < task->prompt.n) task_cache_stem(task);
    struct task *follower;
    TAILQ_FOREACH (follower, &scheduler->waiting, in_place)
        if (follower->leader == task) follower->leader = NULL;
}

void task_move(struct task *task, enum place place, bool in_front)
{
    struct scheduler *scheduler = task->scheduler;
    if (task->place == PLACE_ACTIVE) leave_active(task);
    if (task->place == PLACE_WAITING) TAILQ_REMOVE(&scheduler->waiting, task, in_place);
    task->place = place;
    task->placed_at = scheduler->stats.n_passes;
    task->leader = NULL;
    scheduler->n_active += place == PLACE_ACTIVE;
    scheduler->room_was_freed |= place == PLACE_ENDED || place == PLACE_PAUSED;
    if (place != PLACE_WAITING && place != PLACE_ACTIVE) return;
    struct tasks *list = place == PLACE_ACTIVE ? &scheduler->active : &scheduler->waiting;
    if (in_front)
        TAILQ_INSERT_HEAD(list, task, in_place);
    else
        TAILQ_INSERT_TAIL(list, task, in_place);
}

/* ---- The start of a prompt --------------------------------------------------------------- */

static bool is_worth_waiting(size_t n_at_hand, size_t n_promised)
{
    return n_promised >= n_at_hand + MIN_LED_UNITS;
}

/* The longest start of the prompt that is cached or that an active task has read. The task gets a
 * leader if one is about to read much more of it. */
static struct match find_match(struct task *task)
{
    struct match best = cache_find(&task->scheduler->cache, task->prompt);
    struct task *other;
    task->n_led = 0;
    TAILQ_FOREACH (other, &task->scheduler->active, in_place) {
        if (!task_is_reading(other) || other->extends) continue;
        size_t n_shared = units_shared(other->prompt, task->prompt);
        if (MIN(n_shared, other->n_read) > best.n_shared)
            best = (struct match){other->stem, MIN(n_shared, other->n_read)};
        if (n_shared <= task->n_led) continue;
        task->leader = other;
        task->n_led = n_shared;
    }
    if (!is_worth_waiting(best.n_shared, task->n_led)) task->leader = NULL;
    return best;
}

static size_t last_piece_length(const struct task_request *request)
{
    const bough_segment *last = &request->segments[request->n_segments - 1];
    while (last->n == 0) last--;
    return last->rows ? last->n : 1;
}

static bough_status start_stem(struct task *task, struct match match)
{
    bough_tree *tree = task->scheduler->tree;
    if (match.n_shared == task->prompt.n) {
        /* Without the logits at its end, the last token or block is read again. That shares a pass
         * with the others, where the tree would make one of its own. */
        bough_branch_info info;
        TRY(bough_branch_get_info(tree, match.branch, &info, sizeof info));
        if (info.n_tokens > match.n_shared || !info.has_logits || info.logits_dropped)
            match.n_shared -= last_piece_length(&task->request);
    }
    if (match.n_shared == 0) return bough_branch_create(tree, NULL, &task->stem);
    TRY(bough_branch_fork(tree, match.branch, BOUGH_FORK_DETACHED, &task->stem));
    TRY(bough_branch_rewind(tree, task->stem, match.n_shared));
    task->n_read = task->usage.n_cached = match.n_shared;
    return BOUGH_OK;
}

/* Afterwards it has a leader to wait for, or else branches. */
static bough_status prepare(struct task *task)
{
    if (task->stem || !task_is_reading(task)) return BOUGH_OK;
    if (task->leader && is_worth_waiting(task->leader->n_read, task->n_led)) return BOUGH_OK;
    task->leader = NULL;
    struct match match = task->request.score_prompt ? (struct match){0} : find_match(task);
    return task->leader ? BOUGH_OK : start_stem(task, match);
}

/* ---- Turns ------------------------------------------------------------------------------- */

static bool has_had_turn(const struct task *task)
{
    const struct scheduler *scheduler = task->scheduler;
    return scheduler->stats.n_passes - task->placed_at >= scheduler->options.turn_passes;
}

static size_t count_suspended(const struct scheduler *scheduler)
{
    size_t n = 0;
    const struct task *task;
    TAILQ_FOREACH (task, &scheduler->waiting, in_place) n += task->was_admitted;
    return n;
}

/* Sends those that have run longest to the back of the queue, if it has waited for a whole turn. */
static bool make_room(struct task *task)
{
    struct scheduler *scheduler = task->scheduler;
    while (scheduler->n_active > 0 && !seats_have_room(scheduler, task)) {
        struct task *oldest = TAILQ_FIRST(&scheduler->active);
        if (!has_had_turn(task) || !has_had_turn(oldest)) return false;
        if (!task->was_admitted && count_suspended(scheduler) >= MAX_SUSPENDED) return false;
        task_move(oldest, PLACE_WAITING, false);
        scheduler->stats.n_preemptions++;
    }
    return true;
}

/* Nobody passes a task that lacks room, or a large one could wait for ever. One that waits for its
 * leader is passed, and keeps its place. */
void admit_tasks(struct scheduler *scheduler)
{
    for (struct task *task = TAILQ_FIRST(&scheduler->waiting), *next; task; task = next) {
        next = TAILQ_NEXT(task, in_place);
        bough_status status = prepare(task);
        if (status != BOUGH_OK) task_end(task, status);
        if (status != BOUGH_OK || task->leader) continue;
        if (!make_room(task)) return;
        task_move(task, PLACE_ACTIVE, false);
        task->was_admitted = true;
        task->max_seats = SIZE_MAX;
        if (task_is_reading(task) && task->n_read == task->prompt.n) replies_open(task);
    }
}
