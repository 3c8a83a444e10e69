#include "result.h"

#include "program.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

json_t *result_append(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0) return array;
    json_decref(array);
    return NULL;
}

json_t *result_add(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) == 0) return object;
    json_decref(object);
    return NULL;
}

json_t *result_tokens(const bough_token *tokens, size_t n_tokens)
{
    json_t *array = json_array();
    for (size_t i = 0; i < n_tokens; i++) array = result_append(array, json_integer(tokens[i]));
    return array;
}

json_t *result_logprob(double logprob)
{
    return json_real(isfinite(logprob) ? logprob : -FLT_MAX);
}

json_t *result_seed(uint64_t seed)
{
    return json_sprintf("%" PRIu64, seed);
}

int result_print(json_t *value, const char *after)
{
    /* A terminal would obey some characters that JSON lets through. */
    size_t flags = JSON_ENCODE_ANY | (isatty(STDOUT_FILENO) ? JSON_ENSURE_ASCII : 0);
    char *text = json_dumps(value, flags | JSON_REAL_PRECISION(9));
    json_decref(value);
    if (!text) return fail("out of memory");
    printf("%s%s", text, after);
    free(text);
    return EXIT_OK;
}
