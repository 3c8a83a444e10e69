/* Monte Carlo tree search, with `width` rollouts in each pass. A rollout leaves its whole path
 * among the arms, since the model has been paid for it. */
#include "base/util.h"
#include "search/arms.h"

#include <math.h>

/* A rollout waits while the untried share is this much smaller than that ahead of running ones,
 * since those are about to turn up better arms. */
enum { PATIENCE = 8 };

/* For an arm that has got its children. */
static bough_status open_arm(bough_search *search, const struct head *head, unsigned fork_flags)
{
    struct mcts *mcts = search->mcts;
    struct arm *arm = &mcts->arms[head->origin];
    TRY(search_fork(search, head->branch, fork_flags, &arm->branch));
    arm->state = ARM_OPEN;
    arm->spot = head->spot;
    arms_set_state(mcts, arm->first_child, ARM_UNTRIED);
    return BOUGH_OK;
}

static void enter(struct mcts *mcts, struct head *head, arm_id id)
{
    head->origin = id;
    mcts->arms[id].n_visits++;
    arms_set_state(mcts, id, ARM_BUSY);
}

static struct value value_of(const bough_search *search, const struct spot *spot)
{
    if (spot->failed || spot->pruned || (spot->candidate && !spot->candidate->complete))
        return isnan(spot->score) ? (struct value){FAILED, 0}
                                  : (struct value){FAILED_WITH_SCORE, spot->score};
    if (!isnan(spot->score)) return (struct value){PASSED, spot->score};
    return (struct value){PASSED, search_likelihood(search, spot->adjusted, spot->depth)};
}

/* A rollout has come to its end. */
static void back_up(bough_search *search, const struct head *head)
{
    arms_back_up(search->mcts, head->origin, value_of(search, spot_of(search, head)));
    for (spot_id id = head->spot;; id = search->spots[id].parent) {
        search->spots[id].n_visits++;
        if (id == ROOT_SPOT) break;
    }
}

static void close_arm(bough_search *search, const struct head *head)
{
    search->mcts->arms[head->origin].spot = head->spot;
    arms_set_state(search->mcts, head->origin, ARM_CLOSED);
    back_up(search, head);
}

static bough_status launch_one(bough_search *search)
{
    struct mcts *mcts = search->mcts;
    arm_id id = arms_select(mcts, search->options.exploration);
    const struct arm *from = &mcts->arms[mcts->arms[id].parent];
    struct head head = {from->branch, from->spot, .first = (uint32_t)mcts->n_rollouts++, .n = 1};
    enter(mcts, &head, id);
    if (!search->by_units) return head_grow(search, &head, mcts->arms[id].choice, ROOT_SPOT);
    TRY(RESERVE(search->ready.items, search->ready.capacity, search->ready.n + 1));
    TRY(search_fork(search, from->branch, 0, &head.branch));
    return heads_take(&search->ready, &head);
}

static bough_status launch(bough_search *search)
{
    while (search->ready.n + search->grown.n < (size_t)search->options.width) {
        const struct arm *root = &search->mcts->arms[ROOT_ARM];
        if (root->untried == 0 || root->untried * PATIENCE < root->busy) break;
        TRY(launch_one(search));
    }
    return BOUGH_OK;
}

/* ---- Rollouts ---------------------------------------------------------------------------- */

/* A head's `first` numbers its rollout, and so its random stream. */
static bough_status draw(bough_search *search, const struct head *head, bough_choice *choice,
                         double *log_mass)
{
    const bough_draw place = {bough_seed_derive(search->seed, head->first),
                              spot_of(search, head)->depth};
    return bough_branch_sample_many(search->tree, head->branch, &place, 1, choice, log_mass);
}

static double log_prior(bough_choice choice, double log_mass)
{
    return fmin(search_bounded(choice.adjusted) - search_bounded(log_mass), 0);
}

static bough_status end_stuck(bough_search *search, struct head *head)
{
    TRY(head_end_stuck(search, head));
    if (head->finish == BOUGH_FINISH_NONE) close_arm(search, head);
    return BOUGH_OK;
}

static bough_status expand_token(bough_search *search, struct head *head)
{
    struct mcts *mcts = search->mcts;
    size_t n = (size_t)search->options.max_children;
    TRY(bough_branch_get_top_tokens(search->tree, head->branch, 0, search->choices, n, &n, NULL));
    if (n == 0) return end_stuck(search, head);
    double top = search->choices[0].adjusted; /* siblings' priors are scaled to a sum of 1 */
    for (size_t i = 0; i < n; i++) {
        bough_choice choice = search->choices[i];
        TRY(arms_add(mcts, head->origin, choice, exp(log_prior(choice, top))));
    }
    TRY(open_arm(search, head, BOUGH_FORK_NO_LOGITS));
    if (search->options.no_rollouts) {
        if (head->spot != ROOT_SPOT) back_up(search, head);
        return BOUGH_OK;
    }

    bough_choice drawn;
    TRY(draw(search, head, &drawn, NULL));
    arm_id id = mcts->arms[head->origin].first_child;
    while (id != ROOT_ARM && mcts->arms[id].choice.token != drawn.token)
        id = mcts->arms[id].sibling;
    if (id == ROOT_ARM) {
        TRY(arms_add(mcts, head->origin, drawn, exp(log_prior(drawn, top))));
        id = mcts->arms[head->origin].first_child;
    }
    enter(mcts, head, id);
    return head_grow(search, head, drawn, ROOT_SPOT);
}

/* The arm's branch keeps its last token pending, so a later rollout gets its logits in a pass with
 * the others. */
static bough_status open_unit(bough_search *search, struct head *head)
{
    for (int32_t i = 0; i < search->options.max_children; i++)
        TRY(arms_add(search->mcts, head->origin, (bough_choice){0}, 1));
    return open_arm(search, head, 0);
}

/* A head's weight is the sum of the log-priors of its unit so far. */
static bough_status expand_in_unit(bough_search *search, struct head *head)
{
    if (head->origin == ROOT_ARM) {
        TRY(open_unit(search, head));
        enter(search->mcts, head, search->mcts->arms[ROOT_ARM].first_child);
    }
    bough_choice drawn;
    double log_mass;
    bough_status status = draw(search, head, &drawn, &log_mass);
    if (status == BOUGH_ENOTOKEN) return end_stuck(search, head);
    TRY(status);
    spot_id known = spot_of(search, head)->first_child;
    while (known != ROOT_SPOT && search->spots[known].token != drawn.token)
        known = search->spots[known].sibling;
    head->weight += log_prior(drawn, log_mass);
    return head_grow(search, head, drawn, known);
}

static bough_status expand(bough_search *search)
{
    for (size_t i = 0; i < search->batch.n; i++)
        TRY((search->by_units ? expand_in_unit : expand_token)(search, &search->batch.items[i]));
    return BOUGH_OK;
}

/* Gives an arm the prior of the unit that it turned out to be: the geometric mean of its tokens'.
 * False if a sibling is that unit already. */
static bool weigh_unit(bough_search *search, struct head *head)
{
    struct arm *arms = search->mcts->arms, *arm = &arms[head->origin];
    for (arm_id id = arms[arm->parent].first_child; id != ROOT_ARM; id = arms[id].sibling) {
        if (arms[id].spot != head->spot || arms[id].state < ARM_OPEN) continue;
        arm->prior = LEAST_PRIOR;
        arms_set_state(search->mcts, head->origin, ARM_CLOSED);
        return false;
    }
    uint32_t n_tokens = spot_of(search, head)->depth - search->spots[arms[arm->parent].spot].depth;
    arm->prior = fmax(exp(head->weight / MAX(n_tokens, 1)), LEAST_PRIOR);
    head->weight = 0;
    return true;
}

static bough_status settle_head(bough_search *search, struct head *head)
{
    struct mcts *mcts = search->mcts;
    bool ends_unit = search->by_units && head->at_unit_end;
    if (head->finish != BOUGH_FINISH_NONE) spot_of(search, head)->candidate->n_samples++;
    if (ends_unit && !weigh_unit(search, head)) return BOUGH_OK;
    if (head->finish != BOUGH_FINISH_NONE || spot_of(search, head)->failed) {
        if (head->finish == BOUGH_FINISH_NONE) head_give_up(search, head);
        close_arm(search, head);
        return BOUGH_OK;
    }
    if (ends_unit) {
        TRY(open_unit(search, head));
        if (search->options.no_rollouts) {
            back_up(search, head);
            return BOUGH_OK;
        }
        enter(mcts, head, mcts->arms[head->origin].first_child);
    }
    return heads_take(&search->ready, head);
}

static bough_status settle(bough_search *search)
{
    for (size_t i = 0; i < search->grown.n; i++) TRY(settle_head(search, &search->grown.items[i]));
    if (search->ready.n == 0 && search->mcts->arms[ROOT_ARM].untried == 0)
        search->info.end = BOUGH_SEARCH_FINISHED;
    return BOUGH_OK;
}

/* ---- Start and end ----------------------------------------------------------------------- */

static bough_status start(bough_search *search, struct head *root)
{
    TRY(RESERVE(search->choices, search->choices_capacity, (size_t)search->options.max_children));
    struct mcts *mcts = search->mcts = mem_alloc(1, sizeof *mcts);
    if (!mcts) return FAIL_NO_MEMORY();
    *mcts = (struct mcts){.n_rollouts = 1};
    TRY(arms_add(mcts, ROOT_ARM, (bough_choice){0}, 1));
    root->n = 1;
    enter(mcts, root, ROOT_ARM);
    return BOUGH_OK;
}

static void release(bough_search *search)
{
    struct mcts *mcts = search->mcts;
    if (!mcts) return;
    if (mcts->n_arms > 0 && !search->leader && search->options.no_rollouts) {
        const struct arm *arm = &mcts->arms[arms_main_line(mcts)]; /* all that there is to show */
        candidates_add_unfinished(search, &(struct head){arm->branch, arm->spot, .n = 1});
    }
    /* The oldest first, so that the cells of a whole rollout go in one call of the engine. */
    for (size_t i = 0; i < mcts->n_arms; i++)
        bough_branch_prune(search->tree, mcts->arms[i].branch);
    bough_free(mcts->arms);
    bough_free(mcts);
    search->mcts = NULL;
}

const struct method mcts_method = {start, expand, settle, launch, .release = release};
