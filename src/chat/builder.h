/* A text that grows. All zeros is an empty one, and bough_free(bytes) frees it. After a failure it
 * stays as it is, so one look at the status serves many additions. */
#ifndef BOUGH_CHAT_BUILDER_H
#define BOUGH_CHAT_BUILDER_H

#include "base/error.h"

#include <jansson.h>

struct builder {
    char *bytes; /* NULL, or with a NUL after them */
    size_t n_bytes, capacity;
    bough_status status;
};

void build_bytes(struct builder *builder, const char *bytes, size_t n_bytes);
void build_text(struct builder *builder, const char *text);
void build_number(struct builder *builder, size_t number);

/* The text of a JSON string; nothing for any other value. */
void build_string(struct builder *builder, const json_t *string);

/* `flags` are Jansson's. */
void build_json(struct builder *builder, const json_t *value, size_t flags);

static inline const char *built_text(const struct builder *builder)
{
    return builder->bytes ? builder->bytes : "";
}

/* A new JSON string of the text, which need not be UTF-8. NULL after a failure. */
json_t *built_string(const struct builder *builder);

#endif
