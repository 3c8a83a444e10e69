/* ROPE, on x [size, heads, tokens] with a position for each token and optional divisors of the
 * frequencies. llama.cpp takes the sines and cosines again for Q and K of every layer; here the
 * first such node leaves a table for the rest. Several axes of position are left to llama.cpp. */
#include "base/util.h"
#include "engine/swap_ops.h"

#include <math.h>
#include <string.h>

_Static_assert(sizeof(struct rope_params) == sizeof(int32_t[MEMO_NUMBERS]), "they are the key");

static bool accept(struct swap *swap, const struct ggml_tensor *node, struct note *note)
{
    struct {
        int32_t unused, n_turned, mode, unused_too, n_trained;
        float base, position_scale, extrapolation, magnitude, beta_fast, beta_slow;
    } params;
    memcpy(&params, node->op_params, sizeof params);
    if (!has_float_rows(node) || !has_float_rows(node->src[0]) || node->ne[3] != 1 ||
        (params.mode != GGML_ROPE_TYPE_NORMAL && params.mode != GGML_ROPE_TYPE_NEOX))
        return false;

    struct rope_params *rope = &note->rope;
    *rope = (struct rope_params){params.n_turned,      params.mode == GGML_ROPE_TYPE_NEOX,
                                 params.base,          params.position_scale,
                                 params.extrapolation, .magnitude = params.magnitude};
    if (rope->extrapolation != 0) { /* YaRN */
        rope->magnitude *= 1 + 0.1F * logf(1 / rope->position_scale);
        ggml_rope_yarn_corr_dims(params.n_turned, params.n_trained, params.base, params.beta_fast,
                                 params.beta_slow, rope->ramp);
    }
    struct memo_key key = {.tensors = {node->src[1], node->src[2]}};
    memcpy(key.numbers, rope, sizeof key.numbers);
    return swap_reserve_memo(swap, SLOT_ANGLES, 2, &key,
                             node->ne[2] * 2 * rope->n_turned * sizeof(float), note);
}

/* A token's cosines and then its signed sines, as `rotate` takes them. The angles are rounded as
 * llama.cpp rounds them: at large positions another order of the products shows in the logits. */
static void fill_angles(const struct rope_params *rope, int32_t position, const float *divisors,
                        float *cosines)
{
    float *sines = cosines + rope->n_turned;
    float step = powf(rope->base, -2.0F / (float)rope->n_turned), turn = (float)position;
    for (int32_t pair = 0; pair < rope->n_turned / 2; pair++) {
        float plain = divisors ? turn / divisors[pair] : turn;
        float past_ramp =
            ((float)pair - rope->ramp[0]) / MAX(0.001F, rope->ramp[1] - rope->ramp[0]);
        float mix = (1 - fminf(1, fmaxf(0, past_ramp))) * rope->extrapolation;
        float angle = rope->position_scale * plain * (1 - mix) + plain * mix;

        int32_t i = rope->halves ? pair : 2 * pair;
        int32_t j = rope->halves ? pair + rope->n_turned / 2 : i + 1;
        cosines[i] = cosines[j] = cosf(angle) * rope->magnitude;
        sines[j] = sinf(angle) * rope->magnitude;
        sines[i] = -sines[j];
        turn *= step;
    }
}

/* Every node splits the tokens alike, so a thread reads only angles that it wrote itself. */
static void run(const struct swap *swap, const struct ggml_tensor *node, const struct note *note,
                struct worker *worker)
{
    const struct ggml_tensor *x = node->src[0], *divisors = node->src[2];
    const int32_t *positions = node->src[1]->data;
    size_t n_turned = note->rope.n_turned, n_rest = node->ne[0] - n_turned, first, end;
    team_split(worker, node->ne[2], &first, &end);
    for (size_t t = first; t < end; t++) {
        float *angles = (float *)swap_memory(swap, note->slot) + t * 2 * n_turned;
        if (!note->ready)
            fill_angles(&note->rope, positions[t], divisors ? divisors->data : NULL, angles);
        for (int64_t h = 0; h < node->ne[1]; h++) {
            const float *in = (const float *)((char *)x->data + t * x->nb[2] + h * x->nb[1]);
            float *out = (float *)((char *)node->data + t * node->nb[2] + h * node->nb[1]);
            swap_kernels(swap)->rotate(out, in, angles, angles + n_turned, note->rope.halves,
                                       n_turned);
            if (n_rest) memmove(out + n_turned, in + n_turned, n_rest * sizeof *out);
        }
    }
}

const struct swap_op swap_rope = {"ROPE", accept, run, NULL, NULL};
