/* Tiny models with random weights, one for each kind of memory and layer.
 * The same kind always has the same weights. */
#ifndef BOUGH_TESTS_TINY_MODEL_H
#define BOUGH_TESTS_TINY_MODEL_H

#include "bough.h"

enum { TINY_VOCAB = 128, TINY_CONTEXT = 512, TINY_WINDOW = 8, TINY_WIDTH = 64 };

enum tiny_kind {
    TINY_PLAIN,          /* llama */
    TINY_EXPERTS,        /* llama, with 2 of 4 experts for each token */
    TINY_SLIDING,        /* gemma2: a window in every other layer, and softcaps */
    TINY_RECURRENT,      /* mamba */
    TINY_HYBRID,         /* jamba */
    TINY_HYBRID_SLIDING, /* lfm2: a convolution, and attention with a window */
    N_TINY_KINDS,
    /* Odd ones, which a loop over the kinds leaves out. */
    TINY_BERT, /* with two token types and a head; it names neither a pooling nor its attention */
    TINY_T5_ENCODER,
    TINY_MROPE,        /* qwen2vl: four positions to a row */
    TINY_NARROW_HEADS, /* llama with heads of 16, too narrow for a quantised cache */
    TINY_NOT_CAUSAL,
    TINY_GEMMA_EMBEDDING, /* these two keep no cells, and as converted do not say so */
    TINY_LLAMA_EMBED,
    TINY_LONG_ROPE /* phi3: other rope factors in a cache of over half its context */
};

/* It has no tokeniser. Fails the test if it can't. Free it with bough_model_free(). */
bough_model *tiny_model(enum tiny_kind kind);

/* The same with a SentencePiece vocabulary: printable ASCII, a few merges, the bytes of 木 and 本,
 * the end token </s>, the control token <|mark|> and the user-defined <tool>.
 * TINY_BERT has WordPiece instead, with [CLS], [SEP] and a few words. */
bough_model *tiny_model_with_text(enum tiny_kind kind);

/* The TINY_WIDTH values of a token in every kind's table of embeddings. */
void tiny_embedding(bough_token token, float *row);

const char *tiny_kind_name(enum tiny_kind kind);

#endif
