/* Choosing one of the replies. */
#ifndef BOUGH_CLI_PICK_H
#define BOUGH_CLI_PICK_H

#include "job.h"
#include "outcome.h"

/* Sets each reply's answer and votes, and `outcome->picked`. Among replies with an answer, "vote"
 * takes the most votes; both it and "logprob" then take the best mean, and then the first. One that
 * failed a verifier comes last, and has no vote. "all" and a search's own order give 0. The
 * shortlist goes on in that order, and for a vote has each answer once. Returns false if there is a
 * pattern and no reply has an answer. */
bool pick(enum pick_rule rule, const bough_answer_pattern *pattern, struct outcome *outcome);

#endif
