/* MUL_MAT, and MUL_MAT_ID for a mixture of experts. */
#include "base/util.h"
#include "engine/kept.h"
#include "engine/swap_ops.h"
#include "kernels/matmul.h"

bool row_format_of(enum ggml_type type, struct row_format *format)
{
    const struct ggml_type_traits *traits = ggml_get_type_traits(type);
    *format = (struct row_format){FORMAT_OTHER, (size_t)traits->blck_size, traits->type_size,
                                  traits->to_float};
    switch (type) {
    case GGML_TYPE_F32: format->id = FORMAT_F32; break;
    case GGML_TYPE_F16: format->id = FORMAT_F16; break;
    case GGML_TYPE_BF16: format->id = FORMAT_BF16; break;
#define CASE(name, ...)                                                                            \
    case GGML_TYPE_##name: format->id = FORMAT_##name; break;
        INTEGER_FORMATS(CASE)
#undef CASE
    default: return traits->to_float && SUPER_BLOCK % traits->blck_size == 0;
    }
    return true;
}

/* Weights are [length, rows, matrices], inputs [length, inner, outer] and ids [inner, outer].
 * All of a token's experts may share one input. */
static bool describe(const struct ggml_tensor *node, struct matmul *matmul)
{
    const struct ggml_tensor *weights = node->src[0], *in = node->src[1], *ids = node->src[2];
    *matmul = (struct matmul){
        .weights = {weights->data, .n_rows = weights->ne[1], weights->ne[0], weights->nb[1]},
        .n_matrices = weights->ne[2],
        .matrix_stride = weights->nb[2],
        .n_inner = node->ne[1],
        .n_outer = node->ne[2],
        .in = in->data,
        .in_stride = {in->ne[1] == 1 ? 0 : in->nb[1], in->nb[2]},
        .out = node->data,
        .out_stride = {node->nb[1], node->nb[2]},
    };
    if (ids) {
        matmul->ids = ids->data;
        matmul->ids_stride[0] = ids->nb[0];
        matmul->ids_stride[1] = ids->nb[1];
    }
    return row_format_of(weights->type, &matmul->weights.format);
}

/* ggml's dequantisers are scalar: 0.25 to 3 ns a weight on Zen 3. That pays only once it is spread
 * over a few columns against llama.cpp's scalar dot products (0.6 ns a weight and column), and over
 * many against its SIMD ones. */
static bool worth_taking(const struct swap *swap, const struct matmul *matmul)
{
    size_t n_columns = matmul->n_inner * matmul->n_outer / matmul->n_matrices;
    return matmul->weights.format.id != FORMAT_OTHER ||
           n_columns >= (swap_engine_has_simd(swap) ? 64 : 3);
}

/* A convolution is a matmul whose columns are its F16 filters. They are widened first. */
static bool has_half_columns(const struct ggml_tensor *in)
{
    return in->type == GGML_TYPE_F16 && ggml_is_contiguous(in);
}

static void widen_columns(const struct swap *swap, const struct ggml_tensor *in,
                          struct matmul *matmul, const struct worker *worker)
{
    struct row_format halves;
    row_format_of(in->type, &halves);
    float *widened = swap_memory(swap, SLOT_WIDENED);
    size_t first, end;
    team_split(worker, (size_t)ggml_nelements(in), &first, &end);
    swap_kernels(swap)->to_float(&halves, (const uint16_t *)in->data + first, widened + first,
                                 end - first);
    team_barrier(worker);
    matmul->in = (const char *)widened;
    for (size_t i = 0; i < 2; i++) matmul->in_stride[i] *= sizeof(float) / sizeof(uint16_t);
}

static bool accept(struct swap *swap, const struct ggml_tensor *node, struct note *note)
{
    const struct ggml_tensor *weights = node->src[0], *in = node->src[1];
    struct matmul matmul;
    if (!has_float_rows(node) || !(has_float_rows(in) || has_half_columns(in)) ||
        node->ne[3] != 1 || weights->ne[0] == 0 || (in->ne[1] != 1 && in->ne[1] != node->ne[1]) ||
        !describe(node, &matmul) || weights->nb[0] != matmul.weights.format.block_bytes ||
        !worth_taking(swap, &matmul))
        return false;

    if (has_half_columns(in) &&
        !swap_reserve(swap, SLOT_WIDENED, (size_t)ggml_nelements(in) * sizeof(float)))
        return false;
    struct memo_key key = {{in}, {(int32_t)weights->type, (int32_t)node->ne[1]}};
    return swap_reserve_scratch(swap, matmul_scratch_bytes(&matmul)) &&
           swap_reserve_memo(swap, SLOT_PANELS, 1, matmul.n_matrices == 1 ? &key : NULL,
                             matmul_panel_bytes(swap_kernels(swap), &matmul), note);
}

/* A bias may follow, so each value has to end up at its token's place. The places between get zeros
 * and not what the buffer last held, on which a softcap's tanh could be slow. */
static void spread_columns(const struct kept *kept, const struct matmul *matmul,
                           const struct worker *worker)
{
    team_barrier(worker);
    size_t column, end;
    for (team_split(worker, matmul->n_inner, &column, &end); column < end; column++)
        kept_spread(kept, (float *)(matmul->out + column * matmul->out_stride[0]));
}

static void run(const struct swap *swap, const struct ggml_tensor *node, const struct note *note,
                struct worker *worker)
{
    struct matmul matmul;
    describe(node, &matmul);
    if (has_half_columns(node->src[1])) widen_columns(swap, node->src[1], &matmul, worker);
    if (note->kept_rows_only) {
        matmul.weights.data = swap_memory(swap, SLOT_KEPT_ROWS);
        matmul.weights.n_rows = swap_kept(swap)->n_tokens;
    }
    matmul_run(swap_kernels(swap), &matmul, swap_memory(swap, note->slot), note->ready, worker);
    if (note->kept_rows_only) spread_columns(swap_kept(swap), &matmul, worker);
}

/* Which experts the columns chose is not looked at: each is taken to have one of its own. */
static bough_part count(const struct swap *swap, const struct ggml_tensor *node,
                        const struct note *note, bough_cost costs[BOUGH_N_PARTS])
{
    struct matmul matmul;
    describe(node, &matmul);
    const struct matrix *weights = &matmul.weights;
    size_t n_rows = note->kept_rows_only ? swap_kept(swap)->n_tokens : weights->n_rows;
    size_t n_columns = matmul.n_inner * matmul.n_outer;
    bough_cost *cost = &costs[BOUGH_PART_MATMUL];
    cost->n_bytes += (double)(MIN(matmul.n_matrices, n_columns) * n_rows *
                              format_bytes(&weights->format, weights->row_length));
    *(format_is_integer(weights->format.id) ? &cost->n_byte_products : &cost->n_float_products) +=
        (double)(n_rows * weights->row_length * n_columns);
    return BOUGH_PART_MATMUL;
}

const struct swap_op swap_matmul = {"MUL_MAT", accept, run, NULL, count};
const struct swap_op swap_experts = {"MUL_MAT_ID", accept, run, NULL, count};
