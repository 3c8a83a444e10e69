/* Where sentences end, in text that comes a byte at a time. docs/trackers.md has the rules. */
#ifndef BOUGH_TRACK_SENTENCES_H
#define BOUGH_TRACK_SENTENCES_H

#include "base/utf8.h"
#include "bough.h"

enum { SENTENCE_WORD_BYTES = 9 };

/* All zeros at first. */
struct sentence_state {
    uint32_t n_blank_bytes;       /* since the last character that was none */
    char partial[UTF8_MAX_BYTES]; /* a character that is not whole yet */
    uint8_t n_partial;
    uint8_t ending;     /* what the marks so far make of it: an enum ending */
    bool has_text;      /* the sentence has more than blanks, */
    bool has_words;     /* and a word before the present one */
    uint8_t word_bytes; /* at most SENTENCE_WORD_BYTES, which stands for any more */
    char word[SENTENCE_WORD_BYTES + 1];
};

/* Whether this byte shows that a sentence has ended. `n_after` then gets how many bytes have come
 * since, this one included. */
bool sentences_read(struct sentence_state *sentence, char byte, size_t *n_after);

#endif
