/* Questions about tokens that the library has no one call for. */
#ifndef BOUGH_CLI_TOKENS_H
#define BOUGH_CLI_TOKENS_H

#include "bough.h"

/* Goes through the tokens that end generation: the first follows BOUGH_NO_TOKEN, and that follows
 * the last. */
bough_token next_end_token(const bough_model *model, bough_token after);

/* BOUGH_NO_TOKEN if the branch has none. */
bough_token last_token(bough_tree *tree, bough_branch branch);

/* Whether that one ends generation. */
bool has_end_token(bough_tree *tree, bough_branch branch);

/* Tokens whose bytes are exactly the text's, with no space put before it. `flags` are further ones
 * for bough_tokenize(). Returns NULL, or why there are none, valid until the next library call. */
const char *tokenize_exactly(const bough_model *model, const char *text, size_t n_bytes,
                             unsigned flags, bough_token **tokens, size_t *n_tokens);

#endif
