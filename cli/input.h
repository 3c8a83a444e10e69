/* The user's text, from an argument, a file or stdin. */
#ifndef BOUGH_CLI_INPUT_H
#define BOUGH_CLI_INPUT_H

#include <stddef.h>

/* Whatever its source, it has no leading byte-order mark, and its CRLFs have become LFs. */
struct input {
    const char *name; /* of its source, for messages */
    char *text;       /* the caller frees it, also after a failure */
    size_t n_bytes;
};

/* Both return an exit code. A `path` of NULL or "-" is stdin. */
int input_read(const char *path, struct input *input);
int input_copy(const char *name, const char *text, struct input *input);

#endif
