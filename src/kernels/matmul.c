#include "kernels/matmul.h"

#include "base/util.h"
#include "kernels/kernels.h"

#include <string.h>

/* The columns that go to one matrix. */
struct group {
    size_t matrix, first_column, n_columns, first_panel;
};

/* The columns sorted by matrix. Each thread makes its own copy, which is quicker than a barrier. */
struct layout {
    const float **in; /* [columns] */
    float **out;      /* [columns] */
    struct group *groups;
    size_t n_groups, n_panels;
};

static size_t matrix_of(const struct matmul *matmul, size_t i, size_t j)
{
    if (matmul->n_matrices == 1) return 0;
    if (!matmul->ids) return j * matmul->n_matrices / matmul->n_outer;
    int32_t id;
    memcpy(&id, matmul->ids + i * matmul->ids_stride[0] + j * matmul->ids_stride[1], sizeof id);
    return MIN((size_t)id, matmul->n_matrices - 1);
}

static struct layout lay_out(const struct matmul *matmul, char *memory)
{
    size_t n_columns = matmul->n_inner * matmul->n_outer;
    struct layout layout = {
        .in = (const float **)memory,
        .out = (float **)memory + n_columns,
        .groups = (struct group *)((float **)memory + 2 * n_columns),
    };
    struct group *groups = layout.groups;
    memset(groups, 0, matmul->n_matrices * sizeof *groups);
    for (size_t j = 0; j < matmul->n_outer; j++)
        for (size_t i = 0; i < matmul->n_inner; i++) groups[matrix_of(matmul, i, j)].n_columns++;

    for (size_t m = 0, first = 0; m < matmul->n_matrices; m++) {
        size_t count = groups[m].n_columns;
        groups[m] = (struct group){m, first, 0, layout.n_panels};
        first += count;
        layout.n_panels += DIV_UP(count, PANEL_COLUMNS);
    }
    for (size_t j = 0; j < matmul->n_outer; j++) {
        for (size_t i = 0; i < matmul->n_inner; i++) {
            struct group *group = &groups[matrix_of(matmul, i, j)];
            size_t at = group->first_column + group->n_columns++;
            layout.in[at] =
                (const float *)(matmul->in + i * matmul->in_stride[0] + j * matmul->in_stride[1]);
            layout.out[at] =
                (float *)(matmul->out + i * matmul->out_stride[0] + j * matmul->out_stride[1]);
        }
    }
    for (size_t m = 0; m < matmul->n_matrices; m++)
        if (groups[m].n_columns) groups[layout.n_groups++] = groups[m];
    return layout;
}

/* The panels are taken end to end, and each thread packs an even part of that length. */
static void pack_share(const struct kernels *kernels, const struct matrix *weights,
                       const struct layout *layout, char *panels, const struct worker *worker)
{
    size_t panel_bytes = kernels->panel_bytes(weights->format.id, weights->row_length);
    size_t n_steps = DIV_UP(weights->row_length, PACK_STEP), at, end;
    team_split(worker, layout->n_panels * n_steps, &at, &end);

    const struct group *group = layout->groups;
    while (at < end) {
        size_t panel = at / n_steps, step = at % n_steps, count = MIN(n_steps - step, end - at);
        while (panel >= group->first_panel + DIV_UP(group->n_columns, PANEL_COLUMNS)) group++;
        size_t column = (panel - group->first_panel) * PANEL_COLUMNS;
        kernels->pack(
            weights->format.id, weights->row_length, layout->in + group->first_column + column,
            MIN(PANEL_COLUMNS, group->n_columns - column), step * PACK_STEP,
            MIN((step + count) * PACK_STEP, weights->row_length), panels + panel * panel_bytes);
        at += count;
    }
}

size_t matmul_panel_bytes(const struct kernels *kernels, const struct matmul *matmul)
{
    size_t n_columns = matmul->n_inner * matmul->n_outer;
    size_t n_panels = n_columns / PANEL_COLUMNS + MIN(matmul->n_matrices, n_columns);
    return n_panels * kernels->panel_bytes(matmul->weights.format.id, matmul->weights.row_length);
}

size_t matmul_scratch_bytes(const struct matmul *matmul)
{
    return STRIP_SCRATCH_BYTES + 2 * matmul->n_inner * matmul->n_outer * sizeof(float *) +
           matmul->n_matrices * sizeof(struct group);
}

void matmul_run(const struct kernels *kernels, const struct matmul *matmul, void *panels,
                bool packed, struct worker *worker)
{
    const struct matrix *weights = &matmul->weights;
    struct layout layout = lay_out(matmul, (char *)worker->scratch + STRIP_SCRATCH_BYTES);
    if (!packed) pack_share(kernels, weights, &layout, panels, worker);

    size_t n_strips = DIV_UP(weights->n_rows, STRIP_ROWS);
    team_deal(worker, layout.n_groups * n_strips);

    struct strip strip = {
        .weights = *weights,
        .panel_bytes = kernels->panel_bytes(weights->format.id, weights->row_length),
    };
    for (size_t item; team_take(worker, &item);) {
        const struct group *group = &layout.groups[item / n_strips];
        strip.weights.data = weights->data + group->matrix * matmul->matrix_stride;
        strip.first_row = item % n_strips * STRIP_ROWS;
        strip.n_rows = MIN(STRIP_ROWS, weights->n_rows - strip.first_row);
        strip.panels = (char *)panels + group->first_panel * strip.panel_bytes;
        strip.n_columns = group->n_columns;
        strip.out = layout.out + group->first_column;
        kernels->multiply(&strip, worker->scratch);
    }
}
