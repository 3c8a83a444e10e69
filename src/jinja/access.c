/* Attributes, items and slices. */
#include "jinja/operators.h"

#include "base/util.h"
#include "jinja/builtins.h"

static struct value loop_attribute(const struct loop *loop, struct value name)
{
    int64_t index = (int64_t)loop->index, length = (int64_t)loop->items.n;
    if (py_is(name, "index0")) return py_int(index);
    if (py_is(name, "index")) return py_int(index + 1);
    if (py_is(name, "first")) return py_bool(index == 0);
    if (py_is(name, "last")) return py_bool(index == length - 1);
    if (py_is(name, "length")) return py_int(length);
    if (py_is(name, "revindex0")) return py_int(length - index - 1);
    if (py_is(name, "revindex")) return py_int(length - index);
    if (py_is(name, "depth0")) return py_int(loop->depth);
    if (py_is(name, "depth")) return py_int(loop->depth + 1);
    if (py_is(name, "previtem") && index > 0) return py_at(loop->items, loop->index - 1);
    if (py_is(name, "nextitem") && index < length - 1) return py_at(loop->items, loop->index + 1);
    return py_undefined(name);
}

static struct value own_item(struct run *run, struct value subject, struct value key)
{
    if (subject.kind == PY_UNDEFINED) py_refuse(run, subject, "something with items");
    if (subject.kind == PY_LOOP) return loop_attribute(subject.loop, key);
    if (subject.kind == PY_DICT || subject.kind == PY_NAMESPACE) {
        const struct value *value = py_lookup(run, subject.dict, key);
        return value ? *value : py_undefined(key);
    }
    if (!py_is_integer(key) || subject.kind < PY_STRING || subject.kind > PY_RANGE)
        return py_undefined(key);

    int64_t index = key.integer;
    if (subject.kind == PY_STRING) {
        size_t at = py_offset(run, subject, index);
        if (at == subject.n || (index < -1 && py_offset(run, subject, index + 1) == 0))
            return py_undefined(key);
        return py_cut(subject, at, py_next(subject, at));
    }
    if (index < 0) index += (int64_t)subject.n;
    return index >= 0 && (size_t)index < subject.n ? py_at(subject, (size_t)index)
                                                   : py_undefined(key);
}

/* Undefined if there is none of that name. */
static struct value bound_method(struct run *run, struct value subject, struct value name)
{
    const struct builtin *method = jinja_find_method(subject, name);
    if (!method) return py_undefined(name);
    struct value *self = jinja_alloc(run, 1, sizeof *self);
    *self = subject;
    return (struct value){.kind = PY_FUNCTION, .builtin = method, .self = self};
}

struct value py_attribute(struct run *run, struct value subject, struct value name)
{
    struct value method = bound_method(run, subject, name);
    return method.kind == PY_FUNCTION ? method : own_item(run, subject, name);
}

struct value py_item(struct run *run, struct value subject, struct value key)
{
    struct value item = own_item(run, subject, key);
    return item.kind == PY_UNDEFINED ? bound_method(run, subject, key) : item;
}

/* ---- Slices ------------------------------------------------------------------------------ */

size_t py_range_length(int64_t start, int64_t stop, int64_t step)
{
    if (step > 0 ? start >= stop : start <= stop) return 0;
    uint64_t distance = (uint64_t)MAX(start, stop) - (uint64_t)MIN(start, stop);
    return (distance - 1) / (step > 0 ? (uint64_t)step : -(uint64_t)step) + 1;
}

static int64_t clamped(int64_t index, int64_t length, int64_t step)
{
    if (index < 0) index += length;
    return step > 0 ? MAX(0, MIN(index, length)) : MAX(-1, MIN(index, length - 1));
}

static struct value slice_items(struct run *run, struct value items, int64_t start, int64_t stop,
                                int64_t step)
{
    start = clamped(start, (int64_t)items.n, step);
    size_t n = py_range_length(start, clamped(stop, (int64_t)items.n, step), step);
    if (step == 1 && n > 0 && items.kind != PY_RANGE) {
        items.items += start;
        items.n = n;
        return items;
    }
    struct value result = py_empty(items.kind == PY_TUPLE ? PY_TUPLE : PY_LIST);
    for (size_t i = 0; i < n; i++)
        py_push(run, &result, py_at(items, (size_t)(start + (int64_t)i * step)));
    return result;
}

struct value py_slice(struct run *run, struct value subject, const struct value bounds[3])
{
    if (subject.kind < PY_STRING || subject.kind > PY_RANGE)
        py_refuse(run, subject, "a string or a list");
    int64_t step = py_int_or(run, bounds[2], 1);
    if (step == 0) jinja_fail(run, "a slice has the step 0");
    int64_t start = py_int_or(run, bounds[0], step > 0 ? 0 : INT64_MAX);
    int64_t stop = py_int_or(run, bounds[1], step > 0 ? INT64_MAX : INT64_MIN);
    if (subject.kind != PY_STRING) return slice_items(run, subject, start, stop, step);

    if (step == 1) {
        size_t from = py_offset(run, subject, start);
        size_t to = stop == INT64_MAX ? subject.n : py_offset(run, subject, stop);
        return py_cut(subject, from, MAX(from, to));
    }
    struct value characters = slice_items(run, py_items(run, subject), start, stop, step);
    struct value text = py_text("");
    for (size_t i = 0; i < characters.n; i++) py_append(run, &text, characters.items[i]);
    return text;
}
