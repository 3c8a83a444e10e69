/* What the benchmarks of trees share: a prefix to read, and the process's memory. */
#ifndef BOUGH_CLI_WORKLOAD_H
#define BOUGH_CLI_WORKLOAD_H

#include "bough.h"

/* Scattered ids. No kernel's time depends on what a prompt says. */
bough_token workload_token(size_t index, int32_t n_vocab);

/* Makes a seeded root that never ends, and reads `n_tokens` of those. Returns an exit code. */
int workload_read_prefix(bough_tree *tree, size_t n_tokens, bough_branch *root, double *took_ms);

/* What is allocated, by llama.cpp as well as by us. Only glibc tells; elsewhere it is 0. */
double workload_heap_bytes(void);

/* The most that has been resident. */
double workload_peak_bytes(void);

#endif
