/* A libFuzzer target: whatever a message says, it adds none to the template's own
 * control tokens; and as raw text, it gives the tokens that llama.cpp gives. */
#include "chat/vocabulary.h"
#include "engine/vocab.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static bough_model *model;
    if (!model) model = sentencepiece_load((struct sentencepiece){.template = "phi3"});

    struct tokens tokens;
    const bough_message message = {"user", (const char *)data, size};
    if (bough_tokenize_chat(model, &message, 1, &tokens.items, &tokens.count) != BOUGH_OK) return 0;
    size_t n_markup = 0;
    for (size_t i = 0; i < tokens.count; i++) n_markup += vocab_is_markup(model, tokens.items[i]);
    if (n_markup != 4) abort(); /* <s>, <|user|>, <|end|> and <|assistant|> */
    bough_free(tokens.items);

    char *text = strndup(message.content, size);
    if (!text) return 0;
    assert_same_tokens(tokens_of(model, text, BOUGH_TOKENIZE_CONTROL),
                       stock_tokens_of(model, text, false), text);
    free(text);
    return 0;
}
