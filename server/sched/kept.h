/* Tasks on branches that outlive them, and that belong to a keeper.
 *
 * The keeper's data lives on the scheduler's thread, and so needs no lock. It is reached through
 * scheduler_call() and through a task's hooks, and all functions but the first are for those. */
#ifndef SERVER_SCHED_KEPT_H
#define SERVER_SCHED_KEPT_H

#include "sched/scheduler.h"

struct keeper {
    /* Called around every pass, and at the latest in as many seconds as it last returned, which may
     * be infinity. It says how many branches it has. */
    double (*tend)(bough_tree *tree, size_t *n_branches, void *user);
    void (*release)(void *user); /* from scheduler_free(), before the tree goes */
    void *user;
};

/* From any thread, once. After a failure the keeper is never called. */
bool scheduler_set_keeper(struct scheduler *scheduler, const struct keeper *keeper);

/* Each gets the request's `user`. A status but BOUGH_OK fails the task. Of the request itself, only
 * the prompt, n_top, search and max_tokens count. */
struct task_hooks {
    /* When the task arrives. One without a prompt has to call task_grow() or task_search(). */
    bough_status (*begin)(struct task *task, void *user);
    /* Its prompt has been read, and it ends. The stem is pruned afterwards, if it still exists. */
    bough_status (*read)(bough_branch stem, void *user);
    /* Gets each TASK_TOKEN and TASK_FINISH, with no text, in place of the reader. The task does not
     * touch a branch again after its TASK_FINISH. */
    bough_status (*advance)(const struct task_event *event, void *user);
    /* After each step of a search. After the last, it may call task_grow(). */
    bough_status (*searched)(bough_search *search, void *user);
    /* Last, however it ends, and also if it never began. */
    void (*end)(const struct task_usage *usage, bool failed, void *user);
};

/* Has the prompt read into `stem`, which is now the task's, and not into a root from the cache. */
void task_extend(struct task *task, bough_branch stem);

struct growth {
    bough_branch branch;       /* with its settings, and with logits or pending tokens */
    size_t max_tokens;         /* has to fit the context */
    const bough_token *script; /* NULL, or that many tokens to accept in place of picking */
};

/* Makes them its choices; with none, it ends. If they `repeat`, they come out the same whatever
 * the cache held before, as long as they run alone. */
bough_status task_grow(struct task *task, const struct growth *growths, size_t n, bool repeat);

/* Runs the request's search from the branch, which it then needs no more. */
bough_status task_search(struct task *task, bough_branch branch, size_t max_tokens);

/* From a call. Finishes that choice with BOUGH_FINISH_NONE, or ends a task that has no choices. */
void task_stop(struct task *task, size_t choice);

/* Sends the reader a TASK_NOTE. */
bough_status task_tell(struct task *task, const char *text, size_t n_bytes);

/* Whether the reader has taken all events so far. */
bool task_is_heard(const struct task *task);

#endif
