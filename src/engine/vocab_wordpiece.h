/* Where llama.cpp's WordPiece differs from BERT's. Left alone, "café" with its accent as a
 * character of its own, and most words of Korean, Hindi or vowelled Arabic, would get other
 * tokens. */
#ifndef BOUGH_ENGINE_VOCAB_WORDPIECE_H
#define BOUGH_ENGINE_VOCAB_WORDPIECE_H

#include "engine/vocab_text.h"

/* Drops combining marks and takes Hangul syllables apart. `*plain` is for bough_free(), and is NULL
 * for a text of ASCII, which stays as it is. */
bough_status wordpiece_normalize(const char *text, size_t n_bytes, char **plain, size_t *n_plain);

/* Turns each word of over 100 characters, from token `first` on, into the unknown token. */
void wordpiece_drop_long_words(const bough_model *model, struct token_list *list, size_t first);

#endif
