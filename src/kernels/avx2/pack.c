/* Packs columns into the panels of simd/matmul.h, rounded as scalar/matmul.c defines. */
#include "kernels/avx2/blocks.h"
#include "kernels/simd/matmul.h"

/* The lanes' largest are the block's. For 8-bit weights the sums of neighbours count too. */
INLINE __m256 half_block_tops(enum format format, __m256 a, __m256 b)
{
    __m256 tops = _mm256_max_ps(absolute(a), absolute(b));
    if (integer_format(format).bits < 8) return tops;
    __m256 pairs = _mm256_shuffle_ps(a, b, 0x88) + _mm256_shuffle_ps(a, b, 0xDD);
    return _mm256_max_ps(tops, absolute(pairs));
}

/* Rounds 32 inputs to bytes, and gives the scales of their two halves. */
INLINE __m256i round_32(enum format format, const float *x, float scales[2])
{
    __m256 v[4];
    FOR_UNROLLED (size_t i = 0; i < 4; i++) v[i] = _mm256_loadu_ps(x + i * LANES);
    __m256 tops[2] = {half_block_tops(format, v[0], v[1]), half_block_tops(format, v[2], v[3])};
    if (integer_format(format).input_block == BLOCK)
        tops[0] = tops[1] = _mm256_max_ps(tops[0], tops[1]);

    __m256i words[2];
    FOR_UNROLLED (size_t h = 0; h < 2; h++) {
        float top = max_lanes(tops[h]);
        scales[h] = top * (1.0F / 127);
        __m256 inverse = splat(top < SMALLEST_INPUT ? 0 : 127 / top);
        words[h] = _mm256_packs_epi32(_mm256_cvtps_epi32(v[2 * h] * inverse),
                                      _mm256_cvtps_epi32(v[2 * h + 1] * inverse));
    }
    return _mm256_permutevar8x32_epi32(_mm256_packs_epi16(words[0], words[1]),
                                       _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

INLINE __m256i sum_byte_pairs(__m256i bytes)
{
    return _mm256_maddubs_epi16(_mm256_set1_epi8(1), bytes);
}

INLINE __m256 sum_word_pairs(__m256i words)
{
    return _mm256_cvtepi32_ps(_mm256_madd_epi16(words, _mm256_set1_epi16(1)));
}

INLINE void pack_narrow(enum format format, const float *x, size_t first, size_t end,
                        struct narrow_column column)
{
    /* Without super-blocks, the kernel adds the correction in each of its lanes. */
    float factor = minus_offset(format) / (integer_format(format).has_super_blocks ? 1 : LANES);
    size_t block = integer_format(format).input_block, n_halves = BLOCK / block;
    for (size_t i = first; i < end; i += BLOCK) {
        float scales[2];
        __m256i bytes = round_32(format, x + i, scales);
        _mm256_store_si256((__m256i *)(column.values + i), bytes);
        __m256 sums = sum_word_pairs(sum_byte_pairs(bytes));
        FOR_UNROLLED (size_t h = 0; h < n_halves; h++) {
            __m256 own = sums, low = (__m256)first_lanes(LANES / 2);
            if (block < BLOCK && h == 0) own = _mm256_and_ps(low, sums);
            if (block < BLOCK && h == 1) own = _mm256_andnot_ps(low, sums);
            column.scales[i / block + h] = scales[h];
            column.corrections[i / block + h] = factor * scales[h] * sum_lanes(own);
        }
    }
}

/* One vector's columns. `out` is its first vector in the panel, and the next is `stride` on. */
INLINE void pack_wide(enum format format, const float *const columns[LANES], size_t first,
                      size_t end, __m256 *out, size_t stride)
{
    size_t n_runs = integer_format(format).input_block / 4, n_halves = LANES / n_runs;
    out += first / integer_format(format).input_block * (n_runs + 2) * stride;
    for (size_t i = first; i < end; i += BLOCK) {
        __m256 runs[LANES];
        float scales[2][LANES];
        FOR_UNROLLED (size_t c = 0; c < LANES; c++) {
            float own[2];
            runs[c] = (__m256)round_32(format, columns[c] + i, own);
            scales[0][c] = own[0];
            scales[1][c] = own[1];
        }
        transpose(runs);
        FOR_UNROLLED (size_t h = 0; h < n_halves; h++) {
            __m256i sums = _mm256_setzero_si256();
            FOR_UNROLLED (size_t k = 0; k < n_runs; k++) {
                out[k * stride] = runs[h * n_runs + k];
                sums = _mm256_add_epi16(sums, sum_byte_pairs((__m256i)runs[h * n_runs + k]));
            }
            __m256 scale = _mm256_loadu_ps(scales[h]);
            out[n_runs * stride] = scale;
            out[(n_runs + 1) * stride] = splat(minus_offset(format)) * scale * sum_word_pairs(sums);
            out += (n_runs + 2) * stride;
        }
    }
}

INLINE void pack(enum format format, size_t length, const float *const *columns, size_t n_columns,
                 size_t first, size_t end, void *panel)
{
    if (n_columns <= NARROW_COLUMNS) {
        for (size_t c = 0; c < n_columns; c++)
            pack_narrow(format, columns[c], first, end, narrow_column(format, length, panel, c));
        return;
    }
    size_t n_vectors = DIV_UP(n_columns, LANES);
    for (size_t v = 0; v < n_vectors; v++) {
        const float *lanes[LANES];
        columns_of_vector(columns, n_columns, v, lanes);
        pack_wide(format, lanes, first, end, (__m256 *)panel + v, n_vectors);
    }
}

void avx2_pack_integers(enum format format, size_t length, const float *const *columns,
                        size_t n_columns, size_t first, size_t end, void *panel)
{
    switch (format) {
#define CASE(name, ...)                                                                            \
    case FORMAT_##name: pack(FORMAT_##name, length, columns, n_columns, first, end, panel); break;
        INTEGER_FORMATS(CASE)
#undef CASE
    default: break;
    }
}
