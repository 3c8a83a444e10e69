/* What each SIMD tier puts in the table. Call these only on a CPU that has its instructions. */
#ifndef BOUGH_KERNELS_SIMD_SLOTS_H
#define BOUGH_KERNELS_SIMD_SLOTS_H

#include "kernels/kernels.h"

#define DECLARE_TIER(tier)                                                                         \
    void tier##_fill_logits(struct kernels *kernels);                                              \
    void tier##_fill_matmul(struct kernels *kernels);                                              \
    void tier##_fill_attention(struct kernels *kernels);                                           \
    void tier##_fill_peaks(struct kernels *kernels);                                               \
    void tier##_fill_rows(struct kernels *kernels)

DECLARE_TIER(avx2);
DECLARE_TIER(avx512);
DECLARE_TIER(neon);

#endif
