/* Hands plain text to llama.cpp's tokeniser, in pieces. Whole, a long text takes about a hundred
 * times its size in memory, and SentencePiece's byte fallback takes quadratic time. */
#include "engine/vocab_text.h"

#include "base/alloc.h"
#include "base/utf8.h"
#include "base/util.h"
#include "engine/vocab.h"
#include "engine/vocab_wordpiece.h"

#include <llama.h>
#include <pthread.h>
#include <string.h>

enum {
    PIECE_BYTES = 8 << 10, /* from here on, a piece ends at the first cut that changes no token */
    MAX_PIECE_BYTES = 256 << 10, /* and here it ends in any case */

    /* Many BPE vocabularies split words with std::regex, which recurses for each character of a
     * match, at about 330 bytes each: 30,000 letters in a row overflow an ordinary stack. So all
     * but short pieces get a thread with a stack to fit. Its pages cost nothing unless they are
     * used. */
    SHORT_PIECE_BYTES = 256,
    STACK_BASE_BYTES = 1 << 20,
    STACK_BYTES_PER_BYTE = 1 << 10
};

struct call {
    const struct llama_vocab *llama;
    const char *text;
    int32_t n_bytes;
    bough_token *tokens;
    int32_t room;
    int32_t n_tokens; /* negated if they did not fit */
};

static void *make_call(void *argument)
{
    struct call *call = argument;
    call->n_tokens = llama_tokenize(call->llama, call->text, call->n_bytes, call->tokens,
                                    call->room, false, false);
    return NULL;
}

static bough_status call_with_stack(struct call *call)
{
    if (call->n_bytes <= SHORT_PIECE_BYTES ||
        llama_vocab_type(call->llama) != LLAMA_VOCAB_TYPE_BPE) {
        make_call(call);
        return BOUGH_OK;
    }
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    size_t n_stack_bytes = STACK_BASE_BYTES + (size_t)call->n_bytes * STACK_BYTES_PER_BYTE;
    pthread_attr_setstacksize(&attributes, ROUND_UP(n_stack_bytes, STACK_BASE_BYTES));
    int error = pthread_create(&thread, &attributes, make_call, call);
    pthread_attr_destroy(&attributes);
    if (error)
        return FAIL(BOUGH_ENOMEM, "cannot start the tokeniser's thread: %s", strerror(error));
    pthread_join(thread, NULL);
    return BOUGH_OK;
}

static bough_status append_piece(const struct vocab *vocab, const char *text, size_t n_bytes,
                                 struct token_list *list)
{
    struct call call = {vocab->llama, text, (int32_t)n_bytes, .n_tokens = -(int32_t)n_bytes - 1};
    while (call.n_tokens < 0) { /* nearly always once: few tokens are shorter than a byte */
        call.room = -call.n_tokens;
        TRY(RESERVE(list->items, list->capacity, list->count + (size_t)call.room));
        call.tokens = list->items + list->count;
        TRY(call_with_stack(&call));
    }
    list->count += (size_t)call.n_tokens;
    return BOUGH_OK;
}

static bough_status append_wordpieces(const bough_model *model, const char *text, size_t n_bytes,
                                      struct token_list *list)
{
    char *plain;
    size_t first = list->count, n_plain = n_bytes;
    TRY(wordpiece_normalize(text, n_bytes, &plain, &n_plain));
    bough_status status = append_piece(model->vocab, plain ? plain : text, n_plain, list);
    bough_free(plain);
    wordpiece_drop_long_words(model, list, first);
    return status;
}

/* A character that has a token and merges with nothing that starts with `next`, or 0. */
static char guard_before(const struct vocab *vocab, char next)
{
    for (size_t guard = 1; guard < 0x7F; guard++)
        if (guard != ' ' && vocab->byte_tokens[guard] != BOUGH_NO_TOKEN &&
            vocab->specials_from[guard] == vocab->specials_from[guard + 1] &&
            !vocab_joins(vocab, (char)guard, next))
            return (char)guard;
    return 0;
}

/* SentencePiece starts every text with a space. So a guard goes first to take it, and then the
 * guard's tokens are dropped. */
static bough_status append_continuation(const struct vocab *vocab, const char *text, size_t n_bytes,
                                        struct token_list *list)
{
    char guard = guard_before(vocab, text[0]);
    if (!guard) return append_piece(vocab, text, n_bytes, list);
    size_t first = list->count;
    TRY(append_piece(vocab, &guard, 1, list));
    size_t n_guard = list->count - first;
    list->count = first;

    char *guarded = mem_alloc(n_bytes + 1, 1);
    if (!guarded) return FAIL_NO_MEMORY();
    guarded[0] = guard;
    memcpy(guarded + 1, text, n_bytes);
    bough_status status = append_piece(vocab, guarded, n_bytes + 1, list);
    bough_free(guarded);
    TRY(status);
    list->count -= n_guard;
    memmove(list->items + first, list->items + first + n_guard,
            (list->count - first) * sizeof *list->items);
    return BOUGH_OK;
}

/* Whether the tokens of the text before `at` and of the text after it are those of the whole. */
static bool is_clean_cut(const struct vocab *vocab, const char *text, size_t at, size_t length)
{
    char left = text[at - 1], right = text[at];
    if (llama_vocab_type(vocab->llama) == LLAMA_VOCAB_TYPE_WPM)
        return right == ' ' || right == '\n';
    if (llama_vocab_type(vocab->llama) != LLAMA_VOCAB_TYPE_SPM)
        /* The end of a word, which is where every pre-tokeniser splits too. */
        return left > ' ' && left < 0x7F && right == ' ' && !vocab_joins(vocab, left, right);

    if (is_space_symbol(text + at - 3, 3)) left = ' ';
    if (is_space_symbol(text + at, length)) return false;
    return !vocab_joins(vocab, left, right) || !vocab_has_character(vocab, text + at, length);
}

static size_t piece_length(const struct vocab *vocab, const char *text, size_t n_bytes)
{
    bool can_cut = vocab->merges || llama_vocab_type(vocab->llama) == LLAMA_VOCAB_TYPE_WPM;
    if (n_bytes <= PIECE_BYTES || !can_cut) return n_bytes;
    size_t at = utf8_valid_prefix(text, PIECE_BYTES);
    for (size_t length; at < n_bytes && at < MAX_PIECE_BYTES; at += length) {
        utf8_next(text + at, n_bytes - at, &length);
        if (is_clean_cut(vocab, text, at, length)) break;
    }
    return at;
}

size_t plain_last_cut(const struct vocab *vocab, const char *text, size_t n_bytes)
{
    for (size_t at = n_bytes, length; at-- > MAX(n_bytes / 2, 3);)
        if (utf8_next(text + at, n_bytes - at, &length) == UTF8_WHOLE &&
            is_clean_cut(vocab, text, at, length))
            return at;
    return n_bytes;
}

/* Merging does not look at a token's kind, so "<s" and ">" could make "<s>". Each markup token from
 * `first` on is replaced by the tokens of its bytes. */
static bough_status spell_out_markup(const bough_model *model, struct token_list *list,
                                     size_t first)
{
    for (size_t i = first; i < list->count; i++) {
        if (!vocab_is_markup(model, list->items[i])) continue;
        const char *bytes;
        size_t n_bytes;
        TRY(bough_token_get_bytes(model, list->items[i], &bytes, &n_bytes));
        TRY(RESERVE(list->items, list->capacity, list->count + n_bytes));
        memmove(list->items + i + n_bytes, list->items + i + 1,
                (list->count - i - 1) * sizeof *list->items);
        for (size_t j = 0; j < n_bytes; j++) {
            list->items[i + j] = model->vocab->byte_tokens[(uint8_t)bytes[j]];
            if (list->items[i + j] == BOUGH_NO_TOKEN)
                return FAIL(BOUGH_EUNSUPPORTED, "the model can read %.*s only as a control token",
                            (int)n_bytes, bytes);
        }
        list->count += n_bytes - 1;
        i += n_bytes - 1;
    }
    return BOUGH_OK;
}

bough_status plain_tokenize(const bough_model *model, const char *text, size_t n_bytes,
                            bool continues, struct token_list *list)
{
    const struct vocab *vocab = model->vocab;
    bool is_sentencepiece = llama_vocab_type(vocab->llama) == LLAMA_VOCAB_TYPE_SPM;
    for (size_t at = 0, length; at < n_bytes; at += length) {
        size_t first = list->count;
        length = piece_length(vocab, text + at, n_bytes - at);
        if (is_sentencepiece && (continues || at > 0))
            TRY(append_continuation(vocab, text + at, length, list));
        else if (llama_vocab_type(vocab->llama) == LLAMA_VOCAB_TYPE_WPM)
            TRY(append_wordpieces(model, text + at, length, list));
        else
            TRY(append_piece(vocab, text + at, length, list));
        /* The other tokenisers rightly give their unknown token, which counts as markup. */
        if (vocab->merges) TRY(spell_out_markup(model, list, first));
    }
    return BOUGH_OK;
}
