/* FLASH_ATTN_EXT. Its sources are q [size, tokens, heads], k and v [size, cells, KV heads], the
 * mask [cells, tokens] and the sinks [heads]; its result is [size, heads, tokens]. */
#include "base/util.h"
#include "engine/swap_ops.h"
#include "kernels/attention.h"

#include <string.h>

static bool view_cache(const struct ggml_tensor *tensor, struct cache_view *view)
{
    *view =
        (struct cache_view){tensor->data, .head_size = tensor->ne[0], tensor->nb[1], tensor->nb[2]};
    return row_format_of(tensor->type, &view->format) &&
           tensor->nb[0] == view->format.block_bytes && view->head_size % HEAD_MULTIPLE == 0;
}

static bool describe(const struct ggml_tensor *node, const struct note *note,
                     struct attention *attention)
{
    const struct ggml_tensor *q = node->src[0], *k = node->src[1], *v = node->src[2];
    const struct ggml_tensor *mask = node->src[3], *sinks = node->src[4];
    *attention = (struct attention){
        .n_tokens = q->ne[1],
        .n_cells = k->ne[1],
        .n_heads = q->ne[2],
        .n_kv_heads = k->ne[2],
        .queries = q->data,
        .query_token_stride = q->nb[1],
        .query_head_stride = q->nb[2],
        .mask = mask ? mask->data : NULL,
        .mask_stride = mask ? mask->nb[1] : 0,
        .sinks = sinks ? sinks->data : NULL,
        .scale = note->attention.scale,
        .softcap = note->attention.softcap,
        .out = node->data,
    };
    return view_cache(k, &attention->keys) && view_cache(v, &attention->values);
}

static bool accept(struct swap *swap, const struct ggml_tensor *node, struct note *note)
{
    const struct ggml_tensor *q = node->src[0], *k = node->src[1], *mask = node->src[3];
    struct {
        float scale, alibi, softcap;
    } params;
    memcpy(&params, node->op_params, sizeof params);
    note->attention.scale = params.scale;
    note->attention.softcap = params.softcap;

    /* With ALiBi the mask holds distances; without it, only 0 and minus infinity. */
    struct attention attention;
    if (params.alibi != 0 || !has_float_rows(q) || q->ne[3] != 1 || !ggml_is_contiguous(node) ||
        node->src[2]->ne[2] != k->ne[2] ||
        (mask && (mask->type != GGML_TYPE_F16 || mask->ne[2] != 1)) ||
        !describe(node, note, &attention))
        return false;

    /* The view grows with the cache. Reserve for all of it, so that later steps allocate nothing.
     */
    struct memo_key key = {{mask}, {(int32_t)attention.n_tokens, (int32_t)attention.n_cells}};
    if (k->view_src) attention.n_cells = MAX(attention.n_cells, (size_t)k->view_src->ne[1]);
    return swap_reserve_scratch(swap, attention_scratch_bytes(&attention)) &&
           swap_reserve(swap, SLOT_PARTIALS,
                        attention_partial_bytes(&attention, swap_n_threads(swap))) &&
           swap_reserve_memo(swap, SLOT_PLANS, 2, &key, attention_plan_bytes(&attention), note);
}

static void run(const struct swap *swap, const struct ggml_tensor *node, const struct note *note,
                struct worker *worker)
{
    struct attention attention;
    describe(node, note, &attention);
    attention_run(swap_kernels(swap), &attention, swap_memory(swap, note->slot), note->ready,
                  swap_memory(swap, SLOT_PARTIALS), worker);
}

static bough_part count(const struct swap *swap, const struct ggml_tensor *node,
                        const struct note *note, bough_cost costs[BOUGH_N_PARTS])
{
    struct attention attention;
    describe(node, note, &attention);
    size_t n_pairs, n_cells;
    attention_count(&attention, swap_memory(swap, note->slot), &n_pairs, &n_cells);
    const struct cache_view *keys = &attention.keys, *values = &attention.values;
    size_t head_bytes = format_bytes(&keys->format, keys->head_size) +
                        format_bytes(&values->format, values->head_size);
    bough_cost *cost = &costs[BOUGH_PART_ATTENTION];
    cost->n_bytes += (double)(n_cells * attention.n_kv_heads * head_bytes);
    cost->n_float_products +=
        (double)(n_pairs * attention.n_heads * (keys->head_size + values->head_size));
    return BOUGH_PART_ATTENTION;
}

const struct swap_op swap_attention = {"FLASH_ATTN_EXT", accept, run, NULL, count};
