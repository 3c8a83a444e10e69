/* From a picture's file to its pixels. libpng, libjpeg and libexif do the parsing. */
#ifndef BOUGH_ENGINE_IMAGE_FILE_H
#define BOUGH_ENGINE_IMAGE_FILE_H

#include "bough.h"

enum { RGB_BYTES = 3 };

/* What EXIF data starts with in a JPEG file, with the string's own NUL. */
#define EXIF_MARK "Exif\0"

struct picture {
    uint8_t *rgb; /* [height, width, RGB_BYTES] */
    size_t width, height;
    int orientation; /* EXIF's, 1 to 8; or 0 */
};

/* Refuses a picture with no pixels, or with too many. */
bough_status picture_check_size(int64_t width, int64_t height);

/* Checks the size, and only then allocates the pixels. */
bough_status picture_allocate(struct picture *picture, uint32_t width, uint32_t height);

/* Takes the orientation from EXIF data that starts at its byte order. Damaged data names none. */
bough_status picture_read_exif(struct picture *picture, const uint8_t *exif, size_t n_bytes);

/* These fill a zeroed picture, as it is stored. Free its pixels after a failure too. */
bough_status picture_read_png(struct picture *picture, const uint8_t *file, size_t n_bytes);
bough_status picture_read_jpeg(struct picture *picture, const uint8_t *file, size_t n_bytes);

#endif
