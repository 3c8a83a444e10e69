/* An Earley parser whose sets are the states of an automaton over bytes, made when first reached.
 *
 * An item is a state of the lexer within a rule, and the frame that says who called the rule.
 * Items, frames and states are stored once by content and never change. So a place in a text is one
 * number however deep it is, and places that have the same future mostly get the same one. */
#ifndef BOUGH_GRAMMAR_PARSER_H
#define BOUGH_GRAMMAR_PARSER_H

#include "grammar/lexer.h"
#include "grammar/rules.h"

struct item {
    uint32_t lexeme, rule, frame;
};

struct parse_state {
    bool closed;   /* the rest is filled in */
    bool complete; /* the text may end here */
    bool waiting;  /* for a trigger; see triggers.h */
    bool reads_tokens;
    struct moves moves;
    struct ascii first;          /* at least the ASCII bytes that lead on */
    uint32_t readers, n_readers; /* in `readers`: its items that can read a byte or a token */
    uint32_t reach;              /* for masks: into `reaches`, + 1 */
};

/* An item that goes on when a rule has been matched. */
struct caller {
    uint32_t rule, item;
};

struct parser {
    struct lexer lexer;
    word_array bodies;
    uint32_t start, finished; /* states: before any text, and after an end token */

    /* For a lazy grammar: the lexer's state for a trigger that starts past the text's start. */
    uint32_t later_trigger;
    bool after_trigger;

    struct interner items;
    struct interner frames; /* callers, by rule */
    struct interner cores;  /* a state's id is that of the items that reading brought it to */
    ARRAY(struct parse_state) states;
    word_array readers;

    /* Scratch. A mark is the number of the last closure that took up an item or a rule. */
    word_array core, matches, agenda, predicted, item_marks, rule_marks;
    ARRAY(struct caller) callers;
    uint32_t n_closures;
};

/* Takes a copy of finished rules. Free it after a failure too. */
bough_status parser_init(struct parser *parser, const struct rules *rules);
void parser_free(struct parser *parser);

static inline struct budget *parser_budget(struct parser *parser)
{
    return &parser->lexer.terms.budget;
}

static inline struct item parser_item(const struct parser *parser, uint32_t id)
{
    const uint32_t *words = parser->items.words.at + 3 * (size_t)(id - 1);
    return (struct item){words[0], words[1], words[2]};
}

/* These return DEAD on failure, and the budget says so. */

/* The state with exactly these words as its core. */
uint32_t parser_state(struct parser *parser, const uint32_t *core, size_t n);

/* The state of one item; and that of the items of both states. */
uint32_t parser_state_of(struct parser *parser, struct item item);
uint32_t parser_union(struct parser *parser, uint32_t a, uint32_t b);

uint32_t parser_close(struct parser *parser, uint32_t state);
uint32_t parser_find_step(struct parser *parser, uint32_t state, uint8_t byte);

/* A state with its fields filled in, until the next call; on failure, the dead one. */
static inline const struct parse_state *parser_closed(struct parser *parser, uint32_t state)
{
    if (!parser->states.at[state].closed) state = parser_close(parser, state);
    return &parser->states.at[state];
}

static inline uint32_t parser_step(struct parser *parser, uint32_t state, uint8_t byte)
{
    const struct parse_state *from = parser_closed(parser, state);
    uint32_t column = (uint32_t)byte - from->moves.low;
    if (column >= from->moves.span || (byte < 0x80 && !ascii_has(from->first, byte))) return DEAD;
    uint32_t entry = parser->lexer.rows.at[from->moves.row + column];
    return entry ? entry - 1 : parser_find_step(parser, state, byte);
}

uint32_t parser_read(struct parser *parser, uint32_t state, const char *bytes, size_t n_bytes);

/* Past a token that the grammar names. */
uint32_t parser_read_token(struct parser *parser, uint32_t state, bough_token token);

#endif
