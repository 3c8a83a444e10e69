/* How the AVX2 attention's parts fit together.
 *
 * With many queries, they lie across the lanes, and keys and values are broadcast to them: nothing
 * in the cache is transposed, and the softmax needs no sum across lanes. With a few, each is
 * multiplied along its length. */
#ifndef BOUGH_KERNELS_AVX2_ATTENTION_H
#define BOUGH_KERNELS_AVX2_ATTENTION_H

#include "kernels/attention.h"
#include "kernels/avx2/blocks.h"

void avx2_attend_wide(const struct sweep *sweep, void *scratch);
void avx2_attend_narrow(const struct sweep *sweep, void *scratch); /* needs seen_by == NULL */

/* Widens the rows of `n` cells into `tile`, one after another. */
void avx2_widen_cells(const struct cache_view *view, const uint32_t *cells, size_t n, float *tile);

/* A softmax weight. Below 2^-64 it changes no float sum, and its products would be subnormal. */
INLINE __m256 softmax_weight(__m256 score_less_top)
{
    return power_of_2(score_less_top, -64);
}

/* cap * tanh(x / cap), from e = 2^(-2 |x| log2(e) / cap): tanh = (1 - e) / (1 + e). */
INLINE __m256 soft_cap(__m256 x, float cap)
{
    __m256 e = softmax_weight(absolute(x) * splat(-2 * (float)M_LOG2E / cap));
    __m256 magnitude = splat(cap) * (splat(1) - e) / (splat(1) + e);
    return _mm256_or_ps(magnitude, _mm256_and_ps(x, splat(-0.0F)));
}

/* Fetches the rows of the sweep's cells from `first` up to `end` or its last. */
INLINE void prefetch_cells(const struct sweep *sweep, const struct cache_view *view,
                           size_t row_bytes, size_t first, size_t end)
{
    for (size_t c = first; c < MIN(end, sweep->n_cells); c++)
        for (size_t i = 0; i < row_bytes; i += 64)
            prefetch(view->data, sweep->cells[c] * view->cell_stride + i);
}

#endif
