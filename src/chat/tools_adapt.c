/* Rewriting messages so that a template shows the tools, past calls and their results. */
#include "chat/tools.h"

#include "base/alloc.h"
#include "chat/builder.h"
#include "chat/markup.h"
#include "chat/messages.h"
#include "jinja/jinja.h"

#include <string.h>
#include <xxhash.h>

/* With more digits, 0.1 would be shown to the model as 0.10000000000000001. */
#define FOR_PROMPT JSON_REAL_PRECISION(15)

/* ---- Contents ---------------------------------------------------------------------------- */

/* A content that is being put together: its text, after any parts that came before an image. */
struct content {
    json_t *parts; /* NULL while there is no image */
    struct builder text;
};

static void note(struct content *content, int jansson_result)
{
    if (jansson_result != 0) content->text.status = FAIL_NO_MEMORY();
}

static void end_text_part(struct content *content)
{
    struct builder *text = &content->text;
    if (text->n_bytes == 0) return;
    json_t *part = json_pack("{ss so}", "type", "text", "text", built_string(text));
    note(content, json_array_append_new(content->parts, part));
    text->n_bytes = 0;
}

static void add_content(struct content *content, const json_t *message)
{
    const json_t *theirs = json_object_get(message, "content");
    build_string(&content->text, theirs);
    for (size_t i = 0; i < json_array_size(theirs); i++) {
        json_t *part = json_array_get(theirs, i);
        if (field_equals(part, "type", "text")) {
            if (i > 0 && content->text.n_bytes > 0) build_text(&content->text, "\n");
            build_string(&content->text, json_object_get(part, "text"));
            continue;
        }
        if (!content->parts) content->parts = json_array();
        end_text_part(content);
        note(content, json_array_append(content->parts, part));
    }
}

static void add_break(struct content *content, const char *line_breaks)
{
    if (content->parts || content->text.n_bytes > 0) build_text(&content->text, line_breaks);
}

/* Takes the text. */
static bough_status set_built(json_t *object, const char *key, struct builder text)
{
    if (json_object_set_new(object, key, built_string(&text)) != 0) text.status = FAIL_NO_MEMORY();
    bough_free(text.bytes);
    return text.status;
}

/* Gives the content to a message, which may be NULL after a failure. */
static bough_status set_content(json_t *message, struct content *content)
{
    if (!content->parts) return set_built(message, "content", content->text);
    end_text_part(content);
    note(content, json_object_set_new(message, "content", content->parts));
    bough_free(content->text.bytes);
    return content->text.status;
}

static json_t *new_message(const char *role)
{
    return json_pack("{ss}", "role", role);
}

/* ---- Telling the model of the tools ------------------------------------------------------ */

/* Markup is ours, and so may become the model's tokens. What may be left out is. */
static void add_markup(struct builder *text, const char *pattern)
{
    build_text(text, JINJA_TRUSTED);
    for (const char *at = pattern; *at; at++) {
        if (*at == *MARKUP_MAYBE)
            at = strchr(at, *MARKUP_SURELY);
        else if (*at == *MARKUP_ID)
            build_text(text, "call00001");
        else
            build_bytes(text, *at == *MARKUP_NUMBER ? "0" : at, 1);
    }
    build_text(text, JINJA_TRUSTED);
}

static void add_instruction(struct builder *text, const struct dialect *dialect,
                            const json_t *tools)
{
    build_text(text, "You are an assistant that calls functions. You have access to the following "
                     "tools:\n<tools>\n");
    for (size_t i = 0; i < json_array_size(tools); i++) {
        build_json(text, function_of(json_array_get(tools, i)), FOR_PROMPT);
        build_text(text, "\n");
    }
    build_text(text, "</tools>\n\nIf one of them fits the request, your output MUST be a call in "
                     "the following format, with no other text:\n");
    add_markup(text, dialect->before);
    build_text(text, "tool_name");
    add_markup(text, dialect->middle);
    build_text(text, "{\"parameter\": value}");
    add_markup(text, dialect->after);
    build_text(text, "\nOtherwise answer in words.");
}

static bough_status list_tools(const struct dialect *dialect, json_t *messages, const json_t *tools)
{
    const json_t *first = json_array_get(messages, 0);
    if (!field_equals(first, "role", "system") && !field_equals(first, "role", "developer") &&
        json_array_insert_new(messages, 0, new_message("system")) != 0)
        return FAIL_NO_MEMORY();
    json_t *system = json_array_get(messages, 0);
    struct content content = {0};
    add_content(&content, system);
    if (dialect->needs_tools_in_system) {
        if (content.text.n_bytes == 0) build_text(&content.text, "You can call these tools.");
        struct builder list = {0};
        for (size_t i = 0; i < json_array_size(tools); i++) {
            build_text(&list, i == 0 ? "[" : ", ");
            build_json(&list, function_of(json_array_get(tools, i)), FOR_PROMPT);
        }
        build_text(&list, "]");
        note(&content, set_built(system, "tools", list) != BOUGH_OK);
    } else {
        add_break(&content, "\n\n");
        add_instruction(&content.text, dialect, tools);
    }
    return set_content(system, &content);
}

/* ---- Past calls as plain messages -------------------------------------------------------- */

static void add_arguments(struct builder *text, const json_t *call)
{
    const json_t *arguments = json_object_get(function_of(call), "arguments");
    if (json_is_object(arguments))
        build_json(text, arguments, FOR_PROMPT);
    else if (json_string_length(arguments) > 0)
        build_string(text, arguments);
    else
        build_text(text, "{}");
}

static bough_status write_calls(const struct dialect *dialect, json_t *message)
{
    const json_t *calls = json_object_get(message, "tool_calls");
    struct content content = {0};
    add_content(&content, message);
    add_break(&content, "\n");
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *call = json_array_get(calls, i);
        add_markup(&content.text, i == 0 ? dialect->before : dialect->between);
        build_string(&content.text, json_object_get(function_of(call), "name"));
        add_markup(&content.text, dialect->middle);
        add_arguments(&content.text, call);
    }
    add_markup(&content.text, dialect->after);
    json_object_del(message, "tool_calls");
    return set_content(message, &content);
}

/* The results from `*at` on become one message of the user's, together with one that follows them:
 * many templates insist that the two sides take turns. A small model would echo tags around a
 * result, and if it is asked nothing, it repeats its call. */
static bough_status write_results(const json_t *messages, size_t *at, json_t *adapted)
{
    struct content content = {0};
    for (; field_equals(json_array_get(messages, *at), "role", "tool"); ++*at) {
        build_text(&content.text, "The tool returned:\n");
        add_content(&content, json_array_get(messages, *at));
        build_text(&content.text, "\n\n");
    }
    if (field_equals(json_array_get(messages, *at), "role", "user"))
        add_content(&content, json_array_get(messages, (*at)++));
    else
        build_text(&content.text, "Explain briefly what this means, unless there is more to do.");
    json_t *message = new_message("user");
    bough_status status = set_content(message, &content);
    return json_array_append_new(adapted, message) == 0 ? status : FAIL_NO_MEMORY();
}

/* ---- Past calls as a template needs them ------------------------------------------------- */

static bough_status shorten_id(json_t *object, const char *key)
{
    static const char DIGITS[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    const char *id = json_string_value(json_object_get(object, key));
    if (!id || (strlen(id) == SHORT_ID_BYTES && strspn(id, DIGITS) == SHORT_ID_BYTES))
        return BOUGH_OK;
    char short_id[SHORT_ID_BYTES];
    uint64_t hash = XXH3_64bits(id, strlen(id));
    for (size_t i = 0; i < sizeof short_id; i++, hash /= sizeof DIGITS - 1)
        short_id[i] = DIGITS[hash % (sizeof DIGITS - 1)];
    if (json_object_set_new(object, key, json_stringn(short_id, sizeof short_id)) != 0)
        return FAIL_NO_MEMORY();
    return BOUGH_OK;
}

static bough_status adapt_call(const struct dialect *dialect, json_t *call)
{
    if (dialect->needs_short_ids) TRY(shorten_id(call, "id"));
    if (!dialect->needs_text_arguments) return BOUGH_OK;
    struct builder arguments = {0};
    add_arguments(&arguments, call);
    return set_built(json_object_get(call, "function"), "arguments", arguments);
}

/* What a template cannot show in one message, it gets in several. */
static bough_status adapt_calls(const struct dialect *dialect, json_t *message, json_t *adapted)
{
    json_t *calls = json_object_get(message, "tool_calls");
    size_t n_calls = json_array_size(calls);
    for (size_t i = 0; i < n_calls; i++) TRY(adapt_call(dialect, json_array_get(calls, i)));

    json_t *content = json_object_get(message, "content");
    int failed = 0;
    if (dialect->needs_null_content) {
        if (json_string_length(content) > 0 || json_array_size(content) > 0)
            failed |= json_array_append_new(
                adapted, json_pack("{ss sO}", "role", "assistant", "content", content));
        failed |= json_object_set_new(message, "content", json_null());
    }
    failed |= json_array_append(adapted, message);
    if (!dialect->between[0]) {
        for (size_t i = 1; i < n_calls; i++)
            failed |= json_array_append_new(
                adapted, json_pack("{ss ss? s[O]}", "role", "assistant", "content",
                                   dialect->needs_null_content ? NULL : "", "tool_calls",
                                   json_array_get(calls, i)));
        failed |=
            json_object_set_new(message, "tool_calls", json_pack("[O]", json_array_get(calls, 0)));
    }
    return failed ? FAIL_NO_MEMORY() : BOUGH_OK;
}

/* Adds to `adapted` what stands for one or more messages from `*at` on, and moves past them. */
static bough_status adapt_next(const struct dialect *dialect, const json_t *messages, size_t *at,
                               json_t *adapted)
{
    json_t *message = json_array_get(messages, *at);
    if (!dialect->shows_results && field_equals(message, "role", "tool"))
        return write_results(messages, at, adapted);
    ++*at;
    if (dialect->needs_short_ids) TRY(shorten_id(message, "tool_call_id"));
    if (json_array_size(json_object_get(message, "tool_calls")) == 0)
        json_object_del(message, "tool_calls"); /* some templates only ask whether it is there */
    else if (dialect->shows_calls)
        return adapt_calls(dialect, message, adapted);
    else
        TRY(write_calls(dialect, message));
    return json_array_append(adapted, message) == 0 ? BOUGH_OK : FAIL_NO_MEMORY();
}

bough_status tools_adapt(const struct dialect *dialect, json_t *messages, const json_t *tools)
{
    if (tools) TRY(tools_check(tools));
    if (json_array_size(tools) > 0 && !dialect->lists_tools)
        TRY(list_tools(dialect, messages, tools));
    json_t *adapted = json_array();
    bough_status status = adapted ? BOUGH_OK : FAIL_NO_MEMORY();
    for (size_t at = 0; at < json_array_size(messages) && status == BOUGH_OK;)
        status = adapt_next(dialect, messages, &at, adapted);
    if (status == BOUGH_OK &&
        (json_array_clear(messages) != 0 || json_array_extend(messages, adapted) != 0))
        status = FAIL_NO_MEMORY();
    json_decref(adapted);
    return status;
}
