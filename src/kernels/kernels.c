#include "kernels/kernels.h"

#include "kernels/scalar/scalar.h"

#include <pthread.h>

#ifdef BOUGH_HAVE_AVX2
#include "kernels/avx2/slots.h"

#include <cpuid.h>

static bool cpu_has_avx2(void)
{
    /* The built-in also asks whether the system saves the wide registers; not every compiler's
     * knows F16C. */
    unsigned a, b, c, d;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
}
#endif

static struct kernels tiers[2];
static size_t n_tiers;

static void fill_tiers(void)
{
    struct kernels table = {.name = "scalar"};
    scalar_fill_logits(&table);
    scalar_fill_matmul(&table);
    scalar_fill_attention(&table);
    scalar_fill_rows(&table);
    tiers[n_tiers++] = table;

#ifdef BOUGH_HAVE_AVX2
    if (cpu_has_avx2()) {
        table.name = "avx2";
        avx2_fill_logits(&table);
        avx2_fill_matmul(&table);
        avx2_fill_attention(&table);
        avx2_fill_rows(&table);
        tiers[n_tiers++] = table;
    }
#endif
}

static size_t count_tiers(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_tiers);
    return n_tiers;
}

const struct kernels *kernels_tier(size_t index)
{
    return index < count_tiers() ? &tiers[index] : NULL;
}

const struct kernels *kernels_best(void)
{
    return &tiers[count_tiers() - 1];
}
