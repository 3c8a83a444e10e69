/* A new file that takes the place of another only once it is whole. A link is followed. */
#ifndef BOUGH_CLI_REPLACEMENT_H
#define BOUGH_CLI_REPLACEMENT_H

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

struct replacement {
    FILE *file;
    char target[PATH_MAX], draft[PATH_MAX + 16];
};

/* These set errno when they fail. */

bool replacement_open(const char *path, struct replacement *replacement);

/* The file stays open, and the caller closes it. After a failure it has been removed. */
bool replacement_commit(struct replacement *replacement);

bool file_replace(const char *path, const char *bytes, size_t n_bytes);

#endif
