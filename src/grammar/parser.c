/* A call never matches the empty text (see rules_finish()). So a rule that is predicted in one
 * closure is not completed in it, and a closure is two passes: completions, then predictions. */
#include "grammar/parser.h"

#include "base/util.h"
#include "grammar/derive.h"
#include "grammar/triggers.h"

#include <stdlib.h>
#include <string.h>

/* The rule of the grammar's start, which has no caller. */
#define TOP_RULE UINT32_MAX

/* In a frame, an item's reference to that same frame, which is how left recursion is stored. */
#define OWN_FRAME UINT32_MAX

static uint32_t item_id(struct parser *parser, struct item item)
{
    if (item.lexeme == DEAD) return 0;
    return intern(parser_budget(parser), &parser->items,
                  (uint32_t[]){item.lexeme, item.rule, item.frame}, 3);
}

uint32_t parser_state(struct parser *parser, const uint32_t *core, size_t n)
{
    if (!GROW(parser_budget(parser), parser->states, 1)) return DEAD;
    uint32_t state = intern(parser_budget(parser), &parser->cores, core, n);
    if (state == parser->states.n) parser->states.at[parser->states.n++] = (struct parse_state){0};
    return state;
}

static uint32_t state_of_core(struct parser *parser)
{
    if (!budget_spend(parser_budget(parser), 8 * parser->core.n)) return DEAD;
    return parser_state(parser, parser->core.at,
                        words_sort_unique(parser->core.at, parser->core.n));
}

uint32_t parser_state_of(struct parser *parser, struct item item)
{
    uint32_t id = item_id(parser, item);
    return id ? parser_state(parser, &id, 1) : DEAD;
}

uint32_t parser_union(struct parser *parser, uint32_t a, uint32_t b)
{
    if (a == DEAD || b == DEAD) return a == DEAD ? b : a;
    const struct interner *cores = &parser->cores;
    parser->core.n = 0;
    APPEND(parser_budget(parser), parser->core, interned(cores, a), interned_length(cores, a));
    APPEND(parser_budget(parser), parser->core, interned(cores, b), interned_length(cores, b));
    return state_of_core(parser);
}

bough_status parser_init(struct parser *parser, const struct rules *rules)
{
    *parser = (struct parser){0};
    TRY(lexer_init(&parser->lexer, &rules->terms));
    struct budget *budget = parser_budget(parser);
    if (APPEND(budget, parser->bodies, rules->bodies.at, rules->bodies.n) &&
        APPEND(budget, parser->rule_marks, NULL, rules->bodies.n) &&
        PUSH(budget, parser->states, (struct parse_state){.closed = true})) {
        struct item top = {lexer_state(&parser->lexer, rules->start), TOP_RULE, 0};
        parser->start = parser_state_of(parser, top);
        top.lexeme = lexer_state(&parser->lexer, EMPTY);
        parser->finished = parser_state_of(parser, top);
    }
    return budget->status;
}

void parser_free(struct parser *parser)
{
    lexer_free(&parser->lexer);
    interner_free(&parser->items);
    interner_free(&parser->frames);
    interner_free(&parser->cores);
    void *arrays[] = {parser->bodies.at,     parser->states.at,     parser->readers.at,
                      parser->core.at,       parser->agenda.at,     parser->predicted.at,
                      parser->item_marks.at, parser->rule_marks.at, parser->callers.at,
                      parser->matches.at};
    for (size_t i = 0; i < COUNT_OF(arrays); i++) bough_free(arrays[i]);
}

/* ---- Closure ----------------------------------------------------------------------------- */

static void add_to_agenda(struct parser *parser, uint32_t item)
{
    struct budget *budget = parser_budget(parser);
    word_array *marks = &parser->item_marks;
    if (item >= marks->n && !APPEND(budget, *marks, NULL, item + 1 - marks->n)) return;
    if (item == 0 || marks->at[item] == parser->n_closures) return;
    marks->at[item] = parser->n_closures;
    (void)PUSH(budget, parser->agenda, item);
}

static void add_caller(struct parser *parser, uint32_t rule, uint32_t item)
{
    struct budget *budget = parser_budget(parser);
    (void)PUSH(budget, parser->callers, (struct caller){rule, item});
    if (parser->rule_marks.at[rule] == parser->n_closures) return;
    parser->rule_marks.at[rule] = parser->n_closures;
    (void)PUSH(budget, parser->predicted, rule);
}

/* Where the callers of an item's rule start among the words of its frame. */
static size_t first_caller(const struct parser *parser, struct item item)
{
    const uint32_t *words = interned(&parser->frames, item.frame);
    size_t low = 0;
    for (size_t high = interned_length(&parser->frames, item.frame) / 2; low < high;) {
        size_t middle = (low + high) / 2;
        if (words[2 * middle] < item.rule)
            low = middle + 1;
        else
            high = middle;
    }
    return 2 * low;
}

/* The next item that goes on when the rule of `item` is matched; 0 after the last. */
static uint32_t next_caller(struct parser *parser, struct item item, size_t *at)
{
    const uint32_t *words = interned(&parser->frames, item.frame) + *at;
    if (*at == interned_length(&parser->frames, item.frame) || words[0] != item.rule ||
        !budget_spend(parser_budget(parser), 2))
        return 0;
    *at += 2;
    struct item caller = parser_item(parser, words[1]);
    if (caller.frame != OWN_FRAME) return words[1];
    caller.frame = item.frame;
    return item_id(parser, caller);
}

/* A call that ends its rule returns straight to that rule's callers. So right recursion takes no
 * stack, and comes back to the same state. */
static void call(struct parser *parser, struct item item, uint32_t rule, term rest)
{
    if (rest == EMPTY && item.rule != TOP_RULE && item.frame != OWN_FRAME) {
        size_t at = first_caller(parser, item);
        for (uint32_t caller; (caller = next_caller(parser, item, &at));)
            add_caller(parser, rule, caller);
        return;
    }
    item.lexeme = lexer_state(&parser->lexer, rest);
    add_caller(parser, rule, item_id(parser, item));
}

/* Makes an item's calls. Returns whether its rule can end there. */
static bool make_calls(struct parser *parser, struct item item)
{
    term leaving = parser->lexer.states.at[item.lexeme].leaving;
    bool can_end = term_has(&parser->lexer.terms, leaving, TERM_NULLABLE);
    while (leaving != NOTHING) {
        const struct term_node *nodes = parser->lexer.terms.nodes.at, *member = &nodes[leaving];
        leaving = member->kind == TERM_ALT ? member->b : NOTHING;
        if (member->kind == TERM_ALT) member = &nodes[member->a];
        if (member->kind == TERM_CALL)
            call(parser, item, member->a, EMPTY);
        else if (member->kind == TERM_CAT)
            call(parser, item, nodes[member->a].a, member->b);
    }
    return can_end;
}

static bool can_read(const struct parser *parser, uint32_t lexeme)
{
    const struct lexeme *state = &parser->lexer.states.at[lexeme];
    return state->moves.span > 0 || term_has(&parser->lexer.terms, state->x, TERM_FIRST_TOKEN);
}

/* Follows the core's items through the ends of rules. Returns whether the text can end. */
static bool complete_all(struct parser *parser, uint32_t state)
{
    bool complete = false;
    for (size_t i = 0; i < interned_length(&parser->cores, state); i++)
        add_to_agenda(parser, interned(&parser->cores, state)[i]);
    while (parser->agenda.n > 0 && budget_spend(parser_budget(parser), 8)) {
        uint32_t id = parser->agenda.at[--parser->agenda.n];
        struct item item = parser_item(parser, id);
        if (can_read(parser, item.lexeme)) (void)PUSH(parser_budget(parser), parser->readers, id);
        if (!make_calls(parser, item)) continue;
        if (item.rule == TOP_RULE) {
            complete = true;
            continue;
        }
        size_t at = first_caller(parser, item);
        for (uint32_t caller; (caller = next_caller(parser, item, &at));)
            add_to_agenda(parser, caller);
    }
    return complete;
}

static int compare_callers(const void *a, const void *b)
{
    const struct caller *x = a, *y = b;
    if (x->rule != y->rule) return x->rule > y->rule ? 1 : -1;
    return (x->item > y->item) - (x->item < y->item);
}

static uint32_t frame_of_callers(struct parser *parser)
{
    struct caller *callers = parser->callers.at;
    if (!budget_spend(parser_budget(parser), 16 * parser->callers.n)) return 0;
    if (parser->callers.n > 1) qsort(callers, parser->callers.n, sizeof *callers, compare_callers);
    size_t n = 1;
    for (size_t i = 1; i < parser->callers.n; i++)
        if (compare_callers(&callers[i], &callers[n - 1]) != 0) callers[n++] = callers[i];
    return intern(parser_budget(parser), &parser->frames, &callers->rule, 2 * n);
}

static struct item start_of_rule(struct parser *parser, uint32_t rule, uint32_t frame)
{
    return (struct item){lexer_state(&parser->lexer, parser->bodies.at[rule]), rule, frame};
}

static void predict_all(struct parser *parser)
{
    if (parser->predicted.n == 0) return;
    for (size_t i = 0; i < parser->predicted.n; i++)
        make_calls(parser, start_of_rule(parser, parser->predicted.at[i], OWN_FRAME));
    uint32_t frame = frame_of_callers(parser);
    for (size_t i = 0; i < parser->predicted.n; i++) {
        struct item item = start_of_rule(parser, parser->predicted.at[i], frame);
        uint32_t id = can_read(parser, item.lexeme) ? item_id(parser, item) : 0;
        if (id) (void)PUSH(parser_budget(parser), parser->readers, id);
    }
}

static void begin_closure(struct parser *parser)
{
    if (++parser->n_closures == 0) {
        for (size_t i = 0; i < parser->item_marks.n; i++) parser->item_marks.at[i] = 0;
        for (size_t i = 0; i < parser->rule_marks.n; i++) parser->rule_marks.at[i] = 0;
        parser->n_closures = 1;
    }
    parser->agenda.n = parser->predicted.n = parser->callers.n = 0;
}

static void summarise_readers(struct parser *parser, struct parse_state *state)
{
    uint32_t low = UINT8_MAX, high = 0;
    for (size_t i = state->readers; i < parser->readers.n; i++) {
        uint32_t id = parser_item(parser, parser->readers.at[i]).lexeme;
        const struct lexeme *lexeme = &parser->lexer.states.at[id];
        const struct term_node *node = &parser->lexer.terms.nodes.at[lexeme->x];
        if (lexeme->n_bytes_left == 0) {
            state->first = ascii_or(state->first, node->first);
            if (node->flags & TERM_FIRST_TOKEN) state->reads_tokens = true;
        }
        if (lexeme->moves.span == 0) continue;
        low = MIN(low, lexeme->moves.low);
        high = MAX(high, lexeme->moves.low + lexeme->moves.span - 1U);
    }
    state->n_readers = (uint32_t)parser->readers.n - state->readers;
    state->moves = lexer_add_moves(&parser->lexer, low, high);
}

uint32_t parser_close(struct parser *parser, uint32_t state)
{
    if (parser_budget(parser)->status != BOUGH_OK) return DEAD;
    struct parse_state closed = {.closed = true, .readers = (uint32_t)parser->readers.n};
    if (interned(&parser->cores, state)[0] == WAITING_MARK) {
        closed.complete = closed.waiting = true;
        closed.first = ascii_range(0, UINT8_MAX);
        closed.moves = lexer_add_moves(&parser->lexer, 0, UINT8_MAX);
    } else {
        begin_closure(parser);
        closed.complete = complete_all(parser, state);
        predict_all(parser);
        summarise_readers(parser, &closed);
    }
    if (parser_budget(parser)->status != BOUGH_OK) {
        parser->readers.n = closed.readers;
        return DEAD;
    }
    parser->states.at[state] = closed;
    return state;
}

/* ---- Reading ----------------------------------------------------------------------------- */

/* Moves each reader past a symbol, which is a byte or a token. */
static uint32_t advance(struct parser *parser, uint32_t state, uint32_t symbol)
{
    struct lexer *lexer = &parser->lexer;
    const struct parse_state from = *parser_closed(parser, state);
    parser->core.n = 0;
    budget_spend(parser_budget(parser), 2 * (uint64_t)from.n_readers);
    for (size_t i = 0; i < from.n_readers; i++) {
        struct item item = parser_item(parser, parser->readers.at[from.readers + i]);
        const struct lexeme *lexeme = &lexer->states.at[item.lexeme];
        if (symbol <= UINT8_MAX) {
            item.lexeme = lexer_step(lexer, item.lexeme, (uint8_t)symbol);
        } else {
            struct probe probe = probe_of(symbol);
            term x = lexeme->n_bytes_left ? NOTHING : lexeme->x;
            item.lexeme = lexer_state(lexer, term_derive(&lexer->terms, x, &probe));
        }
        uint32_t id = item_id(parser, item);
        if (id) (void)PUSH(parser_budget(parser), parser->core, id);
    }
    return state_of_core(parser);
}

uint32_t parser_find_step(struct parser *parser, uint32_t state, uint8_t byte)
{
    uint32_t next = parser->states.at[state].waiting ? triggers_step(parser, state, byte)
                                                     : advance(parser, state, byte);
    if (parser_budget(parser)->status != BOUGH_OK) return DEAD;
    struct moves moves = parser->states.at[state].moves;
    parser->lexer.rows.at[moves.row + byte - moves.low] = next + 1;
    return next;
}

uint32_t parser_read(struct parser *parser, uint32_t state, const char *bytes, size_t n_bytes)
{
    size_t at = 0;
    while (at < n_bytes && (state = parser_step(parser, state, (uint8_t)bytes[at])) != DEAD) at++;
    return state;
}

uint32_t parser_read_token(struct parser *parser, uint32_t state, bough_token token)
{
    if (!parser_closed(parser, state)->reads_tokens) return DEAD;
    return advance(parser, state, SYMBOL_TOKEN + (uint32_t)token);
}
