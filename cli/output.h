/* Where the results of --input go: stdout, or --output's file, which may have some already. */
#ifndef BOUGH_CLI_OUTPUT_H
#define BOUGH_CLI_OUTPUT_H

#include "json_text.h"
#include "jsonl.h"
#include "replacement.h"

#include <jansson.h>
#include <stdint.h>

/* What a result starts with. */
struct label {
    size_t index;      /* among the input's lines that are not blank */
    uint64_t settings; /* from settings_hash() */
    uint64_t line;     /* a hash of its text */
    int status;        /* the exit code that it would have had alone */
};

/* A result's line, without its break, for free(); NULL if memory ran out. `id` may be empty. Takes
 * over `fields`, an object that is not. */
char *output_format(const struct label *label, struct span id, json_t *fields);

enum output_stage {
    OUTPUT_SKIPS,    /* the file has had every result so far */
    OUTPUT_REWRITES, /* one is missing before its end, so a new file is being put together */
    OUTPUT_APPENDS
};

struct output {
    const char *path; /* NULL for stdout */
    FILE *file;
    enum output_stage stage;
    struct replacement next; /* its file is NULL unless a rewrite is under way */

    struct jsonl old;
    struct jsonl_line ahead; /* the first of its results that no line has claimed, if it has text */
    struct label ahead_label;
    off_t n_skipped_bytes;
    size_t n_claimed; /* one past the index of the last result that was kept, */
    size_t n_written; /* and of the last that was written */
};

/* All return exit codes, and lose no result when they fail. Close it after any failure too. */

int output_open(const char *path, struct output *output);

/* Call for each line of the input in turn, with all of its label but the status. If the file has
 * its result, `*found` is set, with the status; and so is `*text`, for free(), if it has to be
 * written again in its turn. A result for other settings or another line is refused. */
int output_find(struct output *output, struct label *label, bool *found, char **text);

/* Call in the order of the indices. */
int output_write(struct output *output, size_t index, const char *text);

int output_close(struct output *output);

#endif
