/* Guesses for speculative decoding, from the text so far or from a smaller model. */
#ifndef BOUGH_DRAFT_DRAFTER_H
#define BOUGH_DRAFT_DRAFTER_H

#include "tree/tree.h"

/* A lookup matches the last 8, 4, 3 or 2 tokens. */
enum { N_ORDERS = 4, LONGEST_ORDER = 8 };

/* What a drafter knows of one branch. */
struct follower {
    bough_branch handle; /* 0 if the entry is free */
    uint64_t last_step;
    uint32_t n_seen;    /* of its tokens, */
    uint32_t n_rewinds; /* as of this many rewinds */

    /* This step's. A guess is worth its `odds`: that it and all before it are right. */
    struct branch *branch;
    size_t n_guesses;
    bough_token guesses[BOUGH_MAX_GUESSES];
    float odds[BOUGH_MAX_GUESSES];

    union {
        struct {
            uint64_t family;                   /* sets its root's text apart from other roots' */
            bough_token recent[LONGEST_ORDER]; /* the last that were seen */
            float hit_rates[N_ORDERS];
            size_t n_expected;                 /* what it last proposed, guessed or not, */
            uint8_t orders[BOUGH_MAX_GUESSES]; /* and by which order each was found */
        } lookup;
        struct {
            bough_branch mirror;     /* in the draft model's tree, or 0 */
            float n_right, n_tried;  /* with older guesses counting for less */
            uint32_t rest, n_rested; /* steps without guesses, before they are tried again */
        } model;
    };
};

/* More than can be in one pass, so that a branch which sits some steps out is not forgotten. */
enum { MAX_FOLLOWERS = 2 * BOUGH_MAX_SEQUENCES };

struct bough_drafter {
    uint32_t tree_id; /* its first generation, which no other tree has */
    size_t max_guesses;
    float token_cost;
    bough_drafter_stats stats;

    struct follower followers[MAX_FOLLOWERS];
    size_t n_followers;                           /* the entries that have been used */
    struct follower *active[BOUGH_MAX_SEQUENCES]; /* this step's */
    size_t n_active;
    bough_guess *call;
    size_t call_capacity;
    struct entry *entries; /* scratch */
    size_t entries_capacity;

    /* For lookups: what last followed each run of tokens. */
    struct continuation *table;
    size_t table_size;

    /* For a model. */
    bough_tree *tree;
    float model_cost; /* of its passes, as a share of the larger model's */
};

/* The branch's entries from `first` on, in the drafter's scratch. */
bough_status drafter_read(bough_drafter *drafter, const bough_tree *tree, const struct state *state,
                          uint32_t first);

/* Each source has the same steps. `propose` sets the odds of as many guesses as `n_guesses` allows,
 * and lowers that to what it has. The drafter then lowers it to what is worth making. */

bough_status lookup_init(bough_drafter *drafter, const bough_tree *tree);
void lookup_follow(const bough_tree *tree, struct follower *follower);
void lookup_restart(struct follower *follower);
bough_status lookup_read(bough_drafter *drafter, const bough_tree *tree, struct follower *follower);
void lookup_propose(const bough_drafter *drafter, struct follower *follower);

bough_status draft_model_init(bough_drafter *drafter, const bough_tree *tree,
                              const bough_drafter_options *options);
void draft_model_follow(struct follower *follower);
void draft_model_forget(bough_drafter *drafter, struct follower *follower);
void draft_model_propose(struct follower *follower);
bough_status draft_model_guess(bough_drafter *drafter, const bough_tree *tree);
void draft_model_learn(struct follower *follower, size_t n_checked, size_t n_right);

#endif
