#include "turn.h"

#include "program.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

static bool has_role(const json_t *message, const char *role)
{
    const char *own = json_string_value(json_object_get(message, "role"));
    return own && strcmp(own, role) == 0;
}

/* Puts a message before the others. */
static int add_message(const bough_model *model, const char *role, const struct input *input,
                       json_t *messages)
{
    json_t *message = json_pack("{ss ss%}", "role", role, "content", input->text, input->n_bytes);
    if (json_array_insert_new(messages, 0, message) == 0) return EXIT_OK;
    /* Jansson does not say where a text is not UTF-8, and the tokeniser does. */
    bough_token *tokens = NULL;
    bough_status status =
        bough_tokenize(model, input->text, input->n_bytes, 0, &tokens, &(size_t){0});
    bough_free(tokens);
    return fail("the prompt, from %s: %s", input->name,
                status == BOUGH_OK ? "out of memory" : bough_last_error());
}

static int add_system(const char *text, const bough_model *model, json_t *messages)
{
    const json_t *first = json_array_get(messages, 0);
    if (!text || !first || has_role(first, "system") || has_role(first, "developer"))
        return EXIT_OK;
    struct input system = {0};
    int code = input_copy("--system", text, &system);
    if (code == EXIT_OK) code = add_message(model, "system", &system, messages);
    free(system.text);
    return code;
}

/* They start the first of the user's messages. */
static int add_pictures(size_t n_pictures, json_t *messages)
{
    size_t first = 0;
    while (first + 1 < json_array_size(messages) &&
           !has_role(json_array_get(messages, first), "user"))
        first++;
    json_t *message = json_array_get(messages, first),
           *content = json_object_get(message, "content");
    if (n_pictures == 0 || !content) return EXIT_OK;
    json_t *parts = json_is_array(content)
                        ? json_incref(content)
                        : json_pack("[{ss sO}]", "type", "text", "text", content);
    int failed = 0;
    for (size_t i = 0; i < n_pictures; i++)
        failed |= json_array_insert_new(parts, 0, json_pack("{ss}", "type", "image"));
    failed |= json_object_set_new(message, "content", parts);
    return failed ? fail("out of memory") : EXIT_OK;
}

/* The caller frees `*text`. */
static int write_messages(const struct turn *turn, const bough_model *model, char **text)
{
    json_error_t error;
    json_t *messages = json_loads(turn->messages ? turn->messages : "[]", JSON_ALLOW_NUL, &error);
    if (!messages) return fail("the prompt, from %s: %s", turn->input->name, error.text);
    int code = turn->messages ? EXIT_OK : add_message(model, "user", turn->input, messages);
    if (code == EXIT_OK) code = add_system(turn->system, model, messages);
    if (code == EXIT_OK) code = add_pictures(turn->n_pictures, messages);
    *text = code == EXIT_OK ? json_dumps(messages, JSON_COMPACT) : NULL;
    json_decref(messages);
    return code == EXIT_OK && !*text ? fail("out of memory") : code;
}

int turn_prepare(const struct chat_choice *choice, bough_model *model, const char *advice,
                 bough_template **chat_template)
{
    if (*chat_template || bough_template_create(model, choice->source.text, choice->source.n_bytes,
                                                chat_template) == BOUGH_OK)
        return EXIT_OK;
    return fail("-m: %s; %s, and --chat-template names one", bough_last_error(), advice);
}

int turn_lay_out(const struct chat_choice *choice, const bough_template *chat_template,
                 const struct turn *turn, bough_segment **segments, size_t *n_segments)
{
    bough_template_info info;
    TRY_EXIT(bough_template_get_info(chat_template, &info, sizeof info));
    bough_chat_options options;
    bough_chat_options_init(&options, sizeof options);
    options.variables = chat_variables(choice);
    options.attachments = turn->pictures;
    options.n_attachments = turn->n_pictures;
    options.continues = turn->continues;

    char *messages;
    TRY(write_messages(turn, info.model, &messages));
    bough_status status =
        bough_template_lay_out(chat_template, messages, &options, segments, n_segments);
    free(messages);
    if (status == BOUGH_OK) return EXIT_OK;
    return fail("the prompt, from %s%s: %s", turn->system ? "--system and " : "", turn->input->name,
                bough_last_error());
}
