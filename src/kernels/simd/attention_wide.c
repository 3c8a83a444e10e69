/* Attention for many queries, as two matrix products for each tile of cells. */
#include "kernels/simd/attention_wide.h"

static struct band band_at(const struct sweep *sweep, vec *memory, size_t first_query)
{
    size_t n_rows = sweep->keys.head_size * 3 / 2 + sweep->values.head_size + 5;
    struct band band = {sweep->queries + first_query,
                        MIN(BAND_QUERIES, sweep->n_queries - first_query), .n_vectors = 0};
    size_t n = band.n_vectors = DIV_UP(band.n_queries, LANES);
    band.keyed = memory + first_query / LANES * n_rows;
    band.sums = band.keyed + sweep->keys.head_size * n;
    band.top = band.sums + sweep->values.head_size * n;
    band.total = band.top + n;
    band.word_step = band.total + n;
    band.words = (ivec *)band.word_step + n;
    band.token_low = (uint32_t *)(band.words + sweep->keys.head_size / 2 * n);
    band.token_high = band.token_low + n * LANES;
    return band;
}

/* The queries of vector `v`. Spare lanes repeat the last, and are never stored. */
static void band_lanes(const struct band *band, size_t v, const struct query *lanes[LANES])
{
    for (size_t i = 0; i < LANES; i++)
        lanes[i] = &band->queries[MIN(v * LANES + i, band->n_queries - 1)];
}

static void load_band(const struct sweep *sweep, const struct band *band)
{
    size_t n = band->n_vectors;
    vec scale = splat(sweep->scale * (float)M_LOG2E), block[LANES];
    for (size_t v = 0; v < n; v++) {
        const struct query *lanes[LANES];
        band_lanes(band, v, lanes);
        for (size_t d = 0; d < sweep->keys.head_size; d += LANES) {
            size_t n_lanes = head_lanes(sweep->keys.head_size, d);
            FOR_UNROLLED (size_t i = 0; i < LANES; i++)
                block[i] = load_some(lanes[i]->vector + d, n_lanes) * scale;
            transpose(block);
            FOR_UNROLLED (size_t i = 0; i < LANES; i++)
                if (i < n_lanes) band->keyed[(d + i) * n + v] = block[i];
        }
        for (size_t d = 0; d < sweep->values.head_size; d += LANES) {
            size_t n_lanes = head_lanes(sweep->values.head_size, d);
            FOR_UNROLLED (size_t i = 0; i < LANES; i++)
                block[i] = load_some(lanes[i]->partial->sum + d, n_lanes);
            transpose(block);
            FOR_UNROLLED (size_t i = 0; i < LANES; i++)
                if (i < n_lanes) band->sums[(d + i) * n + v] = block[i];
        }
        for (size_t i = 0; i < LANES; i++) {
            band->top[v][i] = lanes[i]->partial->top;
            band->total[v][i] = lanes[i]->partial->total;
            band->token_low[v * LANES + i] = (uint32_t)lanes[i]->token;
            band->token_high[v * LANES + i] = (uint32_t)(lanes[i]->token >> 32);
        }
    }
}

static void store_band(const struct sweep *sweep, const struct band *band)
{
    size_t n = band->n_vectors;
    for (size_t v = 0; v < n; v++) {
        const struct query *lanes[LANES];
        band_lanes(band, v, lanes);
        for (size_t d = 0; d < sweep->values.head_size; d += LANES) {
            size_t n_lanes = head_lanes(sweep->values.head_size, d);
            vec block[LANES];
            FOR_UNROLLED (size_t i = 0; i < LANES; i++)
                block[i] = i < n_lanes ? band->sums[(d + i) * n + v] : splat(0);
            transpose(block);
            FOR_UNROLLED (size_t i = 0; i < LANES; i++)
                store_some(lanes[i]->partial->sum + d, block[i], n_lanes);
        }
        for (size_t i = 0; i < LANES; i++) {
            lanes[i]->partial->top = band->top[v][i];
            lanes[i]->partial->total = band->total[v][i];
        }
    }
}

INLINE void score_tile(size_t n_vectors, const struct sweep *sweep, const struct band *band,
                       struct tile *tile)
{
    const size_t n_rows = rows_together(n_vectors), size = sweep->keys.head_size;
    for (size_t c = 0; c < tile->n_cells; c += n_rows) {
        fetch_ahead(tile, &tile->next_keys, n_rows);
        vec sums[SUMS_IN_REGISTERS];
        FOR_UNROLLED (size_t i = 0; i < n_rows * n_vectors; i++) sums[i] = splat(0);
        outer_products(sums, n_rows, n_vectors, tile->keys + c * size, size, 1, band->keyed, size);
        FOR_UNROLLED (size_t i = 0; i < n_rows * n_vectors; i++)
            tile->scores[c * n_vectors + i] = sums[i];
    }
}

static void cap_and_mask(const struct sweep *sweep, const struct band *band,
                         const struct tile *tile)
{
    size_t n = band->n_vectors;
    if (sweep->softcap != 0)
        for (size_t i = 0; i < tile->n_cells * n; i++)
            tile->scores[i] = soft_cap(tile->scores[i], sweep->softcap * (float)M_LOG2E);
    if (!sweep->seen_by) return;
    for (size_t c = 0; c < tile->n_cells; c++) {
        const uint64_t *seen_by = &sweep->seen_by[sweep->cells[tile->first + c]];
        for (size_t v = 0; v < n; v++) {
            vec *score = &tile->scores[c * n + v];
            *score = keep_meeting(*score, seen_by, band->token_low + v * LANES,
                                  band->token_high + v * LANES, -INFINITY);
        }
    }
}

/* Turns the scores into weights, whose sums are `totals`. `kept` is what the band's earlier sums
 * are to be multiplied by. */
INLINE void weigh_tile(size_t n_vectors, const struct band *band, const struct tile *tile,
                       vec kept[MAX_VECTORS], vec totals[MAX_VECTORS])
{
    vec top[MAX_VECTORS], total[MAX_VECTORS], *scores = tile->scores;
    size_t n_scores = tile->n_cells * n_vectors;
    FOR_UNROLLED (size_t v = 0; v < n_vectors; v++) top[v] = band->top[v];
    for (size_t i = 0; i < n_scores; i += n_vectors)
        FOR_UNROLLED (size_t v = 0; v < n_vectors; v++) top[v] = maximum(top[v], scores[i + v]);

    FOR_UNROLLED (size_t v = 0; v < n_vectors; v++) {
        kept[v] = softmax_weight(band->top[v] - top[v]);
        total[v] = splat(0);
        band->top[v] = top[v];
    }
    for (size_t i = 0; i < n_scores; i += n_vectors) {
        FOR_UNROLLED (size_t v = 0; v < n_vectors; v++) {
            vec weight = softmax_weight(scores[i + v] - top[v]);
            scores[i + v] = weight;
            total[v] += weight;
        }
    }
    FOR_UNROLLED (size_t v = 0; v < n_vectors; v++) {
        totals[v] = total[v];
        band->total[v] = multiply_add(band->total[v], kept[v], total[v]);
    }
}

INLINE void add_values(size_t n_vectors, const struct sweep *sweep, const struct band *band,
                       struct tile *tile, const vec kept[MAX_VECTORS])
{
    const size_t n_rows = rows_together(n_vectors), size = sweep->values.head_size;
    for (size_t d = 0; d < size; d += n_rows) {
        fetch_ahead(tile, &tile->next_values, n_rows);
        vec sums[SUMS_IN_REGISTERS], *stored = band->sums + d * n_vectors;
        FOR_UNROLLED (size_t i = 0; i < n_rows * n_vectors; i++)
            sums[i] = stored[i] * kept[i % n_vectors];
        outer_products(sums, n_rows, n_vectors, tile->values + d, 1, size, tile->scores,
                       tile->n_cells);
        FOR_UNROLLED (size_t i = 0; i < n_rows * n_vectors; i++) stored[i] = sums[i];
    }
}

INLINE void attend_tile(size_t n_vectors, const struct sweep *sweep, const struct band *band,
                        struct tile *tile)
{
    vec kept[MAX_VECTORS], totals[MAX_VECTORS];
    if (MULTIPLIES_WORDS && tile->key_step != 0)
        TIER(score_words)(sweep, band, tile);
    else
        score_tile(n_vectors, sweep, band, tile);
    cap_and_mask(sweep, band, tile);
    weigh_tile(n_vectors, band, tile, kept, totals);
    if (MULTIPLIES_WORDS && tile->value_step != 0)
        TIER(add_value_words)(sweep, band, tile, kept, totals);
    else
        add_values(n_vectors, sweep, band, tile, kept);
}

void TIER(attend_wide)(const struct sweep *sweep, void *scratch)
{
    size_t key_size = sweep->keys.head_size;
    struct tile tile = {.scores = scratch};
    tile.keys = (float *)(tile.scores + CELL_TILE * MAX_VECTORS);
    tile.values = tile.keys + CELL_TILE * key_size;
    vec *bands = (vec *)(tile.values + CELL_TILE * sweep->values.head_size);

    tile.later_keys = fetcher_over(&sweep->keys, sweep->later_cells, sweep->n_later_cells);
    tile.later_values = fetcher_over(&sweep->values, sweep->later_cells, sweep->n_later_cells);
    bool in_words = sweep->n_queries >= WORD_QUERIES && sweep->n_cells >= CELL_TILE &&
                    key_size % WORD_MULTIPLE == 0 && sweep->values.head_size % WORD_MULTIPLE == 0;
    float longest_query = 0;

    fetch_first_tile(sweep);
    for (size_t q = 0; q < sweep->n_queries; q += BAND_QUERIES) {
        struct band band = band_at(sweep, bands, q);
        load_band(sweep, &band);
        if (!MULTIPLIES_WORDS || !in_words) continue;
        float length = TIER(round_queries)(sweep, &band);
        longest_query = MAX(longest_query, length);
    }
    for (; tile.first < sweep->n_cells; tile.first += CELL_TILE) {
        size_t n = tile.n_cells = MIN(CELL_TILE, sweep->n_cells - tile.first);
        tile.next_keys = fetcher_of(sweep, &sweep->keys, tile.first + CELL_TILE);
        tile.next_values = fetcher_of(sweep, &sweep->values, tile.first + CELL_TILE);
        TIER(widen_cells)(&sweep->keys, sweep->cells + tile.first, n, tile.keys);
        TIER(widen_cells)(&sweep->values, sweep->cells + tile.first, n, tile.values);
        /* Scores are made for whole groups of rows, and the spare ones ignored. */
        memset(tile.keys + n * key_size, 0,
               (ROUND_UP(n, HEAD_MULTIPLE) - n) * key_size * sizeof(float));
        if (MULTIPLIES_WORDS && in_words) TIER(round_tile)(sweep, longest_query, &tile);

        for (size_t q = 0; q < sweep->n_queries; q += BAND_QUERIES) {
            struct band band = band_at(sweep, bands, q);
            switch (band.n_vectors) {
            case 1: attend_tile(1, sweep, &band, &tile); break;
            case 2: attend_tile(2, sweep, &band, &tile); break;
            default: attend_tile(3, sweep, &band, &tile);
            }
        }
    }
    for (size_t q = 0; q < sweep->n_queries; q += BAND_QUERIES) {
        struct band band = band_at(sweep, bands, q);
        store_band(sweep, &band);
    }
}
