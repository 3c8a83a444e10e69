/* Python's two ways of filling values into a text. */
#include "jinja/print.h"

#include <inttypes.h>
#include <math.h>

struct field {
    struct value fill;
    char align; /* '<', '>', '^', '=' for padding after the sign, or 0 for the value's default */
    char sign;  /* '+' or ' ' for before a number that is not negative, or 0 */
    int64_t width, precision; /* -1 if not given */
    char type;
};

struct reader {
    struct run *run;
    struct value text;
    size_t at;
};

/* Takes the next character if it is one of these, and otherwise gives 0. */
static char take(struct reader *r, const char *characters)
{
    if (r->at == r->text.n || !r->text.bytes[r->at] || !strchr(characters, r->text.bytes[r->at]))
        return 0;
    return r->text.bytes[r->at++];
}

static int64_t take_number(struct reader *r)
{
    int64_t number = -1;
    for (char digit; (digit = take(r, "0123456789"));) {
        number = (number < 0 ? 0 : 10 * number) + (digit - '0');
        if (number > INT32_MAX) jinja_exceed(r->run, "a number in a format is too large");
    }
    return number;
}

/* What comes before the next `end`, which is taken too. */
static struct value take_until(struct reader *r, const char *end)
{
    size_t from = r->at, to = py_find(r->run, r->text, py_text(end), from);
    if (to == NOT_FOUND) jinja_fail(r->run, "a format lacks its '%s'", end);
    r->at = to + 1;
    return py_cut(r->text, from, to);
}

static struct value digits_of(struct run *run, struct value number, const struct field *field)
{
    struct value text = py_text("");
    int precision = field->precision < 0 ? 6 : (int)field->precision;
    if (precision > 100) jinja_exceed(run, "a number in a format is too large");
    double real = fabs(py_real(number));
    if (field->type == 'f') py_append_printf(run, &text, number.foreign, "%.*f", precision, real);
    if (field->type == 'e') py_append_printf(run, &text, number.foreign, "%.*e", precision, real);
    if (field->type == 'g') py_append_printf(run, &text, number.foreign, "%.*g", precision, real);
    if (text.n > 0) return text;

    if (number.kind == PY_FLOAT && field->type == 'd') {
        py_append_printf(run, &text, number.foreign, "%.0f", trunc(real));
    } else if (number.kind == PY_FLOAT) {
        number.real = real;
        text = py_str(run, number);
    } else {
        uint64_t size = number.integer < 0 ? -(uint64_t)number.integer : (uint64_t)number.integer;
        py_append_printf(run, &text, number.foreign, field->type == 'x' ? "%" PRIx64 : "%" PRIu64,
                         size);
    }
    return text;
}

static void append_field(struct run *run, struct value *out, struct value value,
                         const struct field *field)
{
    bool is_text =
        field->type == 's' || (!field->type && value.kind != PY_INT && value.kind != PY_FLOAT);
    if (!is_text && !py_is_number(value)) py_refuse(run, value, "a number for the format");
    struct value text = is_text ? py_str(run, value) : digits_of(run, value, field);
    if (is_text && field->precision >= 0)
        text = py_cut(text, 0, py_offset(run, text, field->precision));
    const char *sign = field->sign == '+' ? "+" : field->sign == ' ' ? " " : "";
    if (is_text)
        sign = "";
    else if (field->type == 'd' ? py_real(value) <= -1 : signbit(py_real(value)))
        sign = "-";

    char align = field->align ? field->align : is_text ? '<' : '>';
    int64_t n_fill = field->width - (int64_t)(py_count_characters(run, text) + strlen(sign));
    int64_t n_before = align == '<' ? 0 : align == '^' ? n_fill / 2 : n_fill;
    if (align == '=') py_append_own(run, out, sign);
    py_append_repeated(run, out, field->fill, n_before);
    if (align != '=') py_append_own(run, out, sign);
    py_append(run, out, text);
    py_append_repeated(run, out, field->fill, n_fill - n_before);
}

/* ---- "%5.2f" ----------------------------------------------------------------------------- */

static struct field take_percent_field(struct reader *r)
{
    struct field field = {py_text(" "), .align = '>'};
    bool has_zeros = false;
    for (char flag; (flag = take(r, "-0+ "));) {
        if (flag == '-')
            field.align = '<';
        else if (flag == '0')
            has_zeros = true;
        else if (field.sign != '+')
            field.sign = flag;
    }
    field.width = take_number(r);
    field.precision = take(r, ".") ? take_number(r) : -1;
    field.type = take(r, "srdixfeg");
    if (!field.type) jinja_fail(r->run, "a %% in a format is followed by no type that is known");
    if (field.type == 'i') field.type = 'd';
    if (has_zeros && field.align == '>' && !strchr("sr", field.type)) {
        field.align = '=';
        field.fill = py_text("0");
    }
    return field;
}

struct value py_percent(struct run *run, struct value format, struct value values)
{
    struct reader r = {run, format, 0};
    struct value out = py_text("");
    size_t n_values = values.kind == PY_TUPLE ? values.n : 1, n_used = 0;
    while (py_find(run, format, py_text("%"), r.at) != NOT_FOUND) {
        py_append(run, &out, take_until(&r, "%"));
        if (take(&r, "%")) {
            py_append(run, &out, py_cut(format, r.at - 1, r.at));
            continue;
        }
        const struct value *value = NULL;
        if (take(&r, "("))
            value =
                values.kind == PY_DICT ? py_lookup(run, values.dict, take_until(&r, ")")) : NULL;
        else if (n_used++ < n_values)
            value = values.kind == PY_TUPLE ? &values.items[n_used - 1] : &values;
        if (!value) jinja_fail(run, "a format has a field without a value");
        struct field field = take_percent_field(&r);
        bool is_repr = field.type == 'r';
        if (is_repr) field.type = 's';
        append_field(run, &out, is_repr ? py_repr(run, *value) : *value, &field);
    }
    /* Python lets off whatever could have been meant for fields with names. */
    if (n_used < n_values && values.kind != PY_DICT && values.kind != PY_LIST &&
        values.kind != PY_UNDEFINED && values.kind != PY_RANGE)
        jinja_fail(run, "a format has more values than fields");
    py_append(run, &out, py_cut(format, r.at, format.n));
    return out;
}

/* ---- "{name!r:>5}" ----------------------------------------------------------------------- */

static struct field take_brace_field(struct reader *r)
{
    struct field field = {.fill = py_text(" ")};
    size_t start = r->at;
    if (start < r->text.n) r->at = py_next(r->text, start);
    if ((field.align = take(r, "<>^="))) {
        field.fill = py_cut(r->text, start, r->at - 1);
    } else {
        r->at = start;
        field.align = take(r, "<>^=");
    }
    field.sign = take(r, "+ ");
    if (take(r, "0")) {
        field.fill = py_text("0");
        if (!field.align) field.align = '=';
    }
    field.width = take_number(r);
    field.precision = take(r, ".") ? take_number(r) : -1;
    field.type = take(r, "sdxfeg");
    return field;
}

static struct value take_argument(struct reader *r, const struct arguments *arguments, size_t *next)
{
    int64_t index = take_number(r);
    size_t start = r->at;
    while (r->at < r->text.n && r->text.bytes[r->at] != '!' && r->text.bytes[r->at] != ':') r->at++;
    struct value name = py_cut(r->text, start, r->at);
    if (name.n == 0) {
        size_t place = index < 0 ? (*next)++ : (size_t)index;
        if (place < arguments->n_positional) return arguments->values[place];
    } else if (index < 0) {
        struct value value = jinja_keyword(r->run, arguments, name);
        if (value.kind != PY_MISSING) return value;
    }
    jinja_fail(r->run, "a format has no value for {%.*s}", SHOWN(r->text));
}

struct value py_format(struct run *run, struct value format, const struct arguments *arguments)
{
    struct reader r = {run, format, 0};
    struct value out = py_text("");
    for (size_t next = 0; r.at < format.n;) {
        size_t start = r.at;
        char brace = 0;
        while (r.at < format.n && !(brace = take(&r, "{}"))) r.at++;
        spend(run, r.at - start);
        py_append(run, &out, py_cut(format, start, r.at - (brace != 0)));
        if (brace && take(&r, brace == '{' ? "{" : "}")) {
            py_append(run, &out, py_cut(format, r.at - 1, r.at));
        } else if (brace == '{') {
            struct reader inner = {run, take_until(&r, "}"), 0};
            struct value value = take_argument(&inner, arguments, &next);
            if (take(&inner, "!"))
                value = (take(&inner, "rs") == 'r' ? py_repr : py_str)(run, value);
            take(&inner, ":");
            struct field field = take_brace_field(&inner);
            if (inner.at < inner.text.n)
                jinja_fail(run, "unknown format {%.*s}", SHOWN(inner.text));
            append_field(run, &out, value, &field);
        } else if (brace) {
            jinja_fail(run, "a format has a single '}'");
        }
    }
    return out;
}
