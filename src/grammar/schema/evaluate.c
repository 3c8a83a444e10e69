/* From a schema to its set of values in one domain, through the keywords that all domains share. */
#include "base/util.h"
#include "grammar/schema/number.h"
#include "grammar/schema/shape.h"

#include <string.h>

/* A node's entry in `sets` is 0, this, or the set + 1. */
#define BEING_EVALUATED UINT32_MAX

/* ---- Sets of any domain ------------------------------------------------------------------ */

static uint32_t set_of_all(enum domain domain)
{
    return domain == WORDS ? ALL_WORDS : domain >= ARRAYS ? 0 : ANY_TEXT;
}

static uint32_t set_of_none(const struct compiler *c, enum domain domain)
{
    return domain >= ARRAYS ? c->no_shape : NOTHING;
}

uint32_t set_of_lenience(const struct compiler *c, struct scope scope)
{
    return scope.negated ? set_of_none(c, scope.domain) : set_of_all(scope.domain);
}

static uint32_t set_and(struct compiler *c, enum domain domain, uint32_t a, uint32_t b)
{
    return domain == WORDS    ? a & b
           : domain >= ARRAYS ? shape_and(c, a, b)
                              : term_and(c->terms, a, b);
}

static uint32_t scalar_or(struct compiler *c, enum domain domain, uint32_t a, uint32_t b)
{
    return domain == WORDS ? a | b : term_alt(c->terms, a, b);
}

/* Takes the sets on the stack from `base` on off it. */
static uint32_t set_any(struct compiler *c, enum domain domain, size_t base, origin where)
{
    if (domain >= ARRAYS) return shape_any(c, base, where);
    uint32_t set = NOTHING;
    while (c->stack.n > base) set = scalar_or(c, domain, c->stack.at[--c->stack.n], set);
    return set;
}

static uint32_t set_not(struct compiler *c, enum domain domain, uint32_t set, origin where)
{
    if (domain == WORDS) return set ^ ALL_WORDS;
    return domain >= ARRAYS ? shape_not(c, set, where) : term_not(c->terms, set);
}

/* ---- Keywords ---------------------------------------------------------------------------- */

static struct scope opposite(struct scope scope)
{
    scope.negated = !scope.negated;
    return scope;
}

static uint32_t satisfying(struct compiler *c, struct scope scope, json_t *schema, origin where)
{
    return evaluate(c, scope, literal_of(c, schema, where));
}

static uint32_t failing(struct compiler *c, struct scope scope, json_t *schema, origin where)
{
    return set_not(c, scope.domain, satisfying(c, opposite(scope), schema, where), where);
}

static uint32_t constant(struct compiler *c, struct scope scope, json_t *value, origin where)
{
    if (scope.domain == ARRAYS && json_is_array(value)) return array_constant(c, value);
    if (scope.domain == OBJECTS && json_is_object(value)) return object_constant(c, value);
    return scope.domain >= ARRAYS ? c->no_shape : scalar_constant(c, scope, value, where);
}

static uint32_t one_type(struct compiler *c, struct scope scope, const json_t *name, origin where)
{
    static const struct {
        const char *name;
        enum domain domain;
        uint32_t set;
    } TYPES[] = {
        {"string", STRINGS, ANY_TEXT}, {"object", OBJECTS, 0},
        {"array", ARRAYS, 0},          {"number", NUMBERS, ANY_TEXT},
        {"integer", NUMBERS, NOTHING}, {"boolean", WORDS, WORD_TRUE | WORD_FALSE},
        {"null", WORDS, WORD_NULL},
    };
    for (size_t i = 0; json_is_string(name) && i < COUNT_OF(TYPES); i++) {
        if (strcmp(json_string_value(name), TYPES[i].name) != 0) continue;
        if (TYPES[i].domain != scope.domain) return set_of_none(c, scope.domain);
        if (scope.domain != NUMBERS || TYPES[i].set == ANY_TEXT) return TYPES[i].set;
        /* Draft 4 alone does not take 1.0 for an integer. */
        if (!scope.negated || c->draft == DRAFT_4) return c->integer;
        return term_alt(c->terms, number_integer(c->terms, true), number_scientific(c->terms));
    }
    refuse(c, BOUGH_EGRAMMAR, where,
           "%s%.80s%s is none of null, boolean, integer, number, string, array and object",
           json_is_string(name) ? "\"" : "", json_is_string(name) ? json_string_value(name) : "it",
           json_is_string(name) ? "\"" : "");
    return set_of_none(c, scope.domain);
}

/* The union of what each entry of a keyword's list gives. */
static uint32_t any_entry(struct compiler *c, struct scope scope, struct use use, origin where)
{
    size_t base = c->stack.n;
    for (size_t i = 0; i < json_array_size(use.value) && budget_spend(c->budget, 2); i++) {
        json_t *entry = json_array_get(use.value, i);
        push(c, use.keyword == KW_TYPE   ? one_type(c, scope, entry, where)
                : use.keyword == KW_ENUM ? constant(c, scope, entry, where)
                                         : satisfying(c, scope, entry, where));
    }
    return set_any(c, scope.domain, base, where);
}

static uint32_t all_of(struct compiler *c, struct scope scope, const json_t *list, origin where)
{
    uint32_t set = set_of_all(scope.domain);
    for (size_t i = 0; i < json_array_size(list) && set != set_of_none(c, scope.domain); i++)
        set = set_and(c, scope.domain, set, satisfying(c, scope, json_array_get(list, i), where));
    return set;
}

/* The values that satisfy one of `n` schemas from `first` on. Adds those that satisfy two of them
 * to `twice`. Halving keeps a long list of constants from being compared pair by pair. */
static uint32_t find_overlaps(struct compiler *c, struct scope scope, const json_t *list,
                              size_t first, size_t n, uint32_t *twice)
{
    if (n == 0 || failed(c)) return NOTHING;
    if (n == 1)
        return satisfying(c, scope, json_array_get(list, first), origin_of(scope.node, KW_ONE_OF));
    uint32_t left = find_overlaps(c, scope, list, first, n / 2, twice);
    uint32_t right = find_overlaps(c, scope, list, first + n / 2, n - n / 2, twice);
    *twice = scalar_or(c, scope.domain, set_and(c, scope.domain, left, right), *twice);
    return scalar_or(c, scope.domain, left, right);
}

/* Those that satisfy any, less those that satisfy two. Mostly none do, and no negation is made. */
static uint32_t one_of_scalars(struct compiler *c, struct scope scope, struct use use, origin where)
{
    uint32_t twice = NOTHING;
    find_overlaps(c, opposite(scope), use.value, 0, json_array_size(use.value), &twice);
    uint32_t any = any_entry(c, scope, use, where);
    return set_and(c, scope.domain, any, set_not(c, scope.domain, twice, where));
}

static uint32_t one_of_shapes(struct compiler *c, struct scope scope, const json_t *list,
                              origin where)
{
    size_t base = c->stack.n, n = json_array_size(list);
    for (size_t i = 0; i < n; i++) push(c, failing(c, scope, json_array_get(list, i), where));
    for (size_t i = 0; i < n && !failed(c); i++) {
        uint32_t chosen = satisfying(c, scope, json_array_get(list, i), where);
        if (chosen == c->no_shape || !budget_spend(c->budget, n)) continue;
        size_t others = c->stack.n;
        for (size_t j = 0; j < n; j++)
            if (j != i) push_atoms(c, c->stack.at[base + j]);
        push(c, shape_and(c, chosen, shape_from_stack(c, others)));
    }
    uint32_t shape = failed(c) ? c->no_shape : shape_any(c, base + n, where);
    c->stack.n = base;
    return shape;
}

static uint32_t if_then_else(struct compiler *c, struct scope scope, json_t *condition,
                             origin where)
{
    size_t base = c->stack.n;
    for (int side = 0; side < 2; side++) {
        enum keyword keyword = side == 0 ? KW_THEN : KW_ELSE;
        json_t *outcome = keyword_value(c, scope.node, keyword);
        uint32_t set = (side == 0 ? satisfying : failing)(c, scope, condition, where);
        if (outcome && set != set_of_none(c, scope.domain))
            set = set_and(c, scope.domain, set,
                          satisfying(c, scope, outcome, origin_of(scope.node, keyword)));
        if (!outcome && side == 1 && scope.domain < ARRAYS && !failed(c) &&
            c->stack.at[base] == satisfying(c, scope, condition, where))
            set = set_of_all(scope.domain); /* `then` asks nothing more of these values */
        push(c, set);
    }
    return set_any(c, scope.domain, base, where);
}

static uint32_t follow(struct compiler *c, struct scope scope, struct use use, origin where)
{
    const char *keyword = keyword_text(use.keyword);
    if (!expect(c, json_is_string(use.value), where, "a string") || failed(c))
        return set_of_none(c, scope.domain);
    bough_status status = c->refs ? BOUGH_OK : refs_create(c->root, c->draft, &c->refs);
    json_t *target = NULL;
    if (status == BOUGH_OK)
        status = refs_follow(c->refs, c->nodes.at[scope.node].json, keyword, &target);
    if (status == BOUGH_OK) return satisfying(c, scope, target, where);
    refuse(c, status, where, "%s", bough_last_error());
    return set_of_lenience(c, scope);
}

static uint32_t apply(struct compiler *c, struct scope scope, struct use use)
{
    origin where = origin_of(scope.node, use.keyword);
    bool is_list = json_is_array(use.value);
    if (use.keyword == KW_ALL_OF || use.keyword == KW_ANY_OF || use.keyword == KW_ONE_OF ||
        use.keyword == KW_ENUM)
        expect(c, is_list, where, "an array");
    switch (use.keyword) {
    case KW_TYPE:
        return is_list ? any_entry(c, scope, use, where) : one_type(c, scope, use.value, where);
    case KW_CONST: return constant(c, scope, use.value, where);
    case KW_ENUM:
    case KW_ANY_OF: return any_entry(c, scope, use, where);
    case KW_ALL_OF: return all_of(c, scope, use.value, where);
    case KW_ONE_OF:
        return scope.domain >= ARRAYS ? one_of_shapes(c, scope, use.value, where)
                                      : one_of_scalars(c, scope, use, where);
    case KW_NOT: return failing(c, scope, use.value, where);
    case KW_IF: return if_then_else(c, scope, use.value, where);
    case KW_REF:
    case KW_DYNAMIC_REF:
    case KW_RECURSIVE_REF: return follow(c, scope, use, where);
    default: break;
    }
    switch (scope.domain) {
    case NUMBERS: return number_keyword(c, scope, use);
    case STRINGS: return string_keyword(c, scope, use);
    case ARRAYS: return array_keyword(c, scope, use);
    case OBJECTS: return object_keyword(c, scope, use);
    default: return ALL_WORDS;
    }
}

static uint32_t apply_all(struct compiler *c, struct scope scope)
{
    read_keywords(c, scope.node);
    const struct node node = c->nodes.at[scope.node];
    uint32_t set = set_of_all(scope.domain);
    for (size_t i = 0; i < node.n_uses && set != set_of_none(c, scope.domain) && !failed(c); i++) {
        struct use use = c->uses.at[node.uses + i];
        origin where = origin_of(scope.node, use.keyword);
        c->applying = where;
        if ((use.keyword == KW_UNEVALUATED_ITEMS && scope.domain == ARRAYS) ||
            (use.keyword == KW_UNEVALUATED_PROPERTIES && scope.domain == OBJECTS))
            set = shape_of(c, (struct atom){ATOM_UNEVALUATED, set, literal_of(c, use.value, where),
                                            .where = where});
        else
            set = set_and(c, scope.domain, set, apply(c, scope, use));
    }
    return set;
}

static uint32_t evaluate_formula(struct compiler *c, struct scope scope, formula all)
{
    uint32_t set = set_of_all(scope.domain), none = set_of_none(c, scope.domain);
    for (size_t i = 0; i < interned_length(&c->formulas, all) && set != none; i++)
        set = set_and(c, scope.domain, set, evaluate(c, scope, interned(&c->formulas, all)[i]));
    return set;
}

uint32_t evaluate(struct compiler *c, struct scope scope, literal schema)
{
    if (schema == NEVER || !budget_spend(c->budget, 4)) return set_of_none(c, scope.domain);
    if (schema == ALWAYS) return set_of_all(scope.domain);
    if (schema & 1)
        return set_not(c, scope.domain, evaluate(c, opposite(scope), schema ^ 1), c->applying);

    scope.node = schema / 2;
    struct node *node = &c->nodes.at[scope.node];
    if (!node->json) return evaluate_formula(c, scope, node->all);
    if (node->is_constant) return constant(c, scope, node->json, c->applying);
    uint32_t known = node->sets[scope.domain][scope.negated];
    if (known == BEING_EVALUATED)
        refuse(c, BOUGH_EGRAMMAR, c->applying, "it leads back to itself, for the same value");
    else if (known != 0)
        return known - 1;
    else if (c->depth == BOUGH_MAX_GRAMMAR_NESTING)
        refuse(c, BOUGH_ELIMIT, c->applying, "schemas for one value are nested more than %d deep",
               BOUGH_MAX_GRAMMAR_NESTING);
    if (failed(c)) return set_of_none(c, scope.domain);

    node->sets[scope.domain][scope.negated] = BEING_EVALUATED;
    origin outer = c->applying;
    c->depth++;
    uint32_t set = apply_all(c, scope);
    c->depth--;
    c->applying = outer;
    c->nodes.at[scope.node].sets[scope.domain][scope.negated] = set + 1;
    return set;
}

/* ---- Values ------------------------------------------------------------------------------ */

uint32_t value_id(struct compiler *c, formula all)
{
    word_array *known = &c->formula_values;
    if (all >= known->n && !APPEND(c->budget, *known, NULL, all + 1 - known->n)) return 0;
    if (known->at[all]) return known->at[all];

    struct value value;
    for (enum domain domain = 0; domain < N_DOMAINS; domain++)
        value.sets[domain] = evaluate_formula(c, (struct scope){.domain = domain}, all);
    term *numbers = &value.sets[NUMBERS];
    /* Only zeros can follow "10." under a maximum of 10, and only an exponent can end "1.5" under a
     * maximum of 1. A model that meant neither would add digits for ever. */
    if (*numbers != ANY_TEXT && *numbers != c->integer && *numbers != NOTHING)
        *numbers = term_and(c->terms, *numbers, number_short(c->terms));
    known->at[all] = intern(c->budget, &c->values, value.sets, N_DOMAINS);
    return known->at[all];
}

struct value value_of(const struct compiler *c, uint32_t id)
{
    struct value value = {{[ARRAYS] = c->no_shape, [OBJECTS] = c->no_shape}};
    if (id) memcpy(value.sets, interned(&c->values, id), sizeof value.sets);
    return value;
}
