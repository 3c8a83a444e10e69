/* Showing a model's text to people: its width in columns, and nothing in it that a terminal obeys.
 * All text here is whole characters of UTF-8. */
#ifndef BOUGH_CLI_SCREEN_H
#define BOUGH_CLI_SCREEN_H

#include <stdbool.h>
#include <stdio.h>

struct screen {
    bool is_terminal;                        /* one that understands escape codes */
    int n_columns, n_rows;                   /* INT_MAX where there is no terminal */
    const char *dim, *bold, *chosen, *plain; /* styles: all empty without colour */
};

/* Asks anew each time, so it follows a resize. Honours NO_COLOR and TERM=dumb. */
struct screen screen_of(FILE *stream);

/* The style that tells branch `index` from its neighbours. */
const char *screen_branch_style(const struct screen *screen, size_t index);

/* Writes to stdout: the exact bytes, except that on a terminal control characters other than tabs
 * and line breaks become visible symbols. */
void screen_write_result(const char *text, size_t n_bytes);

/* In rows, text is flattened: tabs and line breaks are spaces, and other controls are symbols. */

/* How many leading bytes make a row of at most `n_columns`. It ends after a space
 * where it can, which may hang over the edge, and always has one character at least. */
size_t screen_wrap(const char *text, size_t n_bytes, int n_columns);

/* How many leading bytes fit in `n_columns`, wherever that cuts a word. */
size_t screen_head(const char *text, size_t n_bytes, int n_columns);

/* Where the longest tail starts that fits in `n_columns`. */
size_t screen_tail(const char *text, size_t n_bytes, int n_columns);

/* Writes a row that screen_wrap() found, without the spaces at its end. */
void screen_write_row(FILE *stream, const char *text, size_t n_bytes);

/* Writes a text in as many columns as a row, but with its line breaks and tabs as symbols. */
void screen_write_line(FILE *stream, const char *text, size_t n_bytes);

/* Unlike the rest, takes any bytes. What would not show as itself is escaped, as \n or \xEF. `out`
 * has room for 4 * n_bytes + 1. */
void screen_quote(const char *bytes, size_t n_bytes, char *out);

#endif
