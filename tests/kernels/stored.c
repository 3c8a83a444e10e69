#include "kernels/stored.h"

#include "engine/swap_ops.h"
#include "kernels/threads.h"

#include <stdlib.h>
#include <string.h>

struct stored stored_random(struct rng *rng, enum ggml_type type, size_t n_rows, size_t length,
                            bool extreme)
{
    struct stored stored = {.row_bytes = ggml_row_size(type, (int64_t)length)};
    CHECK(row_format_of(type, &stored.format), "no format for %s", ggml_type_name(type));
    size_t n = n_rows * length, skew = 4 * (size_t)rng_int(rng, 0, 7);
    stored.memory = poisoned(skew + n_rows * stored.row_bytes);
    stored.data = (char *)stored.memory + skew;
    stored.values = poisoned(n * sizeof(float));

    float size = 1, sign = 1;
    for (size_t i = 0; i < n; i++) {
        if (i % 16 == 0) size = rng_float(rng, 0.2F, 1);
        if (rng_int(rng, 0, 24) == 0) sign = -sign;
        stored.values[i] = extreme ? sign : size * rng_float(rng, -1, 1);
    }
    ggml_quantize_chunk(type, stored.values, stored.data, 0, (int64_t)n_rows, (int64_t)length,
                        NULL);
    if (type != GGML_TYPE_F32) stored.format.to_float(stored.data, stored.values, (int64_t)n);
    return stored;
}

void stored_free(struct stored *stored)
{
    free(stored->memory);
    free(stored->values);
}
