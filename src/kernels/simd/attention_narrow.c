/* Attention for a few queries. F16 rows are read where they lie; others are widened first. */
#include "kernels/simd/attention.h"

enum { MAX_QUERIES = 3, CELLS_TOGETHER = 4, VECTORS_TOGETHER = MAX(4, 32 / LANES) };

struct tile {
    size_t first, n_cells;
    /* Filled up to whole groups of CELLS_TOGETHER, by repeating the last. */
    const void *keys[CELL_TILE], *values[CELL_TILE];
    struct fetcher next_keys, next_values;
    _Alignas(vec) float scores[MAX_QUERIES][CELL_TILE];
};

INLINE void find_rows(enum format format, const struct cache_view *view, const uint32_t *cells,
                      size_t n, float *widened, const void **rows)
{
    if (format == FORMAT_F32) TIER(widen_cells)(view, cells, n, widened);
    for (size_t c = 0; c < n; c++) {
        if (format == FORMAT_F32)
            rows[c] = widened + c * view->head_size;
        else
            rows[c] = view->data + cells[c] * view->cell_stride;
    }
    for (size_t c = n; c % CELLS_TOGETHER; c++) rows[c] = rows[n - 1];
}

INLINE void score_tile(enum format format, size_t n_queries, const struct sweep *sweep,
                       const struct query *queries, struct tile *tile)
{
    for (size_t c = 0; c < tile->n_cells; c += CELLS_TOGETHER) {
        FOR_UNROLLED (size_t i = 0; i < CELLS_TOGETHER; i++) fetch_row(&tile->next_keys);
        vec sums[MAX_QUERIES][CELLS_TOGETHER] = {0};
        for (size_t d = 0; d < sweep->keys.head_size; d += LANES) {
            size_t n_lanes = head_lanes(sweep->keys.head_size, d);
            vec x[MAX_QUERIES];
            FOR_UNROLLED (size_t q = 0; q < n_queries; q++)
                x[q] = load_some(queries[q].vector + d, n_lanes);
            FOR_UNROLLED (size_t i = 0; i < CELLS_TOGETHER; i++) {
                vec key = load_floats(format, tile->keys[c + i], d, n_lanes);
                FOR_UNROLLED (size_t q = 0; q < n_queries; q++)
                    sums[q][i] = multiply_add(key, x[q], sums[q][i]);
            }
        }
        FOR_UNROLLED (size_t q = 0; q < n_queries; q++) store_4_sums(tile->scores[q] + c, sums[q]);
    }
}

/* Turns one query's scores into weights. Returns what its earlier sum is to be multiplied by. */
static float weigh(const struct sweep *sweep, struct partial *partial, float *scores,
                   size_t n_cells)
{
    vec *vectors = (vec *)scores, top = splat(partial->top), total = splat(0);
    size_t n_vectors = DIV_UP(n_cells, LANES);
    for (size_t v = 0; v < n_vectors; v++) {
        vec x = vectors[v] * splat(sweep->scale * (float)M_LOG2E);
        if (sweep->softcap != 0) x = soft_cap(x, sweep->softcap * (float)M_LOG2E);
        vectors[v] = keep_first(x, n_cells - v * LANES, -INFINITY);
        top = maximum(top, vectors[v]);
    }
    top = splat(max_lanes(top));
    for (size_t v = 0; v < n_vectors; v++) {
        vectors[v] = softmax_weight(vectors[v] - top);
        total += vectors[v];
    }
    float kept = softmax_weight(splat(partial->top) - top)[0];
    partial->top = top[0];
    partial->total = partial->total * kept + sum_lanes(total);
    return kept;
}

/* `n_vectors` of each query's sum, of `n_lanes` each, from value `d` on. */
INLINE void add_values(enum format format, size_t n_queries, size_t n_vectors, size_t n_lanes,
                       const struct query *queries, struct tile *tile, const float *kept, size_t d)
{
    vec sums[MAX_QUERIES][VECTORS_TOGETHER];
    FOR_UNROLLED (size_t q = 0; q < n_queries; q++)
        FOR_UNROLLED (size_t v = 0; v < n_vectors; v++)
            sums[q][v] =
                load_some(queries[q].partial->sum + d + v * LANES, n_lanes) * splat(kept[q]);
    for (size_t c = 0; c < tile->n_cells; c++) {
        fetch_row(&tile->next_values);
        vec weights[MAX_QUERIES];
        FOR_UNROLLED (size_t q = 0; q < n_queries; q++) weights[q] = splat(tile->scores[q][c]);
        FOR_UNROLLED (size_t v = 0; v < n_vectors; v++) {
            vec value = load_floats(format, tile->values[c], d + v * LANES, n_lanes);
            FOR_UNROLLED (size_t q = 0; q < n_queries; q++)
                sums[q][v] = multiply_add(value, weights[q], sums[q][v]);
        }
    }
    FOR_UNROLLED (size_t q = 0; q < n_queries; q++)
        FOR_UNROLLED (size_t v = 0; v < n_vectors; v++)
            store_some(queries[q].partial->sum + d + v * LANES, sums[q][v], n_lanes);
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
        add_values(format, n_queries, VECTORS_TOGETHER, LANES, queries, tile, kept, d);
    for (; d < size; d += LANES)
        add_values(format, n_queries, 1, head_lanes(size, d), queries, tile, kept, d);
}

INLINE void attend(enum format format, const struct sweep *sweep, float *widened)
{
    struct tile tile;
    memset(tile.scores, 0, sizeof tile.scores); /* spare lanes are read, and then dropped */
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

void TIER(attend_narrow)(const struct sweep *sweep, void *scratch)
{
    if (sweep->keys.format.id == FORMAT_F16 && sweep->values.format.id == FORMAT_F16)
        attend(FORMAT_F16, sweep, scratch);
    else
        attend(FORMAT_F32, sweep, scratch);
}
