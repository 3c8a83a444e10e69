#include "engine/image_file.h"

#include "base/alloc.h"
#include "base/util.h"

#include <inttypes.h>
#include <libexif/exif-data.h>
#include <string.h>

bough_status picture_check_size(int64_t width, int64_t height)
{
    if (width < 1 || height < 1)
        return FAIL(BOUGH_EINVAL, "a picture of %" PRId64 " x %" PRId64 " has no pixels", width,
                    height);
    if (MAX(width, height) > BOUGH_MAX_IMAGE_EDGE || width * height > BOUGH_MAX_IMAGE_PIXELS)
        return FAIL(BOUGH_ELIMIT,
                    "the picture is %" PRId64 " x %" PRId64
                    " pixels, and can have at most %d a side and %d in all",
                    width, height, BOUGH_MAX_IMAGE_EDGE, BOUGH_MAX_IMAGE_PIXELS);
    return BOUGH_OK;
}

bough_status picture_allocate(struct picture *picture, uint32_t width, uint32_t height)
{
    TRY(picture_check_size(width, height));
    picture->width = width;
    picture->height = height;
    picture->rgb = mem_alloc_aligned(picture->width * picture->height, RGB_BYTES);
    return picture->rgb ? BOUGH_OK : FAIL_NO_MEMORY();
}

/* libexif leaves out what it has no memory for, and its allocator takes no pointer of ours. */
static _Thread_local bool exif_is_starved;

static void *exif_allocate(ExifLong n_bytes)
{
    void *memory = mem_alloc(n_bytes, 1);
    exif_is_starved |= !memory;
    return memory;
}

static void *exif_resize(void *memory, ExifLong n_bytes)
{
    size_t capacity = 0;
    if (mem_reserve(&memory, &capacity, MAX(n_bytes, 1), 1) == BOUGH_OK) return memory;
    exif_is_starved = true;
    return NULL;
}

/* NULL without memory. */
static ExifData *exif_parse(const uint8_t *segment, size_t n_bytes)
{
    exif_is_starved = false;
    ExifMem *allocator = exif_mem_new(exif_allocate, exif_resize, bough_free);
    ExifData *data = exif_data_new_mem(allocator);
    exif_mem_unref(allocator);
    exif_data_load_data(data, segment, (unsigned)n_bytes);
    if (!exif_is_starved) return data;
    exif_data_unref(data);
    return NULL;
}

bough_status picture_read_exif(struct picture *picture, const uint8_t *exif, size_t n_bytes)
{
    /* libexif takes it as a JPEG segment holds it. */
    size_t n_marked = MIN(sizeof EXIF_MARK + n_bytes, UINT16_MAX);
    uint8_t *marked = mem_alloc(n_marked, 1);
    if (!marked) return FAIL_NO_MEMORY();
    memcpy(marked, EXIF_MARK, sizeof EXIF_MARK);
    memcpy(marked + sizeof EXIF_MARK, exif, n_marked - sizeof EXIF_MARK);
    ExifData *data = exif_parse(marked, n_marked);
    bough_free(marked);
    if (!data) return FAIL_NO_MEMORY();

    const ExifEntry *entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size == sizeof(ExifShort))
        picture->orientation = exif_get_short(entry->data, exif_data_get_byte_order(data));
    exif_data_unref(data);
    return BOUGH_OK;
}

static bough_status turn_upright(struct picture *picture)
{
    /* By orientation: whether stored rows are the upright columns, and which stored axes run
     * backwards. */
    static const struct {
        bool transposed, x_reversed, y_reversed;
    } turns[] = {[2] = {0, 1, 0}, {0, 1, 1}, {0, 0, 1}, {1, 0, 0}, {1, 0, 1}, {1, 1, 1}, {1, 1, 0}};
    if (picture->orientation < 2 || picture->orientation >= (int)COUNT_OF(turns)) return BOUGH_OK;
    bool transposed = turns[picture->orientation].transposed;

    size_t width = picture->width, height = picture->height;
    struct picture upright = {0};
    TRY(picture_allocate(&upright, transposed ? height : width, transposed ? width : height));
    const uint8_t *pixel = picture->rgb;
    for (size_t row = 0; row < height; row++) {
        size_t y = turns[picture->orientation].y_reversed ? height - 1 - row : row;
        for (size_t column = 0; column < width; column++, pixel += RGB_BYTES) {
            size_t x = turns[picture->orientation].x_reversed ? width - 1 - column : column;
            size_t at = transposed ? x * height + y : y * width + x;
            memcpy(upright.rgb + at * RGB_BYTES, pixel, RGB_BYTES);
        }
    }
    bough_free(picture->rgb);
    *picture = upright;
    return BOUGH_OK;
}

static bool starts_with(const uint8_t *file, size_t n_bytes, const char *magic)
{
    return n_bytes >= strlen(magic) && memcmp(file, magic, strlen(magic)) == 0;
}

static bough_status read_picture(struct picture *picture, const uint8_t *file, size_t n_bytes)
{
    if (starts_with(file, n_bytes, "\x89PNG")) return picture_read_png(picture, file, n_bytes);
    if (starts_with(file, n_bytes, "\xFF\xD8")) return picture_read_jpeg(picture, file, n_bytes);
    return FAIL(BOUGH_EFORMAT, "the picture's %zu bytes are neither PNG nor JPEG", n_bytes);
}

bough_status bough_image_decode(const void *file, size_t n_bytes, uint8_t **rgb, int32_t *width,
                                int32_t *height)
{
    if (n_bytes == 0) return FAIL(BOUGH_EFORMAT, "the picture's file is empty");
    REQUIRE(file);
    REQUIRE(rgb);
    REQUIRE(width);
    REQUIRE(height);
    if (n_bytes > BOUGH_MAX_IMAGE_BYTES)
        return FAIL(BOUGH_ELIMIT, "the picture's file has %zu bytes, and can have at most %zu",
                    n_bytes, BOUGH_MAX_IMAGE_BYTES);

    struct picture picture = {0};
    bough_status status = read_picture(&picture, file, n_bytes);
    if (status == BOUGH_OK) status = turn_upright(&picture);
    if (status != BOUGH_OK) {
        bough_free(picture.rgb);
        return status;
    }
    *rgb = picture.rgb;
    *width = (int32_t)picture.width;
    *height = (int32_t)picture.height;
    return BOUGH_OK;
}
