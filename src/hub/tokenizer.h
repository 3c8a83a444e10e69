/* From tokenizer.json and the files beside it to a GGUF's tokenizer.* keys. */
#ifndef BOUGH_HUB_TOKENIZER_H
#define BOUGH_HUB_TOKENIZER_H

#include "hub/recipe.h"

/* Sets the vocabulary, padded to `n_vocab`, the special tokens and the chat template. */
bough_status tokenizer_import(struct recipe *recipe, size_t n_vocab);

/* How text is cut up before merging. llama.cpp can't be given the rules, only the name of a set
 * that it has built in. */
struct splitter {
    const char *name;      /* for tokenizer.ggml.pre; NULL for SentencePiece's way */
    bool add_space_prefix; /* for SentencePiece's way */
};

/* Recognises the normaliser and pre-tokeniser of a tokenizer.json, or refuses them by name. */
bough_status splitter_recognise(const json_t *tokenizer, const char *folder,
                                struct splitter *splitter);

#endif
