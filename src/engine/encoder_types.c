#include "engine/encoder_types.h"

#include "base/alloc.h"
#include "base/util.h"

#include <ggml-backend.h>
#include <string.h>

void weights_note(struct weights_seen *seen, const struct ggml_tensor *node)
{
    for (int i = 0; i < GGML_MAX_SRC; i++) {
        const struct ggml_tensor *source = node->src[i];
        if (!source) continue;
        if (source->view_src) source = source->view_src;
        if (strcmp(source->name, "token_embd.weight") == 0) seen->tokens = source;
        if (strcmp(source->name, "token_types.weight") == 0) seen->types = source;
        if (strcmp(source->name, "cls.weight") == 0) seen->has_pooler = true;
        if (strcmp(source->name, "cls.output.weight") == 0) seen->has_classifier = true;
    }
}

static void read_row(const struct token_types *types, const struct ggml_tensor *table, size_t index,
                     float *row)
{
    bool is_float = table->type == GGML_TYPE_F32;
    ggml_backend_tensor_get(table, is_float ? row : types->stored, index * table->nb[1],
                            table->nb[1]);
    if (!is_float) ggml_get_type_traits(table->type)->to_float(types->stored, row, table->ne[0]);
}

bough_status types_init(struct token_types *types, const struct weights_seen *seen)
{
    size_t width = (size_t)seen->tokens->ne[0];
    *types = (struct token_types){
        .tokens = seen->tokens,
        .width = width,
        .difference = mem_alloc(2 * width, sizeof(float)),
        .stored = mem_alloc(MAX(seen->tokens->nb[1], seen->types->nb[1]), 1),
    };
    if (!types->difference || !types->stored) return FAIL_NO_MEMORY();

    float *first = types->difference + width;
    read_row(types, seen->types, 0, first);
    read_row(types, seen->types, 1, types->difference);
    for (size_t i = 0; i < width; i++) types->difference[i] -= first[i];
    return BOUGH_OK;
}

void types_release(struct token_types *types)
{
    bough_free(types->difference);
    bough_free(types->stored);
}

void types_make_row(struct token_types *types, bough_token token, bool in_document, float *row)
{
    read_row(types, types->tokens, (size_t)token, row);
    for (size_t i = 0; in_document && i < types->width; i++) row[i] += types->difference[i];
}
