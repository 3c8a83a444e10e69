/* Attention over a tree of branches, on a team of threads. It follows a plan (plan.h), so a cell
 * that many tokens share is read once for up to 64 of them and all query heads of its KV head. */
#ifndef BOUGH_KERNELS_ATTENTION_H
#define BOUGH_KERNELS_ATTENTION_H

#include "kernels/formats.h"
#include "kernels/plan.h"
#include "kernels/team.h"

struct kernels;

enum {
    HEAD_MULTIPLE = 8, /* head sizes are multiples of this */
    CELL_TILE = 48,    /* cells that a tier works on at a time */
    /* A tier may multiply in 16 bits where this many queries share cells, and both head sizes are
     * multiples of the second. */
    WORD_QUERIES = 24,
    WORD_MULTIPLE = 32,
    QUERY_PADDING = 48, /* a tier may round a sweep's queries up to a multiple of this */
};

/* The running maximum of a query that has seen no cell. Finite, so that differences are too. */
#define NO_SCORE (-1e30F)

/* Keys or values. Strides are in bytes. */
struct cache_view {
    const char *data;
    struct row_format format;
    size_t head_size, cell_stride, head_stride;
};

/* out[t][h] = the sum over the cells c that token t sees of softmax(score)[c] * values[c], where
 * score[c] = scale * queries[t][h] . keys[c], or softcap * tanh(that / softcap) with a softcap.
 * A token that sees no cell gets zeros. */
struct attention {
    size_t n_tokens, n_cells;
    size_t n_heads, n_kv_heads; /* the first is a multiple of the second */
    const char *queries;        /* keys.head_size floats each */
    size_t query_token_stride, query_head_stride;
    struct cache_view keys, values;
    const char *mask; /* as in plan.h, for all tokens */
    size_t mask_stride;
    const float *sinks; /* NULL, or for each head a score that joins the softmax with no value */
    float scale, softcap;
    float *out; /* [n_tokens][n_heads][values.head_size] */
};

/* A query's softmax so far. Scores are kept in base 2: times log2(e). */
struct partial {
    float top;   /* the largest score */
    float total; /* the sum of 2^(score - top) */
    float padding[HEAD_MULTIPLE - 2];
    float sum[]; /* [values.head_size], the values weighted likewise */
};

struct query {
    const float *vector;
    struct partial *partial;
    uint64_t token; /* its bit in `seen_by` */
};

/* What one call of a tier's `attend` does: adds some cells of one KV head to some partials. */
struct sweep {
    struct cache_view keys, values; /* `data` is at the head */
    float scale, softcap;
    const struct query *queries;
    size_t n_queries;
    const uint32_t *cells;
    size_t n_cells;
    const uint64_t *seen_by;     /* as in a segment */
    const uint32_t *later_cells; /* of the next sweeps, to be fetched meanwhile */
    size_t n_later_cells;
};

/* The memory that attention needs: for its plans, for partials and for each worker. */
size_t attention_plan_bytes(const struct attention *attention);
size_t attention_partial_bytes(const struct attention *attention, size_t n_threads);
size_t attention_scratch_bytes(const struct attention *attention);

/* After attention_run(): the pairs of a token and a cell that it sees, and the cells that the
 * tokens of a plan see, summed over the plans. */
void attention_count(const struct attention *attention, const void *plans, size_t *n_pairs,
                     size_t *n_cells);

/* `planned` says that `plans` still holds those of this mask, from an earlier layer. The result
 * depends on the number of threads in its rounding, but not on how they are scheduled. */
void attention_run(const struct kernels *kernels, const struct attention *attention, void *plans,
                   bool planned, void *partials, struct worker *worker);

#endif
