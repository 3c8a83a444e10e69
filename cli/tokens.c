#include "tokens.h"

#include <string.h>

bough_token next_end_token(const bough_model *model, bough_token after)
{
    bough_model_info info;
    bough_model_get_info(model, &info, sizeof info);
    for (bough_token token = after + 1; token < info.n_vocab; token++)
        if (bough_token_is_end(model, token)) return token;
    return BOUGH_NO_TOKEN;
}

bough_token last_token(bough_tree *tree, bough_branch branch)
{
    bough_branch_info info = {0};
    const bough_token *last;
    bough_branch_get_info(tree, branch, &info, sizeof info);
    if (info.n_tokens == 0 ||
        bough_branch_get_tokens(tree, branch, info.n_tokens - 1, &last, &(size_t){0}) != BOUGH_OK)
        return BOUGH_NO_TOKEN;
    return *last;
}

bool has_end_token(bough_tree *tree, bough_branch branch)
{
    return bough_token_is_end(bough_tree_get_model(tree), last_token(tree, branch));
}

static bool tokens_spell(const bough_model *model, const bough_token *tokens, size_t n_tokens,
                         const char *text, size_t n_bytes)
{
    size_t at = 0;
    for (size_t i = 0; i < n_tokens; i++) {
        const char *piece;
        size_t length;
        if (bough_token_get_bytes(model, tokens[i], &piece, &length) != BOUGH_OK) return false;
        if (length > n_bytes - at || memcmp(text + at, piece, length) != 0) return false;
        at += length;
    }
    return at == n_bytes;
}

const char *tokenize_exactly(const bough_model *model, const char *text, size_t n_bytes,
                             unsigned flags, bough_token **tokens, size_t *n_tokens)
{
    *tokens = NULL;
    if (bough_tokenize(model, text, n_bytes, flags | BOUGH_TOKENIZE_CONTINUE, tokens, n_tokens) !=
        BOUGH_OK)
        return bough_last_error();
    if (tokens_spell(model, *tokens, *n_tokens, text, n_bytes)) return NULL;
    bough_free(*tokens);
    *tokens = NULL;
    return "the model's tokeniser changes the text";
}
