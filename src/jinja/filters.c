/* Filters for numbers and for any value. */
#include "jinja/builtins.h"

#include "base/util.h"
#include "jinja/print.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

static struct value or_else(struct value argument, struct value otherwise)
{
    return argument.kind == PY_MISSING ? otherwise : argument;
}

static struct value with_default(const struct call *c)
{
    bool is_absent = c->self.kind == PY_UNDEFINED || (py_truth(c->args[1]) && !py_truth(c->self));
    return is_absent ? or_else(c->args[0], py_text("")) : c->self;
}

static struct value to_json(const struct call *c)
{
    struct value indent = c->args[1], separators = c->args[2];
    struct json_style style = {.comma = py_text(py_is_given(indent) ? "," : ", "),
                               .colon = py_text(": "),
                               .ascii_only = py_truth(c->args[0]),
                               .sorts_keys = py_truth(c->args[3])};
    if (indent.kind == PY_STRING)
        style.indent = indent;
    else if (py_is_given(indent))
        style.indent = py_binary(c->run, OP_MULTIPLY, py_text(" "), indent);
    if (py_is_given(separators)) {
        separators = py_items(c->run, separators);
        if (separators.n != 2) jinja_fail(c->run, "'tojson' takes two separators");
        style.comma = py_need_string(c->run, py_at(separators, 0));
        style.colon = py_need_string(c->run, py_at(separators, 1));
    }
    return py_json(c->run, c->self, &style);
}

/* ---- Numbers ----------------------------------------------------------------------------- */

/* The number in a string, or none. */
static struct value read_number(struct run *run, struct value text, int base)
{
    text = py_strip(run, text, py_none(), SIDE_BOTH);
    text = py_replace(run, text, py_text("_"), py_text(""), -1);
    const char *digits = py_c_string(run, text), *end = digits + text.n;
    spend(run, text.n);
    if (text.n == 0) return py_none();
    char *rest = NULL;
    errno = 0;
    struct value number = py_int(strtoll(digits, &rest, base));
    if (rest != end || errno) number = py_float(strtod(digits, &rest));
    if (rest != end || (number.kind == PY_FLOAT && strpbrk(digits, "xX("))) return py_none();
    number.foreign = py_is_foreign(run, text);
    return number;
}

/* None if the value is no number and spells none. */
static struct value number_of(struct run *run, struct value value, int base)
{
    if (value.kind == PY_UNDEFINED) py_refuse(run, value, "a number");
    if (value.kind == PY_STRING) return read_number(run, value, base);
    return py_is_number(value) ? value : py_none();
}

static struct value to_int(const struct call *c)
{
    int64_t base = py_int_or(c->run, c->args[1], 10);
    struct value number = number_of(c->run, c->self, base >= 2 && base <= 36 ? (int)base : 10);
    if (number.kind == PY_NONE || !isfinite(py_real(number))) return or_else(c->args[0], py_int(0));
    if (number.kind == PY_FLOAT) {
        if (fabs(number.real) >= 0x1p63) jinja_exceed(c->run, "an integer has more than 64 bits");
        number.integer = (int64_t)number.real;
    }
    return py_as(PY_INT, number);
}

static struct value to_float(const struct call *c)
{
    struct value number = number_of(c->run, c->self, 10);
    if (number.kind == PY_NONE) return or_else(c->args[0], py_float(0));
    number.real = py_real(number);
    return py_as(PY_FLOAT, number);
}

static struct value absolute(const struct call *c)
{
    struct value negated = py_negate(c->run, c->self);
    return signbit(py_real(c->self)) ? negated : py_negate(c->run, negated);
}

static struct value rounded(const struct call *c)
{
    enum { MAX_DECIMALS = 100 };
    struct value number = c->self, method = or_else(c->args[1], py_text("common"));
    if (!py_is_number(number)) py_refuse(c->run, number, "a number");
    int64_t precision = py_int_or(c->run, c->args[0], 0);
    double real = py_real(number), scale = pow(10, (double)precision);
    if (py_is(method, "ceil") || py_is(method, "floor")) {
        number.real = ((py_is(method, "ceil") ? ceil : floor)(real * scale) + 0.0) / scale;
        return py_as(PY_FLOAT, number);
    }
    if (!py_is(method, "common")) jinja_fail(c->run, "'round' takes common, ceil or floor");
    if (precision < 0) jinja_fail(c->run, "'round' takes no negative precision");
    if (number.kind != PY_FLOAT) return py_as(PY_INT, number);
    /* Through text, because scaling would round once more. */
    struct value text = py_text("");
    py_append_printf(c->run, &text, false, "%.*f", (int)MIN(precision, MAX_DECIMALS), real);
    number.real = strtod(py_c_string(c->run, text), NULL);
    return number;
}

static const struct builtin filters[] = {
    {"default", with_default, 0, 0, {"default_value", "boolean"}},
    {"d", with_default, 0, 0, {"default_value", "boolean"}},
    {"tojson", to_json, 0, 0, {"ensure_ascii", "indent", "separators", "sort_keys"}},
    {"int", to_int, 0, 0, {"default", "base"}},
    {"float", to_float, 0, 0, {"default"}},
    {"abs", absolute, 0, 0, {0}},
    {"round", rounded, 0, 0, {"precision", "method"}},
    {0}};

const struct builtin *jinja_find_filter(struct value name)
{
    const struct builtin *found = jinja_find(filters, name);
    if (!found) found = jinja_find(jinja_text_filters, name);
    return found ? found : jinja_find(jinja_sequence_filters, name);
}
