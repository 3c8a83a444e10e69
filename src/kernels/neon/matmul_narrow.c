/* Integer weights times a narrow panel. Four blocks' dot products are gathered into the lanes of
 * one vector before they are scaled: those of four rows, or four neighbours in a super-block. */
#include "kernels/neon/blocks.h"
#include "kernels/simd/matmul.h"

INLINE int32x4_t dot_halves(const int8x16_t *weights, size_t n_halves, const int8_t *inputs)
{
    int32x4_t dot = vdupq_n_s32(0);
    FOR_UNROLLED (size_t h = 0; h < n_halves; h++)
        dot = vdotq_s32(dot, weights[h], vld1q_s8(inputs + h * HALF_BLOCK));
    return dot;
}

/* Lane i is the i-th of four blocks of weights times the inputs at i * stride. */
INLINE vec dot_4_blocks(enum format format, const int8x16_t *weights, const int8_t *inputs,
                        size_t stride)
{
    const size_t n_halves = integer_format(format).input_block / HALF_BLOCK;
    int32x4_t dots[LANES];
    FOR_UNROLLED (size_t i = 0; i < LANES; i++)
        dots[i] = dot_halves(weights + i * n_halves, n_halves, inputs + i * stride);
    return vcvtq_f32_s32(vpaddq_s32(vpaddq_s32(dots[0], dots[1]), vpaddq_s32(dots[2], dots[3])));
}

/* The half float that lies `offset` bytes into each row. */
INLINE vec gather_halves(const char *const rows[LANES], size_t offset)
{
    uint16x4_t halves = {0};
    FOR_UNROLLED (size_t r = 0; r < LANES; r++) halves[r] = *(const uint16_t *)(rows[r] + offset);
    return widen_halves(halves);
}

/* sums[c] gets a lane for each row. */
INLINE void dot_blocks(enum format format, size_t n_columns, const char *const rows[LANES],
                       const struct narrow_column *columns, size_t length, size_t ahead, vec *sums)
{
    const struct integer_format traits = integer_format(format);
    for (size_t b = 0, at = 0; b < length / BLOCK; b++, at += traits.stored_bytes) {
        int8x16_t weights[2 * LANES];
        FOR_UNROLLED (size_t r = 0; r < LANES; r++) {
            prefetch(rows[r], at + ahead);
            FOR_UNROLLED (size_t h = 0; h < 2; h++)
                weights[2 * r + h] = block_bytes(format, rows[r] + at, h);
        }
        vec scales = gather_halves(rows, at), offsets = scales;
        if (traits.has_minimums) offsets = -gather_halves(rows, at + sizeof(uint16_t));
        FOR_UNROLLED (size_t c = 0; c < n_columns; c++) {
            vec dots = dot_4_blocks(format, weights, columns[c].values + b * BLOCK, 0);
            sums[c] = multiply_add(dots, scales * columns[c].scales[b], sums[c]);
            if (needs_correction(format))
                sums[c] = vfmaq_n_f32(sums[c], offsets, columns[c].corrections[b]);
        }
    }
}

/* Rows that are multiplied together are taken far apart, which gives the memory four streams. */
INLINE void multiply_blocks(enum format format, size_t n_columns, const struct strip *strip,
                            const struct narrow_column *columns)
{
    size_t apart = DIV_UP(strip->n_rows, LANES);
    for (size_t first = 0; first < apart; first++) {
        const char *rows[LANES];
        FOR_UNROLLED (size_t r = 0; r < LANES; r++) rows[r] = strip_row(strip, first + r * apart);
        vec sums[NARROW_COLUMNS] = {0};
        dot_blocks(format, n_columns, rows, columns, strip->weights.row_length,
                   STRIP_ROWS * strip->weights.row_stride, sums);
        FOR_UNROLLED (size_t r = 0; r < LANES; r++) {
            if (first + r * apart >= strip->n_rows) continue;
            FOR_UNROLLED (size_t c = 0; c < n_columns; c++)
                strip->out[c][strip->first_row + first + r * apart] = sums[c][r];
        }
    }
}

/* A super-block of one row, which meets the inputs from `first` on. */
INLINE void dot_super_block(enum format format, size_t n_columns, const char *block,
                            const struct narrow_column *columns, size_t first, vec *sums)
{
    const struct integer_format traits = integer_format(format);
    const size_t span = LANES * traits.input_block, n_halves = span / HALF_BLOCK;
    vec scales[4], minimums[4];
    super_block_scales(format, block, scales, minimums);
    const vec *offsets = traits.has_minimums ? minimums : scales;
    FOR_UNROLLED (size_t v = 0; v < SUPER_BLOCK / span; v++) {
        int8x16_t weights[2 * LANES];
        FOR_UNROLLED (size_t i = 0; i < n_halves; i++)
            weights[i] = super_block_bytes(format, block, (v * n_halves + i) / 2, i % 2);
        FOR_UNROLLED (size_t c = 0; c < n_columns; c++) {
            const int8_t *inputs = columns[c].values + first + v * span;
            size_t at = first / traits.input_block + v * LANES;
            sums[c] = multiply_add(dot_4_blocks(format, weights, inputs, traits.input_block),
                                   scales[v] * vld1q_f32(columns[c].scales + at), sums[c]);
            if (needs_correction(format))
                sums[c] = multiply_add(offsets[v], vld1q_f32(columns[c].corrections + at), sums[c]);
        }
    }
}

INLINE void multiply_super_blocks(enum format format, size_t n_columns, const struct strip *strip,
                                  const struct narrow_column *columns)
{
    const size_t n_bytes = integer_format(format).stored_bytes;
    size_t length = strip->weights.row_length, ahead = STRIP_ROWS * strip->weights.row_stride;
    for (size_t r = 0; r < strip->n_rows; r++) {
        const char *block = strip_row(strip, r);
        vec sums[NARROW_COLUMNS] = {0};
        for (size_t first = 0; first < length; first += SUPER_BLOCK, block += n_bytes) {
            FOR_UNROLLED (size_t i = 0; i < n_bytes; i += 64) prefetch(block, ahead + i);
            dot_super_block(format, n_columns, block, columns, first, sums);
        }
        FOR_UNROLLED (size_t c = 0; c < n_columns; c++)
            strip->out[c][strip->first_row + r] = sum_lanes(sums[c]);
    }
}

INLINE void multiply_strip(size_t n_columns, enum format format, const struct strip *strip)
{
    struct narrow_column columns[NARROW_COLUMNS];
    FOR_UNROLLED (size_t c = 0; c < n_columns; c++)
        columns[c] = narrow_column(format, strip->weights.row_length, strip->panels, c);
    if (integer_format(format).has_super_blocks)
        multiply_super_blocks(format, n_columns, strip, columns);
    else
        multiply_blocks(format, n_columns, strip, columns);
}

#define DEFINE(name, ...)                                                                          \
    static void narrow_##name(const struct strip *strip)                                           \
    {                                                                                              \
        WITH_COUNT(multiply_strip, strip->n_columns, 1, NARROW_COLUMNS, FORMAT_##name, strip);     \
    }
INTEGER_FORMATS(DEFINE)

void neon_integer_narrow(const struct strip *strip)
{
#define ENTRY(name, ...) [FORMAT_##name] = narrow_##name,
    static void (*const kernels[])(const struct strip *) = {INTEGER_FORMATS(ENTRY)};
    kernels[strip->weights.format.id](strip);
}
