/* What trees and encoders do alike with a llama.cpp context. */
#ifndef BOUGH_ENGINE_SETUP_H
#define BOUGH_ENGINE_SETUP_H

#include "bough.h"

struct llama_batch;

/* Reads an option in which 0 asks for the default. `name` is what an error calls it. */
bough_status setup_count(const char *name, int32_t given, int32_t fallback, int32_t limit,
                         int32_t *count);
bough_status setup_threads(int32_t given, int32_t *n_threads);

/* All but `embd`, with `n_sections` positions a token. Release a batch after a failure too. */
bough_status batch_init(struct llama_batch *batch, size_t n_tokens, size_t n_sections);
void batch_release(struct llama_batch *batch);

/* What llama_decode() and llama_encode() return. Below 0 is a failure of the engine. */
enum { PASS_OK = 0, PASS_NO_ROOM = 1, PASS_ABORTED = 2 };

bough_status pass_status(int result, int32_t n_tokens);

#endif
