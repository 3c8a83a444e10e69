/* The outer products of simd/vector.h. A broadcast from memory takes a vector unit here, while a
 * multiplication can take its scalar from any lane. So neighbouring scalars are loaded together.
 *
 * Beside 24 sums there are eight registers: for the scalars of all rows and then one vector at a
 * time, or the other way round. */
#ifndef BOUGH_KERNELS_NEON_PRODUCTS_H
#define BOUGH_KERNELS_NEON_PRODUCTS_H

#include "kernels/neon/vector.h"

enum { HELD = 6 };

/* Four steps of k, for up to HELD rows. */
INLINE void step_holding_scalars(vec *sums, size_t n_rows, size_t n_vectors, const float *scalars,
                                 size_t row_stride, const vec *vectors)
{
    vec fours[HELD];
    FOR_UNROLLED (size_t r = 0; r < n_rows; r++) fours[r] = vld1q_f32(scalars + r * row_stride);
    FOR_UNROLLED (size_t i = 0; i < LANES * n_vectors; i++) {
        FOR_UNROLLED (size_t r = 0; r < n_rows; r++) {
            vec *sum = &sums[r * n_vectors + i % n_vectors];
            *sum = BY_LANE(vfmaq_laneq_f32, *sum, vectors[i], fours[r], i / n_vectors);
        }
    }
}

/* Two steps of k, for up to HELD / 2 vectors. */
INLINE void step_holding_vectors(vec *sums, size_t n_rows, size_t n_vectors, const float *scalars,
                                 size_t row_stride, const vec *vectors)
{
    FOR_UNROLLED (size_t i = 0; i < n_rows * n_vectors; i++) {
        size_t v = i % n_vectors;
        float32x2_t two = vld1_f32(scalars + i / n_vectors * row_stride);
        sums[i] = vfmaq_lane_f32(sums[i], vectors[v], two, 0);
        sums[i] = vfmaq_lane_f32(sums[i], vectors[n_vectors + v], two, 1);
    }
}

/* One step. With `side_by_side`, the rows' scalars are neighbours, and fill whole vectors. */
INLINE void step_once(vec *sums, size_t n_rows, size_t n_vectors, const float *scalars,
                      size_t row_stride, bool side_by_side, const vec *vectors)
{
    FOR_UNROLLED (size_t i = 0; i < n_rows * n_vectors; i++) {
        size_t r = i / n_vectors;
        vec x = vectors[i % n_vectors];
        sums[i] = side_by_side ? BY_LANE(vfmaq_laneq_f32, sums[i], x,
                                         vld1q_f32(scalars + r / LANES * LANES), r % LANES)
                               : vfmaq_n_f32(sums[i], x, scalars[r * row_stride]);
    }
}

INLINE void outer_products(vec *sums, size_t n_rows, size_t n_vectors, const float *scalars,
                           size_t row_stride, size_t k_stride, const vec *vectors, size_t n)
{
    /* A stride is 1 by design where it is a constant, and never otherwise. */
    const bool along = __builtin_constant_p(k_stride) && k_stride == 1;
    const bool across = __builtin_constant_p(row_stride) && row_stride == 1 && n_rows % LANES == 0;
    size_t k = 0;
    if (along && n_rows <= HELD)
        for (; k + 4 <= n; k += 4)
            step_holding_scalars(sums, n_rows, n_vectors, scalars + k, row_stride,
                                 vectors + k * n_vectors);
    else if (along)
        for (; k + 2 <= n; k += 2)
            step_holding_vectors(sums, n_rows, n_vectors, scalars + k, row_stride,
                                 vectors + k * n_vectors);
    for (; k < n; k++)
        step_once(sums, n_rows, n_vectors, scalars + k * k_stride, row_stride, across,
                  vectors + k * n_vectors);
}

#endif
