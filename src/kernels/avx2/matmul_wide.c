/* Integer weights times wide panels. */
#include "kernels/avx2/blocks.h"
#include "kernels/avx2/shared.h"
#include "kernels/simd/matmul.h"

enum { SUMS_IN_FLIGHT = 8 }; /* rows times vectors: with the inputs, what the registers hold */

INLINE void decode_row(enum format format, const char *block, size_t length, struct tile_row *row)
{
    const struct integer_format traits = integer_format(format);
    __m256i *bytes = (__m256i *)row->bytes;
    if (traits.has_super_blocks) {
        for (size_t s = 0; s < length / SUPER_BLOCK; s++, block += traits.stored_bytes) {
            size_t at = s * (SUPER_BLOCK / traits.input_block);
            super_block_scales(format, block, (__m256 *)(row->scales + at),
                               (__m256 *)(row->minimums + at));
            FOR_UNROLLED (size_t b = 0; b < 8; b++)
                bytes[8 * s + b] = super_block_bytes(format, block, b);
        }
        return;
    }
    size_t n_blocks = length / BLOCK;
    FOR_UNROLLED_BY_4 (size_t b = 0; b < n_blocks; b++, block += traits.stored_bytes) {
        bytes[b] = block_bytes(format, block);
        __m128 halves = _mm_cvtph_ps(_mm_loadu_si64(block));
        row->scales[b] = halves[0];
        if (traits.has_minimums) row->minimums[b] = -halves[1];
    }
}

/* dots[r][v] = one block of each row times that block of each column. Products are added in 16
 * bits for as many runs as the weights' width allows, and only then widened. */
INLINE void dot_block(enum format format, size_t n_vectors, const struct tile_row *rows, size_t at,
                      const __m256i *inputs, __m256i dots[SUMS_IN_FLIGHT])
{
    const size_t n_rows = SUMS_IN_FLIGHT / n_vectors,
                 n_runs = integer_format(format).input_block / 4;
    const size_t safe = (size_t)128 >> integer_format(format).bits,
                 depth = MAX(MIN(safe, n_runs), 1);
    const __m256i ones = _mm256_set1_epi16(1);

    __m256i words[SUMS_IN_FLIGHT];
    FOR_UNROLLED (size_t k = 0; k < n_runs; k++) {
        __m256i x[2];
        FOR_UNROLLED (size_t v = 0; v < n_vectors; v++) {
            x[v] = inputs[k * n_vectors + v];
            PIN(x[v]);
        }
        FOR_UNROLLED (size_t r = 0; r < n_rows; r++) {
            __m256i weights = splat_word(rows[r].bytes + at + 4 * k);
            FOR_UNROLLED (size_t v = 0; v < n_vectors; v++) {
                size_t i = r * n_vectors + v;
                __m256i product = _mm256_maddubs_epi16(weights, x[v]);
                words[i] = k % depth ? _mm256_add_epi16(words[i], product) : product;
                if (k % depth < depth - 1) {
                    PIN(words[i]);
                    continue;
                }
                product = _mm256_madd_epi16(words[i], ones);
                dots[i] = k < depth ? product : _mm256_add_epi32(dots[i], product);
                PIN(dots[i]);
            }
        }
    }
}

/* A few rows of the tile times one panel. The float sums stay in memory: they are touched once a
 * block, and the registers are needed for the integer ones. */
INLINE void multiply_rows(enum format format, size_t n_vectors, const struct tile_row *rows,
                          size_t length, const __m256 *inputs, __m256 *sums,
                          struct lookahead *ahead)
{
    const size_t n_rows = SUMS_IN_FLIGHT / n_vectors, block = integer_format(format).input_block;
    for (size_t b = 0; b < length / block; b++) {
        lookahead_fetch(ahead, n_rows * block * integer_format(format).bits / 8 / 64 + 1);
        __m256i dots[SUMS_IN_FLIGHT];
        dot_block(format, n_vectors, rows, b * block, (const __m256i *)inputs, dots);
        const __m256 *scales = inputs + block / 4 * n_vectors, *corrections = scales + n_vectors;
        inputs = corrections + n_vectors;

        FOR_UNROLLED (size_t r = 0; r < n_rows; r++) {
            FOR_UNROLLED (size_t v = 0; v < n_vectors; v++) {
                size_t i = r * n_vectors + v;
                __m256 dot = _mm256_cvtepi32_ps(dots[i]), sum = sums[i];
                if (integer_format(format).has_minimums) {
                    dot *= scales[v];
                    sum = _mm256_fmadd_ps(splat(rows[r].minimums[b]), corrections[v], sum);
                } else {
                    dot = _mm256_fmadd_ps(dot, scales[v], corrections[v]);
                }
                sums[i] = _mm256_fmadd_ps(splat(rows[r].scales[b]), dot, sum);
            }
        }
        __asm__("" ::: "memory");
    }
}

INLINE void multiply_strip(enum format format, const struct strip *strip, struct tile_row *tile)
{
    size_t row_length = strip->weights.row_length, n_rows = ROUND_UP(strip->n_rows, LANES);
    size_t block = integer_format(format).input_block;
    struct lookahead ahead = lookahead_start(strip);
    for (size_t first = 0; first < row_length; first += TILE_LENGTH) {
        size_t length = MIN(TILE_LENGTH, row_length - first);
        size_t offset = format_bytes(&strip->weights.format, first);
        for (size_t r = 0; r < n_rows; r++)
            decode_row(format, strip_row(strip, r) + offset, length, &tile[r]);

        const char *panel = strip->panels;
        for (size_t c = 0; c < strip->n_columns; c += PANEL_COLUMNS, panel += strip->panel_bytes) {
            size_t n_columns = MIN(PANEL_COLUMNS, strip->n_columns - c);
            size_t n_vectors = DIV_UP(n_columns, LANES);
            const __m256 *inputs =
                (const __m256 *)panel + first / block * (block / 4 + 2) * n_vectors;
            prefetch_output(strip, c, n_columns);
            strip_sums sums;
            FOR_UNROLLED (size_t i = 0; i < COUNT_OF(sums); i++) {
                __m256 zero = splat(0);
                PIN(zero); /* or this becomes a slow string instruction */
                sums[i] = zero;
            }
            for (size_t r = 0; r < n_rows; r += SUMS_IN_FLIGHT / n_vectors) {
                if (n_vectors == 2)
                    multiply_rows(format, 2, tile + r, length, inputs, sums + 2 * r, &ahead);
                else
                    multiply_rows(format, 1, tile + r, length, inputs, sums + r, &ahead);
            }
            avx2_store_sums(strip, sums, c, n_columns, first > 0);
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

void avx2_integer_wide(const struct strip *strip, void *scratch)
{
#define ENTRY(name, ...) [FORMAT_##name] = wide_##name,
    static void (*const kernels[])(const struct strip *, void *) = {INTEGER_FORMATS(ENTRY)};
    kernels[strip->weights.format.id](strip, scratch);
}
