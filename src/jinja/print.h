/* Values as text, exactly as Python writes them. */
#ifndef BOUGH_JINJA_PRINT_H
#define BOUGH_JINJA_PRINT_H

#include "jinja/builtins.h"

struct value py_str(struct run *run, struct value value);
struct value py_repr(struct run *run, struct value value);

/* The arguments of json.dumps(). */
struct json_style {
    struct value indent; /* a string, or missing for all on one line */
    struct value comma, colon;
    bool ascii_only, sorts_keys;
};

struct value py_json(struct run *run, struct value value, const struct json_style *style);

/* `format % values`, and `format.format(...)`. */
struct value py_percent(struct run *run, struct value format, struct value values);
struct value py_format(struct run *run, struct value format, const struct arguments *arguments);

#endif
