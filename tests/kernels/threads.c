#include "kernels/threads.h"

#include "base/alloc.h"
#include "support/test.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct job {
    struct worker worker;
    void (*kernel)(struct worker *, void *);
    void *user;
};

void *poisoned(size_t n_bytes)
{
    void *memory = mem_alloc_aligned(n_bytes, 1);
    CHECK(memory, "out of memory");
    return memset(memory, 0xFF, n_bytes);
}

static void *run_job(void *argument)
{
    struct job *job = argument;
    job->kernel(&job->worker, job->user);
    return NULL;
}

void run_team(size_t n_threads, size_t scratch_bytes, void (*kernel)(struct worker *, void *),
              void *user)
{
    struct share shares[MAX_TEST_THREADS];
    struct team team = {.shares = shares};
    struct job jobs[MAX_TEST_THREADS];
    pthread_t threads[MAX_TEST_THREADS];
    for (size_t i = 0; i < n_threads; i++) {
        jobs[i] = (struct job){{&team, i, n_threads, poisoned(scratch_bytes), 0}, kernel, user};
        CHECK(pthread_create(&threads[i], NULL, run_job, &jobs[i]) == 0, "no thread");
    }
    for (size_t i = 0; i < n_threads; i++) {
        pthread_join(threads[i], NULL);
        free(jobs[i].worker.scratch);
    }
}
