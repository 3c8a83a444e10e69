#include "base/error.h"
#include "base/util.h"
#include "engine/image_file.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

/* This needs stdio.h first. */
#include <jpeglib.h>

/* And this numbers the messages by the version that jpeglib.h sets. */
#include <jerror.h>

/* Each scan of a progressive file goes over the whole picture, and can take a few bytes. Encoders
 * write about ten. */
enum { MAX_SCANS = 64 };

enum { EXIF_SEGMENT = JPEG_APP0 + 1, LENGTH_BYTES = 2 };

struct reader {
    struct jpeg_decompress_struct jpeg; /* first, so that the callbacks find the rest */
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf failed;
    bough_status status;
    size_t n_bytes;
    const uint8_t *exif; /* in the file, or NULL */
    size_t n_exif_bytes;
};

static _Noreturn void give_up(struct reader *reader, bough_status status)
{
    reader->status = status;
    longjmp(reader->failed, 1);
}

static void on_error(j_common_ptr jpeg)
{
    struct reader *reader = (struct reader *)jpeg;
    if (jpeg->err->msg_code == JERR_OUT_OF_MEMORY) give_up(reader, FAIL_NO_MEMORY());
    if (jpeg->err->msg_code == JERR_IMAGE_TOO_BIG) /* its limit is above ours */
        give_up(reader, picture_check_size(reader->jpeg.image_width, reader->jpeg.image_height));
    char message[JMSG_LENGTH_MAX] = "it is cut short";
    if (jpeg->err->msg_code != JWRN_JPEG_EOF) jpeg->err->format_message(jpeg, message);
    give_up(reader, FAIL(BOUGH_EFORMAT, "the JPEG file of %zu bytes is damaged: %s",
                         reader->n_bytes, message));
}

/* libjpeg only warns of missing or broken data, and paints grey in its place. The warnings that are
 * let through are of habits that cameras have, and cost no pixel. */
static void on_message(j_common_ptr jpeg, int level)
{
    int code = jpeg->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_NOT_SEQUENTIAL &&
        code != JWRN_JFIF_MAJOR && code != JWRN_ADOBE_XFORM)
        on_error(jpeg);
}

static void on_progress(j_common_ptr jpeg)
{
    struct reader *reader = (struct reader *)jpeg;
    if (reader->jpeg.input_scan_number > MAX_SCANS)
        give_up(reader, FAIL(BOUGH_ELIMIT, "the JPEG file has more than %d scans", MAX_SCANS));
}

/* Notes the first EXIF segment; XMP has the same kind. In libjpeg-turbo 2, the library's own list
 * of segments takes quadratic time. Its buffer is the whole file, and starts at the segment's
 * length. */
static boolean on_segment(j_decompress_ptr jpeg)
{
    struct reader *reader = (struct reader *)jpeg;
    const uint8_t *at = jpeg->src->next_input_byte;
    size_t n_left = jpeg->src->bytes_in_buffer;
    size_t length = n_left < LENGTH_BYTES ? SIZE_MAX : (size_t)at[0] << 8 | at[1];
    if (length > n_left) ERREXIT(jpeg, JWRN_JPEG_EOF);
    size_t start = LENGTH_BYTES + sizeof EXIF_MARK;
    if (!reader->exif && length >= start &&
        !memcmp(at + LENGTH_BYTES, EXIF_MARK, sizeof EXIF_MARK)) {
        reader->exif = at + start;
        reader->n_exif_bytes = length - start;
    }
    jpeg->src->skip_input_data(jpeg, (long)MAX(length, LENGTH_BYTES));
    return TRUE;
}

static bough_status read_all(struct reader *reader, const uint8_t *file, struct picture *picture)
{
    struct jpeg_decompress_struct *jpeg = &reader->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &reader->progress;
    jpeg_mem_src(jpeg, file, reader->n_bytes);
    jpeg_set_marker_processor(jpeg, EXIF_SEGMENT, on_segment);
    jpeg_read_header(jpeg, TRUE);
    if (jpeg->out_color_space == JCS_CMYK)
        return FAIL(BOUGH_EUNSUPPORTED, "the JPEG file is in CMYK; save it as RGB");
    TRY(picture_allocate(picture, jpeg->image_width, jpeg->image_height));
    if (reader->exif) TRY(picture_read_exif(picture, reader->exif, reader->n_exif_bytes));

    jpeg->out_color_space = JCS_RGB;
    jpeg_start_decompress(jpeg);
    while (jpeg->output_scanline < picture->height) {
        JSAMPROW row = picture->rgb + jpeg->output_scanline * picture->width * RGB_BYTES;
        jpeg_read_scanlines(jpeg, &row, 1);
    }
    jpeg_finish_decompress(jpeg);
    return BOUGH_OK;
}

static bough_status catch_errors(struct reader *reader, const uint8_t *file,
                                 struct picture *picture)
{
    if (setjmp(reader->failed)) return reader->status;
    return read_all(reader, file, picture);
}

bough_status picture_read_jpeg(struct picture *picture, const uint8_t *file, size_t n_bytes)
{
    struct reader reader = {.progress.progress_monitor = on_progress, .n_bytes = n_bytes};
    reader.jpeg.err = jpeg_std_error(&reader.errors);
    reader.errors.error_exit = on_error;
    reader.errors.emit_message = on_message;
    bough_status status = catch_errors(&reader, file, picture);
    jpeg_destroy_decompress(&reader.jpeg);
    return status;
}
