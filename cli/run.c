#include "commands.h"
#include "generate.h"
#include "live.h"
#include "pick.h"
#include "program.h"
#include "report.h"

static void parse(int argc, char **argv, struct job *job)
{
    const struct flag_group groups[] = {
        {"Model and prompt", model_flags, &job->model},
        {NULL, prompt_flags, job},
        {"Pictures", picture_flags, &job->pictures},
        {"Snapshots", snapshot_flags, job},
        {"Branches", branch_flags, job},
        {"Grammar", constraint_flags, &job->constraint},
        {NULL, decoding_flags, job},
        {"Sampling", seed_flags, job},
        {NULL, sampling_flags, &job->sampling},
        {NULL, bias_flags, job},
        {NULL, map_flags, &job->map},
        {"Speculative decoding", draft_flags, job},
        {"Engine", tree_flags, &job->tree},
        {NULL, gpu_flags, &job->model},
    };
    const struct usage usage = {
        "run",
        "-m MODEL [PROMPT]",
        "Reads the prompt once, and generates branches from it together. Without PROMPT\n"
        "or -f, it is read from stdin, unless --load is given. Ctrl-C stops, and prints\n"
        "and saves what there is. Defaults are in brackets; with --load they are the\n"
        "saved settings.",
        groups,
        LENGTH_OF(groups),
        .max_operands = 1,
        .given = &job->given,
    };
    job->prompt = argv[flags_parse(&usage, argc, argv)];
}

/* Says why generation ended early. */
static int explain(bough_status status, const struct outcome *outcome)
{
    if (status == BOUGH_OK) return EXIT_OK;
    if (status != BOUGH_EABORTED) return fail("%s", outcome->error);
    notice("interrupted");
    return EXIT_INTERRUPTED;
}

/* For a run that went to its end. A full cache is a limit like --max-tokens, and no failure. */
static void warn_of_cuts(const struct job *job, const struct outcome *outcome)
{
    if (outcome->n_cramped)
        notice("the cache is full at %zu cells, which cut %zu of %zu branches short; raise -c",
               outcome->n_cells, outcome->n_cramped, outcome->n_replies);
    if (outcome->n_generated == 0 && job->load && !job_has_prompt(job))
        notice("every leaf of %s has ended; a PROMPT adds a turn", job->load);

    size_t n_cut = 0, n_tokens = 0;
    for (size_t i = 0; i < outcome->n_replies; i++) {
        if (!outcome->replies[i].cut_short) continue;
        n_cut++;
        n_tokens = outcome->replies[i].n_tokens;
    }
    if (n_cut == 0 || outcome->n_cramped) return;
    const char *limit = n_tokens < (size_t)job->max_tokens ? "the model's context" : "--max-tokens";
    if (outcome->n_replies == 1)
        notice("%s cut the text short of its grammar", limit);
    else
        notice("%s cut %zu of %zu texts short of their grammar", limit, n_cut, outcome->n_replies);
}

static int explain_save(const struct job *job, const struct outcome *outcome)
{
    if (outcome->save_error[0]) return fail("--save: %s", outcome->save_error);
    if (job->save && !outcome->saved)
        notice("%s was not written, since generation had not begun", job->save);
    return EXIT_OK;
}

static int finish(const struct job *job, const struct assets *assets,
                  struct answer_pattern *pattern, bough_status status, struct outcome *outcome)
{
    if (!outcome->replies) return explain(status, outcome);
    bool answered = pick(job->pick, pattern, outcome);
    int code = job->json ? report_json(job, outcome) : EXIT_OK;
    if (!job->json && outcome->n_replies > 1) report_replies(job, outcome);
    stdout_flush();
    if (!job->json) report_speed(job, assets, outcome);

    if (status == BOUGH_OK && stdout_flush()) warn_of_cuts(job, outcome);
    if (code == EXIT_OK) code = explain(status, outcome);
    if (explain_save(job, outcome) != EXIT_OK) return EXIT_BAD_INPUT;
    if (code != EXIT_OK || answered) return code;
    notice("no branch has a match for --answer '%s'", job->answer);
    return EXIT_NO_MATCH;
}

static int run(const struct job *job, struct answer_pattern *pattern, const struct assets *assets)
{
    struct outcome outcome;
    struct live live = live_start(job);
    log_show_warnings();
    bough_status status = generate(job, assets, live_update, &live, &outcome);
    /* Printing can block on a pipe, and then Ctrl-C has to work. But one Ctrl-C can arrive
     * twice, from the terminal and through a parent, and must not cost the output. */
    interrupt_defer(interrupted(NULL));
    live_end(&live, &outcome);
    int code = finish(job, assets, pattern, status, &outcome);
    outcome_release(&outcome);
    return code;
}

int command_run(int argc, char **argv)
{
    struct job job = job_default();
    parse(argc, argv, &job);

    struct answer_pattern *pattern = NULL;
    struct assets assets = {0};
    int code = job_settle(&job);
    if (code == EXIT_OK) code = answer_pattern_compile(job.answer, &pattern);
    if (code == EXIT_OK) code = assets_load(&job, &assets);
    if (code == EXIT_OK) code = run(&job, pattern, &assets);
    assets_release(&assets);
    answer_pattern_free(pattern);
    job_release(&job);
    return code;
}
