/* Shows the replies while they grow. */
#ifndef BOUGH_CLI_LIVE_H
#define BOUGH_CLI_LIVE_H

#include "job.h"
#include "outcome.h"

#include <stdio.h>

struct live {
    bool streams;      /* a lone reply goes straight to stdout, and stays there */
    size_t n_streamed; /* bytes of it */
    FILE *terminal;    /* otherwise they are drawn here, unless it is NULL, and erased at the end */
    const struct job *search; /* a search has one line on stderr instead, if this is set */
    double next_frame_ms;
    size_t *first_shown; /* the byte at which each reply's top row starts */
};

struct live live_start(const struct job *job);

/* A watch_fn, for a struct live. False once stdout cannot be written. */
bool live_update(const struct outcome *outcome, void *live);

/* Also frees what the view holds. */
void live_end(struct live *live, const struct outcome *outcome);

#endif
