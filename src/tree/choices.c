/* What may come next on a branch, for callers that take more than one way on. */
#include "base/util.h"
#include "sample/sampler.h"
#include "sample/stream.h"
#include "tree/tree.h"

#include <math.h>
#include <stdlib.h>

static bough_choice describe(bough_tree *tree, struct row *row, bough_token token)
{
    struct softmax raw = rows_softmax(&tree->rows, row);
    return (bough_choice){token, (float)softmax_logprob(raw, row->logits[token]),
                          (float)softmax_logprob(raw, sampler_logit(tree->sampler, token))};
}

static double mass_left(bough_tree *tree, struct row *row)
{
    if (!sampler_has_edits(tree->sampler)) return 0;
    struct softmax left = sampler_softmax(tree->sampler);
    return softmax_logprob(rows_softmax(&tree->rows, row), left.top) + left.log_sum;
}

static bough_status begin_masked(bough_tree *tree, const struct branch *branch)
{
    const uint32_t *mask;
    TRY(mask_get(&tree->mask, &branch->state.matcher, &mask));
    return pick_begin(tree, branch, mask);
}

static int best_first(const void *left, const void *right)
{
    const bough_choice *a = left, *b = right;
    if (a->adjusted != b->adjusted) return a->adjusted > b->adjusted ? -1 : 1;
    return a->token - b->token;
}

bough_status bough_branch_get_top_tokens(bough_tree *tree, bough_branch branch, unsigned flags,
                                         bough_choice *choices, size_t capacity, size_t *n_choices,
                                         double *log_mass)
{
    struct branch *found;
    FIND(tree, branch, &found);
    if (capacity > 0) REQUIRE(choices);
    REQUIRE(n_choices);
    TRY(check_flags(flags, BOUGH_TOP_RAW));
    TRY(decode_logits(tree, found));
    struct row *row = found->state.logits;
    if (flags & BOUGH_TOP_RAW)
        sampler_begin(tree->sampler, row->logits, NULL);
    else
        TRY(begin_masked(tree, found));

    bough_sampling settings = found->state.sampling;
    settings.top_k = (int32_t)MAX(MIN(capacity, tree->rows.n_vocab), 1);
    settings.typical_p = settings.top_p = settings.temperature = 1;
    settings.min_p = 0;
    bool any = sampler_filter(tree->sampler, &settings);
    if (log_mass) *log_mass = any ? mass_left(tree, row) : -INFINITY;

    const bough_token *tokens;
    size_t n_kept = sampler_kept(tree->sampler, &tokens);
    *n_choices = MIN(n_kept, capacity);
    for (size_t i = 0; i < *n_choices; i++) choices[i] = describe(tree, row, tokens[i]);
    if (*n_choices > 1) qsort(choices, *n_choices, sizeof *choices, best_first);
    return BOUGH_OK;
}

bough_status bough_branch_sample_many(bough_tree *tree, bough_branch branch,
                                      const bough_draw *draws, size_t n, bough_choice *choices,
                                      double *log_mass)
{
    struct branch *found;
    FIND(tree, branch, &found);
    if (n > 0) REQUIRE(draws);
    if (n > 0) REQUIRE(choices);
    TRY(decode_logits(tree, found));
    struct row *row = found->state.logits;

    /* Whether such a pick takes the mask depends on its draw. */
    bool one_by_one = pick_samples_first(found);
    for (size_t i = 0; i < n; i++) {
        bough_token token;
        if (i == 0 || one_by_one)
            TRY(pick_at(tree, found, draws[i], &token));
        else
            token = sampler_draw(tree->sampler, stream_uniform(draws[i].seed, draws[i].n_accepts));
        choices[i] = describe(tree, row, token);
    }
    if (!log_mass) return BOUGH_OK;
    if (n == 0 || one_by_one)
        return bough_branch_get_top_tokens(tree, branch, 0, NULL, 0, &(size_t){0}, log_mass);
    *log_mass = mass_left(tree, row);
    return BOUGH_OK;
}
