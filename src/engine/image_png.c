#include "base/alloc.h"
#include "engine/image_file.h"

#include <png.h>
#include <string.h>

enum { MAX_PIXEL_BYTES = 8, SLACK_BYTES = 64 << 10 };

struct source {
    const uint8_t *file;
    size_t n_bytes, at;
    size_t limit; /* on `at`, for now */
    bool is_starved;
};

/* Without memory libpng says that the file is damaged, or goes on and leaves out a chunk. */
static png_voidp allocate(png_structp png, png_alloc_size_t n_bytes)
{
    struct source *source = png_get_mem_ptr(png);
    void *memory = mem_alloc_aligned(n_bytes, 1);
    source->is_starved |= !memory;
    return memory;
}

static void release(png_structp png, png_voidp memory)
{
    (void)png;
    bough_free(memory);
}

static void on_error(png_structp png, const char *message)
{
    const struct source *source = png_get_error_ptr(png);
    error_set("the PNG file of %zu bytes is damaged: %s", source->n_bytes, message);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, const char *message)
{
    (void)png;
    log_line(BOUGH_LOG_DEBUG, "libpng: %s", message);
}

static void read_bytes(png_structp png, png_bytep out, size_t n)
{
    struct source *source = png_get_io_ptr(png);
    if (n > source->n_bytes - source->at) png_error(png, "it is cut short");
    if (source->at + n > source->limit) png_error(png, "it has more data than pixels");
    memcpy(out, source->file + source->at, n);
    source->at += n;
}

/* Text and colour profiles are compressed too, and could take more work than the pixels. */
static void skip_other_chunks(png_structp png)
{
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT, (png_const_bytep) "eXIf", 1);
}

/* Returns how many passes the rows take. */
static int ask_for_rgb(png_structp png, png_infop info)
{
    png_set_expand(png);
    png_set_scale_16(png);
    png_set_gray_to_rgb(png);
    /* libpng takes the colour at 8 bits, as the rows come out, whatever the file's depth. */
    png_color_16 white = {.red = 255, .green = 255, .blue = 255, .gray = 255};
    png_set_background(png, &white, PNG_BACKGROUND_GAMMA_SCREEN, 0, 1);
    int n_passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    return n_passes;
}

/* With the last row, libpng inflates all data that is left and drops it, which in a large file can
 * take minutes. So that row may read only about its own size. */
static void read_rows(png_structp png, size_t n_passes, const struct picture *picture)
{
    struct source *source = png_get_io_ptr(png);
    size_t n_rows = n_passes * picture->height;
    for (size_t i = 0; i < n_rows; i++) {
        if (i == n_rows - 1)
            source->limit = source->at + 2 * picture->width * MAX_PIXEL_BYTES + SLACK_BYTES;
        png_read_row(png, picture->rgb + i % picture->height * picture->width * RGB_BYTES, NULL);
    }
    source->limit = SIZE_MAX;
}

static bough_status read_all(png_structp png, png_infop info, struct picture *picture)
{
    skip_other_chunks(png);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX); /* ours name the sizes */
    png_read_info(png, info);
    TRY(picture_allocate(picture, png_get_image_width(png, info), png_get_image_height(png, info)));
    read_rows(png, (size_t)ask_for_rgb(png, info), picture);
    png_read_end(png, info);

    png_bytep exif;
    png_uint_32 n_bytes;
    if (!png_get_eXIf_1(png, info, &n_bytes, &exif)) return BOUGH_OK;
    return picture_read_exif(picture, exif, n_bytes);
}

static bough_status catch_errors(png_structp png, png_infop info, struct picture *picture)
{
    if (setjmp(png_jmpbuf(png))) return BOUGH_EFORMAT;
    return read_all(png, info, picture);
}

bough_status picture_read_png(struct picture *picture, const uint8_t *file, size_t n_bytes)
{
    struct source source = {file, n_bytes, .limit = SIZE_MAX};
    png_structp png = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, &source, on_error, on_warning,
                                               &source, allocate, release);
    png_infop info = png_create_info_struct(png);
    png_set_read_fn(png, &source, read_bytes);
    bough_status status = info ? catch_errors(png, info, picture) : FAIL_NO_MEMORY();
    png_destroy_read_struct(&png, &info, NULL);
    return source.is_starved ? FAIL_NO_MEMORY() : status;
}
