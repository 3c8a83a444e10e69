#include "grammar/schema/unique.h"

#include "grammar/derive.h"
#include "grammar/schema/number.h"
#include "grammar/schema/shape.h"

/* In characters. It bounds the recursion. */
enum { MAX_VALUE_LENGTH = 256 };

struct listing {
    struct terms *terms;
    uint32_t path[MAX_VALUE_LENGTH];
    term texts[MAX_UNIQUE_VALUES];
    unsigned n;
};

static bool add_text(struct listing *listing, size_t length)
{
    if (listing->n == MAX_UNIQUE_VALUES) return false;
    term text = EMPTY;
    while (length > 0)
        text = term_cat(listing->terms, term_char(listing->terms, listing->path[--length]), text);
    listing->texts[listing->n++] = text;
    return true;
}

/* Lists the matches of `x`, after the path so far. False if they are too many or too long. */
static bool list_matches(struct listing *listing, term x, size_t length)
{
    struct terms *terms = listing->terms;
    if (term_has(terms, x, TERM_NULLABLE) && !add_text(listing, length)) return false;
    for (uint32_t symbol = 0; symbol <= MAX_CODE_POINT && x != EMPTY; symbol++) {
        if (is_surrogate(symbol)) continue;
        struct probe probe = probe_of(symbol);
        term next = term_derive(terms, x, &probe);
        if (next == NOTHING) {
            if (symbol >= 0x80) symbol = probe.until;
            continue;
        }
        if (length == MAX_VALUE_LENGTH) return false;
        listing->path[length] = symbol;
        if (!list_matches(listing, next, length + 1)) return false;
    }
    return true;
}

/* One spelling for each number: no exponent, and no zero at the end of a fraction. */
static term shortest(struct terms *terms, term numbers)
{
    term zero = term_cat(terms, ANY_TEXT, term_char(terms, '0'));
    term padded = term_cat(terms, ANY_TEXT, term_cat(terms, term_char(terms, '.'), zero));
    return term_and(terms, term_and(terms, numbers, number_plain(terms)), term_not(terms, padded));
}

static bool list_values(struct compiler *c, struct value value, struct listing *listing)
{
    if (!shape_is_empty(c, ARRAYS, value.sets[ARRAYS]) ||
        !shape_is_empty(c, OBJECTS, value.sets[OBJECTS]) ||
        !list_matches(listing, value.sets[STRINGS], 0))
        return false;
    for (unsigned i = 0; i < listing->n; i++)
        listing->texts[i] = string_text(c, listing->texts[i], ESCAPES_NEEDED);
    return list_matches(listing, shortest(c->terms, value.sets[NUMBERS]), 0) &&
           list_matches(listing, words_text(c, value.sets[WORDS]), 0);
}

bool unique_text(struct compiler *c, formula items, struct range counts, term *text)
{
    struct listing listing = {.terms = c->terms};
    if (!list_values(c, value_of(c, value_id(c, items)), &listing)) return false;

    /* By the set of values that have come: what follows the last of them. */
    word_array after = {0};
    *text = NOTHING;
    if (!APPEND(c->budget, after, NULL, (size_t)1 << listing.n)) return true;
    for (unsigned used = 1U << listing.n; used-- > 0;) {
        uint32_t count = (uint32_t)__builtin_popcount(used);
        term more = NOTHING;
        for (unsigned i = 0; i < listing.n && count < counts.high; i++) {
            if (used >> i & 1) continue;
            term rest = term_cat(c->terms, c->blanks, after.at[used | 1U << i]);
            more = term_alt(c->terms, term_cat(c->terms, listing.texts[i], rest), more);
        }
        if (count <= counts.high)
            after.at[used] = after_member_text(c, count >= counts.low, ']', more);
        *text = more;
    }
    if (counts.low == 0) *text = term_alt(c->terms, term_char(c->terms, ']'), *text);
    *text = mark_text(c, '[', *text);
    RELEASE(c->budget, after);
    return true;
}
