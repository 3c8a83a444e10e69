/* Reading a file or a pipe line by line, in memory that does not grow with it. */
#ifndef BOUGH_CLI_JSONL_H
#define BOUGH_CLI_JSONL_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Start it with `fd` and `max_bytes`, and free `buffer` at the end. */
struct jsonl {
    int fd;
    size_t max_bytes; /* of a line */

    char *buffer;
    size_t capacity, start, scanned, end; /* no line break lies from `start` to `scanned` */
    bool drops;                           /* it is inside a line that is too long */
    bool at_end;
    size_t n_lines;      /* so far, blank ones too */
    off_t n_taken_bytes; /* up to the end of the last of them */
};

struct jsonl_line {
    const char *text; /* ends in a NUL, and lasts until the next call; NULL if it was too long */
    size_t n_bytes;
    size_t number;  /* from 1 */
    bool has_break; /* the file's last one may lack it */
};

enum jsonl_result {
    JSONL_LINE,
    JSONL_LATER, /* a pipe has no whole line yet */
    JSONL_END,
    JSONL_FAILED /* see errno */
};

/* The next line that is not blank, without a byte order mark or the blanks around it. Each read
 * waits for at most `wait_ms`. */
enum jsonl_result jsonl_next(struct jsonl *reader, int wait_ms, struct jsonl_line *line);

/* How many such lines are left in a regular file, which stays where it is. 0 for anything else. */
size_t jsonl_count(int fd);

#endif
