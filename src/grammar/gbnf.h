/* GBNF, llama.cpp's notation for grammars. */
#ifndef BOUGH_GRAMMAR_GBNF_H
#define BOUGH_GRAMMAR_GBNF_H

#include "grammar/parts.h"

/* Adds a rule for each of the text's, and sets `*start` to a call of `root`. What the text embeds
 * is only noted in `parts`. `text` is valid UTF-8 with no BOM. */
bough_status gbnf_compile(struct parts *parts, const char *text, size_t n_bytes, term *start);

#endif
