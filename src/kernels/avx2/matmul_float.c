/* Weights that are multiplied as floats: F32, F16, BF16 and those of any other format. */
#include "kernels/avx2/matmul.h"

enum {
    TILE_LENGTH = 2 * SUPER_BLOCK,
    TILE_STRIDE = TILE_LENGTH + 16, /* a line of padding keeps the rows out of one cache set */
    WIDE_SUMS = 12,
    NARROW_ROWS = 2,
    FETCH_LENGTH = 64, /* values between two looks ahead */
};

_Static_assert(sizeof(float[STRIP_ROWS][TILE_STRIDE]) <= STRIP_SCRATCH_BYTES, "the tile must fit");

static void decode_tile(const struct strip *strip, size_t n_rows, size_t first, size_t length,
                        float *tile)
{
    const struct row_format *format = &strip->weights.format;
    size_t offset = format_bytes(format, first);
    for (size_t r = 0; r < n_rows; r++)
        avx2_to_float(format, strip_row(strip, r) + offset, tile + r * TILE_STRIDE, length);
}

INLINE void multiply_tile(size_t n_vectors, const float *tile, size_t n_rows, size_t length,
                          const __m256 *inputs, strip_sums out, struct lookahead *ahead)
{
    const size_t n_together = WIDE_SUMS / n_vectors;
    for (size_t r = 0; r < n_rows; r += n_together) {
        __m256 sums[WIDE_SUMS];
        FOR_UNROLLED (size_t i = 0; i < WIDE_SUMS; i++) sums[i] = splat(0);
        for (size_t k = 0; k < length; k += FETCH_LENGTH) {
            lookahead_fetch(ahead, n_together * FETCH_LENGTH * sizeof(uint16_t) / 64);
            outer_products(sums, n_together, n_vectors, tile + r * TILE_STRIDE + k, TILE_STRIDE, 1,
                           inputs + k * n_vectors, MIN(FETCH_LENGTH, length - k));
        }
        FOR_UNROLLED (size_t i = 0; i < WIDE_SUMS; i++) out[r * n_vectors + i] = sums[i];
    }
}

void avx2_float_wide(const struct strip *strip, void *scratch)
{
    size_t row_length = strip->weights.row_length, n_rows = ROUND_UP(strip->n_rows, WIDE_SUMS);
    struct lookahead ahead = lookahead_start(strip);
    strip_sums sums = {0};
    for (size_t first = 0; first < row_length; first += TILE_LENGTH) {
        size_t length = MIN(TILE_LENGTH, row_length - first);
        decode_tile(strip, n_rows, first, length, scratch);
        const char *panel = strip->panels;
        for (size_t c = 0; c < strip->n_columns; c += PANEL_COLUMNS, panel += strip->panel_bytes) {
            size_t n_columns = MIN(PANEL_COLUMNS, strip->n_columns - c);
            const __m256 *inputs = (const __m256 *)panel;
            prefetch_output(strip, c, n_columns);
            if (n_columns > LANES)
                multiply_tile(2, scratch, n_rows, length, inputs + 2 * first, sums, &ahead);
            else
                multiply_tile(1, scratch, n_rows, length, inputs + first, sums, &ahead);
            avx2_store_sums(strip, sums, c, n_columns, first > 0);
        }
    }
}

/* Rows of a plain float format: the strip's own, or those of a tile. */
struct stretch {
    const char *rows;
    size_t row_stride, first, length, ahead;
};

INLINE void dot_8(size_t n_columns, const __m256 weights[NARROW_ROWS], const float *inputs,
                  size_t column_length, __m256 sums[NARROW_ROWS][NARROW_COLUMNS])
{
    FOR_UNROLLED (size_t c = 0; c < n_columns; c++) {
        __m256 x = _mm256_load_ps(inputs + c * column_length);
        FOR_UNROLLED (size_t r = 0; r < NARROW_ROWS; r++)
            sums[r][c] = _mm256_fmadd_ps(weights[r], x, sums[r][c]);
    }
}

INLINE void dot_stretch(enum format format, size_t n_columns, const struct strip *strip,
                        const struct stretch *in)
{
    const size_t size = format == FORMAT_F32 ? sizeof(float) : sizeof(uint16_t);
    const float *inputs = (const float *)strip->panels + in->first;
    size_t column_length = float_column_length(strip->weights.row_length);
    size_t apart = DIV_UP(strip->n_rows, NARROW_ROWS);
    for (size_t first = 0; first < apart; first++) {
        const char *rows[NARROW_ROWS];
        FOR_UNROLLED (size_t r = 0; r < NARROW_ROWS; r++)
            rows[r] = in->rows + MIN(first + r * apart, strip->n_rows - 1) * in->row_stride;

        __m256 sums[NARROW_ROWS][NARROW_COLUMNS] = {0}, weights[NARROW_ROWS];
        size_t i = 0;
        for (; i + LANES <= in->length; i += LANES) {
            FOR_UNROLLED (size_t r = 0; r < NARROW_ROWS; r++) {
                prefetch(rows[r], i * size + in->ahead);
                weights[r] = load_floats(format, rows[r], i);
            }
            dot_8(n_columns, weights, inputs + i, column_length, sums);
        }
        if (i < in->length) {
            FOR_UNROLLED (size_t r = 0; r < NARROW_ROWS; r++)
                weights[r] = load_last_floats(format, rows[r], i, in->length);
            dot_8(n_columns, weights, inputs + i, column_length, sums);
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

void avx2_float_narrow(const struct strip *strip, void *scratch)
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
