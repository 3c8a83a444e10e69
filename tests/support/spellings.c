#include "support/spellings.h"

#include "support/test.h"

#include <string.h>

void spellings_add(struct spellings *list, enum llama_token_type type, const char *words)
{
    while (*words) {
        size_t i = list->count++, length = strcspn(words, " ");
        list->pointers[i] = memcpy(list->texts[i], words, length);
        list->types[i] = (int32_t)type;
        list->scores[i] = -(float)i;
        words += length + (words[length] == ' ');
    }
}

void spellings_finish(struct spellings *list, struct gguf_context *gguf)
{
    for (int c = '!'; c <= '~'; c++)
        spellings_add(list, LLAMA_TOKEN_TYPE_NORMAL, (char[]){(char)c, '\0'});
    gguf_set_arr_str(gguf, "tokenizer.ggml.tokens", list->pointers, list->count);
    gguf_set_arr_data(gguf, "tokenizer.ggml.token_type", GGUF_TYPE_INT32, list->types, list->count);
    gguf_set_arr_data(gguf, "tokenizer.ggml.scores", GGUF_TYPE_FLOAT32, list->scores, list->count);
}

bough_token token_spelt(const bough_model *model, const char *spelling)
{
    const char *bytes;
    size_t n;
    for (bough_token token = 0; bough_token_get_bytes(model, token, &bytes, &n) == BOUGH_OK;
         token++)
        if (n == strlen(spelling) && memcmp(bytes, spelling, n) == 0) return token;
    test_fail(__FILE__, __LINE__, "no token is spelt %s", spelling);
}
