#include "track/sentences.h"

#include "base/utf8.h"
#include "base/util.h"

#include <string.h>
#include <strings.h>
#include <uchar.h>

/* The sentence ends after the marks that were just read, and any that close it, */
enum ending {
    NEVER,
    AT_BLANK,          /* if a blank follows; */
    AT_BLANK_UNQUOTED, /* likewise, but a closing mark leaves it in doubt: "Go!" she said; */
    IN_DOUBT,          /* if a blank follows, and then no small letter or digit; */
    AT_ONCE            /* whatever follows, in scripts that leave no blank. */
};

static const char32_t BLANKS[] = U" \t\r\n\v\f\u3000";
static const char32_t WIDE_STOPS[] = U"。｡！？";
static const char32_t OTHER_STOPS[] = U"!?‼⁇⁈⁉؟۔।॥։።";
static const char32_t CLOSERS[] = U"\"')]}*_`”’»›」』）】》〉";
static const char32_t OPENERS[] = U"“‘„«‹¿¡–—•「『（【《〈";

/* Abbreviations that something has to follow, and those that may end a sentence too. */
static const char *const LEADING[] = {"Mr",  "Mrs", "Ms",  "Mx",  "Dr",  "Prof", "St",  "Mt",
                                      "Rev", "Gen", "Col", "Lt",  "Sgt", "Capt", "Sen", "Gov",
                                      "e.g", "E.g", "i.e", "I.e", "vs",  "cf",   "Cf",  "viz"};
static const char *const TRAILING[] = {
    "etc", "al",  "approx", "ca",  "inc", "ltd", "co",  "corp", "dept", "jr",  "sr",  "ave",
    "no",  "fig", "eq",     "vol", "ch",  "sec", "p",   "pp",   "min",  "hr",  "ft",  "lb",
    "lbs", "oz",  "jan",    "feb", "mar", "apr", "aug", "sep",  "sept", "oct", "nov", "dec"};

static bool is_among(uint32_t character, const char32_t *set)
{
    while (*set && *set != character) set++;
    return *set != 0;
}

/* Of Latin-1, Greek and Cyrillic. iswlower() would make the result depend on the locale. */
static bool is_small_letter(uint32_t c)
{
    return (c >= 'a' && c <= 'z') || (c >= U'ß' && c <= U'ÿ') || (c >= U'ά' && c <= U'ώ') ||
           (c >= U'а' && c <= U'џ');
}

static bool is_digit(uint32_t c)
{
    return c >= '0' && c <= '9';
}

static bool is_capital(uint32_t c)
{
    return c >= 'A' && c <= 'Z';
}

static bool is_made_of(const char *word, const char *set)
{
    return word[strspn(word, set)] == '\0';
}

/* 1, 2.3, b or iv. */
static bool is_item_number(const char *word)
{
    return is_made_of(word, "0123456789.") || is_made_of(word, "ivx") || is_made_of(word, "IVX") ||
           (word[1] == '\0' && is_small_letter((uint8_t)word[0]));
}

static enum ending ending_after_dot(const struct sentence_state *sentence)
{
    const char *word = sentence->word;
    size_t n = sentence->word_bytes;
    if (n == 0 || n == SENTENCE_WORD_BYTES) return AT_BLANK;
    if (!sentence->has_words && is_item_number(word)) return NEVER;
    if (n == 1 && is_capital((uint8_t)word[0]) && word[0] != 'I') return NEVER; /* an initial */
    for (size_t i = 0; i < COUNT_OF(LEADING); i++)
        if (strcmp(word, LEADING[i]) == 0) return NEVER;
    for (size_t i = 0; i < COUNT_OF(TRAILING); i++)
        if (strcasecmp(word, TRAILING[i]) == 0) return IN_DOUBT;
    return strchr(word, '.') && !is_digit((uint8_t)word[n - 1]) ? IN_DOUBT : AT_BLANK; /* p.m. */
}

static void add_to_word(struct sentence_state *sentence, uint32_t character)
{
    if (sentence->word_bytes == SENTENCE_WORD_BYTES) return;
    sentence->word[sentence->word_bytes++] = (char)(character < 0x80 ? character : '#');
    sentence->word[sentence->word_bytes] = '\0';
}

static void end_word(struct sentence_state *sentence)
{
    sentence->has_words |= sentence->word_bytes > 0;
    sentence->word_bytes = 0;
}

static bool is_stop(uint32_t c)
{
    return c == '.' || c == U'…' || is_among(c, WIDE_STOPS) || is_among(c, OTHER_STOPS);
}

static enum ending ending_after_stop(const struct sentence_state *sentence, uint32_t c)
{
    if (sentence->ending == AT_ONCE || is_among(c, WIDE_STOPS)) return AT_ONCE;
    if (is_among(c, OTHER_STOPS)) return AT_BLANK_UNQUOTED;
    bool follows_dot = sentence->word_bytes > 0 && sentence->word[sentence->word_bytes - 1] == '.';
    if (c == U'…' || follows_dot || sentence->ending == AT_BLANK || sentence->ending == IN_DOUBT)
        return IN_DOUBT;
    return ending_after_dot(sentence);
}

static void read_visible(struct sentence_state *sentence, uint32_t c)
{
    bool in_word = sentence->word_bytes > 0 && (c == '.' || c == '\'' || c == U'’');
    if (is_stop(c)) {
        sentence->ending = (uint8_t)ending_after_stop(sentence, c);
    } else if (is_among(c, CLOSERS)) {
        if (sentence->ending == AT_BLANK_UNQUOTED) sentence->ending = IN_DOUBT;
    } else {
        sentence->ending = NEVER;
        in_word =
            c < 0x80 ? is_small_letter(c) || is_capital(c) || is_digit(c) : !is_among(c, OPENERS);
    }
    if (in_word)
        add_to_word(sentence, c);
    else
        end_word(sentence);
    sentence->has_text = true;
    sentence->n_blank_bytes = 0;
}

static bool ends_before(const struct sentence_state *sentence, uint32_t c)
{
    if (c == '\n') return sentence->has_text;
    if (is_among(c, BLANKS)) return sentence->ending != NEVER && sentence->ending != IN_DOUBT;
    if (sentence->ending == AT_ONCE) return !is_stop(c) && !is_among(c, CLOSERS);
    return sentence->ending == IN_DOUBT && sentence->n_blank_bytes > 0 && !is_small_letter(c) &&
           !is_digit(c) && c != '(';
}

static bool read_character(struct sentence_state *sentence, uint32_t c, size_t n_bytes,
                           size_t *n_after)
{
    bool ends = ends_before(sentence, c);
    if (ends) {
        *n_after = sentence->n_blank_bytes + n_bytes;
        *sentence = (struct sentence_state){0};
    }
    if (is_among(c, BLANKS)) {
        end_word(sentence);
        sentence->n_blank_bytes += (uint32_t)n_bytes;
        return ends;
    }
    if (sentence->n_blank_bytes > 0) sentence->ending = NEVER;
    read_visible(sentence, c);
    return ends;
}

bool sentences_read(struct sentence_state *sentence, char byte, size_t *n_after)
{
    char bytes[sizeof sentence->partial];
    size_t n = sentence->n_partial, at = 0;
    memcpy(bytes, sentence->partial, n);
    bytes[n++] = byte;

    bool ends = false;
    for (size_t length, n_since; at < n; at += length) {
        enum utf8_kind kind = utf8_next(bytes + at, n - at, &length);
        if (kind == UTF8_UNFINISHED) break;
        uint32_t c = kind == UTF8_WHOLE ? utf8_code_point(bytes + at, length) : U'\uFFFD';
        if (!read_character(sentence, c, length, &n_since)) continue;
        *n_after = n_since + (n - at - length);
        ends = true;
    }
    memcpy(sentence->partial, bytes + at, n - at);
    sentence->n_partial = (uint8_t)(n - at);
    return ends;
}
