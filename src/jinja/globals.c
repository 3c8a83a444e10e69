/* The global functions. */
#include "jinja/builtins.h"

#include "jinja/print.h"

#include <time.h>

enum { MAX_RANGE = 100000 }; /* the sandbox's */

static struct value make_range(const struct call *c)
{
    bool has_start = c->args[1].kind != PY_MISSING;
    int64_t start = has_start ? py_need_int(c->run, c->args[0]) : 0;
    int64_t stop = py_need_int(c->run, c->args[has_start]), step = py_int_or(c->run, c->args[2], 1);
    if (step == 0) jinja_fail(c->run, "a range has the step 0");
    size_t n = py_range_length(start, stop, step);
    if (n > MAX_RANGE) jinja_exceed(c->run, "a range has more than 100000 numbers");
    return (struct value){.kind = PY_RANGE, .n = n, .integer = start, .step = step};
}

static struct value make_dict(const struct call *c)
{
    const struct arguments *all = c->all;
    if (all->n_positional > 1) jinja_fail(c->run, "a dict is made from one value at most");
    struct value result = py_new_dict(c->run), pairs = py_empty(PY_LIST);
    if (all->n_positional == 1)
        pairs = all->values[0].kind == PY_DICT ? py_pairs(c->run, all->values[0].dict)
                                               : py_items(c->run, all->values[0]);
    for (size_t i = 0; i < pairs.n; i++) {
        struct value pair = py_items(c->run, py_at(pairs, i));
        if (pair.n != 2) jinja_fail(c->run, "a dict is made from pairs");
        py_put(c->run, result.dict, py_at(pair, 0), py_at(pair, 1));
    }
    for (size_t i = all->n_positional; i < all->n; i++)
        py_put(c->run, result.dict, all->names[i - all->n_positional], all->values[i]);
    return py_as((enum kind)c->variant, result);
}

static struct value raise_exception(const struct call *c)
{
    struct value message = py_str(c->run, c->args[0]);
    jinja_fail(c->run, "%s", py_c_string(c->run, message));
}

/* One conversion at a time, which keeps the origin of what lies between them. */
static struct value strftime_now(const struct call *c)
{
    enum { STRFTIME_STEPS = 32 };
    struct value format = py_need_string(c->run, c->args[0]), out = py_text("");
    struct tm now;
    localtime_r(&(time_t){time(NULL)}, &now);
    size_t done = 0;
    for (size_t at; (at = py_find(c->run, format, py_text("%"), done)) != NOT_FOUND;) {
        py_append(c->run, &out, py_cut(format, done, at));
        done = at + 1 + (at + 1 < format.n && format.bytes[at + 1] == '-');
        if (done < format.n) done = py_next(format, done);
        struct value conversion = py_cut(format, at, done);
        char text[64];
        spend(c->run, STRFTIME_STEPS);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral" /* any format is safe with strftime() */
        size_t n_bytes = strftime(text, sizeof text, py_c_string(c->run, conversion), &now);
#pragma GCC diagnostic pop
        py_append_printf(c->run, &out, py_is_foreign(c->run, conversion), "%.*s", (int)n_bytes,
                         text);
    }
    py_append(c->run, &out, py_cut(format, done, format.n));
    return out;
}

const struct builtin *jinja_find_global(struct value name)
{
    static const struct builtin globals[] = {
        {"range", make_range, 0, 1, {"start", "stop", "step"}},
        {"dict", make_dict, PY_DICT, ANY_ARGUMENTS, {0}},
        {"namespace", make_dict, PY_NAMESPACE, ANY_ARGUMENTS, {0}},
        {"raise_exception", raise_exception, 0, 1, {"message"}},
        {"strftime_now", strftime_now, 0, 1, {"format"}},
        {0}};
    return jinja_find(globals, name);
}
