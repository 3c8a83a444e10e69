/* `bough grammar check`: whether a text is a whole sentence of a grammar. */
#include "commands.h"
#include "constraint.h"
#include "place.h"
#include "program.h"
#include "tokens.h"
#include "walk.h"

#include <stdlib.h>
#include <string.h>

struct check {
    struct input input;
    bool control;
    bough_matcher *matcher;
};

static const struct flag check_flags[] = {
    {0, "control", NULL, "read <|im_end|> and its like as control tokens", FLAG_SWITCH,
     .offset = offsetof(struct check, control)},
    {0},
};

static int mismatch(const struct input *input, size_t offset)
{
    struct place place = describe_place(input->text, input->n_bytes, offset);
    notice("%s: line %zu, column %zu: %s", input->name, place.line, place.column, place.words);
    return EXIT_NO_MATCH;
}

static int check_bytes(const struct check *check)
{
    const struct input *input = &check->input;
    size_t n_allowed = 0;
    bough_status status =
        bough_matcher_accept_bytes(check->matcher, input->text, input->n_bytes, &n_allowed);
    if (status == BOUGH_ENOTOKEN) return mismatch(input, n_allowed);
    if (status != BOUGH_OK) return fail("%s: %s", input->name, bough_last_error());
    return bough_matcher_is_complete(check->matcher) ? EXIT_OK : mismatch(input, input->n_bytes);
}

/* Where the text stops matching, which may be inside the token that was refused. */
static size_t locate(const struct check *check, const struct walker *walker,
                     const bough_token *tokens, size_t refused)
{
    size_t offset = walker_offset(walker, tokens, refused), n_allowed = 0;
    bough_status status =
        bough_matcher_accept_bytes(check->matcher, check->input.text + offset,
                                   walker_offset(walker, tokens + refused, 1), &n_allowed);
    return status == BOUGH_ENOTOKEN ? offset + n_allowed : offset;
}

static int check_masks(const struct check *check, const struct walker *walker,
                       const bough_token *tokens, size_t n_tokens)
{
    const struct input *input = &check->input;
    for (size_t i = 0; i <= n_tokens; i++) {
        bool allowed;
        bough_token token = i < n_tokens ? tokens[i] : walker->end;
        if (walker_step(walker, check->matcher, token, &allowed) != BOUGH_OK)
            return fail("%s: %s", input->name, bough_last_error());
        if (!allowed)
            return mismatch(input,
                            i < n_tokens ? locate(check, walker, tokens, i) : input->n_bytes);
    }
    return EXIT_OK;
}

static int check_tokens(const struct check *check, bough_model *model)
{
    const struct input *input = &check->input;
    bough_token *tokens;
    size_t n_tokens;
    const char *obstacle =
        tokenize_exactly(model, input->text, input->n_bytes,
                         check->control ? BOUGH_TOKENIZE_CONTROL : 0, &tokens, &n_tokens);
    if (obstacle) {
        notice("%s has no tokens, so it is judged by its bytes: %s", input->name, obstacle);
        return check_bytes(check);
    }
    struct walker walker;
    int code = walker_start(model, &walker);
    if (code == EXIT_OK) code = check_masks(check, &walker, tokens, n_tokens);
    walker_release(&walker);
    bough_free(tokens);
    return code;
}

static int run_check(struct check *check, struct constraint *constraint,
                     const struct model_choice *choice, const char *path)
{
    bough_model *model = NULL;
    bough_grammar *grammar = NULL;
    int code = constraint_read(constraint, input_is_stdin(path));
    if (code == EXIT_OK && choice->name) code = model_open(choice, &model);
    if (code == EXIT_OK) code = constraint_compile(constraint, model, &grammar);
    if (code == EXIT_OK) code = exit_code(bough_matcher_create(grammar, &check->matcher));
    if (code == EXIT_OK) code = input_read_exact(path, &check->input);
    if (code == EXIT_OK) code = model ? check_tokens(check, model) : check_bytes(check);
    free(check->input.text);
    bough_matcher_free(check->matcher);
    bough_grammar_free(grammar);
    bough_model_free(model);
    return code;
}

static int check_usage(const char *verb, const struct check *check,
                       const struct constraint *constraint, const struct model_choice *choice)
{
    if (!verb) return fail("grammar needs 'check'");
    if (strcmp(verb, "check") != 0) return fail("grammar takes 'check', not '%s'", verb);
    if (!constraint_given(constraint))
        return fail("give --schema FILE, --gbnf FILE or --regex TEXT");
    if (check->control && !choice->name) return fail("--control needs -m MODEL");
    return EXIT_OK;
}

int command_grammar(int argc, char **argv)
{
    struct check check = {0};
    struct constraint constraint = constraint_default();
    struct model_choice choice = model_choice_default();
    choice.options.vocab_only = true;
    const struct flag_group groups[] = {
        {"Grammar", constraint_flags, &constraint},
        {"Token by token, through the masks", model_flags, &choice},
        {NULL, check_flags, &check},
    };
    const struct usage usage = {
        "grammar",
        "check [FILE]",
        "Says whether the exact bytes of FILE, or of stdin, are a whole sentence of the\n"
        "grammar. Exits with 0 if they are, 1 if not, and 2 for a bad grammar. A line\n"
        "break at the end counts, so pipe text in with printf rather than echo.",
        groups,
        LENGTH_OF(groups),
        .max_operands = 2,
    };
    char **operands = argv + flags_parse(&usage, argc, argv);
    int code = check_usage(operands[0], &check, &constraint, &choice);
    if (code == EXIT_OK) code = run_check(&check, &constraint, &choice, operands[1]);
    constraint_release(&constraint);
    return code;
}
