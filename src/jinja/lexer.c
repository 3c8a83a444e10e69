#include "jinja/syntax.h"

#include "base/util.h"
#include "jinja/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

struct lexer {
    struct run *run;
    struct value text;
    size_t at;
    struct dict *words;
    struct token *tokens;
    size_t n_tokens, capacity;
};

static void advance(struct lexer *l, size_t to)
{
    for (; l->at < to; l->at++) l->run->line += l->text.bytes[l->at] == '\n';
}

/* 0 past the end. */
static uint8_t byte_at(const struct lexer *l, size_t at)
{
    return at < l->text.n ? (uint8_t)l->text.bytes[at] : 0;
}

static bool has_at(const struct lexer *l, size_t at, const char *text)
{
    size_t n = strlen(text);
    return at + n <= l->text.n && memcmp(l->text.bytes + at, text, n) == 0;
}

static size_t after_spaces(const struct lexer *l, size_t at)
{
    while (at < l->text.n && py_is_space(py_character(l->text, at))) at = py_next(l->text, at);
    return at;
}

static void emit(struct lexer *l, enum token_kind kind, struct value value)
{
    if (l->n_tokens == l->capacity) {
        l->capacity = MAX(2 * l->capacity, 64);
        struct token *tokens = jinja_alloc(l->run, l->capacity, sizeof *tokens);
        if (l->n_tokens) memcpy(tokens, l->tokens, l->n_tokens * sizeof *tokens);
        l->tokens = tokens;
    }
    value.store = NULL; /* or threads that render would all grow it in place */
    l->tokens[l->n_tokens++] = (struct token){kind, l->run->line, value};
    if (kind == TOKEN_NAME || kind == TOKEN_STRING) py_put(l->run, l->words, value, py_none());
}

static void take_token(struct lexer *l, enum token_kind kind, size_t end)
{
    emit(l, kind, py_cut(l->text, l->at, end));
    advance(l, end);
}

/* ---- Inside a tag ------------------------------------------------------------------------ */

/* Reads from `n_least` to `n_most` digits of an escape. */
static uint32_t read_code(struct lexer *l, size_t *at, int base, size_t n_least, size_t n_most)
{
    char digits[9] = "";
    size_t n = 0;
    for (uint8_t c; n < n_most && isxdigit(c = byte_at(l, *at)) && (base == 16 || c < '8'); ++*at)
        digits[n++] = (char)c;
    unsigned long code = strtoul(digits, NULL, base);
    if (n < n_least || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF))
        jinja_fail(l->run, "a string has an escape that is no character");
    return (uint32_t)code;
}

/* `at` is after the backslash. Returns where the escape ends. */
static size_t read_escape(struct lexer *l, size_t at, struct value *string)
{
    static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    uint8_t c = byte_at(l, at);
    const char *letter = memchr(letters, c, sizeof letters - 1);
    if (c == '\n') return at + 1;
    uint32_t character = '\\'; /* an unknown escape stays as it is */
    if (letter) {
        character = (uint8_t)meanings[letter - letters];
        at++;
    } else if (c >= '0' && c < '8') {
        character = read_code(l, &at, 8, 1, 3);
    } else if (c == 'x' || c == 'u' || c == 'U') {
        size_t n_digits = c == 'x' ? 2 : c == 'u' ? 4 : 8;
        at++;
        character = read_code(l, &at, 16, n_digits, n_digits);
    }
    py_append_character(l->run, string, character, false);
    return at;
}

static void read_string(struct lexer *l)
{
    struct value string = py_text("");
    uint8_t quote = byte_at(l, l->at);
    size_t at = l->at + 1;
    for (;;) {
        size_t start = at;
        while (at < l->text.n && byte_at(l, at) != quote && byte_at(l, at) != '\\') at++;
        if (at == l->text.n) jinja_fail(l->run, "a string is not closed");
        py_append(l->run, &string, py_cut(l->text, start, at));
        if (byte_at(l, at++) == quote) break;
        at = read_escape(l, at, &string);
    }
    emit(l, TOKEN_STRING, string);
    advance(l, at);
}

static size_t after_digits(const struct lexer *l, size_t at, int (*is_digit)(int))
{
    while (is_digit(byte_at(l, at)) || (byte_at(l, at) == '_' && is_digit(byte_at(l, at + 1))))
        at++;
    return at;
}

/* Where the fraction and the exponent end that may follow digits. */
static size_t after_fraction(const struct lexer *l, size_t at)
{
    if (byte_at(l, at) == '.' && isdigit(byte_at(l, at + 1))) at = after_digits(l, at + 1, isdigit);
    if (tolower(byte_at(l, at)) != 'e') return at;
    size_t digits = at + 1 + (has_at(l, at + 1, "+") || has_at(l, at + 1, "-"));
    return isdigit(byte_at(l, digits)) ? after_digits(l, digits, isdigit) : at;
}

static void read_number(struct lexer *l)
{
    int prefix = byte_at(l, l->at) == '0' ? tolower(byte_at(l, l->at + 1)) : 0;
    int base = prefix == 'x' ? 16 : prefix == 'o' ? 8 : prefix == 'b' ? 2 : 10;
    size_t start = base == 10 ? l->at : l->at + 2;
    size_t whole_end = after_digits(l, start, base == 16 ? isxdigit : isdigit), end = whole_end;
    if (base == 10 && byte_at(l, l->at - 1) != '.') end = after_fraction(l, end); /* not a.0.1 */

    struct value text =
        py_replace(l->run, py_cut(l->text, start, end), py_text("_"), py_text(""), -1);
    const char *digits = py_c_string(l->run, text);
    char *rest;
    errno = 0;
    struct value number =
        end > whole_end ? py_float(strtod(digits, &rest)) : py_int(strtoll(digits, &rest, base));
    if (*rest || !*digits || (errno && number.kind == PY_INT))
        jinja_fail(l->run, "a number is broken, or has more than 64 bits");
    emit(l, TOKEN_NUMBER, number);
    advance(l, end);
}

static bool is_name_at(const struct lexer *l, size_t at)
{
    uint8_t c = byte_at(l, at);
    return isalnum(c) || c == '_' || (c >= 0x80 && !py_is_space(py_character(l->text, at)));
}

static void read_name(struct lexer *l)
{
    size_t end = l->at;
    while (is_name_at(l, end)) end = py_next(l->text, end);
    take_token(l, TOKEN_NAME, end);
}

static void read_symbol(struct lexer *l)
{
    static const char *const pairs[] = {"//", "**", "==", "!=", "<=", ">="};
    size_t length = 1;
    for (size_t i = 0; i < COUNT_OF(pairs); i++) length += has_at(l, l->at, pairs[i]);
    take_token(l, TOKEN_SYMBOL, l->at + length);
}

/* If a tag ends with `close` at `at`, returns where the text after it starts, and otherwise 0. */
static size_t after_close(const struct lexer *l, size_t at, const char *close)
{
    bool is_block = *close != '}';
    if (has_at(l, at, "-") && has_at(l, at + 1, close)) return after_spaces(l, at + 3);
    if (is_block && has_at(l, at, "+") && has_at(l, at + 1, close)) return at + 3;
    if (!has_at(l, at, close)) return 0;
    return at + 2 + (is_block && has_at(l, at + 2, "\n")); /* trim_blocks */
}

static void read_code_until(struct lexer *l, const char *close)
{
    int line = l->run->line;
    for (int n_braces = 0;;) {
        advance(l, after_spaces(l, l->at));
        size_t end = n_braces > 0 ? 0 : after_close(l, l->at, close);
        if (end) {
            emit(l, TOKEN_CLOSE, py_text(close));
            advance(l, end);
            return;
        }
        if (l->at == l->text.n) {
            l->run->line = line;
            jinja_fail(l->run, "a tag lacks its '%s'", close);
        }
        uint8_t c = byte_at(l, l->at);
        n_braces += (c == '{') - (c == '}');
        if (c == '"' || c == '\'')
            read_string(l);
        else if (isdigit(c))
            read_number(l);
        else if (is_name_at(l, l->at))
            read_name(l);
        else
            read_symbol(l);
    }
}

/* ---- Between tags ------------------------------------------------------------------------ */

/* Where the code starts in the tag that opens at `tag`. */
static size_t after_open(const struct lexer *l, size_t tag)
{
    return tag + 2 + (has_at(l, tag + 2, "-") || has_at(l, tag + 2, "+"));
}

/* Takes the text before `tag`, less the white space that the tag strips. */
static void read_text(struct lexer *l, size_t tag)
{
    struct value text = py_cut(l->text, l->at, tag);
    struct value stripped = py_strip(l->run, text, py_none(), SIDE_RIGHT);
    if (has_at(l, tag + 2, "-")) {
        text = stripped;
    } else if (tag < l->text.n && !has_at(l, tag, "{{") && !has_at(l, tag + 2, "+")) {
        size_t start = tag; /* lstrip_blocks */
        while (start > l->at + stripped.n && byte_at(l, start - 1) != '\n') start--;
        if (start == 0 || byte_at(l, start - 1) == '\n') text.n = start - l->at;
    }
    if (text.n > 0) emit(l, TOKEN_TEXT, text);
    advance(l, tag);
}

/* If the tag at `tag` starts with `word`, returns the place of what follows, and otherwise 0. */
static size_t after_word(const struct lexer *l, size_t tag, const char *word)
{
    size_t at = after_spaces(l, after_open(l, tag));
    return has_at(l, at, word) ? after_spaces(l, at + strlen(word)) : 0;
}

/* Returns false, and does nothing, unless the tag here is {% raw %}. */
static bool read_raw(struct lexer *l)
{
    size_t close = after_word(l, l->at, "raw");
    if (!close || !after_close(l, close, "%}")) return false;
    advance(l, has_at(l, close, "%}") ? close + 2 : after_close(l, close, "%}"));
    for (size_t tag = l->at;; tag++) {
        tag = py_find(l->run, l->text, py_text("{%"), tag);
        if (tag == NOT_FOUND) jinja_fail(l->run, "'raw' lacks its 'endraw'");
        close = after_word(l, tag, "endraw");
        if (!close || !after_close(l, close, "%}")) continue;
        read_text(l, tag);
        advance(l, after_close(l, close, "%}"));
        return true;
    }
}

static void read_comment(struct lexer *l)
{
    size_t start = after_open(l, l->at), close = py_find(l->run, l->text, py_text("#}"), start);
    if (close == NOT_FOUND) jinja_fail(l->run, "a comment is not closed");
    size_t with_sign = close > start ? after_close(l, close - 1, "#}") : 0;
    advance(l, with_sign ? with_sign : after_close(l, close, "#}"));
}

const struct token *jinja_tokenize(struct run *run, struct value text, struct dict *words)
{
    struct lexer lexer = {run, text, .words = words}, *l = &lexer;
    run->line = 1;
    for (;;) {
        size_t tag = l->at;
        while (tag < text.n && !has_at(l, tag, "{{") && !has_at(l, tag, "{%") &&
               !has_at(l, tag, "{#"))
            tag++;
        read_text(l, tag);
        if (tag == text.n) break;
        bool prints = has_at(l, tag, "{{");
        if (has_at(l, tag, "{#")) {
            read_comment(l);
        } else if (prints || !read_raw(l)) {
            take_token(l, prints ? TOKEN_PRINT : TOKEN_TAG, after_open(l, tag));
            read_code_until(l, prints ? "}}" : "%}");
        }
    }
    emit(l, TOKEN_END, py_text(""));
    return l->tokens;
}
