#include "engine/swap.h"

#include "kernels/kernels.h"

bough_status swap_create(const char *name, int n_threads, struct swap **swap)
{
    (void)name, (void)n_threads;
    *swap = NULL;
    return BOUGH_OK;
}

void swap_free(struct swap *swap)
{
    (void)swap;
}

const struct kernels *swap_kernels(const struct swap *swap)
{
    (void)swap;
    return kernels_best();
}

void swap_begin_decode(struct swap *swap)
{
    (void)swap;
}

bool swap_node(struct ggml_tensor *node, bool ask, void *user)
{
    (void)node, (void)ask, (void)user;
    return false;
}
