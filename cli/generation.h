/* The state of a run. generation.c sets it up, stems.c grows the tree as far as the replies,
 * generate.c steps those, and replies.c collects what they gain. Every call keeps a failure's
 * message in the outcome. */
#ifndef BOUGH_CLI_GENERATION_H
#define BOUGH_CLI_GENERATION_H

#include "assets.h"
#include "outcome.h"

/* Returns from the function if a call failed, with its message kept in `outcome`. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        bough_status tried = outcome_note(outcome, call);                                          \
        if (tried != BOUGH_OK) return tried;                                                       \
    } while (0)

/* Where a reply is in the tree. */
struct track {
    bough_branch branch; /* 0 until it is opened */
    size_t first_token;
    double logprob_before;
    size_t max_tokens;
    size_t n_token_bytes; /* the room in the reply's `tokens` */
    bough_text_cursor cursor;
};

struct generation {
    const struct job *job;
    const struct assets *assets;
    bough_tree *tree;
    bough_drafter *drafter; /* NULL without --draft */
    float *scratch;         /* [n_vocab] */
    int32_t n_vocab;

    bough_branch *stems; /* what the replies go on from: the root, or one for each saved leaf */
    size_t n_stems;
    struct track *tracks; /* one for each reply */
    size_t max_running;
};

/* Keeps the first failure's message, since the calls that save the text come before the report. */
bough_status outcome_note(struct outcome *outcome, bough_status status);
bough_status outcome_no_memory(struct outcome *outcome);

/* Keeps a failure's message behind the flag that caused it. */
bough_status outcome_blame(struct outcome *outcome, const char *flag, const char *value,
                           bough_status status);

/* Given `job` and `assets`, makes the tree, the drafter, the stems and, last, the replies.
 * Release the generation after a failure too. */
bough_status generation_start(struct generation *generation, struct outcome *outcome);
void generation_release(struct generation *generation);

/* How many tokens a reply may have that starts at this position. */
size_t generation_room(const struct generation *generation, size_t position);

/* Whether the branch's last token is one that ends generation. */
bough_status generation_has_end(const struct generation *generation, bough_branch branch,
                                bool *has_end);

/* Makes the stems, with the job's settings and without its prompt. */
bough_status stems_start(struct generation *generation, struct outcome *outcome);

/* Reads the prompt, if there is one, into each stem. */
bough_status stems_read_prompt(struct generation *generation, struct outcome *outcome);

/* Opens the replies: an equal number on each stem, in order. */
bough_status stems_open_replies(struct generation *generation, struct outcome *outcome);

/* Starts reply i at the end of `branch`. It is done at once if that can have no more tokens. */
bough_status reply_open(struct generation *generation, struct outcome *outcome, size_t i,
                        bough_branch branch);

/* Takes the tokens that branch i has accepted since the last call, and ends it if they do. */
bough_status reply_take(struct generation *generation, struct outcome *outcome, size_t i);

/* Ends a branch that has no end token. If its grammar allows nothing but one, it has stopped all
 * the same. */
bough_status reply_close(struct generation *generation, struct outcome *outcome, size_t i);

#endif
