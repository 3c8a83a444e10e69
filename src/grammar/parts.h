/* The grammars that a GBNF text embeds, such as %schema("..."). Each has names of its own. */
#ifndef BOUGH_GRAMMAR_PARTS_H
#define BOUGH_GRAMMAR_PARTS_H

#include "grammar/rules.h"
#include "grammar/source.h"

enum { MAX_PART_NESTING = 8 };

enum part_kind { PART_GBNF, PART_REGEX, PART_SCHEMA, PART_CLOSED_SCHEMA };

typedef ARRAY(char) byte_array;

struct part {
    enum part_kind kind;
    byte_array text, label;
    const char *outer_text, *at; /* where it stands, for a part without a label */
    size_t outer;                /* 1 + the index of the part that it stands in, or 0 */
    uint32_t rule;
};

struct parts {
    struct rules *rules;
    const bough_vocab *vocab;
    const bough_grammar_options *options;
    ARRAY(struct part) all;
    size_t current; /* as `outer`, for the text that is being read */
};

/* Takes the part's arrays, and returns a call of its rule, which is written later. */
term parts_add(struct parts *parts, struct part part);

/* Compiles a GBNF text and all that it embeds, and finishes the rules. `text` is valid UTF-8 with
 * no BOM. `vocab` may be NULL, and then no token can be named. */
bough_status parts_compile(struct rules *rules, const bough_vocab *vocab, const char *text,
                           size_t n_bytes, const bough_grammar_options *options);

#endif
