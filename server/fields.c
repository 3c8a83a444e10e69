#include "fields.h"

#include "foreign.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct field below(const struct field *parent, json_t *value, const char *key, size_t index)
{
    if (json_is_null(value) || !call_is_well(parent->call)) value = NULL;
    return (struct field){parent->call, value, parent, key, index, NULL};
}

struct field field_get(const struct field *object, const char *key)
{
    if (object->unread) json_object_del(object->unread, key);
    return below(object, json_object_get(object->value, key), key, 0);
}

struct field field_item(const struct field *array, size_t index)
{
    return below(array, json_array_get(array->value, index), NULL, index);
}

struct field field_any(const struct field *object, const char *key, ...)
{
    struct field found = field_get(object, key);
    va_list others;
    va_start(others, key);
    while ((key = va_arg(others, const char *))) {
        struct field other = field_get(object, key);
        if (!other.value) continue;
        if (!found.value) found = other;
        if (!json_equal(found.value, other.value))
            field_refuse(other, "is another name for %s, and the two differ", found.key);
    }
    va_end(others);
    return found;
}

struct field_name field_name(const struct field *field)
{
    if (!field->parent) return (struct field_name){""};
    struct field_name name = field_name(field->parent);
    size_t length = strlen(name.text);
    if (field->key)
        snprintf(name.text + length, sizeof name.text - length, "%s%s", length ? "." : "",
                 field->key);
    else
        snprintf(name.text + length, sizeof name.text - length, "[%zu]", field->index);
    return name;
}

bool field_refuse(struct field field, const char *format, ...)
{
    char cause[sizeof field.call->fault.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    struct field_name name = field_name(&field);
    return call_refuse(field.call, name.text, "%s", cause);
}

bool field_check(struct field field, bough_status status)
{
    if (status == BOUGH_OK) return call_is_well(field.call);
    struct field_name name = field_name(&field);
    return call_check(field.call, name.text, status, NULL);
}

static bool with_code(struct field field, const char *code, const char *cause)
{
    if (!call_is_well(field.call)) return false;
    field_refuse(field, "%s", cause);
    field.call->fault.code = code;
    return false;
}

bool field_expect(struct field field, const char *kind)
{
    static const char *const kinds[] = {
        [JSON_OBJECT] = "an object",   [JSON_ARRAY] = "an array", [JSON_STRING] = "a string",
        [JSON_INTEGER] = "an integer", [JSON_REAL] = "a decimal", [JSON_TRUE] = "a boolean",
        [JSON_FALSE] = "a boolean",    [JSON_NULL] = "null"};
    char cause[160];
    snprintf(cause, sizeof cause, "has to be %s, not %s", kind,
             kinds[field.value ? json_typeof(field.value) : JSON_NULL]);
    return with_code(field, "invalid_type", cause);
}

struct field field_need(struct field field)
{
    if (!field.value) with_code(field, "missing_required_parameter", "is missing");
    return field;
}

static bool is_kind(struct field field, bool fits, const char *kind)
{
    return field.value && call_is_well(field.call) && (fits || field_expect(field, kind));
}

bool field_is_object(struct field field)
{
    return is_kind(field, json_is_object(field.value), "an object");
}

bool field_is_array(struct field field)
{
    return is_kind(field, json_is_array(field.value), "an array");
}

bool field_bool(struct field field, bool *value)
{
    if (!is_kind(field, json_is_boolean(field.value), "a boolean")) return false;
    *value = json_is_true(field.value);
    return true;
}

bool field_int64(struct field field, int64_t min, int64_t max, int64_t *value)
{
    double real = json_real_value(field.value);
    bool is_whole = json_is_real(field.value) && real == floor(real) && fabs(real) <= 0x1p53;
    if (!is_kind(field, json_is_integer(field.value) || is_whole, "an integer")) return false;
    int64_t number = is_whole ? (int64_t)real : json_integer_value(field.value);
    if (number < min && max == INT64_MAX)
        return field_refuse(field, "has to be at least %" PRId64 ", not %" PRId64, min, number);
    if (number < min || number > max)
        return field_refuse(field, "has to be from %" PRId64 " to %" PRId64 ", not %" PRId64, min,
                            max, number);
    *value = number;
    return true;
}

bool field_int(struct field field, int32_t min, int32_t max, int32_t *value)
{
    int64_t number = 0;
    if (!field_int64(field, min, max, &number)) return false;
    *value = (int32_t)number;
    return true;
}

bool field_float(struct field field, double min, double max, float *value)
{
    if (!is_kind(field, json_is_number(field.value), "a number")) return false;
    double number = json_number_value(field.value);
    if (number < min || number > max)
        return field_refuse(field, "has to be from %g to %g, not %g", min, max, number);
    *value = (float)number;
    return true;
}

bool field_bytes(struct field field, const char **text, size_t *n_bytes)
{
    if (!is_kind(field, json_is_string(field.value), "a string")) return false;
    *text = json_string_value(field.value);
    *n_bytes = json_string_length(field.value);
    return true;
}

bool field_string(struct field field, const char **text)
{
    const char *bytes;
    size_t n_bytes;
    if (!field_bytes(field, &bytes, &n_bytes)) return false;
    if (strlen(bytes) != n_bytes) return field_refuse(field, "cannot hold U+0000");
    *text = bytes;
    return true;
}

bool field_choice(struct field field, const char *words, int *index)
{
    const char *text = "";
    if (!field_string(field, &text)) return false;
    const char *word = words;
    for (int i = 0; *word; i++) {
        size_t length = strcspn(word, "|");
        if (length == strlen(text) && memcmp(word, text, length) == 0) {
            *index = i;
            return true;
        }
        word += length + (word[length] == '|');
    }
    return field_refuse(field, "'%.60s' is not supported; it takes %s", text, words);
}

bool field_tokens(struct field field, int32_t n_vocab, bough_token **tokens, size_t *n_tokens)
{
    if (!field_is_array(field)) return false;
    size_t n = json_array_size(field.value);
    bough_token *ids = calloc(n + 1, sizeof *ids);
    if (!ids) return call_out_of_memory(field.call);
    for (size_t i = 0; i < n; i++) {
        if (field_int(field_need(field_item(&field, i)), 0, n_vocab - 1, &ids[i])) continue;
        free(ids);
        return false;
    }
    *tokens = ids;
    *n_tokens = n;
    return true;
}

bool field_is_batch(struct field field)
{
    json_t *first = json_array_get(field.value, 0);
    return first && !json_is_number(first);
}

void field_watch(struct field *object)
{
    object->unread = json_copy(object->value);
    if (!object->unread) call_out_of_memory(object->call);
}

void field_unwatch(struct field *object, bool refuse)
{
    const char *key;
    json_t *value;
    json_object_foreach(object->unread, key, value)
    {
        if (refuse && !json_is_null(value))
            with_code(below(object, value, key, 0), "unknown_parameter", "is not a known field");
    }
    json_decref(object->unread);
    object->unread = NULL;
}

bool fields_read(struct call *call, void (*read)(const struct field *body, void *user), void *user)
{
    struct field body = {.call = call, .value = call->body};
    field_watch(&body);
    field_string(field_get(&body, "model"), &(const char *){NULL});
    read(&body, user);
    foreign_vet(&body);
    field_unwatch(&body, call->server->options.strict);
    return call_is_well(call);
}
