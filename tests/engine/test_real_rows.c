/* SmolVLM's rows from our kernels, against those from llama.cpp's own on F32 weights. */
#include "base/util.h"
#include "engine/tiny_projector.h"
#include "support/real_model.h"
#include "support/test.h"

#include <math.h>

enum { SIDE = 512, RADIUS = 150 };

static bough_image *encode_disc(const char *quant, const char *kernels)
{
    static uint8_t rgb[SIDE][SIDE][3];
    for (int y = 0; y < SIDE; y++) {
        for (int x = 0; x < SIDE; x++) {
            rgb[y][x][0] = 255;
            rgb[y][x][1] = rgb[y][x][2] = hypot(x - 200, y - 300) < RADIUS ? 0 : 255;
        }
    }
    char *path;
    bough_model *model = vision_model_load(quant, &path);
    bough_projector_options options;
    bough_projector_options_init(&options, sizeof options);
    options.kernels = kernels;
    options.max_edge = SIDE;
    bough_projector *projector;
    bough_image *image;
    assert_ok(bough_projector_load(model, path, &options, &projector));
    assert_ok(bough_image_encode_rgb(projector, rgb[0][0], SIDE, SIDE, &image));
    bough_projector_free(projector);
    bough_model_free(model);
    bough_free(path);
    return image;
}

static double least_cosine(const bough_segment *a, const bough_segment *b)
{
    double least = 1;
    for (size_t row = 0; row < a->n; row++) {
        double ab = 0, aa = 0, bb = 0;
        for (size_t i = row * a->width; i < (row + 1) * a->width; i++) {
            ab += a->rows[i] * b->rows[i];
            aa += a->rows[i] * a->rows[i];
            bb += b->rows[i] * b->rows[i];
        }
        CHECK(aa > 0 && bb > 0, "row %zu is empty", row);
        least = fmin(least, ab / sqrt(aa * bb));
    }
    return least;
}

TEST(rows_agree_with_llama_cpp)
{
    static const struct {
        const char *quant;
        double cosine;
        float tolerance;
    } cases[] = {{"f32", 0.9999, 0.01F}, {"f16", 0.9999, 0.01F}, {"q8_0", 0.99, 0.1F}};
    bough_image *theirs = encode_disc("f32", "off");
    const bough_segment *expected = &image_info(theirs).segments[1];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        bough_image *ours = encode_disc(cases[i].quant, "auto");
        const bough_segment *got = &image_info(ours).segments[1];
        double cosine = least_cosine(got, expected);
        print_message("%s: the least cosine of %zu rows is %.6f\n", cases[i].quant, got->n, cosine);
        CHECK(got->n == 64 && cosine >= cases[i].cosine, "%s", cases[i].quant);
        check_rows(got, expected->rows, cases[i].tolerance);
        bough_image_free(ours);
    }
    bough_image_free(theirs);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(rows_agree_with_llama_cpp)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
