/* Whether a term has a match, by a search through its derivatives.
 *
 * The search takes turns between the oldest term that it has found and the one that seems nearest
 * to a match. Breadth first alone is slow where a counter has far to go, and the guess alone can be
 * led far astray by a complement. Together they take at most twice the better one's time. */
#include "base/util.h"
#include "grammar/derive.h"

/* The code points that are still to be tried. */
struct sweep {
    struct ascii ascii;
    struct range wide;
};

static struct sweep sweep_of(const struct terms *terms, term x, uint32_t low, uint32_t high)
{
    const struct term_node *node = &terms->nodes.at[x];
    return (struct sweep){ascii_and(node->first, ascii_range(low, high)),
                          {MAX(low, 0x80), node->flags & TERM_FIRST_WIDE ? high : 0}};
}

/* The derivative by the next class of code points that has one; NOTHING after the last. */
static term sweep_next(struct terms *terms, term x, struct sweep *sweep, bool check)
{
    while (terms->budget.status == BOUGH_OK) {
        if (is_surrogate(sweep->wide.low)) sweep->wide.low = LAST_SURROGATE + 1;
        bool is_ascii = !ascii_is_empty(sweep->ascii);
        if (!is_ascii && sweep->wide.low > sweep->wide.high) break;
        struct probe probe = probe_of(is_ascii ? ascii_lowest(sweep->ascii) : sweep->wide.low);
        term next = derivative(terms, x, &probe, check);
        if (is_ascii)
            sweep->ascii = ascii_and(sweep->ascii, ascii_not(probe.alike));
        else
            sweep->wide.low = probe.until + 1;
        if (next != NOTHING) return next;
    }
    return NOTHING;
}

bool term_can_start(struct terms *terms, term x, uint32_t low, uint32_t high)
{
    struct sweep sweep = sweep_of(terms, x, low, high);
    return sweep_next(terms, x, &sweep, true) != NOTHING;
}

enum { KNOWN_LIVE = TERM_NULLABLE | TERM_OPEN | TERM_LIVE };

/* ---- Multiples --------------------------------------------------------------------------- */

/* Digits that a number's bounds rule out would be tried once for each remainder. So the bounds are
 * looked at first, by themselves. */

static term without_multiples(struct terms *terms, term x, unsigned depth)
{
    const struct term_node node = terms->nodes.at[x];
    if (!(node.flags & TERM_DIVIDES)) return x;
    if (node.kind == TERM_MULTIPLE || depth == 0) return ANY_TEXT;
    term a = without_multiples(terms, node.a, depth - 1);
    return term_and_unchecked(terms, a, without_multiples(terms, node.b, depth - 1));
}

/* True only if `x` has no match. */
static bool is_hopeless(struct terms *terms, term x, unsigned n_digits)
{
    if (term_has(terms, x, TERM_DEAD)) return true;
    if (term_has(terms, x, KNOWN_LIVE | TERM_HOPEFUL) || n_digits == 0) return false;
    terms->nodes.at[x].flags |= TERM_HOPEFUL;
    struct sweep sweep = sweep_of(terms, x, 0, MAX_CODE_POINT);
    for (term next; (next = sweep_next(terms, x, &sweep, false)) != NOTHING;)
        if (!is_hopeless(terms, next, n_digits - 1)) return false;
    if (terms->budget.status == BOUGH_OK) terms->nodes.at[x].flags |= TERM_DEAD;
    return true;
}

static bool is_out_of_bounds(struct terms *terms, term x)
{
    enum { MAX_DIGITS = 24, MAX_DEPTH = 16 };
    return term_has(terms, x, TERM_DIVIDES) &&
           is_hopeless(terms, without_multiples(terms, x, MAX_DEPTH), MAX_DIGITS);
}

/* ---- The terms that seem nearest, in a heap ---------------------------------------------- */

/* The lowest key comes first: the shortest guess, and of equals the newest. */
static uint64_t key_of(const struct terms *terms, uint32_t at)
{
    return (uint64_t)terms->nodes.at[terms->queue.at[at].x].shortest << 32 | ~at;
}

static void heap_add(struct terms *terms, uint64_t key)
{
    if (!PUSH(&terms->budget, terms->heap, key)) return;
    uint64_t *heap = terms->heap.at;
    size_t at = terms->heap.n - 1;
    for (; at > 0 && heap[(at - 1) / 2] > key; at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
    heap[at] = key;
}

/* Returns the place in the queue. The heap is not empty. */
static uint32_t heap_take(struct terms *terms)
{
    uint64_t *heap = terms->heap.at, first = heap[0], last = heap[--terms->heap.n];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < terms->heap.n; at = child) {
        child += child + 1 < terms->heap.n && heap[child + 1] < heap[child];
        if (heap[child] >= last) break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return ~(uint32_t)first;
}

/* ---- The search -------------------------------------------------------------------------- */

static void enqueue(struct terms *terms, term x, uint32_t from)
{
    if (term_has(terms, x, TERM_DEAD | TERM_QUEUED) || is_out_of_bounds(terms, x) ||
        !PUSH(&terms->budget, terms->queue, (struct term_visit){x, from, .expanded = false}))
        return;
    terms->nodes.at[x].flags |= TERM_QUEUED;
    heap_add(terms, key_of(terms, (uint32_t)terms->queue.n - 1));
}

/* Queues the derivatives of the queue's entry `at`. True as soon as one is known to be live. */
static bool expand(struct terms *terms, uint32_t at)
{
    if (terms->queue.at[at].expanded) return false;
    terms->queue.at[at].expanded = true;
    term x = terms->queue.at[at].x;
    struct sweep sweep = sweep_of(terms, x, 0, MAX_CODE_POINT);
    for (term next; (next = sweep_next(terms, x, &sweep, false)) != NOTHING;) {
        if (term_has(terms, next, KNOWN_LIVE)) return true;
        enqueue(terms, next, at);
    }
    return false;
}

/* Finds an entry of the queue that has a live derivative. */
static bool search(struct terms *terms, term x, uint32_t *at)
{
    /* Most searches end within a few guesses, which need not wait for the other turn. */
    enum { HEAD_START = 64 };
    terms->queue.n = terms->heap.n = 0;
    enqueue(terms, x, 0);
    uint32_t oldest = 0;
    for (size_t turn = 0; terms->heap.n > 0 && terms->budget.status == BOUGH_OK; turn++) {
        bool by_age = turn >= HEAD_START && turn % 2 && oldest < terms->queue.n;
        *at = by_age ? oldest++ : heap_take(terms);
        if (expand(terms, *at)) return true;
    }
    return false;
}

term term_checked(struct terms *terms, term x)
{
    if (term_has(terms, x, KNOWN_LIVE)) return x;
    uint32_t at = 0;
    bool live = search(terms, x, &at), failed = terms->budget.status != BOUGH_OK;
    for (size_t i = 0; i < terms->queue.n; i++) {
        uint16_t *flags = &terms->nodes.at[terms->queue.at[i].x].flags;
        *flags = (*flags & ~TERM_QUEUED) | (failed || live ? 0 : TERM_DEAD);
    }
    if (failed || !live) return NOTHING;
    for (; at > 0; at = terms->queue.at[at].from)
        terms->nodes.at[terms->queue.at[at].x].flags |= TERM_LIVE;
    terms->nodes.at[x].flags |= TERM_LIVE;
    return x;
}
