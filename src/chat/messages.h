/* A conversation's messages: from what a caller sends to what one template reads. */
#ifndef BOUGH_CHAT_MESSAGES_H
#define BOUGH_CHAT_MESSAGES_H

#include "bough.h"

#include <jansson.h>

/* Bytes that UTF-8 never has, and that a template passes on like any character. */
#define MARK_PICTURE "\xFE"
#define MARK_SEAM "\xFD" /* the reply that a branch holds already */
#define MARK_OPEN "\xFC" /* the end of a last message that is to go on */

/* Whether the object has this very string under the key. */
bool field_equals(const json_t *object, const char *key, const char *text);

/* Parses what `name` calls it in errors, which has to be of this type. */
bough_status chat_json_read(const char *name, const char *text, json_type type, json_t **value);

/* Checks plain messages, and makes JSON of them, with an image part for each attachment. */
bough_status messages_from_plain(const bough_model *model, const bough_message *messages,
                                 size_t n_messages, const bough_chat_options *options,
                                 json_t **json);

/* Checks messages and brings them to one form. No field is null. Each content is a string, or an
 * array of {"type": "text", "text": ...} and {"type": "image"}. A call's arguments are an object,
 * unless they were a string that holds none. With a model, it has to be able to spell the text. */
bough_status messages_settle(json_t *messages, const bough_model *model, size_t *n_images);

enum { MAX_PLACEHOLDER_BYTES = 128 };

/* What a template makes of contents and roles. */
struct shape {
    bool takes_parts;  /* a user's content may be an array */
    bool needs_parts;  /* every content has to be one */
    bool lacks_system; /* it refuses a system message, or drops it */
    bool knows_developer;
    char placeholder[MAX_PLACEHOLDER_BYTES]; /* what it writes for an image, or empty */
};

/* A copy of settled messages in that shape, for jinja_render(). An image that the template has no
 * placeholder for becomes a MARK_PICTURE in the text. With `is_open`, the last text is followed by
 * MARK_OPEN and a space. Contents may also be null. */
bough_status messages_shape(const json_t *messages, const struct shape *shape, bool is_open,
                            json_t **shaped);

/* A string for jinja_render() that may become control tokens, or NULL. */
json_t *trusted_string(const char *text, size_t n_bytes);

#endif
