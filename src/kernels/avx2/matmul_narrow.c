/* Integer weights times a narrow panel. */
#include "kernels/avx2/blocks.h"
#include "kernels/simd/matmul.h"

enum { MAX_ROWS = 4, MAX_SUMS = 8 };

struct operands {
    const char *rows[MAX_ROWS];
    struct narrow_column columns[NARROW_COLUMNS];
    size_t length;
    size_t ahead; /* bytes from a weight to the one that is fetched while it is used */
};

INLINE __m256 dot_32(__m256i weights, const int8_t *inputs)
{
    __m256i words = _mm256_maddubs_epi16(weights, load_bytes(inputs));
    return _mm256_cvtepi32_ps(_mm256_madd_epi16(words, _mm256_set1_epi16(1)));
}

INLINE void dot_blocks(enum format format, size_t n_rows, size_t n_columns,
                       const struct operands *in, __m256 *sums)
{
    for (size_t b = 0; b < in->length / BLOCK; b++) {
        FOR_UNROLLED (size_t r = 0; r < n_rows; r++) {
            const char *block = in->rows[r] + b * integer_format(format).stored_bytes;
            prefetch(block, in->ahead);
            __m256i weights = block_bytes(format, block);
            __m256 scale = block_scale(block);
            FOR_UNROLLED (size_t c = 0; c < n_columns; c++) {
                const struct narrow_column *column = &in->columns[c];
                __m256 dot = dot_32(weights, column->values + b * BLOCK);
                __m256 correction = splat(column->corrections[b]), *sum = &sums[c * n_rows + r];
                if (integer_format(format).has_minimums) {
                    dot *= splat(column->scales[b]);
                    *sum = _mm256_fnmadd_ps(block_base(block), correction, *sum);
                } else {
                    dot = _mm256_fmadd_ps(dot, splat(column->scales[b]), correction);
                }
                *sum = _mm256_fmadd_ps(dot, scale, *sum);
            }
        }
    }
}

/* Super-block `s` of one row. Its scales meet the inputs' and the corrections eight at a time. */
INLINE void dot_super_block(enum format format, size_t n_columns, const struct operands *in,
                            const char *block, size_t s, __m256 *sums, size_t sum_stride)
{
    const size_t n_halves = BLOCK / integer_format(format).input_block;
    __m256 own[2], minimums[2], scales[NARROW_COLUMNS][2];
    super_block_scales(format, block, own, minimums);
    const __m256 *offsets = integer_format(format).has_minimums ? minimums : own;
    FOR_UNROLLED (size_t c = 0; c < n_columns; c++) {
        FOR_UNROLLED (size_t h = 0; h < n_halves; h++) {
            size_t at = (s * n_halves + h) * LANES;
            scales[c][h] = own[h] * _mm256_loadu_ps(in->columns[c].scales + at);
            sums[c * sum_stride] = _mm256_fmadd_ps(
                offsets[h], _mm256_loadu_ps(in->columns[c].corrections + at), sums[c * sum_stride]);
        }
    }
    __asm__("" : "+m"(scales)); /* a broadcast from memory takes no arithmetic unit */
    FOR_UNROLLED (size_t b = 0; b < SUPER_BLOCK / BLOCK; b++) {
        __m256i weights = super_block_bytes(format, block, b);
        FOR_UNROLLED (size_t c = 0; c < n_columns; c++) {
            const float *of_block = (const float *)scales[c] + b * n_halves;
            __m256 scale = splat(of_block[0]);
            if (n_halves == 2) scale = _mm256_blend_ps(scale, splat(of_block[1]), 0xF0);
            __m256 dot = dot_32(weights, in->columns[c].values + s * SUPER_BLOCK + b * BLOCK);
            sums[c * sum_stride] = _mm256_fmadd_ps(dot, scale, sums[c * sum_stride]);
        }
    }
}

INLINE void dot_super_blocks(enum format format, size_t n_rows, size_t n_columns,
                             const struct operands *in, __m256 *sums)
{
    for (size_t s = 0; s < in->length / SUPER_BLOCK; s++) {
        FOR_UNROLLED (size_t r = 0; r < n_rows; r++) {
            const char *block = in->rows[r] + s * integer_format(format).stored_bytes;
            FOR_UNROLLED (size_t i = 0; i < integer_format(format).stored_bytes; i += 64)
                prefetch(block, in->ahead + i);
            dot_super_block(format, n_columns, in, block, s, sums + r, n_rows);
        }
    }
}

/* Rows that are multiplied together are taken far apart: the memory system serves several streams
 * faster than one. */
INLINE void multiply_strip(enum format format, size_t n_columns, const struct strip *strip)
{
    const size_t n_rows = n_columns == 1 ? MAX_ROWS : 2;
    struct operands in = {.length = strip->weights.row_length,
                          .ahead = STRIP_ROWS * strip->weights.row_stride};
    FOR_UNROLLED (size_t c = 0; c < n_columns; c++)
        in.columns[c] = narrow_column(format, in.length, strip->panels, c);

    size_t apart = DIV_UP(strip->n_rows, n_rows);
    for (size_t first = 0; first < apart; first++) {
        __m256 sums[MAX_SUMS];
        FOR_UNROLLED (size_t i = 0; i < n_rows * n_columns; i++) sums[i] = splat(0);
        FOR_UNROLLED (size_t r = 0; r < n_rows; r++)
            in.rows[r] = strip_row(strip, first + r * apart);
        if (integer_format(format).has_super_blocks)
            dot_super_blocks(format, n_rows, n_columns, &in, sums);
        else
            dot_blocks(format, n_rows, n_columns, &in, sums);

        FOR_UNROLLED (size_t r = 0; r < n_rows; r++) {
            size_t row = first + r * apart;
            if (row >= strip->n_rows) continue;
            FOR_UNROLLED (size_t c = 0; c < n_columns; c++)
                strip->out[c][strip->first_row + row] = sum_lanes(sums[c * n_rows + r]);
        }
    }
}

#define DEFINE(name, ...)                                                                          \
    static void narrow_##name(const struct strip *strip)                                           \
    {                                                                                              \
        switch (strip->n_columns) {                                                                \
        case 1: multiply_strip(FORMAT_##name, 1, strip); break;                                    \
        case 2: multiply_strip(FORMAT_##name, 2, strip); break;                                    \
        case 3: multiply_strip(FORMAT_##name, 3, strip); break;                                    \
        default: multiply_strip(FORMAT_##name, 4, strip);                                          \
        }                                                                                          \
    }
INTEGER_FORMATS(DEFINE)

void avx2_integer_narrow(const struct strip *strip)
{
#define ENTRY(name, ...) [FORMAT_##name] = narrow_##name,
    static void (*const kernels[])(const struct strip *) = {INTEGER_FORMATS(ENTRY)};
    kernels[strip->weights.format.id](strip);
}
