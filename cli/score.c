/* `bough score`: given continuations of one prompt, in order of their likelihood. */
#include "commands.h"
#include "input.h"
#include "model.h"
#include "program.h"
#include "result.h"
#include "score_choices.h"
#include "screen.h"
#include "turn.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_CHOICES = 1 << 16 };

enum rank_rule { RANK_SUM, RANK_TOKEN, RANK_BYTE };

struct job {
    struct model_choice model;
    bough_tree_options tree;
    const char *prompt_path, *choices_path;
    struct chat_choice chat;
    const char *system;
    enum rank_rule rank;
    bool raw, json;
    char **operands;

    struct input prompt, file;
    bough_template *chat_template;
    void *stream; /* has the prompt's tokens */
    struct scoring scoring;
};

#define FIELD(name) .offset = offsetof(struct job, name)

static const struct flag score_flags[] = {
    {'f', "file", "FILE", "read the prompt from FILE; - is stdin", FLAG_TEXT, FIELD(prompt_path)},
    {0, "choices", "FILE", "read the choices from FILE, one a line; - is stdin", FLAG_TEXT,
     FIELD(choices_path)},
    {0, "system", "TEXT", "a system message", FLAG_TEXT, FIELD(system)},
    {0, "raw", NULL, "no chat template; a choice goes on from the prompt", FLAG_SWITCH, FIELD(raw)},
    {0, "end", NULL, "also score that the text ends after the choice", FLAG_SWITCH,
     FIELD(scoring.with_end)},
    {0, "rank", "sum|token|byte", "by log-probability, or by its mean over these (sum)",
     FLAG_CHOICE, FIELD(rank)},
    {0, "json", NULL, "print one JSON object, with each token's score", FLAG_SWITCH, FIELD(json)},
    {0},
};

/* ---- Reading ----------------------------------------------------------------------------- */

static int read_prompt(struct job *job)
{
    struct input *prompt = &job->prompt;
    if (!job->prompt_path && !*job->operands) return fail("PROMPT is missing");
    int code = job->prompt_path ? input_read(job->prompt_path, prompt)
                                : input_copy("the argument", *job->operands++, prompt);
    if (code != EXIT_OK) return code;
    if (!job->raw) prompt->n_bytes = trimmed_length(prompt->text, prompt->n_bytes);
    return prompt->n_bytes ? EXIT_OK : fail("the prompt, from %s, is empty", prompt->name);
}

static int add_choice(struct scoring *scoring, const char *text, size_t n_bytes, size_t line)
{
    if (scoring->n_choices == MAX_CHOICES) return fail("there are over %d choices", MAX_CHOICES);
    if (n_bytes == 0) return fail("choice %zu is empty", scoring->n_choices);
    scoring->choices[scoring->n_choices] =
        (struct choice){scoring->n_choices, line, text, .n_bytes = n_bytes};
    scoring->n_choices++;
    return EXIT_OK;
}

/* Blanks at the end of a line cannot be seen, and would change its score. */
static int read_lines(struct job *job)
{
    struct input *file = &job->file;
    int code = input_read(job->choices_path, file);
    if (code == EXIT_OK) code = input_check_line_ends(file->name, file->text, file->n_bytes);
    job->scoring.source = file->name;
    for (size_t at = 0, line = 1, length; code == EXIT_OK && at < file->n_bytes; at += length + 1) {
        const char *text = file->text + at;
        length = input_line_length(file, at);
        size_t n_bytes = trimmed_length(text, length);
        if (n_bytes > 0) code = add_choice(&job->scoring, text, n_bytes, line);
        line++;
    }
    if (code == EXIT_OK && job->scoring.n_choices == 0)
        return fail("%s has no choices", file->name);
    return code;
}

static int read_choices(struct job *job)
{
    job->scoring.choices = malloc(MAX_CHOICES * sizeof *job->scoring.choices);
    if (!job->scoring.choices) return fail("out of memory");
    if (job->choices_path && *job->operands)
        return fail("the choices come from --choices, so '%s' is one argument too many",
                    *job->operands);
    if (job->choices_path) return read_lines(job);
    if (!*job->operands) return fail("there is no CHOICE after the prompt, and no --choices FILE");
    int code = EXIT_OK;
    for (char **text = job->operands; *text && code == EXIT_OK; text++)
        code = add_choice(&job->scoring, *text, strlen(*text), 0);
    return code;
}

static void warn_of_joined_words(const struct job *job)
{
    unsigned char last = (unsigned char)job->prompt.text[job->prompt.n_bytes - 1];
    bool all_join = job->raw && (isalnum(last) || (last && strchr(":.?!,", last)));
    for (size_t i = 0; i < job->scoring.n_choices; i++)
        all_join &= isalnum((unsigned char)job->scoring.choices[i].text[0]) != 0;
    if (all_join)
        notice(
            "no space parts the prompt from the choices; if they are new words, end it with one");
}

static int read_texts(struct job *job)
{
    if (job->raw) TRY(chat_check_raw(&job->chat, job->system));
    if (job->prompt_path && job->choices_path && input_is_stdin(job->prompt_path) &&
        input_is_stdin(job->choices_path))
        return fail("the prompt and the choices cannot both come from stdin");
    int code = chat_read(&job->chat);
    if (code == EXIT_OK) code = read_prompt(job);
    return code == EXIT_OK ? read_choices(job) : code;
}

static int tokenize_prompt(struct job *job)
{
    struct scoring *scoring = &job->scoring;
    const struct input *prompt = &job->prompt;
    if (job->raw) {
        bough_token *tokens;
        if (bough_tokenize(scoring->model, prompt->text, prompt->n_bytes,
                           BOUGH_TOKENIZE_CONTROL | BOUGH_TOKENIZE_BOS, &tokens,
                           &scoring->n_prompt_tokens) != BOUGH_OK)
            return fail("the prompt, from %s: %s", prompt->name, bough_last_error());
        scoring->prompt = job->stream = tokens;
    } else {
        const struct turn turn = {prompt, .system = job->system};
        bough_segment *run;
        TRY(turn_prepare(&job->chat, scoring->model, "--raw needs no template",
                         &job->chat_template));
        TRY(turn_lay_out(&job->chat, job->chat_template, &turn, &run, &(size_t){0}));
        job->stream = run;
        scoring->prompt = run->tokens;
        scoring->n_prompt_tokens = run->n;
    }
    if (scoring->n_prompt_tokens > 0) return EXIT_OK;
    return fail("the prompt, from %s, gives no tokens", prompt->name);
}

/* ---- Ranking ----------------------------------------------------------------------------- */

static int best_first(const void *left, const void *right)
{
    const struct choice *a = left, *b = right;
    if (a->score != b->score) return a->score < b->score ? 1 : -1;
    return (a->index > b->index) - (a->index < b->index);
}

static void rank(struct scoring *scoring, enum rank_rule rule)
{
    struct choice *first = scoring->choices, *end = first + scoring->n_choices;
    for (struct choice *choice = first; choice < end; choice++) {
        const size_t lengths[] = {1, choice->n_tokens + scoring->with_end, choice->n_bytes};
        choice->score = choice->logprob / (double)lengths[rule];
    }
    qsort(first, scoring->n_choices, sizeof *first, best_first);
    double sum = 0;
    for (struct choice *choice = first; choice < end; choice++) {
        choice->probability = choice->score == first->score ? 1 : exp(choice->score - first->score);
        sum += choice->probability;
    }
    for (struct choice *choice = first; choice < end; choice++) choice->probability /= sum;
}

static json_t *choice_json(const struct scoring *scoring, const struct choice *choice)
{
    json_t *logprobs = json_array();
    for (size_t i = 0; i < choice->n_tokens; i++)
        logprobs = result_append(logprobs, result_logprob(choice->logprobs[i]));
    return json_pack(
        "{s:I, s:s%, s:f, s:o, s:o, s:o, s:o, s:o}", "index", (json_int_t)choice->index, "text",
        choice->text, choice->n_bytes, "probability", choice->probability, "score",
        result_logprob(choice->score), "logprob", result_logprob(choice->logprob), "tokens",
        result_tokens(choice->tokens, choice->n_tokens), "logprobs", logprobs, "end_logprob",
        scoring->with_end ? result_logprob(choice->end_logprob) : json_null());
}

static int print_json(const struct scoring *scoring)
{
    json_t *choices = json_array();
    for (size_t i = 0; i < scoring->n_choices; i++)
        choices = result_append(choices, choice_json(scoring, &scoring->choices[i]));
    return result_print(json_pack("{s:I, s:o}", "prompt_tokens",
                                  (json_int_t)scoring->n_prompt_tokens, "choices", choices),
                        "\n");
}

static void print_table(const struct scoring *scoring, enum rank_rule rule)
{
    static const char *const titles[] = {"", "  per token", "   per byte"};
    const struct screen screen = screen_of(stdout);
    printf("%sindex  probability   logprob  tokens%s  choice%s\n", screen.dim, titles[rule],
           screen.plain);
    for (size_t i = 0; i < scoring->n_choices; i++) {
        const struct choice *choice = &scoring->choices[i];
        printf("%s%5zu  %10.2f%%  %8.3f  %6zu", i == 0 ? screen.chosen : "", choice->index,
               100 * choice->probability, choice->logprob, choice->n_tokens + scoring->with_end);
        if (rule != RANK_SUM) printf("  %9.3f", choice->score);
        fputs("  ", stdout);
        screen_write_line(stdout, choice->text, choice->n_bytes);
        puts(i == 0 ? screen.plain : "");
    }
}

static int score(struct job *job)
{
    struct scoring *scoring = &job->scoring;
    int code = model_require(&job->model);
    if (code == EXIT_OK) code = read_texts(job);
    if (code == EXIT_OK) code = model_open(&job->model, &scoring->model);
    if (code == EXIT_OK) code = tokenize_prompt(job);
    if (code == EXIT_OK) code = scoring_tokenize(scoring);
    if (code == EXIT_OK) code = scoring_decode(scoring, job->tree);
    if (code != EXIT_OK) return code;
    warn_of_joined_words(job);
    rank(scoring, job->rank);
    if (job->json) return print_json(scoring);
    print_table(scoring, job->rank);
    return EXIT_OK;
}

int command_score(int argc, char **argv)
{
    struct job job = {.model = model_choice_default()};
    bough_tree_options_init(&job.tree, sizeof job.tree);
    const struct flag_group groups[] = {{"Flags", model_flags, &job.model},
                                        {NULL, score_flags, &job},
                                        {NULL, chat_flags, &job.chat},
                                        {"Engine", tree_flags, &job.tree},
                                        {NULL, gpu_flags, &job.model}};
    const struct usage usage = {
        "score",
        "-m MODEL PROMPT CHOICE...",
        "Ranks the choices by how likely each is as the start of the model's reply. The\n"
        "prompt is read once, and the choices together. The probabilities are among the\n"
        "choices, and the first one's index is 0. With -f every argument is a choice.",
        groups,
        LENGTH_OF(groups),
        .max_operands = argc,
    };
    job.operands = argv + flags_parse(&usage, argc, argv);
    int code = score(&job);
    scoring_release(&job.scoring);
    chat_release(&job.chat);
    bough_template_free(job.chat_template);
    bough_free(job.stream);
    free(job.prompt.text);
    free(job.file.text);
    return code;
}
