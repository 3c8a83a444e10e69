/* What one line of --input asks for. */
#ifndef BOUGH_CLI_LINE_H
#define BOUGH_CLI_LINE_H

#include "flags.h"
#include "json_text.h"

#include <jansson.h>

enum { MAX_LINE_MIB = 16 };

/* The spans point into the line's text, and are empty for a field that is absent or null. */
struct line {
    struct span id, messages; /* as JSON */
    json_t *prompt;           /* a string, or NULL; the caller gives it up, also after a failure */
    struct seed_flag seed;
    int32_t max_tokens; /* 0 unless given */
};

/* `text` ends in a NUL. Returns an exit code. A line that is refused for one field still has its
 * id. */
int line_parse(const char *text, size_t n_bytes, struct line *line);

#endif
