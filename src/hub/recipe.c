#include "hub/recipe.h"

#include "base/alloc.h"
#include "base/util.h"
#include "hub/fields.h"

#include <float.h>

/* Above any real width, vocabulary or context, and low enough that products of two fit. */
enum { MAX_COUNT = 1 << 24 };
enum { MAX_LAYERS = 512 /* llama.cpp's limit */ };

bough_status recipe_add(struct recipe *recipe, const struct tensor_recipe *tensor)
{
    bough_status status = RESERVE(recipe->tensors, recipe->tensors_capacity, recipe->n_tensors + 1);
    if (status == BOUGH_OK)
        recipe->tensors[recipe->n_tensors++] = *tensor;
    else
        bough_free(tensor->values);
    return status;
}

bough_status recipe_add_modules(struct recipe *recipe, const char *prefix,
                                const char *source_prefix, const struct module *modules, size_t n)
{
    for (const struct module *module = modules; module < modules + n; module++) {
        for (int bias = 0; bias <= module->has_bias; bias++) {
            struct tensor_recipe tensor = {
                .shape = {module->n_rows, bias ? 0 : module->n_columns, 0},
                .interleave = module->interleave};
            const char *part = bias ? "bias" : "weight";
            snprintf(tensor.name, sizeof tensor.name, "%s%s.%s", prefix, module->name, part);
            snprintf(tensor.source, sizeof tensor.source, "%s%s.%s", source_prefix, module->source,
                     part);
            TRY(recipe_add(recipe, &tensor));
        }
    }
    return BOUGH_OK;
}

bough_status recipe_add_layer(struct recipe *recipe, const char *prefix, const char *source_prefix,
                              size_t layer, const struct module *modules, size_t n)
{
    char name[TENSOR_NAME_BYTES / 2], source[SOURCE_NAME_BYTES / 2];
    snprintf(name, sizeof name, "%s.%zu.", prefix, layer);
    snprintf(source, sizeof source, "%s.%zu.", source_prefix, layer);
    return recipe_add_modules(recipe, name, source, modules, n);
}

bough_status config_stack(const struct recipe *recipe, const json_t *object, struct stack *stack)
{
    TRY(config_count(recipe, object, "num_hidden_layers", &stack->n_layers));
    TRY(config_count(recipe, object, "hidden_size", &stack->width));
    TRY(config_count(recipe, object, "intermediate_size", &stack->ffn_width));
    TRY(config_count(recipe, object, "num_attention_heads", &stack->n_heads));
    if (stack->n_layers <= MAX_LAYERS) return BOUGH_OK;
    return FAIL(BOUGH_ELIMIT, "%s/config.json: num_hidden_layers is above %d", recipe->folder,
                MAX_LAYERS);
}

void recipe_set_stack(const struct recipe *recipe, const struct stack *stack)
{
    writer_set_u32(recipe->writer, ".block_count", (uint32_t)stack->n_layers);
    writer_set_u32(recipe->writer, ".embedding_length", (uint32_t)stack->width);
    writer_set_u32(recipe->writer, ".feed_forward_length", (uint32_t)stack->ffn_width);
    writer_set_u32(recipe->writer, ".attention.head_count", (uint32_t)stack->n_heads);
}

bough_status config_check_heads(const struct recipe *recipe, const struct stack *stack)
{
    if (stack->width % stack->n_heads == 0) return BOUGH_OK;
    return FAIL(BOUGH_EFORMAT,
                "%s/config.json: hidden_size is not a multiple of num_attention_heads",
                recipe->folder);
}

/* llama.cpp has the tanh form, which is within 0.0005 of the exact one. */
bough_status config_check_gelu(const struct recipe *recipe, const json_t *object)
{
    static const char *const names[] = {"gelu", "gelu_new", "gelu_fast", "gelu_pytorch_tanh"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (field_is(object, "hidden_act", names[i])) return BOUGH_OK;
    if (!field(object, "hidden_act")) return BOUGH_OK;
    return config_refuse(recipe, "hidden_act", text_of(field(object, "hidden_act")));
}

bough_status config_refuse(const struct recipe *recipe, const char *key, const char *value)
{
    return FAIL(BOUGH_EUNSUPPORTED, "%s/config.json: %s%s%s is not supported", recipe->folder, key,
                *value ? " " : "", value);
}

static bough_status missing(const struct recipe *recipe, const char *key)
{
    return FAIL(BOUGH_EFORMAT, "%s/config.json has no %s", recipe->folder, key);
}

bough_status config_count(const struct recipe *recipe, const json_t *object, const char *key,
                          size_t *value)
{
    if (!field(object, key)) return *value ? BOUGH_OK : missing(recipe, key);
    uint64_t count;
    if (!whole_number(field(object, key), MAX_COUNT, &count) || count == 0)
        return FAIL(BOUGH_EFORMAT, "%s/config.json: %s must be a whole number from 1 to %d",
                    recipe->folder, key, MAX_COUNT);
    *value = count;
    return BOUGH_OK;
}

bough_status config_real(const struct recipe *recipe, const json_t *object, const char *key,
                         double *value)
{
    if (!field(object, key)) return *value > 0 ? BOUGH_OK : missing(recipe, key);
    *value = json_number_value(field(object, key));
    if (*value >= FLT_MIN && *value <= FLT_MAX) return BOUGH_OK;
    return FAIL(BOUGH_EFORMAT, "%s/config.json: %s must be a positive number", recipe->folder, key);
}
