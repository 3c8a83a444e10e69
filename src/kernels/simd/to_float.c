#include "kernels/scalar/scalar.h"
#include "kernels/simd/vector.h"

INLINE void floats_to_float(enum format format, const void *row, float *out, size_t n)
{
    size_t i = 0;
    FOR_UNROLLED_BY_4 (; i + LANES <= n; i += LANES)
        store_some(out + i, load_floats(format, row, i, LANES), LANES);
    if (i < n) store_some(out + i, load_floats(format, row, i, n - i), n - i);
}

static void q8_0_to_float(const struct block_q8_0 *block, float *out, size_t n)
{
    for (; n; n -= BLOCK, block++) {
        vec scale = splat_half(block->scale);
        FOR_UNROLLED (size_t i = 0; i < BLOCK; i += LANES, out += LANES)
            store_some(out, load_signed_bytes(block->values + i) * scale, LANES);
    }
}

static void q4_0_to_float(const struct block_q4_0 *block, float *out, size_t n)
{
    for (; n; n -= BLOCK, block++, out += BLOCK) {
        vec scale = splat_half(block->scale), offset = scale * splat(-8);
        FOR_UNROLLED (size_t i = 0; i < BLOCK / 2; i += LANES) {
            vec low, high;
            load_nibbles(block->nibbles + i, &low, &high);
            store_some(out + i, multiply_add(low, scale, offset), LANES);
            store_some(out + BLOCK / 2 + i, multiply_add(high, scale, offset), LANES);
        }
    }
}

/* The other integer formats are never widened: weights in them are multiplied as they are, and the
 * cache is not kept in them. */
void TIER(to_float)(const struct row_format *format, const void *row, float *out, size_t n)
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
