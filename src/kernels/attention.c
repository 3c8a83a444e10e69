#include "kernels/attention.h"

#include "base/util.h"
#include "kernels/kernels.h"

#include <math.h>
#include <string.h>

/* An item of work is one plan, one KV head and one part of the cells. A step has a single plan and
 * few heads, so it is the parts that keep the threads busy. Their partials are merged at the end.
 */
enum { ITEMS_PER_THREAD = 6, MIN_PART_CELLS = 256, MAX_LATER_CELLS = 1024 };

struct run {
    const struct kernels *kernels;
    const struct attention *attention;
    char *plans, *partials;
    size_t n_parts;
};

static size_t count_plans(const struct attention *attention)
{
    return DIV_UP(attention->n_tokens, PLAN_TOKENS);
}

static size_t heads_per_kv_head(const struct attention *attention)
{
    return attention->n_heads / attention->n_kv_heads;
}

static size_t partial_bytes(const struct attention *attention)
{
    return sizeof(struct partial) + attention->values.head_size * sizeof(float);
}

static size_t most_queries(const struct attention *attention)
{
    return ROUND_UP(MIN(attention->n_tokens, PLAN_TOKENS) * heads_per_kv_head(attention),
                    QUERY_PADDING);
}

/* Never smaller for more cells or threads. */
static size_t count_parts(const struct attention *attention, size_t n_threads)
{
    if (n_threads == 1) return 1;
    size_t n_wholes = count_plans(attention) * attention->n_kv_heads;
    size_t for_balance = DIV_UP(ITEMS_PER_THREAD * n_threads, n_wholes);
    size_t worthwhile = MAX(attention->n_cells / MIN_PART_CELLS, 2);
    return MIN(for_balance, worthwhile);
}

size_t attention_plan_bytes(const struct attention *attention)
{
    return count_plans(attention) * plan_bytes(attention->n_cells);
}

size_t attention_partial_bytes(const struct attention *attention, size_t n_threads)
{
    return count_parts(attention, n_threads) * attention->n_heads * attention->n_tokens *
           partial_bytes(attention);
}

static size_t query_list_bytes(const struct attention *attention)
{
    return ROUND_UP(most_queries(attention) * sizeof(struct query), 64);
}

/* After the list of queries, a tier gets room for both vectors of each query and of a tile's cells,
 * each query in words and a few numbers for it, and a tile's scores. */
size_t attention_scratch_bytes(const struct attention *attention)
{
    size_t n_queries = most_queries(attention);
    size_t both = attention->keys.head_size + attention->values.head_size;
    size_t n_floats = (n_queries + CELL_TILE) * both +
                      (attention->keys.head_size / 2 + 5) * n_queries + CELL_TILE * QUERY_PADDING;
    return query_list_bytes(attention) + n_floats * sizeof(float);
}

static struct plan *plan_at(const struct run *run, size_t index)
{
    return (struct plan *)(run->plans + index * plan_bytes(run->attention->n_cells));
}

static struct partial *partial_at(const struct run *run, size_t part, size_t head, size_t token)
{
    const struct attention *attention = run->attention;
    size_t index = (part * attention->n_heads + head) * attention->n_tokens + token;
    return (struct partial *)(run->partials + index * partial_bytes(attention));
}

static void make_plans(const struct run *run, const struct worker *worker)
{
    const struct attention *attention = run->attention;
    for (size_t p = worker->index; p < count_plans(attention); p += worker->count) {
        size_t first = p * PLAN_TOKENS;
        const char *mask =
            attention->mask ? attention->mask + first * attention->mask_stride : NULL;
        plan_make(plan_at(run, p), mask, attention->mask_stride,
                  MIN(PLAN_TOKENS, attention->n_tokens - first), attention->n_cells);
    }
}

/* Narrows `sweep` to this part's piece of a segment. A long segment is cut at whole tiles; short
 * ones go to the parts in turn. */
static void cut_segment(const struct segment *segment, size_t turn, size_t n_parts,
                        struct sweep *sweep)
{
    size_t n_tiles = DIV_UP(segment->n_cells, CELL_TILE);
    size_t first = MIN(n_tiles * turn / n_parts * CELL_TILE, segment->n_cells);
    size_t end = MIN(n_tiles * (turn + 1) / n_parts * CELL_TILE, segment->n_cells);
    sweep->cells = segment->cells + first;
    sweep->n_cells = end - first;
    sweep->seen_by = segment->seen_by;
}

/* This part's cells in the segments of single tokens, which come last. Returns how many. */
static size_t list_own_cells(const struct plan *plan, size_t part, size_t n_parts,
                             uint32_t cells[MAX_LATER_CELLS])
{
    size_t n = 0;
    for (size_t s = 0; s < plan->n_segments; s++) {
        if (plan->segments[s].tokens & (plan->segments[s].tokens - 1)) continue;
        struct sweep piece;
        cut_segment(&plan->segments[s], (part + s) % n_parts, n_parts, &piece);
        size_t count = MIN(piece.n_cells, MAX_LATER_CELLS - n);
        memcpy(cells + n, piece.cells, count * sizeof *cells);
        n += count;
    }
    return n;
}

static void run_item(const struct run *run, size_t plan_index, size_t kv_head, size_t part,
                     char *scratch)
{
    const struct attention *attention = run->attention;
    size_t first_head = kv_head * heads_per_kv_head(attention);
    size_t end_head = first_head + heads_per_kv_head(attention);
    size_t first_token = plan_index * PLAN_TOKENS;
    for (size_t h = first_head; h < end_head; h++) {
        for (size_t t = first_token; t < MIN(first_token + PLAN_TOKENS, attention->n_tokens); t++) {
            struct partial *partial = partial_at(run, part, h, t);
            memset(partial, 0, partial_bytes(attention));
            partial->top = NO_SCORE;
        }
    }

    struct query *queries = (struct query *)scratch;
    struct sweep sweep = {attention->keys, attention->values, attention->scale, attention->softcap,
                          .queries = queries};
    sweep.keys.data += kv_head * sweep.keys.head_stride;
    sweep.values.data += kv_head * sweep.values.head_stride;

    const struct plan *plan = plan_at(run, plan_index);
    uint32_t own_cells[MAX_LATER_CELLS];
    sweep.later_cells = own_cells;
    sweep.n_later_cells = list_own_cells(plan, part, run->n_parts, own_cells);
    for (size_t s = 0; s < plan->n_segments; s++) {
        cut_segment(&plan->segments[s], (part + s) % run->n_parts, run->n_parts, &sweep);
        if (sweep.n_cells == 0) continue;
        sweep.n_queries = 0;
        for (uint64_t tokens = plan->segments[s].tokens; tokens; tokens &= tokens - 1) {
            size_t t = first_token + (size_t)__builtin_ctzll(tokens);
            const char *row = attention->queries + t * attention->query_token_stride;
            for (size_t h = first_head; h < end_head; h++)
                queries[sweep.n_queries++] =
                    (struct query){(const float *)(row + h * attention->query_head_stride),
                                   partial_at(run, part, h, t), tokens & -tokens};
        }
        run->kernels->attend(&sweep, scratch + query_list_bytes(attention));
        sweep.n_later_cells = 0;
    }
}

static void merge_parts(const struct run *run, size_t token, size_t head)
{
    const struct attention *attention = run->attention;
    float sink = attention->sinks ? attention->sinks[head] * (float)M_LOG2E : -INFINITY;
    float top = sink;
    for (size_t p = 0; p < run->n_parts; p++) top = MAX(top, partial_at(run, p, head, token)->top);

    float total = attention->sinks ? exp2f(sink - top) : 0;
    for (size_t p = 0; p < run->n_parts; p++) {
        struct partial *partial = partial_at(run, p, head, token);
        total += partial->total == 0 ? 0 : partial->total * exp2f(partial->top - top);
    }

    size_t size = attention->values.head_size;
    float *out = attention->out + (token * attention->n_heads + head) * size;
    memset(out, 0, size * sizeof *out);
    for (size_t p = 0; p < run->n_parts; p++) {
        const struct partial *partial = partial_at(run, p, head, token);
        if (partial->total != 0)
            run->kernels->add_scaled(out, partial->sum, exp2f(partial->top - top) / total, size);
    }
}

void attention_run(const struct kernels *kernels, const struct attention *attention, void *plans,
                   bool planned, void *partials, struct worker *worker)
{
    struct run run = {kernels, attention, plans, partials, count_parts(attention, worker->count)};
    if (!planned) make_plans(&run, worker);

    /* Heads run fastest: their rows lie side by side in a cell. */
    size_t n_kv_heads = attention->n_kv_heads, n_plans = count_plans(attention);
    team_deal(worker, run.n_parts * n_plans * n_kv_heads);
    for (size_t item; team_take(worker, &item);)
        run_item(&run, item / n_kv_heads % n_plans, item % n_kv_heads, item / n_kv_heads / n_plans,
                 worker->scratch);
    team_barrier(worker);

    size_t first, end;
    team_split(worker, attention->n_tokens * attention->n_heads, &first, &end);
    for (size_t i = first; i < end; i++)
        merge_parts(&run, i / attention->n_heads, i % attention->n_heads);
}

void attention_count(const struct attention *attention, const void *plans, size_t *n_pairs,
                     size_t *n_cells)
{
    *n_pairs = *n_cells = 0;
    for (size_t p = 0; p < count_plans(attention); p++) {
        const struct plan *plan =
            (const struct plan *)((const char *)plans + p * plan_bytes(attention->n_cells));
        *n_pairs += plan->n_pairs;
        *n_cells += plan->n_cells_seen;
    }
}
