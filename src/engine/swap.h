/* Puts bough's kernels in place of llama.cpp's, node by node, as a graph is about to run. */
#ifndef BOUGH_ENGINE_SWAP_H
#define BOUGH_ENGINE_SWAP_H

#include "bough.h"

struct ggml_tensor;
struct kept;
struct kernels;
struct profile;
struct swap;

/* `name` is bough_tree_options.kernels. `*out` is NULL where llama.cpp's kernels stay: for "off",
 * for "auto" on a CPU that we have no SIMD tier for, and when the start-up check fails. */
bough_status swap_create(const char *name, int n_threads, struct swap **out);
void swap_free(struct swap *swap);

/* The tier in use. For NULL, the best one for this CPU, which the sampler still wants. */
const struct kernels *swap_kernels(const struct swap *swap);

/* Lets the output layer leave out the rows of all other tokens, whose logits then mean nothing.
 * Call it once, before the first graph. `kept` has to outlive the swap, which may be NULL. */
void swap_keep_rows(struct swap *swap, const struct kept *kept);

/* The ops charge their time to `profile` while that is on. It has to outlive the swap, which may be
 * NULL. */
void swap_set_profile(struct swap *swap, struct profile *profile);

/* Call before each llama_decode(). Accepts NULL. */
void swap_begin_decode(struct swap *swap);

/* The context's cb_eval, with the swap as its user data. */
bool swap_node(struct ggml_tensor *node, bool ask, void *user);

#endif
