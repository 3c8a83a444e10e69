/* The result of a run, on stdout, and its speed, on stderr. */
#ifndef BOUGH_CLI_REPORT_H
#define BOUGH_CLI_REPORT_H

#include "assets.h"
#include "outcome.h"

/* Returns an exit code. */
int report_json(const struct job *job, const struct outcome *outcome);

/* Every reply with its score, or of very many the shortlist. Where stdout is no terminal and one
 * was to be picked, stdout gets that one's text alone, and the rest goes to stderr. */
void report_replies(const struct job *job, const struct outcome *outcome);

void report_speed(const struct job *job, const struct assets *assets,
                  const struct outcome *outcome);

#endif
