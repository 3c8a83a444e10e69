/* What a run cost and how fast it went, on stderr. */
#ifndef BOUGH_CLI_STATS_H
#define BOUGH_CLI_STATS_H

#include "assets.h"
#include "outcome.h"

void stats_print(const struct job *job, const struct assets *assets, const struct outcome *outcome);

/* One line of that, for verifiers that ran for `seconds` in all. */
void stats_print_verifier(const struct verify_tally *tally, double seconds);

#endif
