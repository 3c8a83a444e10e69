/* The tensors of a folder: model.safetensors, or the shards that an index names. Also a file
 * with a vector of integers. */
#ifndef BOUGH_HUB_SAFETENSORS_H
#define BOUGH_HUB_SAFETENSORS_H

#include "engine/gguf_writer.h"

#include <jansson.h>

#define SAFETENSORS_FILE "model.safetensors"
#define SAFETENSORS_INDEX "model.safetensors.index.json"

struct stored_tensor {
    const char *path; /* of its shard */
    int fd;
    enum weight_type type;
    uint64_t offset; /* of its values in the shard */
};

struct safetensors;

/* The files that hold the weights, as the keys of an object for json_decref(). They need not exist
 * yet, and none of the names leads out of the folder. */
bough_status safetensors_list_shards(const char *folder, json_t **names);

/* Reads the headers, and checks that each shard is laid out as its header says. */
bough_status safetensors_open(const char *folder, struct safetensors **weights);
void safetensors_close(struct safetensors *weights);

bool safetensors_has(const struct safetensors *weights, const char *name);

/* Finds a float tensor of this shape, and marks it as taken. The result lives as long as
 * `weights`. */
bough_status safetensors_take(struct safetensors *weights, const char *name,
                              struct tensor_shape shape, struct stored_tensor *tensor);

/* The name of a tensor that was not taken and that `is_spare` doesn't excuse, or NULL. */
const char *safetensors_left_over(const struct safetensors *weights,
                                  bool (*is_spare)(const char *name));

/* Reads an int32 vector of at most `max_values` from one file, into memory for bough_free(). */
bough_status safetensors_read_vector(const char *path, const char *name, size_t max_values,
                                     int32_t **values, size_t *n_values);

/* Writes a file that holds just that. `name` needs no escapes in JSON. */
bough_status safetensors_write_vector(const char *path, const char *name, const int32_t *values,
                                      size_t n_values);

#endif
