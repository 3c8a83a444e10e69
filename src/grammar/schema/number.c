#include "grammar/schema/number.h"

#include "base/util.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A remainder is a state of the lexer, so this bounds what one `multipleOf` can cost. */
enum { MAX_MODULUS = 100000 };

enum { MAX_EXPONENT = 99 };

/* 0.DIGITS times 10^point. The digits neither start nor end with a zero, so zero has none. */
struct decimal {
    bool negative;
    char digits[24];
    int n_digits, point;
};

/* The digit at a place, counted from the first significant one. */
static char digit_at(const struct decimal *d, int place)
{
    return place >= 0 && place < d->n_digits ? d->digits[place] : '0';
}

/* Prints a magnitude as D.DDDe+XX. The locale chooses the point, for strtod() too. */
static void print_shortest(char *text, size_t size, double magnitude)
{
    /* A normal double keeps any DBL_DIG digits, so a shorter form shows there, ended by zeros. */
    for (int n_digits = isnormal(magnitude) ? DBL_DIG : 1;; n_digits++) {
        snprintf(text, size, "%.*e", n_digits - 1, magnitude);
        if (n_digits == DBL_DECIMAL_DIG || strtod(text, NULL) == magnitude) return;

        /* Past a power of two the doubles thin out, so the farther neighbour may read back. */
        char *last = strchr(text, 'e') - 1;
        if (*last == '9') continue;
        ++*last;
        if (strtod(text, NULL) == magnitude) return;
    }
}

static struct decimal decimal_of(const json_t *number)
{
    struct decimal d = {.negative = json_number_value(number) < 0};
    char text[48];
    if (json_is_integer(number))
        snprintf(text, sizeof text, "%" JSON_INTEGER_FORMAT, json_integer_value(number));
    else
        print_shortest(text, sizeof text, fabs(json_real_value(number)));

    const char *at = text;
    for (; *at && *at != 'e'; at++)
        if (*at >= '0' && *at <= '9') d.digits[d.n_digits++] = *at;
    d.point = *at ? (int)strtol(at + 1, NULL, 10) + 1 : d.n_digits;
    while (d.n_digits && d.digits[d.n_digits - 1] == '0') d.n_digits--;
    if (!d.n_digits) d.point = 0;
    return d;
}

/* ---- Pieces ---- */

static term digits(struct terms *terms, uint32_t min, uint32_t max)
{
    return term_repeat(terms, term_range(terms, '0', '9'), min, max);
}

static term zeros(struct terms *terms, uint32_t min, uint32_t max)
{
    return term_repeat(terms, term_char(terms, '0'), min, max);
}

static term after(struct terms *terms, char c, term rest)
{
    return term_cat(terms, term_char(terms, c), rest);
}

static term nonzero_then(struct terms *terms, term rest)
{
    return term_cat(terms, term_range(terms, '1', '9'), rest);
}

/* Nothing, or a point and these decimals. */
static term fraction(struct terms *terms, term decimals)
{
    return term_alt(terms, EMPTY, after(terms, '.', decimals));
}

static term any_fraction(struct terms *terms)
{
    return fraction(terms, digits(terms, 1, UNBOUNDED));
}

static term zero_fraction(struct terms *terms)
{
    return fraction(terms, zeros(terms, 1, UNBOUNDED));
}

/* A point and decimals that are not all zeros. */
static term nonzero_fraction(struct terms *terms)
{
    term rest = nonzero_then(terms, digits(terms, 0, UNBOUNDED));
    return after(terms, '.', term_cat(terms, zeros(terms, 0, UNBOUNDED), rest));
}

/* A whole part that is not zero, of `min` to `max` digits, and `rest`. */
static term positive(struct terms *terms, uint32_t min, uint32_t max, term rest)
{
    term more = digits(terms, min - 1, max == UNBOUNDED ? max : max - 1);
    return nonzero_then(terms, term_cat(terms, more, rest));
}

static term natural(struct terms *terms, uint32_t max_digits, term rest)
{
    return term_alt(terms, after(terms, '0', rest), positive(terms, 1, max_digits, rest));
}

static term either_sign(struct terms *terms, term magnitude)
{
    return term_alt(terms, magnitude, after(terms, '-', magnitude));
}

/* ---- Exponents ---- */

static term one_of(struct terms *terms, char a, char b)
{
    struct range both[] = {{a, a}, {b, b}};
    return term_set(terms, both, COUNT_OF(both), false);
}

static term digit_from(struct terms *terms, int low, int high)
{
    return low <= high ? term_range(terms, '0' + low, '0' + high) : NOTHING;
}

/* One or two digits whose value is from `low` to `high`. */
static term two_digits(struct terms *terms, int low, int high)
{
    low = MAX(low, 0);
    high = MIN(high, MAX_EXPONENT);
    if (low > high) return NOTHING;
    term x = term_cat(terms, digit_from(terms, low / 10 + 1, high / 10 - 1), digits(terms, 1, 1));
    const int ends[] = {low / 10, high / 10};
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        term units = digit_from(terms, MAX(low - 10 * ends[i], 0), MIN(high - 10 * ends[i], 9));
        x = term_alt(terms, after(terms, '0' + ends[i], units), x);
    }
    return term_alt(terms, digit_from(terms, low, MIN(high, 9)), x);
}

static term times_ten_to(struct terms *terms, term mantissa, int low, int high)
{
    term up = two_digits(terms, low, high), down = two_digits(terms, -high, -low);
    term power =
        term_alt(terms, up, term_alt(terms, after(terms, '+', up), after(terms, '-', down)));
    return term_cat(terms, mantissa, term_cat(terms, one_of(terms, 'E', 'e'), power));
}

static term any_mantissa(struct terms *terms)
{
    return nonzero_then(terms, any_fraction(terms));
}

static term any_scientific(struct terms *terms)
{
    return times_ten_to(terms, any_mantissa(terms), -MAX_EXPONENT, MAX_EXPONENT);
}

/* ---- Kinds of number ---- */

term number_any(struct terms *terms)
{
    term sign = term_alt(terms, EMPTY, one_of(terms, '+', '-'));
    term power = term_cat(terms, sign, digits(terms, 1, UNBOUNDED));
    term exponent = term_alt(terms, EMPTY, term_cat(terms, one_of(terms, 'E', 'e'), power));
    term rest = term_cat(terms, any_fraction(terms), exponent);
    return either_sign(terms, natural(terms, UNBOUNDED, rest));
}

term number_scientific(struct terms *terms)
{
    return either_sign(terms, any_scientific(terms));
}

term number_plain(struct terms *terms)
{
    term rest = any_fraction(terms);
    term small = after(terms, '0', nonzero_fraction(terms));
    term nonzero = term_alt(terms, small, positive(terms, 1, UNBOUNDED, rest));
    return term_alt(terms, natural(terms, UNBOUNDED, rest), after(terms, '-', nonzero));
}

term number_short(struct terms *terms)
{
    enum { MAX_DECIMALS = DBL_DECIMAL_DIG - 1 };
    term mantissa = nonzero_then(terms, fraction(terms, digits(terms, 1, MAX_DECIMALS)));
    term scientific = times_ten_to(terms, mantissa, -MAX_EXPONENT, MAX_EXPONENT);

    term some_zeros = zeros(terms, 1, MAX_DECIMALS), run = zeros(terms, 0, MAX_DECIMALS);
    term significant = term_repeat(terms, nonzero_then(terms, run), 1, UNBOUNDED);
    term decimals = term_alt(terms, some_zeros, term_cat(terms, run, significant));
    term large = positive(terms, 1, UNBOUNDED, fraction(terms, decimals));
    term small =
        term_text(terms, "0.", 2, term_cat(terms, zeros(terms, 0, UNBOUNDED), significant));

    term nonzero = term_alt(terms, scientific, term_alt(terms, small, large));
    return term_alt(terms, after(terms, '0', fraction(terms, some_zeros)),
                    either_sign(terms, nonzero));
}

term number_integer(struct terms *terms, bool padded)
{
    term rest = padded ? zero_fraction(terms) : EMPTY;
    return term_alt(terms, after(terms, '0', rest),
                    either_sign(terms, positive(terms, 1, UNBOUNDED, rest)));
}

static term equal_magnitude(struct terms *terms, struct decimal d, bool padded)
{
    term x = EMPTY;
    if (d.n_digits > d.point) {
        if (padded) x = zeros(terms, 0, UNBOUNDED);
        for (int place = d.n_digits - 1; place >= d.point; place--)
            x = after(terms, digit_at(&d, place), x);
        x = after(terms, '.', x);
    } else if (padded) {
        x = zero_fraction(terms);
    }
    for (int place = d.point - 1; place >= MIN(0, d.point - 1); place--)
        x = after(terms, digit_at(&d, place), x);
    return x;
}

term number_equal(struct terms *terms, const json_t *number, bool padded)
{
    struct decimal d = decimal_of(number), mantissa = d;
    mantissa.point = 1;
    term x = equal_magnitude(terms, d, padded);
    if (padded && d.n_digits) {
        term head = equal_magnitude(terms, mantissa, true);
        x = term_alt(terms, x, times_ten_to(terms, head, d.point - 1, d.point - 1));
    }
    return d.negative ? after(terms, '-', x) : x;
}

/* ---- Bounds ---- */

/* A text is compared with the bound digit by digit. It follows the bound until it leaves it for
 * good at one digit, and from there on only its length matters. */
struct comparison {
    struct decimal bound;
    bool greater, strict; /* of magnitudes */
};

/* The digits from `lowest` up that leave the bound's `digit` on the wanted side. */
static term leaving(struct terms *terms, const struct comparison *c, char digit, char lowest)
{
    uint32_t low = c->greater ? digit + 1 : lowest, high = c->greater ? '9' : digit - 1;
    return low <= high ? term_range(terms, low, high) : NOTHING;
}

/* What may follow a whole part that is the bound's. */
static term compare_fraction(struct terms *terms, const struct comparison *c)
{
    const struct decimal *d = &c->bound;
    if (d->n_digits <= d->point) {
        if (c->greater) return c->strict ? nonzero_fraction(terms) : any_fraction(terms);
        return c->strict ? NOTHING : zero_fraction(terms);
    }
    term any = digits(terms, 0, UNBOUNDED), padding = zeros(terms, 0, UNBOUNDED);
    term x = c->greater ? any : padding;
    if (c->strict) x = c->greater ? term_cat(terms, padding, nonzero_then(terms, any)) : NOTHING;

    term cut_short = c->greater ? NOTHING : EMPTY;
    for (int place = d->n_digits - 1; place >= d->point; place--) {
        char digit = digit_at(d, place);
        term leaves = term_cat(terms, leaving(terms, c, digit, '0'), any);
        x = term_alt(terms, after(terms, digit, x), leaves);
        x = term_alt(terms, place == d->point ? after(terms, '.', x) : x, cut_short);
    }
    return x;
}

/* The plain spellings without a sign that are on the wanted side. */
static term compare_plain(struct terms *terms, const struct comparison *c)
{
    const struct decimal *d = &c->bound;
    term rest = any_fraction(terms), x = compare_fraction(terms, c);
    int n_whole = MAX(d->point, 1), n_after = 0;

    /* Any digits at all are at least as much as the zeros that end a bound. */
    if (c->greater && !c->strict && d->n_digits && d->point > d->n_digits) {
        n_after = d->point - d->n_digits;
        x = term_cat(terms, digits(terms, n_after, n_after), rest);
    }
    for (; n_after < n_whole; n_after++) {
        char digit = digit_at(d, d->point - 1 - n_after);
        term leaves = leaving(terms, c, digit, n_after && n_after == n_whole - 1 ? '1' : '0');
        if (leaves != NOTHING)
            leaves =
                term_cat(terms, leaves, term_cat(terms, digits(terms, n_after, n_after), rest));
        x = term_alt(terms, after(terms, digit, x), leaves);
    }
    if (c->greater) return term_alt(terms, x, positive(terms, n_whole + 1, UNBOUNDED, rest));
    return n_whole > 1 ? term_alt(terms, x, natural(terms, n_whole - 1, rest)) : x;
}

/* The exponent decides, unless it is the bound's. */
static term compare_scientific(struct terms *terms, struct comparison c)
{
    if (!c.bound.n_digits) return c.greater ? any_scientific(terms) : NOTHING;
    int exponent = c.bound.point - 1;
    c.bound.point = 1;
    term beyond = times_ten_to(terms, any_mantissa(terms), c.greater ? exponent + 1 : -MAX_EXPONENT,
                               c.greater ? MAX_EXPONENT : exponent - 1);
    return term_alt(terms, beyond,
                    times_ten_to(terms, compare_plain(terms, &c), exponent, exponent));
}

static term one_side(struct terms *terms, const json_t *bound, bool above, bool strict)
{
    struct comparison c = {.bound = decimal_of(bound), .strict = strict};
    bool negative = c.bound.negative;
    c.greater = above != negative;

    term same_sign = term_alt(terms, compare_plain(terms, &c), compare_scientific(terms, c));
    term other_sign = NOTHING;
    if (!c.greater)
        other_sign =
            term_alt(terms, natural(terms, UNBOUNDED, any_fraction(terms)), any_scientific(terms));
    return term_alt(terms, negative ? other_sign : same_sign,
                    after(terms, '-', negative ? same_sign : other_sign));
}

term number_above(struct terms *terms, const json_t *bound, bool strict)
{
    return one_side(terms, bound, true, strict);
}

term number_below(struct terms *terms, const json_t *bound, bool strict)
{
    return one_side(terms, bound, false, strict);
}

/* ---- Multiples ---- */

/* The multiples of modulus * 10^n_zeros are zero, and those of the modulus with the zeros added. */
static term whole_multiples(struct terms *terms, uint32_t modulus, uint32_t n_zeros)
{
    term head = either_sign(terms, positive(terms, 1, UNBOUNDED, EMPTY));
    if (modulus > 1) head = term_and(terms, head, term_multiple(terms, modulus, 0));
    term rest = zero_fraction(terms);
    term tail = term_cat(terms, zeros(terms, n_zeros, n_zeros), rest);
    return term_alt(terms, after(terms, '0', rest), term_cat(terms, head, tail));
}

static term few_decimals(struct terms *terms, uint32_t n_decimals)
{
    term decimals = term_cat(terms, digits(terms, 1, n_decimals), zeros(terms, 0, UNBOUNDED));
    return either_sign(terms, natural(terms, UNBOUNDED, fraction(terms, decimals)));
}

bool number_multiple(struct terms *terms, const json_t *divisor, term *multiples)
{
    struct decimal d = decimal_of(divisor);
    uint32_t modulus = 0;
    for (int place = 0; place < d.n_digits; place++) {
        modulus = modulus * 10 + (d.digits[place] - '0');
        if (modulus > MAX_MODULUS) return false;
    }
    int exponent = d.point - d.n_digits;
    if (modulus > 1 && exponent <= 0)
        *multiples = term_multiple(terms, modulus, -exponent);
    else if (exponent < 0)
        *multiples = few_decimals(terms, -exponent);
    else
        *multiples = whole_multiples(terms, modulus, exponent);
    return true;
}
