/* Renders for the Python tests: a JSON object on each line of stdin gets one on stdout.
 *
 * `template` is compiled and holds for later lines too. With `variables` alone the interpreter runs
 * bare, and the answer has `text` and its `own` part. With `messages` it is the public call, and
 * with a model as the argument the answer also has `tokens`. A failure gives `status` and `error`.
 */
#include "base/error.h"
#include "jinja/jinja.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bough_model *model;
static json_t *source;

static bough_status render_bare(json_t *variables, json_t *answer)
{
    struct jinja *jinja;
    TRY(jinja_compile(json_string_value(source), json_string_length(source), &jinja));
    struct jinja_output out;
    bough_status status = jinja_render(jinja, &(struct jinja_input){.variables = variables}, &out);
    jinja_free(jinja);
    TRY(status);
    json_object_set_new(answer, "text", json_stringn(out.bytes, out.n_bytes));
    size_t n_own = 0;
    for (size_t i = 0; i < out.n_bytes; i++)
        if (!out.foreign[i]) out.bytes[n_own++] = out.bytes[i];
    json_object_set_new(answer, "own", json_stringn(out.bytes, n_own));
    bough_free(out.bytes);
    return BOUGH_OK;
}

static bough_status add_tokens(const bough_template *chat_template, const char *messages,
                               const bough_chat_options *options, json_t *answer)
{
    bough_segment *run;
    TRY(bough_template_lay_out(chat_template, messages, options, &run, &(size_t){0}));
    json_t *tokens = json_array();
    for (size_t i = 0; i < run->n; i++) json_array_append_new(tokens, json_integer(run->tokens[i]));
    json_object_set_new(answer, "tokens", tokens);
    bough_free(run);
    return BOUGH_OK;
}

static bough_status render_chat(const json_t *request, json_t *answer)
{
    bough_template *chat_template;
    TRY(bough_template_create(model, json_string_value(source), json_string_length(source),
                              &chat_template));
    char *messages = json_dumps(json_object_get(request, "messages"), JSON_ENCODE_ANY);
    char *tools = json_dumps(json_object_get(request, "tools"), 0);
    char *variables = json_dumps(json_object_get(request, "variables"), 0);
    bough_chat_options options;
    bough_chat_options_init(&options, sizeof options);
    options.tools = tools;
    options.variables = variables;
    options.end = (bough_chat_end)json_integer_value(json_object_get(request, "end"));

    bough_template_info info;
    bough_template_get_info(chat_template, &info, sizeof info);
    json_object_set_new(answer, "takes_tools", json_boolean(info.takes_tools));
    char *text = NULL;
    size_t n_bytes = 0;
    bough_status status = bough_template_render(chat_template, messages, &options, &text, &n_bytes);
    if (text) json_object_set_new(answer, "text", json_stringn(text, n_bytes));
    if (text && model) status = add_tokens(chat_template, messages, &options, answer);
    bough_free(text);
    free(messages);
    free(tools);
    free(variables);
    bough_template_free(chat_template);
    return status;
}

int main(int argc, char **argv)
{
    bough_model_options options;
    bough_model_options_init(&options, sizeof options);
    options.vocab_only = true;
    if (argc > 1 && bough_model_load(argv[1], &options, &model) != BOUGH_OK) return 1;

    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;) {
        json_t *request = json_loads(line, JSON_ALLOW_NUL, NULL), *answer = json_object();
        if (!request) abort();
        if (json_object_get(request, "template")) {
            json_decref(source);
            source = json_incref(json_object_get(request, "template"));
        }
        bough_status status = json_object_get(request, "messages")
                                  ? render_chat(request, answer)
                                  : render_bare(json_object_get(request, "variables"), answer);
        if (status != BOUGH_OK) {
            json_object_set_new(answer, "status", json_string(bough_status_name(status)));
            json_object_set_new(answer, "error", json_string(bough_last_error()));
        }
        json_dumpf(answer, stdout, 0);
        putchar('\n');
        json_decref(answer);
        json_decref(request);
    }
    free(line);
    json_decref(source);
    bough_model_free(model);
    return 0;
}
