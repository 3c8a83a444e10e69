/* How the SIMD matmul's parts fit together.
 *
 * A narrow panel (up to NARROW_COLUMNS) is bound by memory. Its columns lie one after another, and
 * each row of weights is decoded in registers and multiplied along its length.
 *
 * A wide panel is bound by arithmetic. Its columns lie across the lanes of as few vectors as hold
 * them, and weights are broadcast to them from a tile that is decoded once for all panels. No lanes
 * are ever summed, and scales are applied once for a whole vector of columns. */
#ifndef BOUGH_KERNELS_SIMD_MATMUL_H
#define BOUGH_KERNELS_SIMD_MATMUL_H

#include "kernels/matmul.h"
#include "kernels/simd/vector.h"

enum {
    NARROW_COLUMNS = 4,
    FEWEST_VECTORS = NARROW_COLUMNS / LANES + 1, /* of a wide panel */
    PANEL_VECTORS = PANEL_COLUMNS / LANES
};

/* Integer inputs come with two floats for each block: its scale, and a correction for the weights'
 * offset, -offset * (the sum of the inputs). Where weights have minimums the offset is 1.
 *
 * A wide panel holds, for each block, its bytes in runs of four to a lane, then the scales, then
 * the corrections; each of these is as many vectors as the columns need.
 * A narrow panel holds, for each column, this: */
struct narrow_column {
    int8_t *values;
    float *scales, *corrections;
};

INLINE float minus_offset(enum format format)
{
    return integer_format(format).has_minimums ? -1
                                               : -(float)(1 << (integer_format(format).bits - 1));
}

INLINE size_t integer_column_bytes(enum format format, size_t length)
{
    return length + length / integer_format(format).input_block * 2 * sizeof(float);
}

INLINE struct narrow_column narrow_column(enum format format, size_t length, const void *panel,
                                          size_t column)
{
    char *start = (char *)panel + column * ROUND_UP(integer_column_bytes(format, length), 64);
    float *scales = (float *)(start + length);
    return (struct narrow_column){(int8_t *)start, scales,
                                  scales + length / integer_format(format).input_block};
}

/* A float panel holds whole vectors for each column if narrow, and for each value if wide. */
INLINE size_t float_column_length(size_t length)
{
    return ROUND_UP(length, LANES);
}

/* The columns in vector `v` of a wide panel. Spare lanes repeat the last. */
INLINE void columns_of_vector(const float *const *columns, size_t n_columns, size_t v,
                              const float *lanes[LANES])
{
    for (size_t c = 0; c < LANES; c++) lanes[c] = columns[MIN(v * LANES + c, n_columns - 1)];
}

/* The sums of a strip and one wide panel: [STRIP_ROWS][as many vectors as its columns need]. */
typedef vec strip_sums[STRIP_ROWS * PANEL_VECTORS];

/* Transposes them into columns `first_column` on of the output, or adds them to it. */
void TIER(store_sums)(const struct strip *strip, const strip_sums sums, size_t first_column,
                      size_t n_columns, bool add);

/* Where they go is scattered over as many lines as there are columns: fetch those early. */
INLINE void prefetch_output(const struct strip *strip, size_t first_column, size_t n_columns)
{
    for (size_t c = first_column; c < first_column + n_columns; c++) {
        prefetch(strip->out[c], strip->first_row * sizeof(float));
        prefetch(strip->out[c], (strip->first_row + STRIP_ROWS - 1) * sizeof(float));
    }
}

/* As the table's `pack`, for one kind of format. The integer kernels are each tier's own. */
void TIER(pack_floats)(size_t length, const float *const *columns, size_t n_columns, size_t first,
                       size_t end, void *panel);
void TIER(pack_integers)(enum format format, size_t length, const float *const *columns,
                         size_t n_columns, size_t first, size_t end, void *panel);

/* Each takes a strip whose panels are all of its kind. */
void TIER(integer_narrow)(const struct strip *strip);
void TIER(integer_wide)(const struct strip *strip, void *scratch);
void TIER(float_narrow)(const struct strip *strip, void *scratch);
void TIER(float_wide)(const struct strip *strip, void *scratch);

/* Row `r` of the strip. Kernels work on several rows at a time, and past the strip's end they
 * repeat its last row and drop the result. */
INLINE const char *strip_row(const struct strip *strip, size_t r)
{
    return strip->weights.data +
           (strip->first_row + MIN(r, strip->n_rows - 1)) * strip->weights.row_stride;
}

/* Fetches the next strip's weights, a few lines at a time, while this one is multiplied. */
struct lookahead {
    const char *base;
    size_t at, end;
};

INLINE struct lookahead lookahead_start(const struct strip *strip)
{
    size_t n_bytes = STRIP_ROWS * strip->weights.row_stride;
    return (struct lookahead){strip_row(strip, 0), n_bytes, 2 * n_bytes};
}

INLINE void lookahead_fetch(struct lookahead *ahead, size_t n_lines)
{
    if (ahead->at >= ahead->end) return;
    FOR_UNROLLED (size_t i = 0; i < n_lines; i++) prefetch(ahead->base, ahead->at + i * 64);
    ahead->at += n_lines * 64;
}

#endif
