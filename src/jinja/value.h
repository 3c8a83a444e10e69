/* Python's values. They are passed by value and never change, except for namespaces. */
#ifndef BOUGH_JINJA_VALUE_H
#define BOUGH_JINJA_VALUE_H

#include "jinja/run.h"

#include <string.h>

enum kind {
    PY_MISSING, /* an argument that was not given; no template sees it */
    PY_UNDEFINED,
    PY_NONE,
    PY_BOOL,
    PY_INT,
    PY_FLOAT,
    PY_STRING,
    PY_LIST,
    PY_TUPLE,
    PY_RANGE,
    PY_VIEW,      /* of a dict's keys, values or items */
    PY_GENERATOR, /* worked out at once, but true even if empty, as a lazy one is */
    PY_DICT,
    PY_NAMESPACE,
    PY_LOOP,
    PY_MACRO,
    PY_FUNCTION
};

/* Memory that strings or lists are views of. A view that ends where the used part does can grow in
 * place, unseen by the others. That makes `text = text + more` take amortised constant time. */
struct store {
    char *base;
    bool *foreign;         /* for each byte of a string */
    size_t used, capacity; /* in bytes */
};

struct value {
    enum kind kind;
    bool foreign; /* of a number, or of all of a string that has no store */
    bool is_safe; /* a string marked safe for HTML, which escapes whatever is added to it */
    size_t n;     /* bytes or items */
    union {
        int64_t integer; /* also a bool, and the start of a range */
        double real;
        const char *bytes; /* also the name of what is undefined */
        const struct value *items;
        struct dict *dict;
        struct loop *loop;
        const struct macro *macro;
        const struct builtin *builtin;
    };
    union {
        struct store *store;      /* may be NULL */
        int64_t step;             /* of a range */
        const struct value *self; /* of a method */
    };
};

struct dict {
    struct value *keys, *values; /* in the order of insertion */
    size_t count, capacity;
    uint32_t *slots; /* NULL for a small one; else [2 * capacity], each 0 or an index plus 1 */
};

/* ---- Making values ----------------------------------------------------------------------- */

static inline struct value py_none(void)
{
    return (struct value){.kind = PY_NONE};
}

static inline struct value py_bool(bool truth)
{
    return (struct value){.kind = PY_BOOL, .integer = truth};
}

static inline struct value py_int(int64_t integer)
{
    return (struct value){.kind = PY_INT, .integer = integer};
}

static inline struct value py_float(double real)
{
    return (struct value){.kind = PY_FLOAT, .real = real};
}

/* These two borrow the bytes. */
static inline struct value py_bytes(const char *bytes, size_t n_bytes, bool foreign)
{
    return (struct value){.kind = PY_STRING, .foreign = foreign, .n = n_bytes, .bytes = bytes};
}

static inline struct value py_text(const char *text)
{
    return py_bytes(text, strlen(text), false);
}

static inline struct value py_undefined(struct value name)
{
    if (name.kind != PY_STRING) name = py_text("the item");
    return (struct value){.kind = PY_UNDEFINED, .n = name.n, .bytes = name.bytes};
}

static inline struct value py_empty(enum kind kind)
{
    return (struct value){.kind = kind};
}

static inline struct value py_as(enum kind kind, struct value sequence)
{
    sequence.kind = kind;
    return sequence;
}

struct value py_pair(struct run *run, struct value first, struct value second);
struct value py_new_dict(struct run *run);

/* ---- Asking about them ------------------------------------------------------------------- */

/* For "%.*s". */
#define SHOWN(string) (int)((string).n < 200 ? (string).n : 200), (string).bytes

static inline bool py_is_integer(struct value value)
{
    return value.kind == PY_BOOL || value.kind == PY_INT;
}

static inline bool py_is_number(struct value value)
{
    return py_is_integer(value) || value.kind == PY_FLOAT;
}

static inline bool py_has_items(struct value value)
{
    return value.kind >= PY_LIST && value.kind <= PY_GENERATOR;
}

static inline bool py_is_given(struct value argument)
{
    return argument.kind != PY_MISSING && argument.kind != PY_NONE;
}

static inline bool py_is(struct value value, const char *text)
{
    return value.kind == PY_STRING && value.n == strlen(text) &&
           memcmp(value.bytes, text, value.n) == 0;
}

static inline double py_real(struct value number)
{
    return number.kind == PY_FLOAT ? number.real : (double)number.integer;
}

const char *py_type_name(struct value value);
bool py_truth(struct value value);
bool py_equal(struct run *run, struct value a, struct value b);
size_t py_length(struct run *run, struct value value);

enum order { ORDER_LESS, ORDER_SAME, ORDER_MORE, ORDER_NONE /* with a NaN */ };
enum order py_order(struct run *run, struct value a, struct value b);

/* Fails because `value` is not `wanted`, such as "a string", or because it is undefined. */
_Noreturn void py_refuse(struct run *run, struct value value, const char *wanted);

/* These fail unless the value is one. */
int64_t py_need_int(struct run *run, struct value value);
struct value py_need_string(struct run *run, struct value value);

/* An integer argument that may be missing or none. */
int64_t py_int_or(struct run *run, struct value argument, int64_t otherwise);

/* ---- Sequences and dicts ----------------------------------------------------------------- */

/* What a loop over the value would give, to be read with py_at(). */
struct value py_items(struct run *run, struct value value);

static inline struct value py_at(struct value sequence, size_t index)
{
    if (sequence.kind != PY_RANGE) return sequence.items[index];
    return py_int((int64_t)((uint64_t)sequence.integer + index * (uint64_t)sequence.step));
}

/* Makes room for `n_more` bytes after the `n_bytes` at `start`, in `store` or else in a new one. */
struct store *py_grow(struct run *run, struct store *store, const void *start, size_t n_bytes,
                      size_t n_more);

void py_push(struct run *run, struct value *list, struct value item);
void py_extend(struct run *run, struct value *list, struct value sequence);

/* A list of the items in the stable order of `keys`, which has one for each. */
struct value py_sorted(struct run *run, struct value items, struct value keys, bool reversed);

/* NULL if the key is absent. */
struct value *py_lookup(struct run *run, const struct dict *dict, struct value key);
void py_put(struct run *run, struct dict *dict, struct value key, struct value value);
void py_clear(struct run *run, struct dict *dict);

/* A view of (key, value) tuples. */
struct value py_pairs(struct run *run, const struct dict *dict);

#endif
