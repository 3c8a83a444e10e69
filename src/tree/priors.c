/* The raw distribution over a branch's legal tokens, for search. */
#include "tree/tree.h"

#include <math.h>

/* Finds a branch's logits and its mask. */
static bough_status find_row(bough_tree *tree, bough_branch branch, const float **logits,
                             const uint32_t **mask)
{
    struct branch *found;
    FIND(tree, branch, &found);
    TRY(decode_logits(tree, found));
    *logits = found->state.logits->logits;
    return mask_get(&tree->mask, &found->state.matcher, mask);
}

static bough_status legal_softmax(bough_tree *tree, bough_branch branch, struct softmax *softmax)
{
    const float *logits;
    const uint32_t *mask;
    TRY(find_row(tree, branch, &logits, &mask));
    *softmax = softmax_of(tree->rows.kernels, logits, mask, tree->rows.n_vocab, NULL);
    return BOUGH_OK;
}

bough_status bough_branch_get_priors(bough_tree *tree, bough_branch branch,
                                     const bough_token **tokens, const float **priors,
                                     size_t *n_tokens)
{
    REQUIRE(tree);
    REQUIRE(tokens);
    REQUIRE(priors);
    REQUIRE(n_tokens);
    const float *logits;
    const uint32_t *mask;
    TRY(find_row(tree, branch, &logits, &mask));
    struct lent *lent = &tree->lent;
    size_t n_vocab = tree->rows.n_vocab;
    TRY(RESERVE(lent->tokens, lent->tokens_capacity, n_vocab));
    TRY(RESERVE(lent->priors, lent->priors_capacity, n_vocab));
    *n_tokens = softmax_list(tree->rows.kernels, logits, mask, n_vocab, lent->tokens, lent->priors);
    *tokens = lent->tokens;
    *priors = lent->priors;
    return BOUGH_OK;
}

bough_status bough_branch_get_log_sum_exp(bough_tree *tree, bough_branch branch,
                                          double *log_sum_exp)
{
    REQUIRE(tree);
    REQUIRE(log_sum_exp);
    struct softmax softmax;
    TRY(legal_softmax(tree, branch, &softmax));
    *log_sum_exp = softmax.top + softmax.log_sum;
    return BOUGH_OK;
}

bough_status bough_branch_is_legal(bough_tree *tree, bough_branch branch, bough_token token,
                                   bool *legal)
{
    struct branch *found;
    FIND(tree, branch, &found);
    REQUIRE(legal);
    TRY(tree_check_token(tree, token));
    const struct state *state = &found->state;
    if (state->logits) TRY(decode_logits(tree, found));
    *legal = state->logits ? state->logits->logits[token] > -INFINITY
                           : !vocab_map_lacks(tree->biases.places, token);
    if (!*legal || !has_grammar(&state->matcher)) return BOUGH_OK;
    return bough_matcher_allows(&state->matcher, token, legal);
}

bough_status bough_branch_must_end(bough_tree *tree, bough_branch branch, bool *must_end)
{
    struct branch *found;
    FIND(tree, branch, &found);
    REQUIRE(must_end);
    const bough_matcher *matcher = &found->state.matcher;
    *must_end = false;
    if (!has_grammar(matcher) || !bough_matcher_is_complete(matcher)) return BOUGH_OK;
    const uint32_t *mask;
    TRY(mask_get(&tree->mask, matcher, &mask));
    *must_end = mask && mask_count(&tree->mask, mask) == tree->model->tokens.n_ends;
    return BOUGH_OK;
}

bough_status bough_branch_get_prior(bough_tree *tree, bough_branch branch, bough_token token,
                                    double log_sum_exp, unsigned flags, double *prior)
{
    const float *logits;
    REQUIRE(tree);
    REQUIRE(prior);
    TRY(bough_branch_get_logits(tree, branch, &logits));
    TRY(tree_check_token(tree, token));
    TRY(check_flags(flags, BOUGH_PRIOR_UNCHECKED));
    if (isnan(log_sum_exp)) return FAIL(BOUGH_EINVAL, "log_sum_exp is NaN");

    bool legal = log_sum_exp > -INFINITY;
    if (legal && !(flags & BOUGH_PRIOR_UNCHECKED))
        TRY(bough_branch_is_legal(tree, branch, token, &legal));
    struct softmax softmax = {.top = 0, .log_sum = log_sum_exp};
    /* An infinite sum does not say how many infinite logits share it. */
    if (legal && log_sum_exp == INFINITY) TRY(legal_softmax(tree, branch, &softmax));
    *prior = legal ? exp(softmax_logprob(softmax, logits[token])) : 0;
    return BOUGH_OK;
}

bough_status bough_branch_apply_mask(bough_tree *tree, bough_branch branch, float *logits,
                                     size_t n_logits)
{
    struct branch *found;
    FIND(tree, branch, &found);
    REQUIRE(logits);
    TRY(tree_check_row_length(tree, n_logits));
    const uint32_t *mask;
    TRY(mask_get(&tree->mask, &found->state.matcher, &mask));
    if (mask) softmax_write_mask(logits, mask, n_logits);
    return BOUGH_OK;
}
