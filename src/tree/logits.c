/* Reading and writing a branch's logits. A write goes into a row of its own, so the forks that
 * share the old one keep it, and the input may be any branch's row. */
#include "tree/tree.h"

#include <math.h>

bough_status bough_branch_get_logits(bough_tree *tree, bough_branch branch, const float **logits)
{
    struct branch *found;
    FIND(tree, branch, &found);
    REQUIRE(logits);
    TRY(decode_logits(tree, found));
    *logits = found->state.logits->logits;
    return BOUGH_OK;
}

bough_status bough_branch_get_logits_at(bough_tree *tree, bough_branch branch,
                                        const bough_token *tokens, size_t n, float *logits)
{
    const float *row;
    REQUIRE(tree);
    TRY(bough_branch_get_logits(tree, branch, &row));
    if (n == 0) return BOUGH_OK;
    REQUIRE(tokens);
    REQUIRE(logits);
    for (size_t i = 0; i < n; i++) TRY(tree_at_index(i, tree_check_token(tree, tokens[i])));
    for (size_t i = 0; i < n; i++) logits[i] = row[tokens[i]];
    return BOUGH_OK;
}

bough_status bough_branch_drop_logits(bough_tree *tree, bough_branch branch)
{
    struct branch *found;
    FIND(tree, branch, &found);
    struct state *state = &found->state;
    if (!state_logits(state) || state->logits->pinned) return BOUGH_OK;
    struct row *dropped;
    TRY(rows_make_dropped(&tree->rows, &dropped));
    rows_release(&tree->rows, &state->logits);
    state->logits = dropped;
    return BOUGH_OK;
}

bough_status bough_branch_capture_logits(bough_tree *tree, bough_branch branch)
{
    struct branch *found;
    FIND(tree, branch, &found);
    struct state *state = &found->state;
    if (state->output_pass == 0 || state->output_pass != context_pass(tree->context))
        return FAIL(BOUGH_ENOLOGITS, "the engine's last pass has no logits for this branch's end");
    /* Unedited ones are a copy of the same. */
    if (state_logits(state) && !state->logits->edited) return BOUGH_OK;
    TRY(rows_reserve(&tree->rows, 1));
    rows_release(&tree->rows, &state->logits);
    state->logits = rows_take(&tree->rows, context_logits(tree->context, state->output_index));
    if (tree->history.nodes[state->tip].entry.token == BOUGH_NO_TOKEN) rows_pin(state->logits);
    return BOUGH_OK;
}

static void install(bough_tree *tree, struct state *state, struct row *row)
{
    row->edited = true;
    rows_pin(row);
    rows_release(&tree->rows, &state->logits);
    state->logits = row;
}

bough_status bough_branch_set_logits(bough_tree *tree, bough_branch branch, const float *logits,
                                     size_t n_logits)
{
    struct branch *found;
    FIND(tree, branch, &found);
    REQUIRE(logits);
    TRY(tree_check_row_length(tree, n_logits));
    if (found->state.n_pending > 0)
        return FAIL(BOUGH_EPENDING, "a branch has no logits until its accepted tokens are decoded");
    const int32_t *places = tree->biases.places;
    for (bough_token token = 0; (size_t)token < n_logits; token++)
        if (isnan(logits[token]) && !vocab_map_lacks(places, token))
            return FAIL(BOUGH_EINVAL, "the logit for token %d is NaN", token);

    TRY(rows_reserve(&tree->rows, 1));
    struct row *row = rows_take(&tree->rows, logits);
    for (bough_token token = 0; places && (size_t)token < n_logits; token++)
        if (vocab_map_lacks(places, token)) row->logits[token] = -INFINITY;
    install(tree, &found->state, row);
    return BOUGH_OK;
}

/* ---- Merging ----------------------------------------------------------------------------- */

/* Checks them, and has their logits and the destination's at hand. */
static bough_status gather_sources(bough_tree *tree, struct branch *destination,
                                   const bough_branch *sources, size_t n)
{
    TRY(decode_begin(tree));
    TRY(decode_add_logits(tree, destination));
    for (size_t i = 0; i < n; i++) {
        if (sources[i] == 0) continue;
        struct branch *source;
        TRY(decode_claim(tree, sources[i], i, &source));
        if (source == destination)
            return FAIL(BOUGH_EINVAL, "at index %zu: the destination cannot be a source", i);
        TRY(tree_at_index(i, decode_add_logits(tree, source)));
    }
    return decode_run(tree, NULL);
}

/* For checked sources and a reserved row. NULL if there are none. */
static struct row *sum_of(bough_tree *tree, const bough_branch *sources, size_t n)
{
    struct row *sum = NULL;
    for (size_t i = 0; i < n; i++) {
        const float *logits;
        if (sources[i] == 0 || bough_branch_get_logits(tree, sources[i], &logits) != BOUGH_OK)
            continue;
        if (sum)
            tree->rows.kernels->add(sum->logits, sum->logits, logits, tree->rows.n_vocab);
        else
            sum = rows_take(&tree->rows, logits);
    }
    return sum;
}

/* Left to the arithmetic, a negative alpha would make a token that a source rules out certain, or
 * NaN where the destination rules it out too. */
static float merged(float logit, float sum, float alpha)
{
    float value = logit + alpha * sum;
    return sum > -INFINITY && value > -INFINITY ? value : -INFINITY;
}

bough_status bough_branch_merge_logits(bough_tree *tree, bough_branch destination,
                                       const bough_branch *sources, size_t n, float alpha)
{
    struct branch *found;
    FIND(tree, destination, &found);
    if (n > 0) REQUIRE(sources);
    if (!isfinite(alpha)) return FAIL(BOUGH_EINVAL, "alpha is %g, and has to be finite", alpha);
    TRY(gather_sources(tree, found, sources, n));
    if (alpha == 0) return BOUGH_OK;

    TRY(rows_reserve(&tree->rows, 1));
    struct row *row = sum_of(tree, sources, n);
    if (!row) return BOUGH_OK;
    const float *old = found->state.logits->logits;
    for (size_t i = 0; i < tree->rows.n_vocab; i++)
        row->logits[i] = merged(old[i], row->logits[i], alpha);
    install(tree, &found->state, row);
    return BOUGH_OK;
}
