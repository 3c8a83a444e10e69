/* Rows of logits: shared by forks, never changed, and recycled. A row can lose its values, which a
 * decode then computes again for all that share it. */
#ifndef BOUGH_TREE_ROWS_H
#define BOUGH_TREE_ROWS_H

#include "base/alloc.h"
#include "base/list.h"
#include "sample/softmax.h"

struct row {
    struct link link; /* among the rows that may be dropped; of a spare, among the spares */
    float *logits;    /* NULL while it is dropped */
    uint64_t last_call;
    uint32_t n_refs;
    bool edited; /* the caller wrote it */
    bool pinned; /* no decode gives it again: it is edited, or follows an embedding row */
    bool has_softmax;
    struct softmax softmax;
};

struct rows {
    const struct kernels *kernels;
    size_t n_vocab;
    struct link used; /* by last use */
    size_t n_held;    /* rows with values, pinned ones too */
    size_t max_held;  /* see rows_trim() */
    struct link spare_rows, spare_values;
    size_t n_spare_rows, n_spare_values;
    size_t max_spares; /* what is released beyond these is freed */
    uint64_t call;     /* the number of the tree's latest batched call */
};

void rows_init(struct rows *rows, const struct kernels *kernels, size_t n_vocab, size_t max_spares,
               size_t max_held);

/* Frees the spares. */
void rows_free(struct rows *rows);

/* Makes sure of `n` spares, at most max_spares, so that as many rows_take() cannot fail. */
bough_status rows_reserve(struct rows *rows, size_t n);

/* A spare row, filled with a copy of `logits`. It may be written until a branch gets it. */
struct row *rows_take(struct rows *rows, const float *logits);

/* A new row that is dropped from the start. */
bough_status rows_make_dropped(struct rows *rows, struct row **row);

/* Gives a dropped row its values. Needs a spare. */
void rows_refill(struct rows *rows, struct row *row, const float *logits);

void rows_pin(struct row *row);

/* Counts as a use in the latest call. */
void rows_touch(struct rows *rows, struct row *row);

/* Drops the rows that have been unused longest, down to max_held, but none of the latest call. */
void rows_trim(struct rows *rows);

/* Gives up the reference at `row`, if there is one, and sets it to NULL. */
void rows_release(struct rows *rows, struct row **row);

/* The row's softmax is worked out once. */
struct softmax rows_softmax(const struct rows *rows, struct row *row);
double rows_logprob(const struct rows *rows, struct row *row, bough_token token);

#endif
