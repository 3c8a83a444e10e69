/* Statements, scopes and macros. */
#include "jinja/machine.h"

#include "jinja/print.h"

enum { STEPS_PER_TURN = 6 }; /* what a loop's scope and variables cost */

enum flow { FLOW_NEXT, FLOW_BREAK, FLOW_CONTINUE };

static enum flow execute(struct machine *m, const struct node *statements);

/* ---- Scopes ------------------------------------------------------------------------------ */

/* Scopes are used again, so that a loop takes no memory for each turn. */
static struct scope *new_scope(struct machine *m, struct scope *outer)
{
    struct scope *scope = m->unused;
    if (scope) {
        m->unused = scope->outer;
    } else {
        scope = jinja_alloc(m->run, 1, sizeof *scope);
        *scope = (struct scope){0};
    }
    scope->outer = outer;
    py_clear(m->run, &scope->variables);
    return scope;
}

static void enter(struct machine *m, struct scope *outer)
{
    m->scope = new_scope(m, outer);
}

static void leave(struct machine *m, struct scope *back)
{
    struct scope *scope = m->scope;
    m->scope = back;
    if (scope->is_held) return;
    scope->outer = m->unused;
    m->unused = scope;
}

static struct scope *hold(struct machine *m)
{
    for (struct scope *scope = m->scope; scope && !scope->is_held; scope = scope->outer)
        scope->is_held = true;
    return m->scope;
}

static void define(struct machine *m, struct value name, struct value value)
{
    py_put(m->run, &m->scope->variables, name, value);
}

static void assign(struct machine *m, const struct node *target, struct value value)
{
    if (target->kind == NODE_NAME) {
        define(m, target->value, value);
    } else if (target->kind == NODE_ATTRIBUTE) {
        struct value object = jinja_evaluate(m, target->left);
        if (object.kind != PY_NAMESPACE) py_refuse(m->run, object, "a namespace to assign to");
        py_put(m->run, object.dict, target->value, value);
    } else {
        struct value items = py_items(m->run, value);
        const struct node *part = target->items;
        size_t i = 0;
        descend(m->run);
        for (; part && i < items.n; part = part->next) assign(m, part, py_at(items, i++));
        ascend(m->run);
        if (part || i < items.n) jinja_fail(m->run, "the names do not match %zu values", items.n);
    }
}

/* Sends the output to a new text, until the old one that this returns is given back. */
static struct value divert(struct machine *m, struct value to)
{
    struct value old = m->out;
    m->out = to;
    return old;
}

/* The text of a body, which runs in the present scope and then leaves it for `back`. */
static struct value capture(struct machine *m, const struct node *body, struct scope *back)
{
    struct value out = divert(m, py_text(""));
    execute(m, body);
    leave(m, back);
    return divert(m, out);
}

/* ---- Macros ------------------------------------------------------------------------------ */

static struct value make_macro(struct machine *m, const struct node *node)
{
    struct macro *macro = jinja_alloc(m->run, 1, sizeof *macro);
    *macro = (struct macro){node, hold(m)};
    return (struct value){.kind = PY_MACRO, .macro = macro};
}

/* The arguments with names that are no parameter's. */
static void bind_other_keywords(struct machine *m, const struct node *macro,
                                const struct arguments *arguments)
{
    struct value others = macro->has_kwargs ? py_new_dict(m->run) : py_none();
    for (size_t i = arguments->n_positional; i < arguments->n; i++) {
        struct value name = arguments->names[i - arguments->n_positional];
        if (py_lookup(m->run, &m->scope->variables, name)) continue;
        if (py_is(name, "caller"))
            define(m, name, arguments->values[i]);
        else if (macro->has_kwargs)
            py_put(m->run, others.dict, name, arguments->values[i]);
        else
            jinja_fail(m->run, "'%.*s' has no parameter '%.*s'", SHOWN(macro->value), SHOWN(name));
    }
    if (macro->has_kwargs) define(m, py_text("kwargs"), others);
}

struct value jinja_call_macro(struct machine *m, const struct macro *macro,
                              const struct arguments *arguments)
{
    const struct node *node = macro->node;
    struct scope *back = m->scope;
    int line = m->run->line;
    enter(m, macro->scope);
    size_t n = 0;
    for (const struct node *parameter = node->items; parameter; parameter = parameter->next, n++) {
        struct value value = n < arguments->n_positional
                                 ? arguments->values[n]
                                 : jinja_keyword(m->run, arguments, parameter->value);
        if (value.kind == PY_MISSING)
            value = parameter->left ? jinja_evaluate(m, parameter->left)
                                    : py_undefined(parameter->value);
        spend(m->run, 1);
        define(m, parameter->value, value);
    }
    m->run->line = line;
    bind_other_keywords(m, node, arguments);
    if (node->has_varargs)
        define(m, py_text("varargs"), jinja_positional(m->run, arguments, n));
    else if (arguments->n_positional > n)
        jinja_fail(m->run, "'%.*s' takes no more than %zu arguments", SHOWN(node->value), n);
    return capture(m, node->body, back);
}

/* ---- Loops ------------------------------------------------------------------------------- */

static struct value items_that_pass(struct machine *m, const struct loop *loop, struct value items)
{
    struct value kept = py_empty(PY_LIST);
    struct scope *back = m->scope;
    enter(m, loop->scope);
    for (size_t i = 0; i < items.n; i++) {
        assign(m, loop->node->left, py_at(items, i));
        if (py_truth(jinja_evaluate(m, loop->node->condition)))
            py_push(m->run, &kept, py_at(items, i));
    }
    leave(m, back);
    return kept;
}

/* `start` has the node, the scope and the depth. */
static enum flow run_loop(struct machine *m, struct loop start, struct value subject)
{
    struct loop *loop = jinja_alloc(m->run, 1, sizeof *loop);
    *loop = start;
    const struct node *node = loop->node;
    m->run->line = node->line;
    loop->items = py_items(m->run, subject);
    if (node->condition) loop->items = items_that_pass(m, loop, loop->items);

    struct scope *back = m->scope;
    enum flow flow = FLOW_NEXT;
    bool has_finished_turn = false; /* Jinja runs the `else` unless a turn reached its end */
    for (size_t i = 0; i < loop->items.n && flow != FLOW_BREAK; i++) {
        loop->index = i;
        m->run->line = node->line;
        spend(m->run, STEPS_PER_TURN);
        enter(m, loop->scope);
        define(m, py_text("loop"), (struct value){.kind = PY_LOOP, .loop = loop});
        assign(m, node->left, py_at(loop->items, i));
        flow = execute(m, node->body);
        has_finished_turn |= flow == FLOW_NEXT;
        leave(m, back);
    }
    if (has_finished_turn) return FLOW_NEXT;
    enter(m, loop->scope);
    flow = execute(m, node->otherwise);
    leave(m, back);
    return flow;
}

struct value jinja_call_loop(struct machine *m, const struct loop *loop,
                             const struct arguments *arguments)
{
    if (!loop->node->is_recursive) jinja_fail(m->run, "the loop is not recursive");
    if (arguments->n != 1) jinja_fail(m->run, "'loop' takes one argument");
    struct value out = divert(m, py_text(""));
    run_loop(m, (struct loop){.depth = loop->depth + 1, .node = loop->node, .scope = loop->scope},
             arguments->values[0]);
    return divert(m, out);
}

static enum flow execute_for(struct machine *m, const struct node *node)
{
    struct scope *scope = node->is_recursive ? hold(m) : m->scope;
    return run_loop(m, (struct loop){.node = node, .scope = scope}, jinja_evaluate(m, node->right));
}

/* ---- Other statements -------------------------------------------------------------------- */

static void print(struct machine *m, struct value value)
{
    py_append(m->run, &m->out, py_str(m->run, value));
}

static void execute_block(struct machine *m, const struct node *node)
{
    struct scope *back = m->scope;
    enter(m, back);
    struct value value = m->block = capture(m, node->body, back);
    if (node->right) value = jinja_evaluate(m, node->right);
    if (node->left)
        assign(m, node->left, value);
    else
        print(m, value);
}

static enum flow execute_with(struct machine *m, const struct node *node)
{
    struct scope *outer = m->scope, *inner = new_scope(m, outer);
    for (const struct node *item = node->items; item; item = item->next) {
        struct value value = jinja_evaluate(m, item->right);
        m->scope = inner;
        assign(m, item->left, value);
        m->scope = outer;
    }
    m->scope = inner;
    enum flow flow = execute(m, node->body);
    leave(m, outer);
    return flow;
}

static enum flow execute_one(struct machine *m, const struct node *node)
{
    switch (node->kind) {
    case NODE_IF:
        return execute(m,
                       py_truth(jinja_evaluate(m, node->condition)) ? node->body : node->otherwise);
    case NODE_FOR: return execute_for(m, node);
    case NODE_WITH: return execute_with(m, node);
    case NODE_BREAK: return FLOW_BREAK;
    case NODE_CONTINUE: return FLOW_CONTINUE;
    case NODE_SET: assign(m, node->left, jinja_evaluate(m, node->right)); break;
    case NODE_BLOCK: execute_block(m, node); break;
    case NODE_MACRO: define(m, node->value, make_macro(m, node)); break;
    case NODE_CALL_BLOCK:
        print(m, jinja_evaluate_call(m, node->left, make_macro(m, node->right)));
        break;
    default: print(m, jinja_evaluate(m, node->left));
    }
    return FLOW_NEXT;
}

static enum flow execute(struct machine *m, const struct node *statements)
{
    enum flow flow = FLOW_NEXT;
    descend(m->run);
    for (const struct node *node = statements; node && flow == FLOW_NEXT; node = node->next) {
        m->run->line = node->line;
        spend(m->run, 1);
        flow = execute_one(m, node);
    }
    ascend(m->run);
    return flow;
}

struct value jinja_execute(struct run *run, const struct node *statements, struct dict variables)
{
    struct scope top = {.variables = variables};
    struct machine machine = {.run = run, .scope = &top, .out = py_text("")};
    execute(&machine, statements);
    return machine.out;
}
