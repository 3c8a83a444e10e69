/* Bytes that grow, and bytes as JSON. */
#ifndef SERVER_TEXT_H
#define SERVER_TEXT_H

#include <jansson.h>
#include <stdbool.h>

/* Starts zeroed. Once an addition has failed for want of memory, the later ones do nothing. */
struct text {
    char *bytes; /* ends in a NUL, unless it is NULL */
    size_t n_bytes, capacity;
    bool failed;
};

void text_add(struct text *text, const char *bytes, size_t n_bytes);
__attribute__((format(printf, 2, 3))) void text_print(struct text *text, const char *format, ...);

/* Adds the value, with the flags of json_dumps(). NULL is a failure. */
void text_dump(struct text *text, const json_t *value, size_t flags);

/* The same as an answer has it, on one line. Gives up the caller's hold on the value. */
void text_add_json(struct text *text, json_t *value);

void text_release(struct text *text);

/* A string of the bytes. If they are not UTF-8, it is `prefix` and the bytes with \xNN for all that
 * are not ASCII. */
json_t *spell_bytes(const char *bytes, size_t n_bytes, const char *prefix);

/* Adds bytes as UTF-8, with U+FFFD for each that is no part of a character. */
void text_add_lossy(struct text *text, const char *bytes, size_t n_bytes);

/* How many characters start in the bytes. */
size_t count_characters(const char *bytes, size_t n_bytes);

/* Writes `n_letters` random letters and digits, at most 64, and a NUL. */
void random_letters(char *letters, size_t n_letters);

#endif
