#include "engine/vocab_text.h"

#include "base/alloc.h"
#include "base/utf8.h"
#include "engine/runtime.h"
#include "engine/vocab.h"

#include <llama.h>
#include <string.h>

/* One pass over a text. What lies before `done` has become tokens. */
struct scan {
    const bough_model *model;
    const struct marked_text *text;
    struct token_list list;
    size_t done;
    size_t literal; /* the first that does not end before the place being looked at */
    bool continues; /* `done` is in the middle of plain text */
};

bough_status text_check(const bough_model *model, const char *text, size_t n_bytes,
                        const char *name)
{
    if (!model->vocab) return FAIL(BOUGH_EUNSUPPORTED, "the model has no tokeniser");
    if (n_bytes > BOUGH_MAX_TEXT_BYTES)
        return FAIL(BOUGH_ELIMIT, "%s has %zu bytes, and the limit is %zu", name, n_bytes,
                    BOUGH_MAX_TEXT_BYTES);

    for (size_t at = 0, length; at < n_bytes; at += length) {
        if (utf8_next(text + at, n_bytes - at, &length) != UTF8_WHOLE)
            return FAIL(BOUGH_EINVAL, "%s is not UTF-8: byte 0x%02X at offset %zu", name,
                        (uint8_t)text[at], at);
        /* llama.cpp's BPE would drop such a character in silence, and its SentencePiece throw. */
        if (model->vocab->merges && !vocab_spells(model->vocab, text + at, length))
            return FAIL(BOUGH_EUNSUPPORTED,
                        "%s has U+%04X at offset %zu, and the model has no token for it", name,
                        utf8_code_point(text + at, length), at);
    }
    return BOUGH_OK;
}

static bool overlaps_literal(struct scan *scan, size_t from, size_t to)
{
    const struct marked_text *text = scan->text;
    while (scan->literal < text->n_literals && text->literals[scan->literal].to <= from)
        scan->literal++;
    return scan->literal < text->n_literals && text->literals[scan->literal].from < to;
}

/* The longest special token that may be read at `at`, or NULL. Sets `*must_break` if llama.cpp
 * would read one there that has to stay text. */
static const struct special *special_at(struct scan *scan, size_t at, bool *must_break)
{
    const struct vocab *vocab = scan->model->vocab;
    const char *rest = scan->text->bytes + at;
    size_t first = (uint8_t)*rest;
    for (size_t i = vocab->specials_from[first]; i < vocab->specials_from[first + 1]; i++) {
        const struct special *special = &vocab->specials[i];
        if (special->n_bytes > scan->text->n_bytes - at ||
            memcmp(rest, special->spelling, special->n_bytes) != 0)
            continue;
        if (!special->is_markup || !overlaps_literal(scan, at, at + special->n_bytes))
            return special;
        *must_break |= special->always_parsed;
    }
    return NULL;
}

static bough_status take_token(struct scan *scan, bough_token token)
{
    TRY(RESERVE(scan->list.items, scan->list.capacity, scan->list.count + 1));
    scan->list.items[scan->list.count++] = token;
    return BOUGH_OK;
}

static bough_status take_plain(struct scan *scan, size_t end)
{
    TRY(plain_tokenize(scan->model, scan->text->bytes + scan->done, end - scan->done,
                       scan->continues, &scan->list));
    scan->done = end;
    scan->continues = true;
    return BOUGH_OK;
}

static bough_status take_special(struct scan *scan, size_t at, const struct special *special)
{
    const char *bytes = scan->text->bytes;
    size_t before = at, after = at + special->n_bytes;
    bool exact = scan->text->exact;
    if (special->strips_left && !exact)
        while (before > scan->done && is_ascii_space(bytes[before - 1])) before--;
    if (special->strips_right && !exact)
        while (after < scan->text->n_bytes && is_ascii_space(bytes[after])) after++;

    TRY(take_plain(scan, before));
    scan->done = after;
    scan->continues = exact;
    return take_token(scan, special->token);
}

/* SentencePiece would read its own symbol for a space as one. */
static bool must_spell(const struct scan *scan, const char *character, size_t n_bytes)
{
    return scan->text->exact && is_space_symbol(character, n_bytes) &&
           llama_vocab_type(scan->model->vocab->llama) == LLAMA_VOCAB_TYPE_SPM;
}

static bough_status take_bytes(struct scan *scan, size_t from, size_t to)
{
    TRY(take_plain(scan, from));
    for (; scan->done < to; scan->done++)
        TRY(take_token(scan,
                       scan->model->vocab->byte_tokens[(uint8_t)scan->text->bytes[scan->done]]));
    return BOUGH_OK;
}

static bough_status take_all(struct scan *scan)
{
    const struct marked_text *text = scan->text;
    for (size_t at = 0; at < text->n_bytes;) {
        bool must_break = false;
        const struct special *special = special_at(scan, at, &must_break);
        if (special) {
            TRY(take_special(scan, at, special));
            at = scan->done;
            continue;
        }
        size_t length;
        utf8_next(text->bytes + at, text->n_bytes - at, &length);
        if (must_spell(scan, text->bytes + at, length)) TRY(take_bytes(scan, at, at + length));
        at += length;
        if (must_break) TRY(take_plain(scan, at)); /* it never sees the spelling in one piece */
    }
    return take_plain(scan, text->n_bytes);
}

/* Some templates spell the BOS token themselves, and so do some raw prompts. */
static void start_with_bos(const struct llama_vocab *llama, struct token_list *list)
{
    bough_token bos = llama_vocab_bos(llama);
    if (!llama_vocab_get_add_bos(llama) || bos == LLAMA_TOKEN_NULL) return;
    if (list->count > 0 && list->items[0] == bos) return;
    memmove(list->items + 1, list->items, list->count++ * sizeof *list->items);
    list->items[0] = bos;
}

bough_status text_tokenize(const bough_model *model, const struct marked_text *text, bool add_bos,
                           bough_token **tokens, size_t *n_tokens)
{
    TRY(text_check(model, text->bytes, text->n_bytes, "the text"));
    engine_begin();
    struct scan scan = {.model = model, .text = text, .continues = text->exact || text->continues};
    bough_status status = take_all(&scan);
    if (status == BOUGH_OK)
        status = RESERVE(scan.list.items, scan.list.capacity, scan.list.count + 1);
    if (status != BOUGH_OK) {
        bough_free(scan.list.items);
        return status;
    }
    if (add_bos) start_with_bos(model->vocab->llama, &scan.list);
    *tokens = scan.list.items;
    *n_tokens = scan.list.count;
    return BOUGH_OK;
}

bough_status bough_tokenize(const bough_model *model, const char *text, size_t n_bytes,
                            unsigned flags, bough_token **tokens, size_t *n_tokens)
{
    REQUIRE(model);
    REQUIRE(text);
    REQUIRE(tokens);
    REQUIRE(n_tokens);
    TRY(check_flags(flags, BOUGH_TOKENIZE_CONTROL | BOUGH_TOKENIZE_BOS | BOUGH_TOKENIZE_CONTINUE));
    if (flags & BOUGH_TOKENIZE_BOS && flags & BOUGH_TOKENIZE_CONTINUE)
        return FAIL(BOUGH_EINVAL, "bough_tokenize: a text that continues cannot start with BOS");
    const struct span all = {0, n_bytes};
    const struct marked_text marked = {text, n_bytes, &all, flags & BOUGH_TOKENIZE_CONTROL ? 0 : 1,
                                       .exact = flags & BOUGH_TOKENIZE_CONTINUE};
    return text_tokenize(model, &marked, flags & BOUGH_TOKENIZE_BOS, tokens, n_tokens);
}
