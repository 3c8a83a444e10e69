#include "kernels/kernels.h"

#include "kernels/scalar/scalar.h"
#include "kernels/simd/slots.h"

#include <pthread.h>

#ifdef BOUGH_HAVE_AVX2
#include <cpuid.h>

static bool cpu_has_avx2(void)
{
    /* The built-in also asks whether the system saves the wide registers; not every compiler's
     * knows F16C. */
    unsigned a, b, c, d;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
}

static bool cpu_has_avx512(void)
{
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512vnni");
}
#endif

#if defined(BOUGH_HAVE_NEON) && defined(__APPLE__)
#include <sys/sysctl.h>

static bool cpu_has_dot_product(void)
{
    int has = 0;
    size_t size = sizeof has;
    return sysctlbyname("hw.optional.arm.FEAT_DotProd", &has, &size, NULL, 0) == 0 && has;
}
#elif defined(BOUGH_HAVE_NEON)
#include <sys/auxv.h>

static bool cpu_has_dot_product(void)
{
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
}
#endif

static struct kernels tiers[3];
static size_t n_tiers;

/* Starts from the tier below. */
#define ADD_TIER(table, tier)                                                                      \
    do {                                                                                           \
        (table).name = #tier;                                                                      \
        tier##_fill_logits(&(table));                                                              \
        tier##_fill_matmul(&(table));                                                              \
        tier##_fill_attention(&(table));                                                           \
        tier##_fill_rows(&(table));                                                                \
        tier##_fill_peaks(&(table));                                                               \
        tiers[n_tiers++] = (table);                                                                \
    } while (0)

static void fill_tiers(void)
{
    struct kernels table = {.name = "scalar"};
    scalar_fill_logits(&table);
    scalar_fill_matmul(&table);
    scalar_fill_attention(&table);
    scalar_fill_rows(&table);
    tiers[n_tiers++] = table;
#ifdef BOUGH_HAVE_AVX2
    if (cpu_has_avx2()) ADD_TIER(table, avx2);
    if (cpu_has_avx2() && cpu_has_avx512()) ADD_TIER(table, avx512);
#endif
#ifdef BOUGH_HAVE_NEON
    if (cpu_has_dot_product()) ADD_TIER(table, neon);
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
