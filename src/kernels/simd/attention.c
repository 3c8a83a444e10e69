#include "kernels/simd/attention.h"

#include "kernels/simd/slots.h"

/* Up to here, filling a vector with queries wastes more than it gains. */
enum { NARROW_QUERIES = 6 };

void TIER(widen_cells)(const struct cache_view *view, const uint32_t *cells, size_t n, float *tile)
{
    size_t size = view->head_size;
    for (size_t c = 0; c < n; c++, tile += size) {
        const char *row = view->data + cells[c] * view->cell_stride;
        if (view->format.id != FORMAT_F16) {
            TIER(to_float)(&view->format, row, tile, size);
            continue;
        }
        size_t i = 0;
        for (; i + 4 * LANES <= size; i += 4 * LANES)
            FOR_UNROLLED (size_t j = 0; j < 4 * LANES; j += LANES)
                store_some(tile + i + j, load_floats(FORMAT_F16, row, i + j, LANES), LANES);
        for (; i < size; i += LANES) {
            size_t n_lanes = head_lanes(size, i);
            store_some(tile + i, load_floats(FORMAT_F16, row, i, n_lanes), n_lanes);
        }
    }
}

static void attend(const struct sweep *sweep, void *scratch)
{
    if (sweep->n_queries <= NARROW_QUERIES && !sweep->seen_by)
        TIER(attend_narrow)(sweep, scratch);
    else
        TIER(attend_wide)(sweep, scratch);
}

void TIER(fill_attention)(struct kernels *kernels)
{
    kernels->attend = attend;
}
