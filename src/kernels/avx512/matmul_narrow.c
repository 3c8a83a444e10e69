/* Integer weights times a narrow panel, two blocks at a time. */
#include "kernels/avx512/blocks.h"
#include "kernels/simd/matmul.h"

enum { N_ROWS = 4 };

struct operands {
    const char *rows[N_ROWS];
    struct narrow_column columns[NARROW_COLUMNS];
    size_t length;
    size_t ahead; /* bytes from a weight to the one that is fetched while it is used */
};

INLINE vec dot_64(__m512i weights, __m512i inputs)
{
    return _mm512_cvtepi32_ps(_mm512_dpbusd_epi32(_mm512_setzero_si512(), weights, inputs));
}

/* x[0] and x[1] over the lanes of their blocks. For a last block that is alone, x[0] and zeros. */
INLINE vec pair_floats(const float *x, bool alone)
{
    return _mm512_mask_mov_ps(splat(x[0]), UPPER_HALF, splat(alone ? 0 : x[1]));
}

INLINE void dot_pair(enum format format, size_t n_columns, const struct operands *in, size_t b,
                     bool alone, vec sums[N_ROWS][NARROW_COLUMNS])
{
    const struct integer_format traits = integer_format(format);
    __m512i x[NARROW_COLUMNS];
    vec scales[NARROW_COLUMNS], corrections[NARROW_COLUMNS];
    FOR_UNROLLED (size_t c = 0; c < n_columns; c++) {
        const struct narrow_column *column = &in->columns[c];
        x[c] = (__m512i)load_some((const float *)(column->values + b * BLOCK),
                                  alone ? LANES / 2 : LANES);
        scales[c] = pair_floats(column->scales + b, alone);
        corrections[c] = pair_floats(column->corrections + b, alone);
    }
    FOR_UNROLLED (size_t r = 0; r < N_ROWS; r++) {
        const char *first = in->rows[r] + b * traits.stored_bytes;
        const char *second = alone ? first : first + traits.stored_bytes;
        prefetch(first, in->ahead);
        if (2 * traits.stored_bytes > 64) prefetch(second, in->ahead);
        __m512i weights = pair_bytes(format, first, second);
        vec scale = pair_halves(first, second, 0);
        FOR_UNROLLED (size_t c = 0; c < n_columns; c++) {
            vec dot = dot_64(weights, x[c]);
            if (traits.has_minimums) {
                dot *= scales[c];
                sums[r][c] =
                    multiply_add(-pair_halves(first, second, 1), corrections[c], sums[r][c]);
            } else {
                dot = multiply_add(dot, scales[c], corrections[c]);
            }
            sums[r][c] = multiply_add(dot, scale, sums[r][c]);
        }
    }
}

/* One vector of a super-block's scales or minimums, with zeros after them if they are eight. */
INLINE vec join_halves(const __m256 x[2], size_t n)
{
    return n == LANES ? _mm512_insertf32x8(_mm512_castps256_ps512(x[0]), x[1], 1)
                      : _mm512_zextps256_ps512(x[0]);
}

/* Super-block `s` of one row. Its scales meet the inputs' and the corrections all at once. */
INLINE void dot_super_block(enum format format, size_t n_columns, const struct operands *in,
                            const char *block, size_t s, vec sums[NARROW_COLUMNS])
{
    const size_t n = SUPER_BLOCK / integer_format(format).input_block;
    __m256 own[2], minimums[2];
    super_block_scales(format, block, own, minimums);
    vec offsets = join_halves(integer_format(format).has_minimums ? minimums : own, n);
    vec scales[NARROW_COLUMNS];
    FOR_UNROLLED (size_t c = 0; c < n_columns; c++) {
        scales[c] = join_halves(own, n) * load_some(in->columns[c].scales + s * n, n);
        sums[c] = multiply_add(offsets, load_some(in->columns[c].corrections + s * n, n), sums[c]);
    }
    __m512i owners = n == LANES ? _mm512_setr_epi32(0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3)
                                : in_halves(0, 1);
    FOR_UNROLLED (size_t p = 0; p < PAIRS; p++) {
        __m512i weights = super_pair_bytes(format, block, p);
        __m512i places = _mm512_add_epi32(owners, _mm512_set1_epi32((int)(p * n / PAIRS)));
        FOR_UNROLLED (size_t c = 0; c < n_columns; c++) {
            const __m512i *x = (const __m512i *)(in->columns[c].values + s * SUPER_BLOCK);
            sums[c] = multiply_add(dot_64(weights, x[p]), _mm512_permutexvar_ps(places, scales[c]),
                                   sums[c]);
        }
    }
}

INLINE void dot_rows(enum format format, size_t n_columns, const struct operands *in,
                     vec sums[N_ROWS][NARROW_COLUMNS])
{
    const struct integer_format traits = integer_format(format);
    if (!traits.has_super_blocks) {
        size_t n_blocks = in->length / BLOCK;
        for (size_t b = 0; b + 1 < n_blocks; b += 2)
            dot_pair(format, n_columns, in, b, false, sums);
        if (n_blocks % 2) dot_pair(format, n_columns, in, n_blocks - 1, true, sums);
        return;
    }
    for (size_t s = 0; s < in->length / SUPER_BLOCK; s++) {
        FOR_UNROLLED (size_t r = 0; r < N_ROWS; r++) {
            const char *block = in->rows[r] + s * traits.stored_bytes;
            FOR_UNROLLED (size_t i = 0; i < traits.stored_bytes; i += 64)
                prefetch(block, in->ahead + i);
            dot_super_block(format, n_columns, in, block, s, sums[r]);
        }
    }
}

/* Rows that are multiplied together are neighbours, so that one store takes their four sums. */
INLINE void multiply_strip(size_t n_columns, enum format format, const struct strip *strip)
{
    struct operands in = {.length = strip->weights.row_length,
                          .ahead = 2 * N_ROWS * strip->weights.row_stride};
    FOR_UNROLLED (size_t c = 0; c < n_columns; c++)
        in.columns[c] = narrow_column(format, in.length, strip->panels, c);

    for (size_t first = 0; first < strip->n_rows; first += N_ROWS) {
        vec sums[N_ROWS][NARROW_COLUMNS];
        FOR_UNROLLED (size_t r = 0; r < N_ROWS; r++) {
            in.rows[r] = strip_row(strip, first + r);
            FOR_UNROLLED (size_t c = 0; c < n_columns; c++) sums[r][c] = splat(0);
        }
        dot_rows(format, n_columns, &in, sums);
        FOR_UNROLLED (size_t c = 0; c < n_columns; c++) {
            const vec column[N_ROWS] = {sums[0][c], sums[1][c], sums[2][c], sums[3][c]};
            float totals[N_ROWS], *out = strip->out[c] + strip->first_row + first;
            store_4_sums(totals, column);
            if (first + N_ROWS <= strip->n_rows)
                memcpy(out, totals, sizeof totals);
            else
                memcpy(out, totals, (strip->n_rows - first) * sizeof *out);
        }
    }
}

#define DEFINE(name, ...)                                                                          \
    static void narrow_##name(const struct strip *strip)                                           \
    {                                                                                              \
        WITH_COUNT(multiply_strip, strip->n_columns, 1, NARROW_COLUMNS, FORMAT_##name, strip);     \
    }
INTEGER_FORMATS(DEFINE)

void avx512_integer_narrow(const struct strip *strip)
{
#define ENTRY(name, ...) [FORMAT_##name] = narrow_##name,
    static void (*const kernels[])(const struct strip *) = {INTEGER_FORMATS(ENTRY)};
    kernels[strip->weights.format.id](strip);
}
