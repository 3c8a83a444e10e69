/* Filters, tests, methods and global functions. */
#ifndef BOUGH_JINJA_BUILTINS_H
#define BOUGH_JINJA_BUILTINS_H

#include "jinja/operators.h"
#include "jinja/text.h"

enum { MAX_PARAMETERS = 4 };

/* Those with names come last. */
struct arguments {
    const struct value *values;
    const struct value *names; /* [n - n_positional] */
    size_t n, n_positional;
};

struct call {
    struct run *run;
    struct value self;                 /* what is filtered or tested, or has the method */
    struct value args[MAX_PARAMETERS]; /* in the order of the parameters, or PY_MISSING */
    const struct arguments *all;
    int variant;
};

#define ANY_ARGUMENTS (-1)

/* Tables of these end in one without a name. */
struct builtin {
    const char *name;
    struct value (*function)(const struct call *call);
    int variant;    /* for a function that serves several names */
    int n_required; /* or ANY_ARGUMENTS, for one that reads `all` */
    const char *parameters[MAX_PARAMETERS];
};

/* Each gives NULL if there is none. */
const struct builtin *jinja_find(const struct builtin *table, struct value name);
const struct builtin *jinja_find_filter(struct value name);
const struct builtin *jinja_find_test(struct value name);
const struct builtin *jinja_find_method(struct value self, struct value name);
const struct builtin *jinja_find_global(struct value name);

extern const struct builtin jinja_text_filters[], jinja_sequence_filters[];

struct value jinja_apply(struct run *run, const struct builtin *builtin, struct value self,
                         const struct arguments *arguments);

/* The argument of that name, or PY_MISSING. */
struct value jinja_keyword(struct run *run, const struct arguments *arguments, struct value name);

/* A copy of the arguments without names, from `first` on. */
struct value jinja_positional(struct run *run, const struct arguments *arguments, size_t first);

/* A dict of those with names. */
struct value jinja_keywords(struct run *run, const struct arguments *arguments);

#endif
