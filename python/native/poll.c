#include "poll.h"

#include <time.h>

static double now_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

bool bough_poll_at_intervals(void *user)
{
    bough_poll *poll = user;
    if (now_seconds() < poll->due) return false;
    if (poll->ask(poll->user))
        return true; /* it stays due, so the next poll gets the same answer */
    poll->due = now_seconds() + poll->interval_seconds;
    return false;
}
