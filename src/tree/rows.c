#include "tree/rows.h"

#include "base/util.h"

#include <string.h>

/* A spare of either kind starts with its link. */
static void push_spare(struct link *spares, size_t *n_spares, void *spare)
{
    *(struct link *)spare = (struct link){0};
    list_touch(spares, spare);
    ++*n_spares;
}

/* The newest, which is the likeliest to be in the CPU's cache. */
static void *pop_spare(struct link *spares, size_t *n_spares)
{
    struct link *spare = spares->older;
    list_remove(spare);
    --*n_spares;
    return spare;
}

static bough_status reserve_spares(struct link *spares, size_t *n_spares, size_t n, size_t n_bytes)
{
    while (*n_spares < n) {
        void *spare = mem_alloc_aligned(1, MAX(n_bytes, sizeof(struct link)));
        if (!spare) return FAIL_NO_MEMORY();
        push_spare(spares, n_spares, spare);
    }
    return BOUGH_OK;
}

void rows_init(struct rows *rows, const struct kernels *kernels, size_t n_vocab, size_t max_spares,
               size_t max_held)
{
    *rows = (struct rows){kernels, n_vocab, .max_held = max_held, .max_spares = max_spares};
    list_init(&rows->used);
    list_init(&rows->spare_rows);
    list_init(&rows->spare_values);
}

void rows_free(struct rows *rows)
{
    while (rows->n_spare_rows > 0) bough_free(pop_spare(&rows->spare_rows, &rows->n_spare_rows));
    while (rows->n_spare_values > 0)
        bough_free(pop_spare(&rows->spare_values, &rows->n_spare_values));
}

bough_status rows_reserve(struct rows *rows, size_t n)
{
    TRY(reserve_spares(&rows->spare_rows, &rows->n_spare_rows, n, sizeof(struct row)));
    return reserve_spares(&rows->spare_values, &rows->n_spare_values, n,
                          rows->n_vocab * sizeof(float));
}

static struct row *new_row(struct rows *rows)
{
    struct row *row = pop_spare(&rows->spare_rows, &rows->n_spare_rows);
    *row = (struct row){.n_refs = 1};
    return row;
}

struct row *rows_take(struct rows *rows, const float *logits)
{
    struct row *row = new_row(rows);
    rows_refill(rows, row, logits);
    return row;
}

bough_status rows_make_dropped(struct rows *rows, struct row **row)
{
    TRY(reserve_spares(&rows->spare_rows, &rows->n_spare_rows, 1, sizeof(struct row)));
    *row = new_row(rows);
    return BOUGH_OK;
}

void rows_refill(struct rows *rows, struct row *row, const float *logits)
{
    row->logits = pop_spare(&rows->spare_values, &rows->n_spare_values);
    memcpy(row->logits, logits, rows->n_vocab * sizeof(float));
    row->has_softmax = false;
    rows->n_held++;
    rows_touch(rows, row);
}

void rows_pin(struct row *row)
{
    row->pinned = true;
    list_remove(&row->link);
}

void rows_touch(struct rows *rows, struct row *row)
{
    row->last_call = rows->call;
    if (row->logits && !row->pinned) list_touch(&rows->used, &row->link);
}

static void drop_values(struct rows *rows, struct row *row)
{
    if (!row->logits) return;
    list_remove(&row->link);
    if (rows->n_spare_values < rows->max_spares)
        push_spare(&rows->spare_values, &rows->n_spare_values, row->logits);
    else
        bough_free(row->logits);
    row->logits = NULL;
    rows->n_held--;
}

void rows_trim(struct rows *rows)
{
    while (rows->n_held > rows->max_held) {
        struct row *oldest = list_oldest(&rows->used);
        if (!oldest || oldest->last_call == rows->call) return;
        drop_values(rows, oldest);
    }
}

void rows_release(struct rows *rows, struct row **row)
{
    struct row *released = *row;
    *row = NULL;
    if (!released || --released->n_refs > 0) return;
    drop_values(rows, released);
    if (rows->n_spare_rows < rows->max_spares)
        push_spare(&rows->spare_rows, &rows->n_spare_rows, released);
    else
        bough_free(released);
}

struct softmax rows_softmax(const struct rows *rows, struct row *row)
{
    if (!row->has_softmax)
        row->softmax = softmax_of(rows->kernels, row->logits, NULL, rows->n_vocab, NULL);
    row->has_softmax = true;
    return row->softmax;
}

double rows_logprob(const struct rows *rows, struct row *row, bough_token token)
{
    return softmax_logprob(rows_softmax(rows, row), row->logits[token]);
}
