/* What counts as the same model, on copies of a tiny model's file and on a real one. */
#include "engine/model.h"
#include "hub/files.h"
#include "support/real_model.h"
#include "support/test.h"
#include "support/tiny_model.h"

#include <gguf.h>
#include <llama.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char folder[] = "/tmp/bough-test-XXXXXX";

static int write_model(void **state)
{
    (void)state;
    if (!mkdtemp(folder) || chdir(folder) != 0) return 1;
    bough_model *model = tiny_model(TINY_PLAIN);
    llama_model_save_to_file(model->llama, "tiny.gguf");
    bough_model_free(model);
    return 0;
}

static int remove_models(void **state)
{
    (void)state;
    path_remove(folder);
    return 0;
}

static uint64_t print_of(const char *path)
{
    bough_model *model;
    assert_ok(bough_model_load(path, NULL, &model));
    uint64_t fingerprint = model->fingerprint;
    bough_model_free(model);
    return fingerprint;
}

/* A copy of the file, to be edited. */
struct copy {
    struct gguf_context *source, *keys;
    struct ggml_context *tensors;
};

static struct copy start_copy(void)
{
    struct copy copy = {.keys = gguf_init_empty()};
    copy.source = gguf_init_from_file("tiny.gguf", (struct gguf_init_params){.ctx = &copy.tensors});
    CHECK(copy.source, "cannot read the model");
    gguf_set_kv(copy.keys, copy.source);
    return copy;
}

static void nudge(struct copy copy, const char *name)
{
    struct ggml_tensor *tensor = ggml_get_tensor(copy.tensors, name);
    for (int64_t i = 0; i < ggml_nelements(tensor); i++) ((float *)tensor->data)[i] *= 1.001F;
}

/* With several parts, the first has no tensors. */
static uint64_t print_of_copy(struct copy copy, uint16_t n_parts)
{
    char path[64] = "copy.gguf";
    int64_t n_tensors = gguf_get_n_tensors(copy.source);
    for (uint16_t part = n_parts; part-- > 0;) {
        struct gguf_context *gguf = gguf_init_empty();
        if (part == 0) gguf_set_kv(gguf, copy.keys);
        for (int64_t i = 0; part == n_parts - 1 && i < n_tensors; i++)
            gguf_add_tensor(gguf,
                            ggml_get_tensor(copy.tensors, gguf_get_tensor_name(copy.source, i)));
        if (n_parts > 1) {
            gguf_set_val_u16(gguf, "split.no", part);
            gguf_set_val_u16(gguf, "split.count", n_parts);
            gguf_set_val_i32(gguf, "split.tensors.count", (int32_t)n_tensors);
            llama_split_path(path, sizeof path, "copy", part, n_parts);
        }
        assert_true(gguf_write_to_file(gguf, path, false));
        gguf_free(gguf);
    }
    gguf_free(copy.source);
    gguf_free(copy.keys);
    ggml_free(copy.tensors);
    return print_of(path);
}

TEST(a_copy_with_another_name_and_template_is_the_same)
{
    struct copy copy = start_copy();
    gguf_set_val_str(copy.keys, "general.name", "A name that moves the tensors along in the file");
    gguf_set_val_str(copy.keys, "tokenizer.chat_template", "chatml");
    assert_int_equal(print_of_copy(copy, 1), print_of("tiny.gguf"));
}

TEST(one_tuned_matrix_or_another_setting_is_not)
{
    const char *const names[] = {"token_embd.weight", "blk.0.attn_v.weight", "blk.1.ffn_up.weight"};
    uint64_t original = print_of("tiny.gguf");
    for (size_t i = 0; i < 3; i++) {
        struct copy copy = start_copy();
        nudge(copy, names[i]);
        assert_int_not_equal(print_of_copy(copy, 1), original);
    }
    struct copy copy = start_copy();
    gguf_set_val_f32(copy.keys, "llama.rope.freq_base", 10000.5F);
    assert_int_not_equal(print_of_copy(copy, 1), original);
}

TEST(every_part_of_a_split_model_counts)
{
    uint64_t original = print_of_copy(start_copy(), 2);
    assert_int_equal(print_of_copy(start_copy(), 2), original);
    struct copy copy = start_copy();
    nudge(copy, "blk.0.attn_v.weight");
    assert_int_not_equal(print_of_copy(copy, 2), original);
}

/* Snapshots hold it, so a change here would turn away every file that users have. */
TEST(a_file_s_fingerprint_never_changes)
{
    assert_int_equal(print_of("tiny.gguf"), 8601876896045231259U);
}

TEST(another_quantisation_is_a_different_model)
{
    const bough_tree_options options = {sizeof options, .n_cells = 256, .n_sequences = 1,
                                        .n_threads = 1};
    bough_snapshot *snapshot = NULL;
    for (int round = 0; round < 3; round++) {
        bough_model *model = real_model_load(round < 2 ? "q8_0" : "f16", false);
        bough_tree *tree;
        assert_ok(bough_tree_create(model, &options, &tree));
        if (round == 0) {
            assert_ok(bough_tree_save(tree, "real", NULL));
            assert_ok(bough_snapshot_open("real", &snapshot));
        } else if (round == 1) {
            assert_ok(bough_tree_load(tree, snapshot, NULL));
        } else {
            assert_fails(bough_tree_load(tree, snapshot, NULL), BOUGH_EINVAL,
                         "cannot load real: it comes from a different model: "
                         "SmolLM2-135M-Instruct/q8_0.gguf");
        }
        bough_tree_free(tree);
        bough_model_free(model);
    }
    bough_snapshot_free(snapshot);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_copy_with_another_name_and_template_is_the_same),
        cmocka_unit_test(one_tuned_matrix_or_another_setting_is_not),
        cmocka_unit_test(every_part_of_a_split_model_counts),
        cmocka_unit_test(a_file_s_fingerprint_never_changes),
        cmocka_unit_test(another_quantisation_is_a_different_model),
    };
    return cmocka_run_group_tests(tests, write_model, remove_models);
}
