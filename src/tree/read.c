/* Reading a branch back: its place in the tree, its tokens and its text. */
#include "base/sized.h"
#include "tree/tree.h"

bough_status bough_branch_get_info(const bough_tree *tree, bough_branch branch,
                                   bough_branch_info *info, size_t size)
{
    struct branch *found;
    FIND(tree, branch, &found);
    REQUIRE(info);
    const struct state *state = &found->state;
    bool constrained = has_grammar(&state->matcher);
    const bough_branch_info ours = {
        .parent = slots_handle(&tree->slots, found->parent),
        .n_children = found->n_children,
        .n_tokens = state->n_tokens,
        .n_pending = state->n_pending,
        .position = state->position,
        .fork_head = found->fork_head,
        .has_logits = state->logits != NULL,
        .resident = sequences_have_ready(tree, state->decoded),
        .poisoned = tree->history.nodes[state->decoded].lost,
        .has_grammar = constrained,
        .complete = !constrained || bough_matcher_is_complete(&state->matcher),
        .waiting = constrained && bough_matcher_is_waiting(&state->matcher),
        .grammar_order = state->order,
        .has_steer = found->steer != NULL,
        .logits_edited = state->logits && state->logits->edited,
        .logits_dropped = state->logits && !state->logits->logits,
    };
    sized_write(info, size, &ours, sizeof ours);
    return BOUGH_OK;
}

bough_status bough_branch_get_children(bough_tree *tree, bough_branch branch,
                                       const bough_branch **children, size_t *n_children)
{
    struct branch *found;
    FIND(tree, branch, &found);
    REQUIRE(children);
    REQUIRE(n_children);
    struct lent *lent = &tree->lent;
    /* One more, so that an empty array is not NULL. */
    TRY(RESERVE(lent->children, lent->children_capacity, (size_t)found->n_children + 1));
    size_t n = 0;
    for (slot_id id = found->first_child; id != NO_SLOT; id = tree->slots.branches[id].younger)
        lent->children[n++] = slots_handle(&tree->slots, id);
    *children = lent->children;
    *n_children = n;
    return BOUGH_OK;
}

bough_status bough_branch_get_tokens(bough_tree *tree, bough_branch branch, size_t first,
                                     const bough_token **tokens, size_t *n_tokens)
{
    struct branch *found;
    FIND(tree, branch, &found);
    REQUIRE(tokens);
    REQUIRE(n_tokens);
    return history_lend(&tree->history, found->state.tip, first, &tree->lent.tokens,
                        &tree->lent.tokens_capacity, tokens, n_tokens);
}

bough_status bough_branch_get_text(bough_tree *tree, bough_branch branch, bough_text_cursor *cursor,
                                   unsigned flags, const char **text, size_t *n_bytes)
{
    struct branch *found;
    FIND(tree, branch, &found);
    REQUIRE(text);
    REQUIRE(n_bytes);
    TRY(check_flags(flags, BOUGH_TEXT_FINAL | BOUGH_TEXT_CONTROL | BOUGH_TEXT_STOP));
    bough_text_cursor start = {0}, *place = cursor ? cursor : &start;
    const bough_token *tokens;
    size_t n;
    TRY(bough_branch_get_tokens(tree, branch, place->token, &tokens, &n));
    bough_text_cursor end = {found->state.n_tokens, 0};
    if (flags & BOUGH_TEXT_STOP) {
        if (tracks_stopped(tree, &found->state)) flags |= BOUGH_TEXT_FINAL;
        end = tracks_text_end(tree, &found->state, flags & BOUGH_TEXT_FINAL);
    }
    return text_read(&tree->lent.text, &tree->model->tokens, tokens, n, place, end, flags, text,
                     n_bytes);
}
