#include "search/arms.h"

#include <math.h>

bough_status arms_add(struct mcts *mcts, arm_id parent, bough_choice choice, double prior)
{
    if (mcts->n_arms == UINT32_MAX)
        return FAIL(BOUGH_ELIMIT, "the search has reached %zu arms", mcts->n_arms);
    TRY(RESERVE(mcts->arms, mcts->capacity, mcts->n_arms + 1));
    arm_id id = (arm_id)mcts->n_arms++;
    mcts->arms[id] = (struct arm){
        .untried = 1, .prior = fmax(prior, LEAST_PRIOR), .choice = choice, .parent = parent};
    if (id == ROOT_ARM) return BOUGH_OK;
    mcts->arms[id].sibling = mcts->arms[parent].first_child;
    mcts->arms[parent].first_child = id;
    return BOUGH_OK;
}

void arms_set_state(struct mcts *mcts, arm_id id, enum arm_state state)
{
    struct arm *arms = mcts->arms;
    arms[id].state = state;
    arms[id].untried = state == ARM_UNTRIED;
    arms[id].busy = state == ARM_BUSY;
    while (id != ROOT_ARM) {
        id = arms[id].parent;
        double priors = 0, untried = 0, busy = 0;
        for (arm_id child = arms[id].first_child; child != ROOT_ARM; child = arms[child].sibling) {
            priors += arms[child].prior;
            untried += arms[child].prior * arms[child].untried;
            busy += arms[child].prior * arms[child].busy;
        }
        arms[id].priors = priors;
        arms[id].untried = untried / priors;
        arms[id].busy = busy / priors;
    }
}

static bool is_better(struct value a, struct value b)
{
    return a.grade != b.grade ? a.grade > b.grade : a.score > b.score;
}

void arms_back_up(struct mcts *mcts, arm_id id, struct value value)
{
    for (; is_better(value, mcts->arms[id].best); id = mcts->arms[id].parent)
        mcts->arms[id].best = value;
}

/* The values of an arm's children. */
struct spread {
    struct value best;
    double lowest;  /* of the scores with the best one's grade */
    bool has_worse; /* some have a lower grade */
};

static struct spread spread_below(const struct arm *arms, const struct arm *parent)
{
    struct spread spread = {.lowest = INFINITY};
    for (arm_id id = parent->first_child; id != ROOT_ARM; id = arms[id].sibling)
        if (is_better(arms[id].best, spread.best)) spread.best = arms[id].best;
    for (arm_id id = parent->first_child; id != ROOT_ARM; id = arms[id].sibling) {
        if (arms[id].best.grade == spread.best.grade)
            spread.lowest = fmin(spread.lowest, arms[id].best.score);
        else if (arms[id].best.grade != NO_VALUE)
            spread.has_worse = true;
    }
    return spread;
}

/* From 0 to 1. */
static double scaled(struct value value, struct spread spread)
{
    if (value.grade != spread.best.grade) return 0;
    double range = spread.best.score - spread.lowest;
    if (range == 0) return spread.has_worse;
    double share = (value.score - spread.lowest) / range;
    return spread.has_worse ? (1 + share) / 2 : share;
}

arm_id arms_select(struct mcts *mcts, double exploration)
{
    struct arm *arms = mcts->arms;
    arm_id at = ROOT_ARM;
    while (arms[at].state == ARM_OPEN) {
        struct arm *parent = &arms[at];
        double scale = exploration * sqrt(++parent->n_visits) / parent->priors;
        struct spread spread = spread_below(arms, parent);
        double best = -INFINITY;
        for (arm_id id = parent->first_child; id != ROOT_ARM; id = arms[id].sibling) {
            const struct arm *arm = &arms[id];
            double puct = scaled(arm->best, spread) + scale * arm->prior / (1 + arm->n_visits);
            if (arm->untried == 0 || arm->untried * puct < best) continue;
            best = arm->untried * puct;
            at = id;
        }
    }
    return at;
}

arm_id arms_main_line(const struct mcts *mcts)
{
    const struct arm *arms = mcts->arms;
    for (arm_id at = ROOT_ARM, next;; at = next) {
        next = at;
        for (arm_id id = arms[at].first_child; id != ROOT_ARM; id = arms[id].sibling)
            if (arms[id].state == ARM_OPEN &&
                (next == at || arms[id].n_visits >= arms[next].n_visits))
                next = id;
        if (next == at) return at;
    }
}
