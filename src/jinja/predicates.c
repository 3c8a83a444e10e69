/* Jinja's tests, as in `x is defined`. */
#include "jinja/builtins.h"

#include "jinja/print.h"

#define KIND(name) (1 << PY_##name)

enum {
    NUMBERS = KIND(BOOL) | KIND(INT) | KIND(FLOAT),
    /* Whatever has a length and items by index or key, which even an undefined value has. */
    SEQUENCES =
        KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(TUPLE) | KIND(RANGE) | KIND(DICT),
    ITERABLES = SEQUENCES | KIND(VIEW) | KIND(GENERATOR) | KIND(LOOP),
    CALLABLES = KIND(UNDEFINED) | KIND(LOOP) | KIND(MACRO) | KIND(FUNCTION)
};

static struct value is_of_kind(const struct call *c)
{
    return py_bool(c->variant & 1 << c->self.kind);
}

static struct value is_exactly(const struct call *c)
{
    return py_bool(c->self.kind == PY_BOOL && c->self.integer == c->variant);
}

static struct value compares(const struct call *c)
{
    return py_bool(py_compare(c->run, (enum operation)c->variant, c->self, c->args[0]));
}

static struct value has_remainder(const struct call *c)
{
    struct value divisor = c->args[0].kind == PY_MISSING ? py_int(2) : c->args[0];
    struct value rest = py_binary(c->run, OP_MODULO, c->self, divisor);
    return py_bool(py_equal(c->run, rest, py_int(c->variant)));
}

static struct value has_case(const struct call *c)
{
    return py_bool(py_has_case(c->run, py_str(c->run, c->self), c->variant));
}

static struct value is_same(const struct call *c)
{
    struct value a = c->self, b = c->args[0];
    if (a.kind != b.kind || a.kind == PY_UNDEFINED) return py_bool(false);
    if (a.kind == PY_DICT) return py_bool(a.dict == b.dict);
    if (a.kind == PY_LIST) return py_bool(a.n > 0 && a.n == b.n && a.items == b.items);
    return py_bool(py_equal(c->run, a, b));
}

static struct value is_escaped(const struct call *c)
{
    return py_bool(c->self.is_safe);
}

static struct value names_builtin(const struct call *c)
{
    return py_bool((c->variant ? jinja_find_filter : jinja_find_test)(c->self) != NULL);
}

static const struct builtin tests[] = {{"defined", is_of_kind, ~KIND(UNDEFINED), 0, {0}},
                                       {"undefined", is_of_kind, KIND(UNDEFINED), 0, {0}},
                                       {"none", is_of_kind, KIND(NONE), 0, {0}},
                                       {"boolean", is_of_kind, KIND(BOOL), 0, {0}},
                                       {"integer", is_of_kind, KIND(INT), 0, {0}},
                                       {"float", is_of_kind, KIND(FLOAT), 0, {0}},
                                       {"number", is_of_kind, NUMBERS, 0, {0}},
                                       {"string", is_of_kind, KIND(STRING), 0, {0}},
                                       {"mapping", is_of_kind, KIND(DICT), 0, {0}},
                                       {"sequence", is_of_kind, SEQUENCES, 0, {0}},
                                       {"iterable", is_of_kind, ITERABLES, 0, {0}},
                                       {"callable", is_of_kind, CALLABLES, 0, {0}},
                                       {"true", is_exactly, true, 0, {0}},
                                       {"false", is_exactly, false, 0, {0}},
                                       {"==", compares, OP_EQUAL, 1, {"other"}},
                                       {"eq", compares, OP_EQUAL, 1, {"other"}},
                                       {"equalto", compares, OP_EQUAL, 1, {"other"}},
                                       {"!=", compares, OP_UNEQUAL, 1, {"other"}},
                                       {"ne", compares, OP_UNEQUAL, 1, {"other"}},
                                       {"<", compares, OP_LESS, 1, {"other"}},
                                       {"lt", compares, OP_LESS, 1, {"other"}},
                                       {"lessthan", compares, OP_LESS, 1, {"other"}},
                                       {"<=", compares, OP_AT_MOST, 1, {"other"}},
                                       {"le", compares, OP_AT_MOST, 1, {"other"}},
                                       {">", compares, OP_MORE, 1, {"other"}},
                                       {"gt", compares, OP_MORE, 1, {"other"}},
                                       {"greaterthan", compares, OP_MORE, 1, {"other"}},
                                       {">=", compares, OP_AT_LEAST, 1, {"other"}},
                                       {"ge", compares, OP_AT_LEAST, 1, {"other"}},
                                       {"in", compares, OP_IN, 1, {"seq"}},
                                       {"even", has_remainder, 0, 0, {0}},
                                       {"odd", has_remainder, 1, 0, {0}},
                                       {"divisibleby", has_remainder, 0, 1, {"num"}},
                                       {"lower", has_case, false, 0, {0}},
                                       {"upper", has_case, true, 0, {0}},
                                       {"sameas", is_same, 0, 1, {"other"}},
                                       {"escaped", is_escaped, 0, 0, {0}},
                                       {"filter", names_builtin, true, 0, {0}},
                                       {"test", names_builtin, false, 0, {0}},
                                       {0}};

const struct builtin *jinja_find_test(struct value name)
{
    return jinja_find(tests, name);
}
