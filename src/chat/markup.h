/* Patterns for what a model writes around a call's name and arguments. A pattern is text that
 * stands for itself, but for the bytes below, and for blanks, of which a reply may have more or
 * fewer. */
#ifndef BOUGH_CHAT_MARKUP_H
#define BOUGH_CHAT_MARKUP_H

#include <stdbool.h>
#include <stddef.h>

#define MARKUP_ID "\1"     /* a call's id: letters and digits */
#define MARKUP_NUMBER "\2" /* its number */
#define MARKUP_MAYBE "\3"  /* from here up to the next, all may be left out */
#define MARKUP_SURELY "\4"

#define BLANKS " \t\r\n"

static inline bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

static inline bool is_alphanumeric(char c)
{
    return (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

/* In rising order of promise. */
enum match {
    MATCH_NO,
    MATCH_MORE, /* the text ends too soon to say */
    MATCH_YES
};

struct cursor {
    const char *at, *end;
};

/* Each moves the cursor past a match at its place. Otherwise the cursor is of no further use. */
enum match match_text(struct cursor *cursor, const char *text, size_t n_bytes);
enum match match_markup(struct cursor *cursor, const char *pattern);

/* Whether blanks may come before this byte of a pattern. */
bool markup_has_gap(const char *pattern, const char *at);

/* How much of `before` is a marker, such as "<tool_call>", that can only start a call. It is 0
 * where a call is bare JSON, which is known by its tool's name. */
size_t markup_trigger_length(const char *before);

#endif
