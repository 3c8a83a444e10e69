/* Best-of-N and voting: independent samples, of which the weak may be given up early. */
#include "base/util.h"
#include "search/search.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bough_status start(bough_search *search, struct head *root)
{
    search->vote = (struct vote){.n_open = (size_t)search->options.width, .best_mean = -INFINITY};
    search->vote.next_count = search->vote.n_open;
    search->vote.has_majority = search->options.stop_early && !search->options.confidence;
    return samples_start(search, root, search->vote.n_open);
}

static bough_status expand(bough_search *search)
{
    TRY(samples_expand(search));
    /* What met a dead end has no child, so count the batch out and `grown` in. */
    for (size_t i = 0; i < search->batch.n; i++) search->vote.n_open -= search->batch.items[i].n;
    return BOUGH_OK;
}

/* ---- Pruning ----------------------------------------------------------------------------- */

static double mean_of(const struct spot *spot)
{
    return spot->adjusted / MAX(spot->depth, 1);
}

static bool is_long_enough(const bough_search *search, const struct head *head)
{
    const struct spot *spot = spot_of(search, head);
    return head->finish == BOUGH_FINISH_NONE && !spot->failed &&
           spot->depth >= (uint32_t)search->options.prune_after;
}

/* Scores are compared with scores, and means with means. */
static void prune_the_weak(bough_search *search)
{
    double best_mean = search->vote.best_mean, best_score = -INFINITY;
    struct head *heads = search->grown.items;
    for (size_t i = 0; i < search->grown.n; i++) {
        if (!is_long_enough(search, &heads[i])) continue;
        best_mean = fmax(best_mean, mean_of(spot_of(search, &heads[i])));
        best_score = fmax(best_score, spot_of(search, &heads[i])->score);
    }
    for (size_t i = 0; i < search->grown.n; i++) {
        const struct spot *spot = spot_of(search, &heads[i]);
        double gap = isnan(spot->score) ? best_mean - mean_of(spot) : best_score - spot->score;
        if (is_long_enough(search, &heads[i]) && gap > search->options.prune_margin)
            head_give_up(search, &heads[i]);
    }
}

static bough_status sort_out(bough_search *search)
{
    for (size_t i = 0; i < search->grown.n; i++) {
        struct head *head = &search->grown.items[i];
        const struct spot *spot = spot_of(search, head);
        if (head->finish == BOUGH_FINISH_NONE) {
            if (spot->failed) head_give_up(search, head);
            continue;
        }
        spot->candidate->n_samples = head->n;
        if (!spot->failed && spot->candidate->complete && spot->candidate->answer)
            search->vote.best_mean = fmax(search->vote.best_mean, mean_of(spot));
    }
    if (search->options.prune_margin > 0) prune_the_weak(search);
    for (size_t i = 0; i < search->grown.n; i++) {
        struct head *head = &search->grown.items[i];
        if (head->finish != BOUGH_FINISH_NONE || !head->branch) continue;
        search->vote.n_open += head->n;
        TRY(heads_take(&search->ready, head));
    }
    if (search->vote.n_open == 0) search->info.end = BOUGH_SEARCH_FINISHED;
    return BOUGH_OK;
}

static bough_status settle_best(bough_search *search)
{
    TRY(sort_out(search));
    if (search->ready.n > 0 && search->options.stop_early &&
        candidates_leader_is_safe(search, &search->ready))
        search->info.end = BOUGH_SEARCH_DECIDED;
    return BOUGH_OK;
}

const struct method best_method = {start, expand, settle_best, .release = samples_release};

/* ---- Counting ---------------------------------------------------------------------------- */

/* Replies that failed or are incomplete rank below the rest, so they vote among themselves. */
enum { NO_VOTE = -1, FIRST_CLASS = 3 };

static int class_of(const bough_candidate *candidate)
{
    if (!candidate->answer || candidate->finish == BOUGH_FINISH_NONE) return NO_VOTE;
    return 2 * candidate->passed + candidate->complete;
}

static int by_answer(const void *left, const void *right)
{
    const bough_candidate *a = *(bough_candidate *const *)left,
                          *b = *(bough_candidate *const *)right;
    if (class_of(a) != class_of(b) || class_of(a) == NO_VOTE) return class_of(b) - class_of(a);
    if (a->n_answer_bytes != b->n_answer_bytes)
        return a->n_answer_bytes < b->n_answer_bytes ? -1 : 1;
    return memcmp(a->answer, b->answer, a->n_answer_bytes);
}

/* A sample's is at most 1. */
static double votes_of(const bough_search *search, const bough_candidate *candidate)
{
    if (class_of(candidate) == NO_VOTE) return 0;
    double mean = candidate->logprob / (double)MAX(candidate->n_tokens, 1);
    return (double)candidate->n_samples * (search->options.confidence ? exp(mean) : 1);
}

/* Sets the weights. Returns how far the first class's best answer is ahead of its second. */
static double count(bough_search *search)
{
    bough_candidate **all = search->candidates;
    size_t n = search->info.n_candidates;
    if (n > 1) qsort(all, n, sizeof(bough_candidate *), by_answer);
    search->ranked = false;
    double most = 0, second = 0;
    for (size_t first = 0, end; first < n; first = end) {
        double votes = 0;
        for (end = first; end < n && by_answer(&all[first], &all[end]) == 0; end++)
            votes += votes_of(search, all[end]);
        for (size_t i = first; i < end; i++) all[i]->weight = votes;
        if (class_of(all[first]) != FIRST_CLASS) continue;
        second = fmax(second, fmin(most, votes));
        most = fmax(most, votes);
    }
    return most - second;
}

static void weigh(bough_search *search)
{
    count(search);
}

/* While most samples are one reply, that alone can decide the vote, and the others wait. */
static bough_status follow_majority(bough_search *search)
{
    struct heads *ready = &search->ready, *resting = &search->resting;
    size_t most = 0;
    while (most < ready->n && 2 * ready->items[most].n <= (uint32_t)search->options.width) most++;
    if (most == ready->n) {
        search->vote.has_majority = false;
        for (; resting->n > 0; resting->n--)
            TRY(heads_take(ready, &resting->items[resting->n - 1]));
        return BOUGH_OK;
    }
    for (size_t i = 0; i < ready->n; i++)
        if (i != most) TRY(heads_take(resting, &ready->items[i]));
    ready->items[0] = ready->items[most];
    ready->n = 1;
    return BOUGH_OK;
}

static bough_status settle_vote(bough_search *search)
{
    TRY(sort_out(search));
    struct vote *vote = &search->vote;
    if (vote->has_majority) TRY(follow_majority(search));
    if (!search->options.stop_early || vote->n_open == 0 || vote->n_open > vote->next_count)
        return BOUGH_OK;
    double lacking = (double)vote->n_open - count(search);
    /* A sample that ends makes up at most 2 of that, so there is no need to count before then. */
    if (lacking < 0)
        search->info.end = BOUGH_SEARCH_DECIDED;
    else
        vote->next_count = vote->n_open - (size_t)(lacking / 2) - 1;
    return BOUGH_OK;
}

const struct method vote_method = {start, expand, settle_vote, .weigh = weigh,
                                   .release = samples_release};
