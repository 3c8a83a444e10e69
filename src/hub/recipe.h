/* What an architecture tells the importer: the GGUF's metadata, and where each tensor comes from.
 * A recipe is made from the configuration and tokeniser alone, before any weights are at hand. */
#ifndef BOUGH_HUB_RECIPE_H
#define BOUGH_HUB_RECIPE_H

#include "engine/gguf_writer.h"

#include <jansson.h>

enum { TENSOR_NAME_BYTES = 64 };

struct tensor_recipe {
    char name[TENSOR_NAME_BYTES];   /* in the GGUF */
    char source[TENSOR_NAME_BYTES]; /* in the safetensors */
    const char *other_source;       /* tried when `source` is absent; may be NULL */
    bool optional;                  /* left out if it is absent */
    size_t n_rows;
    size_t n_columns; /* 0 for a vector */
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
};

/* Appends a tensor, and takes over its `values` even on failure. */
bough_status recipe_add(struct recipe *recipe, const struct tensor_recipe *tensor);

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

#endif
