/* What a grammar was compiled from, kept so that another process can compile it again. It never
 * changes, and the grammar's automata share it. */
#ifndef BOUGH_GRAMMAR_ORIGIN_H
#define BOUGH_GRAMMAR_ORIGIN_H

#include "bough.h"

#include <stdatomic.h>

struct origin {
    atomic_size_t n_holders;
    bough_grammar_kind kind;
    const char *text;
    size_t n_bytes;
    bough_grammar_options options; /* its arrays are the origin's own */
    uint32_t digest[4];            /* of all the above: equal for equal origins */
};

/* Copies arguments of bough_grammar_compile() that it has checked. */
bough_status origin_create(bough_grammar_kind kind, const char *text, size_t n_bytes,
                           const bough_grammar_options *options, struct origin **origin);

struct origin *origin_retain(struct origin *origin);

/* Gives up a hold. NULL is ignored. */
void origin_release(struct origin *origin);

#endif
