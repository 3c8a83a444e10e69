/* --verify COMMAND: a shell command as the scorer of a search. */
#ifndef BOUGH_CLI_VERIFY_H
#define BOUGH_CLI_VERIFY_H

#include "bough.h"
#include "flags.h"

struct verify_choice {
    const char *command; /* or NULL */
    float timeout_seconds;
    bool partial;
    int32_t n_jobs;
};

extern const struct flag verify_flags[];      /* into a struct verify_choice */
extern const struct flag verify_jobs_flags[]; /* likewise; it has no bearing on the result */

struct verify_choice verify_choice_default(void);

struct verify_tally {
    size_t n_runs, n_passed, n_timeouts, n_floods, n_signals;
    char complaint[200]; /* the last line that a failing run wrote to stderr */
    char error[400];     /* why the command cannot be run at all, if so */
};

struct verifier {
    const struct verify_choice *choice;
    bool verbose;
    const char *line; /* of --input, ending in a NUL; or NULL */
    size_t line_number;
    double deadline_ms; /* no run starts after it */
    struct verify_tally *tally;
};

/* A bough_scorer_fn, for a struct verifier. After Ctrl-C or the deadline, the candidates that it
 * has not got to do not pass. It fails only with the tally's `error` set. */
bough_status verify_candidates(bough_candidate *const *candidates, size_t n, void *user);

#endif
