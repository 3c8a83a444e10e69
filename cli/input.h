/* The user's text, from an argument, a file or stdin. */
#ifndef BOUGH_CLI_INPUT_H
#define BOUGH_CLI_INPUT_H

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

struct input {
    const char *name; /* of its source, for messages */
    char *text;       /* the caller frees it, also after a failure */
    size_t n_bytes;
};

/* The length of the byte-order mark that the text starts with, or 0. */
static inline size_t bom_length(const char *text, size_t n_bytes)
{
    return n_bytes >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
}

/* The length of the text without the white space at its end. */
size_t trimmed_length(const char *text, size_t n_bytes);

/* The length of the line that starts at byte `at`, without its break. */
size_t input_line_length(const struct input *input, size_t at);

/* Here and below, a `path` of NULL or "-" is stdin. */
bool input_is_stdin(const char *path);
const char *input_name(const char *path);

/* Whether writing to `output`, a file that exists, would destroy what `path` reads. */
bool input_is_file(const char *path, const char *output);

/* The rest return exit codes. */

/* Close the file with input_close(), which leaves stdin open. */
int input_open(const char *path, FILE **file);
void input_close(FILE *file);

/* These three drop a leading byte-order mark, and turn CRLF into LF. */
int input_read(const char *path, struct input *input);
int input_copy(const char *name, const char *text, struct input *input);
int input_copy_bytes(const char *name, const char *text, size_t n_bytes, struct input *input);

int input_read_exact(const char *path, struct input *input);

/* Refuses an input whose lines end in CR alone, given all of it. A CR among LFs is only text, or a
 * stray one would shift every later line. */
int input_check_line_ends(const char *name, const char *text, size_t n_bytes);

#endif
