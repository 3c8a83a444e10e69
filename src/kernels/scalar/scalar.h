/* The kernels in plain C: what every other tier has to agree with. */
#ifndef BOUGH_KERNELS_SCALAR_H
#define BOUGH_KERNELS_SCALAR_H

#include "kernels/kernels.h"

void scalar_fill_logits(struct kernels *kernels);
void scalar_fill_matmul(struct kernels *kernels);
void scalar_fill_attention(struct kernels *kernels);
void scalar_fill_rows(struct kernels *kernels);

float half_to_float(uint16_t half);
uint16_t float_to_half(float value);

/* The first `n` values of a row, which are whole blocks. */
void scalar_to_float(const struct row_format *format, const void *row, float *out, size_t n);

#endif
