/* From tokenizer.json and the files beside it to a GGUF's tokenizer.* keys. */
#ifndef BOUGH_HUB_TOKENIZER_H
#define BOUGH_HUB_TOKENIZER_H

#include "hub/recipe.h"

/* Sets the vocabulary, padded to `n_vocab`, the special tokens and the chat template. `required`
 * is NULL, or lists up to a NULL the tokens that the model can't do without. */
bough_status bpe_import(struct recipe *recipe, size_t n_vocab, const char *const *required);

/* The same for BERT's tokeniser. `*max_length` is its model_max_length, or SIZE_MAX. */
bough_status wordpiece_import(struct recipe *recipe, size_t n_vocab, size_t *max_length);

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
