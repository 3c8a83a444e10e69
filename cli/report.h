/* The result of a run, on stdout, and its speed, on stderr. */
#ifndef BOUGH_CLI_REPORT_H
#define BOUGH_CLI_REPORT_H

#include "assets.h"
#include "outcome.h"

#include <jansson.h>

/* NULL if memory ran out. */
json_t *report_json(const struct job *job, const struct outcome *outcome);

/* Why a search ended, in a word. */
const char *report_search_end(bough_search_end end);

/* Whether there is a reply that --verify and --answer are content with. */
bool report_has_match(const struct job *job, const struct outcome *outcome);

/* Every reply with its score, or of very many the shortlist. Where stdout is no terminal and one
 * was to be picked, stdout gets that one's text alone, and the rest goes to stderr. */
void report_replies(const struct job *job, const struct outcome *outcome);

void report_verifier(const struct verify_tally *tally, double seconds);

void report_speed(const struct job *job, const struct assets *assets,
                  const struct outcome *outcome);

#endif
