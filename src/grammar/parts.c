#include "grammar/parts.h"

#include "base/utf8.h"
#include "grammar/gbnf.h"
#include "grammar/regex.h"
#include "grammar/schema/schema.h"

#include <string.h>

term parts_add(struct parts *parts, struct part part)
{
    struct terms *terms = &parts->rules->terms;
    part.outer = parts->current;
    part.rule = rules_add(parts->rules);
    term call = term_call(terms, part.rule);
    if (terms->budget.status != BOUGH_OK || !PUSH(&terms->budget, parts->all, part)) {
        RELEASE(&terms->budget, part.text);
        RELEASE(&terms->budget, part.label);
        return NOTHING;
    }
    /* A rule that calls itself is never inlined, so this keeps a schema's place until then. */
    parts->rules->bodies.at[part.rule] = call;
    return call;
}

/* Puts the part's label or place before the last error, and likewise for those around it. */
static bough_status blame(const struct parts *parts, size_t index, bough_status status)
{
    for (size_t next = index + 1; next > 0 && status != BOUGH_ENOMEM;) {
        const struct part *part = &parts->all.at[next - 1];
        const struct source outer = {.text = part->outer_text, .end = part->at};
        struct position at = source_position(&outer, part->at);
        if (part->label.n > 0)
            error_set("%.*s: %s", source_shown(part->label.at, part->label.n), part->label.at,
                      bough_last_error());
        else
            error_set("in the part at line %zu, column %zu: %s", at.line, at.column,
                      bough_last_error());
        next = part->outer;
    }
    return status;
}

static bool is_schema(enum part_kind kind)
{
    return kind == PART_SCHEMA || kind == PART_CLOSED_SCHEMA;
}

static bough_status compile_part(struct parts *parts, size_t index)
{
    struct rules *rules = parts->rules;
    const struct part part = parts->all.at[index];
    const char *text = part.text.n > 0 ? part.text.at : "";
    size_t n_bytes = part.text.n;
    utf8_skip_mark(&text, &n_bytes);
    int depth = 1;
    for (size_t outer = part.outer; outer > 0; outer = parts->all.at[outer - 1].outer) depth++;
    if (depth > MAX_PART_NESTING)
        return FAIL(BOUGH_ELIMIT, "parts are nested more than %d deep", MAX_PART_NESTING);
    if (!budget_spend(&rules->terms.budget, n_bytes)) return rules->terms.budget.status;

    term start = NOTHING;
    parts->current = index + 1;
    if (part.kind == PART_GBNF)
        TRY(gbnf_compile(parts, text, n_bytes, &start));
    else if (part.kind == PART_REGEX)
        TRY(regex_compile(&rules->terms, text, n_bytes, REGEX_WHOLE, &start));
    else
        TRY(schema_embed(rules, text, n_bytes, parts->options, part.kind == PART_CLOSED_SCHEMA,
                         &start));
    rules->bodies.at[part.rule] = start;
    return BOUGH_OK;
}

/* The list grows on the way, by the parts of parts. */
static bough_status compile_parts(struct parts *parts, bool schemas)
{
    for (size_t i = 0; i < parts->all.n; i++) {
        if (is_schema(parts->all.at[i].kind) != schemas) continue;
        bough_status status = compile_part(parts, i);
        if (status != BOUGH_OK) return blame(parts, i, status);
    }
    return BOUGH_OK;
}

static bough_status compile_all(struct parts *parts, const char *text, size_t n_bytes)
{
    struct rules *rules = parts->rules;
    TRY(gbnf_compile(parts, text, n_bytes, &rules->start));
    TRY(compile_parts(parts, false));
    /* A schema's rules are cut as suits their masks, so they are written after the inlining. */
    rules_inline(rules);
    TRY(rules->terms.budget.status);
    TRY(compile_parts(parts, true));
    rules_finish(rules);
    TRY(rules->terms.budget.status);
    /* In a choice, a part that nothing matches would vanish in silence. */
    for (size_t i = parts->all.n; i-- > 0;) {
        const struct part *part = &parts->all.at[i];
        if (rules->bodies.at[part->rule] != NOTHING) continue;
        error_set("%s", is_schema(part->kind) ? "no JSON value satisfies the schema"
                                              : "no text matches it");
        return blame(parts, i, BOUGH_EGRAMMAR);
    }
    return BOUGH_OK;
}

bough_status parts_compile(struct rules *rules, const bough_vocab *vocab, const char *text,
                           size_t n_bytes, const bough_grammar_options *options)
{
    struct parts parts = {.rules = rules, .vocab = vocab, .options = options};
    bough_status status = compile_all(&parts, text, n_bytes);
    struct budget *budget = &rules->terms.budget;
    for (size_t i = 0; i < parts.all.n; i++) {
        RELEASE(budget, parts.all.at[i].text);
        RELEASE(budget, parts.all.at[i].label);
    }
    RELEASE(budget, parts.all);
    return status;
}
