/* Attention for a few queries. F16 rows are read where they lie; others are widened first. */
#include "kernels/avx2/attention.h"

enum { MAX_QUERIES = 3, CELLS_TOGETHER = 4, VECTORS_TOGETHER = 4 };

struct tile {
    size_t first, n_cells;
    /* Filled up to a whole vector of cells, by repeating the last. */
    const void *keys[CELL_TILE], *values[CELL_TILE];
    struct fetcher next_keys, next_values;
    _Alignas(32) float scores[MAX_QUERIES][CELL_TILE];
};

INLINE void find_rows(enum format format, const struct cache_view *view, const uint32_t *cells,
                      size_t n, float *widened, const void **rows)
{
    if (format == FORMAT_F32) avx2_widen_cells(view, cells, n, widened);
    for (size_t c = 0; c < n; c++) {
        if (format == FORMAT_F32)
            rows[c] = widened + c * view->head_size;
        else
            rows[c] = view->data + cells[c] * view->cell_stride;
    }
    for (size_t c = n; c % LANES; c++) rows[c] = rows[n - 1];
}

INLINE void score_tile(enum format format, size_t n_queries, const struct sweep *sweep,
                       const struct query *queries, struct tile *tile)
{
    __m128 scale = _mm_set1_ps(sweep->scale * (float)M_LOG2E);
    for (size_t c = 0; c < ROUND_UP(tile->n_cells, LANES); c += CELLS_TOGETHER) {
        FOR_UNROLLED (size_t i = 0; i < CELLS_TOGETHER; i++) fetch_row(&tile->next_keys);
        __m256 sums[MAX_QUERIES][CELLS_TOGETHER] = {0};
        for (size_t d = 0; d < sweep->keys.head_size; d += LANES) {
            __m256 x[MAX_QUERIES];
            FOR_UNROLLED (size_t q = 0; q < n_queries; q++)
                x[q] = _mm256_loadu_ps(queries[q].vector + d);
            FOR_UNROLLED (size_t i = 0; i < CELLS_TOGETHER; i++) {
                __m256 key = load_floats(format, tile->keys[c + i], d);
                FOR_UNROLLED (size_t q = 0; q < n_queries; q++)
                    sums[q][i] = _mm256_fmadd_ps(key, x[q], sums[q][i]);
            }
        }
        FOR_UNROLLED (size_t q = 0; q < n_queries; q++)
            _mm_store_ps(tile->scores[q] + c,
                         sum_lanes_4(sums[q][0], sums[q][1], sums[q][2], sums[q][3]) * scale);
    }
}

/* Turns one query's scores into weights. Returns what its earlier sum is to be multiplied by. */
static float weigh(const struct sweep *sweep, struct partial *partial, float *scores,
                   size_t n_cells)
{
    __m256 *vectors = (__m256 *)scores, top = splat(partial->top), total = splat(0);
    size_t n_vectors = DIV_UP(n_cells, LANES);
    for (size_t v = 0; v < n_vectors; v++) {
        if (sweep->softcap != 0) vectors[v] = soft_cap(vectors[v], sweep->softcap * (float)M_LOG2E);
        top = _mm256_max_ps(top, vectors[v]);
    }
    top = splat(max_lanes(top));
    for (size_t v = 0; v < n_vectors; v++) {
        vectors[v] = softmax_weight(vectors[v] - top);
        total += _mm256_and_ps(vectors[v], (__m256)first_lanes(n_cells - v * LANES));
    }
    float kept = softmax_weight(splat(partial->top) - top)[0];
    partial->top = top[0];
    partial->total = partial->total * kept + sum_lanes(total);
    return kept;
}

/* Values d to d + 8 * n_vectors - 1 of each query's sum. */
INLINE void add_values(enum format format, size_t n_queries, size_t n_vectors,
                       const struct query *queries, struct tile *tile, const float *kept, size_t d)
{
    __m256 sums[MAX_QUERIES][VECTORS_TOGETHER];
    FOR_UNROLLED (size_t q = 0; q < n_queries; q++)
        FOR_UNROLLED (size_t v = 0; v < n_vectors; v++)
            sums[q][v] = _mm256_loadu_ps(queries[q].partial->sum + d + v * LANES) * splat(kept[q]);
    for (size_t c = 0; c < tile->n_cells; c++) {
        fetch_row(&tile->next_values);
        __m256 weights[MAX_QUERIES];
        FOR_UNROLLED (size_t q = 0; q < n_queries; q++) weights[q] = splat(tile->scores[q][c]);
        FOR_UNROLLED (size_t v = 0; v < n_vectors; v++) {
            __m256 value = load_floats(format, tile->values[c], d + v * LANES);
            FOR_UNROLLED (size_t q = 0; q < n_queries; q++)
                sums[q][v] = _mm256_fmadd_ps(value, weights[q], sums[q][v]);
        }
    }
    FOR_UNROLLED (size_t q = 0; q < n_queries; q++)
        FOR_UNROLLED (size_t v = 0; v < n_vectors; v++)
            _mm256_storeu_ps(queries[q].partial->sum + d + v * LANES, sums[q][v]);
}

INLINE void attend_tile(enum format format, size_t n_queries, const struct sweep *sweep,
                        const struct query *queries, struct tile *tile)
{
    score_tile(format, n_queries, sweep, queries, tile);
    float kept[MAX_QUERIES];
    FOR_UNROLLED (size_t q = 0; q < n_queries; q++)
        kept[q] = weigh(sweep, queries[q].partial, tile->scores[q], tile->n_cells);

    size_t size = sweep->values.head_size, d = 0;
    for (; d + VECTORS_TOGETHER * LANES <= size; d += VECTORS_TOGETHER * LANES)
        add_values(format, n_queries, VECTORS_TOGETHER, queries, tile, kept, d);
    for (; d < size; d += LANES) add_values(format, n_queries, 1, queries, tile, kept, d);
}

INLINE void attend(enum format format, const struct sweep *sweep, float *widened)
{
    struct tile tile;
    fetch_first_tile(sweep);
    for (tile.first = 0; tile.first < sweep->n_cells; tile.first += CELL_TILE) {
        const uint32_t *cells = sweep->cells + tile.first;
        tile.n_cells = MIN(CELL_TILE, sweep->n_cells - tile.first);
        tile.next_keys = fetcher_of(sweep, &sweep->keys, tile.first + CELL_TILE);
        tile.next_values = fetcher_of(sweep, &sweep->values, tile.first + CELL_TILE);
        find_rows(format, &sweep->keys, cells, tile.n_cells, widened, tile.keys);
        find_rows(format, &sweep->values, cells, tile.n_cells,
                  widened + CELL_TILE * sweep->keys.head_size, tile.values);

        for (size_t q = 0, n; q < sweep->n_queries; q += n) {
            size_t left = sweep->n_queries - q;
            n = left == 4 ? 2 : MIN(left, MAX_QUERIES);
            switch (n) {
            case 1: attend_tile(format, 1, sweep, sweep->queries + q, &tile); break;
            case 2: attend_tile(format, 2, sweep, sweep->queries + q, &tile); break;
            default: attend_tile(format, 3, sweep, sweep->queries + q, &tile);
            }
        }
    }
}

void avx2_attend_narrow(const struct sweep *sweep, void *scratch)
{
    if (sweep->keys.format.id == FORMAT_F16 && sweep->values.format.id == FORMAT_F16)
        attend(FORMAT_F16, sweep, scratch);
    else
        attend(FORMAT_F32, sweep, scratch);
}
