#include "engine/tiny_projector.h"

#include "support/test.h"

#include <ggml.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { PATCH = 4, N_PATCHES = 64, HIDDEN = 64, WIDE = 96, N_LAYERS = 2, MERGED = 4 * HIDDEN };

struct builder {
    struct gguf_context *header;
    struct ggml_context *tensors;
    struct rng rng;
};

static void add(struct builder *builder, const char *name, struct ggml_tensor *tensor)
{
    bool scales = ggml_is_vector(tensor) && strstr(name, "weight");
    for (int64_t i = 0; i < ggml_nelements(tensor); i++) {
        float value = rng_float(&builder->rng, -0.2F, 0.2F) + (scales ? 1 : 0);
        if (tensor->type == GGML_TYPE_F16)
            ((ggml_fp16_t *)tensor->data)[i] = ggml_fp32_to_fp16(value);
        else
            ((float *)tensor->data)[i] = value;
    }
    gguf_add_tensor(builder->header, ggml_set_name(tensor, name));
}

static void add_floats(struct builder *builder, const char *name, int length, int n_rows)
{
    add(builder, name, ggml_new_tensor_2d(builder->tensors, GGML_TYPE_F32, length, n_rows));
}

static void add_filters(struct builder *builder, const char *name)
{
    add(builder, name,
        ggml_new_tensor_4d(builder->tensors, GGML_TYPE_F16, PATCH, PATCH, 3, HIDDEN));
}

/* A matrix and its bias; or with `n_in` 0, a norm's weights and bias. */
static void add_layer(struct builder *builder, const char *prefix, const char *part, int n_in,
                      int n_out)
{
    char name[GGML_MAX_NAME];
    snprintf(name, sizeof name, "%s.%s.weight", prefix, part);
    add_floats(builder, name, n_in ? n_in : n_out, n_in ? n_out : 1);
    snprintf(name, sizeof name, "%s.%s.bias", prefix, part);
    add_floats(builder, name, n_out, 1);
}

static void add_tower(struct builder *builder)
{
    add_filters(builder, "v.patch_embd.weight");
    for (int i = 0; i < N_LAYERS; i++) {
        static const char *const square[] = {"attn_q", "attn_k", "attn_v", "attn_out"};
        char block[16];
        snprintf(block, sizeof block, "v.blk.%d", i);
        for (size_t j = 0; j < 4; j++) add_layer(builder, block, square[j], HIDDEN, HIDDEN);
        add_layer(builder, block, "ln1", 0, HIDDEN);
        add_layer(builder, block, "ln2", 0, HIDDEN);
        add_layer(builder, block, "ffn_up", HIDDEN, WIDE);
        add_layer(builder, block, "ffn_down", WIDE, HIDDEN);
    }
    add_layer(builder, "v", "post_ln", 0, HIDDEN);
}

static void add_connector(struct builder *builder, enum projector_kind kind, int width)
{
    if (kind == PROJECTOR_ANY_SIZE) {
        add_filters(builder, "v.patch_embd.weight.1");
        add_layer(builder, "mm", "0", MERGED, HIDDEN);
        add_layer(builder, "mm", "2", HIDDEN, width);
        return;
    }
    add_floats(builder, "v.position_embd.weight", HIDDEN, N_PATCHES);
    add_floats(builder, "v.patch_embd.bias", HIDDEN, 1);
    if (kind == PROJECTOR_TILED) {
        add_floats(builder, "mm.model.fc.weight", MERGED, width);
        return;
    }
    add_floats(builder, "mm.soft_emb_norm.weight", HIDDEN, 1);
    add_floats(builder, "mm.input_projection.weight", width, HIDDEN);
}

static struct gguf_context *describe(enum projector_kind kind, int width)
{
    static const char *const names[] = {"idefics3", "gemma3", "qwen2vl_merger"};
    static const float halves[] = {0.5F, 0.5F, 0.5F};
    struct gguf_context *header = gguf_init_empty();
    gguf_set_val_str(header, "general.architecture", "clip");
    gguf_set_val_str(header, "clip.projector_type", names[kind]);
    gguf_set_val_bool(header, "clip.has_vision_encoder", true);
    gguf_set_val_bool(header, "clip.use_gelu", kind != PROJECTOR_ANY_SIZE);
    gguf_set_val_u32(header, "clip.vision.image_size", TINY_TILE);
    gguf_set_val_u32(header, "clip.vision.preproc_image_size", 4 * TINY_TILE);
    gguf_set_val_u32(header, "clip.vision.patch_size", PATCH);
    gguf_set_val_u32(header, "clip.vision.projector.scale_factor", TINY_ROW_PIXELS / PATCH);
    gguf_set_val_u32(header, "clip.vision.embedding_length", HIDDEN);
    gguf_set_val_u32(header, "clip.vision.feed_forward_length", WIDE);
    gguf_set_val_u32(header, "clip.vision.projection_dim", width);
    gguf_set_val_u32(header, "clip.vision.block_count", N_LAYERS);
    gguf_set_val_u32(header, "clip.vision.attention.head_count", 2);
    gguf_set_val_f32(header, "clip.vision.attention.layer_norm_epsilon", 1e-6F);
    gguf_set_arr_data(header, "clip.vision.image_mean", GGUF_TYPE_FLOAT32, halves, 3);
    gguf_set_arr_data(header, "clip.vision.image_std", GGUF_TYPE_FLOAT32, halves, 3);
    return header;
}

const char *tiny_projector(enum projector_kind kind, int width,
                           void (*edit)(struct gguf_context *header))
{
    static char path[32];
    if (!path[0]) snprintf(path, sizeof path, "/dev/fd/%d", memfd_create("tiny", 0));

    struct ggml_context *tensors = ggml_init((struct ggml_init_params){4 << 20, NULL, false});
    struct builder builder = {describe(kind, width), tensors, {kind}};
    add_tower(&builder);
    add_connector(&builder, kind, width);
    if (edit) edit(builder.header);

    size_t n_bytes = gguf_get_meta_size(builder.header);
    void *meta = malloc(n_bytes);
    gguf_get_meta_data(builder.header, meta);
    FILE *file = fopen(path, "wb");
    CHECK(file, "cannot write %s", path);
    fwrite(meta, 1, n_bytes, file);
    /* Every size here is a multiple of the file's alignment. */
    for (struct ggml_tensor *t = ggml_get_first_tensor(tensors); t;
         t = ggml_get_next_tensor(tensors, t))
        fwrite(t->data, 1, ggml_nbytes(t), file);
    fclose(file);
    free(meta);
    gguf_free(builder.header);
    ggml_free(tensors);
    return path;
}

uint8_t *noise_picture(int width, int height)
{
    size_t n = (size_t)width * height * 3;
    struct rng rng = {n};
    uint8_t *rgb = malloc(n);
    for (size_t i = 0; i < n; i++) rgb[i] = (uint8_t)rng_next(&rng);
    return rgb;
}

bough_status encode_noise(bough_projector *projector, int width, int height, bough_image **image)
{
    uint8_t *rgb = noise_picture(width, height);
    bough_status status = bough_image_encode_rgb(projector, rgb, width, height, image);
    free(rgb);
    return status;
}

bough_image_info image_info(const bough_image *image)
{
    bough_image_info info;
    assert_ok(bough_image_get_info(image, &info, sizeof info));
    return info;
}

void check_rows(const bough_segment *block, const float *expected, float tolerance)
{
    float size = 0;
    for (size_t i = 0; i < block->n * block->width; i++) size = fmaxf(size, fabsf(expected[i]));
    CHECK(size > 0.1F, "the rows are empty");
    for (size_t i = 0; i < block->n * block->width; i++)
        CHECK(fabsf(block->rows[i] - expected[i]) <= tolerance * size, "value %zu: %g for %g", i,
              block->rows[i], expected[i]);
}
