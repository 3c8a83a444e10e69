/* A pull's progress on stderr: a bar on a terminal, and otherwise a line as each step starts. */
#ifndef BOUGH_CLI_PROGRESS_H
#define BOUGH_CLI_PROGRESS_H

#include "bough.h"

/* Starts zeroed. */
struct progress {
    bool active;
    bool on_terminal;
    bough_pull_stage stage;
    char item[256];
    uint64_t done_at_start, done, total;
    double started_ms, drawn_ms;
};

void progress_show(struct progress *progress, bough_pull_stage stage, const char *item,
                   uint64_t done, uint64_t total);

/* Ends the bar's line, if one is open. */
void progress_end(struct progress *progress);

#endif
