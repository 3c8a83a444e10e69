/* The small ops between the matmuls, which work a row at a time. A build of llama.cpp for any x86
 * runs them without wide vectors, and they would then take a fifth of a prefill. */
#include "engine/swap_ops.h"

#include <string.h>

/* Counts a thread's share of the rows of `shape` in three dimensions. */
struct rows {
    const struct ggml_tensor *shape;
    size_t at, end;
    int64_t index[3];
};

static struct rows share_rows(const struct ggml_tensor *shape, const struct worker *worker)
{
    struct rows rows = {.shape = shape};
    team_split(worker, (size_t)ggml_nrows(shape), &rows.at, &rows.end);
    int64_t at = (int64_t)rows.at, outer = at / shape->ne[1];
    rows.index[0] = at % shape->ne[1];
    rows.index[1] = outer % shape->ne[2];
    rows.index[2] = outer / shape->ne[2];
    return rows;
}

static void next_row(struct rows *rows)
{
    rows->at++;
    for (int d = 0; d < 3 && ++rows->index[d] == rows->shape->ne[d + 1]; d++) rows->index[d] = 0;
}

/* That row of a tensor, which repeats where it is smaller. */
static float *row_of(const struct ggml_tensor *tensor, const struct rows *rows)
{
    char *row = tensor->data;
    for (int d = 0; d < 3; d++) {
        int64_t index = rows->index[d], n = tensor->ne[d + 1];
        if (n > 1) row += (index < n ? index : index % n) * tensor->nb[d + 1];
    }
    return (float *)row;
}

static float *row_if_any(const struct ggml_tensor *tensor, const struct rows *rows)
{
    return tensor ? row_of(tensor, rows) : NULL;
}

/* ---- ADD and MUL ---- */

static bool accept_pair(struct swap *swap, const struct ggml_tensor *node, struct note *note)
{
    (void)swap, (void)note;
    return has_float_rows(node) && has_float_rows(node->src[0]) && has_float_rows(node->src[1]) &&
           node->src[1]->ne[0] == node->ne[0];
}

static void run_pair(void (*kernel)(float *, const float *, const float *, size_t),
                     const struct ggml_tensor *node, const struct worker *worker)
{
    for (struct rows rows = share_rows(node, worker); rows.at < rows.end; next_row(&rows))
        kernel(row_of(node, &rows), row_of(node->src[0], &rows), row_of(node->src[1], &rows),
               node->ne[0]);
}

static void run_add(const struct swap *swap, const struct ggml_tensor *node,
                    const struct note *note, struct worker *worker)
{
    (void)note;
    run_pair(swap_kernels(swap)->add, node, worker);
}

static void run_mul(const struct swap *swap, const struct ggml_tensor *node,
                    const struct note *note, struct worker *worker)
{
    (void)note;
    run_pair(swap_kernels(swap)->mul, node, worker);
}

const struct swap_op swap_add = {"ADD", accept_pair, run_add, NULL, NULL};
const struct swap_op swap_mul = {"MUL", accept_pair, run_mul, NULL, NULL};

/* ---- RMS_NORM and NORM, which take over their weights as src[1] and biases as src[2] ---- */

static bool accept_norm(struct swap *swap, const struct ggml_tensor *node, struct note *note)
{
    (void)swap;
    memcpy(&note->epsilon, node->op_params, sizeof note->epsilon);
    return has_float_rows(node) && has_float_rows(node->src[0]);
}

static void run_rms_norm(const struct swap *swap, const struct ggml_tensor *node,
                         const struct note *note, struct worker *worker)
{
    for (struct rows rows = share_rows(node, worker); rows.at < rows.end; next_row(&rows))
        swap_kernels(swap)->rms_norm(row_of(node, &rows), row_of(node->src[0], &rows),
                                     row_if_any(node->src[1], &rows), note->epsilon, node->ne[0]);
}

static void run_norm(const struct swap *swap, const struct ggml_tensor *node,
                     const struct note *note, struct worker *worker)
{
    for (struct rows rows = share_rows(node, worker); rows.at < rows.end; next_row(&rows))
        swap_kernels(swap)->layer_norm(row_of(node, &rows), row_of(node->src[0], &rows),
                                       row_if_any(node->src[1], &rows),
                                       row_if_any(node->src[2], &rows), note->epsilon, node->ne[0]);
}

static bool absorb_weights(struct ggml_tensor *norm, const struct swap_op *next,
                           struct ggml_tensor *operand)
{
    if (next != &swap_mul || norm->src[1]) return false;
    norm->src[1] = operand;
    return true;
}

static bool absorb_weights_then_biases(struct ggml_tensor *norm, const struct swap_op *next,
                                       struct ggml_tensor *operand)
{
    if (norm->src[2]) return false;
    if (next != &swap_add) return absorb_weights(norm, next, operand);
    norm->src[2] = operand;
    return true;
}

const struct swap_op swap_rms_norm = {"RMS_NORM", accept_norm, run_rms_norm, absorb_weights, NULL};
const struct swap_op swap_norm = {"NORM", accept_norm, run_norm, absorb_weights_then_biases, NULL};

/* ---- UNARY, and GLU: from two tensors, or from the two halves of one ---- */

static bool accept_unary(struct swap *swap, const struct ggml_tensor *node, struct note *note)
{
    (void)swap;
    switch (ggml_get_unary_op(node)) {
    case GGML_UNARY_OP_SILU: note->activation = ACTIVATION_SILU; break;
    case GGML_UNARY_OP_GELU_QUICK: note->activation = ACTIVATION_GELU_QUICK; break;
    case GGML_UNARY_OP_GELU: note->activation = ACTIVATION_GELU_TANH; break;
    case GGML_UNARY_OP_GELU_ERF: note->activation = ACTIVATION_GELU_ERF; break;
    default: return false;
    }
    return has_float_rows(node) && has_float_rows(node->src[0]);
}

static void run_unary(const struct swap *swap, const struct ggml_tensor *node,
                      const struct note *note, struct worker *worker)
{
    for (struct rows rows = share_rows(node, worker); rows.at < rows.end; next_row(&rows))
        swap_kernels(swap)->activate(note->activation, row_of(node, &rows),
                                     row_of(node->src[0], &rows), NULL, node->ne[0]);
}

static bool accept_glu(struct swap *swap, const struct ggml_tensor *node, struct note *note)
{
    (void)swap;
    switch (ggml_get_glu_op(node)) {
    case GGML_GLU_OP_SWIGLU: note->activation = ACTIVATION_SILU; break;
    case GGML_GLU_OP_GEGLU_QUICK: note->activation = ACTIVATION_GELU_QUICK; break;
    case GGML_GLU_OP_GEGLU: note->activation = ACTIVATION_GELU_TANH; break;
    case GGML_GLU_OP_GEGLU_ERF: note->activation = ACTIVATION_GELU_ERF; break;
    default: return false;
    }
    note->gate_last = node->op_params[1];
    return has_float_rows(node) && has_float_rows(node->src[0]) &&
           (!node->src[1] || has_float_rows(node->src[1]));
}

static void run_glu(const struct swap *swap, const struct ggml_tensor *node,
                    const struct note *note, struct worker *worker)
{
    size_t n = node->ne[0];
    for (struct rows rows = share_rows(node, worker); rows.at < rows.end; next_row(&rows)) {
        const float *gate = row_of(node->src[0], &rows), *up = gate;
        if (node->src[1])
            up = row_of(node->src[1], &rows);
        else if (note->gate_last)
            gate += n;
        else
            up += n;
        swap_kernels(swap)->activate(note->activation, row_of(node, &rows), gate, up, n);
    }
}

const struct swap_op swap_unary = {"UNARY", accept_unary, run_unary, NULL, NULL};
const struct swap_op swap_glu = {"GLU", accept_glu, run_glu, NULL, NULL};

/* ---- SET_ROWS: new keys and values into an F16 cache ---- */

static bool accept_set_rows(struct swap *swap, const struct ggml_tensor *node, struct note *note)
{
    (void)swap, (void)note;
    return node->type == GGML_TYPE_F16 && node->nb[0] == sizeof(uint16_t) &&
           has_float_rows(node->src[0]) && ggml_is_matrix(node->src[0]) &&
           node->src[1]->type == GGML_TYPE_I64 && ggml_is_contiguous(node->src[1]);
}

static void run_set_rows(const struct swap *swap, const struct ggml_tensor *node,
                         const struct note *note, struct worker *worker)
{
    (void)note;
    const int64_t *cells = node->src[1]->data;
    for (struct rows rows = share_rows(node->src[0], worker); rows.at < rows.end; next_row(&rows))
        swap_kernels(swap)->to_half((uint16_t *)((char *)node->data + cells[rows.at] * node->nb[1]),
                                    row_of(node->src[0], &rows), node->ne[0]);
}

const struct swap_op swap_set_rows = {"SET_ROWS", accept_set_rows, run_set_rows, NULL, NULL};

/* ---- CPY: an encoder has no cache, and casts its keys, values and mask to F16 ---- */

static bool accept_cast(struct swap *swap, const struct ggml_tensor *node, struct note *note)
{
    (void)swap, (void)note;
    return node->type == GGML_TYPE_F16 && node->nb[0] == sizeof(uint16_t) &&
           has_float_rows(node->src[0]) && ggml_are_same_shape(node, node->src[0]);
}

static void run_cast(const struct swap *swap, const struct ggml_tensor *node,
                     const struct note *note, struct worker *worker)
{
    (void)note;
    for (struct rows rows = share_rows(node, worker); rows.at < rows.end; next_row(&rows))
        swap_kernels(swap)->to_half((uint16_t *)row_of(node, &rows), row_of(node->src[0], &rows),
                                    node->ne[0]);
}

const struct swap_op swap_cast = {"CPY", accept_cast, run_cast, NULL, NULL};
