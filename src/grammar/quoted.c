/* Reading a JSON string. Its term is over the decoded characters, so patterns and lengths mean what
 * the standard says, and an escape is read here and handed on as one character. */
#include "base/util.h"
#include "grammar/derive.h"

#include <string.h>

/* A begun escape is one of these, above the bits that its hex digits gave. */
enum phase {
    IN_TEXT,
    AFTER_BACKSLASH,
    AFTER_U,                  /* plus the digits read */
    AFTER_HIGH = AFTER_U + 4, /* a high surrogate, whose ten bits are kept */
    AFTER_HIGH_BACKSLASH,
    AFTER_HIGH_U /* plus the digits read, which go below the ten bits */
};

enum { PHASE_SHIFT = 24, FIRST_LOW_SURROGATE = 0xDC00 };

static const char ESCAPE_LETTERS[] = "\"\\bfnrt/";
static const char ESCAPED_CHARS[] = "\"\\\b\f\n\r\t/";

/* The controls that have no short escape. */
static const struct range BARE_CONTROLS[] = {{0, 7}, {0xB, 0xB}, {0xE, 0x1F}};

static struct ascii ascii_of(const char *chars)
{
    struct ascii set = {{0, 0}};
    while (*chars) ascii_add(&set, (uint8_t)*chars++);
    return set;
}

struct ascii quoted_first(const struct term_node *quoted, const struct term_node *content)
{
    switch (quoted->c >> PHASE_SHIFT) {
    case IN_TEXT: {
        struct ascii first = ascii_and(content->first, ascii_unescaped());
        if (content->flags & TERM_NULLABLE) ascii_add(&first, '"');
        if (quoted->b == ESCAPES_ANY ||
            !ascii_is_empty(ascii_and(content->first, ascii_not(ascii_unescaped()))))
            ascii_add(&first, '\\');
        return first;
    }
    case AFTER_BACKSLASH: return ascii_of(quoted->b == ESCAPES_ANY ? "\"\\bfnrt/u" : "\"\\bfnrtu");
    case AFTER_HIGH: return ascii_of("\\");
    case AFTER_HIGH_BACKSLASH: return ascii_of("u");
    default: return ascii_of("0123456789abcdefABCDEF");
    }
}

static term in_phase(struct terms *terms, const struct term_node *quoted, uint32_t phase,
                     uint32_t bits)
{
    return term_make(terms, TERM_QUOTED, quoted->a, quoted->b, phase << PHASE_SHIFT | bits);
}

static term after_char(struct terms *terms, const struct term_node *quoted, uint32_t code_point)
{
    struct probe probe = probe_of(code_point);
    return term_quoted(terms, term_derive(terms, quoted->a, &probe), quoted->b);
}

static uint32_t code_point_of_pair(uint32_t high_bits, uint32_t low_bits)
{
    return 0x10000 + (high_bits << 10 | low_bits);
}

/* Whether some \u escape from `low` to `high` starts a character that may come next. */
static bool units_lead_on(struct terms *terms, const struct term_node *quoted, uint32_t low,
                          uint32_t high)
{
    if (quoted->b == ESCAPES_NEEDED) {
        for (size_t i = 0; i < COUNT_OF(BARE_CONTROLS); i++) {
            uint32_t from = MAX(low, BARE_CONTROLS[i].low), to = MIN(high, BARE_CONTROLS[i].high);
            if (from <= to && term_can_start(terms, quoted->a, from, to)) return true;
        }
        return false;
    }
    if (term_can_start(terms, quoted->a, low, high)) return true;
    uint32_t from = MAX(low, FIRST_SURROGATE), to = MIN(high, FIRST_LOW_SURROGATE - 1);
    return from <= to && term_can_start(terms, quoted->a, code_point_of_pair(from & 0x3FF, 0),
                                        code_point_of_pair(to & 0x3FF, 0x3FF));
}

/* After `n_digits` of a \u escape that is no second half, which spell `value`. */
static term after_digits(struct terms *terms, const struct term_node *quoted, uint32_t n_digits,
                         uint32_t value)
{
    uint32_t shift = 4 * (4 - n_digits), low = value << shift;
    if (!units_lead_on(terms, quoted, low, low + (1U << shift) - 1)) return NOTHING;
    if (n_digits < 4) return in_phase(terms, quoted, AFTER_U + n_digits, value);
    if (!is_surrogate(value)) return after_char(terms, quoted, value);
    return in_phase(terms, quoted, AFTER_HIGH, value & 0x3FF);
}

static term after_low_digits(struct terms *terms, const struct term_node *quoted, uint32_t n_digits,
                             uint32_t bits)
{
    uint32_t high_bits = bits >> 4 * n_digits, shift = 4 * (4 - n_digits);
    uint32_t low = (bits << shift) & 0xFFFF;
    uint32_t from = MAX(low, FIRST_LOW_SURROGATE);
    uint32_t to = MIN(low + (1U << shift) - 1, LAST_SURROGATE);
    if (from > to) return NOTHING;
    from = code_point_of_pair(high_bits, from & 0x3FF);
    if (n_digits == 4) return after_char(terms, quoted, from);
    if (!term_can_start(terms, quoted->a, from, code_point_of_pair(high_bits, to & 0x3FF)))
        return NOTHING;
    return in_phase(terms, quoted, AFTER_HIGH_U + n_digits, bits);
}

static bool needs_backslash(struct terms *terms, const struct term_node *quoted)
{
    term x = quoted->a;
    if (quoted->b == ESCAPES_ANY) return term_can_start(terms, x, 0, MAX_CODE_POINT);
    return term_can_start(terms, x, 0, 0x1F) || term_can_start(terms, x, '"', '"') ||
           term_can_start(terms, x, '\\', '\\');
}

/* The symbol is one of quoted_first(), or past ASCII in the text. */
term quoted_derive(struct terms *terms, const struct term_node *quoted, struct probe *probe)
{
    uint32_t c = probe->symbol, phase = quoted->c >> PHASE_SHIFT;
    uint32_t bits = quoted->c & ((1U << PHASE_SHIFT) - 1);
    if (phase == IN_TEXT && c != '"' && c != '\\') {
        probe->alike = ascii_and(probe->alike, ascii_unescaped());
        return term_quoted(terms, term_derive(terms, quoted->a, probe), quoted->b);
    }
    probe->alike = ascii_and(probe->alike, ascii_range(c, c));
    if (phase == IN_TEXT) {
        if (c == '"') return EMPTY;
        return needs_backslash(terms, quoted) ? in_phase(terms, quoted, AFTER_BACKSLASH, 0)
                                              : NOTHING;
    }
    if (phase == AFTER_BACKSLASH) {
        if (c == 'u') return after_digits(terms, quoted, 0, 0);
        size_t at = (size_t)(strchr(ESCAPE_LETTERS, (int)c) - ESCAPE_LETTERS);
        return after_char(terms, quoted, (uint8_t)ESCAPED_CHARS[at]);
    }
    if (phase == AFTER_HIGH || phase == AFTER_HIGH_BACKSLASH)
        return in_phase(terms, quoted, phase + 1, bits);

    bits = bits << 4 | (c <= '9' ? c - '0' : (c | 0x20) - 'a' + 10);
    if (phase < AFTER_HIGH) return after_digits(terms, quoted, phase - AFTER_U + 1, bits);
    return after_low_digits(terms, quoted, phase - AFTER_HIGH_U + 1, bits);
}
