/* Integer weights times a narrow panel. */
#include "kernels/avx2/matmul.h"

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
            const char *block = in->rows[r] + b * stored_bytes(format);
            prefetch(block, in->ahead);
            __m256i weights = block_bytes(format, block, 0);
            __m256 scale = splat_half(block_scale(block));
            FOR_UNROLLED (size_t c = 0; c < n_columns; c++) {
                const struct narrow_column *column = &in->columns[c];
                __m256 dot =
                    _mm256_fmadd_ps(dot_32(weights, column->values + b * BLOCK),
                                    splat(column->scales[b]), splat(column->corrections[b]));
                sums[c * n_rows + r] = _mm256_fmadd_ps(dot, scale, sums[c * n_rows + r]);
            }
        }
    }
}

/* Super-block `s` of one row. Its scales meet the inputs' and the corrections eight at a time. */
INLINE void dot_super_block(enum format format, size_t n_columns, const struct operands *in,
                            const char *block, size_t s, __m256 *sums, size_t sum_stride)
{
    const size_t n_halves = BLOCK / format_input_block(format);
    __m256 own[2], scales[NARROW_COLUMNS][2];
    super_block_scales(format, block, own);
    FOR_UNROLLED (size_t c = 0; c < n_columns; c++) {
        FOR_UNROLLED (size_t h = 0; h < n_halves; h++) {
            size_t at = (s * n_halves + h) * LANES;
            scales[c][h] = own[h] * _mm256_loadu_ps(in->columns[c].scales + at);
            sums[c * sum_stride] = _mm256_fmadd_ps(own[has_minimums(format) ? 1 : h],
                                                   _mm256_loadu_ps(in->columns[c].corrections + at),
                                                   sums[c * sum_stride]);
        }
    }
    __asm__("" : "+m"(scales)); /* a broadcast from memory takes no arithmetic unit */
    FOR_UNROLLED (size_t b = 0; b < SUPER_BLOCK / BLOCK; b++) {
        __m256i weights = block_bytes(format, block, b);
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
            const char *block = in->rows[r] + s * stored_bytes(format);
            FOR_UNROLLED (size_t i = 0; i < stored_bytes(format); i += 64)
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
        if (has_super_blocks(format))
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

#define DEFINE(FORMAT)                                                                             \
    static void multiply_##FORMAT(const struct strip *strip)                                       \
    {                                                                                              \
        switch (strip->n_columns) {                                                                \
        case 1: multiply_strip(FORMAT, 1, strip); break;                                           \
        case 2: multiply_strip(FORMAT, 2, strip); break;                                           \
        case 3: multiply_strip(FORMAT, 3, strip); break;                                           \
        default: multiply_strip(FORMAT, 4, strip);                                                 \
        }                                                                                          \
    }
FOR_EACH_INTEGER_FORMAT(DEFINE)

void avx2_integer_narrow(const struct strip *strip)
{
#define ENTRY(FORMAT) [FORMAT] = multiply_##FORMAT,
    static void (*const kernels[])(const struct strip *) = {FOR_EACH_INTEGER_FORMAT(ENTRY)};
    kernels[strip->weights.format.id](strip);
}
