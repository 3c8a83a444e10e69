/* What generation has produced so far. The live view, picking and the report all read this. */
#ifndef BOUGH_CLI_OUTCOME_H
#define BOUGH_CLI_OUTCOME_H

#include "verify.h"

#include <math.h>

struct reply {
    char *text; /* whole characters of UTF-8, perhaps with NULs among them */
    size_t n_bytes, text_capacity;
    bough_token *tokens; /* without the end token */
    size_t n_tokens;
    size_t n_forced; /* of those, how many were jumped over, and so have no log-probability */
    double logprob;  /* of the others, under the raw logits */
    bool running;    /* it is in the current step; others may wait for their turn */
    bool done;       /* it gets no more tokens */
    bool stopped;    /* by an end token, a stop string, or the end of its grammar */
    bool cut_short;  /* its grammar does not let the text end here */

    bool failed, unfinished; /* these five are a search's, as in bough_candidate */
    size_t n_samples;
    double score, weight;

    const char *answer; /* set by picking: a part of `text`, or NULL */
    size_t n_answer_bytes;
    size_t n_votes; /* how many replies have this answer */
    size_t index;
};

enum { MAX_SHORTLISTED = 8 };

struct outcome {
    struct reply *replies;
    size_t n_replies;
    size_t n_running, n_done;
    bool ended;    /* no step is left to take */
    bool answered; /* some reply has a match for --answer, if that was given */
    size_t picked;
    size_t shortlist[MAX_SHORTLISTED]; /* the picked reply and the next best */
    size_t n_shortlisted;
    bool has_grammar;
    uint64_t seed;
    char error[512];  /* why generation failed, if it did */
    size_t n_cramped; /* replies that ended because the cache could not hold even one */

    bool saved;
    char save_error[512], tree_error[512];

    bough_search_info search;
    struct verify_tally verified;

    size_t n_prompt_tokens; /* a picture's rows too */
    bool prompt_read;
    size_t n_generated;      /* tokens, over all branches, end tokens too */
    size_t n_steps;          /* forward passes after the prompt's */
    size_t n_cells;          /* the most in use at once */
    size_t n_cells_unshared; /* what the branches would then have taken apart */
    size_t n_parked_bytes;   /* the most at once */
    uint64_t n_replayed;
    bough_drafter_stats draft;
    const char *kernels;
    int32_t n_threads;

    /* On the clock of elapsed_ms(), but that encoding pictures counts as reading the prompt. */
    double loaded_ms, prefilled_ms, generated_ms, saved_ms;
};

void outcome_release(struct outcome *outcome);

/* Keeps the first failure's message, since the calls that save the text come before the report. */
bough_status outcome_note(struct outcome *outcome, bough_status status);
bough_status outcome_no_memory(struct outcome *outcome);

/* Keeps a failure's message behind the flag that caused it. */
bough_status outcome_blame(struct outcome *outcome, const char *flag, const char *value,
                           bough_status status);

/* The log-probability per sampled token. An empty reply ranks below all others. */
static inline double reply_mean(const struct reply *reply)
{
    size_t n_sampled = reply->n_tokens - reply->n_forced;
    if (reply->n_tokens == 0) return -INFINITY;
    return n_sampled ? reply->logprob / (double)n_sampled : 0;
}

#endif
