/* The public decode calls, each a way to list the jobs of one decode. */
#include "tree/tree.h"

static bough_status add_run(bough_tree *tree, struct branch *branch, const bough_run *run)
{
    TRY(check_flags(run->flags, BOUGH_DECODE_NO_LOGITS));
    if (!run->tokens) return FAIL(BOUGH_EINVAL, "a run of %zu has NULL tokens", run->n_tokens);
    return decode_add(tree, (struct job){
                                .branch = branch,
                                .tokens = run->tokens,
                                .n_tokens = run->n_tokens,
                                .wants_logits = !(run->flags & BOUGH_DECODE_NO_LOGITS),
                                .logprobs = run->logprobs,
                            });
}

static bough_status add_batched_run(bough_tree *tree, const bough_run *run, size_t index)
{
    if (run->branch == 0 || run->n_tokens == 0) return BOUGH_OK;
    struct branch *branch;
    TRY(decode_claim(tree, run->branch, index, &branch));
    return tree_at_index(index, add_run(tree, branch, run));
}

bough_status bough_branch_prefill(bough_tree *tree, bough_branch branch, const bough_token *tokens,
                                  size_t n_tokens, unsigned flags)
{
    struct branch *found;
    FIND(tree, branch, &found);
    if (n_tokens == 0) return BOUGH_OK;
    TRY(decode_begin(tree));
    TRY(add_run(tree, found, &(bough_run){branch, tokens, n_tokens, flags, NULL}));
    return decode_run(tree, NULL);
}

bough_status bough_branch_decode(bough_tree *tree, bough_branch branch, bough_token token)
{
    return bough_branch_prefill(tree, branch, &token, 1, 0);
}

bough_status bough_tree_decode_each(bough_tree *tree, const bough_branch *branches,
                                    const bough_token *tokens, size_t n)
{
    REQUIRE(tree);
    if (n == 0) return BOUGH_OK;
    REQUIRE(branches);
    REQUIRE(tokens);
    TRY(decode_begin(tree));
    for (size_t i = 0; i < n; i++)
        TRY(add_batched_run(tree, &(bough_run){branches[i], &tokens[i], 1, 0, NULL}, i));
    return decode_run(tree, NULL);
}

/* A run's first token is scored by the branch's logits, so those that were dropped come first. */
static bough_status recompute_for_scores(bough_tree *tree, const bough_run *runs, size_t n_runs)
{
    TRY(decode_begin(tree));
    for (size_t i = 0; i < n_runs; i++) {
        if (runs[i].branch == 0 || runs[i].n_tokens == 0) continue;
        struct branch *branch;
        TRY(decode_claim(tree, runs[i].branch, i, &branch));
        if (runs[i].logprobs && branch->state.logits)
            TRY(tree_at_index(i, decode_add_logits(tree, branch)));
    }
    return decode_run(tree, NULL);
}

bough_status bough_tree_decode(bough_tree *tree, const bough_run *runs, size_t n_runs)
{
    REQUIRE(tree);
    if (n_runs == 0) return BOUGH_OK;
    REQUIRE(runs);
    TRY(recompute_for_scores(tree, runs, n_runs));
    TRY(decode_begin(tree));
    for (size_t i = 0; i < n_runs; i++) TRY(add_batched_run(tree, &runs[i], i));
    return decode_run(tree, NULL);
}

bough_status bough_tree_flush(bough_tree *tree, const bough_branch *branches, size_t n)
{
    REQUIRE(tree);
    if (n == 0) return BOUGH_OK;
    REQUIRE(branches);
    TRY(decode_begin(tree));
    for (size_t i = 0; i < n; i++) {
        if (branches[i] == 0) continue;
        struct branch *branch;
        TRY(decode_claim(tree, branches[i], i, &branch));
        struct job job = {branch, .n_tokens = branch->state.n_pending, .wants_logits = true};
        if (job.n_tokens > 0) TRY(tree_at_index(i, decode_add(tree, job)));
    }
    return decode_run(tree, NULL);
}
