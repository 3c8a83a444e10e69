/* Integer weights times wide panels, with VNNI. A panel is one vector wide. */
#include "kernels/avx2/shared.h"
#include "kernels/avx512/blocks.h"
#include "kernels/simd/matmul.h"

/* Each has an integer and a float sum in registers. */
enum { SUMS_IN_FLIGHT = 12 };

INLINE void decode_row(enum format format, const char *block, size_t length, struct tile_row *row)
{
    const struct integer_format traits = integer_format(format);
    __m512i *bytes = (__m512i *)row->bytes;
    if (traits.has_super_blocks) {
        for (size_t s = 0; s < length / SUPER_BLOCK; s++, block += traits.stored_bytes) {
            size_t at = s * (SUPER_BLOCK / traits.input_block);
            super_block_scales(format, block, (__m256 *)(row->scales + at),
                               (__m256 *)(row->minimums + at));
            FOR_UNROLLED (size_t p = 0; p < PAIRS; p++)
                bytes[PAIRS * s + p] = super_pair_bytes(format, block, p);
        }
        return;
    }
    size_t n_blocks = length / BLOCK;
    for (size_t b = 0; b < n_blocks; b += 2, block += 2 * traits.stored_bytes) {
        const char *second = b + 1 < n_blocks ? block + traits.stored_bytes : block;
        bytes[b / 2] = pair_bytes(format, block, second);
        /* Both scales, and then both bases. */
        __m128 halves =
            _mm_cvtph_ps(_mm_unpacklo_epi16(_mm_loadu_si64(block), _mm_loadu_si64(second)));
        _mm_storel_pi((__m64 *)(row->scales + b), halves);
        if (traits.has_minimums) _mm_storeh_pi((__m64 *)(row->minimums + b), -halves);
    }
}

/* A few rows of the tile times one or two panels, which are `panel_vectors` apart. With two, a
 * broadcast serves both: one alone keeps the load units as busy as the multipliers. */
INLINE void multiply_rows(enum format format, size_t n_panels, const struct tile_row *rows,
                          size_t length, const vec *inputs, size_t panel_vectors, strip_sums *out,
                          size_t first_row, struct lookahead *ahead)
{
    const struct integer_format traits = integer_format(format);
    const size_t n_rows = SUMS_IN_FLIGHT / n_panels, n_runs = traits.input_block / 4;
    vec sums[SUMS_IN_FLIGHT];
    FOR_UNROLLED (size_t i = 0; i < SUMS_IN_FLIGHT; i++) sums[i] = splat(0);

    for (size_t b = 0; b < length / traits.input_block; b++, inputs += n_runs + 2) {
        lookahead_fetch(ahead, n_rows * traits.input_block * traits.bits / 8 / 64 + 1);
        __m512i dots[SUMS_IN_FLIGHT];
        FOR_UNROLLED (size_t i = 0; i < SUMS_IN_FLIGHT; i++) dots[i] = _mm512_setzero_si512();
        FOR_UNROLLED (size_t k = 0; k < n_runs; k++) {
            __m512i x[2];
            FOR_UNROLLED (size_t p = 0; p < n_panels; p++) {
                x[p] = (__m512i)inputs[p * panel_vectors + k];
                PIN(x[p]);
            }
            FOR_UNROLLED (size_t r = 0; r < n_rows; r++) {
                __m512i weights = splat_word(rows[r].bytes + b * traits.input_block + 4 * k);
                FOR_UNROLLED (size_t p = 0; p < n_panels; p++)
                    dots[p * n_rows + r] = _mm512_dpbusd_epi32(dots[p * n_rows + r], weights, x[p]);
            }
        }
        FOR_UNROLLED (size_t p = 0; p < n_panels; p++) {
            vec scale = inputs[p * panel_vectors + n_runs];
            vec correction = inputs[p * panel_vectors + n_runs + 1];
            FOR_UNROLLED (size_t r = 0; r < n_rows; r++) {
                vec dot = _mm512_cvtepi32_ps(dots[p * n_rows + r]), *sum = &sums[p * n_rows + r];
                if (traits.has_minimums) {
                    dot *= scale;
                    *sum = multiply_add(splat(rows[r].minimums[b]), correction, *sum);
                } else {
                    dot = multiply_add(dot, scale, correction);
                }
                *sum = multiply_add(splat(rows[r].scales[b]), dot, *sum);
            }
        }
    }
    FOR_UNROLLED (size_t i = 0; i < SUMS_IN_FLIGHT; i++)
        out[i / n_rows][first_row + i % n_rows] = sums[i];
}

INLINE void multiply_strip(enum format format, const struct strip *strip, struct tile_row *tile)
{
    size_t row_length = strip->weights.row_length, block = integer_format(format).input_block;
    size_t panel_vectors = strip->panel_bytes / sizeof(vec);
    struct lookahead ahead = lookahead_start(strip);
    for (size_t first = 0; first < row_length; first += TILE_LENGTH) {
        size_t length = MIN(TILE_LENGTH, row_length - first);
        size_t offset = format_bytes(&strip->weights.format, first);
        for (size_t r = 0; r < STRIP_ROWS; r++)
            decode_row(format, strip_row(strip, r) + offset, length, &tile[r]);

        const vec *inputs = (const vec *)strip->panels + first / block * (block / 4 + 2);
        for (size_t c = 0; c < strip->n_columns; c += 2 * PANEL_COLUMNS) {
            size_t n_columns = MIN(2 * PANEL_COLUMNS, strip->n_columns - c);
            prefetch_output(strip, c, n_columns);
            strip_sums sums[2];
            if (n_columns > PANEL_COLUMNS) {
                for (size_t r = 0; r < STRIP_ROWS; r += SUMS_IN_FLIGHT / 2)
                    multiply_rows(format, 2, tile + r, length, inputs, panel_vectors, sums, r,
                                  &ahead);
                avx512_store_sums(strip, sums[1], c + PANEL_COLUMNS, n_columns - PANEL_COLUMNS,
                                  first > 0);
            } else {
                for (size_t r = 0; r < STRIP_ROWS; r += SUMS_IN_FLIGHT)
                    multiply_rows(format, 1, tile + r, length, inputs, 0, sums, r, &ahead);
            }
            avx512_store_sums(strip, sums[0], c, MIN(n_columns, PANEL_COLUMNS), first > 0);
            inputs += 2 * panel_vectors;
        }
    }
}

/* For a single panel a tile is not worth making: Q8_0 needs only its sign bits turned, which the
 * units that do not multiply have time for. That saves a quarter on Zen 5. */
static void multiply_q8_0_in_place(const struct strip *strip)
{
    enum { N_ROWS = 8, N_RUNS = BLOCK / 4, STEP_BYTES = N_ROWS * sizeof(struct block_q8_0) };
    const __m512i signs = _mm512_set1_epi8(-128);
    strip_sums out;
    prefetch_output(strip, 0, strip->n_columns);
    for (size_t first = 0; first < STRIP_ROWS; first += N_ROWS) {
        const struct block_q8_0 *rows[N_ROWS];
        vec sums[N_ROWS] = {0};
        FOR_UNROLLED (size_t r = 0; r < N_ROWS; r++)
            rows[r] = (const struct block_q8_0 *)strip_row(strip, first + r);
        size_t ahead = STRIP_ROWS * strip->weights.row_stride;
        const vec *inputs = (const vec *)strip->panels;
        for (size_t b = 0; b < strip->weights.row_length / BLOCK; b++, inputs += N_RUNS + 2) {
            FOR_UNROLLED (size_t i = 0; i < STEP_BYTES; i += 64)
                prefetch(rows[0], ahead + b * STEP_BYTES + i);
            __m512i dots[N_ROWS];
            FOR_UNROLLED (size_t r = 0; r < N_ROWS; r++) dots[r] = _mm512_setzero_si512();
            FOR_UNROLLED (size_t k = 0; k < N_RUNS; k++) {
                __m512i x = (__m512i)inputs[k];
                PIN(x);
                FOR_UNROLLED (size_t r = 0; r < N_ROWS; r++) {
                    __m512i weights =
                        _mm512_xor_epi32(signs, splat_word(rows[r][b].values + 4 * k));
                    dots[r] = _mm512_dpbusd_epi32(dots[r], weights, x);
                }
            }
            FOR_UNROLLED (size_t r = 0; r < N_ROWS; r++) {
                vec dot =
                    multiply_add(_mm512_cvtepi32_ps(dots[r]), inputs[N_RUNS], inputs[N_RUNS + 1]);
                sums[r] = multiply_add(splat_half(rows[r][b].scale), dot, sums[r]);
            }
        }
        FOR_UNROLLED (size_t r = 0; r < N_ROWS; r++) out[first + r] = sums[r];
    }
    avx512_store_sums(strip, out, 0, strip->n_columns, false);
}

#define DEFINE(name, ...)                                                                          \
    static void wide_##name(const struct strip *strip, void *scratch)                              \
    {                                                                                              \
        multiply_strip(FORMAT_##name, strip, scratch);                                             \
    }
INTEGER_FORMATS(DEFINE)

void avx512_integer_wide(const struct strip *strip, void *scratch)
{
#define ENTRY(name, ...) [FORMAT_##name] = wide_##name,
    static void (*const kernels[])(const struct strip *, void *) = {INTEGER_FORMATS(ENTRY)};
    if (strip->weights.format.id == FORMAT_Q8_0 && strip->n_columns <= PANEL_COLUMNS)
        multiply_q8_0_in_place(strip);
    else
        kernels[strip->weights.format.id](strip, scratch);
}
