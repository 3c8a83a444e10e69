/* BERT, as an encoder with pooling or with a classifier's head. Defaults are transformers'. */
#include "base/util.h"
#include "hub/fields.h"
#include "hub/files.h"
#include "hub/recipe.h"
#include "hub/sentence.h"
#include "hub/tokenizer.h"

enum { MIN_CONTEXT = 3 /* one token, and the two around it */ };

struct sizes {
    struct stack stack;
    size_t n_vocab, n_types;
    size_t n_positions, n_context; /* that have an embedding, and that an input may take */
};

static bough_status read_sizes(const struct recipe *recipe, struct sizes *sizes)
{
    const json_t *config = recipe->config;
    *sizes = (struct sizes){.n_types = 2, .n_positions = 512};
    TRY(config_count(recipe, config, "vocab_size", &sizes->n_vocab));
    TRY(config_stack(recipe, config, &sizes->stack));
    TRY(config_count(recipe, config, "type_vocab_size", &sizes->n_types));
    TRY(config_count(recipe, config, "max_position_embeddings", &sizes->n_positions));
    return config_check_heads(recipe, &sizes->stack);
}

static bough_status check_features(const struct recipe *recipe)
{
    const json_t *config = recipe->config, *positions = field(config, "position_embedding_type");
    if (positions && strcmp(text_of(positions), "absolute") != 0)
        return config_refuse(recipe, "position_embedding_type", text_of(positions));
    if (field_is_true(config, "is_decoder")) return config_refuse(recipe, "is_decoder", "");
    /* Such a model brings code of its own, whatever its class is called. */
    if (field(config, "auto_map")) return config_refuse(recipe, "auto_map", "");
    return config_check_gelu(recipe, config);
}

static bough_status set_metadata(const struct recipe *recipe, const struct sizes *sizes,
                                 enum pooling pooling)
{
    double epsilon = 1e-12;
    TRY(config_real(recipe, recipe->config, "layer_norm_eps", &epsilon));
    struct gguf_writer *writer = recipe->writer;
    recipe_set_stack(recipe, &sizes->stack);
    writer_set_u32(writer, ".context_length", (uint32_t)sizes->n_context);
    writer_set_f32(writer, ".attention.layer_norm_epsilon", (float)epsilon);
    writer_set_bool(writer, ".attention.causal", false);
    writer_set_u32(writer, ".pooling_type", pooling);
    writer_set_u32(writer, "tokenizer.ggml.token_type_count", (uint32_t)sizes->n_types);
    return BOUGH_OK;
}

static bough_status add_embeddings(struct recipe *recipe, const struct sizes *sizes)
{
    /* llama.cpp adds a row of token types as it is, and has a position for each of its context. */
    size_t width = sizes->stack.width;
    const struct tensor_recipe tables[] = {
        {"token_embd.weight", "embeddings.word_embeddings.weight",
         .shape = {sizes->n_vocab, width, 0}},
        {"token_types.weight", "embeddings.token_type_embeddings.weight", .always_f32 = true,
         .shape = {sizes->n_types, width, 0}},
        {"position_embd.weight", "embeddings.position_embeddings.weight", .always_f32 = true,
         .shape = {sizes->n_positions, width, 0}, .n_kept_rows = sizes->n_context},
    };
    for (size_t i = 0; i < COUNT_OF(tables); i++) TRY(recipe_add(recipe, &tables[i]));
    const struct module norm = {"token_embd_norm", "embeddings.LayerNorm", width, 0, 0, true};
    return recipe_add_modules(recipe, "", "", &norm, 1);
}

static bough_status add_layers(struct recipe *recipe, const struct stack *stack)
{
    size_t width = stack->width, ffn = stack->ffn_width;
    const struct module modules[] = {
        {"attn_q", "attention.self.query", width, width, 0, true},
        {"attn_k", "attention.self.key", width, width, 0, true},
        {"attn_v", "attention.self.value", width, width, 0, true},
        {"attn_output", "attention.output.dense", width, width, 0, true},
        {"attn_output_norm", "attention.output.LayerNorm", width, 0, 0, true},
        {"ffn_up", "intermediate.dense", ffn, width, 0, true},
        {"ffn_down", "output.dense", width, ffn, 0, true},
        {"layer_output_norm", "output.LayerNorm", width, 0, 0, true},
    };
    for (size_t layer = 0; layer < stack->n_layers; layer++)
        TRY(recipe_add_layer(recipe, "blk", "encoder.layer", layer, modules, COUNT_OF(modules)));
    return BOUGH_OK;
}

/* llama.cpp puts the first token through `cls`, tanh and `cls.output`. */
static bough_status add_head(struct recipe *recipe, size_t width)
{
    enum { MAX_LABELS = 1024, LABEL_BYTES = 16 };
    const json_t *names = field(recipe->config, "id2label");
    size_t n_labels = json_object_size(names) ? json_object_size(names) : 2;
    TRY(config_count(recipe, recipe->config, "num_labels", &n_labels));
    if (n_labels > MAX_LABELS)
        return FAIL(BOUGH_ELIMIT, "%s/config.json has more than %d labels", recipe->folder,
                    MAX_LABELS);

    /* It takes the number of outputs from the list of their names. */
    const char *labels[MAX_LABELS];
    for (size_t i = 0; i < n_labels; i++) {
        char key[LABEL_BYTES];
        snprintf(key, sizeof key, "%u", (unsigned)i);
        labels[i] = text_of(field(names, key));
    }
    writer_set_strings(recipe->writer, ".classifier.output_labels", labels, n_labels);

    const struct module modules[] = {{"cls", "pooler.dense", width, width, 0, true},
                                     {"cls.output", "classifier", n_labels, width, 0, true}};
    return recipe_add_modules(recipe, "", "", modules, COUNT_OF(modules));
}

static bool is_spare(const char *name)
{
    return ends_with(name, "embeddings.position_ids") || strstr(name, "pooler.dense.");
}

static bough_status make_recipe(struct recipe *recipe, enum pooling pooling)
{
    writer_set_architecture(recipe->writer, "bert");
    recipe->is_spare = is_spare;
    recipe->optional_prefix = "bert.";
    struct sizes sizes;
    struct sentence_settings settings = {.pooling = pooling};
    TRY(check_features(recipe));
    TRY(read_sizes(recipe, &sizes));
    TRY(wordpiece_import(recipe, sizes.n_vocab, &settings.max_length));
    TRY(sentence_read(recipe, &settings));
    sizes.n_context = MIN(sizes.n_positions, settings.max_length);
    if (sizes.n_context < MIN_CONTEXT)
        return FAIL(BOUGH_EFORMAT, "%s: a longest input of %zu tokens leaves no room for text",
                    recipe->folder, sizes.n_context);

    TRY(set_metadata(recipe, &sizes, settings.pooling));
    TRY(add_embeddings(recipe, &sizes));
    TRY(add_layers(recipe, &sizes.stack));
    return pooling == POOLING_RANK ? add_head(recipe, sizes.stack.width) : BOUGH_OK;
}

bough_status bert_recipe(struct recipe *recipe)
{
    /* What sentence-transformers gives an encoder that was saved without it. */
    return make_recipe(recipe, POOLING_MEAN);
}

bough_status bert_classifier_recipe(struct recipe *recipe)
{
    return make_recipe(recipe, POOLING_RANK);
}
