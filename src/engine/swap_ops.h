/* What the swap and its ops share.
 *
 * llama.cpp shows us each node of a graph before the graph runs. An op of ours that accepts a node
 * notes what it will need in the node's own parameters, and the node becomes a custom op. It stays
 * one when llama.cpp reuses the graph, so nothing about a graph has to be kept anywhere else. */
#ifndef BOUGH_ENGINE_SWAP_OPS_H
#define BOUGH_ENGINE_SWAP_OPS_H

#include "engine/swap.h"
#include "kernels/kernels.h"
#include "kernels/team.h"

#include <ggml.h>

enum { MEMO_NUMBERS = 8 };

/* Work that one node leaves for later ones of the same graph: the tensors and numbers it is of. */
struct memo_key {
    const struct ggml_tensor *tensors[2];
    int32_t numbers[MEMO_NUMBERS];
};

/* Models alternate between two kinds of layer at most (a sliding window and a full one), so masks
 * and angles have two slots each. */
enum slot {
    SLOT_SCRATCH,
    SLOT_PARTIALS,
    SLOT_PANELS,
    SLOT_WIDENED,
    SLOT_KEPT_ROWS,
    SLOT_PLANS,
    SLOT_ANGLES = SLOT_PLANS + 2,
    N_SLOTS = SLOT_ANGLES + 2
};

struct rope_params {
    int32_t n_turned, halves;
    float base, position_scale, extrapolation, magnitude, ramp[2];
};

/* Kept in the node, after the custom op's own parameters. */
struct note {
    uint8_t op;   /* its place in the table of ops */
    uint8_t slot; /* of its memo */
    bool ready;   /* an earlier node has filled that slot */
    union {
        struct {
            float scale, softcap;
        } attention;
        struct rope_params rope;
        float epsilon;
        struct {
            enum activation activation;
            bool gate_last;
        };
        bool kept_rows_only;
    };
};

struct swap_op {
    const char *name; /* ggml's: the numbers of its ops differ between builds */
    /* False leaves the node to llama.cpp. Runs on one thread, before the graph. */
    bool (*accept)(struct swap *swap, const struct ggml_tensor *node, struct note *note);
    void (*run)(const struct swap *swap, const struct ggml_tensor *node, const struct note *note,
                struct worker *worker);
    /* May be NULL. `next` is an ADD or a MUL that alone reads the result of `node`, which was
     * accepted. True if `node` now does that op too, with `operand`. */
    bool (*absorb)(struct ggml_tensor *node, const struct swap_op *next,
                   struct ggml_tensor *operand);
    /* NULL for a small op. Adds the work of a node that has run to its part, and returns that. */
    bough_part (*count)(const struct swap *swap, const struct ggml_tensor *node,
                        const struct note *note, bough_cost costs[BOUGH_N_PARTS]);
};

extern const struct swap_op swap_matmul, swap_experts, swap_attention, swap_rope, swap_add,
    swap_mul, swap_rms_norm, swap_norm, swap_unary, swap_glu, swap_set_rows, swap_cast;

/* For `accept`. Those that return false are out of memory. */
size_t swap_n_threads(const struct swap *swap);
bool swap_engine_has_simd(const struct swap *swap); /* llama.cpp was built for AVX2 or NEON */
bool swap_reserve(struct swap *swap, enum slot slot, size_t n_bytes);
bool swap_reserve_scratch(struct swap *swap, size_t n_bytes_a_thread);
/* Picks one of `n_slots` for the work that `key` names; a NULL key is never found again. */
bool swap_reserve_memo(struct swap *swap, enum slot first, size_t n_slots,
                       const struct memo_key *key, size_t n_bytes, struct note *note);

/* For `run`. */
void *swap_memory(const struct swap *swap, size_t slot);
const struct kept *swap_kept(const struct swap *swap);

/* The op of ours that the node has become, or NULL. */
const struct swap_op *swap_op_of(const struct swap *swap, const struct ggml_tensor *node);

struct output_layer {
    const struct kept *kept;               /* NULL if all rows are wanted */
    const struct ggml_tensor *packed_from; /* whose kept rows SLOT_KEPT_ROWS holds, or NULL */
};

/* If `node` holds the logits, and a matmul of ours can make them from the packed rows, that matmul.
 * Otherwise NULL, which costs only time. */
struct ggml_tensor *output_find_matmul(struct swap *swap, struct output_layer *layer,
                                       struct ggml_tensor *node);

/* False for a type that ggml cannot turn into floats. */
bool row_format_of(enum ggml_type type, struct row_format *format);

static inline bool has_float_rows(const struct ggml_tensor *tensor)
{
    return tensor->type == GGML_TYPE_F32 && tensor->nb[0] == sizeof(float);
}

/* Runs a tiny graph with and without the swap, and says whether the results agree. It needs at most
 * SWAP_CHECK_BYTES of panels and of scratch. */
enum { SWAP_CHECK_BYTES = 128 << 10 };
bool swap_check(struct swap *swap);

/* Asks llama.cpp's CPU back end what it was built for. */
bool engine_has_simd(void);

#endif
