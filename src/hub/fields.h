/* Reading JSON that others wrote. Numbers are parsed as reals; every value may be NULL. */
#ifndef BOUGH_HUB_FIELDS_H
#define BOUGH_HUB_FIELDS_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* A real holds every integer up to here. */
#define MAX_EXACT_INTEGER ((uint64_t)1 << 53)

/* NULL for a field that is absent or null. */
static inline json_t *field(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

/* "" for anything but a string. */
static inline const char *text_of(const json_t *value)
{
    return json_is_string(value) ? json_string_value(value) : "";
}

static inline bool field_is(const json_t *object, const char *key, const char *text)
{
    return strcmp(text_of(field(object, key)), text) == 0;
}

static inline bool field_is_true(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

/* Whether the value is a whole number from 0 to `most`. */
static inline bool whole_number(const json_t *value, uint64_t most, uint64_t *number)
{
    double real = json_number_value(value);
    if (!json_is_number(value) || real < 0 || real > (double)most) return false;
    *number = (uint64_t)real;
    return (double)*number == real;
}

#endif
