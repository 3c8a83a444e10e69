/* Where a sorted list would be cut, found without sorting it.
 *
 * Top-k, top-p and typical sampling all ask one question: taking items from the highest score down,
 * and equal ones in the order given, which are needed for their weights to reach a target? */
#ifndef BOUGH_SAMPLE_CUTOFF_H
#define BOUGH_SAMPLE_CUTOFF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct cutoff {
    float score;   /* items above it are kept, and items below it are not */
    double wanted; /* the weight still to come from items of just this score */
    bool closed;   /* they have given it */
};

struct cutoff_item {
    uint32_t rank;
    float weight;
};

/* Takes time linear in n > 0 for any scores, of which none is NaN. NULL weights are all 1.
 * `scratch` has room for n. The best item is always kept. */
struct cutoff cutoff_find(const float *scores, const float *weights, size_t n, double target,
                          struct cutoff_item *scratch);

/* Ask once for each item, in order. */
static inline bool cutoff_keeps(struct cutoff *cutoff, float score, float weight)
{
    if (score != cutoff->score) return score > cutoff->score;
    if (cutoff->closed) return false;
    cutoff->wanted -= weight;
    cutoff->closed = cutoff->wanted <= 0;
    return true;
}

#endif
