/* All that the matchers of a grammar have worked out, and share. It only grows; when it has grown
 * large, the grammar gives new matchers a new one, and the old one ends with its last matcher. */
#ifndef BOUGH_GRAMMAR_AUTOMATON_H
#define BOUGH_GRAMMAR_AUTOMATON_H

#include "grammar/masks.h"
#include "grammar/origin.h"

#include <pthread.h>

/* A compiled grammar. It never changes. */
struct program {
    bough_vocab *vocab; /* may be NULL */
    struct origin *origin;
    struct rules rules;
    bool lazy, after_trigger;
    term first_trigger, later_trigger;
    word_array trigger_tokens;
};

struct automaton {
    atomic_size_t n_holders;
    bough_vocab *vocab; /* may be NULL */
    struct origin *origin;
    uint32_t start;
    word_array trigger_tokens;

    pthread_mutex_t lock; /* for the rest */
    struct parser parser;
    struct masks masks;
};

bough_status automaton_create(const struct program *program, struct automaton **automaton);

/* Gives up a hold. NULL is ignored. */
void automaton_release(struct automaton *automaton);

/* Takes the lock and starts a budget of work; gives the lock back and returns the first failure. */
void automaton_enter(struct automaton *automaton);
bough_status automaton_leave(struct automaton *automaton);

/* The state after a token, or DEAD. Between enter and leave, as is the next. */
uint32_t automaton_step(struct automaton *automaton, uint32_t state, bough_token token);

/* The state after a trigger token has fired. */
uint32_t automaton_fire(struct automaton *automaton, bough_token token);

#endif
