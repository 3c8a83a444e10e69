/* Vectors of four floats, for simd/vector.h. avx2/vector.h says what each function does. */
#ifndef BOUGH_KERNELS_NEON_VECTOR_H
#define BOUGH_KERNELS_NEON_VECTOR_H

#include "kernels/simd/inline.h"

#include <arm_neon.h>

typedef float vec __attribute__((vector_size(16), may_alias));
typedef int32x4_t ivec;
enum { LANES = 4, REGISTERS = 32, MULTIPLIES_WORDS = false };

#define TIER(name) neon_##name
#define PIN(vector) __asm__("" : "+w"(vector))

/* ---- This tier's own ---- */

/* A lane is part of the instruction, so the intrinsics take no variable, even one that unrolling
 * makes constant. This chooses among the four, and then folds away. */
#define BY_LANE(intrinsic, sum, x, scalars, lane)                                                  \
    ((lane) == 0   ? intrinsic(sum, x, scalars, 0)                                                 \
     : (lane) == 1 ? intrinsic(sum, x, scalars, 1)                                                 \
     : (lane) == 2 ? intrinsic(sum, x, scalars, 2)                                                 \
                   : intrinsic(sum, x, scalars, 3))

INLINE uint32x4_t splat_word(const void *from)
{
    uint32_t word;
    memcpy(&word, from, sizeof word);
    return vdupq_n_u32(word);
}

INLINE uint32x4_t lane_bits(void)
{
    return (uint32x4_t){1, 2, 4, 8};
}

INLINE vec widen_halves(uint16x4_t halves)
{
    return vcvt_f32_f16(vreinterpret_f16_u16(halves));
}

/* Four bytes at the start of a vector. Unpinned, they may take a detour through another register.
 */
INLINE uint8x16_t load_word(const void *from)
{
    uint32_t word;
    memcpy(&word, from, sizeof word);
    uint32x4_t words = {word};
    PIN(words);
    return (uint8x16_t)words;
}

/* The same, each at the top of a lane. */
INLINE uint32x4_t raise_bytes(const void *from)
{
    const uint32x4_t places = {0x00FFFFFF, 0x01FFFFFF, 0x02FFFFFF, 0x03FFFFFF};
    return (uint32x4_t)vqtbl1q_u8(load_word(from), (uint8x16_t)places);
}

/* ---- Loads and stores ---- */

INLINE vec splat(float x)
{
    return vdupq_n_f32(x);
}

INLINE vec splat_half(uint16_t half)
{
    return widen_halves(vdup_n_u16(half));
}

INLINE vec load_some(const float *from, size_t n)
{
    if (__builtin_expect(n >= LANES, 1)) return vld1q_f32(from);
    return (vec){from[0], n > 1 ? from[1] : 0, n > 2 ? from[2] : 0, 0};
}

INLINE void store_some(float *to, vec x, size_t n)
{
    if (__builtin_expect(n >= LANES, 1)) {
        vst1q_f32(to, x);
        return;
    }
    to[0] = x[0];
    if (n > 1) to[1] = x[1];
    if (n > 2) to[2] = x[2];
}

INLINE vec load_floats(enum format format, const void *row, size_t i, size_t n)
{
    if (format == FORMAT_F32) return load_some((const float *)row + i, n);
    const uint16_t *from = (const uint16_t *)row + i;
    uint16x4_t halves = n >= LANES
                            ? vld1_u16(from)
                            : (uint16x4_t){from[0], n > 1 ? from[1] : 0, n > 2 ? from[2] : 0, 0};
    return format == FORMAT_F16 ? widen_halves(halves) : (vec)vshll_n_u16(halves, 16);
}

INLINE void store_halves(uint16_t *to, vec x, size_t n)
{
    uint16x4_t halves = vreinterpret_u16_f16(vcvt_f16_f32(x));
    if (__builtin_expect(n >= LANES, 1)) {
        vst1_u16(to, halves);
        return;
    }
    to[0] = halves[0];
    if (n > 1) to[1] = halves[1];
    if (n > 2) to[2] = halves[2];
}

/* A conversion from fixed point brings the bytes down again for nothing. */
INLINE vec load_signed_bytes(const int8_t *from)
{
    return vcvtq_n_f32_s32((int32x4_t)raise_bytes(from), 24);
}

INLINE void load_nibbles(const uint8_t *from, vec *low, vec *high)
{
    uint32x4_t bytes = raise_bytes(from);
    *low = vcvtq_n_f32_u32(bytes << 4, 28);
    *high = vcvtq_f32_u32(bytes >> 28);
}

/* ---- Lane by lane ---- */

INLINE vec multiply_add(vec a, vec b, vec c)
{
    return vfmaq_f32(c, a, b);
}

INLINE ivec add_byte_products(ivec sums, ivec a, ivec b)
{
    return vdotq_s32(sums, (int8x16_t)a, (int8x16_t)b);
}

/* FMAXNM and FMINNM would pass over a quiet NaN, but not a signalling one. */
INLINE vec maximum(vec a, vec b)
{
    return vbslq_f32(vcgtq_f32(a, b), a, b);
}

INLINE vec minimum(vec a, vec b)
{
    return vbslq_f32(vcltq_f32(a, b), a, b);
}

INLINE vec absolute(vec x)
{
    return vabsq_f32(x);
}

INLINE vec where_negative(vec x, vec a, vec b)
{
    return vbslq_f32(vcltzq_s32((int32x4_t)x), a, b);
}

INLINE vec add_to_exponent(vec x, vec shifted)
{
    return (vec)((uint32x4_t)x + ((uint32x4_t)shifted << 23));
}

INLINE vec zero_unless_above(vec x, vec test, float floor)
{
    return (vec)((uint32x4_t)x & vcgtq_f32(test, splat(floor)));
}

INLINE vec keep_first(vec x, size_t n, float other)
{
    if (n >= LANES) return x;
    return vbslq_f32(vcltq_u32(lane_bits(), vdupq_n_u32(1U << n)), x, splat(other));
}

INLINE vec keep_set(vec x, const uint32_t *words, size_t i, float other)
{
    uint32x4_t own = lane_bits() << (uint32_t)(i % 32);
    return vbslq_f32(vtstq_u32(splat_word(words + i / 32), own), x, splat(other));
}

INLINE vec keep_meeting(vec x, const uint64_t *bits, const uint32_t *low, const uint32_t *high,
                        float other)
{
    uint32x4_t meeting = vtstq_u32(splat_word(bits), vld1q_u32(low)) |
                         vtstq_u32(splat_word((const char *)bits + 4), vld1q_u32(high));
    return vbslq_f32(meeting, x, splat(other));
}

/* ---- Across lanes ---- */

INLINE unsigned bits_reaching(vec x, float floor)
{
    return vaddvq_u32(vcgeq_f32(x, splat(floor)) & lane_bits());
}

INLINE size_t pack_lanes(const float *x, unsigned bits, int32_t first, float *values,
                         int32_t *indices)
{
    /* For each four bits, the bytes of the lanes that they choose. */
    enum { A = 0x03020100, B = 0x07060504, C = 0x0B0A0908, D = 0x0F0E0D0C };
    static const uint32_t PLACES[16][LANES] = {
        {0}, {A},    {B},    {A, B},    {C},    {A, C},    {B, C},    {A, B, C},
        {D}, {A, D}, {B, D}, {A, B, D}, {C, D}, {A, C, D}, {B, C, D}, {A, B, C, D},
    };
    /* Counting bits would take a trip through the vector unit. */
    static const uint8_t COUNTS[16] = {0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4};
    uint8x16_t places = (uint8x16_t)vld1q_u32(PLACES[bits & 15]);
    vst1q_f32(values, (vec)vqtbl1q_u8((uint8x16_t)vld1q_f32(x), places));
    vst1q_s32(indices, (int32x4_t)((uint32x4_t)places >> 26) + first);
    return COUNTS[bits & 15];
}

INLINE vec swap_neighbours(vec x)
{
    return vrev64q_f32(x);
}

INLINE float sum_lanes(vec x)
{
    return vaddvq_f32(x);
}

INLINE float max_lanes(vec x)
{
    return vmaxvq_f32(x);
}

INLINE void store_4_sums(float *to, const vec x[4])
{
    vst1q_f32(to, vpaddq_f32(vpaddq_f32(x[0], x[1]), vpaddq_f32(x[2], x[3])));
}

INLINE void transpose(vec rows[LANES])
{
    float64x2_t pairs[LANES];
    FOR_UNROLLED (size_t i = 0; i < LANES; i += 2) {
        pairs[i] = (float64x2_t)vtrn1q_f32(rows[i], rows[i + 1]);
        pairs[i + 1] = (float64x2_t)vtrn2q_f32(rows[i], rows[i + 1]);
    }
    FOR_UNROLLED (size_t i = 0; i < LANES / 2; i++) {
        rows[i] = (vec)vtrn1q_f64(pairs[i], pairs[i + 2]);
        rows[i + 2] = (vec)vtrn2q_f64(pairs[i], pairs[i + 2]);
    }
}

#endif
