/* `bough tokenize`: a text's token ids. */
#include "commands.h"
#include "input.h"
#include "model.h"
#include "program.h"

#include <stdio.h>
#include <stdlib.h>

static int print_tokens(const bough_model *model, const struct input *input)
{
    bough_token *tokens;
    size_t n_tokens;
    if (bough_tokenize(model, input->text, input->n_bytes, BOUGH_TOKENIZE_CONTROL, &tokens,
                       &n_tokens) != BOUGH_OK)
        return fail("%s: %s", input->name, bough_last_error());
    /* Written as it goes: as Jansson's values, each id would take ten times its size. */
    putchar('[');
    for (size_t i = 0; i < n_tokens; i++) printf("%s%d", i ? ", " : "", tokens[i]);
    puts("]");
    bough_free(tokens);
    return EXIT_OK;
}

int command_tokenize(int argc, char **argv)
{
    struct model_choice choice = model_choice_default();
    choice.options.vocab_only = true;
    const struct flag_group groups[] = {{"Flags", model_flags, &choice}};
    const struct usage usage = {
        "tokenize",
        "-m MODEL [FILE]",
        "Prints the tokens of FILE, or of stdin, as a JSON array of ids. Control tokens\n"
        "such as <|im_end|> are read as such, and nothing is added.",
        groups,
        LENGTH_OF(groups),
        .max_operands = 1,
    };
    const char *path = argv[flags_parse(&usage, argc, argv)];

    struct input input = {0};
    bough_model *model = NULL;
    int code = model_require(&choice);
    if (code == EXIT_OK) code = input_read(path, &input);
    if (code == EXIT_OK) code = model_open(&choice, &model);
    if (code == EXIT_OK) code = print_tokens(model, &input);
    bough_model_free(model);
    free(input.text);
    return code;
}
