/* Cross-encoders as other tools write them: the real one, with parts left out or changed. */
#include "support/test.h"

#include <ggml.h>
#include <gguf.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct gguf_context *original;
static struct ggml_context *tensors;

static int set_up(void **state)
{
    (void)state;
    char *path;
    assert_ok(bough_pull("cross-encoder/ms-marco-MiniLM-L6-v2:q8_0", NULL, &path));
    original = gguf_init_from_file(path, (struct gguf_init_params){.ctx = &tensors});
    bough_free(path);
    return !original;
}

static int tear_down(void **state)
{
    (void)state;
    gguf_free(original);
    ggml_free(tensors);
    return 0;
}

/* Without a pooling, and without two tensors. */
static bough_model *load_copy(const char *dropped, const char *also_dropped)
{
    struct gguf_context *copy = gguf_init_empty();
    gguf_set_kv(copy, original);
    assert_true(gguf_remove_key(copy, "bert.pooling_type") >= 0);
    for (int64_t i = 0; i < gguf_get_n_tensors(original); i++) {
        const char *name = gguf_get_tensor_name(original, i);
        if (strcmp(name, dropped) != 0 && strcmp(name, also_dropped) != 0)
            gguf_add_tensor(copy, ggml_get_tensor(tensors, name));
    }
    char path[] = "reranker-XXXXXX";
    close(mkstemp(path));
    assert_true(gguf_write_to_file(copy, path, false));
    gguf_free(copy);
    bough_model *model;
    bough_status status = bough_model_load(path, NULL, &model);
    unlink(path);
    assert_ok(status);
    return model;
}

/* Frees the model. */
static bough_status score_with(bough_model *model, float *score)
{
    bough_encoder_options options;
    bough_encoder_options_init(&options, sizeof options);
    options.pooling = BOUGH_POOL_RANK;
    options.n_threads = 1;
    bough_encoder *encoder = NULL;
    const char query[] = "when to water ferns", text[] = "Water ferns at dawn, before the heat.";
    bough_status status = bough_encoder_create(model, &options, &encoder);
    if (encoder)
        status = bough_encoder_rerank(encoder, &(bough_input){.text = query, .n = strlen(query)},
                                      &(bough_input){.text = text, .n = strlen(text)}, 1, 0, score,
                                      NULL, 0);
    bough_encoder_free(encoder);
    bough_model_free(model);
    return status;
}

TEST(a_file_that_names_no_pooling_ranks_with_its_token_types)
{
    float score = 0;
    assert_ok(score_with(load_copy("", ""), &score));
    assert_float_equal(score, 8.2564, 0.2); /* with one type for all, -1.79 */
}

TEST(half_a_head_is_refused)
{
    float score;
    assert_fails(score_with(load_copy("cls.weight", "cls.bias"), &score), BOUGH_EFORMAT,
                 "lacks its pooler");
    assert_fails(score_with(load_copy("cls.output.weight", "cls.output.bias"), &score),
                 BOUGH_EFORMAT, "lacks its classifier");
}

TEST(a_score_that_is_no_number_is_a_failure)
{
    float *bias = ggml_get_tensor(tensors, "cls.output.bias")->data, saved = *bias, score;
    *bias = NAN;
    bough_model *model = load_copy("", "");
    *bias = saved;
    assert_fails(score_with(model, &score), BOUGH_EENGINE, "nan for input 0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_that_names_no_pooling_ranks_with_its_token_types),
        cmocka_unit_test(half_a_head_is_refused),
        cmocka_unit_test(a_score_that_is_no_number_is_a_failure),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
