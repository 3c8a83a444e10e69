/* A reply's grammar, written as GBNF with the schemas embedded.
 *
 * It is lazy in that text is free up to a marker, but it uses no trigger: one would fire on a
 * marker that the reasoning mentions. Free text is spelt out instead, as "anything without the
 * marker". */
#include "base/alloc.h"
#include "base/json.h"
#include "base/utf8.h"
#include "chat/builder.h"
#include "chat/markup.h"
#include "chat/reply_form.h"
#include "chat/tools.h"

#include <stdio.h>
#include <string.h>

#define ANYTHING "[\\s\\S]*"
#define ANY_BLANKS "[ \\t\\r\\n]*"

struct writer {
    const bough_reply_form *form;
    const bough_reply_form_options *options;
    const bough_model *model; /* NULL to spell all markers out */
    struct builder text;
};

static void put(struct writer *writer, const char *text)
{
    build_text(&writer->text, text);
}

static void put_string(struct writer *writer, const char *bytes, size_t n_bytes)
{
    put(writer, " \"");
    for (size_t i = 0; i < n_bytes; i++) {
        if (bytes[i] == '"' || bytes[i] == '\\') put(writer, "\\");
        if (bytes[i] == '\r')
            put(writer, "\\r");
        else
            build_bytes(&writer->text, &bytes[i], 1);
    }
    put(writer, "\"");
}

/* Takes the text of an embedded part. */
static void put_built(struct writer *writer, struct builder part)
{
    put_string(writer, part.bytes, part.n_bytes);
    if (part.status != BOUGH_OK) writer->text.status = part.status;
    bough_free(part.bytes);
}

/* ---- Markup ------------------------------------------------------------------------------ */

static void put_token(struct writer *writer, bough_token token)
{
    put(writer, " <[");
    build_number(&writer->text, (size_t)token);
    put(writer, "]>");
}

/* One token or character. A marker that ends free text may also be spelt in pieces, because the
 * parser, which reads text, could not tell the difference. */
static size_t put_piece(struct writer *writer, const char *at, bool may_be_spelt)
{
    size_t n_bytes;
    bough_token token = marker_token(writer->model, at, &n_bytes);
    if (token == BOUGH_NO_TOKEN) {
        utf8_next(at, strlen(at), &n_bytes);
        put_string(writer, at, n_bytes);
    } else if (may_be_spelt) {
        put(writer, " (");
        put_token(writer, token);
        put(writer, " |");
        put_string(writer, at, n_bytes);
        put(writer, ")");
    } else {
        put_token(writer, token);
    }
    return n_bytes;
}

enum spacing { AS_WRITTEN, ANY_SPACING };

static void put_markup(struct writer *writer, const char *pattern, size_t n_spelt,
                       enum spacing spacing)
{
    for (const char *at = pattern; *at;) {
        if (spacing == ANY_SPACING && at > pattern && markup_has_gap(pattern, at)) {
            put(writer, " [ \\t\\r\\n]{0,20}");
            at += strspn(at, BLANKS);
            if (!*at) break;
        }
        /* Any end token will do for one that the template has here. */
        const bough_model *model = writer->form->model;
        if (bough_token_is_end(model, marker_token(model, at, &(size_t){0}))) break;
        const char *rule = *at == *MARKUP_ID       ? " [a-zA-Z0-9]{9}"
                           : *at == *MARKUP_NUMBER ? " [0-9]{1,3}"
                           : *at == *MARKUP_MAYBE  ? " ("
                           : *at == *MARKUP_SURELY ? " )?"
                                                   : NULL;
        if (rule) put(writer, rule);
        at += rule ? 1 : put_piece(writer, at, at < pattern + n_spelt);
    }
}

static void put_marker(struct writer *writer, const char *marker)
{
    put_markup(writer, marker, strlen(marker), AS_WRITTEN);
}

/* ---- Free text --------------------------------------------------------------------------- */

static void build_literal(struct builder *regex, const char *text, size_t n_bytes)
{
    for (size_t i = 0; i < n_bytes; i++) {
        if (strchr("\\^$.|?*+()[]{}", text[i])) build_text(regex, "\\");
        build_bytes(regex, &text[i], 1);
    }
}

/* Takes the text. */
static void put_regex(struct writer *writer, struct builder regex)
{
    put(writer, " %regex(");
    put_built(writer, regex);
    put(writer, ")");
}

/* What commits a reply to a call: the marker, or else all up to the end of a tool's name. */
static void build_commitment(struct builder *regex, const bough_reply_form *form)
{
    const char *before = form->dialect.before;
    size_t n_trigger = markup_trigger_length(before);
    build_literal(regex, before, n_trigger);
    if (n_trigger > 0) return;
    for (const char *at = before; *at; at++) {
        if (at > before && markup_has_gap(before, at)) build_text(regex, ANY_BLANKS);
        if (*at == *MARKUP_MAYBE || *at == *MARKUP_SURELY)
            build_text(regex, *at == *MARKUP_MAYBE ? "(?:" : ")?");
        else if (*at == *MARKUP_ID || *at == *MARKUP_NUMBER)
            build_text(regex, "[a-zA-Z0-9]+");
        else if (!is_blank(*at))
            build_literal(regex, at, 1);
    }
    for (size_t i = 0; i < json_array_size(form->tools); i++) {
        const char *name = tool_name(json_array_get(form->tools, i));
        build_text(regex, i == 0 ? "(?:" : "|");
        build_literal(regex, name, strlen(name));
    }
    build_text(regex, ")\"");
}

static void put_free_text(struct writer *writer)
{
    const bough_reply_form *form = writer->form;
    struct builder regex = {0};
    if (form->reasoning == BOUGH_REASONING_OPTIONAL) {
        build_text(&regex, "(?!" ANY_BLANKS);
        build_literal(&regex, form->dialect.think_open, strlen(form->dialect.think_open));
        build_text(&regex, ")");
    }
    /* A small model that spells a marker out is past saving when its last byte is refused. */
    if (!form->may_call && !form->dialect.shows_calls) build_text(&regex, "(?!" ANY_BLANKS "<)");
    build_text(&regex, "(?!" ANYTHING);
    build_commitment(&regex, form);
    build_text(&regex, ")" ANYTHING);
    put_regex(writer, regex);
}

static void put_reasoning(struct writer *writer)
{
    const bough_reply_form *form = writer->form;
    const struct dialect *dialect = &form->dialect;
    if (form->reasoning == BOUGH_REASONING_CLOSED) return;
    bool is_optional = form->reasoning == BOUGH_REASONING_OPTIONAL;
    bool is_free = !form->has_format && !form->must_call;
    put(writer, " (");
    if (is_optional && is_free) put(writer, " [ \\n]{0,2}");
    if (is_optional) put_marker(writer, dialect->think_open);

    struct builder regex = {0};
    build_text(&regex, "(?!" ANYTHING);
    build_literal(&regex, dialect->think_close, strlen(dialect->think_close));
    build_text(&regex, ")" ANYTHING);
    put_regex(writer, regex);
    put_marker(writer, dialect->think_close);

    /* Unlike JSON, another format may start with a line break of its own, which has to be kept. */
    if (form->has_format && writer->options->format_kind != BOUGH_GRAMMAR_SCHEMA)
        put_string(writer, REASONING_GAP, strlen(REASONING_GAP));
    else if (!is_free)
        put(writer, " \"\\n\"{0,2}");
    put(writer, is_optional ? " )?" : " )");
}

/* ---- Calls ------------------------------------------------------------------------------- */

static bool is_string(const json_t *value, const char *text)
{
    return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}

static bool allows_objects(const json_t *type)
{
    for (size_t i = 0; i < json_array_size(type); i++)
        if (is_string(json_array_get(type, i), "object")) return true;
    return !type || is_string(type, "object");
}

/* An empty list of properties means none, though as a schema it would allow any. */
static bool takes_nothing(json_t *schema)
{
    const char *key;
    json_t *value;
    json_object_foreach(schema, key, value)
    {
        bool is_empty = strcmp(key, "properties") == 0
                            ? json_is_object(value) && json_object_size(value) == 0
                            : strcmp(key, "required") == 0 && json_is_array(value) &&
                                  json_array_size(value) == 0;
        if (!is_empty && strcmp(key, "type") != 0 && strcmp(key, "title") != 0 &&
            strcmp(key, "description") != 0 && strcmp(key, "$schema") != 0)
            return false;
    }
    return json_object_size(schema) == 0 || json_object_get(schema, "properties");
}

static bough_status put_arguments(struct writer *writer, const json_t *tool)
{
    json_t *parameters = tool_parameters(tool);
    if (!allows_objects(json_object_get(parameters, "type")))
        return FAIL(BOUGH_EINVAL, "tools: `%s`: the `type` of its parameters is not \"object\"",
                    tool_name(tool));
    if (takes_nothing(parameters)) {
        put(writer, " \"{}\"");
        return BOUGH_OK;
    }
    json_t *schema = copy_json(parameters);
    struct builder text = {0};
    if (json_object_set_new(schema, "type", json_string("object")) == 0)
        build_json(&text, schema, JSON_COMPACT);
    else
        text.status = FAIL_NO_MEMORY();
    json_decref(schema);
    put(writer, " %closed-schema(");
    put_built(writer, text);
    put(writer, ", \"tools: `");
    put(writer, tool_name(tool));
    put(writer, "`\")");
    return BOUGH_OK;
}

/* The rule `calls`. */
static bough_status put_call_rules(struct writer *writer)
{
    const bough_reply_form *form = writer->form;
    const struct dialect *dialect = &form->dialect;
    size_t n_trigger = markup_trigger_length(dialect->before);
    /* Bare JSON is free text up to the name, so any spacing has to lead on from there. */
    bool is_loose = n_trigger == 0 && !form->must_call;
    put(writer, "\ncalls ::=");
    put_markup(writer, dialect->before, n_trigger, is_loose ? ANY_SPACING : AS_WRITTEN);
    put(writer, " call");
    if (dialect->between[0] && writer->options->tool_choice != BOUGH_TOOLS_NAMED) {
        put(writer, " (");
        put_markup(writer, dialect->between, 0, AS_WRITTEN);
        put(writer, " call){0,");
        build_number(&writer->text, (size_t)writer->options->max_calls - 1);
        put(writer, "}");
    }
    put_markup(writer, dialect->after, 0, AS_WRITTEN);
    put(writer, " \"\\n\"?\nmiddle ::=");
    put_markup(writer, dialect->middle, 0, AS_WRITTEN);
    for (size_t i = 0; i < json_array_size(form->tools); i++) {
        const json_t *tool = json_array_get(form->tools, i);
        put(writer, i == 0 ? "\ncall ::=" : "\n    |");
        put_string(writer, tool_name(tool), strlen(tool_name(tool)));
        put(writer, " middle");
        TRY(put_arguments(writer, tool));
    }
    return BOUGH_OK;
}

/* Llama 3 may say with a control token that its JSON is a call. The parser never sees it. */
static void put_calls(struct writer *writer)
{
    size_t n_bytes;
    bough_token tag = marker_token(writer->model, "<|python_tag|>", &n_bytes);
    if (tag != BOUGH_NO_TOKEN && markup_trigger_length(writer->form->dialect.before) == 0) {
        put_token(writer, tag);
        put(writer, "?");
    }
    put(writer, " calls");
}

/* ---- The whole --------------------------------------------------------------------------- */

/* The rule `format`. Where a call is required nothing uses it, but a broken one is still refused.
 */
static void put_format_rule(struct writer *writer)
{
    static const char *const PARTS[] = {
        [BOUGH_GRAMMAR_GBNF] = "\nformat ::= %gbnf(",
        [BOUGH_GRAMMAR_REGEX] = "\nformat ::= %regex(",
        [BOUGH_GRAMMAR_SCHEMA] = "\nformat ::= %schema(",
    };
    const bough_reply_form_options *options = writer->options;
    put(writer, PARTS[options->format_kind]);
    put_string(writer, options->format, options->n_format_bytes);
    put(writer, ", \"format\")");
}

static bough_status put_reply(struct writer *writer)
{
    const bough_reply_form *form = writer->form;
    put(writer, "root ::=");
    put_reasoning(writer);
    if (form->has_format)
        put(writer, " (format");
    else if (!form->must_call)
        put_free_text(writer);
    if (!form->has_format) put(writer, " (");
    if (form->may_call && !form->must_call) put(writer, " |");
    if (form->may_call) put_calls(writer);
    put(writer, " )");
    if (writer->options->format) put_format_rule(writer);
    return form->may_call ? put_call_rules(writer) : BOUGH_OK;
}

static bough_status put_calls_alone(struct writer *writer)
{
    put(writer, "root ::= calls");
    return put_call_rules(writer);
}

/* A failure that no part is to blame for, such as a limit, is put down to the likelier cause. */
static bough_status blame(const bough_reply_form *form, bough_status status)
{
    const char *message = bough_last_error();
    if (status == BOUGH_OK || status == BOUGH_ENOMEM || strncmp(message, "tools: ", 7) == 0 ||
        strncmp(message, "format: ", 8) == 0)
        return status;
    return FAIL(status, "%s: %s", json_array_size(form->tools) > 0 ? "tools" : "format", message);
}

static bough_status compile(struct writer writer, bough_status (*put_all)(struct writer *),
                            bough_vocab *vocab, bough_grammar **grammar)
{
    bough_status status = put_all(&writer);
    if (status == BOUGH_OK) status = writer.text.status;
    if (status == BOUGH_OK)
        status =
            bough_grammar_compile(vocab, BOUGH_GRAMMAR_GBNF, writer.text.bytes, writer.text.n_bytes,
                                  writer.options->grammar_options, grammar);
    bough_free(writer.text.bytes);
    return blame(writer.form, status);
}

bough_status reply_form_compile(bough_reply_form *form, const bough_reply_form_options *options)
{
    if (!options->format && json_array_size(form->tools) == 0) return BOUGH_OK;
    bough_vocab *vocab = NULL;
    if (form->model) TRY(bough_model_get_vocab(form->model, &vocab));
    TRY(compile((struct writer){form, options, .model = form->model}, put_reply, vocab,
                &form->grammar));
    /* No JSON starts with a marker. */
    bool are_distinct = options->format_kind == BOUGH_GRAMMAR_SCHEMA &&
                        markup_trigger_length(form->dialect.before) > 0;
    if (!form->has_format || !form->may_call || are_distinct) return BOUGH_OK;
    return compile((struct writer){form, .options = options}, put_calls_alone, NULL,
                   &form->arbiter);
}
