#include "trees/profile.h"

#include "trees/describe.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum type { FLOAT, INT, BOOL };

static const struct number {
    const char *key, *other_key;
    enum type type;
    size_t offset, size;
} numbers[] = {
#define AT(name) offsetof(bough_sampling, name), sizeof(bough_sampling){0}.name
    {"temperature", NULL, FLOAT, AT(temperature)},
    {"top_k", NULL, INT, AT(top_k)},
    {"top_p", NULL, FLOAT, AT(top_p)},
    {"min_p", NULL, FLOAT, AT(min_p)},
    {"typical_p", "typ_p", FLOAT, AT(typical_p)},
    {"frequency_penalty", NULL, FLOAT, AT(frequency_penalty)},
    {"presence_penalty", NULL, FLOAT, AT(presence_penalty)},
    {"repetition_penalty", "repeat_penalty", FLOAT, AT(repeat_penalty)},
    {"repeat_last_n", NULL, INT, AT(penalty_window)},
    {"ignore_eos", NULL, BOOL, AT(ignore_end)},
#undef AT
};

static const void *number_in(const bough_sampling *sampling, const struct number *number)
{
    return (const char *)sampling + number->offset;
}

/* ---- A request's fields ---- */

struct given *given_create(struct call *call)
{
    struct given *given = calloc(1, sizeof *given);
    if (!given) {
        call_out_of_memory(call);
        return NULL;
    }
    given->n_holders = 1;
    settings_init(&given->settings);
    return given;
}

void given_free(struct given *given)
{
    if (!given || --given->n_holders > 0) return;
    if (!given->form) bough_grammar_free(given->settings.request.grammar);
    bough_reply_form_free(given->form);
    settings_release(&given->settings);
    json_decref(given->stop);
    free(given);
}

static json_t *list_stops(json_t *stop)
{
    json_t *list = json_array();
    if (json_string_length(stop) > 0) json_array_append(list, stop);
    for (size_t i = 0; i < json_array_size(stop); i++)
        if (json_string_length(json_array_get(stop, i)) > 0)
            json_array_append(list, json_array_get(stop, i));
    return list;
}

void given_note(struct given *given, const struct field *body)
{
    for (size_t i = 0; i < LENGTH_OF(numbers); i++)
        if (field_any(body, numbers[i].key, numbers[i].other_key, NULL).value)
            given->numbers |= 1U << i;
    given->has_bias = json_object_get(body->value, "logit_bias");
    given->has_stop = json_object_get(body->value, "stop");
    given->stop = list_stops(json_object_get(body->value, "stop"));
    if (!given->stop) call_out_of_memory(body->call);

    static const char *const clearing[] = {"response_format", "json_schema", "grammar", "regex"};
    given->has_format = given->settings.format.source.bytes;
    for (size_t i = 0; i < LENGTH_OF(clearing); i++)
        given->has_format |= json_object_get(body->value, clearing[i]) != NULL;
}

void given_read(struct given *given, const struct field *body)
{
    settings_take_sampling(body, &given->settings);
    given_note(given, body);
}

/* ---- Profiles ---- */

struct profile profile_with(struct profile profile, struct given *given)
{
    const struct task_request *request = &given->settings.request;
    for (size_t i = 0; i < LENGTH_OF(numbers); i++)
        if (given->numbers >> i & 1)
            memcpy((char *)&profile.sampling + numbers[i].offset,
                   number_in(&request->sampling, &numbers[i]), numbers[i].size);
    if (given->has_bias) profile.bias = request->n_bias > 0 ? given : NULL;
    if (given->has_stop) profile.stop = json_array_size(given->stop) > 0 ? given : NULL;
    if (given->has_format) profile.format = request->grammar || given->is_opaque ? given : NULL;
    return profile;
}

static void assign(struct given **holder, struct given *given)
{
    if (given) given->n_holders++;
    given_free(*holder);
    *holder = given;
}

void profile_assign(struct profile *profile, struct profile from)
{
    profile->sampling = from.sampling;
    assign(&profile->bias, from.bias);
    assign(&profile->stop, from.stop);
    assign(&profile->format, from.format);
}

bool profile_equals(const struct profile *a, const struct profile *b)
{
    for (const struct number *number = numbers; number < numbers + LENGTH_OF(numbers); number++)
        if (memcmp(number_in(&a->sampling, number), number_in(&b->sampling, number),
                   number->size) != 0)
            return false;
    return a->bias == b->bias && a->stop == b->stop && a->format == b->format;
}

static const struct task_request *request_of(const struct given *given)
{
    static const struct task_request none = {0};
    return given ? &given->settings.request : &none;
}

bough_status profile_apply(const struct profile *profile, bough_tree *tree, bough_branch branch)
{
    const struct task_request *bias = request_of(profile->bias);
    bough_status status = bough_branch_set_sampling(tree, branch, &profile->sampling);
    if (status == BOUGH_OK) status = bough_branch_set_bias(tree, branch, bias->bias, bias->n_bias);
    if (status != BOUGH_OK) return status;
    return bough_branch_set_tracker(tree, branch, request_of(profile->stop)->tracker);
}

bough_status profile_apply_format(const struct profile *profile, bough_tree *tree,
                                  bough_branch branch)
{
    return bough_branch_set_grammar(tree, branch, request_of(profile->format)->grammar);
}

/* ---- As JSON ---- */

const char *format_key(const struct given *format)
{
    static const char *const keys[] = {[BOUGH_GRAMMAR_GBNF] = "grammar",
                                       [BOUGH_GRAMMAR_REGEX] = "regex",
                                       [BOUGH_GRAMMAR_SCHEMA] = "json_schema"};
    return keys[format->settings.format.kind];
}

/* With six digits, so that 0.8 does not come back as 0.800000012. */
static json_t *describe_float(float value)
{
    char digits[32];
    snprintf(digits, sizeof digits, "%g", (double)value);
    return json_real(strtod(digits, NULL));
}

static json_t *describe_number(const bough_sampling *sampling, const struct number *number)
{
    const void *value = number_in(sampling, number);
    if (number->type == FLOAT) return describe_float(*(const float *)value);
    if (number->type == BOOL) return json_boolean(*(const bool *)value);
    int32_t count = *(const int32_t *)value;
    return json_integer(count == INT32_MAX ? -1 : count);
}

static json_t *describe_bias(const struct task_request *request, const bough_model *model)
{
    json_t *list = json_array();
    for (size_t i = 0; i < request->n_bias; i++) {
        bough_bias_entry entry = request->bias[i];
        list_add(&list, json_pack("{s:i, s:o, s:o}", "id", entry.token, "text",
                                  spell_token(model, entry.token), "value",
                                  isinf(entry.value) ? json_false() : describe_float(entry.value)));
    }
    return list;
}

static json_t *describe_format(const struct given *format)
{
    if (!format) return json_null();
    const struct text *source = &format->settings.format.source;
    return json_pack("{s:s, s:o}", "kind", format_key(format), "source",
                     source->bytes ? json_stringn(source->bytes, source->n_bytes) : json_null());
}

json_t *profile_describe(const struct profile *profile, const bough_model *model)
{
    json_t *shown =
        json_pack("{s:o, s:o, s:o}", "bias", describe_bias(request_of(profile->bias), model),
                  "stop", profile->stop ? json_copy(profile->stop->stop) : json_array(), "format",
                  describe_format(profile->format));
    for (size_t i = 0; i < LENGTH_OF(numbers); i++)
        object_set(&shown, numbers[i].key, describe_number(&profile->sampling, &numbers[i]));
    return shown;
}
