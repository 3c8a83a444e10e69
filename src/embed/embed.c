/* The public encoder. */
#include "base/alloc.h"
#include "base/sized.h"
#include "embed/packing.h"

#include <math.h>

struct bough_encoder {
    bough_model *model;
    struct encoder *engine;
    struct encoder_shape shape;
};

void bough_encoder_options_init(bough_encoder_options *options, size_t size)
{
    const bough_encoder_options defaults = {0};
    sized_init(options, size, &defaults, sizeof defaults);
}

bough_status bough_encoder_create(bough_model *model, const bough_encoder_options *options,
                                  bough_encoder **encoder)
{
    REQUIRE(model);
    REQUIRE(encoder);
    bough_encoder_options chosen;
    bough_encoder_options_init(&chosen, sizeof chosen);
    TRY(sized_read(&chosen, sizeof chosen, options, "bough_encoder_options"));

    bough_encoder *made = mem_alloc(1, sizeof *made);
    if (!made) return FAIL_NO_MEMORY();
    made->model = bough_model_retain(model);
    bough_status status = encoder_create(model, &chosen, &made->engine, &made->shape);
    if (status == BOUGH_OK)
        *encoder = made;
    else
        bough_encoder_free(made);
    return status;
}

void bough_encoder_free(bough_encoder *encoder)
{
    if (!encoder) return;
    encoder_free(encoder->engine);
    bough_model_free(encoder->model);
    bough_free(encoder);
}

bough_status bough_encoder_get_info(const bough_encoder *encoder, bough_encoder_info *info,
                                    size_t size)
{
    REQUIRE(encoder);
    REQUIRE(info);
    sized_write(info, size, &encoder->shape.info, sizeof encoder->shape.info);
    return BOUGH_OK;
}

static struct inputs no_inputs(const bough_encoder *encoder, unsigned flags)
{
    return (struct inputs){.model = encoder->model,
                           .shape = &encoder->shape,
                           .truncate = flags & BOUGH_ENCODE_TRUNCATE};
}

bough_status bough_encoder_tokenize(const bough_encoder *encoder, const char *text, size_t n_bytes,
                                    bough_token **tokens, size_t *n_tokens)
{
    REQUIRE(encoder);
    REQUIRE(text);
    REQUIRE(tokens);
    REQUIRE(n_tokens);
    struct inputs inputs = no_inputs(encoder, 0);
    TRY(RESERVE(inputs.list.items, inputs.list.capacity, 1)); /* so that no tokens are not NULL */
    bough_status status =
        inputs_frame_text(&inputs, &(bough_input){.text = text, .n = n_bytes}, "the text");
    if (status != BOUGH_OK) {
        inputs_release(&inputs);
        return status;
    }
    *tokens = inputs.list.items;
    *n_tokens = inputs.list.count;
    return BOUGH_OK;
}

/* Runs inputs that were read with this status, and releases them. */
static bough_status finish(bough_encoder *encoder, struct inputs *inputs, bough_status status,
                           float *results, bough_usage *usage, size_t size)
{
    if (status == BOUGH_OK) status = packing_run(encoder->engine, inputs, results);
    if (status == BOUGH_OK && usage) sized_write(usage, size, &inputs->usage, sizeof inputs->usage);
    inputs_release(inputs);
    return status;
}

static void scale_to_unit(float *vector, size_t width)
{
    double sum = 0;
    for (size_t i = 0; i < width; i++) sum += (double)vector[i] * vector[i];
    double scale = sum > 0 ? 1 / sqrt(sum) : 0;
    for (size_t i = 0; i < width; i++) vector[i] = (float)(vector[i] * scale);
}

bough_status bough_encoder_embed(bough_encoder *encoder, const bough_input *inputs, size_t n_inputs,
                                 unsigned flags, float *vectors, bough_usage *usage, size_t size)
{
    REQUIRE(encoder);
    if (n_inputs > 0) REQUIRE(inputs);
    if (n_inputs > 0) REQUIRE(vectors);
    TRY(check_flags(flags, BOUGH_ENCODE_TRUNCATE | BOUGH_ENCODE_UNSCALED));
    if (encoder->shape.info.pooling == BOUGH_POOL_RANK)
        return FAIL(BOUGH_EUNSUPPORTED, "this %s model is a reranker: it gives scores, not vectors",
                    encoder->model->architecture);

    struct inputs read = no_inputs(encoder, flags);
    TRY(finish(encoder, &read, inputs_read(&read, inputs, n_inputs), vectors, usage, size));
    size_t width = (size_t)encoder->shape.info.width;
    for (size_t i = 0; i < n_inputs && !(flags & BOUGH_ENCODE_UNSCALED); i++)
        scale_to_unit(vectors + i * width, width);
    return BOUGH_OK;
}

bough_status bough_encoder_rerank(bough_encoder *encoder, const bough_input *query,
                                  const bough_input *documents, size_t n_documents, unsigned flags,
                                  float *scores, bough_usage *usage, size_t size)
{
    REQUIRE(encoder);
    REQUIRE(query);
    if (n_documents > 0) REQUIRE(documents);
    if (n_documents > 0) REQUIRE(scores);
    TRY(check_flags(flags, BOUGH_ENCODE_TRUNCATE));
    if (encoder->shape.info.pooling != BOUGH_POOL_RANK)
        return FAIL(BOUGH_EUNSUPPORTED, "this %s model embeds: it gives vectors, not scores",
                    encoder->model->architecture);

    struct inputs read = no_inputs(encoder, flags);
    bough_status status = inputs_read_pairs(&read, query, documents, n_documents);
    return finish(encoder, &read, status, scores, usage, size);
}
