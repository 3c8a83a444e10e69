/* What attention for many queries works on. */
#ifndef BOUGH_KERNELS_SIMD_ATTENTION_WIDE_H
#define BOUGH_KERNELS_SIMD_ATTENTION_WIDE_H

#include "kernels/simd/attention.h"

enum { MAX_VECTORS = 3, BAND_QUERIES = MAX_VECTORS * LANES };

_Static_assert(QUERY_PADDING % BAND_QUERIES == 0, "the scratch must hold whole bands");

/* Up to MAX_VECTORS vectors of queries. Each array has that many vectors for each of its rows. */
struct band {
    const struct query *queries;
    size_t n_queries, n_vectors;
    vec *keyed; /* [key size]: the queries, scaled */
    vec *sums;  /* [value size] */
    vec *top, *total;
    ivec *words;                      /* [key size / 2]: `keyed` as pairs of words, */
    vec *word_step;                   /* and what a word of 1 stands for */
    uint32_t *token_low, *token_high; /* the two halves of each query's bit */
};

struct tile {
    size_t first, n_cells;
    float *keys, *values;       /* [CELL_TILE][size] */
    vec *scores;                /* [CELL_TILE][vectors] */
    float key_step, value_step; /* not 0 once those are words: what a word of 1 stands for */
    struct fetcher next_keys, next_values, later_keys, later_values;
};

/* Rows that are summed together: as many as the registers hold, and a divisor of HEAD_MULTIPLE. */
INLINE size_t rows_together(size_t n_vectors)
{
    return HEAD_MULTIPLE * n_vectors <= SUMS_IN_REGISTERS ? HEAD_MULTIPLE : HEAD_MULTIPLE / 2;
}

/* Call once for each such group. Arithmetic leaves the memory idle, so this also fetches cells for
 * the sweeps to come, which have little else to do than wait for them. */
INLINE void fetch_ahead(struct tile *tile, struct fetcher *next, size_t n_rows)
{
    FOR_UNROLLED (size_t i = 0; i < n_rows; i++) fetch_row(next);
    FOR_UNROLLED (size_t i = 0; i < n_rows / 4; i++) {
        fetch_row(&tile->later_keys);
        fetch_row(&tile->later_values);
    }
}

/* ---- In attention_words.c, for the tiers with MULTIPLIES_WORDS ---- */

/* Fills the band's words, and returns the length of its longest query. */
float TIER(round_queries)(const struct sweep *sweep, const struct band *band);
/* Turns the tile's keys and its values into words, each unless that would lose too much. */
void TIER(round_tile)(const struct sweep *sweep, float longest_query, struct tile *tile);

/* As their namesakes in floats. `totals` are the sums of this tile's weights. */
void TIER(score_words)(const struct sweep *sweep, const struct band *band, struct tile *tile);
void TIER(add_value_words)(const struct sweep *sweep, const struct band *band, struct tile *tile,
                           const vec *kept, const vec *totals);

#endif
