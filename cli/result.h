/* Putting a command's result together as JSON. NULL stands for a value that ran out of memory:
 * every function passes it on, and takes over the values that it is given. */
#ifndef BOUGH_CLI_RESULT_H
#define BOUGH_CLI_RESULT_H

#include "bough.h"

#include <jansson.h>

json_t *result_append(json_t *array, json_t *item);
json_t *result_add(json_t *object, const char *key, json_t *value);

json_t *result_tokens(const bough_token *tokens, size_t n_tokens);

/* Finite, since JSON has no infinity and a damaged model can give one. */
json_t *result_logprob(double logprob);

/* In a string, since most readers would round the number. */
json_t *result_seed(uint64_t seed);

/* Writes the value and then `after` to stdout. Returns an exit code. */
int result_print(json_t *value, const char *after);

#endif
