/* Sharing out the sequences and the cells. A seat is one branch's place in a pass.
 *
 * The branches that have seats always fit the cache together, with all that is left of their
 * prompts. The tree parks any other when it needs its room, so nothing here moves a cell. */
#include "sched/inner.h"

/* Whoever gets a seat has room for this many more tokens, with all the others growing too. Giving
 * one up takes a full cache. That gap is what keeps branches from being parked at every pass. */
enum { HEADROOM_TOKENS = 64, HEADROOM_SHARE_OF_CELLS = 16 };

static size_t headroom(const struct scheduler *scheduler)
{
    return MIN(HEADROOM_TOKENS, (size_t)scheduler->sizes.n_cells / HEADROOM_SHARE_OF_CELLS);
}

static size_t count_pending(const bough_tree *tree, bough_branch branch)
{
    bough_branch_info info = {0};
    bough_branch_get_info(tree, branch, &info, sizeof info);
    return info.n_pending;
}

size_t task_branches(struct task *task, bough_branch *branches, size_t most)
{
    size_t n = 0;
    if (task->choices) {
        for (size_t i = 0; i < task->request.n_choices && n < most; i++)
            if (!task->choices[i].finished) branches[n++] = task->choices[i].branch;
    } else if (task->search) {
        const bough_branch *due;
        size_t n_due = 0;
        bough_search_get_branches(task->search, &due, &n_due);
        for (size_t i = 0; i < n_due && n < most; i++)
            if (count_pending(task->scheduler->tree, due[i]) > 0) branches[n++] = due[i];
    } else if (most > 0) {
        branches[n++] = task->stem;
    }
    return n;
}

/* ---- Cells ------------------------------------------------------------------------------- */

struct demand {
    bough_branch branches[BOUGH_MAX_SEQUENCES];
    size_t n_branches;
    size_t n_new_cells;
};

/* What its seats take now and in `n_ahead` more passes. */
static void add_demand(struct demand *demand, struct task *task, size_t n_ahead)
{
    bough_branch *branches = demand->branches + demand->n_branches;
    size_t n = task_branches(task, branches, task->n_seats);
    demand->n_branches += n;
    if (task->choices) {
        for (const struct choice *choice = task->choices; n > 0; choice++) {
            if (choice->finished) continue;
            demand->n_new_cells += MIN(choice->max_tokens - choice->n_tokens, 1 + n_ahead);
            n--;
        }
    } else if (task->search) {
        for (size_t i = 0; i < n; i++)
            demand->n_new_cells += count_pending(task->scheduler->tree, branches[i]) + n_ahead;
    } else {
        demand->n_new_cells +=
            task->prompt.n - task->n_read + MIN(task->request.max_tokens, n_ahead);
    }
}

/* `newcomer` may be NULL. */
static bool cells_suffice(struct scheduler *scheduler, struct task *newcomer, size_t n_ahead)
{
    struct demand demand;
    demand.n_branches = demand.n_new_cells = 0;
    struct task *task;
    TAILQ_FOREACH (task, &scheduler->active, in_place) add_demand(&demand, task, n_ahead);
    if (newcomer) add_demand(&demand, newcomer, n_ahead);
    size_t n_held = 0;
    bough_tree_count_cells(scheduler->tree, demand.branches, demand.n_branches, &n_held);
    return n_held + demand.n_new_cells <= (size_t)scheduler->sizes.n_cells;
}

/* ---- Sequences --------------------------------------------------------------------------- */

/* One to each task in turn, so that many choices of one keep no other task waiting. */
static void deal(struct scheduler *scheduler)
{
    size_t n_wanted[BOUGH_MAX_SEQUENCES] = {0}, n = 0;
    size_t n_left = (size_t)scheduler->sizes.n_sequences;
    struct task *task;
    TAILQ_FOREACH (task, &scheduler->active, in_place) {
        bough_branch branches[BOUGH_MAX_SEQUENCES];
        n_wanted[n++] = task_branches(task, branches, MIN(task->max_seats, n_left));
        task->n_seats = 0;
    }
    for (size_t before = 0; n_left != before;) {
        before = n_left;
        n = 0;
        TAILQ_FOREACH (task, &scheduler->active, in_place) {
            if (task->n_seats == n_wanted[n++] || n_left == 0) continue;
            task->n_seats++;
            n_left--;
        }
    }
}

bool seats_have_room(struct scheduler *scheduler, struct task *newcomer)
{
    if (scheduler->n_active == (size_t)scheduler->sizes.n_sequences) return false;
    struct task *task;
    TAILQ_FOREACH (task, &scheduler->active, in_place) task->n_seats = 1;
    newcomer->n_seats = 1;
    return cells_suffice(scheduler, newcomer, headroom(scheduler));
}

/* False if each has one seat at most. */
static bool narrow_the_widest(struct scheduler *scheduler)
{
    struct task *task, *widest = TAILQ_FIRST(&scheduler->active);
    TAILQ_FOREACH (task, &scheduler->active, in_place)
        if (task->n_seats >= widest->n_seats) widest = task;
    if (widest->n_seats <= 1) return false;
    widest->n_seats = widest->n_seats * 3 / 4;
    return true;
}

void seats_assign(struct scheduler *scheduler)
{
    struct task *task;
    bool widens = scheduler->room_was_freed;
    scheduler->room_was_freed = false;
    TAILQ_FOREACH (task, &scheduler->active, in_place)
        if (widens) task->max_seats = SIZE_MAX;
    deal(scheduler);
    if (cells_suffice(scheduler, NULL, widens ? headroom(scheduler) : 0)) return;

    while (narrow_the_widest(scheduler) && !cells_suffice(scheduler, NULL, headroom(scheduler))) {
    }
    TAILQ_FOREACH (task, &scheduler->active, in_place) task->max_seats = MAX(task->n_seats, 1);

    /* The youngest has had least of the machine and holds least. One alone always fits. */
    while (scheduler->n_active > 1 && !cells_suffice(scheduler, NULL, 0)) {
        task_move(TAILQ_LAST(&scheduler->active, tasks), PLACE_WAITING, true);
        scheduler->stats.n_preemptions++;
    }
}
