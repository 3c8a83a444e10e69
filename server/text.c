#include "text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FLOAT_DIGITS = 9 }; /* give back every float32, and replies hold no wider number */

static bool reserve(struct text *text, size_t n_more)
{
    if (text->failed || text->n_bytes + n_more < text->capacity) return !text->failed;
    size_t capacity = text->n_bytes + n_more + text->capacity / 2 + 64;
    char *bytes = realloc(text->bytes, capacity);
    if (bytes) *text = (struct text){bytes, text->n_bytes, capacity, false};
    text->failed = !bytes;
    return bytes;
}

void text_add(struct text *text, const char *bytes, size_t n_bytes)
{
    if (!reserve(text, n_bytes)) return;
    if (n_bytes) memcpy(text->bytes + text->n_bytes, bytes, n_bytes);
    text->n_bytes += n_bytes;
    text->bytes[text->n_bytes] = '\0';
}

void text_print(struct text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *printed;
    int n_bytes = vasprintf(&printed, format, arguments);
    va_end(arguments);
    text->failed |= n_bytes < 0;
    if (n_bytes < 0) return;
    text_add(text, printed, (size_t)n_bytes);
    free(printed);
}

static int add_dumped(const char *bytes, size_t n_bytes, void *text)
{
    text_add(text, bytes, n_bytes);
    return 0;
}

void text_dump(struct text *text, const json_t *value, size_t flags)
{
    if (!value || json_dump_callback(value, add_dumped, text, flags) != 0) text->failed = true;
}

void text_add_json(struct text *text, json_t *value)
{
    text_dump(text, value, JSON_COMPACT | JSON_REAL_PRECISION(FLOAT_DIGITS));
    json_decref(value);
}

void text_release(struct text *text)
{
    free(text->bytes);
    *text = (struct text){0};
}

json_t *spell_bytes(const char *bytes, size_t n_bytes, const char *prefix)
{
    json_t *string = json_stringn(n_bytes ? bytes : "", n_bytes);
    if (string) return string;
    struct text spelt = {0};
    text_add(&spelt, prefix, strlen(prefix));
    for (size_t i = 0; i < n_bytes; i++) {
        if (bytes[i] & 0x80)
            text_print(&spelt, "\\x%02x", (unsigned char)bytes[i]);
        else
            text_add(&spelt, &bytes[i], 1);
    }
    if (!spelt.failed) string = json_stringn(spelt.bytes, spelt.n_bytes);
    text_release(&spelt);
    return string;
}

static bool is_utf8(const char *bytes, size_t n_bytes)
{
    json_t *string = json_stringn(bytes, n_bytes);
    bool valid = string;
    json_decref(string);
    return valid;
}

void text_add_lossy(struct text *text, const char *bytes, size_t n_bytes)
{
    if (n_bytes == 0 || is_utf8(bytes, n_bytes)) {
        text_add(text, bytes, n_bytes);
        return;
    }
    for (size_t at = 0; at < n_bytes;) {
        unsigned char lead = (unsigned char)bytes[at];
        size_t length = lead < 0xC0 ? 1 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
        bool whole = length <= n_bytes - at && is_utf8(bytes + at, length);
        text_add(text, whole ? bytes + at : "\xEF\xBF\xBD", whole ? length : 3);
        at += whole ? length : 1;
    }
}

size_t count_characters(const char *bytes, size_t n_bytes)
{
    size_t count = 0;
    for (size_t i = 0; i < n_bytes; i++) count += (bytes[i] & 0xC0) != 0x80;
    return count;
}

void random_letters(char *letters, size_t n_letters)
{
    static const char alphabet[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    unsigned char noise[64];
    if (getentropy(noise, n_letters) != 0) memset(noise, 0, sizeof noise); /* ids guard nothing */
    for (size_t i = 0; i < n_letters; i++) letters[i] = alphabet[noise[i] % (sizeof alphabet - 1)];
    letters[n_letters] = '\0';
}
