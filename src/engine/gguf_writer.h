/* Writes a GGUF file a row at a time: set the metadata, declare the tensors, start, and then give
 * the values of each tensor in the order of declaration. */
#ifndef BOUGH_ENGINE_GGUF_WRITER_H
#define BOUGH_ENGINE_GGUF_WRITER_H

#include "bough.h"

#include <stdio.h>

enum weight_type { WEIGHTS_F32, WEIGHTS_F16, WEIGHTS_BF16, WEIGHTS_Q8_0 };

/* The bytes of `n` weights; for Q8_0, `n` is a multiple of 32. */
size_t weights_size(enum weight_type type, size_t n);

/* `type` is one of the float types. */
void weights_to_float(enum weight_type type, const void *weights, float *values, size_t n);

struct gguf_writer;

bough_status writer_create(struct gguf_writer **writer);
void writer_free(struct gguf_writer *writer);

/* A key that starts with a dot gets the architecture, which must be set by then, in front. */
void writer_set_architecture(struct gguf_writer *writer, const char *architecture);
void writer_set_bool(struct gguf_writer *writer, const char *key, bool value);
void writer_set_u32(struct gguf_writer *writer, const char *key, uint32_t value);
void writer_set_f32(struct gguf_writer *writer, const char *key, float value);
void writer_set_string(struct gguf_writer *writer, const char *key, const char *value);
void writer_set_i32s(struct gguf_writer *writer, const char *key, const int32_t *values, size_t n);
void writer_set_f32s(struct gguf_writer *writer, const char *key, const float *values, size_t n);
void writer_set_strings(struct gguf_writer *writer, const char *key, const char **values, size_t n);

/* In torch's terms: [n_rows], [n_rows, n_columns], or [n_rows, channels, side, side]. */
struct tensor_shape {
    size_t n_rows;
    size_t n_columns;   /* 0 for a vector */
    size_t kernel_side; /* if not 0, a row is a square of this side for each of its channels */
};

/* Declares a tensor. A vector is always stored as F32, and rows that aren't whole Q8_0 blocks as
 * F16. Names are unique and under 64 bytes. */
void writer_add_tensor(struct gguf_writer *writer, const char *name, enum weight_type type,
                       struct tensor_shape shape);

/* Writes all that comes before the tensors' values. Here and below, BOUGH_EIO leaves the cause in
 * errno and no message, since the caller knows the file's name. */
bough_status writer_start(struct gguf_writer *writer, FILE *file);

/* Writes the next row of a matrix, or the next values of a vector. BOUGH_EFORMAT if one isn't
 * finite, and BOUGH_ELIMIT if it would not be in the tensor's type. */
bough_status writer_put(struct gguf_writer *writer, const float *values, size_t n);

#endif
