/* How the SIMD attention's parts fit together.
 *
 * With many queries, they lie across the lanes, and keys and values are broadcast to them: nothing
 * in the cache is transposed, and the softmax needs no sum across lanes. With a few, each is
 * multiplied along its length. */
#ifndef BOUGH_KERNELS_SIMD_ATTENTION_H
#define BOUGH_KERNELS_SIMD_ATTENTION_H

#include "kernels/attention.h"
#include "kernels/simd/vector.h"

void TIER(attend_wide)(const struct sweep *sweep, void *scratch);
void TIER(attend_narrow)(const struct sweep *sweep, void *scratch); /* needs seen_by == NULL */

/* Widens the rows of `n` cells into `tile`, one after another. */
void TIER(widen_cells)(const struct cache_view *view, const uint32_t *cells, size_t n, float *tile);

/* How many of a head's values from `d` on are in one vector. A constant in the narrower tiers. */
INLINE size_t head_lanes(size_t size, size_t d)
{
    return HEAD_MULTIPLE % LANES == 0 || size - d >= LANES ? LANES : HEAD_MULTIPLE;
}

/* A softmax weight. Below 2^-64 it changes no float sum, and its products would be subnormal. */
INLINE vec softmax_weight(vec score_less_top)
{
    return power_of_2(score_less_top, -64);
}

/* cap * tanh(x / cap), from e = 2^(-2 |x| log2(e) / cap): tanh = (1 - e) / (1 + e). */
INLINE vec soft_cap(vec x, float cap)
{
    vec e = softmax_weight(absolute(x) * splat(-2 * (float)M_LOG2E / cap));
    vec magnitude = splat(cap) * (splat(1) - e) / (splat(1) + e);
    return where_negative(x, -magnitude, magnitude);
}

/* Fetches a tile's keys or values a row at a time, while the tile before is worked on. A branch's
 * own cells lie far apart, in no pattern that the CPU would follow by itself. */
struct fetcher {
    const char *data;
    const uint32_t *cell, *end;
    size_t cell_stride, row_bytes;
};

INLINE struct fetcher fetcher_over(const struct cache_view *view, const uint32_t *cells, size_t n)
{
    return (struct fetcher){view->data, cells, cells + n, view->cell_stride,
                            format_bytes(&view->format, view->head_size)};
}

/* For the sweep's tile from cell `first` on, which may lie past its end. */
INLINE struct fetcher fetcher_of(const struct sweep *sweep, const struct cache_view *view,
                                 size_t first)
{
    first = MIN(first, sweep->n_cells);
    return fetcher_over(view, sweep->cells + first, MIN(CELL_TILE, sweep->n_cells - first));
}

INLINE void fetch_row(struct fetcher *fetcher)
{
    if (fetcher->cell == fetcher->end) return;
    const char *row = fetcher->data + *fetcher->cell++ * fetcher->cell_stride;
    prefetch(row, 0);
    prefetch(row, fetcher->row_bytes - 1);
    for (size_t i = 64; i + 64 < fetcher->row_bytes; i += 64) prefetch(row, i);
}

INLINE void fetch_first_tile(const struct sweep *sweep)
{
    struct fetcher keys = fetcher_of(sweep, &sweep->keys, 0);
    struct fetcher values = fetcher_of(sweep, &sweep->values, 0);
    while (keys.cell < keys.end) fetch_row(&keys);
    while (values.cell < values.end) fetch_row(&values);
}

#endif
