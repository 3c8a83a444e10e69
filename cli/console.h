/* The lines that `explore` reads: from libedit on a terminal, and otherwise plainly from stdin. */
#ifndef BOUGH_CLI_CONSOLE_H
#define BOUGH_CLI_CONSOLE_H

#include <stdbool.h>
#include <stddef.h>

/* Starts zeroed. Close it after a failure too. */
struct console {
    struct editline *editor; /* NULL unless stdin is a terminal */
    struct history *history;
    const char *(*word_at)(size_t index); /* what Tab completes; NULL after the last */
    char prompt[32];
    bool cancelled; /* the line that is being edited */
    char *buffer;
    size_t number; /* of the last line */
};

/* These two return exit codes. */
int console_open(struct console *console, const char *(*word_at)(size_t index));

/* Lends the next line, without its line break, or gives NULL after the last. Ctrl-C on a terminal
 * gives an empty one. A line that is refused is skipped, so reading can go on. */
int console_next(struct console *console, char **line);

void console_close(struct console *console);

#endif
