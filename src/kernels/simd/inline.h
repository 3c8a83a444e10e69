/* A kernel is written once with its sizes as parameters, and inlined where they are constants. Its
 * loops then unroll, and its arrays of vectors become registers. */
#ifndef BOUGH_KERNELS_SIMD_INLINE_H
#define BOUGH_KERNELS_SIMD_INLINE_H

#include "base/util.h"
#include "kernels/formats.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#ifdef BOUGH_KEEP_LOOPS /* with a sanitizer's checks in each copy, unrolling takes minutes */
#define FOR_UNROLLED for
#define FOR_UNROLLED_BY_4 for
#elif defined(__clang__) /* given a count, it unrolls before inlining, and then never fully */
#define FOR_UNROLLED _Pragma("clang loop unroll(full)") for
#define FOR_UNROLLED_BY_4 _Pragma("clang loop unroll_count(4)") for
#else
#define FOR_UNROLLED _Pragma("GCC unroll 32") for
#define FOR_UNROLLED_BY_4 _Pragma("GCC unroll 4") for
#endif

/* Calls kernel(count, ...) with the count as a constant, from `fewest` to `most` (at most 4). In an
 * unrolled loop over the counts, Clang would learn it too late to keep the arrays in registers. */
#define WITH_COUNT(kernel, count, fewest, most, ...)                                               \
    do {                                                                                           \
        if ((fewest) <= 1 && (count) == 1) kernel(1, __VA_ARGS__);                                 \
        if ((fewest) <= 2 && (most) >= 2 && (count) == 2) kernel(2, __VA_ARGS__);                  \
        if ((fewest) <= 3 && (most) >= 3 && (count) == 3) kernel(3, __VA_ARGS__);                  \
        if ((most) >= 4 && (count) == 4) kernel(4, __VA_ARGS__);                                   \
    } while (0)

/* The address may lie past the end of its array: a prefetch never faults. */
INLINE void prefetch(const void *base, size_t offset)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    __builtin_prefetch((const char *)((uintptr_t)base + offset));
}

/* The size of a value in F32, F16 or BF16. */
INLINE size_t float_bytes(enum format format)
{
    return format == FORMAT_F32 ? sizeof(float) : sizeof(uint16_t);
}

/* Added to a float, this rounds it to a whole number and leaves that in the low bits. */
#define ROUNDER 0x1.8p23F

#endif
