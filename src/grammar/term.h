/* Terms: the one form that GBNF, regular expressions and schemas compile to.
 *
 * A term is a regular expression, with intersection and complement, over characters, tokens and
 * calls of rules. Terms never change and equal ones are stored once, so they are compared by id.
 * Every term but NOTHING matches something. A constructor that fails returns NOTHING and leaves
 * the cause in the budget. */
#ifndef BOUGH_GRAMMAR_TERM_H
#define BOUGH_GRAMMAR_TERM_H

#include "grammar/ascii.h"
#include "grammar/intern.h"

typedef uint32_t term;

enum {
    NOTHING,  /* matches no text */
    EMPTY,    /* matches the empty text */
    ANY_CHAR, /* any one code point; surrogates are none */
    ANY_TEXT  /* any number of them */
};

/* The symbols are the code points and then, from SYMBOL_TOKEN on, the tokens. */
enum {
    FIRST_SURROGATE = 0xD800,
    LAST_SURROGATE = 0xDFFF,
    MAX_CODE_POINT = 0x10FFFF,
    SYMBOL_TOKEN = 0x110000
};

static inline bool is_surrogate(uint32_t symbol)
{
    return symbol >= FIRST_SURROGATE && symbol <= LAST_SURROGATE;
}

#define UNBOUNDED UINT32_MAX

struct range {
    uint32_t low, high; /* both included */
};

enum term_kind {
    TERM_LEAF,    /* NOTHING and EMPTY */
    TERM_SET,     /* one symbol: of the ranges in list a, or if that is 0, from b to c */
    TERM_CAT,     /* a, then b */
    TERM_ALT,     /* a or b */
    TERM_REPEAT,  /* a, from b to c times */
    TERM_AND,     /* a and b */
    TERM_NOT,     /* not a */
    TERM_CALL,    /* rule a */
    TERM_QUOTED,  /* a, as the rest of a JSON string; b is its enum escapes, c a begun escape */
    TERM_MULTIPLE /* digits so far leave b, modulo a; c is 2 * decimals to come + past the point */
};

enum {
    TERM_NULLABLE = 1,    /* it matches the empty text */
    TERM_FIRST_WIDE = 2,  /* it may start with a byte past ASCII, */
    TERM_FIRST_TOKEN = 4, /* with a token, */
    TERM_FIRST_CALL = 8,  /* or with a call */
    TERM_HAS_CALL = 16,
    TERM_HAS_TOKEN = 32,
    TERM_FINITE = 64,      /* it is known to match finitely many texts */
    TERM_OPEN = 128,       /* every text is known to be the start of a match, */
    TERM_OPEN_PLAIN = 256, /* or at least every text that JSON spells without escapes */
    TERM_LIVE = 512,       /* a search found a match, or that there is none */
    TERM_DEAD = 1024,
    TERM_QUEUED = 2048,  /* the running search has seen it */
    TERM_HOPEFUL = 4096, /* a short look did not show that it has no match */
    TERM_DIVIDES = 8192  /* it is a TERM_MULTIPLE, or an intersection with one */
};

struct term_node {
    struct ascii first; /* at least the ASCII characters that it can start with */
    uint32_t a, b, c;
    uint16_t kind, flags;
    uint32_t shortest;          /* a guess at the length of its shortest match, for searches */
    uint32_t visit, visit_rest; /* the last derivation that saw it, and before which term */
    uint32_t lexeme;            /* its state in the lexer, or 0 */
};

struct term_pair {
    term head, rest;
};

struct term_visit {
    term x;
    uint32_t from; /* the entry of the queue that it is a derivative of */
    bool expanded;
};

struct terms {
    struct budget budget;
    ARRAY(struct term_node) nodes;
    struct interner keys;  /* a term's id is its key's */
    struct interner lists; /* the ranges of sets */

    /* Scratch. Nested calls use the first two as stacks. */
    ARRAY(struct term_pair) todo;
    word_array found;
    ARRAY(struct term_visit) queue;
    ARRAY(uint64_t) heap;
    uint32_t n_visits, depth;
};

/* Free them after a failure too. */
bough_status terms_init(struct terms *terms, uint64_t max_work, size_t max_memory);
bough_status terms_copy(struct terms *copy, const struct terms *terms);
void terms_free(struct terms *terms);

static inline bool term_has(const struct terms *terms, term x, unsigned flags)
{
    return terms->nodes.at[x].flags & flags;
}

/* One code point from the ranges, or with `negated` from outside them. They may overlap and come in
 * any order, and are sorted in place. */
term term_set(struct terms *terms, struct range *ranges, size_t n, bool negated);

/* One symbol from `low` to `high`, which are both code points or both tokens. */
term term_range(struct terms *terms, uint32_t low, uint32_t high);
term term_char(struct terms *terms, uint32_t code_point);

/* Exactly this valid UTF-8, then `rest`. */
term term_text(struct terms *terms, const char *text, size_t n_bytes, term rest);

/* These take constant time. A long sequence is best built from its end: cat(a, cat(b, c)). */
term term_cat(struct terms *terms, term a, term b);
term term_alt(struct terms *terms, term a, term b);
term term_repeat(struct terms *terms, term x, uint32_t min, uint32_t max);
term term_call(struct terms *terms, uint32_t rule);

/* For terms of code points alone. They search for a match, to return NOTHING if there is none. */
term term_and(struct terms *terms, term a, term b);
term term_not(struct terms *terms, term x);

enum escapes {
    ESCAPES_NEEDED, /* only where JSON needs one, and the short one if there is one */
    ESCAPES_ANY
};

/* A text of `x` as JSON spells it after a string's opening quote, with the closing one. */
term term_quoted(struct terms *terms, term x, enum escapes escapes);

/* Of the decimals -?[0-9]+(\.[0-9]+)?, those that are a multiple of modulus / 10^n_decimals.
 * It matches some texts of other forms too. */
term term_multiple(struct terms *terms, uint32_t modulus, uint32_t n_decimals);

/* Whether a term of code points matches the whole of this valid UTF-8. */
bool term_matches(struct terms *terms, term x, const char *text, size_t n_bytes);

#endif
