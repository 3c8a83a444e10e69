#include "turn.h"

#include "program.h"
#include "result.h"

#include <stdlib.h>
#include <string.h>

void turns_release(struct turns *turns)
{
    bough_template_free(turns->chat_template);
    free(turns->source.text);
}

static int add_message(json_t **messages, const char *role, const char *text, size_t n_bytes)
{
    json_t *content = json_stringn(text, n_bytes);
    if (!content) return fail("the %s message is not UTF-8", role);
    *messages = result_append(*messages, json_pack("{s:s, s:o}", "role", role, "content", content));
    return EXIT_OK;
}

int turns_lay_out(struct turns *turns, bough_model *model, const char *text, size_t n_bytes,
                  bool continues, const char *advice, bough_segment **run)
{
    if (!turns->chat_template &&
        bough_template_create(model, turns->source.text, turns->source.n_bytes,
                              &turns->chat_template) != BOUGH_OK)
        return fail("%s; %s, and --chat-template names one", bough_last_error(), advice);
    bough_chat_options options;
    bough_chat_options_init(&options, sizeof options);
    options.variables = chat_variables(&turns->choice);
    options.continues = continues;

    json_t *messages = json_array();
    int code = turns->system && !continues
                   ? add_message(&messages, "system", turns->system, strlen(turns->system))
                   : EXIT_OK;
    if (code == EXIT_OK) code = add_message(&messages, "user", text, n_bytes);
    char *json = code == EXIT_OK ? json_dumps(messages, 0) : NULL;
    if (code == EXIT_OK && !json) code = fail("out of memory");
    if (code == EXIT_OK)
        code = exit_code(
            bough_template_lay_out(turns->chat_template, json, &options, run, &(size_t){0}));
    free(json);
    json_decref(messages);
    return code;
}
