#include "grammar/source.h"

#include "base/utf8.h"
#include "base/util.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { SHOWN_BYTES = 100, CAUSE_BYTES = 400 };

struct position source_position(const struct source *source, const char *at)
{
    struct position position = {1, 1};
    for (const char *c = source->text; c < at; c++) {
        if (*c == '\r' && c + 1 < source->end && c[1] == '\n') continue;
        if (*c == '\n' || *c == '\r')
            position = (struct position){position.line + 1, 1};
        else
            position.column += (*c & 0xC0) != 0x80;
    }
    return position;
}

bool source_fail(struct source *source, const char *at, bough_status status, const char *format,
                 ...)
{
    if (!source_ok(source)) return false;
    char cause[CAUSE_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);

    struct position position = source_position(source, at);
    error_set("line %zu, column %zu: %s", position.line, position.column, cause);
    if (status == BOUGH_ELIMIT)
        return budget_fail(&source->terms->budget, status, "%s", bough_last_error());
    source->fault = status;
    return false;
}

bool source_take(struct source *source, const char *word)
{
    size_t n = 0;
    for (; word[n]; n++)
        if (source_peek(source, n) != word[n]) return false;
    source->at += n;
    return true;
}

uint32_t source_char(struct source *source)
{
    size_t length;
    utf8_next(source->at, (size_t)(source->end - source->at), &length);
    source->at += length;
    return utf8_code_point(source->at - length, length);
}

size_t source_number(struct source *source, uint32_t base, size_t max_digits, uint32_t *value)
{
    size_t n_digits = 0;
    for (*value = 0; n_digits < max_digits; n_digits++, source->at++) {
        int c = source_peek(source, 0);
        uint32_t digit = is_digit(c) ? c - '0' : is_letter(c) ? (c | 0x20) - 'a' + 10 : (int)base;
        if (digit >= base) break;
        *value = (uint32_t)MIN((uint64_t)*value * base + digit, UINT32_MAX);
    }
    return n_digits;
}

uint32_t source_hex(struct source *source, const char *escape, size_t n_digits)
{
    uint32_t value, low;
    if (source_number(source, 16, n_digits, &value) < n_digits) {
        source_fail(source, escape, BOUGH_EGRAMMAR, "`%.2s` needs %zu hexadecimal digits", escape,
                    n_digits);
        return 0;
    }
    const char *after = source->at;
    if (n_digits == 4 && (value & 0xFC00) == 0xD800 && source_take(source, "\\u") &&
        source_number(source, 16, 4, &low) == 4 && (low & 0xFC00) == 0xDC00)
        return 0x10000 + ((value & 0x3FF) << 10 | (low & 0x3FF));
    source->at = after;
    return value;
}

bool source_repeat_sign(struct source *source, struct range *counts)
{
    int sign = source_peek(source, 0);
    if (sign != '*' && sign != '+' && sign != '?') return false;
    source->at++;
    *counts = (struct range){sign == '+', sign == '?' ? 1 : UNBOUNDED};
    return true;
}

static bool take_count(struct source *source, void (*skip)(struct source *), uint32_t *count)
{
    if (skip) skip(source);
    bool found = source_number(source, 10, SIZE_MAX, count) > 0;
    if (skip) skip(source);
    return found;
}

bool source_repeat_counts(struct source *source, void (*skip)(struct source *),
                          struct range *counts)
{
    const char *open = source->at;
    if (!source_take(source, "{")) return false;
    bool has_low = take_count(source, skip, &counts->low), has_high = has_low;
    counts->high = counts->low;
    if (source_take(source, ",")) has_high = take_count(source, skip, &counts->high);
    if (!(has_low || has_high) || !source_take(source, "}")) {
        source->at = open;
        return false;
    }

    if (MAX(counts->low, counts->high) == UNBOUNDED)
        return source_fail(source, open, BOUGH_EGRAMMAR, "a count can be at most %u",
                           UNBOUNDED - 1);
    if (!has_high) counts->high = UNBOUNDED;
    return counts->low <= counts->high ||
           source_fail(source, open, BOUGH_EGRAMMAR, "the counts in {%u,%u} are out of order",
                       counts->low, counts->high);
}

bool source_may_nest(struct source *source, const char *at, int depth)
{
    return depth < BOUGH_MAX_GRAMMAR_NESTING ||
           source_fail(source, at, BOUGH_ELIMIT,
                       "nested more than %d deep (BOUGH_MAX_GRAMMAR_NESTING)",
                       BOUGH_MAX_GRAMMAR_NESTING);
}

void source_push(struct source *source, uint32_t item)
{
    struct budget *budget = &source->terms->budget;
    if (budget_spend(budget, 1)) (void)PUSH(budget, source->pending, item);
}

term source_pop_sequence(struct source *source, size_t first)
{
    term sequence = EMPTY;
    while (source->pending.n > first)
        sequence = term_cat(source->terms, source->pending.at[--source->pending.n], sequence);
    return sequence;
}

uint32_t source_intern(struct source *source, struct interner *names, const char *name,
                       size_t n_bytes)
{
    return intern_bytes(&source->terms->budget, names, name, n_bytes, &source->pending);
}

int source_shown(const char *text, size_t n_bytes)
{
    return (int)utf8_valid_prefix(text, MIN(n_bytes, SHOWN_BYTES));
}
