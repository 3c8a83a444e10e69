/* Sets of numbers, as terms over two kinds of spelling. A plain one has no exponent, and no sign on
 * a zero. A scientific one is -?[1-9](\.[0-9]+)?[eE][+-]?[0-9]{1,2}. What a term says of other
 * texts is undefined, so intersect it with these in the end. */
#ifndef BOUGH_GRAMMAR_SCHEMA_NUMBER_H
#define BOUGH_GRAMMAR_SCHEMA_NUMBER_H

#include "grammar/term.h"

#include <jansson.h>

/* Every number of JSON's, and every spelling of each kind. */
term number_any(struct terms *terms);
term number_plain(struct terms *terms);
term number_scientific(struct terms *terms);

/* Those of both kinds that cannot be padded without end: a mantissa has no more digits than a
 * double needs, and a fraction no more zeros in a row than lie between those, except at the start
 * of a number below 1 that is not zero. */
term number_short(struct terms *terms);

/* Plain spellings alone. With `padded`, they may have zeros past the point, as in 3.0. */
term number_integer(struct terms *terms, bool padded);

/* The shortest plain spelling, or with `padded` all of both kinds. A real stands for the shortest
 * decimal that reads back as it, here and below. */
term number_equal(struct terms *terms, const json_t *number, bool padded);

/* All spellings of the numbers on one side of a bound, or with `strict`, not on it. */
term number_above(struct terms *terms, const json_t *bound, bool strict);
term number_below(struct terms *terms, const json_t *bound, bool strict);

/* All plain spellings of the multiples of a positive number, and no scientific one. False, with no
 * message, if it has too many significant digits to be enforced. */
bool number_multiple(struct terms *terms, const json_t *divisor, term *multiples);

#endif
