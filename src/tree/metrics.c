/* How likely a branch's tokens were, and how sure it is of the next. */
#include "base/sized.h"
#include "tree/tree.h"

#include <math.h>

bough_metrics tally_metrics(const struct tally *tally)
{
    if (tally->n_scored == 0)
        return (bough_metrics){.perplexity = INFINITY, .filtered_perplexity = INFINITY};
    return (bough_metrics){
        .n_scored = tally->n_scored,
        .logprob = tally->logprob,
        .perplexity = exp(-tally->logprob / tally->n_scored),
        .filtered_perplexity = exp(-tally->filtered_logprob / tally->n_scored),
        .last_logprob = tally->last_logprob,
        .last_probability = exp((double)tally->last_filtered_logprob),
    };
}

bough_status bough_branch_get_metrics(const bough_tree *tree, bough_branch branch,
                                      bough_metrics *metrics, size_t size)
{
    struct branch *found;
    FIND(tree, branch, &found);
    REQUIRE(metrics);
    const bough_metrics ours = tally_metrics(&tree->history.nodes[found->state.tip].tally);
    sized_write(metrics, size, &ours, sizeof ours);
    return BOUGH_OK;
}

bough_status bough_branch_get_logprobs(const bough_tree *tree, bough_branch branch, float *logprobs,
                                       size_t n)
{
    struct branch *found;
    FIND(tree, branch, &found);
    if (n > 0) REQUIRE(logprobs);
    if (n > found->state.n_tokens)
        return FAIL(BOUGH_EINVAL, "the branch has %u tokens, and not %zu", found->state.n_tokens,
                    n);
    const struct node *nodes = tree->history.nodes;
    for (node_id id = found->state.tip; n > 0; id = nodes[id].parent)
        logprobs[--n] = nodes[id].entry.scored ? nodes[id].entry.logprob : NAN;
    return BOUGH_OK;
}

bough_status bough_branch_get_entropy(bough_tree *tree, bough_branch branch, double *entropy)
{
    const float *logits;
    REQUIRE(entropy);
    TRY(bough_branch_get_logits(tree, branch, &logits));
    softmax_of(tree->rows.kernels, logits, NULL, tree->rows.n_vocab, entropy);
    return BOUGH_OK;
}

bough_status bough_branch_get_surprisal(bough_tree *tree, bough_branch branch, bough_token token,
                                        double *surprisal)
{
    struct branch *found;
    FIND(tree, branch, &found);
    REQUIRE(surprisal);
    TRY(tree_check_token(tree, token));
    TRY(decode_logits(tree, found));
    *surprisal = -rows_logprob(&tree->rows, found->state.logits, token);
    return BOUGH_OK;
}
