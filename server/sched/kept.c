#include "sched/inner.h"

#include <stdlib.h>

struct appointment {
    struct scheduler *scheduler;
    const struct keeper *keeper;
};

static void appoint(bough_tree *tree, void *user)
{
    (void)tree;
    const struct appointment *appointment = user;
    appointment->scheduler->keeper = *appointment->keeper;
}

bool scheduler_set_keeper(struct scheduler *scheduler, const struct keeper *keeper)
{
    struct appointment appointment = {scheduler, keeper};
    return scheduler_call(scheduler, appoint, &appointment) == SCHEDULER_OK;
}

void task_extend(struct task *task, bough_branch stem)
{
    task->stem = stem;
    task->extends = true;
}

bough_status task_grow(struct task *task, const struct growth *growths, size_t n, bool repeat)
{
    task->choices = calloc(n + 1, sizeof *task->choices);
    if (!task->choices) return BOUGH_ENOMEM;
    task->n_unfinished = task->request.n_choices = n;
    task->is_fresh = task->request.sampling.has_seed = repeat;
    for (size_t i = 0; i < n; i++) {
        bough_branch_info info;
        TRY(bough_branch_get_info(task->scheduler->tree, growths[i].branch, &info, sizeof info));
        task->choices[i] =
            (struct choice){growths[i].branch, .n_before = info.n_tokens,
                            .max_tokens = growths[i].max_tokens, .script = growths[i].script};
    }
    return BOUGH_OK;
}

bough_status task_search(struct task *task, bough_branch branch, size_t max_tokens)
{
    task->max_tokens = max_tokens;
    return replies_open_search(task, branch);
}

void task_stop(struct task *task, size_t choice)
{
    bough_status status = BOUGH_OK;
    if (task->choices) status = replies_finish(task, &task->choices[choice], BOUGH_FINISH_NONE);
    if (status != BOUGH_OK || !task->choices || task->n_unfinished == 0) task_end(task, status);
}

bough_status task_tell(struct task *task, const char *text, size_t n_bytes)
{
    return task_send(task, (struct task_event){TASK_NOTE, .text = text, .n_text_bytes = n_bytes});
}

bool task_is_heard(const struct task *task)
{
    return task->n_unread + task->n_outbox == 0;
}
