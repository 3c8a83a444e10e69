/* Scoring given tokens with the alternatives to each. */
#include "tree/tree.h"

#include <math.h>

void job_list_top(const bough_tree *tree, const struct job *job, size_t token, const float *logits)
{
    if (job->n_top == 0) return;
    bough_choice *top = job->top + token * job->n_top, *last = top + job->n_top - 1;
    for (bough_choice *at = top; at <= last; at++)
        *at = (bough_choice){BOUGH_NO_TOKEN, -INFINITY, -INFINITY};
    if (!logits) return;

    /* `adjusted` holds the logit until the list is settled. */
    for (size_t i = 0; i < tree->rows.n_vocab; i++) {
        if (!(logits[i] > last->adjusted)) continue;
        bough_choice *at = last;
        for (; at > top && logits[i] > at[-1].adjusted; at--) *at = at[-1];
        *at = (bough_choice){(bough_token)i, .adjusted = logits[i]};
    }
    struct softmax softmax = softmax_of(tree->rows.kernels, logits, NULL, tree->rows.n_vocab, NULL);
    for (bough_choice *at = top; at <= last && at->token != BOUGH_NO_TOKEN; at++)
        at->logprob = at->adjusted = (float)softmax_logprob(softmax, at->adjusted);
}

bough_status bough_branch_score(bough_tree *tree, bough_branch branch, const bough_token *tokens,
                                size_t n_tokens, float *logprobs, bough_choice *top, size_t n_top)
{
    struct branch *found;
    FIND(tree, branch, &found);
    if (n_tokens == 0) return BOUGH_OK;
    REQUIRE(tokens);
    REQUIRE(logprobs);
    if (n_top > 0) REQUIRE(top);
    if (found->state.logits) TRY(decode_logits(tree, found));

    struct job job = {found, tokens, .n_tokens = n_tokens, .wants_logits = true, .n_top = n_top};
    job.logprobs = logprobs;
    job.top = top;
    job_list_top(tree, &job, 0, state_logits(&found->state));
    TRY(decode_begin(tree));
    TRY(decode_add(tree, job));
    return decode_run(tree, NULL);
}
