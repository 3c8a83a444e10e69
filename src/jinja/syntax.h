/* A template's tokens, and the tree that is made of them. */
#ifndef BOUGH_JINJA_SYNTAX_H
#define BOUGH_JINJA_SYNTAX_H

#include "jinja/operators.h"

enum token_kind {
    TOKEN_END, /* of the template */
    TOKEN_TEXT,
    TOKEN_PRINT, /* {{ */
    TOKEN_TAG,   /* {% */
    TOKEN_CLOSE, /* of either */
    TOKEN_NAME,
    TOKEN_SYMBOL,
    TOKEN_STRING,
    TOKEN_NUMBER
};

struct token {
    enum token_kind kind;
    int line;
    struct value value;
};

enum node_kind {
    /* Expressions */
    NODE_CONSTANT,  /* value */
    NODE_NAME,      /* value */
    NODE_LIST,      /* items */
    NODE_TUPLE,     /* items */
    NODE_DICT,      /* items, which are keys and values in turn */
    NODE_ATTRIBUTE, /* left.value */
    NODE_ITEM,      /* left[right] */
    NODE_SLICE,     /* left[items], which are three */
    NODE_CALL,      /* left(items) */
    NODE_FILTER,    /* left | value(items); without `left`, of the text of a block */
    NODE_TEST,      /* left is value(items) */
    NODE_NOT,       /* not left */
    NODE_SIGN,      /* operation left */
    NODE_BINARY,    /* left operation right */
    NODE_COMPARE,   /* left, and then items: each of the kind above, without a `left` */
    NODE_AND,       /* left and right */
    NODE_OR,        /* left or right */
    NODE_CHOICE,    /* left if condition else right */
    NODE_KEYWORD,   /* among arguments or parameters: value = left */
    NODE_SPREAD,    /* among arguments: *left, or with OP_POWER **left */

    /* Statements */
    NODE_PRINT,      /* left */
    NODE_IF,         /* condition, body, otherwise */
    NODE_FOR,        /* for left in right if condition, body, otherwise */
    NODE_SET,        /* left = right */
    NODE_BLOCK,      /* the text of body, through the filters in `right`, to `left` or the output */
    NODE_WITH,       /* items, each a NODE_SET, for body alone */
    NODE_MACRO,      /* value(items), body */
    NODE_CALL_BLOCK, /* the call in `left`, with the macro in `right` as its `caller` */
    NODE_BREAK,
    NODE_CONTINUE
};

struct node {
    enum node_kind kind;
    enum operation operation;
    int line;
    bool is_recursive;             /* a loop */
    bool has_varargs, has_kwargs;  /* a macro that mentions them */
    struct value value;            /* a constant or a name */
    const struct builtin *builtin; /* a filter or test; NULL if there is none of that name */
    const struct node *left, *right, *condition;
    const struct node *items, *body, *otherwise; /* each the first of a list */
    const struct node *next;
};

struct parser {
    struct run *run;
    const struct token *token; /* the next */
    int n_loops;               /* around this place, within its macro */
    struct node *macro;        /* around this place, or NULL */
};

/* The tokens, up to one of TOKEN_END. `text` is UTF-8 with LF alone for line ends. Each name and
 * string becomes a key of `words`. */
const struct token *jinja_tokenize(struct run *run, struct value text, struct dict *words);

/* The template's statements. */
const struct node *jinja_parse(struct run *run, const struct token *tokens);

/* ---- Shared by the two halves of the parser ---------------------------------------------- */

/* A list that is being made. It starts zeroed. */
struct nodes {
    struct node *first, *last;
};

void parse_add(struct nodes *list, struct node *node);
struct node *parse_node(struct parser *p, enum node_kind kind);

/* Whether the next token is this name or symbol; the same, and taking it; and insisting on it. */
bool parse_sees(const struct parser *p, const char *word);
bool parse_takes(struct parser *p, const char *word);
void parse_expect(struct parser *p, const char *word);
_Noreturn void parse_refuse(struct parser *p, const char *wanted);
struct value parse_name(struct parser *p);

struct node *parse_expression(struct parser *p);
struct node *parse_unconditional(struct parser *p); /* one that leaves an `if` alone */

/* One `item`, or a tuple of them without brackets. */
struct node *parse_tuple(struct parser *p, struct node *(*item)(struct parser *));

/* A filter of `subject`, after its bar. */
struct node *parse_filter(struct parser *p, const struct node *subject);

#endif
