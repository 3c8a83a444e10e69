#include "draw.h"

enum {
    BAND_LEVELS = 8, /* indentation starts again after this many, so a chain of any depth fits */
    LEVEL_COLUMNS = 3,
    PIPED_COLUMNS = 120,
    MAX_BYTES_A_COLUMN = 16 /* bounds a text of characters that have no width */
};

struct drawing drawing_start(void)
{
    const struct screen screen = screen_of(stdout);
    return (struct drawing){screen,
                            .n_columns = screen.is_terminal ? screen.n_columns - 1 : PIPED_COLUMNS};
}

void draw_skip(struct drawing *drawing, size_t level, bool is_youngest)
{
    drawing->has_younger[level] = !is_youngest;
}

/* Past the first band, a line starts with the levels left out. */
int draw_guides(struct drawing *drawing, size_t level, bool is_youngest)
{
    draw_skip(drawing, level, is_youngest);
    if (level == 0) return 0;
    size_t n_skipped = (level - 1) / BAND_LEVELS * BAND_LEVELS;
    int n_columns = n_skipped ? printf("+%zu ", n_skipped) : 0;
    for (size_t above = n_skipped + 1; above < level; above++)
        fputs(drawing->has_younger[above] ? "│  " : "   ", stdout);
    fputs(is_youngest ? "└─ " : "├─ ", stdout);
    return n_columns + LEVEL_COLUMNS * (int)(level - n_skipped);
}

static bool starts_character(const char *at)
{
    return (*at & 0xC0) != 0x80;
}

/* How many leading bytes fit the columns. */
static size_t fit_head(const char *text, size_t n_bytes, int n_columns)
{
    size_t end = (size_t)n_columns * MAX_BYTES_A_COLUMN;
    if (end >= n_bytes) end = n_bytes;
    while (end < n_bytes && !starts_character(text + end)) end--;
    return screen_head(text, end, n_columns);
}

void draw_text(const char *text, size_t n_bytes, int n_columns, enum elision elision)
{
    if (fit_head(text, n_bytes, n_columns) == n_bytes) {
        screen_write_line(stdout, text, n_bytes);
        return;
    }
    int n_tail_columns = elision == ELIDE_START ? n_columns - 1 : n_columns / 2;
    size_t n_head = fit_head(text, n_bytes, n_columns - n_tail_columns - 1);
    size_t n_most = (size_t)n_tail_columns * MAX_BYTES_A_COLUMN;
    size_t from = n_bytes - n_head > n_most ? n_bytes - n_most : n_head;
    while (from < n_bytes && !starts_character(text + from)) from++;
    from += screen_tail(text + from, n_bytes - from, n_tail_columns);
    screen_write_line(stdout, text, n_head);
    fputs("…", stdout);
    screen_write_line(stdout, text + from, n_bytes - from);
}

void draw_last(const struct drawing *drawing, int n_used, const char *text, size_t n_bytes,
               enum elision elision)
{
    if (n_bytes) {
        int n_left = drawing->n_columns - n_used - printf(": ");
        draw_text(text, n_bytes, n_left > MIN_TEXT_COLUMNS ? n_left : MIN_TEXT_COLUMNS, elision);
    }
    putchar('\n');
}
