/* The tree of MCTS, and the choice of where to go next.
 *
 * An arm is one way on from a place: one of its likeliest tokens, or a unit that is yet to be
 * sampled. PUCT is changed in three ways, as there is no opponent and only the best reply counts:
 * - An arm is worth the best rollout through it, and not their mean.
 * - Values are scaled among siblings, so a small gain deep in a reply is followed as keenly as a
 *   large one at its start. Where siblings are level, the priors decide.
 * - The result is multiplied by `untried`, the share of the priors below the arm that no rollout
 *   has taken. So no reply is made twice, and a search that has tried everything ends. */
#ifndef BOUGH_SEARCH_ARMS_H
#define BOUGH_SEARCH_ARMS_H

#include "search/search.h"

typedef uint32_t arm_id;

enum { ROOT_ARM = 0 }; /* among children it stands for none */

enum arm_state {
    ARM_UNTRIED,
    ARM_BUSY, /* a rollout is on it */
    ARM_OPEN, /* it has children, and a branch to go on from */
    ARM_CLOSED
};

/* What a rollout came to. The grade counts before the score. */
struct value {
    enum { NO_VALUE, FAILED, FAILED_WITH_SCORE, PASSED } grade;
    double score;
};

struct arm {
    bough_branch branch;
    double untried, busy; /* shares of the priors at and below it */
    double prior;         /* to be divided by its parent's `priors` */
    double priors;
    struct value best;
    bough_choice choice; /* in a search by tokens */
    spot_id spot;        /* where it ends, once that is known */
    arm_id parent, first_child, sibling;
    uint32_t n_visits; /* rollouts, running ones too */
    enum arm_state state;
};

struct mcts {
    struct arm *arms;
    size_t n_arms, capacity;
    uint64_t n_rollouts;
};

/* So that every arm is tried in the end. */
#define LEAST_PRIOR 1e-12

/* An untried arm, as the first of the parent's children. The very first is the root. */
bough_status arms_add(struct mcts *mcts, arm_id parent, bough_choice choice, double prior);

/* Gives an arm a state other than open, and works out the shares above it again. */
void arms_set_state(struct mcts *mcts, arm_id id, enum arm_state state);

void arms_back_up(struct mcts *mcts, arm_id id, struct value value);

/* Walks from the root to an untried arm, of which there is one, and counts the visit on the way. */
arm_id arms_select(struct mcts *mcts, double exploration);

/* Where the most visited open arms lead. */
arm_id arms_main_line(const struct mcts *mcts);

#endif
