/* The one mask that a tree keeps. It is made again only for another place in a grammar, so a sample
 * and its accept, or forks that are still level, ask the matcher once. */
#ifndef BOUGH_TREE_MASK_H
#define BOUGH_TREE_MASK_H

#include "grammar/matcher.h"

struct mask {
    uint32_t *words; /* for whole blocks of logits */
    size_t n_words;
    bough_matcher of; /* with no hold of its own; no grammar if the words stand for nothing */
};

static inline bool has_grammar(const bough_matcher *matcher)
{
    return matcher->automaton != NULL;
}

bough_status mask_init(struct mask *mask, size_t n_vocab);
void mask_free(struct mask *mask);

/* Lends the matcher's mask until the next call, or NULL if it has no grammar. */
bough_status mask_get(struct mask *mask, const bough_matcher *matcher, const uint32_t **words);

/* matcher_release() for a branch's matcher. The next grammar may get the same address, so the mask
 * has to be forgotten too. */
void mask_release_matcher(struct mask *mask, bough_matcher *matcher);

/* How many tokens a mask from mask_get() allows. */
size_t mask_count(const struct mask *mask, const uint32_t *words);

#endif
