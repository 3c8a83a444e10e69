/* Reads a request's JSON. A value of the wrong kind is a 400 that names its field. */
#ifndef SERVER_FIELDS_H
#define SERVER_FIELDS_H

#include "call.h"

/* A value and the way to it, as in "messages[2].content". Its value is NULL if it is absent or
 * null, and once the call has a fault. The parent has to outlast it. */
struct field {
    struct call *call;
    json_t *value;
    const struct field *parent;
    const char *key; /* NULL for an item, */
    size_t index;    /* which has this */
    /* NULL, or a copy of the object that field_get() takes its keys out of. */
    json_t *unread;
};

struct field field_get(const struct field *object, const char *key);
struct field field_item(const struct field *array, size_t index);

/* The first that is given of a field's spellings, which end in NULL. They may not differ. */
__attribute__((sentinel)) struct field field_any(const struct field *object, const char *key, ...);

struct field_name {
    char text[160];
};

struct field_name field_name(const struct field *field);

/* As call_refuse() and call_check(). */
__attribute__((format(printf, 2, 3))) bool field_refuse(struct field field, const char *format,
                                                        ...);
bool field_check(struct field field, bough_status status);
bool field_expect(struct field field, const char *kind); /* "a string" */

/* Refuses a field that is absent, and passes it on. */
struct field field_need(struct field field);

/* These say whether the field is given and good. If not, they leave the result as it is. */
bool field_is_object(struct field field);
bool field_is_array(struct field field);
bool field_bool(struct field field, bool *value);
bool field_int64(struct field field, int64_t min, int64_t max, int64_t *value);
bool field_int(struct field field, int32_t min, int32_t max, int32_t *value);
bool field_float(struct field field, double min, double max, float *value);
bool field_bytes(struct field field, const char **text, size_t *n_bytes);
bool field_string(struct field field, const char **text); /* one without a NUL in it */

/* `words` reads "none|auto|required", and `index` counts in it. */
bool field_choice(struct field field, const char *words, int *index);

/* A list of token ids, for free(). */
bool field_tokens(struct field field, int32_t n_vocab, bough_token **tokens, size_t *n_tokens);

/* Whether a field that takes a text, a list of tokens or a list of either has the last. */
bool field_is_batch(struct field field);

/* Starts and ends the watch for keys that nobody gets. With `refuse`, the first is a fault. */
void field_watch(struct field *object);
void field_unwatch(struct field *object, bool refuse);

/* Has `read` read the call's body, and then deals with the fields that are left: those of other
 * servers that would change the output are refused. Says whether all is well. */
bool fields_read(struct call *call, void (*read)(const struct field *body, void *user), void *user);

#endif
