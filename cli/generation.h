/* The state of the work on one prompt. generation.c sets it up, and stems.c grows the tree as far
 * as the replies. Then either samples.c steps those while replies.c collects what they gain, or
 * candidates.c leaves them to the library's search. Every call keeps a failure's message in the
 * outcome. */
#ifndef BOUGH_CLI_GENERATION_H
#define BOUGH_CLI_GENERATION_H

#include "assets.h"
#include "outcome.h"

/* Returns from the function if a call failed, with its message kept in `outcome`. */
#define TRY_NOTED(call)                                                                            \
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
    const struct stepper *stepper;
    bough_tree *tree;
    bough_drafter *drafter; /* NULL without --draft */
    size_t max_running;

    /* With --input the lines share all above, and each has its own of the rest. */
    bough_branch *stems; /* what the replies go on from: the root, or one for each saved leaf */
    size_t n_stems;
    size_t max_tokens;

    struct track *tracks; /* one for each reply */
    struct batch *batch;

    bough_search *search;
    struct verifier verifier;
    const char *tree_path;
};

/* A way from the stems to the replies. */
struct stepper {
    /* Makes room for them in the outcome, before the prompt is read, */
    bough_status (*reserve)(struct generation *generation, struct outcome *outcome);
    /* and starts them, after. */
    bough_status (*open)(struct generation *generation, struct outcome *outcome);

    /* These two take turns until the outcome has ended. The first lends the branches that the
     * second would decode, so that the caller can put those of several prompts in one pass. */
    bough_status (*prepare)(struct generation *generation, struct outcome *outcome,
                            const bough_branch **branches, size_t *n);
    bough_status (*step)(struct generation *generation, struct outcome *outcome);

    /* After `reserve`, whatever has happened: completes the outcome, and frees its own state. */
    bough_status (*close)(struct generation *generation, struct outcome *outcome);
};

extern const struct stepper sample_stepper, search_stepper;

struct generation generation_of(const struct job *job, const struct assets *assets);

/* The cells for the assets' prompt and `n_running` branches at full length. */
size_t generation_count_cells(const struct generation *generation, size_t n_running);

/* The job's options for the tree, with the sizes that it left open made to fit that many. */
bough_tree_options generation_fit_tree(const struct generation *generation, size_t n_running);

/* Makes the tree, the drafter and the stems. Release the generation after a failure too. */
bough_status generation_start(struct generation *generation, const bough_tree_options *options,
                              struct outcome *outcome);
void generation_release(struct generation *generation);

/* How many tokens a reply may have that starts at this position. */
size_t generation_room(const struct generation *generation, size_t position);

/* Whether a stop string has come in the branch's text. */
bool generation_has_stop(const struct generation *generation, bough_branch branch);

/* Makes the stems, with the job's settings and without its prompt. */
bough_status stems_start(struct generation *generation, struct outcome *outcome);

/* Gives a copy of the only stem what `--seed seed` would have given that. */
bough_status stem_reseed(const struct generation *generation, bough_branch stem, uint64_t seed);

/* Reads the prompt, if there is one, into each stem. */
bough_status stems_read_prompt(struct generation *generation, struct outcome *outcome);

/* Opens the replies: an equal number on each stem, in order. */
bough_status stems_open_replies(struct generation *generation, struct outcome *outcome);

/* Puts a reply that a search found below the only stem, for saving. The message of a failure is
 * bough_last_error(). */
bough_status stem_add_reply(const struct generation *generation, const struct reply *reply);

/* Starts reply i at the end of `branch`. It is done at once if that can have no more tokens. */
bough_status reply_open(struct generation *generation, struct outcome *outcome, size_t i,
                        bough_branch branch);

/* Takes the tokens that branch i has accepted since the last call, and ends it if they do. */
bough_status reply_take(struct generation *generation, struct outcome *outcome, size_t i);

/* Ends a branch that has no end token. After a stop string, or if its grammar allows nothing but
 * one, it has stopped all the same. */
bough_status reply_close(struct generation *generation, struct outcome *outcome, size_t i);

#endif
