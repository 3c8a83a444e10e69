#include "jinja/print.h"

#include "base/util.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <wctype.h>

struct printer {
    struct run *run;
    struct value out;
    const struct json_style *json; /* NULL for repr() */
    int level;
};

static void print_value(struct printer *p, struct value value);

static void put(struct printer *p, const char *text)
{
    py_append_own(p->run, &p->out, text);
}

/* The fewest digits that read back as the same number. */
static void print_float(struct printer *p, struct value value)
{
    enum { STEPS_PER_TRY = 32, LEAST_PLAIN = -4, MOST_PLAIN = 15 };
    double real = value.real;
    if (!isfinite(real)) {
        if (real < 0) put(p, "-");
        put(p, isnan(real) ? (p->json ? "NaN" : "nan") : (p->json ? "Infinity" : "inf"));
        return;
    }
    char text[32];
    int n_decimals = 0;
    for (;; n_decimals++) {
        spend(p->run, STEPS_PER_TRY);
        snprintf(text, sizeof text, "%.*e", n_decimals, real);
        if (n_decimals == DBL_DECIMAL_DIG - 1 || strtod(text, NULL) == real) break;
    }
    int exponent = (int)strtol(strchr(text, 'e') + 1, NULL, 10);
    if (exponent < LEAST_PLAIN || exponent > MOST_PLAIN)
        py_append_printf(p->run, &p->out, value.foreign, "%s", text);
    else
        py_append_printf(p->run, &p->out, value.foreign, "%.*f",
                         n_decimals > exponent ? n_decimals - exponent : 1, real);
}

/* ---- Strings ----------------------------------------------------------------------------- */

/* The C library also prints spaces, format characters and those for private use. */
static bool is_printable(uint32_t c)
{
    static const uint32_t hidden[][2] = {{0xAD, 0xAD},     {0x600, 0x605},     {0x61C, 0x61C},
                                         {0x180E, 0x180E}, {0x200B, 0x200F},   {0x202A, 0x202E},
                                         {0x2060, 0x206F}, {0xE000, 0xF8FF},   {0xFEFF, 0xFEFF},
                                         {0xFFF9, 0xFFFB}, {0xE0001, 0xE007F}, {0xF0000, 0x10FFFF}};
    if (c < 0x80) return c >= ' ' && c < 0x7F;
    for (size_t i = 0; i < COUNT_OF(hidden); i++)
        if (c >= hidden[i][0] && c <= hidden[i][1]) return false;
    return c == MARK_CHARACTER || (iswprint(c) && !py_is_space(c));
}

static bool needs_escape(const struct printer *p, uint32_t c, char quote)
{
    if (c == (uint32_t)quote || c == '\\' || c < ' ') return true;
    return p->json ? p->json->ascii_only && c >= 0x7F : !is_printable(c);
}

static void print_escape(struct printer *p, uint32_t c, bool foreign)
{
    static const char plain[] = "\\\"'\n\r\t\b\f", letters[] = "\\\"'nrtbf";
    const char *named = c < 0x80 ? memchr(plain, (int)c, p->json ? 8 : 6) : NULL;
    struct value *out = &p->out;
    if (named)
        py_append_printf(p->run, out, foreign, "\\%c", letters[named - plain]);
    else if (c > 0xFFFF && p->json)
        py_append_printf(p->run, out, foreign, "\\u%04x\\u%04x", 0xD7C0 + (c >> 10),
                         0xDC00 + (c & 0x3FF));
    else if (c > 0xFFFF)
        py_append_printf(p->run, out, foreign, "\\U%08x", c);
    else if (c > 0xFF || p->json)
        py_append_printf(p->run, out, foreign, "\\u%04x", c);
    else
        py_append_printf(p->run, out, foreign, "\\x%02x", c);
}

static void print_string(struct printer *p, struct value text)
{
    spend(p->run, text.n);
    bool is_double =
        p->json || (memchr(text.bytes, '\'', text.n) && !memchr(text.bytes, '"', text.n));
    const char *quote = is_double ? "\"" : "'";
    put(p, quote);
    size_t done = 0;
    for (size_t at = 0; at < text.n; at = py_next(text, at)) {
        uint32_t c = py_character(text, at);
        if (!needs_escape(p, c, *quote)) continue;
        py_append(p->run, &p->out, py_cut(text, done, at));
        print_escape(p, c, py_is_foreign_at(text, at));
        done = py_next(text, at);
    }
    py_append(p->run, &p->out, py_cut(text, done, text.n));
    put(p, quote);
}

/* ---- Containers -------------------------------------------------------------------------- */

static void break_line(struct printer *p)
{
    if (!p->json || p->json->indent.kind == PY_MISSING) return;
    put(p, "\n");
    py_append_repeated(p->run, &p->out, p->json->indent, p->level);
}

/* JSON's keys are strings. */
static void print_key(struct printer *p, struct value key)
{
    bool needs_quotes = p->json && key.kind != PY_STRING;
    if (needs_quotes && key.kind > PY_STRING) py_refuse(p->run, key, "a key for JSON");
    if (needs_quotes) put(p, "\"");
    print_value(p, key);
    if (needs_quotes) put(p, "\"");
    py_append(p->run, &p->out, p->json ? p->json->colon : py_text(": "));
}

/* With a dict, the items are its keys. */
static void print_items(struct printer *p, const char *open, struct value items,
                        const struct dict *dict, const char *close)
{
    put(p, open);
    p->level++;
    for (size_t i = 0; i < items.n; i++) {
        if (i > 0) py_append(p->run, &p->out, p->json ? p->json->comma : py_text(", "));
        break_line(p);
        struct value item = py_at(items, i);
        if (dict) print_key(p, item);
        const struct value *value = dict ? py_lookup(p->run, dict, item) : NULL;
        print_value(p, value ? *value : item);
    }
    p->level--;
    if (items.n > 0) break_line(p);
    put(p, close);
}

static void print_dict(struct printer *p, struct value dict)
{
    struct value keys = py_items(p->run, dict);
    if (p->json && p->json->sorts_keys) keys = py_sorted(p->run, keys, keys, false);
    print_items(p, "{", keys, dict.dict, "}");
}

/* What only repr() can write. */
static void print_object(struct printer *p, struct value value)
{
    if (p->json) py_refuse(p->run, value, "something that JSON has");
    switch (value.kind) {
    case PY_UNDEFINED: put(p, "Undefined"); break;
    case PY_TUPLE: print_items(p, "(", value, NULL, value.n == 1 ? ",)" : ")"); break;
    case PY_VIEW:
    case PY_RANGE:
    case PY_GENERATOR: print_items(p, "[", value, NULL, "]"); break;
    case PY_NAMESPACE:
        put(p, "<Namespace ");
        print_dict(p, py_as(PY_DICT, value));
        put(p, ">");
        break;
    default: put(p, py_type_name(value));
    }
}

static void print_value(struct printer *p, struct value value)
{
    descend(p->run);
    if (value.kind == PY_NONE)
        put(p, p->json ? "null" : "None");
    else if (value.kind == PY_BOOL)
        put(p, value.integer ? (p->json ? "true" : "True") : (p->json ? "false" : "False"));
    else if (value.kind == PY_INT)
        py_append_printf(p->run, &p->out, value.foreign, "%" PRId64, value.integer);
    else if (value.kind == PY_FLOAT)
        print_float(p, value);
    else if (value.kind == PY_STRING)
        print_string(p, value);
    else if (value.kind == PY_LIST || (value.kind == PY_TUPLE && p->json))
        print_items(p, "[", value, NULL, "]");
    else if (value.kind == PY_DICT)
        print_dict(p, value);
    else
        print_object(p, value);
    ascend(p->run);
}

struct value py_json(struct run *run, struct value value, const struct json_style *style)
{
    struct printer printer = {run, py_text(""), style, 0};
    print_value(&printer, value);
    return printer.out;
}

struct value py_repr(struct run *run, struct value value)
{
    return py_json(run, value, NULL);
}

struct value py_str(struct run *run, struct value value)
{
    if (value.kind == PY_STRING) return value;
    return value.kind <= PY_UNDEFINED ? py_text("") : py_repr(run, value);
}
