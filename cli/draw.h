/* Drawing a tree on stdout, a line for each branch. The branches come depth first. */
#ifndef BOUGH_CLI_DRAW_H
#define BOUGH_CLI_DRAW_H

#include "screen.h"

enum { MIN_TEXT_COLUMNS = 12 };

struct drawing {
    struct screen screen;
    int n_columns;
    bool *has_younger; /* [levels], down to the last branch: whether a sibling follows */
};

/* For stdout as it is now. The caller sets `has_younger`. */
struct drawing drawing_start(void);

/* Takes note of a branch that gets no line. */
void draw_skip(struct drawing *drawing, size_t level, bool is_youngest);

/* Starts a branch's line with what joins it to its parent. Returns the columns that it took. */
int draw_guides(struct drawing *drawing, size_t level, bool is_youngest);

enum elision { ELIDE_MIDDLE, ELIDE_START };

/* Ends a line of which `n_used` columns are taken, with as much of the text as fits. */
void draw_last(const struct drawing *drawing, int n_used, const char *text, size_t n_bytes,
               enum elision elision);

/* Writes a text in at most that many columns. */
void draw_text(const char *text, size_t n_bytes, int n_columns, enum elision elision);

#endif
