/* The parts of the AVX2 integer matmul that the AVX-512 tier uses too. */
#ifndef BOUGH_KERNELS_AVX2_SHARED_H
#define BOUGH_KERNELS_AVX2_SHARED_H

#include "kernels/matmul.h"

enum { TILE_LENGTH = 1024 };

/* A stretch of a strip's row, decoded. A line of padding keeps the rows out of one cache set. */
struct tile_row {
    uint8_t bytes[TILE_LENGTH];
    float scales[TILE_LENGTH / 16], minimums[TILE_LENGTH / 16]; /* one for each input block */
    char padding[64];
};

_Static_assert(STRIP_ROWS * sizeof(struct tile_row) <= STRIP_SCRATCH_BYTES, "the tile must fit");

#ifndef BOUGH_TIER_AVX2 /* which has it from simd/matmul.h */
void avx2_pack_integers(enum format format, size_t length, const float *const *columns,
                        size_t n_columns, size_t first, size_t end, void *panel);
#endif

#endif
