#include "costs.h"

#include "program.h"
#include "result.h"

#include <math.h>
#include <stdio.h>

static const struct {
    const char *key, *title;
} PARTS[BOUGH_N_PARTS + 1] = {
    [BOUGH_PART_MATMUL] = {"matmul", "matmul"},
    [BOUGH_PART_ATTENTION] = {"attention", "attention"},
    [BOUGH_PART_SMALL_OPS] = {"small_ops", "small ops"},
    [BOUGH_PART_BETWEEN] = {"between", "waits, llama.cpp's ops"},
    [BOUGH_PART_ENGINE] = {"engine", "llama.cpp's set-up"},
    [BOUGH_N_PARTS] = {"tree", "tree and sampler"},
};

int costs_read(const bough_tree *tree, size_t n_steps, double total_ms, struct costs *costs)
{
    bough_tree_info info;
    TRY_EXIT(bough_tree_get_info(tree, &info, sizeof info));
    TRY_EXIT(bough_peaks_measure(info.n_threads, &costs->peaks, sizeof costs->peaks));
    double n = (double)n_steps, rest = total_ms / 1e3 / n;
    for (int i = 0; i < BOUGH_N_PARTS; i++) {
        bough_cost all;
        TRY_EXIT(bough_tree_get_cost(tree, (bough_part)i, &all, sizeof all));
        costs->parts[i] = (bough_cost){all.seconds / n, all.n_bytes / n, all.n_byte_products / n,
                                       all.n_float_products / n};
        rest -= all.seconds / n;
    }
    costs->parts[BOUGH_N_PARTS] = (bough_cost){.seconds = rest};
    return EXIT_OK;
}

/* The least time that a part's reading and its arithmetic could take. They can overlap. */
struct least {
    double memory_ms, arithmetic_ms, share;
};

static struct least least_of(const bough_cost *cost, const bough_peaks *peaks)
{
    double memory = cost->n_bytes / peaks->bytes_per_second;
    double arithmetic = cost->n_byte_products / peaks->byte_products_per_second +
                        cost->n_float_products / peaks->float_products_per_second;
    return (struct least){1e3 * memory, 1e3 * arithmetic, fmax(memory, arithmetic) / cost->seconds};
}

void costs_print(const struct costs *costs)
{
    const bough_peaks *peaks = &costs->peaks;
    printf("\nAt best, a second: %.1f GB read, %.0f G products of bytes, %.0f G of floats\n\n",
           peaks->bytes_per_second / 1e9, peaks->byte_products_per_second / 1e9,
           peaks->float_products_per_second / 1e9);
    printf("%-24s%8s%8s%12s%10s\n", "ms of the mean step", "taken", "memory", "arithmetic",
           "of limit");
    for (size_t i = 0; i < LENGTH_OF(PARTS); i++) {
        const bough_cost *cost = &costs->parts[i];
        printf("%-24s%8.2f", PARTS[i].title, 1e3 * cost->seconds);
        if (cost->n_bytes > 0) {
            struct least least = least_of(cost, peaks);
            printf("%8.2f%12.2f%9.0f%%", least.memory_ms, least.arithmetic_ms, 100 * least.share);
        }
        printf("\n");
    }
}

static json_t *part_json(const bough_cost *cost, const bough_peaks *peaks)
{
    if (cost->n_bytes == 0) return json_pack("{sf}", "ms", 1e3 * cost->seconds);
    struct least least = least_of(cost, peaks);
    return json_pack("{sfsfsfsf}", "ms", 1e3 * cost->seconds, "memory_ms", least.memory_ms,
                     "arithmetic_ms", least.arithmetic_ms, "share_of_limit", least.share);
}

json_t *costs_json(const struct costs *costs)
{
    const bough_peaks *peaks = &costs->peaks;
    json_t *object = json_pack("{s{sfsfsf}}", "peaks", "bytes_per_s", peaks->bytes_per_second,
                               "byte_products_per_s", peaks->byte_products_per_second,
                               "float_products_per_s", peaks->float_products_per_second);
    for (size_t i = 0; i < LENGTH_OF(PARTS); i++)
        object = result_add(object, PARTS[i].key, part_json(&costs->parts[i], peaks));
    return object;
}
