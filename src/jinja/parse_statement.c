#include "jinja/syntax.h"

#include "base/util.h"

static const struct node *parse_statements(struct parser *p);

static void close_tag(struct parser *p)
{
    if (p->token->kind != TOKEN_CLOSE) parse_refuse(p, "the end of the tag");
    p->token++;
}

/* From the end of a tag up to the name of the next that no statement starts with. */
static const struct node *parse_body(struct parser *p)
{
    parse_takes(p, ":");
    close_tag(p);
    return parse_statements(p);
}

/* A body that becomes a value, and so cannot leave a loop around it. */
static const struct node *parse_captured(struct parser *p, const char *end)
{
    int n_loops = p->n_loops;
    p->n_loops = 0;
    const struct node *body = parse_body(p);
    p->n_loops = n_loops;
    parse_expect(p, end);
    return body;
}

/* A name, a namespace's attribute, or a tuple of them in brackets. */
static struct node *parse_target(struct parser *p)
{
    if (parse_takes(p, "(")) {
        descend(p->run);
        struct node *tuple = parse_tuple(p, parse_target);
        ascend(p->run);
        parse_expect(p, ")");
        return tuple;
    }
    struct node *name = parse_node(p, NODE_NAME);
    name->value = parse_name(p);
    if (!parse_takes(p, ".")) return name;
    struct node *attribute = parse_node(p, NODE_ATTRIBUTE);
    attribute->left = name;
    attribute->value = parse_name(p);
    return attribute;
}

static void parse_if(struct parser *p, struct node *node)
{
    for (;;) {
        node->condition = parse_tuple(p, parse_unconditional);
        node->body = parse_body(p);
        if (!parse_takes(p, "elif")) break;
        struct node *next = parse_node(p, NODE_IF);
        node->otherwise = next;
        node = next;
    }
    if (parse_takes(p, "else")) node->otherwise = parse_body(p);
    parse_expect(p, "endif");
}

static void parse_for(struct parser *p, struct node *node)
{
    node->left = parse_tuple(p, parse_target);
    parse_expect(p, "in");
    node->right = parse_tuple(p, parse_unconditional);
    if (parse_takes(p, "if")) node->condition = parse_expression(p);
    node->is_recursive = parse_takes(p, "recursive");
    p->n_loops++;
    node->body = parse_body(p);
    p->n_loops--;
    if (parse_takes(p, "else")) node->otherwise = parse_body(p);
    parse_expect(p, "endfor");
}

static void parse_set(struct parser *p, struct node *node)
{
    node->left = parse_tuple(p, parse_target);
    if (parse_takes(p, "=")) {
        node->right = parse_tuple(p, parse_expression);
        return;
    }
    node->kind = NODE_BLOCK;
    while (parse_takes(p, "|")) node->right = parse_filter(p, node->right);
    node->body = parse_captured(p, "endset");
}

static void parse_filter_block(struct parser *p, struct node *node)
{
    do node->right = parse_filter(p, node->right);
    while (parse_takes(p, "|"));
    node->body = parse_captured(p, "endfilter");
}

/* It marks the assistant's text for training, and changes no output. */
static void parse_generation(struct parser *p, struct node *node)
{
    node->body = parse_captured(p, "endgeneration");
}

static void parse_with(struct parser *p, struct node *node)
{
    struct nodes items = {0};
    while (p->token->kind != TOKEN_CLOSE) {
        if (items.first) parse_expect(p, ",");
        parse_add(&items, parse_node(p, NODE_SET));
        items.last->left = parse_target(p);
        parse_expect(p, "=");
        items.last->right = parse_expression(p);
    }
    node->items = items.first;
    node->body = parse_body(p);
    parse_expect(p, "endwith");
}

static const struct node *parse_parameters(struct parser *p)
{
    struct nodes items = {0};
    parse_expect(p, "(");
    while (!parse_takes(p, ")")) {
        if (items.first) parse_expect(p, ",");
        parse_add(&items, parse_node(p, NODE_KEYWORD));
        items.last->value = parse_name(p);
        if (parse_takes(p, "=")) items.last->left = parse_expression(p);
    }
    return items.first;
}

static void parse_macro_body(struct parser *p, struct node *macro, const char *end)
{
    struct node *outer = p->macro;
    p->macro = macro;
    macro->body = parse_captured(p, end);
    p->macro = outer;
}

static void parse_macro(struct parser *p, struct node *node)
{
    node->value = parse_name(p);
    node->items = parse_parameters(p);
    parse_macro_body(p, node, "endmacro");
}

static void parse_call_block(struct parser *p, struct node *node)
{
    struct node *caller = parse_node(p, NODE_MACRO);
    caller->value = py_text("caller");
    if (parse_sees(p, "(")) caller->items = parse_parameters(p);
    node->left = parse_expression(p);
    if (node->left->kind != NODE_CALL) jinja_fail(p->run, "'call' needs a call");
    node->right = caller;
    parse_macro_body(p, caller, "endcall");
}

static void parse_loop_control(struct parser *p, struct node *node)
{
    if (p->n_loops > 0) return;
    jinja_fail(p->run, "'%s' is outside a loop", node->kind == NODE_BREAK ? "break" : "continue");
}

/* After the tag's opening. NULL, with nothing taken, if no statement starts with this name. */
static struct node *parse_tag(struct parser *p)
{
    static const struct {
        const char *name;
        enum node_kind kind;
        void (*parse)(struct parser *, struct node *);
    } tags[] = {{"if", NODE_IF, parse_if},
                {"for", NODE_FOR, parse_for},
                {"set", NODE_SET, parse_set},
                {"macro", NODE_MACRO, parse_macro},
                {"call", NODE_CALL_BLOCK, parse_call_block},
                {"filter", NODE_BLOCK, parse_filter_block},
                {"generation", NODE_BLOCK, parse_generation},
                {"with", NODE_WITH, parse_with},
                {"break", NODE_BREAK, parse_loop_control},
                {"continue", NODE_CONTINUE, parse_loop_control}};
    for (size_t i = 0; i < COUNT_OF(tags); i++) {
        if (!parse_sees(p, tags[i].name)) continue;
        struct node *node = parse_node(p, tags[i].kind);
        p->token++;
        descend(p->run);
        tags[i].parse(p, node);
        ascend(p->run);
        close_tag(p);
        return node;
    }
    return NULL;
}

static struct node *parse_print(struct parser *p)
{
    struct node *node = parse_node(p, NODE_PRINT);
    if (p->token->kind == TOKEN_TEXT) {
        struct node *text = parse_node(p, NODE_CONSTANT);
        text->value = p->token++->value;
        node->left = text;
    } else {
        p->token++;
        node->left = parse_tuple(p, parse_expression);
        close_tag(p);
    }
    return node;
}

static const struct node *parse_statements(struct parser *p)
{
    struct nodes statements = {0};
    while (p->token->kind != TOKEN_END) {
        bool is_tag = p->token->kind == TOKEN_TAG;
        p->token += is_tag;
        struct node *statement = is_tag ? parse_tag(p) : parse_print(p);
        if (!statement) break;
        parse_add(&statements, statement);
    }
    return statements.first;
}

const struct node *jinja_parse(struct run *run, const struct token *tokens)
{
    struct parser parser = {.run = run, .token = tokens};
    const struct node *statements = parse_statements(&parser);
    if (parser.token->kind != TOKEN_END) parse_refuse(&parser, "a tag that is known here");
    return statements;
}
