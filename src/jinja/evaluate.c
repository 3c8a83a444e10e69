/* Expressions. */
#include "jinja/machine.h"

/* Keeps a large frame out of the functions that recurse for every node. */
#define OUT_OF_LINE __attribute__((noinline))

static struct value look_up(struct machine *m, struct value name)
{
    for (const struct scope *scope = m->scope; scope; scope = scope->outer) {
        spend(m->run, 1);
        const struct value *value = py_lookup(m->run, &scope->variables, name);
        if (value) return *value;
    }
    const struct builtin *global = jinja_find_global(name);
    return global ? (struct value){.kind = PY_FUNCTION, .builtin = global} : py_undefined(name);
}

/* Evaluates a part of `node`, which is then where any error is again. */
static struct value operand(struct machine *m, const struct node *node, const struct node *part)
{
    struct value value = jinja_evaluate(m, part);
    m->run->line = node->line;
    return value;
}

/* ---- Calls ------------------------------------------------------------------------------- */

/* Arguments that are being gathered. A few fit on the stack, so most calls take no memory. */
struct gathered {
    struct value values, names;
    struct store value_store, name_store;
    struct value few_values[MAX_PARAMETERS], few_names[MAX_PARAMETERS];
};

static void gather_named(struct run *run, struct gathered *g, struct value name, struct value value)
{
    py_push(run, &g->names, py_need_string(run, name));
    py_push(run, &g->values, value);
}

static void gather_spread(struct run *run, struct gathered *g, struct value value, bool has_names)
{
    if (!has_names) {
        py_extend(run, &g->values, py_items(run, value));
        return;
    }
    if (value.kind != PY_DICT) py_refuse(run, value, "a dict after **");
    for (size_t i = 0; i < value.dict->count; i++)
        gather_named(run, g, value.dict->keys[i], value.dict->values[i]);
}

static struct arguments gather(struct machine *m, const struct node *node, struct value caller,
                               struct gathered *g)
{
    g->value_store = (struct store){(char *)g->few_values, .capacity = sizeof g->few_values};
    g->name_store = (struct store){(char *)g->few_names, .capacity = sizeof g->few_names};
    g->values = (struct value){PY_LIST, .items = g->few_values, .store = &g->value_store};
    g->names = (struct value){PY_LIST, .items = g->few_names, .store = &g->name_store};
    for (const struct node *item = node->items; item; item = item->next) {
        if (item->kind == NODE_KEYWORD)
            gather_named(m->run, g, item->value, operand(m, node, item->left));
        else if (item->kind == NODE_SPREAD)
            gather_spread(m->run, g, operand(m, node, item->left), item->operation == OP_POWER);
        else
            py_push(m->run, &g->values, operand(m, node, item));
    }
    if (caller.kind != PY_MISSING) gather_named(m->run, g, py_text("caller"), caller);
    return (struct arguments){g->values.items, g->names.items, g->values.n,
                              g->values.n - g->names.n};
}

static OUT_OF_LINE struct value call_builtin(struct machine *m, const struct node *node,
                                             const struct builtin *builtin, struct value self)
{
    struct gathered gathered;
    struct arguments arguments = gather(m, node, py_empty(PY_MISSING), &gathered);
    return jinja_apply(m->run, builtin, self, &arguments);
}

static OUT_OF_LINE struct value call_value(struct machine *m, const struct node *node,
                                           struct value callee, struct value caller)
{
    struct gathered gathered;
    struct arguments arguments = gather(m, node, caller, &gathered);
    switch (callee.kind) {
    case PY_MACRO: return jinja_call_macro(m, callee.macro, &arguments);
    case PY_LOOP: return jinja_call_loop(m, callee.loop, &arguments);
    case PY_FUNCTION:
        return jinja_apply(m->run, callee.builtin, callee.self ? *callee.self : py_none(),
                           &arguments);
    default: py_refuse(m->run, callee, "something to call");
    }
}

struct value jinja_evaluate_call(struct machine *m, const struct node *call, struct value caller)
{
    const struct node *callee = call->left;
    if (callee->kind != NODE_ATTRIBUTE)
        return call_value(m, call, operand(m, call, callee), caller);
    /* A method that is called at once needs no object of its own. */
    struct value self = operand(m, call, callee->left);
    const struct builtin *method = jinja_find_method(self, callee->value);
    if (method) return call_builtin(m, call, method, self);
    struct value value = py_attribute(m->run, self, callee->value);
    if (value.kind == PY_UNDEFINED)
        jinja_fail(m->run, "%s has no method '%.*s'", py_type_name(self), SHOWN(callee->value));
    return call_value(m, call, value, caller);
}

static struct value filter_or_test(struct machine *m, const struct node *node)
{
    struct value self = node->left ? operand(m, node, node->left) : m->block;
    if (!node->builtin)
        jinja_fail(m->run, "there is no %s '%.*s'", node->kind == NODE_TEST ? "test" : "filter",
                   SHOWN(node->value));
    return call_builtin(m, node, node->builtin, self);
}

/* ---- The rest ---------------------------------------------------------------------------- */

static OUT_OF_LINE struct value make_list(struct machine *m, const struct node *node)
{
    struct value list = py_empty(node->kind == NODE_LIST ? PY_LIST : PY_TUPLE);
    for (const struct node *item = node->items; item; item = item->next)
        py_push(m->run, &list, operand(m, node, item));
    return list;
}

static OUT_OF_LINE struct value make_dict(struct machine *m, const struct node *node)
{
    struct value dict = py_new_dict(m->run);
    for (const struct node *item = node->items; item; item = item->next->next) {
        struct value key = operand(m, node, item);
        py_put(m->run, dict.dict, key, operand(m, node, item->next));
    }
    return dict;
}

static OUT_OF_LINE struct value slice(struct machine *m, const struct node *node)
{
    struct value subject = operand(m, node, node->left), bounds[3];
    const struct node *bound = node->items;
    for (size_t i = 0; i < 3; i++, bound = bound->next) bounds[i] = operand(m, node, bound);
    return py_slice(m->run, subject, bounds);
}

static OUT_OF_LINE struct value compare(struct machine *m, const struct node *node)
{
    struct value left = operand(m, node, node->left);
    for (const struct node *link = node->items; link; link = link->next) {
        struct value right = operand(m, link, link->right);
        if (!py_compare(m->run, link->operation, left, right)) return py_bool(false);
        left = right;
    }
    return py_bool(true);
}

/* The kinds that start by evaluating `left`. */
static struct value operate(struct machine *m, const struct node *node)
{
    struct value left = operand(m, node, node->left);
    switch (node->kind) {
    case NODE_ATTRIBUTE: return py_attribute(m->run, left, node->value);
    case NODE_NOT: return py_bool(!py_truth(left));
    case NODE_SIGN:
        left = py_negate(m->run, left);
        return node->operation == OP_SUBTRACT ? left : py_negate(m->run, left);
    case NODE_AND:
    case NODE_OR:
        return py_truth(left) == (node->kind == NODE_OR) ? left : jinja_evaluate(m, node->right);
    default: break;
    }
    struct value right = operand(m, node, node->right);
    if (node->kind == NODE_ITEM) return py_item(m->run, left, right);
    return py_binary(m->run, node->operation, left, right);
}

static struct value choose(struct machine *m, const struct node *node)
{
    const struct node *chosen =
        py_truth(jinja_evaluate(m, node->condition)) ? node->left : node->right;
    return chosen ? jinja_evaluate(m, chosen) : py_undefined(py_text("else"));
}

struct value jinja_evaluate(struct machine *m, const struct node *node)
{
    m->run->line = node->line;
    descend(m->run);
    struct value value;
    switch (node->kind) {
    case NODE_CONSTANT: value = node->value; break;
    case NODE_NAME: value = look_up(m, node->value); break;
    case NODE_LIST:
    case NODE_TUPLE: value = make_list(m, node); break;
    case NODE_DICT: value = make_dict(m, node); break;
    case NODE_SLICE: value = slice(m, node); break;
    case NODE_CALL: value = jinja_evaluate_call(m, node, py_empty(PY_MISSING)); break;
    case NODE_FILTER:
    case NODE_TEST: value = filter_or_test(m, node); break;
    case NODE_COMPARE: value = compare(m, node); break;
    case NODE_CHOICE: value = choose(m, node); break;
    default: value = operate(m, node);
    }
    ascend(m->run);
    return value;
}
