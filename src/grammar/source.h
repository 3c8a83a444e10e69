/* Reading a grammar's text: what GBNF and regular expressions have in common. */
#ifndef BOUGH_GRAMMAR_SOURCE_H
#define BOUGH_GRAMMAR_SOURCE_H

#include "grammar/term.h"

/* The text is valid UTF-8, and need not end in a zero. */
struct source {
    const char *text, *at, *end;
    struct terms *terms;
    bough_status fault; /* the first in the text; running out of budget is none */
    word_array pending; /* the items of the sequences that are being read, innermost last */
};

enum { SOURCE_END = -1 };

struct position {
    size_t line, column; /* from 1; the column is in characters */
};

/* Takes time in proportion to the text before `at`. */
struct position source_position(const struct source *source, const char *at);

/* Records a fault at `at`, unless anything has failed already. BOUGH_ELIMIT goes to the budget.
 * Returns false. */
PRINTF_LIKE(4)
bool source_fail(struct source *source, const char *at, bough_status status, const char *format,
                 ...);

/* The budget's comes first: if it ran out after a fault, its message is the last one. */
static inline bough_status source_status(const struct source *source)
{
    bough_status status = source->terms->budget.status;
    return status != BOUGH_OK ? status : source->fault;
}

static inline bool source_ok(const struct source *source)
{
    return source_status(source) == BOUGH_OK;
}

/* The byte that is `ahead` of the next one, or SOURCE_END. */
static inline int source_peek(const struct source *source, size_t ahead)
{
    return ahead < (size_t)(source->end - source->at) ? (uint8_t)source->at[ahead] : SOURCE_END;
}

/* These do not depend on the locale, as <ctype.h> does. */
static inline bool is_digit(int c)
{
    return c >= '0' && c <= '9';
}

static inline bool is_letter(int c)
{
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

/* Moves past `word` if it comes next. */
bool source_take(struct source *source, const char *word);

/* Moves past the next character, which must exist. */
uint32_t source_char(struct source *source);

/* Moves past as many digits as there are, up to `max_digits`, and says how many. The value stops
 * at UINT32_MAX. */
size_t source_number(struct source *source, uint32_t base, size_t max_digits, uint32_t *value);

/* The `n_digits` hexadecimal digits of the escape that starts at `escape`. Two \u that are a
 * surrogate pair make one code point. */
uint32_t source_hex(struct source *source, const char *escape, size_t n_digits);

/* Moves past `*`, `+` or `?` if one comes next, and gives its counts. */
bool source_repeat_sign(struct source *source, struct range *counts);

/* Moves past `{n}`, `{n,}`, `{n,m}` or `{,m}` if one comes next. `skip` moves past what may stand
 * between their parts, and may be NULL. */
bool source_repeat_counts(struct source *source, void (*skip)(struct source *),
                          struct range *counts);

/* Whether a group at `at` may lie inside `depth` others. */
bool source_may_nest(struct source *source, const char *at, int depth);

void source_push(struct source *source, uint32_t item);

/* Takes the pending terms from `first` on, and returns their sequence. */
term source_pop_sequence(struct source *source, size_t first);

/* The id of a name in `names`; 0 on failure. */
uint32_t source_intern(struct source *source, struct interner *names, const char *name,
                       size_t n_bytes);

/* How many bytes of a name or the like to show in a message, with "%.*s". */
int source_shown(const char *text, size_t n_bytes);

#endif
