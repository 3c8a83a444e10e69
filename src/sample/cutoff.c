/* A radix selection. Each round sums the weights in buckets that span the ranks still in play, and
 * goes on with the one bucket in which the target is reached. A round narrows the span by at least
 * MIN_BUCKETS / 2, so no input is slow, as ties and sorted runs are for quickselect. */
#include "sample/cutoff.h"

#include "base/util.h"

#include <string.h>

enum { MIN_BUCKETS = 16, MAX_BUCKETS = 512 };

#define SIGN_BIT 0x80000000U

/* Maps a float's bits to an integer that falls as the float rises, and back again. */
static uint32_t flip(uint32_t bits)
{
    return bits & SIGN_BIT ? bits : bits ^ ~SIGN_BIT;
}

static uint32_t rank_of(float score)
{
    uint32_t bits;
    score += 0.0F; /* -0 ties with 0 */
    memcpy(&bits, &score, sizeof bits);
    return flip(bits);
}

static float score_of(uint32_t rank)
{
    float score;
    uint32_t bits = flip(rank);
    memcpy(&score, &bits, sizeof score);
    return score;
}

/* Keeps the items of the bucket that reaches `*target`, takes the weight of the better ones off the
 * target, and returns how many are left. */
static size_t narrow(struct cutoff_item *items, size_t n, uint32_t best, uint32_t worst,
                     double *target)
{
    size_t n_buckets = MIN(MAX(n / 2, MIN_BUCKETS), MAX_BUCKETS);
    unsigned shift = 0;
    while ((worst - best) >> shift >= n_buckets) shift++;
    uint32_t last = (worst - best) >> shift;

    double sums[MAX_BUCKETS];
    memset(sums, 0, (last + 1) * sizeof *sums);
    for (size_t i = 0; i < n; i++) sums[(items[i].rank - best) >> shift] += items[i].weight;

    /* Rounding may leave the target out of reach; the last bucket is never empty. */
    uint32_t bucket = 0;
    while (bucket < last && sums[bucket] < *target) *target -= sums[bucket++];

    size_t n_left = 0;
    for (size_t i = 0; i < n; i++) {
        struct cutoff_item item = items[i];
        items[n_left] = item;
        n_left += (item.rank - best) >> shift == bucket;
    }
    return n_left;
}

struct cutoff cutoff_find(const float *scores, const float *weights, size_t n, double target,
                          struct cutoff_item *scratch)
{
    for (size_t i = 0; i < n; i++)
        scratch[i] = (struct cutoff_item){rank_of(scores[i]), weights ? weights[i] : 1};

    for (;;) {
        uint32_t best = UINT32_MAX, worst = 0;
        for (size_t i = 0; i < n; i++) {
            best = MIN(best, scratch[i].rank);
            worst = MAX(worst, scratch[i].rank);
        }
        if (best >= worst) return (struct cutoff){.score = score_of(best), .wanted = target};
        n = narrow(scratch, n, best, worst, &target);
    }
}
