/* A panel is its columns one after another, as floats that are rounded already. */
#include "kernels/matmul.h"
#include "base/util.h"
#include "kernels/scalar/scalar.h"

#include <math.h>
#include <string.h>

static size_t panel_bytes(enum format format, size_t length)
{
    (void)format;
    return PANEL_COLUMNS * length * sizeof(float);
}

/* Rounds a block to whole multiples of one scale, between -127 and 127.
 *
 * For 8-bit weights the sum of each pair of neighbours must fit that range too. SIMD without a dot
 * product instruction multiplies bytes in pairs and adds each pair in 16 bits; with weights shifted
 * to 0..255, it is this bound that keeps the sum from saturating. */
static void round_block(enum format format, const float *x, float *out)
{
    size_t n = integer_format(format).input_block;
    float top = 0;
    for (size_t i = 0; i < n; i++) {
        top = MAX(top, fabsf(x[i]));
        if (integer_format(format).bits == 8) top = MAX(top, fabsf(x[i] + x[i ^ 1]));
    }
    float scale = top * (1.0F / 127), inverse = top < SMALLEST_INPUT ? 0 : 127 / top;
    for (size_t i = 0; i < n; i++) out[i] = nearbyintf(x[i] * inverse) * scale;
}

static void pack(enum format format, size_t length, const float *const *columns, size_t n_columns,
                 size_t first, size_t end, void *panel)
{
    for (size_t c = 0; c < n_columns; c++) {
        float *out = (float *)panel + c * length;
        if (!format_is_integer(format)) {
            memcpy(out + first, columns[c] + first, (end - first) * sizeof *out);
            continue;
        }
        for (size_t i = first; i < end; i += integer_format(format).input_block)
            round_block(format, columns[c] + i, out + i);
    }
}

static void multiply(const struct strip *strip, void *scratch)
{
    const struct matrix *weights = &strip->weights;
    float *values = scratch;
    for (size_t r = strip->first_row; r < strip->first_row + strip->n_rows; r++) {
        const char *row = weights->data + r * weights->row_stride;
        for (size_t c = 0; c < strip->n_columns; c++) strip->out[c][r] = 0;

        for (size_t first = 0; first < weights->row_length; first += SUPER_BLOCK) {
            size_t n = MIN(SUPER_BLOCK, weights->row_length - first);
            scalar_to_float(&weights->format, row + format_bytes(&weights->format, first), values,
                            n);
            for (size_t c = 0; c < strip->n_columns; c++) {
                const float *x = (const float *)strip->panels + c * weights->row_length + first;
                float sum = 0;
                for (size_t i = 0; i < n; i++) sum += values[i] * x[i];
                strip->out[c][r] += sum;
            }
        }
    }
}

void scalar_fill_matmul(struct kernels *kernels)
{
    kernels->panel_bytes = panel_bytes;
    kernels->pack = pack;
    kernels->multiply = multiply;
}
