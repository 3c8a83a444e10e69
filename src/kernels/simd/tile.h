/* Where a wide matmul keeps integer weights that it has decoded. */
#ifndef BOUGH_KERNELS_SIMD_TILE_H
#define BOUGH_KERNELS_SIMD_TILE_H

#include "kernels/matmul.h"

enum { TILE_LENGTH = 1024 };

/* A stretch of a strip's row, decoded. A line of padding keeps the rows out of one cache set. */
struct tile_row {
    uint8_t bytes[TILE_LENGTH];
    float scales[TILE_LENGTH / 16], minimums[TILE_LENGTH / 16]; /* one for each input block */
    char padding[64];
};

_Static_assert(STRIP_ROWS * sizeof(struct tile_row) <= STRIP_SCRATCH_BYTES, "the tile must fit");

#endif
