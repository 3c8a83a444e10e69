/* Threads that run one kernel together. They are the engine's: each enters the kernel with its own
 * `worker`, and the engine has a barrier between one kernel and the next. */
#ifndef BOUGH_KERNELS_TEAM_H
#define BOUGH_KERNELS_TEAM_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* One thread's stretch of the work items, on a cache line of its own. */
struct share {
    _Alignas(64) atomic_size_t next;
    size_t end;
};

/* Starts zeroed. */
struct team {
    _Alignas(64) atomic_uint n_arrived;
    atomic_uint generation;
    struct share *shares; /* [the most threads] */
};

struct worker {
    struct team *team;
    size_t index, count;
    void *scratch;    /* this thread's alone; on a cache line */
    size_t n_drained; /* shares that it has seen the end of; starts at 0 */
};

/* Returns once all threads have called it. What they wrote before is then visible. */
void team_barrier(const struct worker *worker);

/* This thread's even part of `n` items, as [*first, *end). */
void team_split(const struct worker *worker, size_t n, size_t *first, size_t *end);

/* A barrier that also deals out `n` items for team_take(). Once in a kernel. */
void team_deal(const struct worker *worker, size_t n);

/* The next item: from this thread's own stretch in order, which lets it prefetch, and then from
 * the others', so that a slow core holds nobody up. False when none is left. */
bool team_take(struct worker *worker, size_t *item);

#endif
