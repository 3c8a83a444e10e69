/* The limits, memory and failures of one compilation or rendering.
 *
 * All memory comes from an arena that is freed as a whole. So a failure has nothing to undo, and
 * jumps straight out of the interpreter, whose functions return their values and no status. */
#ifndef BOUGH_JINJA_RUN_H
#define BOUGH_JINJA_RUN_H

#include "base/error.h"

#include <setjmp.h>

enum {
    MAX_DEPTH = 1000,   /* of nested syntax, calls and values together; it bounds the stack */
    BYTES_PER_STEP = 16 /* copied, compared or searched in the time of evaluating one node */
};

struct run {
    jmp_buf escape;
    bough_status status;
    bough_status fault; /* the status of the template's own mistakes */
    int line;           /* being read or run; 0 before the first */
    int depth;
    uint64_t steps_left;
    size_t memory_left;
    struct chunk *chunks;
    char *spare; /* what is left of the latest chunk */
    size_t n_spare;
};

/* Calls `work` in the C locale, and returns the status that it failed with, if it did. */
bough_status jinja_guard(struct run *run, void (*work)(void *), void *argument);

/* Frees the arena. */
void jinja_release(struct run *run);

/* Ends the run, for a mistake and for a limit. The message gets the line. */
PRINTF_LIKE(2) _Noreturn void jinja_fail(struct run *run, const char *format, ...);
_Noreturn void jinja_exceed(struct run *run, const char *what);

/* Not zeroed. */
void *jinja_alloc(struct run *run, size_t count, size_t size);

static inline void spend(struct run *run, uint64_t n_steps)
{
    if (n_steps > run->steps_left) jinja_exceed(run, "it takes too many steps");
    run->steps_left -= n_steps;
}

static inline void spend_bytes(struct run *run, size_t n_bytes)
{
    spend(run, 1 + n_bytes / BYTES_PER_STEP);
}

/* Around each step of a recursion. */
static inline void descend(struct run *run)
{
    spend(run, 1);
    if (++run->depth > MAX_DEPTH) jinja_exceed(run, "it nests or recurses too deeply");
}

static inline void ascend(struct run *run)
{
    run->depth--;
}

#endif
