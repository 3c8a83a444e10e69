/* The library polls should_abort after each node of a graph, about a thousand times a step. Python
 * can answer only with its global lock, which costs milliseconds if another thread has it. This
 * stands between the two, and asks Python at intervals. */
#ifndef BOUGH_PYTHON_POLL_H
#define BOUGH_PYTHON_POLL_H

#include <stdbool.h>

typedef struct bough_poll {
    bool (*ask)(void *user);
    void *user;
    double interval_seconds;
    double due; /* on the monotonic clock; 0 asks at the next poll */
} bough_poll;

/* A should_abort whose `abort_user` is a bough_poll. */
bool bough_poll_at_intervals(void *user);

#endif
