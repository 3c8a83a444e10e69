/* Settled messages in the shape that one template reads. */
#include "base/json.h"
#include "chat/messages.h"

#include "base/util.h"
#include "chat/builder.h"
#include "jinja/jinja.h"

#include <string.h>

/* Frees the text. NULL after a failure. */
static json_t *finish_string(struct builder *text)
{
    json_t *string = built_string(text);
    bough_free(text->bytes);
    return string;
}

json_t *trusted_string(const char *text, size_t n_bytes)
{
    struct builder string = {0};
    build_text(&string, JINJA_TRUSTED);
    build_bytes(&string, text, n_bytes);
    build_text(&string, JINJA_TRUSTED);
    return finish_string(&string);
}

/* ---- Contents ---------------------------------------------------------------------------- */

static const json_t *text_of(const json_t *part)
{
    return json_object_get(part, "text");
}

/* Takes `text`. */
static json_t *text_part(json_t *text)
{
    return json_pack("{ss so}", "type", "text", "text", text);
}

/* A new array of the content's parts. */
static json_t *parts_of(const json_t *message)
{
    json_t *content = json_object_get(message, "content");
    if (json_is_array(content)) return copy_json(content);
    return json_pack("[o]", text_part(json_incref(content)));
}

/* Texts in a row are lines, as other servers have it. */
static json_t *joined(const json_t *parts)
{
    struct builder text = {0};
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *string = text_of(json_array_get(parts, i));
        if (string && i > 0 && text_of(json_array_get(parts, i - 1))) build_text(&text, "\n");
        if (string)
            build_string(&text, string);
        else
            build_text(&text, MARK_PICTURE);
    }
    return finish_string(&text);
}

/* These three return Jansson's 0 or -1. */

/* Adds to the text at the start or the end of the parts; next to an image, that is a new part. */
static int add_text(json_t *parts, bool at_start, const char *bytes, size_t n_bytes)
{
    size_t n = json_array_size(parts), index = at_start ? 0 : n - 1;
    const json_t *old = text_of(json_array_get(parts, index));
    struct builder text = {0};
    if (!at_start) build_string(&text, old);
    build_bytes(&text, bytes, n_bytes);
    if (at_start) build_string(&text, old);
    json_t *part = text_part(finish_string(&text));
    if (old) return json_array_set_new(parts, index, part);
    return json_array_insert_new(parts, at_start ? 0 : n, part);
}

static int add_system(json_t *parts, const json_t *system)
{
    json_t *own = parts_of(system);
    json_t *text = own && add_text(own, false, "\n\n", 2) == 0 ? joined(own) : NULL;
    int result =
        text ? add_text(parts, true, json_string_value(text), json_string_length(text)) : -1;
    json_decref(text);
    json_decref(own);
    return result;
}

static int set_content(json_t *message, json_t *parts, const struct shape *shape)
{
    size_t n = json_array_size(parts), n_images = 0;
    for (size_t i = 0; i < n; i++) n_images += !text_of(json_array_get(parts, i));
    bool may_be_parts =
        shape->needs_parts || (shape->takes_parts && field_equals(message, "role", "user"));
    if (may_be_parts && (n_images > 0 ? *shape->placeholder != '\0' : n > 1))
        return json_object_set(message, "content", parts);
    json_t *text = joined(parts);
    return json_object_set_new(message, "content",
                               shape->needs_parts ? json_pack("[o]", text_part(text)) : text);
}

/* ---- Messages ---------------------------------------------------------------------------- */

static bool is_system(const json_t *message, const struct shape *shape)
{
    return field_equals(message, "role", "system") ||
           (field_equals(message, "role", "developer") && !shape->knows_developer);
}

/* Templates spell control tokens with these, as in '<|' + role + '|>'. Other roles are text. */
static int set_role(json_t *message, const struct shape *shape)
{
    static const char *const roles[] = {"user",    "assistant", "developer",  "tool",
                                        "ipython", "function",  "observation"};
    const char *role = is_system(message, shape) ? "system" : NULL;
    for (size_t i = 0; i < COUNT_OF(roles) && !role; i++)
        if (field_equals(message, "role", roles[i])) role = roles[i];
    return role ? json_object_set_new(message, "role", trusted_string(role, strlen(role))) : 0;
}

/* `system`, if not NULL, goes before its text. NULL after a failure. */
static json_t *shape_message(json_t *message, const json_t *system, const struct shape *shape,
                             bool is_open)
{
    json_t *shaped = copy_json(message);
    int failed = !shaped;
    if (!json_is_null(json_object_get(message, "content"))) {
        json_t *parts = parts_of(message);
        if (system) failed |= add_system(parts, system);
        if (is_open) failed |= add_text(parts, false, MARK_OPEN " ", 2);
        failed |= !parts || set_content(shaped, parts, shape);
        json_decref(parts);
    }
    if (!failed && set_role(shaped, shape) == 0) return shaped;
    json_decref(shaped);
    return NULL;
}

bough_status messages_shape(const json_t *messages, const struct shape *shape, bool is_open,
                            json_t **shaped)
{
    *shaped = json_array();
    for (size_t i = 0, n = json_array_size(messages); i < n; i++) {
        const json_t *system = NULL;
        if (shape->lacks_system && is_system(json_array_get(messages, i), shape) &&
            field_equals(json_array_get(messages, i + 1), "role", "user"))
            system = json_array_get(messages, i++);
        json_t *message =
            shape_message(json_array_get(messages, i), system, shape, is_open && i == n - 1);
        if (json_array_append_new(*shaped, message) != 0) return FAIL_NO_MEMORY();
    }
    return BOUGH_OK;
}
