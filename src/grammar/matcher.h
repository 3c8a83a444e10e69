/* A matcher is two words, so a branch holds one by value and passes it to the public functions. */
#ifndef BOUGH_GRAMMAR_MATCHER_H
#define BOUGH_GRAMMAR_MATCHER_H

#include "bough.h"

struct bough_matcher {
    struct automaton *automaton; /* NULL: no grammar */
    uint32_t state;              /* valid for as long as the automaton is held */
    bool complete, waiting;
};

/* Sets `matcher` to the start of the grammar, with a hold on the automaton. */
bough_status matcher_start(bough_grammar *grammar, bough_matcher *matcher);

/* Takes one more hold, for a copy made by assignment; gives one up, and leaves no grammar. Both do
 * nothing without a grammar. A copy that does not outlive the original needs no hold. */
void matcher_retain(const bough_matcher *matcher);
void matcher_release(bough_matcher *matcher);

/* What the matcher's grammar was compiled from; NULL without a grammar. */
const struct origin *matcher_origin(const bough_matcher *matcher);

/* Whether it is where matcher_start() puts it. It needs a grammar. */
bool matcher_is_at_start(const bough_matcher *matcher);

/* What the grammar was compiled for; may be NULL. */
const bough_vocab *grammar_vocab(const bough_grammar *grammar);

#endif
