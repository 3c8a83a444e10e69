#include "jinja/operators.h"

#include "jinja/print.h"

#include <math.h>

const char *const py_symbols[] = {"",   "+",  "-", "~",  "*", "/",  "//", "%",     "**",
                                  "==", "!=", "<", "<=", ">", ">=", "in", "not in"};

static _Noreturn void refuse_operands(struct run *run, enum operation operation, struct value a,
                                      struct value b)
{
    if (a.kind == PY_UNDEFINED || b.kind == PY_UNDEFINED)
        py_refuse(run, a.kind == PY_UNDEFINED ? a : b, "an operand");
    jinja_fail(run, "'%s' does not work on %s and %s", py_symbols[operation], py_type_name(a),
               py_type_name(b));
}

/* ---- Numbers ----------------------------------------------------------------------------- */

static bool power_overflows(int64_t base, int64_t exponent, int64_t *result)
{
    for (*result = 1; exponent > 0; exponent /= 2) {
        if (exponent % 2 && __builtin_mul_overflow(*result, base, result)) return true;
        if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return true;
    }
    return false;
}

/* Division rounds down, so a remainder has the sign of the divisor. */
static bool integers_overflow(enum operation operation, int64_t a, int64_t b, int64_t *result)
{
    switch (operation) {
    case OP_ADD: return __builtin_add_overflow(a, b, result);
    case OP_SUBTRACT: return __builtin_sub_overflow(a, b, result);
    case OP_MULTIPLY: return __builtin_mul_overflow(a, b, result);
    case OP_POWER: return power_overflows(a, b, result);
    default:
        if (a == INT64_MIN && b == -1) return true;
        bool rounds = a % b != 0 && (a < 0) != (b < 0);
        *result = operation == OP_MODULO ? a % b + (rounds ? b : 0) : a / b - rounds;
        return false;
    }
}

static double float_modulo(double a, double b)
{
    double rest = fmod(a, b);
    if (rest == 0) return copysign(0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

static double float_result(struct run *run, enum operation operation, double a, double b)
{
    switch (operation) {
    case OP_ADD: return a + b;
    case OP_SUBTRACT: return a - b;
    case OP_MULTIPLY: return a * b;
    case OP_DIVIDE: return a / b;
    case OP_MODULO: return float_modulo(a, b);
    case OP_FLOOR_DIVIDE: return copysign(round((a - float_modulo(a, b)) / b), a / b);
    default:
        if (!isfinite(pow(a, b))) jinja_fail(run, "a power is too large, or is no real number");
        return pow(a, b);
    }
}

static struct value calculate(struct run *run, enum operation operation, struct value a,
                              struct value b)
{
    if (operation >= OP_DIVIDE && operation <= OP_MODULO && py_real(b) == 0)
        jinja_fail(run, "division by zero");
    struct value result = py_int(0);
    if (a.kind == PY_FLOAT || b.kind == PY_FLOAT || operation == OP_DIVIDE ||
        (operation == OP_POWER && b.integer < 0))
        result = py_float(float_result(run, operation, py_real(a), py_real(b)));
    else if (integers_overflow(operation, a.integer, b.integer, &result.integer))
        jinja_exceed(run, "an integer has more than 64 bits");
    result.foreign = a.foreign || b.foreign;
    return result;
}

struct value py_negate(struct run *run, struct value number)
{
    if (!py_is_number(number)) py_refuse(run, number, "a number");
    return calculate(run, OP_MULTIPLY, number, py_int(-1));
}

/* ---- Strings and lists ------------------------------------------------------------------- */

static bool is_list_or_tuple(struct value value)
{
    return value.kind == PY_LIST || value.kind == PY_TUPLE;
}

static struct value concatenate(struct run *run, struct value a, struct value b)
{
    if (a.kind != PY_STRING) {
        py_extend(run, &a, b);
    } else if (a.is_safe || b.is_safe) {
        a = py_escape(run, a);
        py_append(run, &a, py_escape(run, b));
    } else {
        py_append(run, &a, b);
    }
    return a;
}

static struct value repeat(struct run *run, struct value part, int64_t count)
{
    struct value result = part.kind == PY_STRING ? py_text("") : py_empty(part.kind);
    for (; part.n > 0 && count > 0; count--) result = concatenate(run, result, part);
    return result;
}

struct value py_binary(struct run *run, enum operation operation, struct value a, struct value b)
{
    if (operation == OP_JOIN) {
        struct value text = py_str(run, a);
        text.is_safe = false;
        py_append(run, &text, py_str(run, b));
        return text;
    }
    if (py_is_number(a) && py_is_number(b)) return calculate(run, operation, a, b);
    if (operation == OP_MODULO && a.kind == PY_STRING) return py_percent(run, a, b);
    if (operation == OP_MULTIPLY && py_is_integer(a)) {
        struct value count = a;
        a = b;
        b = count;
    }
    if (a.kind == PY_STRING || is_list_or_tuple(a)) {
        if (operation == OP_ADD && a.kind == b.kind) return concatenate(run, a, b);
        if (operation == OP_MULTIPLY && py_is_integer(b)) return repeat(run, a, b.integer);
    }
    refuse_operands(run, operation, a, b);
}

/* ---- Comparisons ------------------------------------------------------------------------- */

static bool contains(struct run *run, struct value whole, struct value part)
{
    if (whole.kind == PY_STRING)
        return py_find(run, whole, py_need_string(run, part), 0) != NOT_FOUND;
    if (whole.kind == PY_DICT) return py_lookup(run, whole.dict, part) != NULL;
    struct value items = py_items(run, whole);
    for (size_t i = 0; i < items.n; i++)
        if (py_equal(run, py_at(items, i), part)) return true;
    return false;
}

bool py_compare(struct run *run, enum operation operation, struct value a, struct value b)
{
    if (operation <= OP_UNEQUAL) return py_equal(run, a, b) == (operation == OP_EQUAL);
    if (operation >= OP_IN) return contains(run, b, a) == (operation == OP_IN);
    if (a.kind == PY_UNDEFINED || b.kind == PY_UNDEFINED) refuse_operands(run, operation, a, b);
    enum order order = py_order(run, a, b);
    if (order == ORDER_SAME) return operation == OP_AT_MOST || operation == OP_AT_LEAST;
    return order == (operation <= OP_AT_MOST ? ORDER_LESS : ORDER_MORE);
}
