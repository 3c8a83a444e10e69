/* The two calls of Jansson that do not say when they have run out of memory. */
#ifndef BOUGH_BASE_JSON_H
#define BOUGH_BASE_JSON_H

#include "base/error.h"

#include <errno.h>
#include <jansson.h>

/* json_loadb(), which by itself takes a lack of memory for bad syntax. Fails for that lack alone:
 * a text that is no JSON gives BOUGH_OK, and NULL in `*value`. */
static inline bough_status parse_json(const char *text, size_t n_bytes, size_t flags,
                                      json_error_t *error, json_t **value)
{
    errno = 0;
    *value = json_loadb(text, n_bytes, flags, error);
    return !*value && errno == ENOMEM ? FAIL_NO_MEMORY() : BOUGH_OK;
}

/* json_copy(), which by itself leaves out the members that it has no room for. NULL on failure. */
static inline json_t *copy_json(json_t *value)
{
    json_t *copy = json_copy(value);
    if (json_object_size(copy) == json_object_size(value) &&
        json_array_size(copy) == json_array_size(value))
        return copy;
    json_decref(copy);
    return NULL;
}

#endif
