#include "prompt.h"

#include <stdio.h>
#include <stdlib.h>

enum { MAX_BYTES_A_TOKEN = 128, ALWAYS_TOKENISED_BYTES = 1 << 20 };

bool prompt_may_fit(struct field field, size_t n_bytes)
{
    size_t context = scheduler_context(field.call->server->models.scheduler);
    if (n_bytes <= ALWAYS_TOKENISED_BYTES || n_bytes / MAX_BYTES_A_TOKEN <= context) return true;
    char message[128];
    snprintf(message, sizeof message, "has %zu bytes of text, and the context has %zu tokens",
             n_bytes, context);
    struct field_name name = field_name(&field);
    return call_check(field.call, name.text, BOUGH_ECONTEXT, message);
}

bool prompt_tokens_from_text(struct field field, unsigned flags, struct prompt_tokens *tokens)
{
    const char *text;
    size_t n_bytes;
    if (!field_bytes(field, &text, &n_bytes) || !prompt_may_fit(field, n_bytes)) return false;
    bough_status status = bough_tokenize(field.call->server->models.model, text, n_bytes, flags,
                                         &tokens->tokenised, &tokens->segment.n);
    tokens->segment.tokens = tokens->tokenised;
    return field_check(field, status);
}

bool prompt_tokens_from_ids(struct field field, struct prompt_tokens *tokens)
{
    bough_model_info info;
    bough_model_get_info(field.call->server->models.model, &info, sizeof info);
    if (!field_tokens(field, info.n_vocab, &tokens->listed, &tokens->segment.n)) return false;
    tokens->segment.tokens = tokens->listed;
    return true;
}

void prompt_tokens_release(struct prompt_tokens *tokens)
{
    bough_free(tokens->tokenised);
    free(tokens->listed);
}
