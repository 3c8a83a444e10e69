#include "chat_flags.h"

#include "program.h"

#include <stdlib.h>

#define CHOICE(field) .offset = offsetof(struct chat_choice, field)

const struct flag chat_flags[] = {
    {0, "chat-template", "FILE", "a Jinja template in place of the model's", FLAG_TEXT,
     CHOICE(template_path)},
    {0, "thinking", "auto|on|off", "the template's switch for reasoning (auto)", FLAG_CHOICE,
     CHOICE(thinking)},
    {0},
};

int chat_read(struct chat_choice *choice)
{
    if (!choice->template_path) return EXIT_OK;
    if (input_is_stdin(choice->template_path)) return fail("--chat-template needs a file, not -");
    struct input *source = &choice->source;
    TRY(input_read(choice->template_path, source));

    bough_template *trial = NULL;
    if (bough_template_create(NULL, source->text, source->n_bytes, &trial) != BOUGH_OK)
        return fail("%s: %s", source->name, bough_last_error());
    bough_template_free(trial);
    return EXIT_OK;
}

void chat_release(struct chat_choice *choice)
{
    free(choice->source.text);
}

int chat_check_raw(const struct chat_choice *choice, const char *system)
{
    if (system) return fail("--system needs the chat template, which --raw omits");
    if (!choice->template_path && choice->thinking == THINKING_AUTO) return EXIT_OK;
    return fail("--%s is for the chat template, which --raw omits",
                choice->template_path ? "chat-template" : "thinking");
}

/* DeepSeek's templates call it `thinking`. */
const char *chat_variables(const struct chat_choice *choice)
{
    if (choice->thinking == THINKING_AUTO) return NULL;
    return choice->thinking == THINKING_ON ? "{\"enable_thinking\": true, \"thinking\": true}"
                                           : "{\"enable_thinking\": false, \"thinking\": false}";
}
