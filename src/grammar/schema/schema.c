/* From a schema's text to rules: one for the blanks, and then one for each value that is met. */
#include "grammar/schema/schema.h"

#include "base/json.h"
#include "base/util.h"
#include "grammar/schema/number.h"
#include "grammar/schema/shape.h"

#include <string.h>

term member_text(struct compiler *c, formula all)
{
    uint32_t id = value_id(c, all);
    struct value value = value_of(c, id), none = value_of(c, 0);
    if (memcmp(&value, &none, sizeof value) == 0) return NOTHING;
    return term_cat(c->terms, term_call(c->terms, c->first_rule + id), c->blanks);
}

term mark_text(struct compiler *c, char mark, term rest)
{
    rest = term_cat(c->terms, c->blanks, rest);
    return term_cat(c->terms, term_char(c->terms, (uint8_t)mark), rest);
}

term after_member_text(struct compiler *c, bool can_close, char closer, term more)
{
    term end = can_close ? term_char(c->terms, (uint8_t)closer) : NOTHING;
    return term_alt(c->terms, end, mark_text(c, ',', more));
}

term words_text(struct compiler *c, uint32_t words)
{
    static const char *const TEXTS[] = {"null", "true", "false"};
    term text = NOTHING;
    for (size_t i = 0; i < COUNT_OF(TEXTS); i++)
        if (words >> i & 1)
            text = term_alt(c->terms, term_text(c->terms, TEXTS[i], strlen(TEXTS[i]), EMPTY), text);
    return text;
}

term string_text(struct compiler *c, term strings, enum escapes escapes)
{
    return term_cat(c->terms, term_char(c->terms, '"'), term_quoted(c->terms, strings, escapes));
}

static term shape_text(struct compiler *c, enum domain domain, uint32_t shape)
{
    const struct shape_notes *notes = shape_notes(c, shape);
    if (!notes || shape == c->no_shape) return NOTHING;
    size_t side = domain - ARRAYS, base = c->stack.n;
    if (notes->written[side]) return notes->text[side];
    term text = NOTHING;
    shape_flatten(c, domain, shape);
    while (c->stack.n > base) {
        uint32_t flat = c->stack.at[--c->stack.n];
        text = term_alt(c->terms, (domain == ARRAYS ? array_text : object_text)(c, flat), text);
    }
    c->notes.at[shape].written[side] = true;
    c->notes.at[shape].text[side] = text;
    return text;
}

/* Free text takes any escape. Where the characters are prescribed, so is their spelling, which
 * lets a model jump over it. */
static enum escapes escapes_for(const struct compiler *c, term strings)
{
    const struct term_node *node = &c->terms->nodes.at[strings];
    bool is_free = strings == ANY_CHAR || (node->kind == TERM_REPEAT && node->a == ANY_CHAR);
    return is_free ? ESCAPES_ANY : ESCAPES_NEEDED;
}

static term value_text(struct compiler *c, struct value value)
{
    term numbers = value.sets[NUMBERS], strings = value.sets[STRINGS];
    term parts[] = {
        words_text(c, value.sets[WORDS]),
        numbers == ANY_TEXT ? number_any(c->terms) : numbers,
        string_text(c, strings, escapes_for(c, strings)),
        NOTHING,
        NOTHING,
    };
    parts[ARRAYS] = shape_text(c, ARRAYS, value.sets[ARRAYS]);
    parts[OBJECTS] = shape_text(c, OBJECTS, value.sets[OBJECTS]);
    term text = NOTHING;
    for (size_t i = 0; i < COUNT_OF(parts); i++) text = term_alt(c->terms, parts[i], text);
    return text;
}

/* Writes the rules that `start` calls, and those that they call. A value that was only looked at
 * gets no body, so nothing in it is refused. */
static void write_rules(struct compiler *c, term first)
{
    struct rules *rules = c->rules;
    for (term x = first; x < c->terms->nodes.n && !failed(c); x++) {
        const struct term_node *node = &c->terms->nodes.at[x];
        uint32_t rule = node->a;
        if (node->kind != TERM_CALL || rule == c->first_rule) continue;
        term body = value_text(c, value_of(c, rule - c->first_rule));
        while (rules->bodies.n <= rule && !failed(c)) rules_add(rules);
        if (!failed(c)) rules->bodies.at[rule] = body;
    }
}

static term compile(struct compiler *c, uint32_t max_blanks)
{
    struct terms *terms = c->terms;
    term first = (term)terms->nodes.n;
    c->patterns = json_object();
    c->formats = json_object();
    if (!c->patterns || !c->formats) budget_fail(c->budget, BOUGH_ENOMEM, "out of memory");
    (void)PUSH(c->budget, c->nodes, (struct node){.json = c->root});
    (void)PUSH(c->budget, c->names, (struct name){.text = ""});
    c->first_rule = rules_add(c->rules);
    if (failed(c)) return NOTHING;

    struct range blanks[] = {{' ', ' '}, {'\t', '\n'}, {'\r', '\r'}};
    term blank = term_set(terms, blanks, COUNT_OF(blanks), false);
    c->rules->bodies.at[c->first_rule] = term_repeat(terms, blank, 1, max_blanks);
    c->blanks = max_blanks ? term_alt(terms, EMPTY, term_call(terms, c->first_rule)) : EMPTY;
    c->integer = number_integer(terms, false);
    c->no_shape = shape_of(c, (struct atom){.kind = ATOM_NEVER});

    formula root = formula_and(c, 0, literal_of(c, c->root, 0));
    uint32_t id = value_id(c, root);
    term start = id ? term_call(terms, c->first_rule + id) : NOTHING;
    write_rules(c, first);
    return start;
}

static void finish(struct compiler *c)
{
    rules_finish(c->rules);
    if (c->rules->start != NOTHING || !c->narrowed) return;
    c->lenient = false; /* there is no grammar to go on with */
    refuse(c, BOUGH_EUNSUPPORTED, c->narrowed, "no value is left that a grammar can check for it");
}

static void compiler_free(struct compiler *c)
{
    struct interner interners[] = {c->node_keys, c->name_keys, c->formulas,
                                   c->atoms,     c->shapes,    c->values};
    for (size_t i = 0; i < COUNT_OF(interners); i++) interner_free(&interners[i]);
    void *arrays[] = {c->nodes.at,          c->uses.at,  c->names.at,     c->notes.at,
                      c->formula_values.at, c->stack.at, c->atom_marks.at};
    for (size_t i = 0; i < COUNT_OF(arrays); i++) bough_free(arrays[i]);
    refs_free(c->refs);
    json_decref(c->patterns);
    json_decref(c->formats);
    json_decref(c->root);
}

static bough_status parse(struct compiler *c, const char *text, size_t n_bytes)
{
    const size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL;
    json_error_t error;
    TRY(parse_json(text, n_bytes, flags, &error, &c->root));
    c->rounded = !c->root && json_error_code(&error) == json_error_numeric_overflow;
    if (c->rounded)
        TRY(parse_json(text, n_bytes, flags | JSON_DECODE_INT_AS_REAL, &error, &c->root));
    if (json_is_object(c->root) || json_is_boolean(c->root)) return BOUGH_OK;
    if (c->root)
        return FAIL(BOUGH_EGRAMMAR, "line 1, column 1: a schema must be an object, true or false");
    enum json_error_code code = json_error_code(&error);
    return FAIL(code == json_error_stack_overflow ? BOUGH_ELIMIT : BOUGH_EGRAMMAR,
                "line %d, column %d: %s", error.line, MAX(error.column, 1), error.text);
}

/* Free the compiler after a failure too. */
static bough_status add_rules(struct compiler *c, const char *text, size_t n_bytes,
                              const bough_grammar_options *options, term *start)
{
    c->terms = &c->rules->terms;
    c->budget = &c->terms->budget;
    c->lenient = options->lenient;
    TRY(parse(c, text, n_bytes));
    c->draft = draft_of(c->root);
    *start = compile(c, (uint32_t)options->max_blanks);
    return c->budget->status;
}

bough_status schema_compile(struct rules *rules, const char *text, size_t n_bytes,
                            const bough_grammar_options *options)
{
    struct compiler c = {.rules = rules};
    bough_status status = add_rules(&c, text, n_bytes, options, &rules->start);
    if (status == BOUGH_OK) {
        finish(&c);
        status = c.budget->status;
    }
    compiler_free(&c);
    return status;
}

bough_status schema_embed(struct rules *rules, const char *text, size_t n_bytes,
                          const bough_grammar_options *options, bool closed, term *start)
{
    struct compiler c = {.rules = rules, .closed = closed};
    bough_status status = add_rules(&c, text, n_bytes, options, start);
    compiler_free(&c);
    return status;
}
