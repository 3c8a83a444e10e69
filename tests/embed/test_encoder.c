/* The encoder on tiny models, against stock llama.cpp reading one input at a time. */
#include "base/util.h"
#include "engine/encoder.h"
#include "engine/model.h"
#include "support/test.h"
#include "support/tiny_model.h"

#include <llama.h>
#include <math.h>
#include <string.h>

enum { WIDTH = 64, N_INPUTS = 9, MAX_LENGTH = 200 };

static size_t n_passes;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
bough_status __real_encoder_run(struct encoder *encoder);
bough_status __wrap_encoder_run(struct encoder *encoder);
bough_status __wrap_encoder_run(struct encoder *encoder)
{
    n_passes++;
    return __real_encoder_run(encoder);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static bough_encoder_options options_for(bough_pooling pooling)
{
    bough_encoder_options options;
    bough_encoder_options_init(&options, sizeof options);
    options.pooling = pooling;
    options.n_threads = 1;
    return options;
}

/* The encoder is left as the model's only holder. */
static bough_encoder *encoder_of(enum tiny_kind kind, bough_encoder_options options)
{
    bough_model *model = tiny_model(kind);
    bough_encoder *encoder;
    assert_ok(bough_encoder_create(model, &options, &encoder));
    bough_model_free(model);
    return encoder;
}

/* Inputs of unequal length, of which 2 and 7 are equal. */
static const bough_input *some_inputs(void)
{
    static const size_t lengths[N_INPUTS] = {5, 1, 17, 64, 3, MAX_LENGTH, 30, 17, 65};
    static bough_token tokens[N_INPUTS][MAX_LENGTH];
    static bough_input inputs[N_INPUTS];
    if (inputs[0].tokens) return inputs;
    struct rng rng = rng_start(30);
    for (size_t i = 0; i < N_INPUTS; i++) {
        for (size_t j = 0; j < lengths[i]; j++) tokens[i][j] = rng_int(&rng, 5, TINY_VOCAB - 1);
        inputs[i] = (bough_input){.tokens = tokens[i == 7 ? 2 : i], .n = lengths[i]};
    }
    return inputs;
}

static void check_close(const float *got, const float *expected, size_t n, const char *what)
{
    for (size_t i = 0; i < n; i++)
        CHECK(fabsf(got[i] - expected[i]) < 0.02F, "%s: value %zu is %f, not %f", what, i,
              (double)got[i], (double)expected[i]);
}

/* With llama.cpp's own kernels and pooling. */
static void embed_alone(const bough_model *model, bough_pooling pooling, const bough_input *inputs,
                        float vectors[N_INPUTS][WIDTH])
{
    struct llama_context_params params = llama_context_default_params();
    params.embeddings = true;
    params.pooling_type = pooling == BOUGH_POOL_MEAN    ? LLAMA_POOLING_TYPE_MEAN
                          : pooling == BOUGH_POOL_FIRST ? LLAMA_POOLING_TYPE_CLS
                                                        : LLAMA_POOLING_TYPE_LAST;
    params.n_ctx = params.n_batch = params.n_ubatch = 256;
    params.n_threads = params.n_threads_batch = 1;
    params.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
    struct llama_context *context = llama_init_from_model(model->llama, params);
    assert_non_null(context);
    for (size_t i = 0; i < N_INPUTS; i++) {
        llama_memory_clear(llama_get_memory(context), true);
        struct llama_batch batch =
            llama_batch_get_one((llama_token *)inputs[i].tokens, (int32_t)inputs[i].n);
        bool encodes = llama_model_has_encoder(model->llama);
        assert_int_equal((encodes ? llama_encode : llama_decode)(context, batch), 0);
        memcpy(vectors[i], llama_get_embeddings_seq(context, 0), sizeof vectors[i]);
    }
    llama_free(context);
}

static void check_against_stock(enum tiny_kind kind, bough_pooling pooling, int32_t n_sequences,
                                const char *kernels)
{
    bough_model *model = tiny_model(kind);
    float expected[N_INPUTS][WIDTH], got[N_INPUTS][WIDTH];
    embed_alone(model, pooling, some_inputs(), expected);

    bough_encoder_options options = options_for(pooling);
    options.n_sequences = n_sequences;
    options.n_microbatch = 64;
    options.kernels = kernels;
    bough_encoder *encoder;
    assert_ok(bough_encoder_create(model, &options, &encoder));
    assert_ok(bough_encoder_embed(encoder, some_inputs(), N_INPUTS, BOUGH_ENCODE_UNSCALED, got[0],
                                  NULL, 0));
    for (size_t i = 0; i < N_INPUTS; i++)
        check_close(got[i], expected[i], WIDTH, tiny_kind_name(kind));
    bough_encoder_free(encoder);
    bough_model_free(model);
}

TEST(an_embedder_that_passes_for_a_decoder_does_not_generate)
{
    for (enum tiny_kind kind = TINY_GEMMA_EMBEDDING; kind <= TINY_LLAMA_EMBED; kind++) {
        bough_model *model = tiny_model(kind);
        bough_model_info info;
        assert_ok(bough_model_get_info(model, &info, sizeof info));
        assert_false(info.generates);
        bough_model_free(model);
    }
}

TEST(b30_packed_inputs_match_each_one_alone)
{
    for (bough_pooling pooling = BOUGH_POOL_MEAN; pooling <= BOUGH_POOL_LAST; pooling++)
        check_against_stock(TINY_BERT, pooling, 2, NULL);
    check_against_stock(TINY_BERT, BOUGH_POOL_MEAN, 0, "off");
    check_against_stock(TINY_T5_ENCODER, BOUGH_POOL_MEAN, 0, NULL);
    check_against_stock(TINY_NOT_CAUSAL, BOUGH_POOL_MEAN, 0, NULL);
    check_against_stock(TINY_GEMMA_EMBEDDING, BOUGH_POOL_MEAN, 0, NULL);
    check_against_stock(TINY_LLAMA_EMBED, BOUGH_POOL_MEAN, 0, NULL);
}

TEST(decoders_embed_too_and_read_a_long_input_in_parts)
{
    for (enum tiny_kind kind = 0; kind < N_TINY_KINDS; kind++)
        check_against_stock(kind, kind % 2 ? BOUGH_POOL_LAST : BOUGH_POOL_MEAN, 0, NULL);
    check_against_stock(TINY_PLAIN, BOUGH_POOL_LAST, 2, NULL);
    check_against_stock(TINY_MROPE, BOUGH_POOL_LAST, 0, NULL);
    check_against_stock(TINY_PLAIN, BOUGH_POOL_FIRST, 0, "off");
}

TEST(d9_the_microbatch_is_raised_only_where_an_input_is_seen_whole)
{
    const enum tiny_kind kinds[] = {TINY_PLAIN, TINY_BERT, TINY_NOT_CAUSAL, TINY_T5_ENCODER};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        bough_encoder_options options = options_for(BOUGH_POOL_MEAN);
        options.n_microbatch = 64;
        bough_encoder *encoder = encoder_of(kinds[i], options);
        bough_encoder_info info;
        assert_ok(bough_encoder_get_info(encoder, &info, sizeof info));
        assert_int_equal(info.n_microbatch, i == 0 ? 64 : TINY_CONTEXT);
        assert_int_equal(info.n_context, TINY_CONTEXT);
        assert_int_equal(info.width, WIDTH);
        bough_encoder_free(encoder);
    }
}

TEST(passes_are_full_and_vectors_have_unit_length)
{
    enum { N = 40 };
    bough_input inputs[N];
    for (size_t i = 0; i < N; i++) /* in their own order, two would never share a pass */
        inputs[i] = (bough_input){.tokens = some_inputs()[5].tokens, .n = i < N / 2 ? 44 : 20};
    bough_encoder_options options = options_for(BOUGH_POOL_MEAN);
    options.n_microbatch = 64;
    bough_encoder *encoder = encoder_of(TINY_BERT, options);

    float vectors[N][WIDTH];
    bough_usage usage;
    n_passes = 0;
    assert_ok(bough_encoder_embed(encoder, inputs, N, 0, vectors[0], &usage, sizeof usage));
    assert_int_equal(n_passes, N / 2);
    assert_int_equal(usage.n_tokens, N / 2 * 64);
    assert_int_equal(usage.n_truncated, 0);
    for (size_t i = 0; i < N; i++) {
        float sum = 0;
        for (size_t j = 0; j < WIDTH; j++) sum += vectors[i][j] * vectors[i][j];
        assert_float_equal(sum, 1, 1e-5);
    }

    inputs[1].n = 0;
    assert_ok(bough_encoder_embed(encoder, inputs, 3, 0, vectors[0], NULL, 0));
    assert_memory_equal(vectors[1], (float[WIDTH]){0}, sizeof vectors[1]);
    check_close(vectors[2], vectors[3], WIDTH, "after an empty input");
    assert_ok(bough_encoder_embed(encoder, NULL, 0, 0, NULL, &usage, sizeof usage));
    assert_int_equal(usage.n_tokens, 0);
    bough_encoder_free(encoder);
}

TEST(b42_b43_a_score_depends_on_its_pair_alone)
{
    bough_encoder_options options = options_for(BOUGH_POOL_RANK);
    options.n_microbatch = 64;
    bough_encoder *encoder = encoder_of(TINY_BERT, options);
    const bough_input query = {.text = "the cat", .n = 7}, *documents = some_inputs();
    float together[N_INPUTS], alone[N_INPUTS];
    assert_ok(bough_encoder_rerank(encoder, &query, documents, N_INPUTS, 0, together, NULL, 0));
    for (size_t i = N_INPUTS; i-- > 0;)
        assert_ok(bough_encoder_rerank(encoder, &query, &documents[i], 1, 0, &alone[i], NULL, 0));
    for (size_t i = 0; i < N_INPUTS; i++) {
        assert_float_equal(together[i], alone[i], 1e-3);
        assert_true((fabsf(together[i] - together[2]) < 1e-3F) == (i == 2 || i == 7));
    }

    static const bough_token long_one[900];
    const bough_input two[] = {documents[5], {.tokens = long_one, .n = COUNT_OF(long_one)}};
    n_passes = 0;
    assert_fails(bough_encoder_rerank(encoder, &query, two, 2, 0, alone, NULL, 0), BOUGH_ECONTEXT,
                 "document 1 has 905 tokens with the query, and the encoder's context is 512");
    assert_int_equal(n_passes, 0);
    bough_usage usage;
    assert_ok(bough_encoder_rerank(encoder, &query, two, 2, BOUGH_ENCODE_TRUNCATE, alone, &usage,
                                   sizeof usage));
    assert_float_equal(alone[0], together[5], 1e-3);
    assert_int_equal(usage.n_tokens, 205 + 512);
    assert_int_equal(usage.n_truncated, 1);
    bough_encoder_free(encoder);
}

static bough_status try_create(enum tiny_kind kind, bough_encoder_options options)
{
    bough_model *model = tiny_model(kind);
    bough_encoder *encoder = NULL;
    bough_status status = bough_encoder_create(model, &options, &encoder);
    bough_encoder_free(encoder);
    bough_model_free(model);
    return status;
}

TEST(a_wrong_model_or_option_is_refused)
{
    assert_fails(try_create(TINY_PLAIN, options_for(BOUGH_POOL_NONE)), BOUGH_EUNSUPPORTED,
                 "llama model is made for generating text");
    assert_fails(try_create(TINY_NOT_CAUSAL, options_for(BOUGH_POOL_NONE)), BOUGH_EUNSUPPORTED,
                 "does not say how it is pooled");
    assert_fails(try_create(TINY_PLAIN, options_for(BOUGH_POOL_RANK)), BOUGH_EUNSUPPORTED,
                 "no head");
    assert_fails(try_create(TINY_BERT, options_for(BOUGH_POOL_RANK + 1)), BOUGH_EINVAL, "pooling");
    bough_encoder_options options = options_for(BOUGH_POOL_MEAN);
    options.n_context = TINY_CONTEXT + 1;
    assert_fails(try_create(TINY_BERT, options), BOUGH_ELIMIT, "513, and can be at most 512");
    options.n_context = 3;
    assert_fails(try_create(TINY_BERT, options), BOUGH_EINVAL, "at least 8");
    options.n_context = 8;
    options.n_sequences = BOUGH_MAX_SEQUENCES + 1;
    assert_fails(try_create(TINY_BERT, options), BOUGH_ELIMIT, "n_sequences");
    options.n_sequences = BOUGH_MAX_SEQUENCES;
    options.n_microbatch = 1;
    assert_ok(try_create(TINY_BERT, options));
    assert_ok(try_create(TINY_HYBRID, options));

    bough_encoder *embedder = encoder_of(TINY_BERT, options_for(BOUGH_POOL_MEAN));
    bough_encoder *reranker = encoder_of(TINY_BERT, options_for(BOUGH_POOL_RANK));
    const bough_input *input = some_inputs();
    float out[WIDTH];
    assert_fails(bough_encoder_embed(reranker, input, 1, 0, out, NULL, 0), BOUGH_EUNSUPPORTED,
                 "is a reranker");
    assert_fails(bough_encoder_rerank(embedder, input, input, 1, 0, out, NULL, 0),
                 BOUGH_EUNSUPPORTED, "not scores");
    assert_fails(bough_encoder_embed(embedder, input, 1, 4, out, NULL, 0), BOUGH_EINVAL, "flags");
    assert_fails(bough_encoder_embed(embedder, NULL, 1, 0, out, NULL, 0), BOUGH_EINVAL, "inputs");
    bough_encoder_free(embedder);
    bough_encoder_free(reranker);
}

static bool stop_at_zero(void *n_left)
{
    return !fail_nth(0, n_left);
}

TEST(an_aborted_call_leaves_the_encoder_usable)
{
    const enum tiny_kind kinds[] = {TINY_BERT, TINY_PLAIN, TINY_HYBRID};
    for (size_t k = 0; k < COUNT_OF(kinds); k++) {
        long n_left = -1;
        bough_encoder_options options = options_for(BOUGH_POOL_LAST);
        options.n_microbatch = 64;
        options.should_abort = stop_at_zero;
        options.abort_user = &n_left;
        bough_encoder *encoder = encoder_of(kinds[k], options);
        float expected[N_INPUTS * WIDTH], got[N_INPUTS * WIDTH];
        n_passes = 0;
        assert_ok(bough_encoder_embed(encoder, some_inputs(), N_INPUTS, 0, expected, NULL, 0));
        long n_polls = -1 - n_left;
        assert_true((size_t)n_polls > 10 * n_passes); /* within a pass too */

        for (long at = 0; at < n_polls; at += n_polls / 3) {
            n_left = at;
            assert_fails(bough_encoder_embed(encoder, some_inputs(), N_INPUTS, 0, got, NULL, 0),
                         BOUGH_EABORTED, "should_abort");
        }
        assert_ok(bough_encoder_embed(encoder, some_inputs(), N_INPUTS, 0, got, NULL, 0));
        check_close(got, expected, COUNT_OF(got), tiny_kind_name(kinds[k]));
        bough_encoder_free(encoder);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_embedder_that_passes_for_a_decoder_does_not_generate),
        cmocka_unit_test(b30_packed_inputs_match_each_one_alone),
        cmocka_unit_test(decoders_embed_too_and_read_a_long_input_in_parts),
        cmocka_unit_test(d9_the_microbatch_is_raised_only_where_an_input_is_seen_whole),
        cmocka_unit_test(passes_are_full_and_vectors_have_unit_length),
        cmocka_unit_test(b42_b43_a_score_depends_on_its_pair_alone),
        cmocka_unit_test(a_wrong_model_or_option_is_refused),
        cmocka_unit_test(an_aborted_call_leaves_the_encoder_usable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
