#include "kernels/avx2/blocks.h"
#include "kernels/scalar/scalar.h"

INLINE void floats_to_float(enum format format, const void *row, float *out, size_t n)
{
    size_t i = 0;
    FOR_UNROLLED_BY_4 (; i + LANES <= n; i += LANES)
        _mm256_storeu_ps(out + i, load_floats(format, row, i));
    if (i < n) store_some(out + i, load_last_floats(format, row, i, n), n - i);
}

static void q8_0_to_float(const struct block_q8_0 *block, float *out, size_t n)
{
    for (; n; n -= BLOCK, block++) {
        __m256 scale = splat_half(block->scale);
        FOR_UNROLLED (size_t i = 0; i < BLOCK; i += LANES, out += LANES)
            _mm256_storeu_ps(out, widen_bytes(_mm_loadu_si64(block->values + i)) * scale);
    }
}

static void q4_0_to_float(const struct block_q4_0 *block, float *out, size_t n)
{
    for (; n; n -= BLOCK, block++, out += BLOCK) {
        __m256 scale = splat_half(block->scale), offset = scale * splat(-8);
        FOR_UNROLLED (size_t i = 0; i < BLOCK / 2; i += LANES) {
            __m256i bytes = _mm256_cvtepu8_epi32(_mm_loadu_si64(block->nibbles + i));
            __m256 low = _mm256_cvtepi32_ps(bytes & _mm256_set1_epi32(15));
            __m256 high = _mm256_cvtepi32_ps(_mm256_srli_epi32(bytes, 4));
            _mm256_storeu_ps(out + i, _mm256_fmadd_ps(low, scale, offset));
            _mm256_storeu_ps(out + BLOCK / 2 + i, _mm256_fmadd_ps(high, scale, offset));
        }
    }
}

/* The other integer formats are never widened: weights in them are multiplied as they are, and the
 * cache is not kept in them. */
void avx2_to_float(const struct row_format *format, const void *row, float *out, size_t n)
{
    switch (format->id) {
    case FORMAT_F32: memcpy(out, row, n * sizeof *out); break;
    case FORMAT_F16: floats_to_float(FORMAT_F16, row, out, n); break;
    case FORMAT_BF16: floats_to_float(FORMAT_BF16, row, out, n); break;
    case FORMAT_Q8_0: q8_0_to_float(row, out, n); break;
    case FORMAT_Q4_0: q4_0_to_float(row, out, n); break;
    default: scalar_to_float(format, row, out, n);
    }
}
