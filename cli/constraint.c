#include "constraint.h"

#include "program.h"

#include <stdlib.h>
#include <string.h>

#define CONSTRAINT(field) .offset = offsetof(struct constraint, field)

enum { MAX_BLANKS = 1000, MAX_TRIGGERS = 32 };

const struct flag constraint_flags[] = {
    {0, "schema", "FILE", "the text is JSON that fits this JSON Schema", FLAG_TEXT,
     CONSTRAINT(schema)},
    {0, "gbnf", "FILE", "the text is a sentence of this GBNF grammar", FLAG_TEXT, CONSTRAINT(gbnf)},
    {0, "regex", "TEXT", "the whole text matches this regular expression", FLAG_TEXT,
     CONSTRAINT(regex)},
    {0, "lenient", NULL, "warn of keywords that can't be enforced, and go on", FLAG_SWITCH,
     CONSTRAINT(lenient)},
    {0, "max-blanks", "N", "the most blanks in a row between JSON's tokens (20)", FLAG_INT,
     CONSTRAINT(max_blanks), 0, MAX_BLANKS},
    {0, "trigger", "REGEX", "text is free up to the start of a match; repeatable", FLAG_LIST,
     CONSTRAINT(triggers), 0, MAX_TRIGGERS},
    {0, "after-trigger", NULL, "the grammar starts at the end of that match", FLAG_SWITCH,
     CONSTRAINT(after_trigger)},
    {0},
};

struct constraint constraint_default(void)
{
    return (struct constraint){.max_blanks = -1};
}

void constraint_release(struct constraint *constraint)
{
    free(constraint->source.text);
    list_flag_release(&constraint->triggers);
}

bool constraint_given(const struct constraint *constraint)
{
    return constraint->schema || constraint->gbnf || constraint->regex;
}

static int check_flags(const struct constraint *constraint)
{
    if (!!constraint->schema + !!constraint->gbnf + !!constraint->regex > 1)
        return fail("choose one of --schema, --gbnf and --regex");
    if (constraint->lenient && !constraint->schema) return fail("--lenient needs --schema");
    if (constraint->max_blanks >= 0 && !constraint->schema)
        return fail("--max-blanks needs --schema");
    if (constraint->triggers.n_items && !constraint_given(constraint))
        return fail("--trigger needs --schema, --gbnf or --regex");
    if (constraint->after_trigger && !constraint->triggers.n_items)
        return fail("--after-trigger needs --trigger");
    return EXIT_OK;
}

int constraint_read(struct constraint *constraint, bool text_is_stdin)
{
    int code = check_flags(constraint);
    if (code != EXIT_OK || !constraint_given(constraint)) return code;
    if (constraint->regex) {
        const char *regex = constraint->regex;
        constraint->kind = BOUGH_GRAMMAR_REGEX;
        constraint->source = (struct input){"--regex", strdup(regex), strlen(regex)};
        return constraint->source.text ? EXIT_OK : fail("out of memory");
    }
    const char *path = constraint->schema ? constraint->schema : constraint->gbnf;
    if (text_is_stdin && input_is_stdin(path))
        return fail("the grammar and the text can't both come from stdin");
    constraint->kind = constraint->schema ? BOUGH_GRAMMAR_SCHEMA : BOUGH_GRAMMAR_GBNF;
    return input_read_exact(path, &constraint->source); /* the library knows BOMs and CRLFs */
}

static void print_warning(bough_log_level level, const char *line, void *user)
{
    const struct constraint *constraint = user;
    if (level >= BOUGH_LOG_WARNING && !constraint->warned)
        notice("%s: warning: %s", constraint->source.name, line);
}

static bough_status compile(struct constraint *constraint, bough_vocab *vocab,
                            bough_grammar **grammar)
{
    bough_grammar_options options;
    bough_grammar_options_init(&options, sizeof options);
    options.lenient = constraint->lenient;
    if (constraint->max_blanks >= 0) options.max_blanks = constraint->max_blanks;
    options.trigger_patterns = constraint->triggers.items;
    options.n_trigger_patterns = constraint->triggers.n_items;
    options.after_trigger = constraint->after_trigger;

    bough_set_log(print_warning, constraint);
    bough_status status = bough_grammar_compile(vocab, constraint->kind, constraint->source.text,
                                                constraint->source.n_bytes, &options, grammar);
    log_restore();
    constraint->warned |= status == BOUGH_OK;
    return status;
}

/* Whether compiling failed only because the grammar names a token. No status tells that apart. */
static bool lacks_vocabulary(const struct constraint *constraint)
{
    return constraint->kind == BOUGH_GRAMMAR_GBNF &&
           strstr(bough_last_error(), "needs a vocabulary");
}

int constraint_compile(struct constraint *constraint, bough_model *model, bough_grammar **grammar)
{
    *grammar = NULL;
    if (!constraint_given(constraint)) return EXIT_OK;
    bough_vocab *vocab = NULL;
    int code = model ? exit_code(bough_model_get_vocab(model, &vocab)) : EXIT_OK;
    if (code != EXIT_OK || compile(constraint, vocab, grammar) == BOUGH_OK) return code;
    return fail("%s: %s%s", constraint->source.name, bough_last_error(),
                !model && lacks_vocabulary(constraint) ? "; give -m MODEL" : "");
}

int constraint_vet(struct constraint *constraint, const struct model_choice *choice)
{
    if (!constraint_given(constraint)) return EXIT_OK;
    bough_grammar *grammar = NULL;
    int code = EXIT_OK;
    if (compile(constraint, NULL, &grammar) != BOUGH_OK) {
        if (!lacks_vocabulary(constraint))
            return fail("%s: %s", constraint->source.name, bough_last_error());
        struct model_choice light = *choice;
        light.options.vocab_only = true;
        bough_model *model = NULL;
        code = model_open(&light, &model);
        if (code == EXIT_OK) code = constraint_compile(constraint, model, &grammar);
        bough_model_free(model);
    }
    bough_grammar_free(grammar);
    return code;
}
