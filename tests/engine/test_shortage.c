/* Models, picture files and projectors, with each allocation failed in turn. */
#include "engine/model.h"
#include "engine/tiny_projector.h"
#include "kernels/kernels.h"
#include "support/shortage.h"
#include "support/tiny_model.h"

#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static bough_model *model;
static const char *path;

static void load_model(void)
{
    bough_model *loaded;
    bough_model_info info;
    bough_vocab *vocab;
    const char *bytes;
    size_t n_bytes;
    SURVIVE(bough_model_load(path, NULL, &loaded));
    SURVIVE(bough_model_get_info(loaded, &info, sizeof info));
    SURVIVE(bough_model_get_vocab(loaded, &vocab));
    SURVIVE(bough_token_get_bytes(loaded, 12, &bytes, &n_bytes));
    NOTE_HASH(info.fingerprint);
    NOTE_ARRAY(bytes, n_bytes);
    bough_model_free(loaded);
}

TEST(models)
{
    char file[] = "/tmp/bough-model-XXXXXX";
    close(mkstemp(file));
    llama_model_save_to_file(model->llama, file);
    path = file;
    fail_each_allocation(load_model, NULL);
    remove(file);
}

static struct {
    uint8_t bytes[4096];
    size_t n_bytes;
} picture;

static void read_picture(const char *name)
{
    FILE *file = fopen(name, "rb");
    CHECK(file, "cannot open %s", name);
    picture.n_bytes = fread(picture.bytes, 1, sizeof picture.bytes, file);
    fclose(file);
}

static void decode(void)
{
    uint8_t *rgb;
    int32_t width, height;
    SURVIVE(bough_image_decode(picture.bytes, picture.n_bytes, &rgb, &width, &height));
    NOTE(width);
    NOTE_ARRAY(rgb, (size_t)width * height * 3);
    bough_free(rgb);
}

TEST(picture_files)
{
    read_picture(TEST_DATA "/turned.png");
    fail_each_allocation(decode, NULL);
    read_picture(TEST_DATA "/turned.jpg");
    fail_each_allocation(decode, NULL);
}

/* A kernel that gets no memory leaves its node to llama.cpp, which rounds in another way. */
static void note_image(bough_image *image)
{
    bough_image_info info;
    SURVIVE(bough_image_get_info(image, &info, sizeof info));
    NOTE(info.n_cells);
    for (size_t i = 0; i < info.n_segments; i++)
        if (info.segments[i].rows) NOTE_NEAR(info.segments[i].rows[1], 0.01);
    bough_image_free(image);
}

static void encode(void)
{
    static const uint8_t rgb[24][32][3] = {{{200, 100, 50}}};
    bough_projector_options options = {sizeof options, .n_threads = 1};
    bough_projector *projector;
    bough_image *image;
    SURVIVE(bough_projector_load(model, path, &options, &projector));
    SURVIVE(bough_image_encode(projector, picture.bytes, picture.n_bytes, &image));
    note_image(image);
    SURVIVE(bough_image_encode_rgb(projector, rgb[0][0], 32, 24, &image));
    note_image(image);
    bough_projector_free(projector);
}

/* It is read from a copy of the file that has the other edge. */
static void load_with_an_edge(void)
{
    bough_projector_options options = {sizeof options, .n_threads = 1, .max_edge = 2 * TINY_TILE};
    bough_projector *projector;
    SURVIVE(bough_projector_load(model, path, &options, &projector));
    bough_projector_free(projector);
}

TEST(projectors)
{
    read_picture(TEST_DATA "/turned.jpg");
    path = tiny_projector(PROJECTOR_ANY_SIZE, TINY_WIDTH, NULL);
    fail_each_allocation(encode, NULL);
    path = tiny_projector(PROJECTOR_TILED, TINY_WIDTH, NULL);
    fail_each_allocation(load_with_an_edge, NULL);
}

static void measure_peaks(void)
{
    bough_peaks peaks;
    if (!STARVED(bough_peaks_measure(1, &peaks, sizeof peaks)))
        assert_true(peaks.bytes_per_second > 0);
}

TEST(peaks)
{
    if (!kernels_best()->only_read) skip();
    fail_each_allocation(measure_peaks, NULL);
}

int main(void)
{
    model = tiny_model_with_text(TINY_PLAIN);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(models),
        cmocka_unit_test(picture_files),
        cmocka_unit_test(projectors),
        cmocka_unit_test(peaks),
    };
    int n_failed = cmocka_run_group_tests(tests, NULL, NULL);
    bough_model_free(model);
    return n_failed;
}
