/* A model has only ever seen text as its tokeniser cuts it, and goes astray after other cuts. So
 * the forced text is tokenised together with what came before, and its end is left alone wherever
 * the text that follows could change the cut. */
#include "tree/forced.h"

#include "base/alloc.h"
#include "base/utf8.h"
#include "engine/vocab.h"
#include "grammar/vocab.h"

#include <string.h>

enum { CONTEXT_BYTES = 256, MAX_LOOSE_TOKENS = 2 };

/* The context lies in [start, CONTEXT_BYTES), and the forced text from there to `end`. */
struct text {
    char bytes[CONTEXT_BYTES + FORCED_BYTES];
    size_t start, end;
};

static size_t length_of(const bough_model *model, bough_token token)
{
    size_t n_bytes;
    table_bytes(&model->tokens, token, &n_bytes);
    return n_bytes;
}

/* ---- The text ---------------------------------------------------------------------------- */

/* A tokeniser starts afresh after markup or a row, so the context stops there. */
static void add_context(const struct forcing *forcing, struct text *text)
{
    text->start = CONTEXT_BYTES;
    for (size_t i = forcing->n_before; i-- > 0 && forcing->before[i] != BOUGH_NO_TOKEN;) {
        size_t n_bytes;
        const char *bytes = table_bytes(&forcing->model->tokens, forcing->before[i], &n_bytes);
        if (n_bytes > text->start || vocab_is_markup(forcing->model, forcing->before[i])) break;
        text->start -= n_bytes;
        memcpy(text->bytes + text->start, bytes, n_bytes);
    }
}

/* Narrows the text to whole characters that the tokeniser takes. False if no forced one is left. */
static bool trim(const struct vocab *vocab, struct text *text)
{
    for (size_t at = text->start, length; at < text->end; at += length) {
        if (utf8_next(text->bytes + at, text->end - at, &length) == UTF8_WHOLE &&
            (!vocab->merges || vocab_spells(vocab, text->bytes + at, length)))
            continue;
        if (at + length > CONTEXT_BYTES)
            text->end = at;
        else
            text->start = at + length;
    }
    return text->end > CONTEXT_BYTES;
}

/* ---- What is left to the model ----------------------------------------------------------- */

enum prospect {
    NO_PROSPECT,
    LONGER_TOKEN, /* some token starts with all of the bytes, and goes on */
    TAG           /* they start with a token like "<tool_call>" */
};

static enum prospect prospect_of(const bough_model *model, const struct trie *trie,
                                 const char *bytes, size_t n_bytes)
{
    const struct trie_node *node = trie->nodes;
    for (size_t i = 0; i < n_bytes; i++) {
        const uint8_t *label = memchr(trie->labels + node->first_child, bytes[i],
                                      node[1].first_child - node->first_child);
        if (!label) return NO_PROSPECT;
        node = &trie->nodes[label - trie->labels];
        for (uint32_t t = node->first_token; t < node[1].first_token; t++)
            if (vocab_is_markup(model, trie->tokens[t])) return TAG;
    }
    return node[1].first_child > node->first_child ? LONGER_TOKEN : NO_PROSPECT;
}

static bough_status allows_longer(const struct forcing *forcing, const bough_matcher *matcher,
                                  size_t n_bytes, bool *allows)
{
    const uint32_t *mask;
    TRY(mask_get(forcing->mask, matcher, &mask));
    *allows = false;
    for (size_t word = 0; word < forcing->mask->n_words && !*allows; word++)
        for (uint32_t bits = mask[word]; bits; bits &= bits - 1)
            *allows |=
                length_of(forcing->model, (bough_token)word * 32 + __builtin_ctz(bits)) > n_bytes;
    return BOUGH_OK;
}

/* How many of the bytes come before the first from which a legal token reaches past their end. A
 * tag ends them too: text must not become one, and its spelling is not what the model writes. */
static bough_status count_settled(const struct forcing *forcing, bough_matcher matcher,
                                  const char *bytes, size_t n_bytes, size_t *n_settled)
{
    bough_vocab *vocab;
    TRY(bough_model_get_vocab(forcing->model, &vocab));
    size_t at = 0;
    for (size_t n_accepted = 0; at < n_bytes; at++) {
        enum prospect prospect =
            prospect_of(forcing->model, &vocab->trie, bytes + at, n_bytes - at);
        bool is_open = prospect == TAG;
        if (prospect == LONGER_TOKEN) {
            TRY(bough_matcher_accept_bytes(&matcher, bytes + n_accepted, at - n_accepted, NULL));
            n_accepted = at;
            TRY(allows_longer(forcing, &matcher, n_bytes - at, &is_open));
        }
        if (is_open) break;
    }
    *n_settled = at;
    return BOUGH_OK;
}

/* ---- The tokens -------------------------------------------------------------------------- */

/* Appends the tokens of the text from `from` on that lie between the context and `limit`. If one
 * would span the end of the context, it sets `joins` instead. */
static bough_status cut(const bough_model *model, const struct text *text, size_t from,
                        size_t limit, struct token_list *list, bool *joins)
{
    bough_token *tokens;
    size_t n_tokens, i = 0, at = from;
    TRY(bough_tokenize(model, text->bytes + from, text->end - from, BOUGH_TOKENIZE_CONTINUE,
                       &tokens, &n_tokens));
    while (i < n_tokens && at < CONTEXT_BYTES) at += length_of(model, tokens[i++]);
    *joins = at != CONTEXT_BYTES;

    bough_status status = RESERVE(list->items, list->capacity, list->count + n_tokens);
    for (size_t n_bytes; i < n_tokens && !*joins && status == BOUGH_OK; i++, at += n_bytes) {
        const char *bytes = table_bytes(&model->tokens, tokens[i], &n_bytes);
        /* A tokeniser that normalises may give tokens for some other text. */
        if (n_bytes == 0 || at + n_bytes > limit || vocab_is_markup(model, tokens[i]) ||
            memcmp(bytes, text->bytes + at, n_bytes) != 0)
            break;
        list->items[list->count++] = tokens[i];
    }
    bough_free(tokens);
    return status;
}

/* Where the text's end is cut anew, merges can change before that too: "settle" and "settled" may
 * differ from the start. They cannot reach across two bytes that no token joins. */
static void drop_loose(const bough_model *model, const struct text *text, size_t first,
                       struct token_list *list)
{
    size_t at = CONTEXT_BYTES;
    for (size_t i = first; i < list->count; i++) at += length_of(model, list->items[i]);
    for (int n = 0; n < MAX_LOOSE_TOKENS && list->count > first && at < text->end; n++) {
        if (!vocab_joins(model->vocab, text->bytes[at - 1], text->bytes[at])) break;
        at -= length_of(model, list->items[--list->count]);
    }
}

bough_status forced_tokens(const struct forcing *forcing, bough_matcher *matcher,
                           struct token_list *list)
{
    const bough_model *model = forcing->model;
    if (!has_grammar(matcher) || !model->vocab || forcing->max_tokens == 0) return BOUGH_OK;
    struct text text;
    char *forced = text.bytes + CONTEXT_BYTES;
    size_t n_forced, n_settled, first = list->count;
    TRY(bough_matcher_get_forced_bytes(matcher, forced, FORCED_BYTES, &n_forced));
    if (n_forced == 0) return BOUGH_OK;
    text.end = CONTEXT_BYTES + n_forced;
    add_context(forcing, &text);
    if (!trim(model->vocab, &text)) return BOUGH_OK;
    n_forced = text.end - CONTEXT_BYTES;
    TRY(count_settled(forcing, *matcher, forced, n_forced, &n_settled));
    if (n_settled == 0) return BOUGH_OK;

    bool joins;
    TRY(cut(model, &text, text.start, CONTEXT_BYTES + n_settled, list, &joins));
    /* Tokens that were accepted stay as they are, so then the forced text has to stand alone. */
    if (joins && utf8_valid_prefix(forced, n_forced) == n_forced)
        TRY(cut(model, &text, CONTEXT_BYTES, CONTEXT_BYTES + n_settled, list, &joins));
    drop_loose(model, &text, first, list);

    size_t end = first;
    while (end < list->count && end - first < forcing->max_tokens &&
           !biases_rule_out(forcing->biases, forcing->bias, list->items[end]))
        TRY(bough_matcher_accept(matcher, list->items[end++]));
    list->count = end;
    return BOUGH_OK;
}
