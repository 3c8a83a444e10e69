#include "kernels/plan.h"

#include "base/util.h"

#include <stdbool.h>
#include <string.h>

enum {
    HALF_MINUS_INFINITY = 0xFC00,
    /* Starting a segment costs about as much as a few cells of it. */
    MIN_SHARED_CELLS = 8,
    TABLE_BITS = 10,
    TABLE_SLOTS = 1 << TABLE_BITS,
};

/* The cells that one set of tokens sees. */
struct class
{
    uint64_t tokens; /* 0 in a free slot */
    uint32_t n_cells;
    int32_t segment; /* -1 if it has none of its own */
};

struct builder {
    struct plan *plan;
    size_t n_tokens;
    struct class table[TABLE_SLOTS];
    size_t n_classes;
    struct segment *mixed, *single; /* one with a mask; one for each token */
    size_t room;                    /* for listing a cell more than once */
};

/* Enough for the diagonal of a prefill and for the small subtrees of a search. */
static size_t spare_entries(size_t n_cells)
{
    return n_cells + PLAN_TOKENS * PLAN_TOKENS;
}

size_t plan_bytes(size_t n_cells)
{
    size_t n_bytes = sizeof(struct plan) + n_cells * sizeof(uint64_t) +
                     (n_cells + spare_entries(n_cells)) * sizeof(uint32_t);
    return ROUND_UP(n_bytes, 64);
}

static void read_mask(uint64_t *seen_by, const char *mask, size_t stride, size_t n_tokens,
                      size_t n_cells)
{
    if (!mask) {
        for (size_t c = 0; c < n_cells; c++) seen_by[c] = UINT64_MAX >> (PLAN_TOKENS - n_tokens);
        return;
    }
    memset(seen_by, 0, n_cells * sizeof *seen_by);
    for (size_t t = 0; t < n_tokens; t++) {
        const uint16_t *row = (const uint16_t *)(mask + t * stride);
        for (size_t c = 0; c < n_cells; c++)
            seen_by[c] |= (uint64_t)(row[c] != HALF_MINUS_INFINITY) << t;
    }
}

/* The class of these tokens, or the free slot where it would go. */
static struct class *find_class(struct builder *builder, uint64_t tokens)
{
    size_t slot = tokens * 0x9E3779B97F4A7C15U >> (64 - TABLE_BITS);
    while (builder->table[slot].tokens && builder->table[slot].tokens != tokens)
        slot = (slot + 1) % TABLE_SLOTS;
    return &builder->table[slot];
}

/* Gives a segment to each class of several tokens that is large enough. A tree has fewer classes
 * than the table takes; the cells of any further ones are placed like those of small classes. */
static void find_shared(struct builder *builder, const uint64_t *seen_by, size_t n_cells)
{
    struct plan *plan = builder->plan;
    for (size_t c = 0; c < n_cells; c++) {
        uint64_t tokens = seen_by[c];
        plan->n_cells_seen += tokens != 0;
        if (!(tokens & (tokens - 1))) continue;
        struct class *class = find_class(builder, tokens);
        if (!class->tokens) {
            if (builder->n_classes == TABLE_SLOTS / 2) continue;
            builder->n_classes++;
            *class = (struct class){tokens, 0, -1};
        }
        if (++class->n_cells == MIN_SHARED_CELLS && plan->n_segments < PLAN_SHARED_SEGMENTS) {
            class->segment = (int32_t)plan->n_segments;
            plan->segments[plan->n_segments++] = (struct segment){.tokens = tokens};
        }
    }
}

static void append(struct segment *segment, size_t cell)
{
    if (segment->cells) segment->cells[segment->n_cells] = (uint32_t)cell;
    segment->n_cells++;
}

/* Counts the segments' cells and, once they have arrays, fills those. A cell outside the shared
 * segments goes to the mixed one if most tokens see it, and else to each token's own. */
static void place_cells(struct builder *builder, const uint64_t *seen_by, size_t n_cells)
{
    builder->room = spare_entries(n_cells);
    for (size_t c = 0; c < n_cells; c++) {
        uint64_t tokens = seen_by[c];
        if (tokens & (tokens - 1)) {
            const struct class *class = find_class(builder, tokens);
            if (class->tokens && class->segment >= 0) {
                append(&builder->plan->segments[class->segment], c);
                continue;
            }
            size_t n_seeing = (size_t)__builtin_popcountll(tokens);
            if (2 * n_seeing > builder->n_tokens || n_seeing > builder->room) {
                builder->mixed->tokens |= tokens;
                append(builder->mixed, c);
                continue;
            }
            builder->room -= n_seeing;
        }
        for (; tokens; tokens &= tokens - 1) append(&builder->single[__builtin_ctzll(tokens)], c);
    }
}

static size_t count_pairs(const struct segment *segment)
{
    if (!segment->seen_by) return segment->n_cells * (size_t)__builtin_popcountll(segment->tokens);
    size_t n = 0;
    for (size_t i = 0; i < segment->n_cells; i++)
        n += (size_t)__builtin_popcountll(segment->seen_by[segment->cells[i]]);
    return n;
}

void plan_make(struct plan *plan, const char *mask, size_t stride, size_t n_tokens, size_t n_cells)
{
    uint64_t *seen_by = (uint64_t *)(plan + 1);
    read_mask(seen_by, mask, stride, n_tokens, n_cells);

    struct builder builder = {.plan = plan, .n_tokens = n_tokens};
    plan->n_segments = plan->n_pairs = plan->n_cells_seen = 0;
    find_shared(&builder, seen_by, n_cells);
    builder.mixed = &plan->segments[plan->n_segments];
    *builder.mixed = (struct segment){.seen_by = seen_by};
    builder.single = builder.mixed + 1;
    for (size_t t = 0; t < n_tokens; t++)
        builder.single[t] = (struct segment){.tokens = (uint64_t)1 << t};
    struct segment *end = builder.single + n_tokens;

    place_cells(&builder, seen_by, n_cells);
    uint32_t *unused = (uint32_t *)(seen_by + n_cells);
    for (struct segment *segment = plan->segments; segment < end; segment++) {
        segment->cells = unused;
        unused += segment->n_cells;
        segment->n_cells = 0;
    }
    place_cells(&builder, seen_by, n_cells);

    plan->n_segments = 0;
    for (struct segment *segment = plan->segments; segment < end; segment++) {
        plan->n_pairs += count_pairs(segment);
        if (segment->n_cells) plan->segments[plan->n_segments++] = *segment;
    }
}
