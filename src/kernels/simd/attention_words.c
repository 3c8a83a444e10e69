/* Attention's two products in 16-bit integers, which some tiers multiply twice as fast as floats.
 *
 * Queries, keys and values are scaled to a length of at most FULL, and a tile's weights to that
 * sum. Then no sum of products overflows, and rounding moves a score by about |query| |key| /
 * 80,000, which is what keeping the keys in F16 does already. */
#include "kernels/simd/attention_wide.h"

#define FULL 32700.0F /* leaves room for rounding */

/* Beyond this |query| |key|, in base 2, the scores stay floats: there a weight would move by 0.2%.
 */
#define LARGEST_PRODUCT 256.0F

/* Keeps the steps and their inverses finite. */
#define SHORTEST 0x1p-40F

INLINE ivec round_pair(vec first, vec second, vec scale)
{
    return join_words(multiply_add(first, scale, splat(ROUNDER)),
                      multiply_add(second, scale, splat(ROUNDER)));
}

/* In a query and a key, value d is paired with d + LANES. */
float TIER(round_queries)(const struct sweep *sweep, const struct band *band)
{
    size_t n = band->n_vectors, size = sweep->keys.head_size;
    vec longest = splat(0);
    for (size_t v = 0; v < n; v++) {
        const vec *x = band->keyed + v;
        vec squares = splat(SHORTEST * SHORTEST);
        for (size_t d = 0; d < size; d++) squares = multiply_add(x[d * n], x[d * n], squares);
        vec length = square_root(squares), scale = splat(FULL) / length;
        longest = maximum(length, longest);
        band->word_step[v] = length * splat(1 / FULL); /* NaN, if the query has one */
        for (size_t pair = 0; pair < size / 2; pair++) {
            size_t d = pair + pair / LANES * LANES;
            band->words[pair * n + v] = round_pair(x[d * n], x[(d + LANES) * n], scale);
        }
    }
    return max_lanes(longest);
}

/* A little more than the longest row's length, found without summing each row's lanes. It is NaN or
 * infinite if a value is. */
static float bound_lengths(const vec *rows, size_t n_rows, size_t n_vectors)
{
    vec most = splat(SHORTEST * SHORTEST), all = splat(0);
    for (size_t r = 0; r < n_rows; r++) {
        vec squares = splat(0);
        for (size_t v = 0; v < n_vectors; v += 2, rows += 2)
            squares = multiply_add(rows[0], rows[0], multiply_add(rows[1], rows[1], squares));
        most = maximum(squares, most);
        all += squares;
    }
    return sqrtf(sum_lanes(multiply_add(all, splat(0), most)));
}

/* The words take the first half of the floats' memory. A value is paired with the next cell's. */
void TIER(round_tile)(const struct sweep *sweep, float longest_query, struct tile *tile)
{
    size_t n = sweep->keys.head_size / LANES;
    vec *keys = (vec *)tile->keys, *values = (vec *)tile->values;
    float length = bound_lengths(keys, tile->n_cells, n);
    tile->key_step = length * longest_query <= LARGEST_PRODUCT ? length / FULL : 0;
    if (tile->key_step != 0) {
        vec scale = splat(FULL / length);
        FOR_UNROLLED_BY_4 (size_t i = 0; i < tile->n_cells * n / 2; i++)
            keys[i] = (vec)round_pair(keys[2 * i], keys[2 * i + 1], scale);
        /* The spare rows of the last group are multiplied too, and floats would overflow there. */
        size_t n_spare = ROUND_UP(tile->n_cells, HEAD_MULTIPLE) - tile->n_cells;
        memset(keys + tile->n_cells * n / 2, 0, n_spare * n / 2 * sizeof *keys);
    }

    n = sweep->values.head_size / LANES;
    length = bound_lengths(values, tile->n_cells, n);
    tile->value_step = isfinite(length) ? length / FULL : 0;
    if (tile->value_step == 0) return;
    vec scale = splat(FULL / length);
    for (size_t c = 0; c < tile->n_cells; c += 2) {
        const vec *first = values + c * n, *second = c + 1 < tile->n_cells ? first + n : first;
        for (size_t v = 0; v < n; v++)
            values[c / 2 * n + v] = (vec)round_pair(first[v], second[v], scale);
    }
}

/* As outer_products(), into new sums. `pairs` are read as floats only for their size. */
INLINE void word_products(ivec *sums, size_t n_rows, size_t n_vectors, const float *pairs,
                          size_t row_stride, size_t k_stride, const vec *vectors, size_t n)
{
    FOR_UNROLLED (size_t i = 0; i < n_rows * n_vectors; i++) sums[i] = (ivec){0};
    FOR_UNROLLED_BY_4 (size_t k = 0; k < n; k++) {
        ivec x[MAX_VECTORS];
        FOR_UNROLLED (size_t v = 0; v < n_vectors; v++) {
            x[v] = (ivec)vectors[k * n_vectors + v];
            /* With 16 registers, one is needed for the products. */
            if (REGISTERS > 16 || v < 2) PIN(x[v]);
        }
        FOR_UNROLLED (size_t r = 0; r < n_rows; r++) {
            ivec pair = splat_pair(pairs + r * row_stride + k * k_stride);
            FOR_UNROLLED (size_t v = 0; v < n_vectors; v++) {
                sums[r * n_vectors + v] = add_word_products(sums[r * n_vectors + v], pair, x[v]);
                PIN(sums[r * n_vectors + v]);
            }
        }
    }
}

INLINE void score(size_t n_vectors, const struct sweep *sweep, const struct band *band,
                  struct tile *tile)
{
    const size_t n_rows = rows_together(n_vectors), n_pairs = sweep->keys.head_size / 2;
    for (size_t c = 0; c < tile->n_cells; c += n_rows) {
        fetch_ahead(tile, &tile->next_keys, n_rows);
        ivec sums[SUMS_IN_REGISTERS];
        word_products(sums, n_rows, n_vectors, tile->keys + c * n_pairs, n_pairs, 1,
                      (const vec *)band->words, n_pairs);
        vec *scores = tile->scores + c * n_vectors;
        FOR_UNROLLED (size_t v = 0; v < n_vectors; v++) {
            vec step = band->word_step[v] * splat(tile->key_step);
            FOR_UNROLLED (size_t r = 0; r < n_rows; r++)
                scores[r * n_vectors + v] = to_floats(sums[r * n_vectors + v]) * step;
        }
    }
}

void TIER(score_words)(const struct sweep *sweep, const struct band *band, struct tile *tile)
{
    WITH_COUNT(score, band->n_vectors, 1, MAX_VECTORS, sweep, band, tile);
}

INLINE void add_values(size_t n_vectors, const struct sweep *sweep, const struct band *band,
                       struct tile *tile, const vec *kept, const vec *totals)
{
    const size_t n_rows = rows_together(n_vectors), size = sweep->values.head_size;
    size_t n_cells = tile->n_cells;
    vec *weights = tile->scores, scales[MAX_VECTORS], steps[MAX_VECTORS];
    FOR_UNROLLED (size_t v = 0; v < n_vectors; v++) {
        scales[v] = splat(FULL) / maximum(totals[v], splat(0x1p-80F));
        steps[v] = totals[v] * splat(tile->value_step / FULL);
        if (n_cells % 2) weights[n_cells * n_vectors + v] = splat(0);
    }
    for (size_t c = 0; c < n_cells; c += 2)
        FOR_UNROLLED (size_t v = 0; v < n_vectors; v++)
            weights[c / 2 * n_vectors + v] = (vec)round_pair(
                weights[c * n_vectors + v], weights[(c + 1) * n_vectors + v], scales[v]);

    for (size_t d = 0; d < size; d += n_rows) {
        fetch_ahead(tile, &tile->next_values, n_rows);
        ivec sums[SUMS_IN_REGISTERS];
        word_products(sums, n_rows, n_vectors, tile->values + d, 1, size, weights,
                      DIV_UP(n_cells, 2));
        vec *stored = band->sums + d * n_vectors;
        FOR_UNROLLED (size_t i = 0; i < n_rows * n_vectors; i++)
            stored[i] = multiply_add(to_floats(sums[i]), steps[i % n_vectors],
                                     stored[i] * kept[i % n_vectors]);
    }
}

void TIER(add_value_words)(const struct sweep *sweep, const struct band *band, struct tile *tile,
                           const vec *kept, const vec *totals)
{
    WITH_COUNT(add_values, band->n_vectors, 1, MAX_VECTORS, sweep, band, tile, kept, totals);
}
