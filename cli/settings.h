/* Telling whether a job would give the same results as an earlier one. */
#ifndef BOUGH_CLI_SETTINGS_H
#define BOUGH_CLI_SETTINGS_H

#include "assets.h"

/* Covers the model, and the flags and files that bear on a reply, but not those that only change
 * its speed or rounding. Returns an exit code. */
int settings_hash(const struct job *job, const struct assets *assets, uint64_t *hash);

#endif
