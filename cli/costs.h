/* The table of `bench step --profile`: each part of a step beside the machine's limit for it. */
#ifndef BOUGH_CLI_COSTS_H
#define BOUGH_CLI_COSTS_H

#include "bough.h"

#include <jansson.h>

struct costs {
    bough_peaks peaks;
    bough_cost parts[BOUGH_N_PARTS + 1]; /* of one step. The last is all that is outside a pass */
};

/* For a tree that has profiled `n_steps`, which took `total_ms`. Returns an exit code. */
int costs_read(const bough_tree *tree, size_t n_steps, double total_ms, struct costs *costs);

void costs_print(const struct costs *costs);

/* NULL if memory runs out. */
json_t *costs_json(const struct costs *costs);

#endif
