/* Choosing one of the replies. */
#ifndef BOUGH_CLI_PICK_H
#define BOUGH_CLI_PICK_H

#include "job.h"
#include "outcome.h"

/* The compiled --answer. NULL stands for none: a reply's whole text is then its answer. */
struct answer_pattern;

/* Returns an exit code. A `regex` of NULL gives NULL. */
int answer_pattern_compile(const char *regex, struct answer_pattern **pattern);
void answer_pattern_free(struct answer_pattern *pattern);

/* Sets each reply's answer and votes, and `outcome->picked`. Among replies with an answer, "vote"
 * takes the most votes; both it and "logprob" then take the best mean, and then the first. "all"
 * gives 0. The shortlist goes on in that order, and for a vote has each answer once. Returns false
 * if there is a pattern and no reply has an answer. */
bool pick(enum pick_rule rule, struct answer_pattern *pattern, struct outcome *outcome);

#endif
