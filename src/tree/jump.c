/* Jump forward: every branch's forced tokens are worked out first, which changes nothing. They are
 * then accepted, which cannot fail, and taken back if their decode does. */
#include "base/util.h"
#include "tree/forced.h"
#include "tree/tree.h"

struct jump {
    size_t n_tokens; /* if 0, the rest is not set */
    struct branch *branch;
    struct state before; /* it has the branch's old logits until the jump is settled */
};

static bough_status plan(bough_tree *tree, struct jump *jump, size_t max_tokens)
{
    const struct state *state = &jump->branch->state;
    bough_token before[FORCED_CONTEXT_TOKENS];
    size_t n_before = MIN(state->n_tokens, COUNT_OF(before));
    history_read(&tree->history, state->tip, n_before, before);
    const struct forcing forcing = {
        .model = tree->model,
        .mask = &tree->mask,
        .before = before,
        .n_before = n_before,
        .max_tokens = MIN(max_tokens, state_room(tree, state)),
        .biases = &tree->biases,
        .bias = state->bias,
    };

    struct token_list *tokens = &tree->jumps.tokens;
    size_t first = tokens->count;
    bough_matcher place = state->matcher;
    TRY(forced_tokens(&forcing, &place, tokens));
    if (tokens->count > first)
        jump->n_tokens =
            tracks_until_stop(tree, state, tokens->items + first, tokens->count - first);
    tokens->count = first + jump->n_tokens;

    /* A rewind may come back to any of them. */
    TRY(RESERVE(tree->jumps.places, tree->jumps.places_capacity, tokens->count));
    place = state->matcher;
    for (size_t i = first; i < tokens->count; i++) {
        TRY(bough_matcher_accept(&place, tokens->items[i]));
        tree->jumps.places[i] = place;
    }
    return BOUGH_OK;
}

static bough_status plan_all(bough_tree *tree, const bough_branch *branches, size_t n,
                             const size_t *max_tokens)
{
    struct jumps *jumps = &tree->jumps;
    TRY(decode_begin(tree)); /* first, since it refuses a call from within a jump */
    TRY(RESERVE(jumps->items, jumps->capacity, n));
    jumps->tokens.count = 0;
    for (size_t i = 0; i < n; i++) {
        struct jump *jump = &jumps->items[i];
        jump->n_tokens = 0;
        if (branches[i] == 0) continue;
        TRY(decode_claim(tree, branches[i], i, &jump->branch));
        TRY(tree_at_index(i, plan(tree, jump, max_tokens ? max_tokens[i] : SIZE_MAX)));
    }
    return history_reserve(&tree->history, jumps->tokens.count);
}

static void take(bough_tree *tree, struct jump *jump, size_t first)
{
    struct state *state = &jump->branch->state;
    jump->before = *state;
    state->logits = NULL;
    for (size_t i = first; i < first + jump->n_tokens; i++)
        branch_accept(tree, jump->branch,
                      (struct entry){tree->jumps.tokens.items[i], .accepted = true},
                      tree->jumps.places[i]);
}

static void take_back(bough_tree *tree, struct jump *jump)
{
    struct state *state = &jump->branch->state;
    history_retain(&tree->history, jump->before.tip);
    tree_release_list(tree, state->tip);
    *state = jump->before;
    jump->branch->n_moves -= jump->n_tokens;
}

bough_status bough_tree_jump_forward(bough_tree *tree, const bough_branch *branches, size_t n,
                                     unsigned flags, const size_t *max_tokens, size_t *n_tokens)
{
    REQUIRE(tree);
    TRY(check_flags(flags, BOUGH_JUMP_NO_DECODE));
    if (n == 0) return BOUGH_OK;
    REQUIRE(branches);
    TRY(plan_all(tree, branches, n, max_tokens));

    struct jump *jumps = tree->jumps.items;
    for (size_t i = 0, first = 0; i < n; first += jumps[i++].n_tokens)
        if (jumps[i].n_tokens > 0) take(tree, &jumps[i], first);

    bough_status status =
        flags & BOUGH_JUMP_NO_DECODE ? BOUGH_OK : bough_tree_flush(tree, branches, n);
    for (size_t i = 0; i < n; i++) {
        if (status == BOUGH_OK && n_tokens) n_tokens[i] = jumps[i].n_tokens;
        if (jumps[i].n_tokens == 0) continue;
        if (status == BOUGH_OK)
            rows_release(&tree->rows, &jumps[i].before.logits);
        else
            take_back(tree, &jumps[i]);
    }
    return status;
}
