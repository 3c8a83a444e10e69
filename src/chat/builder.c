#include "chat/builder.h"

#include "base/alloc.h"

#include <stdio.h>
#include <string.h>

void build_bytes(struct builder *builder, const char *bytes, size_t n_bytes)
{
    if (builder->status != BOUGH_OK || n_bytes == 0) return;
    builder->status = RESERVE(builder->bytes, builder->capacity, builder->n_bytes + n_bytes + 1);
    if (builder->status != BOUGH_OK) return;
    memcpy(builder->bytes + builder->n_bytes, bytes, n_bytes);
    builder->n_bytes += n_bytes;
    builder->bytes[builder->n_bytes] = '\0';
}

void build_text(struct builder *builder, const char *text)
{
    build_bytes(builder, text, strlen(text));
}

void build_number(struct builder *builder, size_t number)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%zu", number);
    build_text(builder, digits);
}

void build_string(struct builder *builder, const json_t *string)
{
    build_bytes(builder, json_string_value(string), json_string_length(string));
}

json_t *built_string(const struct builder *builder)
{
    if (builder->status != BOUGH_OK) return NULL;
    return json_stringn_nocheck(built_text(builder), builder->n_bytes);
}

static int add_dumped(const char *bytes, size_t n_bytes, void *builder)
{
    build_bytes(builder, bytes, n_bytes);
    return 0;
}

void build_json(struct builder *builder, const json_t *value, size_t flags)
{
    if (json_dump_callback(value, add_dumped, builder, flags | JSON_ENCODE_ANY) != 0)
        builder->status = FAIL_NO_MEMORY();
}
