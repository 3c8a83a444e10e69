#include "kernels/simd/matmul.h"

#include "kernels/simd/slots.h"

static size_t panel_bytes(enum format format, size_t length)
{
    size_t column = format_is_integer(format) ? integer_column_bytes(format, length)
                                              : float_column_length(length) * sizeof(float);
    return PANEL_COLUMNS * ROUND_UP(column, 64);
}

void TIER(store_sums)(const struct strip *strip, const strip_sums sums, size_t first_column,
                      size_t n_columns, bool add)
{
    size_t n_vectors = DIV_UP(n_columns, LANES);
    for (size_t v = 0; v < n_vectors; v++) {
        float *const *out = strip->out + first_column + v * LANES;
        size_t n_here = n_columns - v * LANES;
        FOR_UNROLLED (size_t r = 0; r < STRIP_ROWS; r += LANES) {
            if (r >= strip->n_rows) continue;
            vec block[LANES];
            FOR_UNROLLED (size_t i = 0; i < LANES; i++)
                block[i] = r + i < STRIP_ROWS ? sums[(r + i) * n_vectors + v] : splat(0);
            transpose(block);
            size_t n_rows = strip->n_rows - r;
            FOR_UNROLLED (size_t c = 0; c < LANES; c++) {
                if (c >= n_here) continue;
                float *to = out[c] + strip->first_row + r;
                if (add) block[c] += load_some(to, n_rows);
                store_some(to, block[c], n_rows);
            }
        }
    }
}

static void pack(enum format format, size_t length, const float *const *columns, size_t n_columns,
                 size_t first, size_t end, void *panel)
{
    if (format_is_integer(format))
        TIER(pack_integers)(format, length, columns, n_columns, first, end, panel);
    else
        TIER(pack_floats)(length, columns, n_columns, first, end, panel);
}

static void multiply(const struct strip *strip, void *scratch)
{
    bool integer = format_is_integer(strip->weights.format.id);
    size_t n_last = strip->n_columns % PANEL_COLUMNS;
    size_t n_narrow = n_last <= NARROW_COLUMNS ? n_last : 0, n_wide = strip->n_columns - n_narrow;

    struct strip part = *strip;
    if (n_wide) {
        part.n_columns = n_wide;
        (integer ? TIER(integer_wide) : TIER(float_wide))(&part, scratch);
    }
    if (n_narrow) {
        part.n_columns = n_narrow;
        part.panels += n_wide / PANEL_COLUMNS * strip->panel_bytes;
        part.out += n_wide;
        if (integer)
            TIER(integer_narrow)(&part);
        else
            TIER(float_narrow)(&part, scratch);
    }
}

void TIER(fill_matmul)(struct kernels *kernels)
{
    kernels->panel_bytes = panel_bytes;
    kernels->pack = pack;
    kernels->multiply = multiply;
}
