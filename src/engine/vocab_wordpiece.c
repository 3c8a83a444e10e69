#include "engine/vocab_wordpiece.h"

#include "base/alloc.h"
#include "base/utf8.h"
#include "engine/vocab.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum {
    MAX_WORD_CHARS = 100,

    /* A syllable is a lead, a vowel and maybe a tail; tail 0 is none. Unicode, section 3.12. */
    FIRST_SYLLABLE = 0xAC00,
    FIRST_LEAD = 0x1100,
    FIRST_VOWEL = 0x1161,
    FIRST_TAIL = 0x11A7,
    N_LEADS = 19,
    N_VOWELS = 21,
    N_TAILS = 28,
    MAX_GROWTH = 3 /* each part takes as many bytes as the syllable */
};

static char *put_character(char *out, const char *character, size_t length)
{
    uint32_t syllable = utf8_code_point(character, length) - FIRST_SYLLABLE;
    if (syllable >= N_LEADS * N_VOWELS * N_TAILS)
        return (char *)memcpy(out, character, length) + length;
    out += utf8_encode(FIRST_LEAD + syllable / (N_VOWELS * N_TAILS), out);
    out += utf8_encode(FIRST_VOWEL + syllable / N_TAILS % N_VOWELS, out);
    if (syllable % N_TAILS) out += utf8_encode(FIRST_TAIL + syllable % N_TAILS, out);
    return out;
}

bough_status wordpiece_normalize(const char *text, size_t n_bytes, char **plain, size_t *n_plain)
{
    *plain = NULL;
    size_t n_ascii = 0;
    while (n_ascii < n_bytes && (uint8_t)text[n_ascii] < 0x80) n_ascii++;
    if (n_ascii == n_bytes) return BOUGH_OK;

    pcre2_code *mark = pcre2_compile((PCRE2_SPTR) "\\p{Mn}", PCRE2_ZERO_TERMINATED, PCRE2_UTF,
                                     &(int){0}, &(PCRE2_SIZE){0}, NULL);
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    char *start = mark && match ? mem_alloc_aligned(n_bytes, MAX_GROWTH) : NULL, *out = start;
    for (size_t at = 0, length; out && at < n_bytes; at += length) {
        utf8_next(text + at, n_bytes - at, &length);
        int found = length == 1
                        ? PCRE2_ERROR_NOMATCH
                        : pcre2_match(mark, (PCRE2_SPTR)text + at, length, 0, 0, match, NULL);
        if (found == PCRE2_ERROR_NOMEMORY)
            out = NULL;
        else if (found < 0)
            out = put_character(out, text + at, length);
    }
    pcre2_match_data_free(match);
    pcre2_code_free(mark);
    if (!out) {
        bough_free(start);
        return FAIL_NO_MEMORY();
    }
    *plain = start;
    *n_plain = (size_t)(out - start);
    return BOUGH_OK;
}

void wordpiece_drop_long_words(const bough_model *model, struct token_list *list, size_t first)
{
    bough_token unknown = model->vocab->unknown;
    if (unknown == BOUGH_NO_TOKEN) return;
    size_t n_kept = first, word = first, n_chars = 0;
    for (size_t i = first; i < list->count; i++) {
        bough_token token = list->items[i];
        size_t n_bytes;
        const char *bytes = table_bytes(&model->tokens, token, &n_bytes);
        if (token == unknown || (n_bytes > 0 && bytes[0] == ' ')) {
            word = n_kept;
            n_chars = 0;
        }
        for (size_t j = 0; j < n_bytes; j++)
            n_chars += bytes[j] != ' ' && (bytes[j] & 0xC0) != 0x80;
        if (n_chars > MAX_WORD_CHARS) n_kept = word;
        list->items[n_kept++] = n_chars > MAX_WORD_CHARS ? unknown : token;
    }
    list->count = n_kept;
}
