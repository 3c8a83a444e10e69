/* Giving a branch a grammar. */
#include "tree/tree.h"

bough_status state_set_grammar(bough_tree *tree, struct state *state, bough_grammar *grammar)
{
    bough_matcher start = {0};
    if (grammar) {
        TRY(model_check_vocab(tree->model, grammar_vocab(grammar)));
        TRY(matcher_start(grammar, &start));
    }
    state_set_matcher(tree, state, &start, BOUGH_MASK_FIRST);
    matcher_release(&start);
    return BOUGH_OK;
}

bough_status bough_branch_set_grammar(bough_tree *tree, bough_branch branch, bough_grammar *grammar)
{
    struct branch *found;
    FIND(tree, branch, &found);
    return state_set_grammar(tree, &found->state, grammar);
}

bough_status bough_branch_set_grammar_text(bough_tree *tree, bough_branch branch,
                                           bough_grammar_kind kind, const char *text,
                                           size_t n_bytes, const bough_grammar_options *options)
{
    struct branch *found;
    FIND(tree, branch, &found);
    bough_grammar *grammar = NULL;
    if (text && n_bytes > 0) {
        bough_vocab *vocab;
        TRY(bough_model_get_vocab(tree->model, &vocab));
        TRY(bough_grammar_compile(vocab, kind, text, n_bytes, options, &grammar));
    }
    bough_status status = state_set_grammar(tree, &found->state, grammar);
    bough_grammar_free(grammar);
    return status;
}

bough_status bough_branch_set_grammar_order(bough_tree *tree, bough_branch branch,
                                            bough_grammar_order order)
{
    struct branch *found;
    FIND(tree, branch, &found);
    if (order != BOUGH_MASK_FIRST && order != BOUGH_SAMPLE_FIRST)
        return FAIL(BOUGH_EINVAL, "unknown grammar order %d", (int)order);
    found->state.order = order;
    return BOUGH_OK;
}
