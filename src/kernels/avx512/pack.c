/* Packs columns into the panels of simd/matmul.h, rounded as scalar/matmul.c defines. */
#include "kernels/avx2/shared.h"
#include "kernels/simd/matmul.h"

/* The low bytes of four vectors, side by side in each lane. */
INLINE __m512i join_bytes(const __m512i x[4])
{
    __m512i low = _mm512_mask_blend_epi8(0x2222222222222222U, x[0], _mm512_slli_epi32(x[1], 8));
    __m512i high = _mm512_mask_blend_epi8(0x2222222222222222U, x[2], _mm512_slli_epi32(x[3], 8));
    return _mm512_mask_blend_epi16(0xAAAAAAAAU, low, _mm512_slli_epi32(high, 16));
}

/* One block of each column. The floats are transposed first, so no step looks across lanes. */
INLINE void pack_block(enum format format, const float *const columns[LANES], size_t at, vec *out)
{
    const struct integer_format traits = integer_format(format);
    vec x[BLOCK], top = splat(0);
    FOR_UNROLLED (size_t i = 0; i < traits.input_block; i += LANES) {
        FOR_UNROLLED (size_t c = 0; c < LANES; c++)
            x[i + c] = load_some(columns[c] + at + i, LANES);
        transpose(x + i);
        FOR_UNROLLED (size_t k = i; k < i + LANES; k += 2) {
            vec pair = maximum(absolute(x[k]), absolute(x[k + 1]));
            if (traits.bits == 8) pair = maximum(pair, absolute(x[k] + x[k + 1]));
            top = maximum(top, pair);
        }
    }
    vec inverse = _mm512_maskz_div_ps(_mm512_cmp_ps_mask(top, splat(SMALLEST_INPUT), _CMP_NLT_UQ),
                                      splat(127), top);
    __m512i sum = _mm512_setzero_si512();
    FOR_UNROLLED (size_t k = 0; k < traits.input_block; k += 4) {
        __m512i rounded[4];
        FOR_UNROLLED (size_t i = 0; i < 4; i++) rounded[i] = _mm512_cvtps_epi32(x[k + i] * inverse);
        __m512i run = join_bytes(rounded);
        sum = _mm512_dpbusd_epi32(sum, _mm512_set1_epi8(1), run);
        *out++ = (vec)run;
    }
    out[0] = top * splat(1.0F / 127);
    out[1] = splat(minus_offset(format)) * out[0] * _mm512_cvtepi32_ps(sum);
}

INLINE void pack_wide(enum format format, const float *const columns[LANES], size_t first,
                      size_t end, vec *panel)
{
    const size_t block = integer_format(format).input_block;
    for (size_t i = first; i < end; i += block)
        pack_block(format, columns, i, panel + i / block * (block / 4 + 2));
}

void avx512_pack_integers(enum format format, size_t length, const float *const *columns,
                          size_t n_columns, size_t first, size_t end, void *panel)
{
    if (n_columns <= NARROW_COLUMNS) {
        avx2_pack_integers(format, length, columns, n_columns, first, end, panel);
        return;
    }
    const float *lanes[LANES];
    columns_of_vector(columns, n_columns, 0, lanes);
    switch (format) {
#define CASE(name, ...)                                                                            \
    case FORMAT_##name: pack_wide(FORMAT_##name, lanes, first, end, panel); break;
        INTEGER_FORMATS(CASE)
#undef CASE
    default: break;
    }
}
