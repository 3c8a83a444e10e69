/* Trees as JSON, in the shapes of openapi.json. NULL means that memory ran out, and passes through
 * all that would hold it, up to the answer. */
#ifndef SERVER_TREES_DESCRIBE_H
#define SERVER_TREES_DESCRIBE_H

#include "trees/forest.h"

enum { MAX_UNFINISHED_BYTES = 3 }; /* of a character */

/* These take the caller's hold on the value. If either is NULL, the container becomes NULL. */
void list_add(json_t **list, json_t *value);
void object_set(json_t **object, const char *key, json_t *value);

static inline json_t *describe_count(size_t count)
{
    return json_integer((json_int_t)count);
}

/* On its own, with \xNN for what is no whole character. */
json_t *spell_token(const bough_model *model, bough_token token);

json_t *describe_alternative(const bough_model *model, bough_choice choice);

/* Its tokens from index `first` on. */
json_t *describe_tokens(const struct node *node, size_t first);

/* The text from the cursor on; see bough_branch_get_text(). */
json_t *describe_text(const struct node *node, bough_text_cursor *cursor, unsigned flags);

json_t *describe_node(const struct node *node);
json_t *describe_branch(const struct node *node);
json_t *describe_cells(const struct tree *tree);
json_t *describe_tree(const struct tree *tree);

#endif
