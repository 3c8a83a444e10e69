/* Turns the chunks that mtmd cuts a picture into, runs of tokens and tiles, into segments. */
#include "base/alloc.h"
#include "base/sized.h"
#include "base/util.h"
#include "engine/image_file.h"
#include "engine/model.h"
#include "engine/runtime.h"
#include "engine/vision.h"

#include <string.h>

struct bough_image {
    bough_image_info info;
    bough_segment *segments;
    /* What the segments point into. */
    bough_token *tokens;
    float *rows;
    int32_t *positions;
};

static bool is_block(const mtmd_input_chunk *chunk)
{
    return mtmd_input_chunk_get_type(chunk) == MTMD_INPUT_CHUNK_TYPE_IMAGE;
}

/* mtmd looks its tokens up by their spelling, and goes on with -1 for one that is not there. */
static bough_status check_tokens(const bough_model *model, const mtmd_input_chunk *chunk)
{
    size_t n;
    const llama_token *tokens = mtmd_input_chunk_get_tokens_text(chunk, &n);
    for (size_t i = 0; i < n; i++)
        if (tokens[i] < 0)
            return FAIL(BOUGH_EINVAL,
                        "the projector is another model's: this %s model's %d tokens lack those "
                        "that go around a picture",
                        model->architecture, model->tokens.n_tokens);
    return BOUGH_OK;
}

/* All that can be refused, and all of our memory, comes before the seconds of encoding. */
static bough_status prepare(const bough_projector *projector, const mtmd_input_chunks *chunks,
                            bough_image *image)
{
    const bough_model *model = projector->model;
    bough_image_info *info = &image->info;
    size_t n_rows = 0;
    info->n_segments = mtmd_input_chunks_size(chunks);
    for (size_t i = 0; i < info->n_segments; i++) {
        const mtmd_input_chunk *chunk = mtmd_input_chunks_get(chunks, i);
        TRY(check_tokens(model, chunk));
        info->n_cells += mtmd_input_chunk_get_n_tokens(chunk);
        info->n_positions += mtmd_input_chunk_get_n_pos(chunk);
        if (!is_block(chunk)) continue;
        info->n_blocks++;
        n_rows += mtmd_input_chunk_get_n_tokens(chunk);
    }
    int32_t max_rows = projector->options.max_rows;
    if (max_rows == 0) max_rows = BOUGH_MAX_IMAGE_ROWS;
    if (n_rows > (size_t)max_rows)
        return FAIL(BOUGH_ELIMIT, "the picture of %d x %d pixels takes %zu rows, and can have %d",
                    info->width, info->height, n_rows, max_rows);

    info->segments = image->segments = mem_alloc(info->n_segments, sizeof *image->segments);
    image->tokens = mem_alloc(info->n_cells, sizeof *image->tokens);
    image->rows = mem_alloc_aligned(n_rows, (size_t)model->input_width * sizeof *image->rows);
    image->positions = mem_alloc(n_rows, (size_t)model->n_sections * sizeof *image->positions);
    if (!image->segments || !image->tokens || !image->rows || !image->positions)
        return FAIL_NO_MEMORY();
    return BOUGH_OK;
}

/* A segment's positions move with its start. HunyuanVL's x and y don't. */
static bough_status read_positions(const mtmd_input_chunk *block, size_t n, int32_t *positions)
{
    const mtmd_image_tokens *tokens = mtmd_input_chunk_get_tokens_image(block);
    for (size_t i = 0; i < n; i++) {
        struct mtmd_decoder_pos at = mtmd_image_tokens_get_decoder_pos(tokens, 0, i);
        struct mtmd_decoder_pos moved = mtmd_image_tokens_get_decoder_pos(tokens, 1, i);
        if (moved.x != at.x + 1 || moved.y != at.y + 1)
            return FAIL(BOUGH_EUNSUPPORTED, "this projector gives its rows absolute positions");
        positions[i] = (int32_t)at.t;
        positions[n + i] = (int32_t)at.y;
        positions[2 * n + i] = (int32_t)at.x;
        positions[3 * n + i] = (int32_t)at.z;
    }
    return BOUGH_OK;
}

/* `first` is the number of rows in the blocks before this one. */
static bough_status add_block(bough_projector *projector, const mtmd_input_chunk *block,
                              size_t first, bough_image *image, bough_segment *segment)
{
    size_t width = (size_t)projector->model->input_width;
    float *rows = image->rows + first * width;
    *segment = (bough_segment){.rows = rows,
                               .n = mtmd_input_chunk_get_n_tokens(block),
                               .width = width,
                               .n_sections = (size_t)projector->model->n_sections,
                               .non_causal = mtmd_decode_use_non_causal(projector->mtmd, block)};
    if (segment->non_causal) image->info.n_microbatch = MAX(image->info.n_microbatch, segment->n);
    if (segment->n_sections > 1) {
        int32_t *positions = image->positions + first * segment->n_sections;
        TRY(read_positions(block, segment->n, positions));
        segment->positions = positions;
    }
    return projector_encode(projector, block, rows);
}

static bough_status fill(bough_projector *projector, const mtmd_input_chunks *chunks,
                         bough_image *image)
{
    bough_token *tokens = image->tokens;
    for (size_t i = 0, n_rows = 0; i < image->info.n_segments; i++) {
        const mtmd_input_chunk *chunk = mtmd_input_chunks_get(chunks, i);
        bough_segment *segment = &image->segments[i];
        if (is_block(chunk)) {
            TRY(add_block(projector, chunk, n_rows, image, segment));
            n_rows += segment->n;
            continue;
        }
        const llama_token *theirs = mtmd_input_chunk_get_tokens_text(chunk, &segment->n);
        segment->tokens = memcpy(tokens, theirs, segment->n * sizeof *tokens);
        tokens += segment->n;
    }
    return BOUGH_OK;
}

/* The text is the picture's marker alone, so that nothing of a user's passes through mtmd. */
static bough_status cut_up(const bough_projector *projector, const uint8_t *rgb, int32_t width,
                           int32_t height, mtmd_input_chunks *chunks)
{
    engine_begin();
    mtmd_bitmap *bitmap = mtmd_bitmap_init((uint32_t)width, (uint32_t)height, rgb);
    const mtmd_input_text text = {mtmd_default_marker(), .parse_special = true};
    int32_t failed =
        mtmd_tokenize(projector->mtmd, chunks, &text, &(const mtmd_bitmap *){bitmap}, 1);
    mtmd_bitmap_free(bitmap);
    if (!failed) return BOUGH_OK;
    return FAIL(BOUGH_EENGINE, "cannot prepare a picture of %d x %d pixels: %s", width, height,
                engine_cause());
}

bough_status bough_image_encode_rgb(bough_projector *projector, const uint8_t *rgb, int32_t width,
                                    int32_t height, bough_image **image)
{
    REQUIRE(projector);
    REQUIRE(rgb);
    REQUIRE(image);
    TRY(picture_check_size(width, height));
    bough_image *made = mem_alloc(1, sizeof *made);
    if (!made) return FAIL_NO_MEMORY();
    made->info = (bough_image_info){.width = width, .height = height};

    mtmd_input_chunks *chunks = mtmd_input_chunks_init();
    bough_status status = cut_up(projector, rgb, width, height, chunks);
    if (status == BOUGH_OK) status = prepare(projector, chunks, made);
    if (status == BOUGH_OK) status = fill(projector, chunks, made);
    mtmd_input_chunks_free(chunks);
    if (status == BOUGH_OK)
        *image = made;
    else
        bough_image_free(made);
    return status;
}

bough_status bough_image_encode(bough_projector *projector, const void *file, size_t n_bytes,
                                bough_image **image)
{
    REQUIRE(projector);
    REQUIRE(image);
    uint8_t *rgb;
    int32_t width, height;
    TRY(bough_image_decode(file, n_bytes, &rgb, &width, &height));
    bough_status status = bough_image_encode_rgb(projector, rgb, width, height, image);
    bough_free(rgb);
    return status;
}

void bough_image_free(bough_image *image)
{
    if (!image) return;
    bough_free(image->segments);
    bough_free(image->tokens);
    bough_free(image->rows);
    bough_free(image->positions);
    bough_free(image);
}

bough_status bough_image_get_info(const bough_image *image, bough_image_info *info, size_t size)
{
    REQUIRE(image);
    REQUIRE(info);
    sized_write(info, size, &image->info, sizeof image->info);
    return BOUGH_OK;
}
