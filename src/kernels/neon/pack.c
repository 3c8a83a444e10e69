/* Rounds inputs as scalar/matmul.c defines, four blocks at a time: their scales fill a vector, so
 * that one division serves them all. */
#include "kernels/neon/blocks.h"
#include "kernels/simd/matmul.h"

struct rounded {
    int8x16_t halves[2][LANES];
    vec scales, corrections;
};

/* The lanes' largest is the block's. For 8-bit weights the sums of neighbours count too. */
INLINE vec block_tops(enum format format, const float *x)
{
    vec tops = splat(0);
    FOR_UNROLLED (size_t i = 0; i < integer_format(format).input_block; i += 2 * LANES) {
        vec a = vld1q_f32(x + i), b = vld1q_f32(x + i + LANES),
            own = vmaxq_f32(absolute(a), absolute(b));
        if (integer_format(format).bits == 8) own = vmaxq_f32(own, absolute(vpaddq_f32(a, b)));
        if (i) own = vmaxq_f32(tops, own);
        tops = own;
    }
    return tops;
}

/* The results fit a byte, so taking the low ones is enough. */
INLINE int8x16_t round_16(const float *x, float inverse)
{
    int16x8_t words[4];
    FOR_UNROLLED (size_t v = 0; v < 4; v++)
        words[v] = (int16x8_t)vcvtnq_s32_f32(vld1q_f32(x + v * LANES) * inverse);
    return vuzp1q_s8((int8x16_t)vuzp1q_s16(words[0], words[1]),
                     (int8x16_t)vuzp1q_s16(words[2], words[3]));
}

INLINE struct rounded round_4_blocks(enum format format, const float *const blocks[LANES])
{
    vec tops[LANES];
    FOR_UNROLLED (size_t b = 0; b < LANES; b++) tops[b] = block_tops(format, blocks[b]);
    vec top = vpmaxq_f32(vpmaxq_f32(tops[0], tops[1]), vpmaxq_f32(tops[2], tops[3]));
    vec inverses = vbslq_f32(vcltq_f32(top, splat(SMALLEST_INPUT)), splat(0), 127 / top);

    struct rounded out = {.scales = top * (1.0F / 127)};
    int32x4_t sums[LANES] = {0};
    FOR_UNROLLED (size_t b = 0; b < LANES; b++) {
        FOR_UNROLLED (size_t h = 0; h < integer_format(format).input_block / HALF_BLOCK; h++) {
            out.halves[h][b] = round_16(blocks[b] + h * HALF_BLOCK, inverses[b]);
            sums[b] = vdotq_s32(sums[b], out.halves[h][b], vdupq_n_s8(1));
        }
    }
    int32x4_t totals = vpaddq_s32(vpaddq_s32(sums[0], sums[1]), vpaddq_s32(sums[2], sums[3]));
    if (needs_correction(format))
        out.corrections = out.scales * minus_offset(format) * vcvtq_f32_s32(totals);
    return out;
}

INLINE void pack_narrow(enum format format, const float *x, size_t first, size_t end,
                        struct narrow_column column)
{
    const size_t block = integer_format(format).input_block;
    for (size_t i = first; i < end; i += LANES * block) {
        /* Past the end, the last block is rounded and stored again. */
        size_t at[LANES], n_blocks = (end - i) / block;
        const float *blocks[LANES];
        FOR_UNROLLED (size_t b = 0; b < LANES; b++) {
            at[b] = MIN(i + b * block, end - block);
            blocks[b] = x + at[b];
        }
        struct rounded rounded = round_4_blocks(format, blocks);
        FOR_UNROLLED (size_t b = 0; b < LANES; b++)
            FOR_UNROLLED (size_t h = 0; h < block / HALF_BLOCK; h++)
                vst1q_s8(column.values + at[b] + h * HALF_BLOCK, rounded.halves[h][b]);
        store_some(column.scales + i / block, rounded.scales, n_blocks);
        store_some(column.corrections + i / block, rounded.corrections, n_blocks);
    }
}

INLINE void pack_wide(enum format format, const float *const columns[LANES], size_t first,
                      size_t end, vec *out, size_t stride)
{
    const size_t block = integer_format(format).input_block;
    out += first / block * (block / 4 + 2) * stride;
    for (size_t i = first; i < end; i += block, out += 2 * stride) {
        const float *blocks[LANES];
        FOR_UNROLLED (size_t c = 0; c < LANES; c++) blocks[c] = columns[c] + i;
        struct rounded rounded = round_4_blocks(format, blocks);
        FOR_UNROLLED (size_t h = 0; h < block / HALF_BLOCK; h++) {
            vec runs[LANES];
            FOR_UNROLLED (size_t c = 0; c < LANES; c++) runs[c] = (vec)rounded.halves[h][c];
            transpose(runs);
            FOR_UNROLLED (size_t k = 0; k < LANES; k++, out += stride) *out = runs[k];
        }
        out[0] = rounded.scales;
        out[stride] = rounded.corrections;
    }
}

void neon_pack_integers(enum format format, size_t length, const float *const *columns,
                        size_t n_columns, size_t first, size_t end, void *panel)
{
    for (size_t c = 0; c < n_columns && n_columns <= NARROW_COLUMNS; c++) {
        struct narrow_column column = narrow_column(format, length, panel, c);
#define NARROW(name, ...)                                                                          \
    if (format == FORMAT_##name) pack_narrow(FORMAT_##name, columns[c], first, end, column);
        INTEGER_FORMATS(NARROW)
    }
    size_t n_vectors = n_columns > NARROW_COLUMNS ? DIV_UP(n_columns, LANES) : 0;
    for (size_t v = 0; v < n_vectors; v++) {
        const float *lanes[LANES];
        columns_of_vector(columns, n_columns, v, lanes);
#define WIDE(name, ...)                                                                            \
    if (format == FORMAT_##name)                                                                   \
        pack_wide(FORMAT_##name, lanes, first, end, (vec *)panel + v, n_vectors);
        INTEGER_FORMATS(WIDE)
    }
}
