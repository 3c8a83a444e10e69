#include "kernels/avx2/attention.h"

#include "kernels/avx2/slots.h"

/* Up to here, filling a vector with queries wastes more than it gains. */
enum { NARROW_QUERIES = 6 };

void avx2_widen_cells(const struct cache_view *view, const uint32_t *cells, size_t n, float *tile)
{
    size_t size = view->head_size;
    for (size_t c = 0; c < n; c++, tile += size) {
        const char *row = view->data + cells[c] * view->cell_stride;
        if (view->format.id != FORMAT_F16) {
            avx2_to_float(&view->format, row, tile, size);
            continue;
        }
        size_t i = 0;
        for (; i + 4 * LANES <= size; i += 4 * LANES)
            FOR_UNROLLED (size_t j = 0; j < 4 * LANES; j += LANES)
                _mm256_store_ps(tile + i + j, load_floats(FORMAT_F16, row, i + j));
        for (; i < size; i += LANES) _mm256_store_ps(tile + i, load_floats(FORMAT_F16, row, i));
    }
}

static void attend(const struct sweep *sweep, void *scratch)
{
    if (sweep->n_queries <= NARROW_QUERIES && !sweep->seen_by)
        avx2_attend_narrow(sweep, scratch);
    else
        avx2_attend_wide(sweep, scratch);
}

void avx2_fill_attention(struct kernels *kernels)
{
    kernels->attend = attend;
}
