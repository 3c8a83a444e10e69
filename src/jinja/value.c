#include "jinja/value.h"

#include "base/util.h"
#include "jinja/text.h"

#include <xxhash.h>

enum { SMALL_DICT = 8, SPARE_BYTES = 32 };

const char *py_type_name(struct value value)
{
    static const char *const names[] = {
        "nothing",  "undefined",   "none",    "a boolean", "an integer", "a float",
        "a string", "a list",      "a tuple", "a range",   "a view",     "a generator",
        "a dict",   "a namespace", "a loop",  "a macro",   "a function"};
    return names[value.kind];
}

void py_refuse(struct run *run, struct value value, const char *wanted)
{
    if (value.kind == PY_UNDEFINED) jinja_fail(run, "'%.*s' is undefined", SHOWN(value));
    jinja_fail(run, "expected %s, not %s", wanted, py_type_name(value));
}

int64_t py_need_int(struct run *run, struct value value)
{
    if (!py_is_integer(value)) py_refuse(run, value, "an integer");
    return value.integer;
}

int64_t py_int_or(struct run *run, struct value argument, int64_t otherwise)
{
    return py_is_given(argument) ? py_need_int(run, argument) : otherwise;
}

struct value py_need_string(struct run *run, struct value value)
{
    if (value.kind != PY_STRING) py_refuse(run, value, "a string");
    return value;
}

bool py_truth(struct value value)
{
    if (py_is_number(value)) return py_real(value) != 0;
    if (value.kind >= PY_STRING && value.kind <= PY_VIEW) return value.n > 0;
    if (value.kind == PY_DICT) return value.dict->count > 0;
    return value.kind > PY_NONE;
}

size_t py_length(struct run *run, struct value value)
{
    if (value.kind == PY_STRING) return py_count_characters(run, value);
    return py_items(run, value).n;
}

/* ---- Comparing --------------------------------------------------------------------------- */

static enum order order_numbers(struct value a, struct value b)
{
    if (py_is_integer(a) && py_is_integer(b))
        return a.integer < b.integer ? ORDER_LESS : a.integer > b.integer ? ORDER_MORE : ORDER_SAME;
    double x = py_real(a), y = py_real(b);
    return x < y ? ORDER_LESS : x > y ? ORDER_MORE : x == y ? ORDER_SAME : ORDER_NONE;
}

/* How many leading items are equal. */
static size_t common_items(struct run *run, struct value a, struct value b)
{
    size_t n = 0;
    descend(run);
    while (n < MIN(a.n, b.n) && py_equal(run, py_at(a, n), py_at(b, n))) n++;
    ascend(run);
    return n;
}

static bool dicts_equal(struct run *run, const struct dict *a, const struct dict *b)
{
    bool same = a->count == b->count;
    descend(run);
    for (size_t i = 0; same && a != b && i < a->count; i++) {
        const struct value *other = py_lookup(run, b, a->keys[i]);
        same = other && py_equal(run, a->values[i], *other);
    }
    ascend(run);
    return same;
}

bool py_equal(struct run *run, struct value a, struct value b)
{
    spend(run, 1);
    if (py_is_number(a) && py_is_number(b)) return order_numbers(a, b) == ORDER_SAME;
    if (a.kind != b.kind) return false;
    if (py_has_items(a)) return a.n == b.n && common_items(run, a, b) == a.n;
    switch (a.kind) {
    case PY_STRING:
        if (a.n != b.n) return false;
        spend(run, a.n / BYTES_PER_STEP);
        return memcmp(a.bytes, b.bytes, a.n) == 0;
    case PY_DICT: return dicts_equal(run, a.dict, b.dict);
    case PY_NAMESPACE: return a.dict == b.dict;
    case PY_LOOP: return a.loop == b.loop;
    case PY_MACRO: return a.macro == b.macro;
    case PY_FUNCTION: return a.builtin == b.builtin && a.self == b.self;
    default: return true;
    }
}

enum order py_order(struct run *run, struct value a, struct value b)
{
    if (py_is_number(a) && py_is_number(b)) return order_numbers(a, b);
    if (a.kind == b.kind && a.kind == PY_STRING) {
        spend_bytes(run, MIN(a.n, b.n));
        int sign = memcmp(a.bytes, b.bytes, MIN(a.n, b.n));
        if (sign) return sign < 0 ? ORDER_LESS : ORDER_MORE;
    } else if (a.kind == b.kind && (a.kind == PY_LIST || a.kind == PY_TUPLE)) {
        size_t n = common_items(run, a, b);
        if (n < MIN(a.n, b.n)) {
            descend(run);
            enum order order = py_order(run, a.items[n], b.items[n]);
            ascend(run);
            return order;
        }
    } else {
        jinja_fail(run, "%s and %s have no order", py_type_name(a), py_type_name(b));
    }
    return order_numbers(py_int((int64_t)a.n), py_int((int64_t)b.n));
}

/* ---- Sequences --------------------------------------------------------------------------- */

struct store *py_grow(struct run *run, struct store *store, const void *start, size_t n_bytes,
                      size_t n_more)
{
    if (store && (const char *)start + n_bytes == store->base + store->used &&
        n_more <= store->capacity - store->used)
        return store;
    size_t needed = n_bytes + n_more, capacity = needed + needed / 2 + SPARE_BYTES;
    spend_bytes(run, n_bytes);
    store = jinja_alloc(run, 1, sizeof *store);
    *store = (struct store){jinja_alloc(run, capacity, 1), NULL, n_bytes, capacity};
    if (n_bytes) memcpy(store->base, start, n_bytes);
    return store;
}

/* Lengthens the list, and returns the new items for the caller to set. */
static struct value *add_items(struct run *run, struct value *list, size_t n_items)
{
    const size_t size = sizeof *list->items;
    spend(run, n_items);
    list->store = py_grow(run, list->store, list->items, list->n * size, n_items * size);
    struct value *end = (struct value *)(list->store->base + list->store->used);
    list->store->used += n_items * size;
    list->items = end - list->n;
    list->n += n_items;
    return end;
}

void py_push(struct run *run, struct value *list, struct value item)
{
    *add_items(run, list, 1) = item;
}

void py_extend(struct run *run, struct value *list, struct value sequence)
{
    struct value *items = add_items(run, list, sequence.n);
    for (size_t i = 0; i < sequence.n; i++) items[i] = py_at(sequence, i);
}

struct value py_pair(struct run *run, struct value first, struct value second)
{
    struct value *items = jinja_alloc(run, 2, sizeof *items);
    items[0] = first;
    items[1] = second;
    return (struct value){.kind = PY_TUPLE, .n = 2, .items = items};
}

struct value py_items(struct run *run, struct value value)
{
    if (py_has_items(value)) return value;
    if (value.kind == PY_DICT)
        return (struct value){.kind = PY_VIEW, .n = value.dict->count, .items = value.dict->keys};
    struct value list = py_empty(PY_LIST);
    if (value.kind == PY_UNDEFINED) return list;
    if (value.kind != PY_STRING) py_refuse(run, value, "something to loop over");
    struct value *items = add_items(run, &list, py_count_characters(run, value));
    for (size_t at = 0, i = 0; i < list.n; at += items[i++].n)
        items[i] = py_cut(value, at, py_next(value, at));
    return list;
}

/* A merge sort, since qsort() is not stable and cannot be left by a failure. */
struct value py_sorted(struct run *run, struct value items, struct value keys, bool reversed)
{
    size_t n = items.n, *from = jinja_alloc(run, 2 * n, sizeof *from), *to = from + n;
    for (size_t i = 0; i < n; i++) from[i] = i;
    for (size_t width = 1; width < n; width *= 2) {
        spend(run, n);
        for (size_t start = 0; start < n; start += 2 * width) {
            size_t middle = MIN(start + width, n), end = MIN(middle + width, n);
            for (size_t i = start, left = start, right = middle; i < end; i++) {
                bool takes_right = left == middle;
                if (left < middle && right < end)
                    takes_right = py_order(run, keys.items[from[right]], keys.items[from[left]]) ==
                                  (reversed ? ORDER_MORE : ORDER_LESS);
                to[i] = from[takes_right ? right++ : left++];
            }
        }
        memcpy(from, to, n * sizeof *from);
    }
    struct value sorted = py_empty(PY_LIST), *places = add_items(run, &sorted, n);
    for (size_t i = 0; i < n; i++) places[i] = py_at(items, from[i]);
    return sorted;
}

/* ---- Dicts ------------------------------------------------------------------------------- */

struct value py_new_dict(struct run *run)
{
    struct dict *dict = jinja_alloc(run, 1, sizeof *dict);
    *dict = (struct dict){0};
    return (struct value){.kind = PY_DICT, .dict = dict};
}

/* Equal keys have equal hashes, also 1, 1.0 and true. */
static uint64_t hash_of(struct run *run, struct value key)
{
    if (py_is_number(key)) return XXH3_64bits(&(double){py_real(key) + 0.0}, sizeof(double));
    if (key.kind != PY_STRING) return key.kind;
    spend_bytes(run, key.n);
    return XXH3_64bits(key.bytes, key.n);
}

/* The key's slot, or the empty one where it belongs. */
static uint32_t *slot_of(struct run *run, const struct dict *dict, struct value key)
{
    for (uint64_t at = hash_of(run, key);; at++) {
        uint32_t *slot = &dict->slots[at & (2 * dict->capacity - 1)];
        if (!*slot || py_equal(run, dict->keys[*slot - 1], key)) return slot;
    }
}

struct value *py_lookup(struct run *run, const struct dict *dict, struct value key)
{
    if (dict->slots) {
        uint32_t slot = *slot_of(run, dict, key);
        return slot ? &dict->values[slot - 1] : NULL;
    }
    for (size_t i = 0; i < dict->count; i++)
        if (dict->keys[i].n == key.n && py_equal(run, dict->keys[i], key)) return &dict->values[i];
    return NULL;
}

static void enlarge(struct run *run, struct dict *dict)
{
    const struct dict old = *dict;
    dict->capacity = MAX(2 * old.capacity, 2);
    dict->keys = jinja_alloc(run, 2 * dict->capacity, sizeof *dict->keys);
    dict->values = dict->keys + dict->capacity;
    for (size_t i = 0; i < old.count; i++) {
        dict->keys[i] = old.keys[i];
        dict->values[i] = old.values[i];
    }
}

static void make_slots(struct run *run, struct dict *dict)
{
    dict->slots = jinja_alloc(run, 2 * dict->capacity, sizeof *dict->slots);
    memset(dict->slots, 0, 2 * dict->capacity * sizeof *dict->slots);
    for (size_t i = 0; i < dict->count; i++) *slot_of(run, dict, dict->keys[i]) = (uint32_t)i + 1;
}

void py_put(struct run *run, struct dict *dict, struct value key, struct value value)
{
    if (key.kind == PY_LIST || key.kind == PY_DICT) py_refuse(run, key, "a key");
    struct value *known = py_lookup(run, dict, key);
    if (known) {
        *known = value;
        return;
    }
    if (!dict->values || dict->count == dict->capacity) {
        enlarge(run, dict);
        if (dict->capacity > SMALL_DICT) make_slots(run, dict);
    }
    if (dict->slots) *slot_of(run, dict, key) = (uint32_t)dict->count + 1;
    dict->keys[dict->count] = key;
    dict->values[dict->count++] = value;
}

void py_clear(struct run *run, struct dict *dict)
{
    dict->count = 0;
    if (!dict->slots) return;
    spend_bytes(run, 2 * dict->capacity * sizeof *dict->slots);
    memset(dict->slots, 0, 2 * dict->capacity * sizeof *dict->slots);
}

struct value py_pairs(struct run *run, const struct dict *dict)
{
    struct value pairs = py_empty(PY_VIEW), *items = add_items(run, &pairs, dict->count);
    for (size_t i = 0; i < dict->count; i++)
        items[i] = py_pair(run, dict->keys[i], dict->values[i]);
    return pairs;
}
