/* Where UTF-8 characters begin and end, in text that may stop in the middle of one. */
#ifndef BOUGH_BASE_UTF8_H
#define BOUGH_BASE_UTF8_H

#include <stddef.h>
#include <stdint.h>

#define UTF8_REPLACEMENT "\xEF\xBF\xBD"

enum utf8_kind {
    UTF8_WHOLE,     /* a character */
    UTF8_INVALID,   /* bytes that no continuation can mend: they stand for one U+FFFD */
    UTF8_UNFINISHED /* the start of a character, up to the end of the text */
};

/* Classifies the start of `text` (n_bytes > 0), and gives its length, which is at least 1.
 * Invalid stretches are cut as Unicode's "maximal subpart" rule has it. */
enum utf8_kind utf8_next(const char *text, size_t n_bytes, size_t *length);

/* How many leading bytes are whole characters. */
size_t utf8_valid_prefix(const char *text, size_t n_bytes);

/* The code point of one valid UTF-8 character. */
uint32_t utf8_code_point(const char *character, size_t n_bytes);

enum { UTF8_MAX_BYTES = 4 };

/* The reverse. Returns how many bytes it wrote. */
size_t utf8_encode(uint32_t code_point, char character[UTF8_MAX_BYTES]);

/* Moves past a byte order mark, if the text starts with one. */
void utf8_skip_mark(const char **text, size_t *n_bytes);

#endif
