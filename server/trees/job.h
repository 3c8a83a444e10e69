/* A request on a tree that takes a task. Its hooks run on the scheduler's thread, and tell the
 * connection's thread JSON, which is all that the two share until the task has ended. */
#ifndef SERVER_TREES_JOB_H
#define SERVER_TREES_JOB_H

#include "trees/describe.h"

struct job {
    struct call *call;
    struct given *given;
    struct task *task;
    bool is_under_way; /* a stream waits for it, so that a first pick that fails gets its status */
    bool is_done;
    json_t *answer; /* unless it is streamed */

    /* Takes the caller's hold on what a hook has told. By default that is the answer. */
    void (*hear)(struct job *job, json_t *news);
    void (*release)(struct job *job); /* of the route's own struct, which starts with the job */

    /* The hooks' own. */
    struct call inner; /* has the server and the capture, and takes their faults */
    struct task *running;
};

/* Makes the call's state: a zeroed struct of `size` bytes. NULL with a fault. */
void *job_create(struct call *call, size_t size, void (*release)(struct job *job));

/* Submits the given request with this prompt, and answers. `param` is blamed for what the scheduler
 * refuses. */
void job_run(struct job *job, const struct task_hooks *hooks, const bough_segment *segments,
             size_t n_segments, const char *param);

/* For the hooks. Takes the caller's hold on `news`. */
bool job_tell(struct job *job, json_t *news);

/* What a hook returns. The status itself is never shown: the fault is. */
static inline bough_status job_status(const struct job *job)
{
    return call_is_well(&job->inner) ? BOUGH_OK : BOUGH_EINVAL;
}

#endif
