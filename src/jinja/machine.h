/* Running a template's tree. */
#ifndef BOUGH_JINJA_MACHINE_H
#define BOUGH_JINJA_MACHINE_H

#include "jinja/builtins.h"
#include "jinja/syntax.h"

struct scope {
    struct dict variables;
    struct scope *outer;
    bool is_held; /* by a macro or a recursive loop, which may outlive it */
};

struct macro {
    const struct node *node;
    struct scope *scope; /* where it was defined */
};

struct machine {
    struct run *run;
    struct scope *scope;
    struct scope *unused; /* a list of scopes to use again, through `outer` */
    struct value out;     /* of the template, or of the innermost macro or block */
    struct value block;   /* the text that a block's first filter is about to get */
};

/* Runs a template's statements, with these variables, and returns its output. */
struct value jinja_execute(struct run *run, const struct node *statements, struct dict variables);

struct value jinja_evaluate(struct machine *m, const struct node *node);

/* `caller` is the macro of a call block, or PY_MISSING. */
struct value jinja_evaluate_call(struct machine *m, const struct node *call, struct value caller);

/* Each gives the text that it makes. */
struct value jinja_call_macro(struct machine *m, const struct macro *macro,
                              const struct arguments *arguments);
struct value jinja_call_loop(struct machine *m, const struct loop *loop,
                             const struct arguments *arguments);

#endif
