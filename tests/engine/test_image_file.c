/* PNG and JPEG files, written here in each of their forms, against the pixels that went in. */
#include "base/alloc.h"
#include "base/util.h"
#include "support/test.h"

#include <png.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

/* This needs stdio.h first. */
#include <jpeglib.h>

struct file {
    uint8_t *bytes;
    size_t n_bytes;
};

struct pixels {
    uint8_t *rgb;
    int32_t width, height;
};

static bough_status decode(struct file file, struct pixels *out)
{
    return bough_image_decode(file.bytes, file.n_bytes, &out->rgb, &out->width, &out->height);
}

/* ---- Writing ---- */

enum { EXIF_BYTES = 26 };

/* A TIFF header and one directory with one entry. */
static void write_exif(int orientation, uint8_t exif[EXIF_BYTES])
{
    bool big = orientation % 2;
    memcpy(exif,
           big ? "MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\0\0\0\0\0\0"
               : "II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\0\0\0\0\0\0\0",
           EXIF_BYTES);
    exif[big ? 19 : 18] = (uint8_t)orientation;
}

struct png_form {
    int type, depth, interlace, orientation;
    png_color *palette; /* with `alphas`, 2^depth of them */
    png_byte *alphas;
    png_color_16 *clear; /* the one colour that is transparent */
};

/* `samples` has one byte each, or two at depth 16. */
static struct file write_png(const struct png_form *form, uint8_t *samples, int width, int height)
{
    struct file file;
    FILE *stream = open_memstream((char **)&file.bytes, &file.n_bytes);
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    png_init_io(png, stream);
    png_set_IHDR(png, info, width, height, form->depth, form->type, form->interlace, 0, 0);
    if (form->palette) png_set_PLTE(png, info, form->palette, 1 << form->depth);
    if (form->alphas || form->clear)
        png_set_tRNS(png, info, form->alphas, form->alphas ? 1 << form->depth : 1, form->clear);
    png_set_gAMA(png, info, 1); /* to be ignored, as most readers do */
    uint8_t exif[EXIF_BYTES];
    write_exif(form->orientation, exif);
    if (form->orientation) png_set_eXIf_1(png, info, sizeof exif, exif);
    png_write_info(png, info);
    png_set_packing(png);
    size_t row_bytes = (size_t)width * png_get_channels(png, info) * DIV_UP(form->depth, 8);
    for (int n_passes = png_set_interlace_handling(png); n_passes > 0; n_passes--)
        for (int y = 0; y < height; y++) png_write_row(png, samples + y * row_bytes);
    png_write_end(png, NULL);
    png_destroy_write_struct(&png, &info);
    fclose(stream);
    return file;
}

struct jpeg_form {
    J_COLOR_SPACE space;
    int n_channels, orientation;
    bool progressive;
    int n_scans; /* 0, or a script of this many for one channel */
};

static struct file write_jpeg(const struct jpeg_form *form, uint8_t *samples, int width, int height)
{
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    jpeg_create_compress(&jpeg);
    struct file file;
    FILE *stream = open_memstream((char **)&file.bytes, &file.n_bytes);
    jpeg_stdio_dest(&jpeg, stream);
    jpeg.image_width = width;
    jpeg.image_height = height;
    jpeg.input_components = form->n_channels;
    jpeg.in_color_space = form->space;
    jpeg_set_defaults(&jpeg);
    jpeg_set_quality(&jpeg, 98, TRUE);
    if (form->progressive) jpeg_simple_progression(&jpeg);

    /* A scan for each of the 64 coefficients, and then one for the first one's last bit. */
    jpeg_scan_info scans[DCTSIZE2 + 1];
    for (int i = 0; i < form->n_scans; i++)
        scans[i] = (jpeg_scan_info){1, {0}, i % DCTSIZE2, i % DCTSIZE2, i == DCTSIZE2, i == 0};
    if (form->n_scans) jpeg.scan_info = scans, jpeg.num_scans = form->n_scans;

    jpeg_start_compress(&jpeg, TRUE);
    if (form->orientation) {
        static const char xmp[] = "http://ns.adobe.com/xap/1.0/";
        uint8_t segment[6 + EXIF_BYTES] = "Exif";
        write_exif(form->orientation, segment + 6);
        jpeg_write_marker(&jpeg, JPEG_APP0 + 1, (const JOCTET *)xmp, sizeof xmp);
        jpeg_write_marker(&jpeg, JPEG_APP0 + 1, segment, sizeof segment);
    }
    for (size_t y = 0; y < (size_t)height; y++)
        jpeg_write_scanlines(&jpeg, &(JSAMPROW){samples + y * width * form->n_channels}, 1);
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    fclose(stream);
    return file;
}

enum { WIDTH = 21, HEIGHT = 13, N_PIXELS = WIDTH * HEIGHT };

/* Smooth, so that JPEG keeps it, and different in each channel. */
static uint8_t *gradient(int n_channels)
{
    static uint8_t samples[N_PIXELS * 4];
    for (int i = 0; i < N_PIXELS * n_channels; i++) {
        int pixel = i / n_channels;
        samples[i] = (uint8_t)(pixel % WIDTH * 3 + pixel / WIDTH * 4 + i % n_channels * 45);
    }
    return samples;
}

/* PNG, interlaced PNG, JPEG and progressive JPEG. */
enum { N_SAMPLE_FILES = 4 };

static struct file sample_file(int kind)
{
    struct png_form png = {PNG_COLOR_TYPE_RGB, 8, kind % 2, .orientation = 6};
    struct jpeg_form jpeg = {JCS_RGB, 3, 6, .progressive = kind % 2};
    return kind < 2 ? write_png(&png, gradient(3), WIDTH, HEIGHT)
                    : write_jpeg(&jpeg, gradient(3), WIDTH, HEIGHT);
}

/* ---- Sound files ---- */

/* A pixel's red, green, blue and alpha from 0 to 1, as the PNG specification has them. */
static void meaning_of(const struct png_form *form, const int samples[4], double rgba[4])
{
    if (form->palette) {
        png_color colour = form->palette[samples[0]];
        rgba[0] = colour.red / 255.0, rgba[1] = colour.green / 255.0, rgba[2] = colour.blue / 255.0;
        rgba[3] = form->alphas ? form->alphas[samples[0]] / 255.0 : 1;
        return;
    }
    bool coloured = form->type & PNG_COLOR_MASK_COLOR, clear = form->clear;
    double top = (1 << form->depth) - 1;
    for (int c = 0; c < 3; c++) {
        rgba[c] = samples[coloured ? c : 0] / top;
        clear = clear && samples[coloured ? c : 0] == 1;
    }
    rgba[3] = form->type & PNG_COLOR_MASK_ALPHA ? samples[coloured ? 3 : 1] / top : !clear;
}

static void check_png(struct rng *rng, const struct png_form *form, int n_channels)
{
    static uint8_t stored[N_PIXELS * 4 * 2];
    static int samples[N_PIXELS][4];
    uint8_t *at = stored;
    for (int p = 0; p < N_PIXELS; p++) {
        for (int c = 0; c < n_channels; c++) {
            samples[p][c] = p % 5 == 0 ? 1 : rng_int(rng, 0, (1 << form->depth) - 1);
            if (form->depth == 16) *at++ = (uint8_t)(samples[p][c] >> 8);
            *at++ = (uint8_t)samples[p][c];
        }
    }
    struct file file = write_png(form, stored, WIDTH, HEIGHT);
    struct pixels got;
    assert_ok(decode(file, &got));
    CHECK(got.width == WIDTH && got.height == HEIGHT, "%d x %d", got.width, got.height);
    for (int i = 0; i < N_PIXELS * 3; i++) {
        double rgba[4];
        meaning_of(form, samples[i / 3], rgba);
        double expected = 255 * (rgba[i % 3] * rgba[3] + 1 - rgba[3]);
        CHECK(got.rgb[i] >= expected - 1.5 && got.rgb[i] <= expected + 1.5,
              "type %d, depth %d, sample %d: %d for %.1f", form->type, form->depth, i, got.rgb[i],
              expected);
    }
    bough_free(got.rgb);
    free(file.bytes);
}

TEST(every_form_of_png_is_laid_over_white)
{
    static const struct {
        int type, n_channels, least_depth, most_depth;
    } types[] = {{PNG_COLOR_TYPE_GRAY, 1, 1, 16},
                 {PNG_COLOR_TYPE_GRAY_ALPHA, 2, 8, 16},
                 {PNG_COLOR_TYPE_RGB, 3, 8, 16},
                 {PNG_COLOR_TYPE_RGB_ALPHA, 4, 8, 16},
                 {PNG_COLOR_TYPE_PALETTE, 1, 1, 8}};
    struct rng rng = rng_start(1);
    png_color palette[256];
    png_byte alphas[256];
    for (size_t i = 0; i < sizeof palette; i++) ((png_byte *)palette)[i] = (png_byte)rng_next(&rng);
    for (size_t i = 0; i < sizeof alphas; i++) alphas[i] = (png_byte)rng_next(&rng);
    png_color_16 ones = {0, 1, 1, 1, 1};

    for (size_t t = 0; t < COUNT_OF(types); t++) {
        for (int depth = types[t].least_depth; depth <= types[t].most_depth; depth *= 2) {
            for (int variant = 0; variant < 4; variant++) {
                struct png_form form = {types[t].type, depth, .interlace = variant % 2};
                if (form.type == PNG_COLOR_TYPE_PALETTE) form.palette = palette;
                if (variant >= 2 && form.palette) form.alphas = alphas;
                if (variant >= 2 && !form.palette && !(form.type & PNG_COLOR_MASK_ALPHA))
                    form.clear = &ones;
                check_png(&rng, &form, types[t].n_channels);
            }
        }
    }
}

TEST(jpeg_in_colour_and_grey)
{
    static const struct jpeg_form forms[] = {{JCS_RGB, .n_channels = 3},
                                             {JCS_RGB, 3, .progressive = true},
                                             {JCS_GRAYSCALE, .n_channels = 1},
                                             {JCS_GRAYSCALE, 1, .n_scans = 64}};
    for (size_t f = 0; f < COUNT_OF(forms); f++) {
        uint8_t *samples = gradient(forms[f].n_channels);
        struct file file = write_jpeg(&forms[f], samples, WIDTH, HEIGHT);
        struct pixels got;
        assert_ok(decode(file, &got));
        CHECK(got.width == WIDTH && got.height == HEIGHT, "%d x %d", got.width, got.height);
        for (int i = 0; i < N_PIXELS * 3; i++)
            CHECK(abs(got.rgb[i] - samples[forms[f].n_channels == 3 ? i : i / 3]) <= 3,
                  "form %zu, sample %d", f, i);
        bough_free(got.rgb);
        free(file.bytes);
    }
}

/* The stored picture has the rows "abc" and "def". An orientation out of range means none. */
TEST(a_picture_is_turned_upright)
{
    static const char *const upright[] = {"abcdef", "abcdef", "cbafed", "fedcba", "defabc",
                                          "adbecf", "daebfc", "fcebda", "cfbead", "abcdef"};
    uint8_t greys[] = {0, 40, 80, 120, 160, 200};
    for (int i = 0; i < 2 * (int)COUNT_OF(upright); i++) {
        int orientation = i / 2;
        struct png_form png = {PNG_COLOR_TYPE_GRAY, 8, .orientation = orientation};
        struct jpeg_form jpeg = {JCS_GRAYSCALE, 1, .orientation = orientation};
        struct file file = i % 2 ? write_png(&png, greys, 3, 2) : write_jpeg(&jpeg, greys, 3, 2);
        struct pixels got;
        assert_ok(decode(file, &got));
        assert_int_equal(got.width, orientation >= 5 && orientation <= 8 ? 2 : 3);
        assert_int_equal(got.width * got.height, 6);
        char letters[7] = "";
        for (size_t p = 0; p < 6; p++) letters[p] = (char)('a' + (got.rgb[3 * p] + 20) / 40);
        assert_string_equal(letters, upright[orientation]);
        bough_free(got.rgb);
        free(file.bytes);
    }
}

/* Phones put a video or a second picture there. */
TEST(bytes_after_the_end_are_ignored)
{
    for (int kind = 0; kind < N_SAMPLE_FILES; kind++) {
        struct file file = sample_file(kind), longer = {malloc(2 * file.n_bytes), 2 * file.n_bytes};
        memcpy(longer.bytes, file.bytes, file.n_bytes);
        memset(longer.bytes + file.n_bytes, 0xFF, file.n_bytes);
        struct pixels expected, got;
        assert_ok(decode(file, &expected));
        assert_ok(decode(longer, &got));
        assert_memory_equal(got.rgb, expected.rgb, (size_t)N_PIXELS * 3);
        bough_free(got.rgb), bough_free(expected.rgb);
        free(file.bytes), free(longer.bytes);
    }
}

/* ---- Bad files ---- */

TEST(a_file_cut_anywhere_is_refused)
{
    for (int kind = 0; kind < N_SAMPLE_FILES; kind++) {
        struct file file = sample_file(kind);
        for (size_t n = 0; n < file.n_bytes; n++) {
            struct file cut = {memcpy(malloc(n + 1), file.bytes, n), n};
            struct pixels got;
            assert_fails(decode(cut, &got), BOUGH_EFORMAT, n < 4 ? "" : "cut short");
            free(cut.bytes);
        }
        free(file.bytes);
    }
}

/* PNG has checksums, so it gives the right pixels or none. JPEG has only to come through. */
TEST(a_changed_byte_does_no_harm)
{
    struct rng rng = rng_start(2);
    for (int kind = 0; kind < N_SAMPLE_FILES; kind++) {
        struct png_form upright = {PNG_COLOR_TYPE_RGB, 8, .interlace = kind % 2};
        struct file file =
            kind < 2 ? write_png(&upright, gradient(3), WIDTH, HEIGHT) : sample_file(kind);
        size_t n_refused = 0;
        for (size_t i = 0; i < file.n_bytes; i++) {
            uint8_t change = (uint8_t)rng_int(&rng, 1, 255);
            file.bytes[i] ^= change;
            struct pixels got = {0};
            if (decode(file, &got) != BOUGH_OK)
                n_refused++;
            else if (kind < 2)
                assert_memory_equal(got.rgb, gradient(3), (size_t)N_PIXELS * 3);
            bough_free(got.rgb);
            file.bytes[i] ^= change;
        }
        CHECK(n_refused > 50, "kind %d: %zu refused", kind, n_refused);
        free(file.bytes);
    }
}

static void claim_size(struct file file, uint32_t width, uint32_t height)
{
    if (file.bytes[1] == 'P') {
        png_save_uint_32(file.bytes + 16, width);
        png_save_uint_32(file.bytes + 20, height);
        png_save_uint_32(file.bytes + 29, (png_uint_32)crc32(0, file.bytes + 12, 17));
        return;
    }
    uint8_t *frame = memmem(file.bytes, file.n_bytes, "\xFF\xC0", 2);
    png_save_uint_16(frame + 5, height);
    png_save_uint_16(frame + 7, width);
}

/* Enough for the readers' own state, and not for the pixels of any size below. */
static bool grant_little(size_t n_bytes, void *user)
{
    (void)user;
    return n_bytes <= 64 << 10;
}

TEST(an_enormous_picture_is_refused_from_its_header)
{
    struct file png = sample_file(0), jpeg = sample_file(2);
    struct pixels got;
    mem_set_hook(grant_little, NULL);
    for (int i = 0; i < 2; i++) {
        struct file file = i ? png : jpeg;
        claim_size(file, 16384, 8193);
        assert_fails(decode(file, &got), BOUGH_ELIMIT, "16384 x 8193 pixels");
        claim_size(file, 1, BOUGH_MAX_IMAGE_EDGE + 1);
        assert_fails(decode(file, &got), BOUGH_ELIMIT, "32768 a side");
        claim_size(file, 65535, 65535); /* past libjpeg's own limit */
        assert_fails(decode(file, &got), BOUGH_ELIMIT, "65535 x 65535 pixels");
    }
    claim_size(png, INT32_MAX, INT32_MAX);
    assert_fails(decode(png, &got), BOUGH_ELIMIT, "2147483647 x 2147483647");
    assert_fails(decode((struct file){png.bytes, BOUGH_MAX_IMAGE_BYTES + 1}, &got), BOUGH_ELIMIT,
                 "67108865 bytes");
    mem_set_hook(NULL, NULL);

    /* At the limits, it is the data that is missed. */
    for (int i = 0; i < 2; i++) {
        claim_size(i ? png : jpeg, BOUGH_MAX_IMAGE_EDGE, 4096);
        assert_fails(decode(i ? png : jpeg, &got), BOUGH_EFORMAT, "damaged");
    }
    free(png.bytes), free(jpeg.bytes);
}

/* Such data can inflate a thousandfold. A little of it is let through, as libpng has it. */
TEST(data_past_the_last_row_is_not_all_inflated)
{
    enum { SIDE = 400 };
    static uint8_t noise[SIDE * SIDE];
    struct rng rng = rng_start(3);
    for (size_t i = 0; i < sizeof noise; i++) noise[i] = (uint8_t)rng_next(&rng);
    struct file file =
        write_png(&(struct png_form){PNG_COLOR_TYPE_GRAY, .depth = 8}, noise, SIDE, SIDE);
    struct pixels got;
    claim_size(file, SIDE, 1);
    assert_fails(decode(file, &got), BOUGH_EFORMAT, "more data than pixels");
    claim_size(file, SIDE, SIDE - 10);
    assert_ok(decode(file, &got));
    bough_free(got.rgb);
    free(file.bytes);
}

/* Kept in a list that is walked for each, they would take many minutes. */
TEST(a_million_jpeg_segments_are_skipped)
{
    enum { N_BYTES = 4 << 20 };
    struct file file = sample_file(2),
                many = {malloc(N_BYTES + file.n_bytes), N_BYTES + file.n_bytes};
    memcpy(many.bytes + N_BYTES, file.bytes, file.n_bytes);
    memcpy(many.bytes, file.bytes, 2);
    for (size_t i = 2; i < N_BYTES; i += 4) png_save_uint_32(many.bytes + i, 0xFFE10002);
    struct pixels got;
    assert_ok(decode(many, &got));
    assert_int_equal(got.width, HEIGHT);
    bough_free(got.rgb);
    free(file.bytes), free(many.bytes);
}

TEST(what_we_do_not_read_is_named)
{
    struct pixels got;
    uint8_t gif[] = "GIF89a";
    assert_fails(decode((struct file){gif, 6}, &got), BOUGH_EFORMAT, "neither PNG nor JPEG");
    assert_fails(decode((struct file){NULL, 0}, &got), BOUGH_EFORMAT, "empty");
    assert_fails(decode((struct file){NULL, 6}, &got), BOUGH_EINVAL, "`file` is NULL");

    struct jpeg_form form = {JCS_CMYK, .n_channels = 4};
    struct file file = write_jpeg(&form, gradient(4), WIDTH, HEIGHT);
    assert_fails(decode(file, &got), BOUGH_EUNSUPPORTED, "CMYK");
    free(file.bytes);
    form = (struct jpeg_form){JCS_GRAYSCALE, 1, .n_scans = 65};
    file = write_jpeg(&form, gradient(1), WIDTH, HEIGHT);
    assert_fails(decode(file, &got), BOUGH_ELIMIT, "more than 64 scans");
    free(file.bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_form_of_png_is_laid_over_white),
        cmocka_unit_test(jpeg_in_colour_and_grey),
        cmocka_unit_test(a_picture_is_turned_upright),
        cmocka_unit_test(bytes_after_the_end_are_ignored),
        cmocka_unit_test(a_file_cut_anywhere_is_refused),
        cmocka_unit_test(a_changed_byte_does_no_harm),
        cmocka_unit_test(an_enormous_picture_is_refused_from_its_header),
        cmocka_unit_test(data_past_the_last_row_is_not_all_inflated),
        cmocka_unit_test(a_million_jpeg_segments_are_skipped),
        cmocka_unit_test(what_we_do_not_read_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
