/* The keywords of numbers and strings. */
#include "base/util.h"
#include "grammar/regex.h"
#include "grammar/schema/compiler.h"
#include "grammar/schema/format.h"
#include "grammar/schema/number.h"

#include <math.h>

/* Whether it may be an integer that lost digits when it was read. */
static bool is_rounded(const struct compiler *c, const json_t *number)
{
    return c->rounded && fabs(json_number_value(number)) >= 0x1p53;
}

static term refuse_rounded(struct compiler *c, struct scope scope, origin where)
{
    refuse(c, BOUGH_EUNSUPPORTED, where,
           "beside an integer past 64 bits, a number past 2^53 is not read exactly");
    return set_of_lenience(c, scope);
}

uint32_t scalar_constant(struct compiler *c, struct scope scope, const json_t *value, origin where)
{
    if (scope.domain == WORDS)
        return json_is_null(value) * WORD_NULL | json_is_true(value) * WORD_TRUE |
               json_is_false(value) * WORD_FALSE;
    if (scope.domain == STRINGS && json_is_string(value))
        return term_text(c->terms, json_string_value(value), json_string_length(value), EMPTY);
    if (scope.domain != NUMBERS || !json_is_number(value)) return NOTHING;
    if (is_rounded(c, value)) return refuse_rounded(c, scope, where);
    return number_equal(c->terms, value, scope.negated || json_is_real(value));
}

/* ---- Numbers ----------------------------------------------------------------------------- */

static term bounded(struct compiler *c, struct scope scope, const json_t *bound, bool is_lower,
                    bool strict)
{
    term (*side)(struct terms *, const json_t *, bool) = is_lower ? number_above : number_below;
    if (!is_rounded(c, bound)) return side(c->terms, bound, strict);
    /* The next double toward the safe side is past whatever the digits were. */
    double value = json_number_value(bound);
    double next = nextafter(value, is_lower != scope.negated ? INFINITY : -INFINITY);
    json_t *safe = json_real(isfinite(next) ? next : value);
    if (!safe) budget_fail(c->budget, BOUGH_ENOMEM, "out of memory");
    term numbers = safe ? side(c->terms, safe, strict) : NOTHING;
    json_decref(safe);
    return numbers;
}

static term multiples(struct compiler *c, struct scope scope, const json_t *divisor, origin where)
{
    term numbers = NOTHING;
    if (!expect(c, json_number_value(divisor) > 0, where, "a number above 0")) return NOTHING;
    if (is_rounded(c, divisor)) return refuse_rounded(c, scope, where);
    /* With an exponent it cannot tell, so such a number neither passes nor fails. */
    if (number_multiple(c->terms, divisor, &numbers))
        return scope.negated ? term_alt(c->terms, numbers, number_scientific(c->terms)) : numbers;
    refuse(c, BOUGH_EUNSUPPORTED, where, "it has too many significant digits");
    return set_of_lenience(c, scope);
}

term number_keyword(struct compiler *c, struct scope scope, struct use use)
{
    origin where = origin_of(scope.node, use.keyword);
    bool is_lower = use.keyword == KW_MINIMUM || use.keyword == KW_EXCLUSIVE_MINIMUM;
    bool strict = true;
    switch (use.keyword) {
    case KW_MULTIPLE_OF: return multiples(c, scope, use.value, where);
    case KW_MINIMUM:
    case KW_MAXIMUM: /* in draft 4 the exclusive ones are flags beside these */
        strict = json_is_true(
            keyword_value(c, scope.node, is_lower ? KW_EXCLUSIVE_MINIMUM : KW_EXCLUSIVE_MAXIMUM));
        break;
    case KW_EXCLUSIVE_MINIMUM:
    case KW_EXCLUSIVE_MAXIMUM:
        if (json_is_boolean(use.value)) return ANY_TEXT;
        break;
    default: return ANY_TEXT;
    }
    if (!expect(c, json_is_number(use.value), where, "a number")) return NOTHING;
    return bounded(c, scope, use.value, is_lower, strict);
}

/* ---- Strings ----------------------------------------------------------------------------- */

static bool recall(const json_t *cache, const char *text, size_t n_bytes, term *strings)
{
    const json_t *known = json_object_getn(cache, text, n_bytes);
    *strings = (term)json_integer_value(known);
    return known != NULL;
}

static void remember(struct compiler *c, json_t *cache, const char *text, size_t n_bytes, term x)
{
    if (json_object_setn_new_nocheck(cache, text, n_bytes, json_integer(x)) != 0)
        budget_fail(c->budget, BOUGH_ENOMEM, "out of memory");
}

bool pattern_term(struct compiler *c, const char *text, size_t n_bytes, origin where, term *strings)
{
    if (recall(c->patterns, text, n_bytes, strings)) return true;
    if (failed(c)) return false;
    bough_status status = regex_compile(c->terms, text, n_bytes, REGEX_SEARCH, strings);
    if (status == BOUGH_OK)
        remember(c, c->patterns, text, n_bytes, *strings);
    else
        refuse(c, status, where, "in the pattern \"%.200s\", %s", text, bough_last_error());
    return status == BOUGH_OK;
}

static term formatted(struct compiler *c, struct scope scope, const json_t *name, origin where)
{
    if (!json_is_string(name)) return ANY_TEXT;
    const char *text = json_string_value(name);
    if (scope.negated) return format_outline(c->terms, text);
    term strings;
    if (recall(c->formats, text, json_string_length(name), &strings)) return strings;
    if (format_term(c->terms, text, &strings)) {
        remember(c, c->formats, text, json_string_length(name), strings);
        return strings;
    }
    refuse(c, BOUGH_EUNSUPPORTED, where, "\"%s\" is not a regular language", text);
    return set_of_lenience(c, scope);
}

/* Both bounds make one counter, so `minLength` takes both if it is there. */
static term lengths(struct compiler *c, struct scope scope, struct use use)
{
    const json_t *min = keyword_value(c, scope.node, KW_MIN_LENGTH);
    const json_t *max = keyword_value(c, scope.node, KW_MAX_LENGTH);
    if (use.keyword == KW_MAX_LENGTH && min) return ANY_TEXT;
    return term_repeat(c->terms, ANY_CHAR,
                       min ? count_of(c, min, origin_of(scope.node, KW_MIN_LENGTH)) : 0,
                       max ? count_of(c, max, origin_of(scope.node, KW_MAX_LENGTH)) : UNBOUNDED);
}

term string_keyword(struct compiler *c, struct scope scope, struct use use)
{
    origin where = origin_of(scope.node, use.keyword);
    term strings;
    switch (use.keyword) {
    case KW_MIN_LENGTH:
    case KW_MAX_LENGTH: return lengths(c, scope, use);
    case KW_FORMAT: return formatted(c, scope, use.value, where);
    case KW_PATTERN:
        if (expect(c, json_is_string(use.value), where, "a string") &&
            pattern_term(c, json_string_value(use.value), json_string_length(use.value), where,
                         &strings))
            return strings;
        return set_of_lenience(c, scope);
    default: return ANY_TEXT;
    }
}
