/* The tier for AVX2 with FMA and F16C. Call these only on a CPU that has all three. */
#ifndef BOUGH_KERNELS_AVX2_SLOTS_H
#define BOUGH_KERNELS_AVX2_SLOTS_H

#include "kernels/kernels.h"

void avx2_fill_logits(struct kernels *kernels);
void avx2_fill_matmul(struct kernels *kernels);
void avx2_fill_attention(struct kernels *kernels);
void avx2_fill_rows(struct kernels *kernels);

#endif
