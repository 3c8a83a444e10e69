/* Decodes integer weights for the wide kernels. */
#include "kernels/avx2/blocks.h"
#include "kernels/avx2/shared.h"
#include "kernels/simd/matmul.h"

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

void avx2_decode_tile(const struct strip *strip, size_t n_rows, size_t first, size_t length,
                      struct tile_row *tile)
{
    size_t offset = format_bytes(&strip->weights.format, first);
    switch (strip->weights.format.id) {
#define CASE(name, ...)                                                                            \
    case FORMAT_##name:                                                                            \
        for (size_t r = 0; r < n_rows; r++)                                                        \
            decode_row(FORMAT_##name, strip_row(strip, r) + offset, length, &tile[r]);             \
        break;
        INTEGER_FORMATS(CASE)
#undef CASE
    default: break;
    }
}
