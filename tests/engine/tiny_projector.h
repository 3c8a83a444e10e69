/* Projectors with random weights, one for each way that a picture's rows are placed, and what
 * the tests of images share. */
#ifndef BOUGH_TESTS_TINY_PROJECTOR_H
#define BOUGH_TESTS_TINY_PROJECTOR_H

#include "bough.h"

#include <gguf.h>

enum { TINY_TILE = 32, TINY_TILE_ROWS = 16, TINY_ROW_PIXELS = 8 /* along each side */ };

enum projector_kind {
    PROJECTOR_TILED,      /* idefics3, as in SmolVLM: up to 4 x 4 tiles, and one of the whole */
    PROJECTOR_NON_CAUSAL, /* gemma3: one tile, whose rows see each other */
    PROJECTOR_ANY_SIZE,   /* qwen2vl: a row for each square of pixels, with M-RoPE positions */
};

/* Writes one whose rows are `width` wide to a file of this process's own, which the next call
 * replaces, and gives its path. `edit` may be NULL, or changes the header first. */
const char *tiny_projector(enum projector_kind kind, int width,
                           void (*edit)(struct gguf_context *header));

/* [height, width, 3] random bytes, for free(). The same size gives the same. */
uint8_t *noise_picture(int width, int height);
bough_status encode_noise(bough_projector *projector, int width, int height, bough_image **image);

bough_image_info image_info(const bough_image *image);

/* `tolerance` is a share of the largest value. */
void check_rows(const bough_segment *block, const float *expected, float tolerance);

#endif
