/* Sequential Monte Carlo. A particle's weight is the product of the mass that its grammar and bias
 * left at each token, which undoes their renormalising, and of e to the power of its last score.
 * The particles wait for each other in `resting` at the end of each unit; finished ones stay. */
#include "search/search.h"

#include <math.h>

static bough_status start(bough_search *search, struct head *root)
{
    return samples_start(search, root, (size_t)search->options.width);
}

static double potential(const struct spot *spot)
{
    return isnan(spot->score) ? 0 : spot->score;
}

/* Of each of the head's particles. */
static double log_weight(const bough_search *search, const struct head *head)
{
    return head->weight + potential(spot_of(search, head));
}

struct totals {
    double top;          /* the largest log-weight, */
    double sum, squares; /* and the weights divided by that one */
};

static double share(const bough_search *search, const struct head *head, struct totals totals)
{
    return head->n * exp(log_weight(search, head) - totals.top);
}

static struct totals add_up(const bough_search *search)
{
    const struct heads *resting = &search->resting;
    struct totals totals = {.top = -INFINITY};
    for (size_t i = 0; i < resting->n; i++)
        totals.top = fmax(totals.top, log_weight(search, &resting->items[i]));
    for (size_t i = 0; i < resting->n; i++) {
        double weight = share(search, &resting->items[i], totals);
        totals.sum += weight;
        totals.squares += weight * weight / resting->items[i].n;
    }
    return totals;
}

/* Systematic resampling: one random offset, and then even steps through the weights. */
static void resample(bough_search *search, struct totals totals)
{
    uint32_t n_particles = (uint32_t)search->options.width, n_dealt = 0;
    uint64_t bits = bough_seed_derive(~search->seed, search->info.n_resamplings++);
    double offset = (double)(bits >> 11) * 0x1p-53, sum = 0;
    samples_reseed(search);

    struct heads *resting = &search->resting;
    size_t n_kept = 0;
    for (size_t i = 0; i < resting->n; i++) {
        struct head head = resting->items[i];
        sum += share(search, &head, totals);
        uint32_t reached = (uint32_t)fmin(sum / totals.sum * n_particles + offset, n_particles);
        head.first = n_dealt;
        head.n = reached - n_dealt;
        head.weight = search->info.log_evidence - potential(spot_of(search, &head));
        n_dealt = reached;
        if (head.n > 0)
            resting->items[n_kept++] = head;
        else if (head.branch)
            head_give_up(search, &head);
    }
    resting->n = n_kept;
}

static bough_status start_round(bough_search *search)
{
    struct heads *resting = &search->resting;
    struct totals totals = add_up(search);
    double n_particles = search->options.width;
    search->info.log_evidence = totals.top + log(totals.sum / n_particles);
    bool growing = false;
    for (size_t i = 0; i < resting->n; i++) growing |= resting->items[i].branch != 0;
    if (growing &&
        totals.sum * totals.sum < search->options.resample_below * n_particles * totals.squares)
        resample(search, totals);

    TRY(RESERVE(search->ready.items, search->ready.capacity, resting->n));
    size_t n_finished = 0;
    for (size_t i = 0; i < resting->n; i++)
        if (resting->items[i].branch)
            search->ready.items[search->ready.n++] = resting->items[i];
        else
            resting->items[n_finished++] = resting->items[i];
    resting->n = n_finished;
    if (search->ready.n == 0) search->info.end = BOUGH_SEARCH_FINISHED;
    return BOUGH_OK;
}

/* A particle of weight 0 is in no list, and still counts in the width. */
static bough_status settle(bough_search *search)
{
    search->ranked = false;
    for (size_t i = 0; i < search->grown.n; i++) {
        struct head *head = &search->grown.items[i];
        const struct spot *spot = spot_of(search, head);
        if (head->finish != BOUGH_FINISH_NONE) {
            struct head finished = *head;
            finished.branch = 0;
            if (!spot->failed && spot->candidate->complete)
                TRY(heads_take(&search->resting, &finished));
        } else if (spot->failed) {
            head_give_up(search, head);
        } else {
            TRY(heads_take(head->at_unit_end ? &search->resting : &search->ready, head));
        }
    }
    return search->ready.n == 0 ? start_round(search) : BOUGH_OK;
}

static void weigh(bough_search *search)
{
    for (size_t i = 0; i < search->info.n_candidates; i++) {
        bough_candidate *candidate = search->candidates[i];
        candidate->weight = 0;
        if (candidate->finish != BOUGH_FINISH_NONE) candidate->n_samples = 0;
    }
    struct totals totals = add_up(search);
    for (size_t i = 0; i < search->resting.n; i++) {
        const struct head *head = &search->resting.items[i];
        bough_candidate *candidate = spot_of(search, head)->candidate;
        if (!candidate) continue;
        candidate->weight = share(search, head, totals) / totals.sum;
        candidate->n_samples = head->n;
    }
}

const struct method smc_method = {start, samples_expand, settle, .weigh = weigh,
                                  .release = samples_release};
