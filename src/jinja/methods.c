/* The methods of strings, dicts, lists and loops. As in transformers' sandbox, none changes its
 * object, so there is no `append` or `pop`. */
#include "jinja/builtins.h"

#include "base/util.h"
#include "jinja/print.h"

#include <wctype.h>

/* ---- Strings ----------------------------------------------------------------------------- */

static struct value string_argument(const struct call *c, size_t index)
{
    return py_need_string(c->run, c->args[index]);
}

static struct value strip(const struct call *c)
{
    return py_strip(c->run, c->self, c->args[0], (enum sides)c->variant);
}

static struct value recase(const struct call *c)
{
    return py_recase(c->run, c->self, (enum casing)c->variant);
}

static struct value replace(const struct call *c)
{
    return py_replace(c->run, c->self, string_argument(c, 0), string_argument(c, 1),
                      py_int_or(c->run, c->args[2], -1));
}

static struct value format(const struct call *c)
{
    return py_format(c->run, c->self, c->all);
}

static struct value join(const struct call *c)
{
    struct value items = py_items(c->run, c->args[0]), out = py_text("");
    spend(c->run, items.n);
    for (size_t i = 0; i < items.n; i++) {
        if (i > 0) py_append(c->run, &out, c->self);
        py_append(c->run, &out, py_need_string(c->run, py_at(items, i)));
    }
    return out;
}

static struct value split_lines(const struct call *c)
{
    return py_lines(c->run, c->self, py_truth(c->args[0]));
}

/* The first or last separator in the text; without one given, a character of white space. */
static bool find_separator(struct run *run, struct value text, struct value separator,
                           enum sides side, size_t *from, size_t *to)
{
    if (py_is_given(separator)) {
        if (py_need_string(run, separator).n == 0) jinja_fail(run, "the separator is empty");
        *from = side == SIDE_LEFT ? py_find(run, text, separator, 0)
                                  : py_find_last(run, text, separator);
        *to = *from + separator.n;
        return *from != NOT_FOUND;
    }
    for (size_t n_seen = 0; n_seen < text.n; n_seen += *to - *from) {
        spend(run, 1);
        *from = side == SIDE_LEFT ? n_seen : py_previous(text, text.n - n_seen);
        *to = py_next(text, *from);
        if (py_is_space(py_character(text, *from))) return true;
    }
    return false;
}

static struct value split(const struct call *c)
{
    enum sides side = (enum sides)c->variant;
    bool at_spaces = !py_is_given(c->args[0]);
    struct value rest = c->self, parts = py_empty(PY_LIST);
    for (int64_t n_left = py_int_or(c->run, c->args[1], -1);; n_left -= n_left > 0) {
        if (at_spaces) rest = py_strip(c->run, rest, py_none(), side);
        size_t from, to;
        if (!find_separator(c->run, rest, c->args[0], side, &from, &to) || n_left == 0) break;
        struct value before = py_cut(rest, 0, from), after = py_cut(rest, to, rest.n);
        py_push(c->run, &parts, side == SIDE_LEFT ? before : after);
        rest = side == SIDE_LEFT ? after : before;
    }
    if (!at_spaces || rest.n > 0) py_push(c->run, &parts, rest);
    if (side == SIDE_LEFT) return parts;
    return py_slice(c->run, parts, (struct value[]){py_none(), py_none(), py_int(-1)});
}

static struct value partition(const struct call *c)
{
    enum sides side = (enum sides)c->variant;
    size_t from, to;
    if (!find_separator(c->run, c->self, string_argument(c, 0), side, &from, &to))
        from = to = side == SIDE_LEFT ? c->self.n : 0;
    struct value parts = py_pair(c->run, py_cut(c->self, 0, from), py_cut(c->self, from, to));
    py_push(c->run, &parts, py_cut(c->self, to, c->self.n));
    return parts;
}

/* The part of the string between the second and third arguments. */
static struct value searched_part(const struct call *c)
{
    return py_slice(c->run, c->self, (struct value[]){c->args[1], c->args[2], py_none()});
}

static bool has_affix(struct run *run, struct value text, struct value affix, enum sides side)
{
    if (py_need_string(run, affix).n > text.n) return false;
    size_t from = side == SIDE_LEFT ? 0 : text.n - affix.n;
    return py_equal(run, py_cut(text, from, from + affix.n), affix);
}

static struct value starts_or_ends_with(const struct call *c)
{
    struct value text = searched_part(c), affixes = c->args[0];
    if (affixes.kind != PY_TUPLE) affixes = (struct value){.n = 1, .items = &c->args[0]};
    spend(c->run, affixes.n);
    for (size_t i = 0; i < affixes.n; i++)
        if (has_affix(c->run, text, affixes.items[i], (enum sides)c->variant)) return py_bool(true);
    return py_bool(false);
}

static struct value remove_affix(const struct call *c)
{
    struct value text = c->self, affix = c->args[0];
    if (!has_affix(c->run, text, affix, (enum sides)c->variant)) return text;
    return c->variant == SIDE_LEFT ? py_cut(text, affix.n, text.n)
                                   : py_cut(text, 0, text.n - affix.n);
}

static struct value find(const struct call *c)
{
    struct value part = searched_part(c), needle = string_argument(c, 0);
    size_t at = c->variant == SIDE_LEFT ? py_find(c->run, part, needle, 0)
                                        : py_find_last(c->run, part, needle);
    if (at == NOT_FOUND) return py_int(-1);
    at += (size_t)(part.bytes - c->self.bytes);
    return py_int((int64_t)py_count_characters(c->run, py_cut(c->self, 0, at)));
}

static struct value find_or_fail(const struct call *c)
{
    struct value index = find(c);
    if (index.integer < 0) jinja_fail(c->run, "the string does not have '%.*s'", SHOWN(c->args[0]));
    return index;
}

static struct value count_matches(const struct call *c)
{
    struct value part = searched_part(c), needle = string_argument(c, 0);
    if (needle.n == 0) return py_int((int64_t)py_count_characters(c->run, part) + 1);
    int64_t count = 0;
    for (size_t at = 0; (at = py_find(c->run, part, needle, at)) != NOT_FOUND; at += needle.n)
        count++;
    return py_int(count);
}

enum { DIGITS = 1, LETTERS = 2, SPACES = 4 };

static struct value consists_of(const struct call *c)
{
    spend(c->run, c->self.n);
    for (size_t at = 0; at < c->self.n; at = py_next(c->self, at)) {
        uint32_t character = py_character(c->self, at);
        int kind = iswdigit(character) ? DIGITS : iswalpha(character) ? LETTERS : 0;
        if (!(c->variant & (py_is_space(character) ? SPACES : kind))) return py_bool(false);
    }
    return py_bool(c->self.n > 0);
}

static struct value has_case(const struct call *c)
{
    return py_bool(py_has_case(c->run, c->self, c->variant));
}

static const struct builtin string_methods[] = {
    {"strip", strip, SIDE_BOTH, 0, {"chars"}},
    {"lstrip", strip, SIDE_LEFT, 0, {"chars"}},
    {"rstrip", strip, SIDE_RIGHT, 0, {"chars"}},
    {"split", split, SIDE_LEFT, 0, {"sep", "maxsplit"}},
    {"rsplit", split, SIDE_RIGHT, 0, {"sep", "maxsplit"}},
    {"splitlines", split_lines, 0, 0, {"keepends"}},
    {"partition", partition, SIDE_LEFT, 1, {"sep"}},
    {"rpartition", partition, SIDE_RIGHT, 1, {"sep"}},
    {"startswith", starts_or_ends_with, SIDE_LEFT, 1, {"prefix", "start", "end"}},
    {"endswith", starts_or_ends_with, SIDE_RIGHT, 1, {"suffix", "start", "end"}},
    {"removeprefix", remove_affix, SIDE_LEFT, 1, {"prefix"}},
    {"removesuffix", remove_affix, SIDE_RIGHT, 1, {"suffix"}},
    {"find", find, SIDE_LEFT, 1, {"sub", "start", "end"}},
    {"rfind", find, SIDE_RIGHT, 1, {"sub", "start", "end"}},
    {"index", find_or_fail, SIDE_LEFT, 1, {"sub", "start", "end"}},
    {"rindex", find_or_fail, SIDE_RIGHT, 1, {"sub", "start", "end"}},
    {"count", count_matches, 0, 1, {"sub", "start", "end"}},
    {"replace", replace, 0, 2, {"old", "new", "count"}},
    {"lower", recase, CASE_LOWER, 0, {0}},
    {"upper", recase, CASE_UPPER, 0, {0}},
    {"capitalize", recase, CASE_CAPITAL, 0, {0}},
    {"title", recase, CASE_TITLE, 0, {0}},
    {"format", format, 0, ANY_ARGUMENTS, {0}},
    {"join", join, 0, 1, {"iterable"}},
    {"isdigit", consists_of, DIGITS, 0, {0}},
    {"isalpha", consists_of, LETTERS, 0, {0}},
    {"isalnum", consists_of, DIGITS | LETTERS, 0, {0}},
    {"isspace", consists_of, SPACES, 0, {0}},
    {"islower", has_case, false, 0, {0}},
    {"isupper", has_case, true, 0, {0}},
    {0}};

/* ---- Dicts, lists and loops -------------------------------------------------------------- */

static struct value get(const struct call *c)
{
    const struct value *value = py_lookup(c->run, c->self.dict, c->args[0]);
    return value ? *value : c->args[1].kind == PY_MISSING ? py_none() : c->args[1];
}

static struct value pairs(const struct call *c)
{
    return py_pairs(c->run, c->self.dict);
}

static struct value keys_or_values(const struct call *c)
{
    struct value view = py_items(c->run, c->self);
    if (c->variant) view.items = c->self.dict->values;
    return view;
}

static struct value copy(const struct call *c)
{
    return c->self;
}

static struct value index_of(const struct call *c)
{
    for (size_t i = 0; i < c->self.n; i++)
        if (py_equal(c->run, py_at(c->self, i), c->args[0])) return py_int((int64_t)i);
    jinja_fail(c->run, "the list does not have the item");
}

static struct value count_items(const struct call *c)
{
    int64_t count = 0;
    for (size_t i = 0; i < c->self.n; i++) count += py_equal(c->run, py_at(c->self, i), c->args[0]);
    return py_int(count);
}

static struct value cycle(const struct call *c)
{
    if (c->all->n == 0) jinja_fail(c->run, "'cycle' has nothing to cycle through");
    return c->all->values[c->self.loop->index % c->all->n];
}

static struct value changed(const struct call *c)
{
    struct value before = c->self.loop->changed;
    c->self.loop->changed = jinja_positional(c->run, c->all, 0);
    return py_bool(!py_equal(c->run, before, c->self.loop->changed));
}

const struct builtin *jinja_find_method(struct value self, struct value name)
{
    static const struct builtin dict_methods[] = {{"get", get, 0, 1, {"key", "default"}},
                                                  {"items", pairs, 0, 0, {0}},
                                                  {"keys", keys_or_values, false, 0, {0}},
                                                  {"values", keys_or_values, true, 0, {0}},
                                                  {"copy", copy, 0, 0, {0}},
                                                  {0}};
    static const struct builtin list_methods[] = {{"index", index_of, 0, 1, {"value"}},
                                                  {"count", count_items, 0, 1, {"value"}},
                                                  {"copy", copy, 0, 0, {0}},
                                                  {0}};
    static const struct builtin loop_methods[] = {
        {"cycle", cycle, 0, ANY_ARGUMENTS, {0}}, {"changed", changed, 0, ANY_ARGUMENTS, {0}}, {0}};
    switch (self.kind) {
    case PY_STRING: return jinja_find(string_methods, name);
    case PY_DICT: return jinja_find(dict_methods, name);
    case PY_LIST:
    case PY_TUPLE:
    case PY_RANGE: return jinja_find(list_methods, name);
    case PY_LOOP: return jinja_find(loop_methods, name);
    default: return NULL;
    }
}
