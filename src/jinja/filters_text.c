/* Filters for text. Most take any value, as the text that it prints as. */
#include "jinja/builtins.h"

#include "jinja/print.h"

static struct value to_string(const struct call *c)
{
    return py_str(c->run, c->self);
}

static struct value mark_safe(const struct call *c)
{
    struct value text = to_string(c);
    text.is_safe = true;
    return text;
}

static struct value escape(const struct call *c)
{
    return py_escape(c->run, to_string(c));
}

static struct value recase(const struct call *c)
{
    return py_recase(c->run, to_string(c), (enum casing)c->variant);
}

static struct value trim(const struct call *c)
{
    return py_strip(c->run, to_string(c), c->args[0], SIDE_BOTH);
}

static struct value replace(const struct call *c)
{
    return py_replace(c->run, to_string(c), py_str(c->run, c->args[0]), py_str(c->run, c->args[1]),
                      py_int_or(c->run, c->args[2], -1));
}

static struct value format(const struct call *c)
{
    bool has_names = c->all->n > c->all->n_positional;
    return py_percent(c->run, to_string(c),
                      has_names ? jinja_keywords(c->run, c->all)
                                : jinja_positional(c->run, c->all, 0));
}

static struct value indent(const struct call *c)
{
    struct run *run = c->run;
    struct value margin = c->args[0], text = py_need_string(run, c->self), out = py_text("");
    if (margin.kind != PY_STRING)
        margin = py_binary(run, OP_MULTIPLY, py_text(" "), py_int(py_int_or(run, margin, 4)));
    py_append_own(run, &text, "\n"); /* so that a last, empty line counts */
    struct value lines = py_lines(run, text, false);
    for (size_t i = 0; i < lines.n; i++) {
        if (i > 0) py_append_own(run, &out, "\n");
        if (i == 0 ? py_truth(c->args[1]) : lines.items[i].n > 0 || py_truth(c->args[2]))
            py_append(run, &out, margin);
        py_append(run, &out, lines.items[i]);
    }
    return out;
}

static struct value center(const struct call *c)
{
    struct value text = to_string(c), out = py_text("");
    int64_t width = py_int_or(c->run, c->args[0], 80);
    int64_t length = (int64_t)py_count_characters(c->run, text);
    if (width <= length) return text;
    int64_t n_fill = width - length, n_before = n_fill / 2 + (n_fill & width & 1);
    py_append_repeated(c->run, &out, py_text(" "), n_before);
    py_append(c->run, &out, text);
    py_append_repeated(c->run, &out, py_text(" "), n_fill - n_before);
    return out;
}

static struct value truncate_text(const struct call *c)
{
    struct run *run = c->run;
    struct value text = to_string(c);
    struct value end = py_is_given(c->args[2]) ? py_need_string(run, c->args[2]) : py_text("...");
    int64_t length = py_int_or(run, c->args[0], 255), leeway = py_int_or(run, c->args[3], 5);
    int64_t end_length = (int64_t)py_count_characters(run, end);
    if (length < end_length || leeway < 0) jinja_fail(run, "'truncate' has a length too short");
    if ((int64_t)py_count_characters(run, text) - length <= leeway) return text;
    text = py_cut(text, 0, py_offset(run, text, length - end_length));
    size_t space = py_truth(c->args[1]) ? NOT_FOUND : py_find_last(run, text, py_text(" "));
    if (space != NOT_FOUND) text.n = space;
    py_append(run, &text, end);
    return text;
}

const struct builtin jinja_text_filters[] = {
    {"string", to_string, 0, 0, {0}},
    {"safe", mark_safe, 0, 0, {0}},
    {"escape", escape, 0, 0, {0}},
    {"e", escape, 0, 0, {0}},
    {"lower", recase, CASE_LOWER, 0, {0}},
    {"upper", recase, CASE_UPPER, 0, {0}},
    {"capitalize", recase, CASE_CAPITAL, 0, {0}},
    {"title", recase, CASE_WORDS, 0, {0}},
    {"trim", trim, 0, 0, {"chars"}},
    {"replace", replace, 0, 2, {"old", "new", "count"}},
    {"format", format, 0, ANY_ARGUMENTS, {0}},
    {"indent", indent, 0, 0, {"width", "first", "blank"}},
    {"center", center, 0, 0, {"width"}},
    {"truncate", truncate_text, 0, 0, {"length", "killwords", "end", "leeway"}},
    {0}};
