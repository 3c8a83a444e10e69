/* The fields that hold a reply to a schema, a grammar or a regular expression. */
#include "settings.h"

#include <ctype.h>
#include <string.h>

static const char any_object[] = "{\"type\": \"object\"}";

bough_grammar_options format_options(void)
{
    bough_grammar_options options;
    bough_grammar_options_init(&options, sizeof options);
    options.max_memory = (size_t)256 << 20; /* each request has its own */
    return options;
}

static bool claim(struct field field, bough_grammar_kind kind, struct format *format)
{
    if (format->source.bytes)
        return field_refuse(field, "cannot go with %s: a reply has one format", format->name.text);
    format->name = field_name(&field);
    format->kind = kind;
    text_add(&format->source, "", 0);
    return true;
}

/* An empty one is none: llama.cpp's clients send that. */
static void read_text(struct field field, bough_grammar_kind kind, struct format *format)
{
    const char *text;
    size_t n_bytes;
    if (field_bytes(field, &text, &n_bytes) && n_bytes > 0 && claim(field, kind, format))
        text_add(&format->source, text, n_bytes);
}

static void read_schema(struct field field, struct format *format)
{
    if (json_is_string(field.value))
        read_text(field, BOUGH_GRAMMAR_SCHEMA, format);
    else if (field_is_object(field) && claim(field, BOUGH_GRAMMAR_SCHEMA, format))
        text_dump(&format->source, field.value, 0);
}

static void take_any_object(struct field field, struct format *format)
{
    if (claim(field, BOUGH_GRAMMAR_SCHEMA, format))
        text_add(&format->source, any_object, strlen(any_object));
}

static void read_choices(struct field list, struct format *format)
{
    if (!field_is_array(list) || !claim(list, BOUGH_GRAMMAR_REGEX, format)) return;
    if (json_array_size(list.value) == 0) field_refuse(list, "is empty");
    for (size_t i = 0; i < json_array_size(list.value); i++) {
        const char *text;
        if (!field_string(field_need(field_item(&list, i)), &text)) return;
        text_add(&format->source, "|", i > 0);
        for (; *text; text++) {
            if (*text & 0x80 || isalnum((unsigned char)*text))
                text_add(&format->source, text, 1);
            else
                text_print(&format->source, "\\x%02x", *text);
        }
    }
}

static void read_response_format(struct field field, struct format *format)
{
    enum { TEXT, OBJECT, SCHEMA };
    int type = TEXT;
    if (!field_is_object(field)) return;
    field_choice(field_need(field_get(&field, "type")), "text|json_object|json_schema", &type);
    if (type == TEXT) return;
    struct field wrapper = field_get(&field, "json_schema");
    struct field schema = field_get(&field, "schema"); /* where llama.cpp has it */
    if (type == SCHEMA && !schema.value && field_is_object(field_need(wrapper)))
        schema = field_get(&wrapper, "schema");
    if (schema.value && field_is_object(schema))
        read_schema(schema, format);
    else
        take_any_object(field, format);
}

/* vLLM's. */
static void read_structured_outputs(struct field field, struct format *format)
{
    if (!field_is_object(field)) return;
    field_watch(&field);
    read_schema(field_get(&field, "json"), format);
    read_text(field_get(&field, "grammar"), BOUGH_GRAMMAR_GBNF, format);
    read_text(field_get(&field, "regex"), BOUGH_GRAMMAR_REGEX, format);
    read_choices(field_get(&field, "choice"), format);
    bool is_object = false;
    field_bool(field_get(&field, "json_object"), &is_object);
    if (is_object) take_any_object(field, format);
    field_unwatch(&field, true);
}

void format_read(const struct field *body, struct format *format)
{
    read_response_format(field_get(body, "response_format"), format);
    read_schema(field_any(body, "json_schema", "guided_json", NULL), format);
    read_text(field_any(body, "grammar", "guided_grammar", NULL), BOUGH_GRAMMAR_GBNF, format);
    read_text(field_any(body, "regex", "guided_regex", NULL), BOUGH_GRAMMAR_REGEX, format);
    read_choices(field_get(body, "guided_choice"), format);
    read_structured_outputs(field_get(body, "structured_outputs"), format);
    if (format->source.failed) call_out_of_memory(body->call);
}

bool format_compile(struct call *call, struct settings *settings)
{
    const struct format *format = &settings->format;
    if (!format->source.bytes) return true;
    const bough_grammar_options options = format_options();
    bough_vocab *vocab;
    bough_status status = bough_model_get_vocab(call->server->models.model, &vocab);
    if (status == BOUGH_OK)
        status =
            bough_grammar_compile(vocab, format->kind, format->source.bytes, format->source.n_bytes,
                                  &options, &settings->request.grammar);
    return call_check(call, format->name.text, status, NULL);
}
