/* From a request's field to the tokens that the model reads. */
#ifndef SERVER_PROMPT_H
#define SERVER_PROMPT_H

#include "fields.h"

/* Starts zeroed. Release it after a failure too. */
struct prompt_tokens {
    bough_segment segment;
    bough_token *tokenised, *listed; /* one of them is the segment's */
};

/* Read a string, with the flags of bough_tokenize(), or an array of ids. Either may give none. */
bool prompt_tokens_from_text(struct field field, unsigned flags, struct prompt_tokens *tokens);
bool prompt_tokens_from_ids(struct field field, struct prompt_tokens *tokens);

void prompt_tokens_release(struct prompt_tokens *tokens);

/* Refuses a text that is far too long for the context, which would take seconds to tokenise. */
bool prompt_may_fit(struct field field, size_t n_bytes);

#endif
