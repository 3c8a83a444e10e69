/* Weights times columns of floats, from one column to a whole prefill, on a team of threads.
 *
 * The weights are read where they lie, in their file's layout. It is the columns that are
 * rearranged ("packed"), in panels of up to PANEL_COLUMNS, once for all threads. */
#ifndef BOUGH_KERNELS_MATMUL_H
#define BOUGH_KERNELS_MATMUL_H

#include "kernels/formats.h"
#include "kernels/team.h"

struct kernels;

enum {
    PANEL_COLUMNS = 16,
    STRIP_ROWS = 24,                /* rows in one item of work */
    STRIP_SCRATCH_BYTES = 64 << 10, /* what a tier may use to multiply a strip */
    PACK_STEP = 2 * BLOCK           /* a panel's packing is split at multiples of this */
};

struct matrix {
    const char *data;
    struct row_format format;
    size_t n_rows, row_length, row_stride; /* strides are in bytes, here and below */
};

/* Column (i, j), for i < n_inner and j < n_outer, is multiplied by one of the matrices: the one
 * that `ids` names (a mixture of experts), or else number j * n_matrices / n_outer. */
struct matmul {
    struct matrix weights; /* the first of them */
    size_t n_matrices, matrix_stride;
    size_t n_inner, n_outer;
    const char *in; /* column (i, j) is row_length floats at i * in_stride[0] + j * in_stride[1] */
    size_t in_stride[2];
    char *out; /* n_rows floats, likewise */
    size_t out_stride[2];
    const char *ids; /* an int32 below n_matrices, likewise; or NULL */
    size_t ids_stride[2];
};

/* What one call of a tier's `multiply` does: up to STRIP_ROWS rows times all of the columns. */
struct strip {
    struct matrix weights;
    size_t first_row, n_rows;
    const char *panels; /* one after another; all but the last are full */
    size_t panel_bytes;
    size_t n_columns;
    float *const *out; /* [n_columns]; the strip writes from first_row on */
};

/* The memory that a matmul needs: shared by the team for panels, and for each worker. */
size_t matmul_panel_bytes(const struct kernels *kernels, const struct matmul *matmul);
size_t matmul_scratch_bytes(const struct matmul *matmul);

/* `packed` says that `panels` still holds these columns from a matmul with one matrix of the same
 * format and row length, as when Q, K and V are made from one input. */
void matmul_run(const struct kernels *kernels, const struct matmul *matmul, void *panels,
                bool packed, struct worker *worker);

#endif
