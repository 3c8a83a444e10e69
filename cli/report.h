/* The result of a run: as JSON, or for people. */
#ifndef BOUGH_CLI_REPORT_H
#define BOUGH_CLI_REPORT_H

#include "job.h"
#include "outcome.h"

#include <jansson.h>

/* NULL if memory ran out. */
json_t *report_json(const struct job *job, const struct outcome *outcome);

/* Whether there is a reply that --verify and --answer are content with. */
bool report_has_match(const struct job *job, const struct outcome *outcome);

/* Every reply with its score, or of very many the shortlist. Where stdout is no terminal and one
 * was to be picked, stdout gets that one's text alone, and the rest goes to stderr. */
void report_replies(const struct job *job, const struct outcome *outcome);

#endif
