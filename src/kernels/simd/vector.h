/* The files of this folder are compiled once for each SIMD tier, over that tier's vector.h. It has:
 *
 *   vec, LANES, REGISTERS   a vector of floats, which takes + - * / and []; and how many there are
 *   ivec                    a vector of the integers that products of bytes are summed in
 *   MULTIPLIES_WORDS        whether 16-bit integers multiply twice as fast as floats
 *   TIER(name)              the name with the tier's prefix
 *   PIN(vector)             holds it in a register here. Without that, compilers reorder an
 *                           unrolled chain of sums until it spills, or fold a load into each user
 *
 * and the functions that avx2/vector.h describes. */
#ifndef BOUGH_KERNELS_SIMD_VECTOR_H
#define BOUGH_KERNELS_SIMD_VECTOR_H

#if defined(BOUGH_TIER_AVX2)
#include "kernels/avx2/vector.h"
#elif defined(BOUGH_TIER_AVX512)
#include "kernels/avx512/vector.h"
#elif defined(BOUGH_TIER_NEON)
#include "kernels/neon/vector.h"
#endif

/* The first `n` values of a row, which are whole blocks. */
void TIER(to_float)(const struct row_format *format, const void *row, float *out, size_t n);

/* 2^x for x <= 127, within 3e-7 of it and exact at 0. NaN, and anything at or below `floor` (at
 * least -125), gives 0. */
INLINE vec power_of_2(vec x, float floor)
{
    vec shifted = x + splat(ROUNDER), f = x - (shifted - splat(ROUNDER));
    /* Least largest relative error on [-0.5, 0.5]. */
    vec p = multiply_add(splat(0.00132647272F), f, splat(0.00967151281F));
    p = multiply_add(p, f, splat(0.0555073374F));
    p = multiply_add(p, f, splat(0.240222421F));
    p = multiply_add(p, f, splat(0.693146978F));
    p = multiply_add(p, f, splat(1));
    return zero_unless_above(add_to_exponent(p, shifted), x, floor);
}

/* As many sums as leave room for their operands. Twelve hide the latency of two FMA units. */
enum { SUMS_IN_REGISTERS = REGISTERS * 3 / 4 };

/* sums[r][v] += the sum over k < n of scalars[r * row_stride + k * k_stride] times vector v of the
 * k-th run of `n_vectors` (at most 4) in `vectors`. */
#ifdef BOUGH_TIER_NEON
#include "kernels/neon/products.h"
#else
INLINE void outer_products(vec *sums, size_t n_rows, size_t n_vectors, const float *scalars,
                           size_t row_stride, size_t k_stride, const vec *vectors, size_t n)
{
    FOR_UNROLLED_BY_4 (size_t k = 0; k < n; k++) {
        vec x[4];
        FOR_UNROLLED (size_t v = 0; v < n_vectors; v++) {
            x[v] = vectors[k * n_vectors + v];
            PIN(x[v]);
        }
        FOR_UNROLLED (size_t r = 0; r < n_rows; r++) {
            vec scalar = splat(scalars[r * row_stride + k * k_stride]);
            FOR_UNROLLED (size_t v = 0; v < n_vectors; v++)
                sums[r * n_vectors + v] = multiply_add(scalar, x[v], sums[r * n_vectors + v]);
        }
    }
}
#endif

#endif
