/* Finding a builtin, and binding its arguments. */
#include "jinja/builtins.h"

const struct builtin *jinja_find(const struct builtin *table, struct value name)
{
    if (name.kind != PY_STRING || name.n == 0) return NULL;
    for (; table->name; table++)
        if (table->name[0] == name.bytes[0] && py_is(name, table->name)) return table;
    return NULL;
}

struct value jinja_keyword(struct run *run, const struct arguments *arguments, struct value name)
{
    for (size_t i = arguments->n_positional; i < arguments->n; i++)
        if (py_equal(run, arguments->names[i - arguments->n_positional], name))
            return arguments->values[i];
    return py_empty(PY_MISSING);
}

struct value jinja_positional(struct run *run, const struct arguments *arguments, size_t first)
{
    struct value tuple = py_empty(PY_TUPLE);
    for (size_t i = first; i < arguments->n_positional; i++)
        py_push(run, &tuple, arguments->values[i]);
    return tuple;
}

struct value jinja_keywords(struct run *run, const struct arguments *arguments)
{
    struct value dict = py_new_dict(run);
    for (size_t i = arguments->n_positional; i < arguments->n; i++)
        py_put(run, dict.dict, arguments->names[i - arguments->n_positional], arguments->values[i]);
    return dict;
}

static void bind(struct call *call, const struct builtin *builtin)
{
    const struct arguments *all = call->all;
    size_t n_bound = 0;
    for (size_t i = 0; i < MAX_PARAMETERS && builtin->parameters[i]; i++) {
        const char *name = builtin->parameters[i];
        call->args[i] =
            i < all->n_positional ? all->values[i] : jinja_keyword(call->run, all, py_text(name));
        if (call->args[i].kind != PY_MISSING)
            n_bound++;
        else if ((int)i < builtin->n_required)
            jinja_fail(call->run, "'%s' lacks its argument '%s'", builtin->name, name);
    }
    if (n_bound < all->n) jinja_fail(call->run, "'%s' has an argument too many", builtin->name);
}

struct value jinja_apply(struct run *run, const struct builtin *builtin, struct value self,
                         const struct arguments *arguments)
{
    struct call call = {run, self, .all = arguments, .variant = builtin->variant};
    if (builtin->n_required != ANY_ARGUMENTS) bind(&call, builtin);
    descend(run);
    struct value result = builtin->function(&call);
    ascend(run);
    return result;
}
