/* The parts of the AVX2 integer matmul that the AVX-512 tier uses too. */
#ifndef BOUGH_KERNELS_AVX2_SHARED_H
#define BOUGH_KERNELS_AVX2_SHARED_H

#include "kernels/simd/tile.h"

#ifndef BOUGH_TIER_AVX2 /* which has it from simd/matmul.h */
void avx2_pack_integers(enum format format, size_t length, const float *const *columns,
                        size_t n_columns, size_t first, size_t end, void *panel);
#endif

#endif
