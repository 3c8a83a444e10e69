#include "engine/vocab.h"

#include "base/alloc.h"
#include "base/utf8.h"

#include <llama.h>
#include <stdlib.h>
#include <string.h>

enum {
    ATTR_CONTROL = LLAMA_TOKEN_ATTR_CONTROL | LLAMA_TOKEN_ATTR_UNKNOWN,
    ATTR_SPECIAL = ATTR_CONTROL | LLAMA_TOKEN_ATTR_USER_DEFINED
};

static void set_bit(uint8_t *bits, size_t index)
{
    bits[index / 8] |= 1u << (index % 8);
}

static bool get_bit(const uint8_t *bits, size_t index)
{
    return bits[index / 8] >> (index % 8) & 1;
}

static size_t pair_of(char left, char right)
{
    return (size_t)(uint8_t)left << 8 | (uint8_t)right;
}

/* ---- The token table --------------------------------------------------------------------- */

/* Sets the offsets and flags, and counts the end tokens. */
static bough_status measure_tokens(struct token_table *table, const struct llama_vocab *llama)
{
    for (bough_token token = 0; token < table->n_tokens; token++) {
        uint32_t n_bytes = (uint32_t)-llama_token_to_piece(llama, token, &(char){0}, 0, 0, true);
        if (n_bytes > UINT32_MAX - table->offsets[token])
            return FAIL(BOUGH_ELIMIT, "the model's tokens take more than 4 GiB");
        table->offsets[token + 1] = table->offsets[token] + n_bytes;
        if (llama_vocab_get_attr(llama, token) & ATTR_CONTROL)
            table->flags[token] |= BOUGH_TOKEN_CONTROL;
        if (llama_vocab_is_eog(llama, token)) {
            table->flags[token] |= BOUGH_TOKEN_END;
            table->n_ends++;
        }
    }
    return BOUGH_OK;
}

static bough_status read_table(struct token_table *table, const struct llama_vocab *llama)
{
    /* Nearly every question about a token aborts when there is no tokeniser. */
    bool has_tokeniser = llama_vocab_type(llama) != LLAMA_VOCAB_TYPE_NONE;
    table->n_tokens = llama_vocab_n_tokens(llama);
    table->offsets = mem_alloc((size_t)table->n_tokens + 1, sizeof *table->offsets);
    table->flags = mem_alloc((size_t)table->n_tokens + 1, sizeof *table->flags);
    if (!table->offsets || !table->flags) return FAIL_NO_MEMORY();
    if (has_tokeniser) TRY(measure_tokens(table, llama));

    table->bytes = mem_alloc((size_t)table->offsets[table->n_tokens] + 1, 1);
    table->ends = mem_alloc(table->n_ends + 1, sizeof *table->ends);
    if (!table->bytes || !table->ends) return FAIL_NO_MEMORY();
    size_t n_ends = 0;
    for (bough_token token = 0; has_tokeniser && token < table->n_tokens; token++) {
        uint32_t from = table->offsets[token], to = table->offsets[token + 1];
        llama_token_to_piece(llama, token, table->bytes + from, (int32_t)(to - from), 0, true);
        if (table->flags[token] & BOUGH_TOKEN_END) table->ends[n_ends++] = token;
    }
    return BOUGH_OK;
}

bough_status bough_token_get_bytes(const bough_model *model, bough_token token, const char **bytes,
                                   size_t *n_bytes)
{
    REQUIRE(model);
    REQUIRE(bytes);
    REQUIRE(n_bytes);
    if (token < 0 || token >= model->tokens.n_tokens)
        return FAIL(BOUGH_EINVAL, "token %d is outside the vocabulary of %d", token,
                    model->tokens.n_tokens);
    *bytes = table_bytes(&model->tokens, token, n_bytes);
    return BOUGH_OK;
}

bool bough_token_is_end(const bough_model *model, bough_token token)
{
    return model && token >= 0 && token < model->tokens.n_tokens &&
           (model->tokens.flags[token] & BOUGH_TOKEN_END);
}

bool bough_token_is_control(const bough_model *model, bough_token token)
{
    return model && token >= 0 && token < model->tokens.n_tokens &&
           (model->tokens.flags[token] & BOUGH_TOKEN_CONTROL);
}

/* ---- What tokenising needs --------------------------------------------------------------- */

/* GGUF files call "<tool_call>" and "<think>" user-defined, but also runs of white space and words
 * that were added to the vocabulary. Only the brackets tell them apart. */
bool vocab_is_markup(const bough_model *model, bough_token token)
{
    if (model->tokens.flags[token]) return true;
    if (!(llama_vocab_get_attr(model->vocab->llama, token) & LLAMA_TOKEN_ATTR_USER_DEFINED))
        return false;
    size_t n_bytes;
    const char *bytes = table_bytes(&model->tokens, token, &n_bytes);
    return n_bytes > 2 && ((bytes[0] == '<' && bytes[n_bytes - 1] == '>') ||
                           (bytes[0] == '[' && bytes[n_bytes - 1] == ']'));
}

bool vocab_joins(const struct vocab *vocab, char left, char right)
{
    return get_bit(vocab->joined, pair_of(left, right));
}

bool vocab_has_character(const struct vocab *vocab, const char *character, size_t n_bytes)
{
    return get_bit(vocab->characters, utf8_code_point(character, n_bytes));
}

bool vocab_spells(const struct vocab *vocab, const char *character, size_t n_bytes)
{
    for (size_t i = 0; i < n_bytes; i++)
        if (vocab->byte_tokens[(uint8_t)character[i]] == BOUGH_NO_TOKEN)
            return vocab_has_character(vocab, character, n_bytes);
    return true;
}

static void note_ordinary(struct vocab *vocab, bough_token token, const char *bytes, size_t n_bytes)
{
    /* SentencePiece has both "<0x41>" and, later, "A". The model is used to the second. */
    if (n_bytes == 1) vocab->byte_tokens[(uint8_t)bytes[0]] = token;
    size_t length;
    if (utf8_next(bytes, n_bytes, &length) == UTF8_WHOLE && length == n_bytes)
        set_bit(vocab->characters, utf8_code_point(bytes, n_bytes));
    for (size_t i = 1; i < n_bytes; i++) set_bit(vocab->joined, pair_of(bytes[i - 1], bytes[i]));
}

static int compare_specials(const void *left, const void *right)
{
    const struct special *a = left, *b = right;
    if (a->spelling[0] != b->spelling[0]) return (uint8_t)a->spelling[0] - (uint8_t)b->spelling[0];
    if (a->n_bytes != b->n_bytes) return a->n_bytes > b->n_bytes ? -1 : 1;
    return a->token - b->token;
}

static bough_status index_tokens(const bough_model *model, struct vocab *vocab)
{
    size_t n_specials = 0, capacity = 0;
    vocab->unknown = BOUGH_NO_TOKEN;
    for (size_t byte = 0; byte < 256; byte++) vocab->byte_tokens[byte] = BOUGH_NO_TOKEN;
    for (bough_token token = 0; token < model->tokens.n_tokens; token++) {
        size_t n_bytes;
        const char *bytes = table_bytes(&model->tokens, token, &n_bytes);
        if (n_bytes == 0) continue;
        int attr = (int)llama_vocab_get_attr(vocab->llama, token);
        bool is_markup = vocab_is_markup(model, token);
        if (n_bytes == 5 && memcmp(bytes, "[UNK]", 5) == 0) vocab->unknown = token;
        if (!is_markup) note_ordinary(vocab, token, bytes, n_bytes);
        if ((attr & ATTR_SPECIAL) && utf8_valid_prefix(bytes, n_bytes) == n_bytes) {
            TRY(RESERVE(vocab->specials, capacity, n_specials + 1));
            vocab->specials[n_specials++] = (struct special){
                .spelling = bytes,
                .n_bytes = n_bytes,
                .token = token,
                .is_markup = is_markup,
                .always_parsed = !(attr & ATTR_CONTROL),
                .strips_left = attr & LLAMA_TOKEN_ATTR_LSTRIP,
                .strips_right = attr & LLAMA_TOKEN_ATTR_RSTRIP,
            };
            vocab->specials_from[(uint8_t)bytes[0] + 1]++;
        }
    }
    if (n_specials) qsort(vocab->specials, n_specials, sizeof *vocab->specials, compare_specials);
    for (size_t byte = 0; byte < 256; byte++)
        vocab->specials_from[byte + 1] += vocab->specials_from[byte];
    return BOUGH_OK;
}

bough_status vocab_read(bough_model *model)
{
    const struct llama_vocab *llama = llama_model_get_vocab(model->llama);
    TRY(read_table(&model->tokens, llama));
    enum llama_vocab_type type = llama_vocab_type(llama);
    if (type == LLAMA_VOCAB_TYPE_NONE) return BOUGH_OK;

    model->vocab = mem_alloc(1, sizeof *model->vocab);
    if (!model->vocab) return FAIL_NO_MEMORY();
    model->vocab->llama = llama;
    model->vocab->merges = type == LLAMA_VOCAB_TYPE_BPE || type == LLAMA_VOCAB_TYPE_SPM;
    return index_tokens(model, model->vocab);
}

void vocab_release(bough_model *model)
{
    if (model->vocab) bough_free(model->vocab->specials);
    bough_free(model->vocab);
    bough_free(model->tokens.bytes);
    bough_free(model->tokens.offsets);
    bough_free(model->tokens.flags);
    bough_free(model->tokens.ends);
}
