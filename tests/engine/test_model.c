#include "base/alloc.h"
#include "base/util.h"
#include "support/real_model.h"
#include "support/test.h"
#include "support/tiny_model.h"

#include <gguf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SCRATCH "test_model.gguf"

static bough_status try_load(const char *path, bool vocab_only)
{
    bough_model_options options;
    bough_model_options_init(&options, sizeof options);
    options.vocab_only = vocab_only;
    bough_model *model = NULL;
    bough_status status = bough_model_load(path, &options, &model);
    assert_true((status == BOUGH_OK) == (model != NULL));
    bough_model_free(model);
    return status;
}

static void assert_refused(const char *path, bough_status status, const char *cause)
{
    for (int vocab_only = 0; vocab_only <= 1; vocab_only++) {
        assert_fails(try_load(path, vocab_only), status, cause);
        CHECK(strstr(bough_last_error(), path), "no file name in \"%s\"", bough_last_error());
    }
}

static void write_scratch(const void *bytes, size_t n_bytes)
{
    FILE *file = fopen(SCRATCH, "wb");
    CHECK(file && fwrite(bytes, 1, n_bytes, file) == n_bytes && fclose(file) == 0, "cannot write");
}

TEST(what_is_no_model_is_named)
{
    assert_refused("no/such.gguf", BOUGH_ENOTFOUND, "No such file");
    assert_refused(TEST_DATA, BOUGH_EFORMAT, "is a folder");
    assert_refused(TEST_DATA "/README.md", BOUGH_EFORMAT, "is not a GGUF file");
    assert_refused(TEST_DATA "/README.md/x", BOUGH_EIO, "cannot read");
    assert_refused("/dev/null", BOUGH_EFORMAT, "not a regular file");
    write_scratch("", 0);
    assert_refused(SCRATCH, BOUGH_EFORMAT, "is empty");

    struct gguf_context *gguf = gguf_init_empty();
    gguf_set_val_str(gguf, "general.architecture", "abacus");
    assert_true(gguf_write_to_file(gguf, SCRATCH, false));
    gguf_free(gguf);
    assert_refused(SCRATCH, BOUGH_EFORMAT, "abacus");
    unlink(SCRATCH);
}

TEST(a_cut_file_is_named)
{
    enum { N_KEPT = 4 << 20 }; /* the header, which is under 2 MiB, and the first weights */
    char *path = real_model_path("q8_0"), *bytes = malloc(N_KEPT);
    struct stat whole;
    FILE *file = fopen(path, "rb");
    CHECK(file && bytes && fread(bytes, 1, N_KEPT, file) == N_KEPT && stat(path, &whole) == 0,
          "cannot read %s", path);
    fclose(file);
    write_scratch(bytes, N_KEPT);

    /* The weights between are a hole, which takes no space. */
    const off_t in_tensors[] = {N_KEPT, whole.st_size - 64};
    const off_t in_header[] = {1000000, 5000, 100, 24, 10, 4, 2};
    for (size_t i = 0; i < COUNT_OF(in_tensors); i++) {
        assert_int_equal(truncate(SCRATCH, in_tensors[i]), 0);
        assert_refused(SCRATCH, BOUGH_EFORMAT, "is cut short: it has");
    }
    for (size_t i = 0; i < COUNT_OF(in_header); i++) {
        assert_int_equal(truncate(SCRATCH, in_header[i]), 0);
        assert_refused(SCRATCH, BOUGH_EFORMAT, "cut short or damaged in its header");
    }
    unlink(SCRATCH);
    free(bytes);
    bough_free(path);
}

TEST(info_and_tokens_are_the_same_without_the_weights)
{
    for (int vocab_only = 0; vocab_only <= 1; vocab_only++) {
        bough_model *model = real_model_load("q8_0", vocab_only);
        bough_model_info info;
        assert_ok(bough_model_get_info(model, &info, sizeof info));
        assert_string_equal(info.architecture, "llama");
        assert_int_equal(info.n_vocab, 49152);
        assert_int_equal(info.n_context, 8192);
        assert_int_equal(info.n_layers, 30);
        assert_int_equal(info.n_parameters, 134515008);
        assert_true(info.has_chat_template);

        const char *bytes;
        size_t n_bytes;
        assert_ok(bough_token_get_bytes(model, 7042, &bytes, &n_bytes));
        assert_true(n_bytes == 6 && memcmp(bytes, " Paris", 6) == 0);
        assert_ok(bough_token_get_bytes(model, 2, &bytes, &n_bytes));
        assert_true(n_bytes == 10 && memcmp(bytes, "<|im_end|>", 10) == 0);
        assert_fails(bough_token_get_bytes(model, 49152, &bytes, &n_bytes), BOUGH_EINVAL, "49152");
        assert_fails(bough_token_get_bytes(model, -1, &bytes, &n_bytes), BOUGH_EINVAL, "-1");
        assert_true(bough_token_is_end(model, 2));
        assert_false(bough_token_is_end(model, 1) || bough_token_is_end(model, -1) ||
                     bough_token_is_end(model, 49152));
        bough_model_free(model);
    }
}

TEST(a_model_without_a_tokeniser_refuses_text)
{
    bough_model *model = tiny_model(TINY_PLAIN);
    bough_token *tokens;
    const char *bytes;
    size_t n = 1;
    assert_ok(bough_token_get_bytes(model, TINY_VOCAB - 1, &bytes, &n));
    assert_int_equal(n, 0);
    assert_fails(bough_tokenize(model, "a", 1, 0, &tokens, &n), BOUGH_EUNSUPPORTED, "no tokeniser");
    assert_fails(bough_tokenize_chat(model, &(bough_message){"user", "a", 1}, 1, &tokens, &n),
                 BOUGH_EUNSUPPORTED, "no tokeniser");
    bough_model_free(model);
}

static bool fail_one(size_t n_bytes, void *n_before)
{
    (void)n_bytes;
    return (*(int *)n_before)-- != 0;
}

TEST(each_allocation_of_a_load_may_fail)
{
    char *path = real_model_path("q8_0");
    int n_tried = 0;
    for (bough_status status = BOUGH_ENOMEM; status != BOUGH_OK; n_tried++) {
        int n_before = n_tried;
        mem_set_hook(fail_one, &n_before);
        status = try_load(path, true);
        mem_set_hook(NULL, NULL);
        assert_int_equal(status, n_before < 0 ? BOUGH_ENOMEM : BOUGH_OK);
    }
    assert_true(n_tried > 6);
    bough_free(path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_no_model_is_named),
        cmocka_unit_test(a_cut_file_is_named),
        cmocka_unit_test(info_and_tokens_are_the_same_without_the_weights),
        cmocka_unit_test(a_model_without_a_tokeniser_refuses_text),
        cmocka_unit_test(each_allocation_of_a_load_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
