/* Measures what the machine can do at best. */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/sized.h"
#include "base/util.h"
#include "engine/cores.h"
#include "kernels/kernels.h"

#include <pthread.h>
#include <string.h>

/* The threads follow the clock from one window to the next, and all do the same task in each.
 * Another process or a late start only ever costs, so a task's best window counts. */
enum task { READ, MULTIPLY_BYTES, MULTIPLY_FLOATS, N_TASKS };
enum { N_WINDOWS = 16 * N_TASKS, WINDOWS_A_SECOND = 50 };
enum { MEMORY_BYTES = 512 << 20, STEP_BYTES = 1 << 20, STEP_ROUNDS = 1 << 14 };

struct runner {
    pthread_t thread;
    const char *memory;
    size_t n_steps; /* of STEP_BYTES in its memory */
    double start, n_done[N_WINDOWS];
};

static void *run(void *user)
{
    struct runner *runner = user;
    const struct kernels *kernels = kernels_best();
    for (size_t n_read = 0;;) {
        size_t window = (size_t)((clock_seconds() - runner->start) * WINDOWS_A_SECOND);
        if (window >= N_WINDOWS) return NULL;
        if (window % N_TASKS == READ) {
            const char *step = runner->memory + n_read++ % runner->n_steps * STEP_BYTES;
            kernels->only_read((const float *)step, STEP_BYTES / sizeof(float));
            runner->n_done[window] += STEP_BYTES;
        } else {
            runner->n_done[window] +=
                kernels->only_multiply(window % N_TASKS == MULTIPLY_BYTES, STEP_ROUNDS);
        }
    }
}

static bough_status run_all(struct runner *runners, size_t n, char *memory, double best[N_TASKS])
{
    _Static_assert(MEMORY_BYTES / STEP_BYTES >= BOUGH_MAX_THREADS, "each thread needs a step");
    memset(memory, 0x3F, MEMORY_BYTES); /* or all of its pages would be the same one */
    size_t n_steps = MEMORY_BYTES / STEP_BYTES / n, n_started = 0;
    double start = clock_seconds();
    int error = 0;
    for (; n_started < n; n_started++) {
        struct runner *runner = &runners[n_started];
        *runner = (struct runner){.memory = memory + n_started * n_steps * STEP_BYTES,
                                  .n_steps = n_steps,
                                  .start = start};
        error = pthread_create(&runner->thread, NULL, run, runner);
        if (error) break;
    }
    for (size_t i = 0; i < n_started; i++) pthread_join(runners[i].thread, NULL);
    if (error) return FAIL(BOUGH_ENOMEM, "no memory for a thread: %s", strerror(error));

    for (size_t window = 0; window < N_WINDOWS; window++) {
        double n_done = 0;
        for (size_t i = 0; i < n; i++) n_done += runners[i].n_done[window];
        best[window % N_TASKS] = MAX(best[window % N_TASKS], n_done * WINDOWS_A_SECOND);
    }
    return BOUGH_OK;
}

bough_status bough_peaks_measure(int32_t n_threads, bough_peaks *peaks, size_t size)
{
    REQUIRE(peaks);
    if (n_threads < 0 || n_threads > BOUGH_MAX_THREADS)
        return FAIL(BOUGH_EINVAL, "%d threads: it takes 0 to %d", n_threads, BOUGH_MAX_THREADS);
    if (!kernels_best()->only_read)
        return FAIL(BOUGH_EUNSUPPORTED, "bough has no SIMD kernels for this CPU");

    size_t n = (size_t)(n_threads ? n_threads : cores_available());
    struct runner *runners = mem_alloc(n, sizeof *runners);
    char *memory = mem_alloc_aligned(MEMORY_BYTES, 1);
    double best[N_TASKS] = {0};
    bough_status status = runners && memory ? run_all(runners, n, memory, best) : FAIL_NO_MEMORY();
    bough_free(runners);
    bough_free(memory);
    TRY(status);
    const bough_peaks ours = {best[READ], best[MULTIPLY_BYTES], best[MULTIPLY_FLOATS]};
    sized_write(peaks, size, &ours, sizeof ours);
    return BOUGH_OK;
}
