/* Embedding and reranking, with each allocation failed in turn. */
#include "base/util.h"
#include "support/shortage.h"
#include "support/tiny_model.h"

static const bough_input texts[] = {{.text = "the ca\xCC\x81t", .n = 9},
                                    {.text = "a b c the", .n = 9}};

static bough_model *model;
static bough_pooling pooling;

static void encode(void)
{
    bough_encoder_options options = {sizeof options,     pooling,          .n_context = 16,
                                     .n_microbatch = 16, .n_sequences = 2, .n_threads = 1};
    bough_encoder *encoder;
    bough_encoder_info info;
    bough_token *tokens;
    size_t n_tokens;
    SURVIVE(bough_encoder_create(model, &options, &encoder));
    SURVIVE(bough_encoder_get_info(encoder, &info, sizeof info));
    SURVIVE(bough_encoder_tokenize(encoder, texts[0].text, texts[0].n, &tokens, &n_tokens));
    NOTE_ARRAY(tokens, n_tokens);
    bough_free(tokens);

    float results[2 * TINY_WIDTH];
    if (pooling == BOUGH_POOL_RANK)
        SURVIVE(bough_encoder_rerank(encoder, texts, texts, 2, 0, results, NULL, 0));
    else
        SURVIVE(bough_encoder_embed(encoder, texts, 2, 0, results, NULL, 0));
    /* A kernel that gets no memory leaves its node to llama.cpp, which rounds in another way. */
    for (int32_t i = 0; i < 2 * info.width; i++) NOTE_NEAR(results[i], 2e-3);
    bough_encoder_free(encoder);
}

TEST(encoders)
{
    model = tiny_model(TINY_BERT);
    pooling = BOUGH_POOL_MEAN;
    fail_each_allocation(encode, NULL);
    pooling = BOUGH_POOL_RANK;
    fail_each_allocation(encode, NULL);
    bough_model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(encoders)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
