#include "kernels/team.h"

#include <sched.h>

/* Waits inside a kernel last microseconds. A longer one means that a thread has lost its core, and
 * spinning on would only keep it off. */
enum { SPINS_BEFORE_YIELD = 200 };

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

void team_barrier(const struct worker *worker)
{
    if (worker->count == 1) return;
    struct team *team = worker->team;
    unsigned generation = atomic_load_explicit(&team->generation, memory_order_relaxed);
    if (atomic_fetch_add_explicit(&team->n_arrived, 1, memory_order_acq_rel) == worker->count - 1) {
        atomic_store_explicit(&team->n_arrived, 0, memory_order_relaxed);
        atomic_store_explicit(&team->generation, generation + 1, memory_order_release);
        return;
    }
    for (size_t spins = 0;
         atomic_load_explicit(&team->generation, memory_order_acquire) == generation; spins++) {
        if (spins < SPINS_BEFORE_YIELD)
            relax();
        else
            sched_yield();
    }
}

void team_split(const struct worker *worker, size_t n, size_t *first, size_t *end)
{
    *first = n * worker->index / worker->count;
    *end = n * (worker->index + 1) / worker->count;
}

void team_deal(const struct worker *worker, size_t n)
{
    struct share *share = &worker->team->shares[worker->index];
    size_t first;
    team_split(worker, n, &first, &share->end);
    atomic_store_explicit(&share->next, first, memory_order_relaxed);
    team_barrier(worker);
}

bool team_take(struct worker *worker, size_t *item)
{
    for (; worker->n_drained < worker->count; worker->n_drained++) {
        size_t owner = worker->index + worker->n_drained;
        struct share *share =
            &worker->team->shares[owner < worker->count ? owner : owner - worker->count];
        if (atomic_load_explicit(&share->next, memory_order_relaxed) >= share->end) continue;
        *item = atomic_fetch_add_explicit(&share->next, 1, memory_order_relaxed);
        if (*item < share->end) return true;
    }
    return false;
}
