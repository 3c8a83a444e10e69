/* Where a text stopped matching a grammar, for people. */
#ifndef BOUGH_CLI_PLACE_H
#define BOUGH_CLI_PLACE_H

#include <stddef.h>

struct place {
    size_t line, column; /* from 1; columns are characters */
    char words[512];     /* such as: 'x}' cannot follow '{"a": ' */
};

struct place describe_place(const char *text, size_t n_bytes, size_t offset);

#endif
