/* --load FILE: all that can be checked before a model is loaded. */
#ifndef BOUGH_CLI_SAVED_H
#define BOUGH_CLI_SAVED_H

#include "job.h"

/* All zero without --load. */
struct saved {
    bough_snapshot *snapshot; /* the caller frees it, also after a failure */
    bough_snapshot_info info;
    uint64_t seed; /* of the run that saved it */
    size_t n_leaves;
    size_t max_position; /* where a token after the longest leaf would go */
    bool has_grammar;    /* on any leaf */
};

/* Opens --load's file, refuses the flags that do not go with it, and gives the job its number of
 * branches and the tree options that the file needs. Returns an exit code. */
int saved_open(struct job *job, struct saved *saved);

#endif
