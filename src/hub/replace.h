/* Writing a file in pieces, so that after any failure or kill it is whole or as it was.
 *
 * The pieces go to a hidden file beside it, whose name follows from the file's own. So a kill
 * leaves that one behind and no more, until the next writer removes it. Writers of one file take
 * turns. */
#ifndef BOUGH_HUB_REPLACE_H
#define BOUGH_HUB_REPLACE_H

#include "hub/files.h"

struct replacement {
    const char *path; /* as the caller gave it, for messages */
    struct path target, hidden;
    int fd;
};

/* A link is followed. Only a regular file is replaced, and its permissions are kept. */
bough_status replace_begin(struct replacement *file, const char *path);

bough_status replace_write(struct replacement *file, const void *bytes, size_t n_bytes);

/* Puts the new file in place if `status` is BOUGH_OK, and otherwise drops it and passes that on.
 * Call it after every begin that worked. */
bough_status replace_end(struct replacement *file, bough_status status);

#endif
