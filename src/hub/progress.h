/* The caller's progress callback. */
#ifndef BOUGH_HUB_PROGRESS_H
#define BOUGH_HUB_PROGRESS_H

#include "base/error.h"

#include <time.h>

/* BOUGH_EABORTED if the caller wants to stop. */
static inline bough_status report(const bough_pull_options *options, bough_pull_stage stage,
                                  const char *item, uint64_t done, uint64_t total)
{
    if (!options->progress || options->progress(stage, item, done, total, options->progress_user))
        return BOUGH_OK;
    return FAIL(BOUGH_EABORTED, "the pull was stopped");
}

enum { TICKS_A_SECOND = 10 };

/* The longest wait between two chances for the caller to stop. */
static inline void pause_one_tick(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 1000000000 / TICKS_A_SECOND}, NULL);
}

#endif
