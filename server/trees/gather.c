#include "trees/gather.h"

#include "trees/describe.h"

#include <string.h>

/* A choice's "text" is a list of pieces until it finishes. */
static json_t *join(json_t *pieces)
{
    struct text text = {0};
    for (size_t i = 0; i < json_array_size(pieces); i++)
        text_add(&text, json_string_value(json_array_get(pieces, i)),
                 json_string_length(json_array_get(pieces, i)));
    json_t *joined = json_stringn(text.failed ? NULL : text.bytes, text.n_bytes);
    text_release(&text);
    return joined;
}

static json_t *sum_up(json_t *choices, json_t *done)
{
    json_t *list = json_array(), *choice;
    const char *id;
    json_object_foreach(choices, id, choice) list_add(&list, json_incref(choice));
    json_t *first = json_array_get(list, 0), *answer = json_incref(done);
    json_object_del(answer, "type");
    if (first) object_set(&answer, "text", json_incref(json_object_get(first, "text")));
    object_set(&answer, "finish_reason",
               first ? json_incref(json_object_get(first, "finish_reason")) : json_null());
    object_set(&answer, "choices", list);
    return answer;
}

/* Returns nonzero if memory ran out. */
static int add_event(json_t *choices, json_t *news, json_t **answer)
{
    const char *type = json_string_value(json_object_get(news, "type"));
    if (strcmp(type, "done") == 0) return !(*answer = sum_up(choices, news));
    json_t *branches = json_object_get(news, "branches");
    int failed = 0;
    for (size_t i = 0; i < json_array_size(branches); i++) {
        const char *id = json_string_value(json_object_get(json_array_get(branches, i), "id"));
        failed |= json_object_set_new(choices, id,
                                      json_pack("{s:s, s:[], s:[]}", "id", id, "text", "tokens"));
    }
    if (branches) return failed;
    json_t *choice = json_object_get(choices, json_string_value(json_object_get(news, "id")));
    if (!choice) return 0; /* it failed before the start */
    json_t *pieces = json_object_get(choice, "text");
    failed |= json_array_append(pieces, json_object_get(news, "text"));
    if (strcmp(type, "token") == 0)
        return failed |
               json_array_append(json_object_get(choice, "tokens"), json_object_get(news, "token"));
    json_object_del(news, "type");
    failed |= json_object_set_new(news, "text", join(pieces));
    return failed | json_object_update(choice, news);
}

bool gather_event(json_t *choices, json_t *event, json_t **answer)
{
    int failed = add_event(choices, event, answer);
    json_decref(event);
    return !failed;
}
