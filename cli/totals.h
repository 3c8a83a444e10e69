/* What the lines of --input come to: a progress bar, a summary and an exit code. */
#ifndef BOUGH_CLI_TOTALS_H
#define BOUGH_CLI_TOTALS_H

#include "job.h"
#include "outcome.h"
#include "program.h"

struct totals {
    bool shows;     /* the bar */
    size_t n_lines; /* 0 if that is not known */
    double started_ms, next_frame_ms;

    size_t n_by_status[EXIT_BAD_INPUT + 1];
    size_t n_kept;    /* from an earlier run */
    size_t n_written; /* those too */
    size_t n_prompt_tokens, n_cached_tokens, n_generated, n_out_of_time;
    double prefill_ms, scorer_seconds;
    struct verify_tally verified;
};

void totals_add(struct totals *totals, const struct outcome *outcome, size_t n_cached_tokens);

/* May be called often. */
void totals_show(struct totals *totals, size_t n_running);

void totals_print(const struct totals *totals, const struct job *job, size_t n_steps);

/* The highest of the lines' exit codes, with a notice unless that is 0. */
int totals_explain(const struct totals *totals, const struct job *job);

#endif
