/* What the search methods share. This folder uses the tree through bough.h alone.
 *
 * A step decodes some heads, and the method makes their children. Those are scored together, and
 * the method then decides which of them go on. */
#ifndef BOUGH_SEARCH_SEARCH_H
#define BOUGH_SEARCH_SEARCH_H

#include "base/alloc.h"
#include "base/clock.h"

typedef uint32_t spot_id;

enum { ROOT_SPOT = 0 }; /* it is nobody's child, so among children it stands for none */

/* A token of the explored tree, and with it the reply that ends there. */
struct spot {
    double logprob, adjusted; /* sums from the root; see bough_choice */
    double score;             /* the last that the scorer gave on the way here, or NaN */
    bough_candidate *candidate;
    bough_token token;
    spot_id parent, first_child, sibling; /* the youngest child comes first */
    uint32_t depth;
    uint32_t n_visits; /* samples, particles or rollouts that came this way */
    bool judged;       /* the scorer has seen this very reply, */
    bool failed;       /* and did not pass it */
    bool pruned;
};

/* A reply that is growing, or has just finished. Its last token is pending. */
struct head {
    bough_branch branch; /* 0 once it has been let go of */
    spot_id spot;
    bough_finish finish;
    bool at_unit_end; /* always, in a search by tokens */
    /* The rest is the method's, and a child starts with its parent's. */
    uint32_t first, n; /* the samples that agree so far; see samples.c */
    uint32_t origin;   /* the beam that it comes from, or the arm of MCTS that it is on */
    double weight;
};

struct heads {
    struct head *items;
    size_t n, capacity;
};

struct vote {
    size_t n_open;     /* samples that are still growing */
    size_t next_count; /* the vote cannot be decided while more are */
    double best_mean;  /* of the finished replies that could win */
    bool has_majority; /* one head may still decide it alone */
};

struct method {
    bough_status (*start)(bough_search *search, struct head *root);
    /* The heads in `batch` have their logits. Those that it leaves there are let go of. */
    bough_status (*expand)(bough_search *search);
    /* The heads in `grown` have been scored. Likewise. */
    bough_status (*settle)(bough_search *search);
    /* The rest may be NULL. `launch` can add to `grown`, which is then scored and settled too. */
    bough_status (*launch)(bough_search *search);
    void (*weigh)(bough_search *search); /* sets the candidates' weights, and may reorder them */
    void (*release)(bough_search *search);
};

extern const struct method best_method, vote_method, token_beam_method, unit_beam_method,
    mcts_method, smc_method;

struct bough_search {
    bough_tree *tree; /* NULL once it has ended */
    bough_model *model;
    bough_search_options options; /* with what follows from the defaults filled in */
    const struct method *method;
    bough_search_info info;
    bool stepping, cancelled;
    double started;
    uint64_t seed;
    bool by_units;
    bool only_falls; /* no bias, steer or penalty can make a token likelier than certain */
    bough_text_cursor text_start;

    struct spot *spots;
    size_t n_spots, spots_capacity;

    /* Every branch of the search is in one of these, or the method releases it. */
    struct heads ready; /* a stack, so that samples run to their ends rather than take turns */
    struct heads batch, grown;
    struct heads resting; /* until `ready` is empty */
    size_t max_batch;
    bough_branch handles[BOUGH_MAX_SEQUENCES];

    bough_candidate **candidates, **unjudged;
    size_t candidates_capacity, unjudged_capacity;
    bool ranked;
    const bough_candidate *leader; /* the best finished one, weights aside */
    bough_candidate *fallback;     /* the best that the scorer gave up, in case there is no other */
    char dead_end[256];            /* why a reply last had no token to go on with */

    bough_choice *choices;
    size_t choices_capacity;
    struct samples *samples;
    struct vote vote;
    struct beam *beam;
    struct mcts *mcts;
};

static inline struct spot *spot_of(const bough_search *search, const struct head *head)
{
    return &search->spots[head->spot];
}

/* Keeps sums and differences of log-probabilities and scores finite. */
double search_bounded(double value);

/* Reads the options and the branch, and chooses the method. */
bough_status search_set_up(bough_search *search, bough_branch branch,
                           const bough_search_options *options);

/* ---- heads.c ----------------------------------------------------------------------------- */

/* Moves a head, with its branch, to the end of a list. */
bough_status heads_take(struct heads *heads, struct head *head);

/* Lets go of their branches, and empties the list. */
void heads_clear(bough_search *search, struct heads *heads);

/* Counts an unfinished head as given up, and lets go of its branch. */
void head_give_up(bough_search *search, struct head *head);

/* A detached fork with the steer callback. `flags` are further BOUGH_FORK_*. */
bough_status search_fork(bough_search *search, bough_branch branch, unsigned flags,
                         bough_branch *fork);

/* Adds the head's child with one more token to `grown`. `spot` is that reply's if it has one
 * already, or else ROOT_SPOT. */
bough_status head_grow(bough_search *search, const struct head *head, bough_choice choice,
                       spot_id spot);

/* For a head with no token to pick. Where its grammar is complete that is a reply's end, and it
 * moves to `grown`. Otherwise it is given up. */
bough_status head_end_stuck(bough_search *search, struct head *head);

/* ---- candidates.c ------------------------------------------------------------------------ */

/* The score of a reply without a scorer's. */
double search_likelihood(const bough_search *search, double adjusted, size_t n_tokens);

/* Makes candidates of the finished heads in `grown`, and has the scorer see what it should. */
bough_status candidates_judge(bough_search *search);

/* Makes a candidate of a head that the search will not finish. */
bough_status candidates_add_unfinished(bough_search *search, const struct head *head);

/* Adds the fallback if there is no candidate. */
bough_status candidates_fall_back(bough_search *search);

void candidates_rank(bough_search *search);

/* Whether no reply that grows from these heads could outrank the leader. */
bool candidates_leader_is_safe(const bough_search *search, const struct heads *heads);

/* ---- samples.c: a population of samples, where those that agree so far share a head ------- */

bough_status samples_start(bough_search *search, struct head *root, size_t n_samples);
void samples_release(bough_search *search);

/* Draws a token for each sample of the batch. A child's weight gains its parent's log_mass. */
bough_status samples_expand(bough_search *search);

/* Gives every sample a new random stream, before the caller deals them out to heads again. */
void samples_reseed(bough_search *search);

#endif
