/* Making terms. */
#include "base/utf8.h"
#include "base/util.h"
#include "grammar/derive.h"

#include <stdlib.h>

enum {
    FIRST_FLAGS = TERM_FIRST_WIDE | TERM_FIRST_TOKEN | TERM_FIRST_CALL,
    HAS_FLAGS = TERM_HAS_CALL | TERM_HAS_TOKEN,
    OPEN_FLAGS = TERM_OPEN | TERM_OPEN_PLAIN,
};

bough_status terms_init(struct terms *terms, uint64_t max_work, size_t max_memory)
{
    *terms = (struct terms){.budget = {.max_work = max_work, .max_memory = max_memory}};
    if (!APPEND(&terms->budget, terms->nodes, NULL, 1)) return terms->budget.status;
    terms->nodes.at[NOTHING].flags = TERM_FINITE | TERM_DEAD;
    term_make(terms, TERM_LEAF, 0, 0, 0);
    term_make(terms, TERM_SET, 0, 0, MAX_CODE_POINT);
    term_make(terms, TERM_REPEAT, ANY_CHAR, 0, UNBOUNDED);
    return terms->budget.status;
}

bough_status terms_copy(struct terms *copy, const struct terms *terms)
{
    struct budget *budget = &copy->budget;
    *copy = (struct terms){.n_visits = terms->n_visits};
    budget->max_work = terms->budget.max_work;
    budget->max_memory = terms->budget.max_memory;
    if (APPEND(budget, copy->nodes, terms->nodes.at, terms->nodes.n) &&
        interner_copy(budget, &copy->keys, &terms->keys))
        interner_copy(budget, &copy->lists, &terms->lists);
    return budget->status;
}

void terms_free(struct terms *terms)
{
    bough_free(terms->nodes.at);
    interner_free(&terms->keys);
    interner_free(&terms->lists);
    bough_free(terms->todo.at);
    bough_free(terms->found.at);
    bough_free(terms->queue.at);
    bough_free(terms->heap.at);
}

/* ---- What is known of a term from its parts ---------------------------------------------- */

static void describe_set(const struct terms *terms, struct term_node *node)
{
    const uint32_t *bounds = node->a ? interned(&terms->lists, node->a) : NULL;
    size_t n = node->a ? interned_length(&terms->lists, node->a) : 0;
    uint32_t high = bounds ? bounds[n - 1] : node->c;
    if (!bounds) node->first = ascii_range(node->b, node->c);
    for (size_t i = 0; i < n; i += 2)
        node->first = ascii_or(node->first, ascii_range(bounds[i], bounds[i + 1]));
    node->flags = TERM_FINITE;
    if (high >= SYMBOL_TOKEN)
        node->flags |= TERM_FIRST_TOKEN | TERM_HAS_TOKEN;
    else if (high >= 0x80)
        node->flags |= TERM_FIRST_WIDE;
}

static bool is_cofinite(const struct terms *terms, const struct term_node *node)
{
    return node->kind == TERM_NOT && term_has(terms, node->a, TERM_FINITE);
}

static void describe_pair(const struct terms *terms, struct term_node *node)
{
    const struct term_node *a = &terms->nodes.at[node->a], *b = &terms->nodes.at[node->b];
    unsigned both = a->flags & b->flags, either = a->flags | b->flags;
    if (node->kind == TERM_AND) {
        node->first = ascii_and(a->first, b->first);
        node->flags =
            (both & (TERM_NULLABLE | FIRST_FLAGS)) | (either & (TERM_FINITE | TERM_DIVIDES));
        /* Every start has endless matches on one side, and the other takes only a few away. */
        if ((both & TERM_OPEN) && (is_cofinite(terms, a) || is_cofinite(terms, b)))
            node->flags |= OPEN_FLAGS;
        return;
    }
    bool starts_with_b = node->kind == TERM_ALT || (a->flags & TERM_NULLABLE);
    node->first = starts_with_b ? ascii_or(a->first, b->first) : a->first;
    node->flags = ((starts_with_b ? either : a->flags) & (FIRST_FLAGS | OPEN_FLAGS)) |
                  ((node->kind == TERM_ALT ? either : both) & TERM_NULLABLE) |
                  (either & HAS_FLAGS) | (both & TERM_FINITE);
}

static void describe_wrapper(const struct terms *terms, struct term_node *node)
{
    const struct term_node *a = &terms->nodes.at[node->a];
    if (node->kind == TERM_NOT) {
        node->first = ascii_range(0, MAX_CODE_POINT);
        node->flags = TERM_FIRST_WIDE | (~a->flags & TERM_NULLABLE);
        if (a->flags & TERM_FINITE) node->flags |= OPEN_FLAGS;
    } else if (node->kind == TERM_QUOTED) {
        node->first = quoted_first(node, a);
        if (node->c == 0) node->flags = a->flags & (TERM_FIRST_WIDE | TERM_OPEN_PLAIN);
    } else {
        node->first = a->first;
        node->flags = a->flags & (FIRST_FLAGS | HAS_FLAGS | OPEN_FLAGS);
        if (node->b == 0) node->flags |= TERM_NULLABLE;
        if (node->c != UNBOUNDED) node->flags |= a->flags & TERM_FINITE;
        if (node->c == UNBOUNDED && node->a == ANY_CHAR) node->flags |= OPEN_FLAGS;
    }
}

static void describe_multiple(struct term_node *node)
{
    node->first = ascii_or(ascii_range('0', '9'), ascii_range('-', '.'));
    uint64_t remainder = node->b; /* if the decimals to come were all zeros */
    for (uint32_t i = 0; i < node->c / 2 && remainder; i++) remainder = remainder * 10 % node->a;
    node->flags = TERM_DIVIDES | (remainder == 0 ? TERM_NULLABLE : 0);
}

static uint64_t guess_shortest(const struct terms *terms, const struct term_node *node)
{
    const struct term_node *nodes = terms->nodes.at;
    if (node->flags & TERM_NULLABLE) return 0;
    switch (node->kind) {
    case TERM_CAT: return (uint64_t)nodes[node->a].shortest + nodes[node->b].shortest;
    case TERM_ALT: return MIN(nodes[node->a].shortest, nodes[node->b].shortest);
    case TERM_AND: return MAX(nodes[node->a].shortest, nodes[node->b].shortest);
    case TERM_REPEAT: return (uint64_t)nodes[node->a].shortest * node->b;
    case TERM_MULTIPLE: {
        uint64_t n_digits = 1; /* that can make up what the remainder lacks */
        for (uint64_t power = 10;
             (node->a - node->b * (power % node->a) % node->a) % node->a >= power; power *= 10)
            n_digits++;
        return n_digits;
    }
    default: return 1;
    }
}

term term_make(struct terms *terms, enum term_kind kind, uint32_t a, uint32_t b, uint32_t c)
{
    if (!GROW(&terms->budget, terms->nodes, 1)) return NOTHING;
    term x = intern(&terms->budget, &terms->keys, (uint32_t[]){kind, a, b, c}, 4);
    if (x < terms->nodes.n) return x;

    struct term_node *node = &terms->nodes.at[terms->nodes.n++];
    *node = (struct term_node){.kind = (uint16_t)kind, .a = a, .b = b, .c = c};
    switch (kind) {
    case TERM_LEAF: node->flags = TERM_NULLABLE | TERM_FINITE; break;
    case TERM_SET: describe_set(terms, node); break;
    case TERM_CAT:
    case TERM_ALT:
    case TERM_AND: describe_pair(terms, node); break;
    case TERM_REPEAT:
    case TERM_NOT:
    case TERM_QUOTED: describe_wrapper(terms, node); break;
    case TERM_CALL: node->flags = TERM_FIRST_CALL | TERM_HAS_CALL; break;
    case TERM_MULTIPLE: describe_multiple(node); break;
    }
    uint64_t shortest = guess_shortest(terms, node);
    node->shortest = (uint32_t)MIN(shortest, UINT32_MAX);
    return x;
}

/* ---- Sets -------------------------------------------------------------------------------- */

/* No text has a surrogate, so a range may span them, but it neither starts nor ends on one. */
static bool trim(struct range *range)
{
    if (is_surrogate(range->low)) range->low = LAST_SURROGATE + 1;
    if (is_surrogate(range->high)) range->high = FIRST_SURROGATE - 1;
    return range->low <= range->high;
}

term term_range(struct terms *terms, uint32_t low, uint32_t high)
{
    struct range range = {low, high};
    return trim(&range) ? term_make(terms, TERM_SET, 0, range.low, range.high) : NOTHING;
}

term term_char(struct terms *terms, uint32_t code_point)
{
    return term_range(terms, code_point, code_point);
}

static int compare_ranges(const void *a, const void *b)
{
    const struct range *x = a, *y = b;
    return (x->low > y->low) - (x->low < y->low);
}

/* Adds a range to those in `found` past `base`, none of which starts after it. */
static void add_range(struct terms *terms, size_t base, struct range range)
{
    range.high = MIN(range.high, MAX_CODE_POINT);
    if (!trim(&range)) return;
    uint32_t *last = terms->found.n > base ? &terms->found.at[terms->found.n - 1] : NULL;
    uint32_t reach = range.low == LAST_SURROGATE + 1 ? FIRST_SURROGATE : range.low;
    if (last && *last + 1 >= reach)
        *last = MAX(*last, range.high);
    else
        APPEND(&terms->budget, terms->found, ((uint32_t[]){range.low, range.high}), 2);
}

term term_set(struct terms *terms, struct range *ranges, size_t n, bool negated)
{
    if (!budget_spend(&terms->budget, 8 * n)) return NOTHING;
    if (n > 1) qsort(ranges, n, sizeof *ranges, compare_ranges);
    size_t base = terms->found.n;
    uint32_t uncovered = 0;
    for (size_t i = 0; i < n; i++) {
        if (ranges[i].low > ranges[i].high) continue;
        if (!negated)
            add_range(terms, base, ranges[i]);
        else if (ranges[i].low > uncovered)
            add_range(terms, base, (struct range){uncovered, ranges[i].low - 1});
        uncovered = MAX(uncovered, MIN(ranges[i].high, MAX_CODE_POINT) + 1);
    }
    if (negated) add_range(terms, base, (struct range){uncovered, MAX_CODE_POINT});

    size_t n_bounds = terms->found.n - base;
    terms->found.n = base;
    if (n_bounds == 0) return NOTHING;
    const uint32_t *bounds = terms->found.at + base;
    if (n_bounds == 2) return term_range(terms, bounds[0], bounds[1]);
    uint32_t list = intern(&terms->budget, &terms->lists, bounds, n_bounds);
    return list ? term_make(terms, TERM_SET, list, 0, 0) : NOTHING;
}

/* ---- The rest ---------------------------------------------------------------------------- */

term term_text(struct terms *terms, const char *text, size_t n_bytes, term rest)
{
    while (n_bytes > 0 && rest != NOTHING) {
        size_t start = n_bytes - 1;
        while (start > 0 && (text[start] & 0xC0) == 0x80) start--;
        term first = term_char(terms, utf8_code_point(text + start, n_bytes - start));
        rest = term_cat(terms, first, rest);
        n_bytes = start;
    }
    return rest;
}

term term_cat(struct terms *terms, term a, term b)
{
    if (a == NOTHING || b == NOTHING) return NOTHING;
    if (a == EMPTY) return b;
    if (b == EMPTY || (a == ANY_TEXT && b == ANY_TEXT)) return a;
    return term_make(terms, TERM_CAT, a, b, 0);
}

/* Whether `a` is plainly a part of `b`. */
static bool is_within(const struct terms *terms, term a, term b)
{
    return a == NOTHING || a == b || (a == EMPTY && term_has(terms, b, TERM_NULLABLE)) ||
           (b == ANY_TEXT && !term_has(terms, a, HAS_FLAGS));
}

term term_alt(struct terms *terms, term a, term b)
{
    if (is_within(terms, a, b)) return b;
    if (is_within(terms, b, a)) return a;
    return term_make(terms, TERM_ALT, a, b, 0);
}

term term_repeat(struct terms *terms, term x, uint32_t min, uint32_t max)
{
    if (min > max || (x == NOTHING && min > 0)) return NOTHING;
    if (x == NOTHING || x == EMPTY || max == 0) return EMPTY;
    const struct term_node *node = &terms->nodes.at[x];
    if (node->kind == TERM_REPEAT && node->b == 0 && node->c == UNBOUNDED) return x;
    bool nullable = node->flags & TERM_NULLABLE;
    if (max == 1 && (min == 1 || nullable)) return x;
    return term_make(terms, TERM_REPEAT, x, nullable ? 0 : min, max);
}

term term_call(struct terms *terms, uint32_t rule)
{
    return term_make(terms, TERM_CALL, rule, 0, 0);
}

term term_and_unchecked(struct terms *terms, term a, term b)
{
    if (is_within(terms, a, b)) return a;
    if (is_within(terms, b, a)) return b;
    if (a == EMPTY || b == EMPTY) return NOTHING;
    term low = MIN(a, b), high = MAX(a, b);
    if (terms->nodes.at[high].kind == TERM_NOT && terms->nodes.at[high].a == low) return NOTHING;
    return term_make(terms, TERM_AND, low, high, 0);
}

term term_not_unchecked(struct terms *terms, term x)
{
    if (x == NOTHING) return ANY_TEXT;
    if (x == ANY_TEXT) return NOTHING;
    if (terms->nodes.at[x].kind == TERM_NOT) return terms->nodes.at[x].a;
    return term_make(terms, TERM_NOT, x, 0, 0);
}

term term_and(struct terms *terms, term a, term b)
{
    if (a == ANY_TEXT || a == b) return b;
    if (b == ANY_TEXT) return a;
    return term_checked(terms, term_and_unchecked(terms, a, b));
}

term term_not(struct terms *terms, term x)
{
    return term_checked(terms, term_not_unchecked(terms, x));
}

term term_quoted(struct terms *terms, term x, enum escapes escapes)
{
    if (x == EMPTY) return term_char(terms, '"');
    return x == NOTHING ? NOTHING : term_make(terms, TERM_QUOTED, x, escapes, 0);
}

term term_multiple(struct terms *terms, uint32_t modulus, uint32_t n_decimals)
{
    return term_make(terms, TERM_MULTIPLE, modulus, 0, 2 * n_decimals);
}
