#include "chat/messages.h"

#include "base/error.h"
#include "base/json.h"
#include "base/util.h"
#include "engine/vocab_text.h"

#include <stdio.h>
#include <string.h>

enum { MAX_MESSAGES = 1 << 20, MAX_PATH_BYTES = 96 };

/* Escapes make JSON longer than its text. */
#define MAX_JSON_BYTES (2 * BOUGH_MAX_TEXT_BYTES)

bool field_equals(const json_t *object, const char *key, const char *text)
{
    const json_t *value = json_object_get(object, key);
    return json_is_string(value) && json_string_length(value) == strlen(text) &&
           strcmp(json_string_value(value), text) == 0;
}

/* Takes `value`, which may be NULL after a failure. */
static bough_status set(json_t *object, const char *key, json_t *value)
{
    return json_object_set_new(object, key, value) == 0 ? BOUGH_OK : FAIL_NO_MEMORY();
}

bough_status chat_json_read(const char *name, const char *text, json_type type, json_t **value)
{
    size_t n_bytes = strlen(text);
    if (n_bytes > MAX_JSON_BYTES)
        return FAIL(BOUGH_ELIMIT, "%s: %zu bytes, and the limit is %zu", name, n_bytes,
                    MAX_JSON_BYTES);
    json_error_t error;
    TRY(parse_json(text, n_bytes, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error, value));
    if (!*value)
        return FAIL(BOUGH_EINVAL, "%s: not JSON: line %d, column %d: %s", name, error.line,
                    error.column, error.text);
    if (json_typeof(*value) == type) return BOUGH_OK;
    return FAIL(BOUGH_EINVAL, "%s: has to be %s", name,
                type == JSON_ARRAY ? "an array" : "an object");
}

static bough_status check_count(size_t n_messages)
{
    if (n_messages == 0) return FAIL(BOUGH_EINVAL, "messages: a conversation needs at least one");
    if (n_messages > MAX_MESSAGES)
        return FAIL(BOUGH_ELIMIT, "messages: there are %zu, and the limit is %d", n_messages,
                    MAX_MESSAGES);
    return BOUGH_OK;
}

static bough_status check_total(size_t n_bytes)
{
    if (n_bytes <= BOUGH_MAX_TEXT_BYTES) return BOUGH_OK;
    return FAIL(BOUGH_ELIMIT, "the messages together have more than %zu bytes",
                BOUGH_MAX_TEXT_BYTES);
}

/* ---- Plain messages ---------------------------------------------------------------------- */

static bough_status check_plain(const bough_model *model, const bough_message *messages,
                                size_t n_messages)
{
    TRY(check_count(n_messages));
    size_t n_total = 0;
    for (size_t i = 0; i < n_messages; i++) {
        const bough_message *message = &messages[i];
        if (!message->role || !message->content)
            return FAIL(BOUGH_EINVAL, "message %zu has a NULL role or content", i);
        char name[MAX_PATH_BYTES];
        snprintf(name, sizeof name, "the role of message %zu", i);
        TRY(text_check(model, message->role, strlen(message->role), name));
        snprintf(name, sizeof name, "message %zu (%.32s)", i, message->role);
        TRY(text_check(model, message->content, message->n_bytes, name));
        n_total += message->n_bytes;
        TRY(check_total(n_total));
    }
    return BOUGH_OK;
}

static bough_status check_owners(const bough_chat_options *options, size_t n_messages)
{
    for (size_t i = 0; i < options->n_attachments; i++) {
        const bough_attachment *attachment = &options->attachments[i];
        if (attachment->message >= n_messages)
            return FAIL(BOUGH_EINVAL, "attachment %zu is for message %zu, but there are %zu", i,
                        attachment->message, n_messages);
        if (i > 0 && attachment->message < attachment[-1].message)
            return FAIL(BOUGH_EINVAL, "attachment %zu is out of the order of the messages", i);
    }
    return BOUGH_OK;
}

bough_status messages_from_plain(const bough_model *model, const bough_message *messages,
                                 size_t n_messages, const bough_chat_options *options,
                                 json_t **json)
{
    TRY(check_plain(model, messages, n_messages));
    TRY(check_owners(options, n_messages));
    *json = json_array();
    int failed = 0;
    for (size_t i = 0, next = 0; i < n_messages; i++) {
        json_t *parts = json_array();
        for (; next < options->n_attachments && options->attachments[next].message == i; next++)
            failed |= json_array_append_new(parts, json_pack("{ss}", "type", "image"));
        failed |= json_array_append_new(parts, json_pack("{ss ss%}", "type", "text", "text",
                                                         messages[i].content, messages[i].n_bytes));
        failed |= json_array_append_new(
            *json, json_pack("{ss so}", "role", messages[i].role, "content", parts));
    }
    return failed ? FAIL_NO_MEMORY() : BOUGH_OK;
}

/* ---- Settling ---------------------------------------------------------------------------- */

struct settling {
    const bough_model *model;
    size_t n_images, n_content_bytes;
    char path[MAX_PATH_BYTES]; /* of the object that is being looked at */
};

static bough_status refuse(const struct settling *s, const char *key, const char *wanted)
{
    return FAIL(BOUGH_EINVAL, "%s%s%s: has to be %s", s->path, *key ? "." : "", key, wanted);
}

static bough_status check_string(const struct settling *s, const json_t *object, const char *key)
{
    const json_t *string = json_object_get(object, key);
    if (!json_is_string(string)) return refuse(s, key, "a string");
    if (!s->model) return BOUGH_OK;
    char name[2 * MAX_PATH_BYTES];
    snprintf(name, sizeof name, "%s.%s", s->path, key);
    return text_check(s->model, json_string_value(string), json_string_length(string), name);
}

static bough_status check_content(struct settling *s, const json_t *object, const char *key)
{
    TRY(check_string(s, object, key));
    s->n_content_bytes += json_string_length(json_object_get(object, key));
    return check_total(s->n_content_bytes);
}

static bough_status check_optional(const struct settling *s, const json_t *object, const char *key)
{
    return json_object_get(object, key) ? check_string(s, object, key) : BOUGH_OK;
}

/* transformers drops them too, since templates would print "None". */
static void drop_nulls(json_t *object)
{
    for (void *at = json_object_iter(object), *next; at; at = next) {
        next = json_object_iter_next(object, at);
        if (json_is_null(json_object_iter_value(at)))
            json_object_deln(object, json_object_iter_key(at), json_object_iter_key_len(at));
    }
}

static bough_status settle_part(struct settling *s, json_t *parts, size_t index)
{
    const json_t *part = json_array_get(parts, index);
    if (!json_is_object(part)) return refuse(s, "", "an object");
    json_t *settled;
    if (field_equals(part, "type", "image_url") || field_equals(part, "type", "image")) {
        s->n_images++;
        settled = json_pack("{ss}", "type", "image");
    } else if (field_equals(part, "type", "text") || field_equals(part, "type", "refusal")) {
        const char *key = json_string_value(json_object_get(part, "type"));
        TRY(check_content(s, part, key));
        settled = json_pack("{ss sO}", "type", "text", "text", json_object_get(part, key));
    } else {
        return refuse(s, "type", "\"text\" or \"image_url\"");
    }
    return json_array_set_new(parts, index, settled) == 0 ? BOUGH_OK : FAIL_NO_MEMORY();
}

static bough_status settle_arguments(struct settling *s, json_t *function)
{
    const json_t *arguments = json_object_get(function, "arguments");
    if (json_is_object(arguments)) return BOUGH_OK;
    TRY(check_optional(s, function, "arguments"));
    size_t n_bytes = json_string_length(arguments);
    if (n_bytes == 0) return set(function, "arguments", json_object());
    json_t *parsed;
    TRY(parse_json(json_string_value(arguments), n_bytes, JSON_ALLOW_NUL, NULL, &parsed));
    if (json_is_object(parsed)) return set(function, "arguments", parsed);
    json_decref(parsed); /* a model may have written anything, and the conversation goes on */
    return BOUGH_OK;
}

static bough_status settle_call(struct settling *s, json_t *calls, size_t index)
{
    json_t *call = json_array_get(calls, index), *function = json_object_get(call, "function");
    if (!json_is_object(call)) return refuse(s, "", "an object");
    if (!json_is_object(function)) return refuse(s, "function", "an object");
    drop_nulls(call);
    drop_nulls(function);
    TRY(check_optional(s, call, "id"));
    if (!json_object_get(call, "type")) TRY(set(call, "type", json_string("function")));
    size_t n = strlen(s->path);
    snprintf(s->path + n, sizeof s->path - n, ".function");
    TRY(check_string(s, function, "name"));
    return settle_arguments(s, function);
}

static bough_status settle_each(struct settling *s, json_t *message, const char *key,
                                bough_status (*settle)(struct settling *, json_t *, size_t))
{
    json_t *array = json_object_get(message, key);
    size_t n = strlen(s->path);
    for (size_t i = 0; i < json_array_size(array); i++) {
        snprintf(s->path + n, sizeof s->path - n, ".%s[%zu]", key, i);
        TRY(settle(s, array, i));
    }
    s->path[n] = '\0';
    return BOUGH_OK;
}

/* As in transformers, the reasoning is there under each name that templates read. */
static bough_status settle_reasoning(struct settling *s, json_t *message)
{
    static const char *const keys[] = {"reasoning_content", "thinking", "reasoning"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        json_t *reasoning = json_object_get(message, keys[i]);
        if (!reasoning) continue;
        TRY(check_string(s, message, keys[i]));
        if (!json_object_get(message, "thinking"))
            TRY(set(message, "thinking", json_incref(reasoning)));
        return set(message, "reasoning_content", json_incref(reasoning));
    }
    return BOUGH_OK;
}

static bough_status settle_message(struct settling *s, json_t *message)
{
    if (!json_is_object(message)) return refuse(s, "", "an object");
    drop_nulls(message);
    TRY(check_string(s, message, "role"));
    TRY(check_optional(s, message, "name"));
    TRY(check_optional(s, message, "tool_call_id"));
    TRY(settle_reasoning(s, message));

    const json_t *calls = json_object_get(message, "tool_calls");
    if (calls && !json_is_array(calls)) return refuse(s, "tool_calls", "an array");
    TRY(settle_each(s, message, "tool_calls", settle_call));

    const json_t *content = json_object_get(message, "content");
    if (json_is_array(content)) return settle_each(s, message, "content", settle_part);
    if (json_is_string(content)) return check_content(s, message, "content");
    if (!content && json_object_get(message, "refusal")) {
        TRY(check_content(s, message, "refusal"));
        return set(message, "content", json_incref(json_object_get(message, "refusal")));
    }
    if (!content &&
        (field_equals(message, "role", "assistant") || field_equals(message, "role", "tool")))
        return set(message, "content", json_string(""));
    return refuse(s, "content", "a string or an array of parts");
}

bough_status messages_settle(json_t *messages, const bough_model *model, size_t *n_images)
{
    TRY(check_count(json_array_size(messages)));
    struct settling s = {.model = model};
    for (size_t i = 0; i < json_array_size(messages); i++) {
        snprintf(s.path, sizeof s.path, "messages[%zu]", i);
        TRY(settle_message(&s, json_array_get(messages, i)));
    }
    *n_images = s.n_images;
    return BOUGH_OK;
}
