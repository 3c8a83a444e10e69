/* What counting a corpus and choosing from it share. */
#ifndef BOUGH_VOCAB_CORPUS_H
#define BOUGH_VOCAB_CORPUS_H

#include "base/utf8.h"
#include "bough.h"

enum { CORPUS_BUFFER_BYTES = 256 << 10 };

/* The place in the text that is being added. */
struct reader {
    uint64_t offset; /* of the next character, in the text as it was given */
    char unfinished[UTF8_MAX_BYTES];
    size_t n_unfinished;
    bool holds_return; /* a CR waits to see whether an LF follows */
    size_t n_buffered;
};

struct bough_corpus {
    bough_model *model;
    uint64_t *counts; /* [n_vocab] */
    bool *required;   /* [n_vocab]; in every map */
    uint64_t n_unspelt;
    struct reader reader;
    char buffer[CORPUS_BUFFER_BYTES]; /* clean text that is not counted yet */
};

/* Marks the tokens without which some text could not be produced or ended. */
void corpus_require_basics(bough_corpus *corpus);

#endif
