#include "place.h"

#include "screen.h"

#include <stdio.h>

enum { BYTES_BEFORE = 48, BYTES_AFTER = 24 };

/* Moves back to the start of the character. */
static size_t align(const char *text, size_t n_bytes, size_t offset)
{
    for (size_t at = offset; at < n_bytes && offset - at < 4; at--) {
        unsigned char byte = (unsigned char)text[at];
        if (byte >= 0xC0) return at;
        if (byte < 0x80) break;
    }
    return offset;
}

struct place describe_place(const char *text, size_t n_bytes, size_t offset)
{
    offset = align(text, n_bytes, offset);
    struct place place = {.line = 1, .column = 1};
    for (size_t i = 0; i < offset; i++) {
        place.line += text[i] == '\n';
        place.column = text[i] == '\n' ? 1 : place.column + ((text[i] & 0xC0) != 0x80);
    }

    size_t from = align(text, n_bytes, offset < BYTES_BEFORE ? 0 : offset - BYTES_BEFORE);
    size_t to =
        n_bytes - offset < BYTES_AFTER ? n_bytes : align(text, n_bytes, offset + BYTES_AFTER);
    char before[4 * (BYTES_BEFORE + 4)], after[4 * BYTES_AFTER + 1];
    screen_quote(text + from, offset - from, before);
    screen_quote(text + offset, to - offset, after);
    if (n_bytes == 0)
        snprintf(place.words, sizeof place.words, "the text cannot be empty");
    else if (offset == n_bytes)
        snprintf(place.words, sizeof place.words, "the text cannot end after '%s'", before);
    else if (offset == 0)
        snprintf(place.words, sizeof place.words, "the text cannot start with '%s'", after);
    else
        snprintf(place.words, sizeof place.words, "'%s' cannot follow '%s'", after, before);
    return place;
}
