/* Reading stored rows into vectors. `format` is a constant wherever these are inlined. */
#ifndef BOUGH_KERNELS_AVX2_BLOCKS_H
#define BOUGH_KERNELS_AVX2_BLOCKS_H

#include "kernels/avx2/vector.h"
#include "kernels/formats.h"

/* The first `n` values of a row, which are whole blocks. */
void avx2_to_float(const struct row_format *format, const void *row, float *out, size_t n);

/* ---- Floats ---- */

/* Values i to i + 7. */
INLINE __m256 load_floats(enum format format, const void *row, size_t i)
{
    if (format == FORMAT_F32) return _mm256_loadu_ps((const float *)row + i);
    __m128i halves = load_16_bytes((const uint16_t *)row + i);
    if (format == FORMAT_F16) return _mm256_cvtph_ps(halves);
    return (__m256)_mm256_slli_epi32(_mm256_cvtepu16_epi32(halves), 16);
}

/* Values i to n - 1, fewer than eight, and then zeros. */
INLINE __m256 load_last_floats(enum format format, const void *row, size_t i, size_t n)
{
    size_t size = format == FORMAT_F32 ? sizeof(float) : sizeof(uint16_t);
    _Alignas(float) char padded[LANES * sizeof(float)] = {0};
    memcpy(padded, (const char *)row + i * size, (n - i) * size);
    return load_floats(format, padded, 0);
}

/* ---- Integers. A weight is scale * (byte - offset), or scale * byte - minimum. ---- */

#define FOR_EACH_INTEGER_FORMAT(X)                                                                 \
    X(FORMAT_Q8_0) X(FORMAT_Q4_0) X(FORMAT_Q5_0) X(FORMAT_Q4_K) X(FORMAT_Q5_K) X(FORMAT_Q6_K)

INLINE bool has_super_blocks(enum format format)
{
    return format >= FORMAT_Q4_K;
}

INLINE bool has_minimums(enum format format)
{
    return format == FORMAT_Q4_K || format == FORMAT_Q5_K;
}

INLINE unsigned value_bits(enum format format)
{
    return format == FORMAT_Q8_0                            ? 8
           : format == FORMAT_Q6_K                          ? 6
           : format == FORMAT_Q5_0 || format == FORMAT_Q5_K ? 5
                                                            : 4;
}

/* Of a block, or of a super-block where the format has those. */
INLINE size_t stored_bytes(enum format format)
{
    switch (format) {
    case FORMAT_Q8_0: return sizeof(struct block_q8_0);
    case FORMAT_Q4_0: return sizeof(struct block_q4_0);
    case FORMAT_Q5_0: return sizeof(struct block_q5_0);
    case FORMAT_Q4_K: return sizeof(struct block_q4_k);
    case FORMAT_Q5_K: return sizeof(struct block_q5_k);
    default: return sizeof(struct block_q6_k);
    }
}

INLINE __m256i low_nibbles(__m256i bytes)
{
    return _mm256_and_si256(bytes, _mm256_set1_epi8(15));
}

INLINE __m256i spread_nibbles(const uint8_t nibbles[16])
{
    __m256i twice = _mm256_broadcastsi128_si256(load_16_bytes(nibbles));
    return low_nibbles(_mm256_srlv_epi64(twice, _mm256_setr_epi64x(0, 0, 4, 4)));
}

/* The bits from `from` up of each byte, moved to start at bit 4 and cut by `mask`. */
INLINE __m256i high_bits(__m256i bytes, int from, char mask)
{
    bytes = from < 4 ? _mm256_slli_epi16(bytes, 4 - from) : _mm256_srli_epi16(bytes, from - 4);
    return _mm256_and_si256(bytes, _mm256_set1_epi8(mask));
}

/* The 32 bytes of a block, or of block `b` of a super-block. */
INLINE __m256i block_bytes(enum format format, const void *block, size_t b)
{
    const struct block_q8_0 *q8_0 = block;
    const struct block_q4_0 *q4_0 = block;
    const struct block_q5_0 *q5_0 = block;
    const struct block_q4_k *q4_k = block;
    const struct block_q5_k *q5_k = block;
    const struct block_q6_k *q6_k = block;
    switch (format) {
    case FORMAT_Q8_0: return _mm256_xor_si256(load_bytes(q8_0->values), _mm256_set1_epi8(-128));
    case FORMAT_Q4_0: return spread_nibbles(q4_0->nibbles);
    case FORMAT_Q5_0: {
        const int64_t ones = 0x0101010101010101;
        __m256i bit = _mm256_set1_epi64x((int64_t)0x8040201008040201U);
        __m256i bits = _mm256_shuffle_epi8(splat_word(q5_0->bits),
                                           _mm256_setr_epi64x(0, ones, 2 * ones, 3 * ones));
        __m256i set = _mm256_cmpeq_epi8(bits & bit, bit);
        return spread_nibbles(q5_0->nibbles) | (set & _mm256_set1_epi8(16));
    }
    case FORMAT_Q4_K:
    case FORMAT_Q5_K: {
        const uint8_t *nibbles = format == FORMAT_Q4_K ? q4_k->nibbles : q5_k->nibbles;
        __m256i bytes = load_bytes(nibbles + b / 2 * BLOCK);
        bytes = low_nibbles(b % 2 ? _mm256_srli_epi16(bytes, 4) : bytes);
        if (format == FORMAT_Q4_K) return bytes;
        return bytes | high_bits(load_bytes(q5_k->bits), (int)b, 0x10);
    }
    default: {
        __m256i bytes = load_bytes(q6_k->nibbles + (b / 4 * 2 + b % 2) * BLOCK);
        bytes = low_nibbles(b / 2 % 2 ? _mm256_srli_epi16(bytes, 4) : bytes);
        return bytes |
               high_bits(load_bytes(q6_k->bit_pairs + b / 4 * BLOCK), (int)(b % 4 * 2), 0x30);
    }
    }
}

/* The scale of a format without super-blocks, as a half float. */
INLINE uint16_t block_scale(const void *block)
{
    return *(const uint16_t *)block;
}

INLINE __m256 widen_bytes(__m128i bytes)
{
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(bytes));
}

/* Sixteen floats: eight scales and eight minimums, or Q6_K's sixteen scales. */
INLINE void super_block_scales(enum format format, const void *block, __m256 out[2])
{
    if (format == FORMAT_Q6_K) {
        const struct block_q6_k *q6_k = block;
        __m128i small = load_16_bytes(q6_k->scales);
        out[0] = widen_bytes(small) * splat_half(q6_k->scale);
        out[1] = widen_bytes(_mm_srli_si128(small, 8)) * splat_half(q6_k->scale);
        return;
    }
    /* The words are: both halves; scales 0-3; minimums 0-3; the low nibbles of the rest. */
    const struct k_scales *scales = block;
    __m128i words = load_16_bytes(scales);
    __m128i low = _mm_srlv_epi32(_mm_shuffle_epi32(words, _MM_SHUFFLE(3, 2, 3, 1)),
                                 _mm_setr_epi32(0, 0, 0, 4));
    __m128i high = _mm_srli_epi32(_mm_shuffle_epi32(words, _MM_SHUFFLE(2, 2, 1, 1)), 2);
    __m128i small = (low & _mm_setr_epi32(0x3F3F3F3F, 0x0F0F0F0F, 0x3F3F3F3F, 0x0F0F0F0F)) |
                    (high & _mm_setr_epi32(0, 0x30303030, 0, 0x30303030));
    out[0] = widen_bytes(small) * splat_half(scales->scale);
    out[1] = widen_bytes(_mm_srli_si128(small, 8)) * splat_half(scales->minimum);
}

#endif
