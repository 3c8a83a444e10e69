/* Tiny projectors: their segments, their rows on each tier of kernels, and what is refused. */
#include "base/util.h"
#include "engine/tiny_projector.h"
#include "kernels/kernels.h"
#include "support/real_model.h"
#include "support/test.h"
#include "support/tiny_model.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bough_projector_options one_thread(void)
{
    bough_projector_options options;
    bough_projector_options_init(&options, sizeof options);
    options.n_threads = 1;
    return options;
}

static bough_status load(const char *path, bough_projector_options options, bough_projector **out)
{
    bough_model *model = tiny_model_with_text(TINY_PLAIN);
    bough_status status = bough_projector_load(model, path, &options, out);
    bough_model_free(model);
    return status;
}

static bough_projector *projector_of(enum projector_kind kind, bough_projector_options options)
{
    bough_projector *projector;
    assert_ok(load(tiny_projector(kind, TINY_WIDTH, NULL), options, &projector));
    return projector;
}

/* Both have one block, between two runs of tokens. */
static void check_image(const bough_image *got, const bough_image *expected, float tolerance)
{
    assert_int_equal(image_info(got).n_cells, image_info(expected).n_cells);
    check_rows(&image_info(got).segments[1], image_info(expected).segments[1].rows, tolerance);
}

TEST(an_image_has_its_tokens_and_outlives_projector_and_model)
{
    bough_projector *projector = projector_of(PROJECTOR_NON_CAUSAL, one_thread());
    bough_image *image;
    assert_ok(encode_noise(projector, 50, 20, &image));
    bough_projector_free(projector);

    bough_image_info info = image_info(image);
    CHECK(info.width == 50 && info.height == 20 && info.n_segments == 3 && info.n_blocks == 1,
          "%zu segments", info.n_segments);
    const bough_segment *block = &info.segments[1];
    CHECK(block->non_causal && !block->tokens && !block->positions && block->width == TINY_WIDTH,
          "rows");
    assert_int_equal(block->n, TINY_TILE_ROWS);
    assert_int_equal(info.n_microbatch, TINY_TILE_ROWS);
    assert_int_equal(info.n_cells, info.segments[0].n + TINY_TILE_ROWS + info.segments[2].n);
    assert_int_equal(info.n_positions, info.n_cells);

    bough_model *model = tiny_model_with_text(TINY_PLAIN);
    for (size_t i = 0; i < 3; i += 2) {
        const char *text = i ? "<end_of_image>" : "<start_of_image>";
        bough_token *tokens;
        size_t n;
        assert_ok(bough_tokenize(model, text, strlen(text), BOUGH_TOKENIZE_CONTROL, &tokens, &n));
        assert_int_equal(info.segments[i].n, n);
        assert_memory_equal(info.segments[i].tokens, tokens, n * sizeof *tokens);
        bough_free(tokens);
    }
    bough_model_free(model);
    bough_image_free(image);
}

/* One projector takes pictures of several sizes in turn, so its graph and buffers change. */
TEST(rows_agree_with_llama_cpp_on_every_tier)
{
    static const int sizes[][2] = {{40, 24}, {96, 104}, {1, 1}, {40, 24}};
    for (enum projector_kind kind = PROJECTOR_NON_CAUSAL; kind <= PROJECTOR_ANY_SIZE; kind++) {
        bough_projector_options options = one_thread();
        options.kernels = "off";
        bough_projector *theirs = projector_of(kind, options);
        for (size_t tier = 0; kernels_tier(tier); tier++) {
            options.kernels = kernels_tier(tier)->name;
            options.n_threads = tier ? 2 : 1;
            bough_projector *ours = projector_of(kind, options);
            for (size_t i = 0; i < COUNT_OF(sizes); i++) {
                bough_image *expected, *got;
                assert_ok(encode_noise(theirs, sizes[i][0], sizes[i][1], &expected));
                assert_ok(encode_noise(ours, sizes[i][0], sizes[i][1], &got));
                check_image(got, expected, 3e-3F);
                assert_memory_not_equal(image_info(got).segments[1].rows,
                                        image_info(expected).segments[1].rows,
                                        sizeof(float[TINY_WIDTH]));
                bough_image_free(expected), bough_image_free(got);
            }
            bough_projector_free(ours);
        }
        bough_projector_free(theirs);
    }
}

TEST(max_rows_scales_a_picture_or_refuses_it)
{
    bough_projector_options options = one_thread();
    options.max_rows = 12;
    bough_projector *projector = projector_of(PROJECTOR_ANY_SIZE, options);
    bough_image *image;
    assert_ok(encode_noise(projector, 410, 300, &image));
    size_t n_rows = image_info(image).segments[1].n;
    CHECK(n_rows >= 8 && n_rows <= 12, "%zu rows", n_rows);
    bough_image_free(image);
    assert_fails(encode_noise(projector, 4000, 1, &image), BOUGH_ELIMIT, "4000 x 1 pixels");
    bough_projector_free(projector);

    projector = projector_of(PROJECTOR_NON_CAUSAL, options);
    assert_fails(encode_noise(projector, 9, 9, &image), BOUGH_ELIMIT,
                 "takes 16 rows, and can have 12");
    bough_projector_free(projector);
}

static bool count_down(void *n_left)
{
    return (*(int *)n_left)-- == 0;
}

TEST(an_encoding_stops_at_any_layer_and_the_next_is_right)
{
    for (int i = 0; i < 2; i++) {
        bough_projector_options options = one_thread();
        options.kernels = i ? "off" : "auto";
        bough_projector *projector = projector_of(PROJECTOR_NON_CAUSAL, options);
        bough_image *expected, *got;
        assert_ok(encode_noise(projector, 30, 30, &expected));
        bough_projector_free(projector);

        int n_left;
        options.should_abort = count_down;
        options.abort_user = &n_left;
        projector = projector_of(PROJECTOR_NON_CAUSAL, options);
        for (int n_polls = 0; n_polls < 3; n_polls++) { /* at the start, and in both layers */
            n_left = n_polls;
            assert_fails(encode_noise(projector, 30, 30, &got), BOUGH_EABORTED, "stopped");
            assert_int_equal(n_left, -1);
            assert_ok(encode_noise(projector, 30, 30, &got));
            check_image(got, expected, 0);
            bough_image_free(got);
        }
        bough_image_free(expected);
        bough_projector_free(projector);
    }
}

/* ---- Refusals ---- */

static void hide_width(struct gguf_context *header)
{
    gguf_set_val_u32(header, "clip.vision.projection_dim", 0);
}

/* Left to find it, mtmd leaks the projector. */
#ifdef SANITIZED
enum { N_WAYS_TO_FIND_WIDTH = 1 };
#else
enum { N_WAYS_TO_FIND_WIDTH = 2 };
#endif

TEST(another_models_projector_is_refused)
{
    bough_projector *projector;
    for (int way = 0; way < N_WAYS_TO_FIND_WIDTH; way++) {
        const char *path = tiny_projector(PROJECTOR_NON_CAUSAL, 96, way ? hide_width : NULL);
        assert_fails(load(path, one_thread(), &projector), BOUGH_EINVAL,
                     "its rows are 96 wide, and this llama model takes 64");
    }

    /* The width can fit by chance, as SmolVLM's does SmolLM2. */
    projector = projector_of(PROJECTOR_TILED, one_thread());
    bough_image *image;
    assert_fails(encode_noise(projector, 9, 9, &image), BOUGH_EINVAL, "128 tokens lack those");
    bough_projector_free(projector);
}

static void audio_only(struct gguf_context *header)
{
    gguf_set_val_bool(header, "clip.has_vision_encoder", false);
}

static void unknown_kind(struct gguf_context *header)
{
    gguf_set_val_str(header, "clip.projector_type", "periscope");
}

static void more_layers_than_tensors(struct gguf_context *header)
{
    gguf_set_val_u32(header, "clip.vision.block_count", 3);
}

TEST(a_file_that_is_no_projector_is_refused)
{
    bough_projector *projector;
    char *text_model = real_model_path("q8_0");
    assert_fails(load(text_model, one_thread(), &projector), BOUGH_EFORMAT, "a \"llama\" model");
    bough_free(text_model);
    assert_fails(load("/nowhere.gguf", one_thread(), &projector), BOUGH_ENOTFOUND, "/nowhere.gguf");
    assert_fails(load(TEST_DATA "/README.md", one_thread(), &projector), BOUGH_EFORMAT,
                 "not a GGUF");

    const char *path = tiny_projector(PROJECTOR_TILED, TINY_WIDTH, audio_only);
    assert_fails(load(path, one_thread(), &projector), BOUGH_EFORMAT, "no vision encoder");
    path = tiny_projector(PROJECTOR_TILED, TINY_WIDTH, unknown_kind);
    assert_fails(load(path, one_thread(), &projector), BOUGH_EENGINE, "periscope");
    path = tiny_projector(PROJECTOR_TILED, TINY_WIDTH, more_layers_than_tensors);
    assert_fails(load(path, one_thread(), &projector), BOUGH_EENGINE, "v.blk.2");

    struct stat whole;
    assert_int_equal(stat(path = tiny_projector(PROJECTOR_TILED, TINY_WIDTH, NULL), &whole), 0);
    for (off_t n_bytes = whole.st_size - 1; n_bytes > 4; n_bytes /= 3) {
        assert_int_equal(truncate(path, n_bytes), 0);
        assert_fails(load(path, one_thread(), &projector), BOUGH_EFORMAT, "cut short");
    }
}

enum { REMOVED, RETYPED, ZEROED };

static struct {
    int64_t key, n_keys;
    int how;
    char name[64];
} damage;

static void damage_key(struct gguf_context *header)
{
    damage.n_keys = gguf_get_n_kv(header);
    snprintf(damage.name, sizeof damage.name, "%s", gguf_get_key(header, damage.key));
    if (damage.how == REMOVED) gguf_remove_key(header, damage.name);
    if (damage.how == RETYPED) gguf_set_val_u8(header, damage.name, 1);
    if (damage.how == ZEROED) gguf_set_val_u32(header, damage.name, 0);
}

/* mtmd would end the process over most of these. */
TEST(a_missing_or_mistyped_key_does_not_abort)
{
    for (enum projector_kind kind = 0; kind <= PROJECTOR_ANY_SIZE; kind++) {
        int worst = kind == PROJECTOR_TILED ? ZEROED : RETYPED; /* 0 has a meaning in some kinds */
        for (damage.key = 0; damage.key < MAX(damage.n_keys, 1); damage.key++) {
            for (damage.how = 0; damage.how <= worst; damage.how++) {
                bough_projector *projector = NULL;
                bough_image *image = NULL;
                const char *path = tiny_projector(kind, TINY_WIDTH, damage_key);
                bough_status status = load(path, one_thread(), &projector);
                if (status == BOUGH_OK) status = encode_noise(projector, 20, 20, &image);
                if (damage.how == RETYPED && strstr(damage.name, "clip.") == damage.name)
                    assert_fails(status, BOUGH_EFORMAT,
                                 strstr(damage.name, "has_") ? "no vision" : damage.name);
                bough_image_free(image);
                bough_projector_free(projector);
            }
        }
    }
}

TEST(bad_arguments_are_refused)
{
    const char *path = tiny_projector(PROJECTOR_NON_CAUSAL, TINY_WIDTH, NULL);
    bough_projector *projector;
    bough_model *model = tiny_model(TINY_PLAIN);
    assert_fails(bough_projector_load(model, path, NULL, &projector), BOUGH_EUNSUPPORTED,
                 "tokeniser");
    bough_model_free(model);
    model = real_model_load("q8_0", true);
    assert_fails(bough_projector_load(model, path, NULL, &projector), BOUGH_EINVAL, "vocab_only");
    bough_model_free(model);

    bough_projector_options options = one_thread();
    options.max_edge = -1;
    assert_fails(load(path, options, &projector), BOUGH_EINVAL, "negative");
    options = one_thread(), options.max_rows = INT32_MAX;
    assert_fails(load(path, options, &projector), BOUGH_ELIMIT, "at most 65536");
    options = one_thread(), options.kernels = "mmx";
    assert_fails(load(path, options, &projector), BOUGH_EINVAL, "mmx");

    assert_ok(load(path, one_thread(), &projector));
    bough_image *image;
    const uint8_t rgb[3] = {0};
    assert_fails(bough_image_encode_rgb(projector, rgb, 0, 1, &image), BOUGH_EINVAL, "0 x 1");
    assert_fails(bough_image_encode_rgb(projector, rgb, -1, -1, &image), BOUGH_EINVAL, "no pixels");
    assert_fails(bough_image_encode_rgb(projector, rgb, 20000, 20000, &image), BOUGH_ELIMIT,
                 "20000 x 20000");
    assert_fails(bough_image_encode(projector, rgb, 3, &image), BOUGH_EFORMAT, "neither PNG");
    bough_projector_free(projector);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_image_has_its_tokens_and_outlives_projector_and_model),
        cmocka_unit_test(rows_agree_with_llama_cpp_on_every_tier),
        cmocka_unit_test(max_rows_scales_a_picture_or_refuses_it),
        cmocka_unit_test(an_encoding_stops_at_any_layer_and_the_next_is_right),
        cmocka_unit_test(another_models_projector_is_refused),
        cmocka_unit_test(a_file_that_is_no_projector_is_refused),
        cmocka_unit_test(a_missing_or_mistyped_key_does_not_abort),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
