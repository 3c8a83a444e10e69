/* Filters for whatever can be looped over. */
#include "jinja/builtins.h"

#include "base/util.h"
#include "jinja/print.h"

/* A filter's `attribute`, which may be a path such as "function.name" or "items.0". */
static struct value follow(struct run *run, struct value item, struct value path)
{
    if (!py_is_given(path)) return item;
    if (path.kind != PY_STRING) return py_item(run, item, path);
    for (size_t from = 0, to; from <= path.n; from = to + 1) {
        to = py_find(run, path, py_text("."), from);
        if (to == NOT_FOUND) to = path.n;
        int64_t index = 0;
        size_t at = from;
        for (; at < to && path.bytes[at] >= '0' && path.bytes[at] <= '9' && index < INT32_MAX; at++)
            index = 10 * index + (path.bytes[at] - '0');
        item = py_item(run, item, at == to && from < to ? py_int(index) : py_cut(path, from, to));
    }
    return item;
}

/* What the items are sorted or told apart by. */
static struct value keys_of(struct run *run, struct value items, struct value path,
                            struct value case_sensitive)
{
    struct value keys = py_empty(PY_LIST);
    for (size_t i = 0; i < items.n; i++) {
        struct value key = follow(run, py_at(items, i), path);
        bool folds = key.kind == PY_STRING && !py_truth(case_sensitive);
        py_push(run, &keys, folds ? py_recase(run, key, CASE_LOWER) : key);
    }
    return keys;
}

static struct value length(const struct call *c)
{
    struct value subject = c->self.kind == PY_LOOP ? c->self.loop->items : c->self;
    return py_int((int64_t)py_length(c->run, subject));
}

static struct value to_list(const struct call *c)
{
    struct value items = py_items(c->run, c->self), list = py_empty(PY_LIST);
    if (items.kind != PY_RANGE) return py_as(PY_LIST, items);
    py_extend(c->run, &list, items);
    return list;
}

static struct value first_or_last(const struct call *c)
{
    return py_item(c->run, c->self.kind == PY_STRING ? c->self : to_list(c), py_int(c->variant));
}

static struct value reverse(const struct call *c)
{
    const struct value backwards[] = {py_none(), py_none(), py_int(-1)};
    if (c->self.kind == PY_STRING) return py_slice(c->run, c->self, backwards);
    struct value list = py_slice(c->run, to_list(c), backwards);
    return c->self.kind == PY_GENERATOR ? list : py_as(PY_GENERATOR, list);
}

static struct value join(const struct call *c)
{
    struct value items = py_items(c->run, c->self), out = py_text("");
    struct value separator = py_str(c->run, c->args[0]);
    spend(c->run, items.n);
    for (size_t i = 0; i < items.n; i++) {
        if (i > 0) py_append(c->run, &out, separator);
        py_append(c->run, &out, py_str(c->run, follow(c->run, py_at(items, i), c->args[1])));
    }
    return out;
}

static struct value sum(const struct call *c)
{
    struct value items = py_items(c->run, c->self);
    struct value total = c->args[1].kind == PY_MISSING ? py_int(0) : c->args[1];
    spend(c->run, items.n);
    for (size_t i = 0; i < items.n; i++)
        total = py_binary(c->run, OP_ADD, total, follow(c->run, py_at(items, i), c->args[0]));
    return total;
}

static struct value batch(const struct call *c)
{
    struct value list = to_list(c), batches = py_empty(PY_GENERATOR);
    int64_t size = py_need_int(c->run, c->args[0]);
    if (size < 1) jinja_fail(c->run, "'batch' needs a size of at least 1");
    for (size_t from = 0; from < list.n; from += (size_t)size) {
        struct value part = list;
        part.items += from;
        part.n = MIN((size_t)size, list.n - from);
        while (py_is_given(c->args[1]) && part.n < (size_t)size) py_push(c->run, &part, c->args[1]);
        py_push(c->run, &batches, part);
    }
    return batches;
}

/* ---- By keys ----------------------------------------------------------------------------- */

static struct value sort(const struct call *c)
{
    struct value items = py_items(c->run, c->self);
    struct value keys = keys_of(c->run, items, c->args[2], c->args[1]);
    /* In tuples, equal keys that have no order, such as none, are no error. */
    struct value tuples = py_empty(PY_LIST);
    for (size_t i = 0; i < keys.n; i++)
        py_push(c->run, &tuples, (struct value){.kind = PY_TUPLE, .n = 1, .items = &keys.items[i]});
    return py_sorted(c->run, items, tuples, py_truth(c->args[0]));
}

static struct value pairs_of(const struct call *c)
{
    if (c->self.kind != PY_DICT) py_refuse(c->run, c->self, "a dict");
    return py_pairs(c->run, c->self.dict);
}

static struct value dict_items(const struct call *c)
{
    return py_as(PY_GENERATOR, c->self.kind == PY_UNDEFINED ? py_empty(PY_LIST) : pairs_of(c));
}

static struct value dict_sort(const struct call *c)
{
    struct value pairs = pairs_of(c), by = py_int(py_is(c->args[1], "value"));
    return py_sorted(c->run, pairs, keys_of(c->run, pairs, by, c->args[0]), py_truth(c->args[2]));
}

static struct value extreme(const struct call *c)
{
    struct value items = py_items(c->run, c->self);
    struct value keys = keys_of(c->run, items, c->args[1], c->args[0]);
    if (items.n == 0) return py_undefined(py_none());
    size_t best = 0;
    for (size_t i = 1; i < keys.n; i++)
        if (py_order(c->run, keys.items[i], keys.items[best]) == (enum order)c->variant) best = i;
    return py_at(items, best);
}

static struct value unique(const struct call *c)
{
    struct value items = py_items(c->run, c->self), kept = py_empty(PY_GENERATOR);
    struct value keys = keys_of(c->run, items, c->args[1], c->args[0]);
    struct dict seen = {0};
    for (size_t i = 0; i < keys.n; i++) {
        py_put(c->run, &seen, keys.items[i], py_none());
        if (seen.count > kept.n) py_push(c->run, &kept, py_at(items, i));
    }
    return kept;
}

/* ---- With another filter or a test ------------------------------------------------------- */

/* The builtin that argument `index` names. `rest` gets the arguments after it. */
static const struct builtin *named_by(const struct call *c, size_t index, bool is_test,
                                      struct arguments *rest)
{
    const struct arguments *all = c->all;
    struct value name = py_need_string(c->run, all->values[index]);
    const struct builtin *builtin = (is_test ? jinja_find_test : jinja_find_filter)(name);
    if (!builtin)
        jinja_fail(c->run, "there is no %s '%.*s'", is_test ? "test" : "filter", SHOWN(name));
    size_t n = index + 1;
    *rest = (struct arguments){all->values + n, all->names, all->n - n, all->n_positional - n};
    return builtin;
}

static struct value map(const struct call *c)
{
    struct value results = py_empty(PY_GENERATOR);
    if (!py_truth(c->self)) return results;
    struct value items = py_items(c->run, c->self);
    struct value path = jinja_keyword(c->run, c->all, py_text("attribute"));
    struct value otherwise = jinja_keyword(c->run, c->all, py_text("default"));
    struct arguments rest;
    const struct builtin *filter = c->all->n_positional ? named_by(c, 0, false, &rest) : NULL;
    if (!filter && path.kind == PY_MISSING)
        jinja_fail(c->run, "'map' needs a filter or an attribute");
    for (size_t i = 0; i < items.n; i++) {
        struct value item = py_at(items, i);
        item = filter ? jinja_apply(c->run, filter, item, &rest) : follow(c->run, item, path);
        bool is_absent = !filter && item.kind == PY_UNDEFINED && py_is_given(otherwise);
        py_push(c->run, &results, is_absent ? otherwise : item);
    }
    return results;
}

enum { REJECTS = 1, BY_ATTRIBUTE = 2 };

static struct value select_items(const struct call *c)
{
    struct value kept = py_empty(PY_GENERATOR);
    if (!py_truth(c->self)) return kept;
    struct value items = py_items(c->run, c->self);
    size_t n_paths = c->variant & BY_ATTRIBUTE ? 1 : 0;
    if (c->all->n_positional < n_paths) jinja_fail(c->run, "the attribute to select by is missing");
    struct value path = n_paths ? c->all->values[0] : py_none();
    struct arguments rest;
    const struct builtin *test =
        c->all->n_positional > n_paths ? named_by(c, n_paths, true, &rest) : NULL;
    spend(c->run, items.n);
    for (size_t i = 0; i < items.n; i++) {
        struct value key = follow(c->run, py_at(items, i), path);
        if (py_truth(test ? jinja_apply(c->run, test, key, &rest) : key) != (c->variant & REJECTS))
            py_push(c->run, &kept, py_at(items, i));
    }
    return kept;
}

const struct builtin jinja_sequence_filters[] = {
    {"length", length, 0, 0, {0}},
    {"count", length, 0, 0, {0}},
    {"list", to_list, 0, 0, {0}},
    {"first", first_or_last, 0, 0, {0}},
    {"last", first_or_last, -1, 0, {0}},
    {"reverse", reverse, 0, 0, {0}},
    {"join", join, 0, 0, {"d", "attribute"}},
    {"sum", sum, 0, 0, {"attribute", "start"}},
    {"batch", batch, 0, 1, {"linecount", "fill_with"}},
    {"sort", sort, 0, 0, {"reverse", "case_sensitive", "attribute"}},
    {"items", dict_items, 0, 0, {0}},
    {"dictsort", dict_sort, 0, 0, {"case_sensitive", "by", "reverse"}},
    {"min", extreme, ORDER_LESS, 0, {"case_sensitive", "attribute"}},
    {"max", extreme, ORDER_MORE, 0, {"case_sensitive", "attribute"}},
    {"unique", unique, 0, 0, {"case_sensitive", "attribute"}},
    {"map", map, 0, ANY_ARGUMENTS, {0}},
    {"select", select_items, 0, ANY_ARGUMENTS, {0}},
    {"reject", select_items, REJECTS, ANY_ARGUMENTS, {0}},
    {"selectattr", select_items, BY_ATTRIBUTE, ANY_ARGUMENTS, {0}},
    {"rejectattr", select_items, BY_ATTRIBUTE | REJECTS, ANY_ARGUMENTS, {0}},
    {0}};
