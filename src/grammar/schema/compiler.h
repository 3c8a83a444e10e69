/* What the files of the schema compiler share.
 *
 * A schema is evaluated for each type of JSON value apart. For the scalars that gives a term, and
 * terms are closed under "and", "or" and "not". For arrays and objects it gives a shape (shape.h),
 * which names the schemas of its members and does not look into them. So recursion needs no care:
 * a member's schemas are evaluated when its text is written, and each result becomes one rule. */
#ifndef BOUGH_GRAMMAR_SCHEMA_COMPILER_H
#define BOUGH_GRAMMAR_SCHEMA_COMPILER_H

#include "grammar/rules.h"
#include "grammar/schema/refs.h"

enum domain { WORDS, NUMBERS, STRINGS, ARRAYS, OBJECTS, N_DOMAINS };

/* A set of WORDS is these bits. */
enum { WORD_NULL = 1, WORD_TRUE = 2, WORD_FALSE = 4, ALL_WORDS = 7 };

/* The keywords that constrain a value, in the order of strcmp(). All others are ignored. */
#define KEYWORD_LIST(X)                                                                            \
    X(DYNAMIC_REF, "$dynamicRef")                                                                  \
    X(RECURSIVE_REF, "$recursiveRef")                                                              \
    X(REF, "$ref")                                                                                 \
    X(ADDITIONAL_ITEMS, "additionalItems")                                                         \
    X(ADDITIONAL_PROPERTIES, "additionalProperties")                                               \
    X(ALL_OF, "allOf")                                                                             \
    X(ANY_OF, "anyOf")                                                                             \
    X(CONST, "const")                                                                              \
    X(CONTAINS, "contains")                                                                        \
    X(DEPENDENCIES, "dependencies")                                                                \
    X(DEPENDENT_REQUIRED, "dependentRequired")                                                     \
    X(DEPENDENT_SCHEMAS, "dependentSchemas")                                                       \
    X(ELSE, "else")                                                                                \
    X(ENUM, "enum")                                                                                \
    X(EXCLUSIVE_MAXIMUM, "exclusiveMaximum")                                                       \
    X(EXCLUSIVE_MINIMUM, "exclusiveMinimum")                                                       \
    X(FORMAT, "format")                                                                            \
    X(IF, "if")                                                                                    \
    X(ITEMS, "items")                                                                              \
    X(MAX_CONTAINS, "maxContains")                                                                 \
    X(MAX_ITEMS, "maxItems")                                                                       \
    X(MAX_LENGTH, "maxLength")                                                                     \
    X(MAX_PROPERTIES, "maxProperties")                                                             \
    X(MAXIMUM, "maximum")                                                                          \
    X(MIN_CONTAINS, "minContains")                                                                 \
    X(MIN_ITEMS, "minItems")                                                                       \
    X(MIN_LENGTH, "minLength")                                                                     \
    X(MIN_PROPERTIES, "minProperties")                                                             \
    X(MINIMUM, "minimum")                                                                          \
    X(MULTIPLE_OF, "multipleOf")                                                                   \
    X(NOT, "not")                                                                                  \
    X(ONE_OF, "oneOf")                                                                             \
    X(PATTERN, "pattern")                                                                          \
    X(PATTERN_PROPERTIES, "patternProperties")                                                     \
    X(PREFIX_ITEMS, "prefixItems")                                                                 \
    X(PROPERTIES, "properties")                                                                    \
    X(PROPERTY_NAMES, "propertyNames")                                                             \
    X(REQUIRED, "required")                                                                        \
    X(THEN, "then")                                                                                \
    X(TYPE, "type")                                                                                \
    X(UNEVALUATED_ITEMS, "unevaluatedItems")                                                       \
    X(UNEVALUATED_PROPERTIES, "unevaluatedProperties")                                             \
    X(UNIQUE_ITEMS, "uniqueItems")

enum keyword {
#define KEYWORD_ENUM(name, text) KW_##name,
    KEYWORD_LIST(KEYWORD_ENUM)
#undef KEYWORD_ENUM
        N_KEYWORDS
};

/* A node is a schema, a value of `const` or `enum` as the schema that it alone satisfies, or a
 * formula, so that it can be negated.
 * A literal is twice a node's number, plus 1 for its negation. Node 0 is the schema `true`. */
typedef uint32_t literal;
enum { ALWAYS, NEVER };

/* Literals that all hold of one value, interned as a set. 0 is none. */
typedef uint32_t formula;

struct use {
    enum keyword keyword;
    json_t *value;
};

struct node {
    json_t *json; /* NULL for a formula */
    formula all;
    bool is_constant;
    bool is_read;                /* the next two are set */
    uint32_t uses, n_uses;       /* in `uses`: its keywords, in the order that they are applied */
    uint64_t warned;             /* bits by keyword */
    uint32_t sets[N_DOMAINS][2]; /* by domain and negation: see evaluate() */
};

/* A keyword of a node, as one word. */
typedef uint32_t origin;

static inline origin origin_of(uint32_t node, enum keyword keyword)
{
    return node * N_KEYWORDS + keyword;
}

/* One evaluation of a node. */
struct scope {
    uint32_t node;
    enum domain domain;
    /* The result will be negated. Else it may leave out spellings such as 1.0 for an integer;
     * now it must have them all. */
    bool negated;
};

struct name {
    const char *text;
    size_t n_bytes;
    uint32_t mark, member; /* for whoever lays out an object */
};

/* A set of each domain: all that a formula allows. */
struct value {
    uint32_t sets[N_DOMAINS];
};

struct shape_notes {
    bool checked, is_empty;
    bool written[2]; /* as an array, and as an object */
    term text[2];
};

struct compiler {
    struct rules *rules;
    struct terms *terms;
    struct budget *budget;
    json_t *root;
    enum draft draft;
    struct refs *refs;   /* NULL until one is followed */
    uint32_t first_rule; /* for the blanks; a value's rule is this plus its id */
    bool lenient;
    bool closed;  /* see schema_embed() */
    bool rounded; /* an integer was too big for Jansson, so all were read as doubles */
    size_t n_warnings;
    origin narrowed;            /* a keyword that is enforced more strictly than it means, or 0 */
    unsigned depth, look_depth; /* of evaluate() and of shape_is_empty() */
    origin applying; /* the keyword being worked on, for faults that are no other one's */

    struct interner node_keys, name_keys, formulas, atoms, shapes, values;
    ARRAY(struct node) nodes;
    ARRAY(struct use) uses;
    ARRAY(struct name) names;
    ARRAY(struct shape_notes) notes; /* by shape */
    word_array formula_values;       /* by formula: its value's id, or 0 */
    json_t *patterns, *formats;      /* text to term */
    uint32_t no_shape;               /* the one that nothing has */

    term blanks, integer;

    word_array stack; /* scratch, which nested calls share */
    word_array atom_marks;
    uint32_t n_marks;
};

static inline bool failed(const struct compiler *c)
{
    return c->budget->status != BOUGH_OK;
}

static inline void push(struct compiler *c, uint32_t word)
{
    (void)PUSH(c->budget, c->stack, word);
}

/* ---- document.c: nodes, keywords and what is wrong with them ---- */

/* `schema` stands under `where`, which is blamed if it is no schema. */
literal literal_of(struct compiler *c, json_t *schema, origin where);
literal literal_of_constant(struct compiler *c, json_t *value);

literal literal_of_formula(struct compiler *c, formula all);

formula formula_and(struct compiler *c, formula all, literal more);

/* The text has to outlive the compiler. */
uint32_t name_of(struct compiler *c, const char *text, size_t n_bytes);

/* Sets a node's `uses`. */
void read_keywords(struct compiler *c, uint32_t node);

const char *keyword_text(enum keyword keyword);

/* NULL if the node, which has been read, lacks the keyword. */
json_t *keyword_value(const struct compiler *c, uint32_t node, enum keyword keyword);

/* A keyword's value as a count. One too large to reach is UNBOUNDED - 1. */
uint32_t count_of(struct compiler *c, const json_t *value, origin where);

/* Fails the compilation, with the keyword and its pointer before the cause. A lenient one goes on
 * after BOUGH_EUNSUPPORTED, with a warning, and the caller then allows more than it should. */
PRINTF_LIKE(4)
void refuse(struct compiler *c, bough_status status, origin where, const char *format, ...);

/* Refuses a keyword unless its value is as it has to be. Returns `is_so`. */
bool expect(struct compiler *c, bool is_so, origin where, const char *what);

/* ---- evaluate.c: the keywords that combine schemas ---- */

/* What a keyword that is left out stands for: all values or none, whichever lets more through. */
uint32_t set_of_lenience(const struct compiler *c, struct scope scope);

/* The values of the scope's domain that satisfy a literal: bits, a term or a shape. */
uint32_t evaluate(struct compiler *c, struct scope scope, literal schema);

/* The id of a formula's value in `values`; 0 on failure. */
uint32_t value_id(struct compiler *c, formula all);
struct value value_of(const struct compiler *c, uint32_t id);

/* ---- The other keywords, by domain. Each gives all values for a keyword of another. ---- */

uint32_t scalar_constant(struct compiler *c, struct scope scope, const json_t *value, origin where);
uint32_t array_constant(struct compiler *c, json_t *value);
uint32_t object_constant(struct compiler *c, json_t *value);

term number_keyword(struct compiler *c, struct scope scope, struct use use);
term string_keyword(struct compiler *c, struct scope scope, struct use use);
uint32_t array_keyword(struct compiler *c, struct scope scope, struct use use);
uint32_t object_keyword(struct compiler *c, struct scope scope, struct use use);

/* The strings with a match of a pattern. False if it was refused. */
bool pattern_term(struct compiler *c, const char *text, size_t n_bytes, origin where,
                  term *strings);

/* ---- Writing the text of values ---- */

/* A call of the rule for a formula's values, with the blanks that may follow. */
term member_text(struct compiler *c, formula all);

/* A punctuation mark, the blanks that may follow it, and `rest`. */
term mark_text(struct compiler *c, char mark, term rest);

term words_text(struct compiler *c, uint32_t words);
term string_text(struct compiler *c, term strings, enum escapes escapes);

/* The ways to go on after a member: with `closer` if `can_close`, or with a comma and `more`. */
term after_member_text(struct compiler *c, bool can_close, char closer, term more);

/* For a flat shape. */
term array_text(struct compiler *c, uint32_t shape);
term object_text(struct compiler *c, uint32_t shape);

#endif
