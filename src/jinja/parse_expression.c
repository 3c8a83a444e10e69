#include "jinja/syntax.h"

#include "base/util.h"
#include "jinja/builtins.h"

/* ---- Tokens and nodes -------------------------------------------------------------------- */

void parse_add(struct nodes *list, struct node *node)
{
    if (list->last)
        list->last->next = node;
    else
        list->first = node;
    list->last = node;
}

struct node *parse_node(struct parser *p, enum node_kind kind)
{
    p->run->line = p->token->line;
    struct node *node = jinja_alloc(p->run, 1, sizeof *node);
    *node = (struct node){.kind = kind, .line = p->token->line};
    return node;
}

static struct node *node_of(struct parser *p, enum node_kind kind, const struct node *left)
{
    struct node *node = parse_node(p, kind);
    node->left = left;
    return node;
}

static struct node *constant(struct parser *p, struct value value)
{
    struct node *node = parse_node(p, NODE_CONSTANT);
    node->value = value;
    return node;
}

static bool is_word(const struct token *token, const char *word)
{
    return (token->kind == TOKEN_NAME || token->kind == TOKEN_SYMBOL) && py_is(token->value, word);
}

bool parse_sees(const struct parser *p, const char *word)
{
    return is_word(p->token, word);
}

bool parse_takes(struct parser *p, const char *word)
{
    bool sees = parse_sees(p, word);
    p->token += sees;
    return sees;
}

void parse_refuse(struct parser *p, const char *wanted)
{
    const struct token *token = p->token;
    p->run->line = token->line;
    if (token->kind == TOKEN_END) jinja_fail(p->run, "expected %s before the end", wanted);
    if (token->kind == TOKEN_NUMBER) jinja_fail(p->run, "expected %s, not a number", wanted);
    jinja_fail(p->run, "expected %s, not '%.*s'", wanted, SHOWN(token->value));
}

void parse_expect(struct parser *p, const char *word)
{
    if (parse_takes(p, word)) return;
    struct value quoted = py_text("");
    py_append_printf(p->run, &quoted, false, "'%s'", word);
    parse_refuse(p, py_c_string(p->run, quoted));
}

struct value parse_name(struct parser *p)
{
    if (p->token->kind != TOKEN_NAME) parse_refuse(p, "a name");
    return p->token++->value;
}

/* Before each item of a list in brackets: whether there is one. Takes commas and `close`. */
static bool has_more(struct parser *p, const struct nodes *list, const char *close)
{
    if (list->first && !parse_sees(p, close)) parse_expect(p, ",");
    return !parse_takes(p, close);
}

/* ---- Operands ---------------------------------------------------------------------------- */

static struct node *parse_word(struct parser *p)
{
    if (parse_takes(p, "true") || parse_takes(p, "True")) return constant(p, py_bool(true));
    if (parse_takes(p, "false") || parse_takes(p, "False")) return constant(p, py_bool(false));
    if (parse_takes(p, "none") || parse_takes(p, "None")) return constant(p, py_none());
    struct node *node = parse_node(p, NODE_NAME);
    node->value = parse_name(p);
    if (p->macro) {
        p->macro->has_varargs |= py_is(node->value, "varargs");
        p->macro->has_kwargs |= py_is(node->value, "kwargs");
    }
    return node;
}

static struct node *parse_strings(struct parser *p)
{
    struct node *node = constant(p, py_text(""));
    while (p->token->kind == TOKEN_STRING) py_append(p->run, &node->value, p->token++->value);
    node->value.store = NULL;
    return node;
}

/* A list of constants is one too, and so costs nothing each time that it is reached. */
static struct node *folded(struct parser *p, struct node *list)
{
    struct value value = py_empty(list->kind == NODE_LIST ? PY_LIST : PY_TUPLE);
    for (const struct node *item = list->items; item; item = item->next) {
        if (item->kind != NODE_CONSTANT) return list;
        py_push(p->run, &value, item->value);
    }
    value.store = NULL;
    return constant(p, value);
}

static struct node *parse_container(struct parser *p, enum node_kind kind, const char *close)
{
    struct node *node = parse_node(p, kind);
    struct nodes items = {0};
    while (has_more(p, &items, close)) {
        parse_add(&items, parse_expression(p));
        if (kind != NODE_DICT) continue;
        parse_expect(p, ":");
        parse_add(&items, parse_expression(p));
    }
    node->items = items.first;
    return kind == NODE_DICT ? node : folded(p, node);
}

static struct node *parse_primary(struct parser *p)
{
    if (p->token->kind == TOKEN_NAME) return parse_word(p);
    if (p->token->kind == TOKEN_STRING) return parse_strings(p);
    if (p->token->kind == TOKEN_NUMBER) return constant(p, p->token++->value);
    if (parse_takes(p, "[")) return parse_container(p, NODE_LIST, "]");
    if (parse_takes(p, "{")) return parse_container(p, NODE_DICT, "}");
    if (!parse_takes(p, "(")) parse_refuse(p, "an expression");
    struct node *node =
        parse_sees(p, ")") ? constant(p, py_empty(PY_TUPLE)) : parse_tuple(p, parse_expression);
    parse_expect(p, ")");
    return node;
}

/* After the opening bracket. */
static const struct node *parse_arguments(struct parser *p)
{
    struct nodes arguments = {0};
    for (bool has_keywords = false; has_more(p, &arguments, ")");) {
        struct node *argument = NULL;
        if (parse_sees(p, "*") || parse_sees(p, "**")) {
            argument = parse_node(p, NODE_SPREAD);
            argument->operation = parse_sees(p, "*") ? OP_MULTIPLY : OP_POWER;
            p->token++;
        } else if (p->token->kind == TOKEN_NAME && is_word(p->token + 1, "=")) {
            argument = parse_node(p, NODE_KEYWORD);
            argument->value = p->token->value;
            p->token += 2;
        }
        bool is_keyword = argument && argument->operation != OP_MULTIPLY;
        if (has_keywords && !is_keyword) parse_refuse(p, "an argument with a name");
        has_keywords = is_keyword;
        struct node *value = parse_expression(p);
        if (argument) argument->left = value;
        parse_add(&arguments, argument ? argument : value);
    }
    return arguments.first;
}

static struct node *parse_call(struct parser *p, const struct node *callee)
{
    struct node *node = node_of(p, NODE_CALL, callee);
    node->items = parse_arguments(p);
    return node;
}

static struct node *parse_bound(struct parser *p)
{
    return parse_sees(p, ":") || parse_sees(p, "]") ? constant(p, py_none()) : parse_expression(p);
}

static struct node *parse_subscript(struct parser *p, const struct node *subject)
{
    struct node *node = node_of(p, NODE_ITEM, subject);
    struct node *first = parse_sees(p, ":") ? parse_bound(p) : parse_expression(p);
    if (parse_takes(p, ":")) {
        struct nodes bounds = {first, first};
        parse_add(&bounds, parse_bound(p));
        parse_add(&bounds, parse_takes(p, ":") ? parse_bound(p) : constant(p, py_none()));
        node->kind = NODE_SLICE;
        node->items = first;
    } else {
        node->right = first;
    }
    parse_expect(p, "]");
    return node;
}

static struct node *parse_attribute(struct parser *p, const struct node *subject)
{
    bool is_index = p->token->value.kind == PY_INT;
    struct node *node = node_of(p, is_index ? NODE_ITEM : NODE_ATTRIBUTE, subject);
    if (is_index)
        node->right = parse_primary(p);
    else
        node->value = parse_name(p);
    return node;
}

static struct node *parse_postfix(struct parser *p, struct node *node)
{
    for (;;) {
        if (parse_takes(p, "."))
            node = parse_attribute(p, node);
        else if (parse_takes(p, "["))
            node = parse_subscript(p, node);
        else if (parse_takes(p, "("))
            node = parse_call(p, node);
        else
            return node;
    }
}

/* An unknown filter or test fails only if it is reached, as it does in Jinja within an `if`. */
struct node *parse_filter(struct parser *p, const struct node *subject)
{
    struct node *node = node_of(p, NODE_FILTER, subject);
    node->value = parse_name(p);
    node->builtin = jinja_find_filter(node->value);
    if (parse_takes(p, "(")) node->items = parse_arguments(p);
    return node;
}

static bool sees_test_argument(const struct parser *p)
{
    if (p->token->kind == TOKEN_NAME)
        return !parse_sees(p, "else") && !parse_sees(p, "or") && !parse_sees(p, "and");
    return p->token->kind >= TOKEN_STRING || parse_sees(p, "[") || parse_sees(p, "{");
}

static struct node *parse_test(struct parser *p, const struct node *subject)
{
    bool is_negated = parse_takes(p, "not");
    struct node *node = node_of(p, NODE_TEST, subject);
    node->value = parse_name(p);
    node->builtin = jinja_find_test(node->value);
    if (parse_takes(p, "("))
        node->items = parse_arguments(p);
    else if (sees_test_argument(p))
        node->items = parse_postfix(p, parse_primary(p));
    return is_negated ? node_of(p, NODE_NOT, node) : node;
}

static struct node *parse_signed(struct parser *p)
{
    if (!parse_sees(p, "-") && !parse_sees(p, "+")) return parse_postfix(p, parse_primary(p));
    struct node *node = parse_node(p, NODE_SIGN);
    node->operation = parse_sees(p, "-") ? OP_SUBTRACT : OP_ADD;
    p->token++;
    descend(p->run);
    node->left = parse_signed(p);
    ascend(p->run);
    return node;
}

static struct node *parse_filtered(struct parser *p)
{
    for (struct node *node = parse_signed(p);;) {
        if (parse_takes(p, "|"))
            node = parse_filter(p, node);
        else if (parse_takes(p, "is"))
            node = parse_test(p, node);
        else if (parse_takes(p, "("))
            node = parse_call(p, node);
        else
            return node;
    }
}

/* ---- Operators --------------------------------------------------------------------------- */

/* The next token's operation if it is one from `first` to `last`, and otherwise OP_NONE. */
static enum operation take_operation(struct parser *p, enum operation first, enum operation last)
{
    for (enum operation operation = first; operation <= last; operation++)
        if (parse_takes(p, py_symbols[operation])) return operation;
    return OP_NONE;
}

/* All of these bind to the left in Jinja, even `**`. */
static struct node *parse_binary(struct parser *p, size_t level)
{
    static const enum operation levels[][2] = {
        {OP_ADD, OP_SUBTRACT}, {OP_JOIN, OP_JOIN}, {OP_MULTIPLY, OP_MODULO}, {OP_POWER, OP_POWER}};
    if (level == COUNT_OF(levels)) return parse_filtered(p);
    struct node *node = parse_binary(p, level + 1);
    for (enum operation next; (next = take_operation(p, levels[level][0], levels[level][1]));) {
        node = node_of(p, NODE_BINARY, node);
        node->operation = next;
        node->right = parse_binary(p, level + 1);
    }
    return node;
}

static enum operation take_comparison(struct parser *p)
{
    if (!parse_sees(p, "not") || !is_word(p->token + 1, "in"))
        return take_operation(p, OP_EQUAL, OP_IN);
    p->token += 2;
    return OP_NOT_IN;
}

static struct node *parse_comparison(struct parser *p)
{
    struct node *first = parse_binary(p, 0);
    struct nodes links = {0};
    for (enum operation next; (next = take_comparison(p));) {
        parse_add(&links, parse_node(p, NODE_BINARY));
        links.last->operation = next;
        links.last->right = parse_binary(p, 0);
    }
    if (!links.first) return first;
    struct node *node = node_of(p, NODE_COMPARE, first);
    node->line = links.first->line;
    node->items = links.first;
    return node;
}

static struct node *parse_not(struct parser *p)
{
    p->run->line = p->token->line;
    descend(p->run);
    struct node *node =
        parse_takes(p, "not") ? node_of(p, NODE_NOT, parse_not(p)) : parse_comparison(p);
    ascend(p->run);
    return node;
}

static struct node *parse_and(struct parser *p)
{
    struct node *node = parse_not(p);
    while (parse_takes(p, "and")) {
        node = node_of(p, NODE_AND, node);
        node->right = parse_not(p);
    }
    return node;
}

struct node *parse_unconditional(struct parser *p)
{
    struct node *node = parse_and(p);
    while (parse_takes(p, "or")) {
        node = node_of(p, NODE_OR, node);
        node->right = parse_and(p);
    }
    return node;
}

struct node *parse_expression(struct parser *p)
{
    descend(p->run);
    struct node *node = parse_unconditional(p);
    while (parse_takes(p, "if")) {
        node = node_of(p, NODE_CHOICE, node);
        node->condition = parse_unconditional(p);
        if (parse_takes(p, "else")) node->right = parse_expression(p);
    }
    ascend(p->run);
    return node;
}

struct node *parse_tuple(struct parser *p, struct node *(*item)(struct parser *))
{
    struct node *first = item(p);
    if (!parse_sees(p, ",")) return first;
    struct node *node = parse_node(p, NODE_TUPLE);
    struct nodes items = {first, first};
    while (parse_takes(p, ",") && p->token->kind != TOKEN_CLOSE && !parse_sees(p, ")") &&
           !parse_sees(p, "in"))
        parse_add(&items, item(p));
    node->items = first;
    return folded(p, node);
}
