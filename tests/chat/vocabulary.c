#include "chat/vocabulary.h"

#include "base/alloc.h"
#include "base/util.h"
#include "engine/model.h"
#include "support/spellings.h"
#include "support/test.h"

#include <gguf.h>
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bough_model *load(struct gguf_context *gguf, struct spellings *list)
{
    gguf_set_val_str(gguf, "general.architecture", "llama");
    spellings_finish(list, gguf);
    char path[] = "vocabulary-XXXXXX";
    close(mkstemp(path));
    assert_true(gguf_write_to_file(gguf, path, false));
    gguf_free(gguf);

    bough_model_options options;
    bough_model_options_init(&options, sizeof options);
    options.vocab_only = true;
    bough_model *model = NULL;
    bough_status status = bough_model_load(path, &options, &model);
    unlink(path);
    assert_ok(status);
    return model;
}

bough_model *sentencepiece_load(struct sentencepiece kind)
{
    struct spellings list = {0};
    spellings_add(&list, LLAMA_TOKEN_TYPE_UNKNOWN, "<unk>");
    spellings_add(&list, LLAMA_TOKEN_TYPE_CONTROL,
                  "<s> </s> <|system|> <|user|> <|assistant|> <|end|>");
    spellings_add(&list, LLAMA_TOKEN_TYPE_CONTROL, "#<|end|>");
    spellings_add(&list, LLAMA_TOKEN_TYPE_USER_DEFINED, "<tool> [CALL] zebra");
    for (int byte = 0; byte < 256 && !kind.lacks_bytes; byte++) {
        char text[8];
        snprintf(text, sizeof text, "<0x%02X>", byte);
        spellings_add(&list, LLAMA_TOKEN_TYPE_BYTE, text);
    }
    spellings_add(&list, LLAMA_TOKEN_TYPE_NORMAL,
                  "▁t he ▁the at ▁c ▁cat ▁▁ aa aaaa <s ▁[ .▁ oo é ▁");

    struct gguf_context *gguf = gguf_init_empty();
    gguf_set_val_str(gguf, "tokenizer.ggml.model", "llama");
    if (kind.name) gguf_set_val_str(gguf, "general.name", kind.name);
    if (kind.name)
        spellings_add(&list, LLAMA_TOKEN_TYPE_CONTROL, "<|endoftext|>"); /* llama.cpp insists */
    if (kind.template) gguf_set_val_str(gguf, "tokenizer.chat_template", kind.template);
    if (kind.tool_use) gguf_set_val_str(gguf, "tokenizer.chat_template.tool_use", kind.tool_use);
    return load(gguf, &list);
}

bough_model *bpe_load(const char *pre_tokeniser)
{
    struct spellings list = {0};
    spellings_add(&list, LLAMA_TOKEN_TYPE_NORMAL,
                  "aa Ġ Ċ"); /* the last two are a space and a line break */
    struct gguf_context *gguf = gguf_init_empty();
    gguf_set_val_str(gguf, "tokenizer.ggml.model", "gpt2");
    gguf_set_val_str(gguf, "tokenizer.ggml.pre", pre_tokeniser);
    gguf_set_arr_str(gguf, "tokenizer.ggml.merges", (const char *[]){"a a"}, 1);
    spellings_add(&list, LLAMA_TOKEN_TYPE_CONTROL, "<end>");
    gguf_set_val_u32(gguf, "tokenizer.ggml.bos_token_id", 3);
    gguf_set_val_u32(gguf, "tokenizer.ggml.eos_token_id", 3);
    return load(gguf, &list);
}

struct tokens tokens_of(const bough_model *model, const char *text, unsigned flags)
{
    struct tokens tokens = {0};
    assert_ok(bough_tokenize(model, text, strlen(text), flags, &tokens.items, &tokens.count));
    return tokens;
}

struct tokens stock_tokens_of(const bough_model *model, const char *text, bool add_bos)
{
    int32_t n_bytes = (int32_t)strlen(text), room = 2 * n_bytes + 2;
    bough_token *items = mem_alloc((size_t)room, sizeof *items);
    int32_t count = llama_tokenize(llama_model_get_vocab(model->llama), text, n_bytes, items, room,
                                   add_bos, true);
    CHECK(count >= 0, "no room for %d tokens", -count);
    return (struct tokens){items, (size_t)count};
}

void assert_same_tokens(struct tokens got, struct tokens expected, const char *text)
{
    for (size_t i = 0; i < MIN(got.count, expected.count); i++)
        CHECK(got.items[i] == expected.items[i], "token %zu is %d, not %d, in \"%.200s\"", i,
              got.items[i], expected.items[i], text);
    CHECK(got.count == expected.count, "%zu tokens, not %zu, in \"%.200s\"", got.count,
          expected.count, text);
    bough_free(got.items);
    bough_free(expected.items);
}

void assert_spelling(const bough_model *model, struct tokens tokens, const char *expected)
{
    char *spelling;
    size_t n_spelled;
    FILE *out = open_memstream(&spelling, &n_spelled);
    for (size_t i = 0; i < tokens.count; i++) {
        const char *bytes;
        size_t n_bytes;
        assert_ok(bough_token_get_bytes(model, tokens.items[i], &bytes, &n_bytes));
        bool is_ordinary =
            llama_vocab_get_attr(llama_model_get_vocab(model->llama), tokens.items[i]) &
            (LLAMA_TOKEN_ATTR_NORMAL | LLAMA_TOKEN_ATTR_BYTE);
        if (n_bytes == 1 && !*bytes)
            fputs("(NUL)", out);
        else
            fprintf(out, is_ordinary ? "%.*s" : "{%.*s}", (int)n_bytes, bytes);
    }
    fclose(out);
    CHECK(strcmp(spelling, expected) == 0, "got \"%.300s\", not \"%.300s\"", spelling, expected);
    free(spelling);
    bough_free(tokens.items);
}

char *random_text(struct rng *rng, const char *const *parts, int n_parts)
{
    int n_kinds = 0;
    while (parts[n_kinds]) n_kinds++;
    char *text;
    size_t n_bytes;
    FILE *out = open_memstream(&text, &n_bytes);
    for (int i = 0; i < n_parts; i++) fputs(parts[rng_int(rng, 0, n_kinds - 1)], out);
    fclose(out);
    return text;
}
