/* What an architecture tells the importer: the GGUF's metadata, and where each tensor comes from.
 * A recipe is made from the configuration and tokeniser alone, before any weights are at hand. */
#ifndef BOUGH_HUB_RECIPE_H
#define BOUGH_HUB_RECIPE_H

#include "engine/gguf_writer.h"

#include <jansson.h>

enum { TENSOR_NAME_BYTES = 64, SOURCE_NAME_BYTES = 96 };

struct tensor_recipe {
    char name[TENSOR_NAME_BYTES];   /* in the GGUF */
    char source[SOURCE_NAME_BYTES]; /* in the safetensors */
    const char *other_source;       /* tried when `source` is absent; may be NULL */
    bool optional;                  /* left out if it is absent */
    bool always_f32;
    struct tensor_shape shape; /* of the source */
    size_t n_kept_rows;        /* if not 0, the rows after these are left out */
    /* If not 0, the two halves of each group of this many rows are interleaved. */
    size_t interleave;
    float *values; /* a computed vector, in place of a source; the recipe owns it */
};

struct recipe {
    const char *folder;
    json_t *config;
    bough_log_level warnings; /* the level to log them at, so that a trial run can be quiet */
    struct gguf_writer *writer;
    struct tensor_recipe *tensors;
    size_t n_tensors, tensors_capacity;
    bool (*is_spare)(const char *name); /* whether a stored tensor may go unused */
    const char *optional_prefix;        /* that some checkpoints put before sources; may be NULL */
};

/* Appends a tensor, and takes over its `values` even on failure. */
bough_status recipe_add(struct recipe *recipe, const struct tensor_recipe *tensor);

/* A torch module: a weight, and maybe a bias with an entry for each of its rows. */
struct module {
    const char *name, *source;
    size_t n_rows, n_columns, interleave;
    bool has_bias;
};

/* Appends the tensors of `n` modules, with `prefix` before their names and `source_prefix` before
 * their sources. */
bough_status recipe_add_modules(struct recipe *recipe, const char *prefix,
                                const char *source_prefix, const struct module *modules, size_t n);

/* The same with prefixes that end in a layer's number. */
bough_status recipe_add_layer(struct recipe *recipe, const char *prefix, const char *source_prefix,
                              size_t layer, const struct module *modules, size_t n);

/* The sizes that every stack of transformer layers has, under transformers' usual keys. */
struct stack {
    size_t n_layers, width, ffn_width, n_heads;
};

/* Reads them from an object in config.json. `stack` comes with the defaults, and 0 for none. */
bough_status config_stack(const struct recipe *recipe, const json_t *object, struct stack *stack);

/* Writes them under the writer's architecture. */
void recipe_set_stack(const struct recipe *recipe, const struct stack *stack);

/* Fails unless the heads split the width evenly. */
bough_status config_check_heads(const struct recipe *recipe, const struct stack *stack);

/* Fails unless `hidden_act` is absent or a kind of GELU that llama.cpp's comes close to. */
bough_status config_check_gelu(const struct recipe *recipe, const json_t *object);

/* BOUGH_EUNSUPPORTED, naming a setting of config.json. `value` may be empty. */
bough_status config_refuse(const struct recipe *recipe, const char *key, const char *value);

/* Read a positive number from an object in config.json. An absent one leaves `*value` as it is, and
 * is an error if that is 0. */
bough_status config_count(const struct recipe *recipe, const json_t *object, const char *key,
                          size_t *value);
bough_status config_real(const struct recipe *recipe, const json_t *object, const char *key,
                         double *value);

/* The architectures. Each fills in a recipe, or fails with BOUGH_EUNSUPPORTED and the name of the
 * feature that it can't express. */
bough_status llama_recipe(struct recipe *recipe);
bough_status mistral_recipe(struct recipe *recipe);
bough_status qwen2_recipe(struct recipe *recipe);
bough_status qwen3_recipe(struct recipe *recipe);
bough_status bert_recipe(struct recipe *recipe);
bough_status bert_classifier_recipe(struct recipe *recipe);
bough_status idefics3_recipe(struct recipe *recipe);
bough_status idefics3_projector_recipe(struct recipe *recipe);

/* A Llama inside a larger model, less its tokeniser: `config` is its part of config.json, and its
 * tensors but for the output are under `source_prefix`. */
bough_status inner_llama_recipe(struct recipe *recipe, const json_t *config,
                                const char *source_prefix, size_t *n_vocab);
bool llama_is_spare(const char *name);

#endif
