#include "kernels/attention.h"
#include "base/util.h"
#include "kernels/scalar/scalar.h"

#include <math.h>

static float score_of(const struct sweep *sweep, const float *query, const float *key)
{
    float score = 0;
    for (size_t i = 0; i < sweep->keys.head_size; i++) score += query[i] * key[i];
    score *= sweep->scale;
    if (sweep->softcap != 0) score = sweep->softcap * tanhf(score / sweep->softcap);
    return score * (float)M_LOG2E;
}

static void add_cell(struct partial *partial, float score, const float *value, size_t size)
{
    float top = MAX(partial->top, score);
    float kept = exp2f(partial->top - top), weight = exp2f(score - top);
    partial->top = top;
    partial->total = partial->total * kept + weight;
    for (size_t i = 0; i < size; i++) partial->sum[i] = partial->sum[i] * kept + value[i] * weight;
}

static void attend(const struct sweep *sweep, void *scratch)
{
    const struct cache_view *keys = &sweep->keys, *values = &sweep->values;
    float *key = scratch, *value = key + keys->head_size;
    for (size_t c = 0; c < sweep->n_cells; c++) {
        size_t cell = sweep->cells[c];
        scalar_to_float(&keys->format, keys->data + cell * keys->cell_stride, key, keys->head_size);
        scalar_to_float(&values->format, values->data + cell * values->cell_stride, value,
                        values->head_size);
        for (size_t q = 0; q < sweep->n_queries; q++) {
            const struct query *query = &sweep->queries[q];
            if (sweep->seen_by && !(sweep->seen_by[cell] & query->token)) continue;
            add_cell(query->partial, score_of(sweep, query->vector, key), value, values->head_size);
        }
    }
}

void scalar_fill_attention(struct kernels *kernels)
{
    kernels->attend = attend;
}
