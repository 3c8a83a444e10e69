/* Integer weights times wide panels. One SDOT multiplies four weights, from a lane of their row's
 * vector, by four inputs of each of four columns. */
#include "kernels/neon/blocks.h"
#include "kernels/simd/matmul.h"
#include "kernels/simd/tile.h"

/* Rows times vectors. Each has an integer sum for its block and a float sum for its row, and those
 * 24 leave eight registers for weights and inputs. */
enum { SUMS_IN_FLIGHT = SUMS_IN_REGISTERS / 2, MAX_ROWS = 4 };

/* The offset is taken off here, once for all columns. */
INLINE void store_half_block(enum format format, uint8_t *to, int8x16_t bytes)
{
    vst1q_u8(to, (uint8x16_t)(bytes - byte_offset(format)));
}

INLINE void decode_row(enum format format, const char *block, size_t length, struct tile_row *row)
{
    const struct integer_format traits = integer_format(format);
    uint8_t *bytes = row->bytes;
    if (traits.has_super_blocks) {
        for (size_t s = 0; s < length / SUPER_BLOCK; s++, block += traits.stored_bytes) {
            size_t at = s * (SUPER_BLOCK / traits.input_block);
            super_block_scales(format, block, (vec *)(row->scales + at),
                               (vec *)(row->minimums + at));
            int8x16_t halves[SUPER_BLOCK / HALF_BLOCK];
            FOR_UNROLLED (size_t i = 0; i < COUNT_OF(halves); i++)
                halves[i] = super_block_bytes(format, block, i / 2, i % 2);
            FOR_UNROLLED (size_t i = 0; i < COUNT_OF(halves); i++, bytes += HALF_BLOCK)
                store_half_block(format, bytes, halves[i]);
        }
        return;
    }
    for (size_t b = 0; b < length / BLOCK; b++, block += traits.stored_bytes, bytes += BLOCK) {
        int8x16_t low = block_bytes(format, block, 0), high = block_bytes(format, block, 1);
        vec head = load_floats(FORMAT_F16, block, 0, LANES);
        store_half_block(format, bytes, low);
        store_half_block(format, bytes + HALF_BLOCK, high);
        row->scales[b] = head[0];
        if (traits.has_minimums) row->minimums[b] = -head[1];
    }
}

/* dots[r][v] += 16 weights of each row times those inputs of each column. */
INLINE void dot_half_block(size_t n_rows, size_t n_vectors, const struct tile_row *rows, size_t at,
                           const vec *inputs, int32x4_t dots[SUMS_IN_FLIGHT])
{
    int8x16_t weights[MAX_ROWS];
    FOR_UNROLLED (size_t r = 0; r < n_rows; r++)
        weights[r] = (int8x16_t)vld1q_u8(rows[r].bytes + at);
    FOR_UNROLLED (size_t lane = 0; lane < LANES; lane++) {
        FOR_UNROLLED (size_t v = 0; v < n_vectors; v++) {
            int8x16_t x = (int8x16_t)inputs[lane * n_vectors + v];
            FOR_UNROLLED (size_t r = 0; r < n_rows; r++) {
                int32x4_t *dot = &dots[r * n_vectors + v];
                *dot = BY_LANE(vdotq_laneq_s32, *dot, x, weights[r], lane);
            }
        }
    }
}

INLINE void multiply_rows(enum format format, size_t n_rows, size_t n_vectors,
                          const struct tile_row *rows, size_t length, const vec *inputs, vec *out,
                          struct lookahead *ahead)
{
    const struct integer_format traits = integer_format(format);
    const size_t block = traits.input_block;
    vec sums[SUMS_IN_FLIGHT] = {0}, rounder = splat(ROUNDER);
    PIN(rounder);
    for (size_t b = 0; b < length / block; b++) {
        lookahead_fetch(ahead, n_rows * block * traits.bits / 8 / 64 + 1);
        /* Integers added to ROUNDER's bits are added to its value. So they become floats by a
         * subtraction, which every vector unit can do, unlike a conversion. */
        int32x4_t dots[SUMS_IN_FLIGHT];
        FOR_UNROLLED (size_t i = 0; i < n_rows * n_vectors; i++) dots[i] = (int32x4_t)rounder;
        FOR_UNROLLED (size_t i = 0; i < block; i += HALF_BLOCK, inputs += LANES * n_vectors)
            dot_half_block(n_rows, n_vectors, rows, b * block + i, inputs, dots);
        const vec *scales = inputs, *corrections = scales + n_vectors;
        inputs = corrections + n_vectors;

        FOR_UNROLLED (size_t r = 0; r < n_rows; r++) {
            FOR_UNROLLED (size_t v = 0; v < n_vectors; v++) {
                size_t i = r * n_vectors + v;
                sums[i] =
                    vfmaq_n_f32(sums[i], ((vec)dots[i] - rounder) * scales[v], rows[r].scales[b]);
                if (traits.has_minimums)
                    sums[i] = vfmaq_n_f32(sums[i], corrections[v], rows[r].minimums[b]);
            }
        }
    }
    FOR_UNROLLED (size_t i = 0; i < n_rows * n_vectors; i++) out[i] = sums[i];
}

INLINE void multiply_tile(size_t n_vectors, enum format format, const struct tile_row *tile,
                          size_t n_rows, size_t length, const vec *inputs, strip_sums sums,
                          struct lookahead *ahead)
{
    const size_t n_together = MIN(SUMS_IN_FLIGHT / n_vectors, MAX_ROWS);
    for (size_t r = 0; r < n_rows; r += n_together)
        multiply_rows(format, n_together, n_vectors, tile + r, length, inputs, sums + r * n_vectors,
                      ahead);
}

INLINE void multiply_strip(enum format format, const struct strip *strip, struct tile_row *tile)
{
    size_t row_length = strip->weights.row_length, block = integer_format(format).input_block;
    struct lookahead ahead = lookahead_start(strip);
    for (size_t first = 0; first < row_length; first += TILE_LENGTH) {
        size_t length = MIN(TILE_LENGTH, row_length - first);
        size_t offset = format_bytes(&strip->weights.format, first);
        for (size_t r = 0; r < STRIP_ROWS; r++)
            decode_row(format, strip_row(strip, r) + offset, length, &tile[r]);

        const char *panel = strip->panels;
        for (size_t c = 0; c < strip->n_columns; c += PANEL_COLUMNS, panel += strip->panel_bytes) {
            size_t n_columns = MIN(PANEL_COLUMNS, strip->n_columns - c);
            size_t n_vectors = DIV_UP(n_columns, LANES);
            const vec *inputs = (const vec *)panel + first / block * (block / 4 + 2) * n_vectors;
            prefetch_output(strip, c, n_columns);
            strip_sums sums;
            WITH_COUNT(multiply_tile, n_vectors, FEWEST_VECTORS, PANEL_VECTORS, format, tile,
                       ROUND_UP(strip->n_rows, LANES), length, inputs, sums, &ahead);
            neon_store_sums(strip, sums, c, n_columns, first > 0);
        }
    }
}

/* A function for each format keeps the compiler's work in proportion. */
#define DEFINE(name, ...)                                                                          \
    static void wide_##name(const struct strip *strip, void *scratch)                              \
    {                                                                                              \
        multiply_strip(FORMAT_##name, strip, scratch);                                             \
    }
INTEGER_FORMATS(DEFINE)

void neon_integer_wide(const struct strip *strip, void *scratch)
{
#define ENTRY(name, ...) [FORMAT_##name] = wide_##name,
    static void (*const kernels[])(const struct strip *, void *) = {INTEGER_FORMATS(ENTRY)};
    kernels[strip->weights.format.id](strip, scratch);
}
