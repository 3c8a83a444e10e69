/* Python's operators, and Jinja's ways into a value. */
#ifndef BOUGH_JINJA_OPERATORS_H
#define BOUGH_JINJA_OPERATORS_H

#include "jinja/value.h"

/* Those that bind alike are next to each other. */
enum operation {
    OP_NONE,
    OP_ADD,
    OP_SUBTRACT,
    OP_JOIN,
    OP_MULTIPLY,
    OP_DIVIDE,
    OP_FLOOR_DIVIDE,
    OP_MODULO,
    OP_POWER,
    OP_EQUAL,
    OP_UNEQUAL,
    OP_LESS,
    OP_AT_MOST,
    OP_MORE,
    OP_AT_LEAST,
    OP_IN,
    OP_NOT_IN
};

extern const char *const py_symbols[];

/* Up to OP_POWER. Integers have 64 bits, and fail if they overflow. */
struct value py_binary(struct run *run, enum operation operation, struct value a, struct value b);

/* From OP_EQUAL on. */
bool py_compare(struct run *run, enum operation operation, struct value a, struct value b);

struct value py_negate(struct run *run, struct value number);

/* `subject.name` looks for a method and then for an item, and `subject[key]` the other way round.
 * What is absent is undefined, but nothing can be got from what is undefined. */
struct value py_attribute(struct run *run, struct value subject, struct value name);
struct value py_item(struct run *run, struct value subject, struct value key);

/* `bounds` are start, stop and step, of which any may be none. */
struct value py_slice(struct run *run, struct value subject, const struct value bounds[3]);

/* How many of start, start + step and so on come before `stop`. */
size_t py_range_length(int64_t start, int64_t stop, int64_t step);

/* The variable `loop`. */
struct loop {
    struct value items;
    size_t index;
    int depth;            /* of a recursive loop, from 0 */
    struct value changed; /* the arguments of the latest loop.changed() */
    const struct node *node;
    struct scope *scope; /* around the loop */
};

#endif
