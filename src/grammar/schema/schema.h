/* JSON Schema, as a grammar for the JSON texts that satisfy it. */
#ifndef BOUGH_GRAMMAR_SCHEMA_SCHEMA_H
#define BOUGH_GRAMMAR_SCHEMA_SCHEMA_H

#include "grammar/rules.h"

/* Adds rules, sets `start`, and finishes them. `text` is valid UTF-8 with no BOM. */
bough_status schema_compile(struct rules *rules, const char *text, size_t n_bytes,
                            const bough_grammar_options *options);

/* The same among other rules, which it leaves unfinished. With `closed`, an object whose schemas
 * list properties and say nothing of other keys has no other keys. */
bough_status schema_embed(struct rules *rules, const char *text, size_t n_bytes,
                          const bough_grammar_options *options, bool closed, term *start);

#endif
