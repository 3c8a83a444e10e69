/* --stop TEXT and --unit: the tracker that a job's replies get. */
#ifndef BOUGH_CLI_STOPS_H
#define BOUGH_CLI_STOPS_H

#include "saved.h"

/* Starts zeroed. Release it after a failure too. */
struct stops {
    bough_tracker *tracker; /* NULL if there is nothing to track */
    bool goes_on;           /* the saved leaves keep their own, and their places in them */

    /* For a snapshot. A tracker does not tell its strings, and a later turn needs them. */
    char *note;
    size_t n_note_bytes;
};

/* Without --stop, the strings are those that were saved. Returns an exit code. */
int stops_prepare(const struct job *job, const struct saved *saved, struct stops *stops);
void stops_release(struct stops *stops);

#endif
