/* Loops that do one thing as fast as the CPU can, to measure the other kernels against. */
#include "kernels/simd/slots.h"
#include "kernels/simd/vector.h"

static double only_multiply(bool bytes, size_t n_rounds)
{
    enum { N_SUMS = 12 };
    vec floats[N_SUMS] = {0}, x = splat(0);
    ivec integers[N_SUMS] = {0}, y = (ivec)x;
    for (size_t round = 0; !bytes && round < n_rounds; round++) {
        FOR_UNROLLED (size_t i = 0; i < N_SUMS; i++) {
            PIN(x);
            floats[i] = multiply_add(x, x, floats[i]);
        }
    }
    for (size_t round = 0; bytes && round < n_rounds; round++) {
        FOR_UNROLLED (size_t i = 0; i < N_SUMS; i++) {
            PIN(y);
            integers[i] = add_byte_products(integers[i], y, y);
        }
    }
    /* The sums are zero, which the compiler cannot know. */
    FOR_UNROLLED (size_t i = 0; i < N_SUMS; i++) x += floats[i] + (vec)integers[i];
    return (double)(n_rounds * N_SUMS * (bytes ? sizeof(vec) : LANES)) + x[0];
}

/* In several streams, each fetched well ahead, as the matmul reads its weights. */
static float only_read(const float *x, size_t n)
{
    enum { STREAMS = 4, LINE = 16, AHEAD = 4096 };
    vec sums[STREAMS] = {0};
    for (size_t i = 0; i < n / STREAMS; i += LINE) {
        FOR_UNROLLED (size_t s = 0; s < STREAMS; s++) {
            const float *line = x + s * (n / STREAMS) + i;
            prefetch(line, AHEAD);
            sums[s] += load_some(line, LANES);
        }
    }
    return sum_lanes(sums[0] + sums[1] + sums[2] + sums[3]);
}

void TIER(fill_peaks)(struct kernels *kernels)
{
    kernels->only_multiply = only_multiply;
    kernels->only_read = only_read;
}
