#include "base/utf8.h"

#include <string.h>

enum utf8_kind utf8_next(const char *text, size_t n_bytes, size_t *length)
{
    const unsigned char *bytes = (const unsigned char *)text;
    unsigned lead = bytes[0];
    *length = 1;
    if (lead < 0x80) return UTF8_WHOLE;
    if (lead < 0xC2 || lead > 0xF4) return UTF8_INVALID;

    /* The second byte's range shuts out overlong forms, surrogates and all past U+10FFFF. */
    size_t needed = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    for (; *length < needed; ++*length, low = 0x80, high = 0xBF) {
        if (*length == n_bytes) return UTF8_UNFINISHED;
        if (bytes[*length] < low || bytes[*length] > high) return UTF8_INVALID;
    }
    return UTF8_WHOLE;
}

size_t utf8_valid_prefix(const char *text, size_t n_bytes)
{
    size_t at = 0, length;
    while (at < n_bytes && utf8_next(text + at, n_bytes - at, &length) == UTF8_WHOLE) at += length;
    return at;
}

uint32_t utf8_code_point(const char *character, size_t n_bytes)
{
    uint32_t code_point = (uint8_t)character[0] & (n_bytes == 1 ? 0x7F : 0x7F >> n_bytes);
    for (size_t i = 1; i < n_bytes; i++) code_point = code_point << 6 | (character[i] & 0x3F);
    return code_point;
}

size_t utf8_encode(uint32_t code_point, char character[UTF8_MAX_BYTES])
{
    size_t n_bytes = code_point < 0x80 ? 1 : code_point < 0x800 ? 2 : code_point < 0x10000 ? 3 : 4;
    for (size_t i = n_bytes; i-- > 1; code_point >>= 6)
        character[i] = (char)(0x80 | (code_point & 0x3F));
    character[0] = (char)(n_bytes == 1 ? code_point : 0xFF00 >> n_bytes | code_point);
    return n_bytes;
}

void utf8_skip_mark(const char **text, size_t *n_bytes)
{
    if (*n_bytes < 3 || memcmp(*text, "\xEF\xBB\xBF", 3) != 0) return;
    *text += 3;
    *n_bytes -= 3;
}
