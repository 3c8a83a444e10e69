/* Weights that are multiplied as floats: F32, F16, BF16 and those of any other format. */
#include "kernels/simd/matmul.h"

enum {
    TILE_LENGTH = 2 * SUPER_BLOCK,
    TILE_STRIDE = TILE_LENGTH + 16, /* a line of padding keeps the rows out of one cache set */
    /* Vectors of four need more sums in flight, and fewer prefetches, to keep up with memory. */
    NARROW_ROWS = LANES > 4 ? 2 : 4,
    NARROW_STEP = LANES > 4 ? LANES : 4 * LANES,
    FETCH_LENGTH = 64, /* values between two looks ahead */
};

_Static_assert(sizeof(float[STRIP_ROWS][TILE_STRIDE]) <= STRIP_SCRATCH_BYTES, "the tile must fit");

void TIER(pack_floats)(size_t length, const float *const *columns, size_t n_columns, size_t first,
                       size_t end, void *panel)
{
    if (n_columns <= NARROW_COLUMNS) {
        for (size_t c = 0; c < n_columns; c++) {
            vec *out = (vec *)((float *)panel + c * float_column_length(length));
            for (size_t i = first; i < end; i += LANES)
                out[i / LANES] = load_some(columns[c] + i, end - i);
        }
        return;
    }
    size_t n_vectors = DIV_UP(n_columns, LANES);
    for (size_t v = 0; v < n_vectors; v++) {
        const float *lanes[LANES];
        columns_of_vector(columns, n_columns, v, lanes);
        for (size_t i = first; i < end; i += LANES) {
            vec block[LANES], *out = (vec *)panel + i * n_vectors + v;
            FOR_UNROLLED (size_t c = 0; c < LANES; c++) block[c] = load_some(lanes[c] + i, end - i);
            transpose(block);
            FOR_UNROLLED (size_t k = 0; k < LANES; k++) out[k * n_vectors] = block[k];
        }
    }
}

static void decode_tile(const struct strip *strip, size_t n_rows, size_t first, size_t length,
                        float *tile)
{
    const struct row_format *format = &strip->weights.format;
    size_t offset = format_bytes(format, first);
    for (size_t r = 0; r < n_rows; r++)
        TIER(to_float)(format, strip_row(strip, r) + offset, tile + r * TILE_STRIDE, length);
}

INLINE void multiply_tile(size_t n_vectors, const float *tile, size_t n_rows, size_t length,
                          const vec *inputs, strip_sums out, struct lookahead *ahead)
{
    const size_t n_together = SUMS_IN_REGISTERS / n_vectors;
    for (size_t r = 0; r < n_rows; r += n_together) {
        vec sums[SUMS_IN_REGISTERS];
        FOR_UNROLLED (size_t i = 0; i < SUMS_IN_REGISTERS; i++) sums[i] = splat(0);
        for (size_t k = 0; k < length; k += FETCH_LENGTH) {
            lookahead_fetch(ahead, n_together * FETCH_LENGTH * sizeof(uint16_t) / 64);
            outer_products(sums, n_together, n_vectors, tile + r * TILE_STRIDE + k, TILE_STRIDE, 1,
                           inputs + k * n_vectors, MIN(FETCH_LENGTH, length - k));
        }
        FOR_UNROLLED (size_t i = 0; i < SUMS_IN_REGISTERS; i++) out[r * n_vectors + i] = sums[i];
    }
}

void TIER(float_wide)(const struct strip *strip, void *scratch)
{
    size_t row_length = strip->weights.row_length,
           n_rows = ROUND_UP(strip->n_rows, SUMS_IN_REGISTERS);
    struct lookahead ahead = lookahead_start(strip);
    strip_sums sums = {0};
    for (size_t first = 0; first < row_length; first += TILE_LENGTH) {
        size_t length = MIN(TILE_LENGTH, row_length - first);
        decode_tile(strip, n_rows, first, length, scratch);
        const char *panel = strip->panels;
        for (size_t c = 0; c < strip->n_columns; c += PANEL_COLUMNS, panel += strip->panel_bytes) {
            size_t n_columns = MIN(PANEL_COLUMNS, strip->n_columns - c);
            size_t n_vectors = DIV_UP(n_columns, LANES);
            const vec *inputs = (const vec *)panel + n_vectors * first;
            prefetch_output(strip, c, n_columns);
            WITH_COUNT(multiply_tile, n_vectors, FEWEST_VECTORS, PANEL_VECTORS, scratch, n_rows,
                       length, inputs, sums, &ahead);
            TIER(store_sums)(strip, sums, c, n_columns, first > 0);
        }
    }
}

/* Rows of a plain float format: the strip's own, or those of a tile. */
struct stretch {
    const char *rows;
    size_t row_stride, first, length, ahead;
};

INLINE void dot_vector(size_t n_columns, const vec weights[NARROW_ROWS], const float *inputs,
                       size_t column_length, vec sums[NARROW_ROWS][NARROW_COLUMNS])
{
    FOR_UNROLLED (size_t c = 0; c < n_columns; c++) {
        vec x = load_some(inputs + c * column_length, LANES);
        FOR_UNROLLED (size_t r = 0; r < NARROW_ROWS; r++)
            sums[r][c] = multiply_add(weights[r], x, sums[r][c]);
    }
}

INLINE void dot_stretch(enum format format, size_t n_columns, const struct strip *strip,
                        const struct stretch *in)
{
    const float *inputs = (const float *)strip->panels + in->first;
    size_t column_length = float_column_length(strip->weights.row_length);
    size_t apart = DIV_UP(strip->n_rows, NARROW_ROWS);
    for (size_t first = 0; first < apart; first++) {
        const char *rows[NARROW_ROWS];
        FOR_UNROLLED (size_t r = 0; r < NARROW_ROWS; r++)
            rows[r] = in->rows + MIN(first + r * apart, strip->n_rows - 1) * in->row_stride;

        vec sums[NARROW_ROWS][NARROW_COLUMNS] = {0}, weights[NARROW_ROWS];
        size_t i = 0;
        for (; i + NARROW_STEP <= in->length; i += NARROW_STEP) {
            FOR_UNROLLED (size_t j = 0; j < NARROW_STEP; j += LANES) {
                FOR_UNROLLED (size_t r = 0; r < NARROW_ROWS; r++) {
                    if (j == 0) prefetch(rows[r], i * float_bytes(format) + in->ahead);
                    weights[r] = load_floats(format, rows[r], i + j, LANES);
                }
                dot_vector(n_columns, weights, inputs + i + j, column_length, sums);
            }
        }
        for (; i < in->length; i += LANES) {
            FOR_UNROLLED (size_t r = 0; r < NARROW_ROWS; r++)
                weights[r] = load_floats(format, rows[r], i, in->length - i);
            dot_vector(n_columns, weights, inputs + i, column_length, sums);
        }

        FOR_UNROLLED (size_t r = 0; r < NARROW_ROWS; r++) {
            size_t row = first + r * apart;
            if (row >= strip->n_rows) continue;
            FOR_UNROLLED (size_t c = 0; c < n_columns; c++) {
                float *out = strip->out[c] + strip->first_row + row;
                *out = sum_lanes(sums[r][c]) + (in->first ? *out : 0);
            }
        }
    }
}

INLINE void dot_any_columns(enum format format, const struct strip *strip, const struct stretch *in)
{
    switch (strip->n_columns) {
    case 1: dot_stretch(format, 1, strip, in); break;
    case 2: dot_stretch(format, 2, strip, in); break;
    case 3: dot_stretch(format, 3, strip, in); break;
    default: dot_stretch(format, 4, strip, in);
    }
}

static void dot_f32(const struct strip *strip, const struct stretch *in)
{
    dot_any_columns(FORMAT_F32, strip, in);
}

void TIER(float_narrow)(const struct strip *strip, void *scratch)
{
    const struct matrix *weights = &strip->weights;
    struct stretch whole = {strip_row(strip, 0), weights->row_stride, 0, weights->row_length,
                            STRIP_ROWS * weights->row_stride};
    switch (weights->format.id) {
    case FORMAT_F32: dot_f32(strip, &whole); break;
    case FORMAT_F16: dot_any_columns(FORMAT_F16, strip, &whole); break;
    case FORMAT_BF16: dot_any_columns(FORMAT_BF16, strip, &whole); break;
    default:
        for (size_t first = 0; first < weights->row_length; first += TILE_LENGTH) {
            struct stretch tile = {scratch, TILE_STRIDE * sizeof(float), first,
                                   MIN(TILE_LENGTH, weights->row_length - first), 0};
            decode_tile(strip, strip->n_rows, first, tile.length, scratch);
            dot_f32(strip, &tile);
        }
    }
}
