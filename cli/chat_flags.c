#include "chat_flags.h"

#include "program.h"

#define CHOICE(field) .offset = offsetof(struct chat_choice, field)

const struct flag chat_flags[] = {
    {0, "chat-template", "FILE", "a Jinja template in place of the model's", FLAG_TEXT,
     CHOICE(template_path)},
    {0, "thinking", "auto|on|off", "the template's switch for reasoning (auto)", FLAG_CHOICE,
     CHOICE(thinking)},
    {0},
};

int chat_read(const struct chat_choice *choice, struct input *source)
{
    if (!choice->template_path) return EXIT_OK;
    if (input_is_stdin(choice->template_path)) return fail("--chat-template needs a file, not -");
    int code = input_read(choice->template_path, source);
    if (code != EXIT_OK) return code;

    bough_template *trial = NULL;
    if (bough_template_create(NULL, source->text, source->n_bytes, &trial) != BOUGH_OK)
        return fail("%s: %s", source->name, bough_last_error());
    bough_template_free(trial);
    return EXIT_OK;
}

/* DeepSeek's templates call it `thinking`. */
const char *chat_variables(const struct chat_choice *choice)
{
    if (choice->thinking == THINKING_AUTO) return NULL;
    return choice->thinking == THINKING_ON ? "{\"enable_thinking\": true, \"thinking\": true}"
                                           : "{\"enable_thinking\": false, \"thinking\": false}";
}
