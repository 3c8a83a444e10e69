/* Tokens as whole characters of text. */
#ifndef BOUGH_TREE_TEXT_H
#define BOUGH_TREE_TEXT_H

#include "engine/model.h"

struct text_buffers {
    char *bytes; /* the tokens', on their way to `text` */
    char *text;
    size_t bytes_capacity, text_capacity;
};

void text_buffers_free(struct text_buffers *buffers);

/* As bough_branch_get_text(), for the `n` tokens from the cursor's on, and no further than `end`.
 * The text is in the buffers. */
bough_status text_read(struct text_buffers *buffers, const struct token_table *table,
                       const bough_token *tokens, size_t n, bough_text_cursor *cursor,
                       bough_text_cursor end, unsigned flags, const char **text, size_t *n_bytes);

#endif
