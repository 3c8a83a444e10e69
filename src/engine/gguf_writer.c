#include "engine/gguf_writer.h"

#include "base/alloc.h"
#include "base/util.h"
#include "engine/runtime.h"

#include <float.h>
#include <gguf.h>
#include <math.h>

#define LARGEST_F16 65504.0F

static const enum ggml_type ggml_types[] = {[WEIGHTS_F32] = GGML_TYPE_F32,
                                            [WEIGHTS_F16] = GGML_TYPE_F16,
                                            [WEIGHTS_BF16] = GGML_TYPE_BF16,
                                            [WEIGHTS_Q8_0] = GGML_TYPE_Q8_0};

struct gguf_writer {
    struct gguf_context *gguf;
    const char *architecture;
    char key[128];
    FILE *file;
    int64_t tensor;      /* the one being written */
    size_t tensor_bytes; /* written of it so far */
    char *buffer;
    size_t buffer_capacity;
};

size_t weights_size(enum weight_type type, size_t n)
{
    return ggml_row_size(ggml_types[type], (int64_t)n);
}

void weights_to_float(enum weight_type type, const void *weights, float *values, size_t n)
{
    if (type != WEIGHTS_F32)
        ggml_get_type_traits(ggml_types[type])->to_float(weights, values, (int64_t)n);
    else
        for (size_t i = 0; i < n; i++) values[i] = ((const float *)weights)[i];
}

bough_status writer_create(struct gguf_writer **writer)
{
    engine_begin();
    *writer = mem_alloc(1, sizeof **writer);
    if (!*writer) return FAIL_NO_MEMORY();
    (*writer)->gguf = gguf_init_empty();
    return BOUGH_OK;
}

void writer_free(struct gguf_writer *writer)
{
    if (!writer) return;
    gguf_free(writer->gguf);
    bough_free(writer->buffer);
    bough_free(writer);
}

static const char *full_key(struct gguf_writer *writer, const char *key)
{
    if (key[0] != '.') return key;
    snprintf(writer->key, sizeof writer->key, "%s%s", writer->architecture, key);
    return writer->key;
}

void writer_set_architecture(struct gguf_writer *writer, const char *architecture)
{
    writer->architecture = architecture;
    writer_set_string(writer, "general.architecture", architecture);
}

void writer_set_bool(struct gguf_writer *writer, const char *key, bool value)
{
    gguf_set_val_bool(writer->gguf, full_key(writer, key), value);
}

void writer_set_u32(struct gguf_writer *writer, const char *key, uint32_t value)
{
    gguf_set_val_u32(writer->gguf, full_key(writer, key), value);
}

void writer_set_f32(struct gguf_writer *writer, const char *key, float value)
{
    gguf_set_val_f32(writer->gguf, full_key(writer, key), value);
}

void writer_set_string(struct gguf_writer *writer, const char *key, const char *value)
{
    gguf_set_val_str(writer->gguf, full_key(writer, key), value);
}

void writer_set_i32s(struct gguf_writer *writer, const char *key, const int32_t *values, size_t n)
{
    gguf_set_arr_data(writer->gguf, full_key(writer, key), GGUF_TYPE_INT32, values, n);
}

void writer_set_f32s(struct gguf_writer *writer, const char *key, const float *values, size_t n)
{
    gguf_set_arr_data(writer->gguf, full_key(writer, key), GGUF_TYPE_FLOAT32, values, n);
}

void writer_set_strings(struct gguf_writer *writer, const char *key, const char **values, size_t n)
{
    gguf_set_arr_str(writer->gguf, full_key(writer, key), values, n);
}

void writer_add_tensor(struct gguf_writer *writer, const char *name, enum weight_type type,
                       struct tensor_shape shape)
{
    int64_t n_rows = (int64_t)shape.n_rows, n_columns = (int64_t)shape.n_columns;
    int64_t side = (int64_t)shape.kernel_side;
    struct ggml_tensor tensor = {.type = ggml_types[type], .ne = {n_columns, n_rows, 1, 1}};
    if (side)
        tensor = (struct ggml_tensor){.type = tensor.type,
                                      .ne = {side, side, n_columns / (side * side), n_rows}};
    if (n_columns == 0)
        tensor = (struct ggml_tensor){.type = GGML_TYPE_F32, .ne = {n_rows, 1, 1, 1}};
    if (tensor.ne[0] % ggml_blck_size(tensor.type) != 0) tensor.type = GGML_TYPE_F16;

    tensor.nb[0] = ggml_type_size(tensor.type);
    tensor.nb[1] = ggml_row_size(tensor.type, tensor.ne[0]);
    tensor.nb[2] = tensor.nb[1] * (size_t)tensor.ne[1];
    tensor.nb[3] = tensor.nb[2] * (size_t)tensor.ne[2];
    ggml_set_name(&tensor, name);
    gguf_add_tensor(writer->gguf, &tensor);
}

static bough_status write_bytes(struct gguf_writer *writer, const void *bytes, size_t n_bytes)
{
    return fwrite(bytes, 1, n_bytes, writer->file) == n_bytes ? BOUGH_OK : BOUGH_EIO;
}

bough_status writer_start(struct gguf_writer *writer, FILE *file)
{
    writer->file = file;
    size_t n_bytes = gguf_get_meta_size(writer->gguf);
    TRY(RESERVE(writer->buffer, writer->buffer_capacity, n_bytes));
    gguf_get_meta_data(writer->gguf, writer->buffer);
    return write_bytes(writer, writer->buffer, n_bytes);
}

static bough_status check_range(enum ggml_type type, const float *values, size_t n)
{
    /* A Q8_0 block is an F16 scale times integers up to 127. */
    float limit = type == GGML_TYPE_F16    ? LARGEST_F16
                  : type == GGML_TYPE_Q8_0 ? 127 * LARGEST_F16
                                           : FLT_MAX;
    for (size_t i = 0; i < n; i++) {
        if (fabsf(values[i]) <= limit) continue;
        if (!isfinite(values[i])) return FAIL(BOUGH_EFORMAT, "holds a NaN or an infinity");
        return FAIL(BOUGH_ELIMIT, "holds %g, which is too large for %s; bf16 and f32 can store it",
                    values[i], ggml_type_name(type));
    }
    return BOUGH_OK;
}

bough_status writer_put(struct gguf_writer *writer, const float *values, size_t n)
{
    enum ggml_type type = gguf_get_tensor_type(writer->gguf, writer->tensor);
    TRY(check_range(type, values, n));
    size_t n_bytes = ggml_row_size(type, (int64_t)n);
    TRY(RESERVE(writer->buffer, writer->buffer_capacity, n_bytes));
    ggml_quantize_chunk(type, values, writer->buffer, 0, 1, (int64_t)n, NULL);
    TRY(write_bytes(writer, writer->buffer, n_bytes));

    size_t written = writer->tensor_bytes += n_bytes;
    if (written < gguf_get_tensor_size(writer->gguf, writer->tensor)) return BOUGH_OK;
    writer->tensor++;
    writer->tensor_bytes = 0;
    static const char zeros[GGUF_DEFAULT_ALIGNMENT];
    return write_bytes(writer, zeros, ROUND_UP(written, sizeof zeros) - written);
}
