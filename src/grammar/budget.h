/* The work and memory that a grammar may use, and the first failure.
 *
 * Terms and states are built by deeply nested calls that return ids and no status. After a failure
 * they return the id of "nothing", which winds the callers down, and the outermost one reports
 * `status`. Whoever caches a result checks first that nothing has failed. */
#ifndef BOUGH_GRAMMAR_BUDGET_H
#define BOUGH_GRAMMAR_BUDGET_H

#include "base/alloc.h"

struct budget {
    bough_status status; /* bough_last_error() has the message */
    uint64_t work, max_work;
    size_t memory, max_memory; /* bytes in the arrays that grew through GROW */
};

/* Records a failure, unless there is one already. Returns false. */
PRINTF_LIKE(3)
bool budget_fail(struct budget *budget, bough_status status, const char *format, ...);

bool budget_exhaust(struct budget *budget);

/* Charges steps of a few nanoseconds each. False once anything has failed. */
static inline bool budget_spend(struct budget *budget, uint64_t work)
{
    budget->work += work;
    return budget->work <= budget->max_work ? budget->status == BOUGH_OK : budget_exhaust(budget);
}

/* An array that grows. All zeros is an empty one, and bough_free(at) frees it. */
#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        type *at;                                                                                  \
        size_t n, capacity;                                                                        \
    }

bool budget_grow(struct budget *budget, void *array, size_t *capacity, size_t count, size_t size);

/* Makes room for `more` items past an ARRAY's end, which may move it. False on failure. */
#define GROW(budget, array, more)                                                                  \
    ((array).n + (more) <= (array).capacity ||                                                     \
     budget_grow(budget, &(array).at, &(array).capacity, (array).n + (more), sizeof *(array).at))

/* The item must not be an expression that touches the array. */
#define PUSH(budget, array, ...)                                                                   \
    (GROW(budget, array, 1) && ((array).at[(array).n++] = (__VA_ARGS__), true))

bool budget_append(struct budget *budget, void *array, size_t *n, size_t *capacity,
                   const void *items, size_t count, size_t size);

/* Adds `count` items from outside the array, or zeros if `items` is NULL. */
#define APPEND(budget, array, items, count)                                                        \
    budget_append(budget, &(array).at, &(array).n, &(array).capacity, items, count,                \
                  sizeof *(array).at)

/* Frees an array, and gives its room back to the budget. */
#define RELEASE(budget, array)                                                                     \
    ((budget)->memory -= (array).capacity * sizeof *(array).at, bough_free((array).at))

#endif
