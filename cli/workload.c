#include "workload.h"

#include "program.h"

#include <stdlib.h>
#include <sys/resource.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

bough_token workload_token(size_t index, int32_t n_vocab)
{
    return (bough_token)((100 + (uint64_t)index * 7919) % (uint64_t)n_vocab);
}

int workload_read_prefix(bough_tree *tree, size_t n_tokens, bough_branch *root, double *took_ms)
{
    bough_tree_info info;
    TRY_EXIT(bough_tree_get_info(tree, &info, sizeof info));
    bough_sampling sampling;
    bough_sampling_init(&sampling, sizeof sampling);
    sampling.has_seed = sampling.ignore_end = true;
    bough_root_options options;
    bough_root_options_init(&options, sizeof options);
    options.sampling = &sampling;
    TRY_EXIT(bough_branch_create(tree, &options, root));

    bough_token *prompt = calloc(n_tokens, sizeof *prompt);
    if (!prompt) return fail("out of memory");
    for (size_t i = 0; i < n_tokens; i++) prompt[i] = workload_token(i, info.n_vocab);
    double start_ms = elapsed_ms();
    bough_status status = bough_branch_prefill(tree, *root, prompt, n_tokens, 0);
    *took_ms = elapsed_ms() - start_ms;
    free(prompt);
    return exit_code(status);
}

double workload_heap_bytes(void)
{
#ifdef __GLIBC__
    struct mallinfo2 heap = mallinfo2();
    return (double)(heap.uordblks + heap.hblkhd);
#else
    return 0;
#endif
}

double workload_peak_bytes(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
    return (double)usage.ru_maxrss;
#else
    return 1024.0 * (double)usage.ru_maxrss;
#endif
}
