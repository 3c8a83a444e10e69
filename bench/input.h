/* How the benchmarks' C programs take their input, and give up. */
#ifndef BOUGH_BENCH_INPUT_H
#define BOUGH_BENCH_INPUT_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static inline void check(bool ok, const char *what)
{
    if (ok) return;
    fprintf(stderr, "bench: %s\n", what);
    exit(2);
}

static inline int number(const char *text)
{
    return (int)strtol(text, NULL, 10);
}

/* Token ids from stdin, with white space between. Returns how many. */
static inline int read_tokens(int32_t *tokens, int most)
{
    int n = 0;
    for (char word[16]; n < most && scanf("%15s", word) == 1;) tokens[n++] = number(word);
    return n;
}

#endif
