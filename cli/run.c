/* The commands `run` and `search`, which differ in how they get from a prompt to its replies. */
#include "commands.h"
#include "generate.h"
#include "lines.h"
#include "live.h"
#include "program.h"
#include "report.h"
#include "result.h"
#include "stats.h"

#include <string.h>

static const char run_about[] =
    "Reads the prompt once, and generates branches from it together. Without PROMPT\n"
    "or -f, it is read from stdin, unless --load is given. Ctrl-C stops, and prints\n"
    "and saves what there is. Defaults are in brackets; with --load they are the\n"
    "saved settings.";

static const char search_about[] =
    "Looks for a good reply to the prompt, and prints the best one that it finds.\n"
    "\n"
    "  best   draws -n samples, and ranks them by likelihood or by --verify\n"
    "  vote   draws -n samples, and takes the commonest --answer\n"
    "  beam   keeps the -n likeliest beginnings at each step\n"
    "  mcts   grows a tree towards the replies that have scored well\n"
    "  smc    draws from the model given the grammar and the verifier; its defaults\n"
    "         are --temp 1 and no filters\n"
    "\n"
    "Ctrl-C or a spent budget prints the best so far. Defaults are in brackets.";

/* Returns the operands, which end in NULL. The two commands differ in a few groups. */
static char **parse(int argc, char **argv, struct job *job)
{
    static const struct flag no_flags[] = {{0}};
    bool is_search = job->search.active;
    const struct flag_group groups[] = {
        {"Model and prompt", model_flags, &job->model},
        {NULL, prompt_flags, job},
        {NULL, chat_flags, &job->chat},
        {"Many prompts", lines_flags, job},
        {"Pictures", picture_flags, &job->pictures},
        {NULL, projector_flags, &job->pictures.projector},
        {"Snapshots", snapshot_flags, job},
        {"Branches", is_search ? width_flags : count_flags, job},
        {NULL, reply_flags, job},
        {is_search ? "Search" : "As 'bough search best', or with a vote 'bough search vote'",
         verify_flags, &job->verify},
        {NULL, verify_jobs_flags, &job->verify},
        {NULL, search_flags, &job->search},
        {NULL, explored_flags, &job->search},
        {NULL, sample_flags, &job->search},
        {NULL, is_search ? method_flags : no_flags, &job->search},
        {"Grammar", constraint_flags, &job->constraint},
        {NULL, decoding_flags, job},
        {"Sampling", seed_flags, job},
        {NULL, sampling_flags, &job->sampling},
        {NULL, bias_flags, job},
        {NULL, map_flags, &job->map},
        {is_search ? "Speculative decoding, which like --jump-forward is for run alone"
                   : "Speculative decoding",
         draft_flags, job},
        {"Engine", tree_flags, &job->tree},
        {NULL, gpu_flags, &job->model},
    };
    const struct usage usage = {
        is_search ? "search" : "run",
        is_search ? "best|vote|beam|mcts|smc -m MODEL [PROMPT]" : "-m MODEL [PROMPT]",
        is_search ? search_about : run_about,
        groups,
        LENGTH_OF(groups),
        .max_operands = 1 + is_search,
        .given = &job->given,
    };
    return argv + flags_parse(&usage, argc, argv);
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
    if (outcome->search.end == BOUGH_SEARCH_SECONDS)
        notice("the search has spent its --budget-seconds, so this is the best so far");
    if (outcome->search.end == BOUGH_SEARCH_TOKENS && job->search.budget_tokens)
        notice("the search has spent its --budget-tokens, so this is the best so far");
    if (outcome->n_generated == 0 && job->load && !job_has_prompt(job))
        notice("every leaf of %s has ended; a PROMPT adds a turn", job->load);

    size_t n_cut = 0, n_tokens = 0;
    for (size_t i = 0; i < outcome->n_replies; i++) {
        if (!outcome->replies[i].cut_short) continue;
        n_cut++;
        n_tokens = outcome->replies[i].n_tokens;
    }
    if (n_cut == 0 || outcome->n_cramped) return;
    if (job->search.active) {
        if (outcome->replies[outcome->picked].cut_short)
            notice("the best text is cut short of its grammar");
        return;
    }
    const char *limit = n_tokens < (size_t)job->max_tokens ? "the model's context" : "--max-tokens";
    if (outcome->n_replies == 1)
        notice("%s cut the text short of its grammar", limit);
    else
        notice("%s cut %zu of %zu texts short of their grammar", limit, n_cut, outcome->n_replies);
}

static int explain_save(const struct job *job, const struct outcome *outcome)
{
    int code = outcome->tree_error[0] ? fail("--tree: %s", outcome->tree_error) : EXIT_OK;
    if (outcome->save_error[0]) return fail("--save: %s", outcome->save_error);
    const char *const paths[] = {job->save, job->search.tree_path};
    for (size_t i = 0; i < LENGTH_OF(paths); i++)
        if (paths[i] && !outcome->prompt_read)
            notice("%s was not written, since generation had not begun", paths[i]);
    return code;
}

static int explain_match(const struct job *job, const struct outcome *outcome)
{
    if (report_has_match(job, outcome)) return EXIT_OK;
    const char *complaint = outcome->verified.complaint;
    if (job->verify.command && (!outcome->n_replies || outcome->replies[outcome->picked].failed))
        notice("no candidate passed --verify%s%s", *complaint ? "; it last said: " : "", complaint);
    else if (outcome->n_replies == 0)
        notice("the search found no candidate");
    else
        notice("no branch has a match for --answer '%s'", job->answer);
    return EXIT_NO_MATCH;
}

static int finish(const struct job *job, const struct assets *assets, bough_status status,
                  const struct outcome *outcome)
{
    if (!outcome->replies || outcome->verified.error[0]) return explain(status, outcome);
    int code = job->json ? result_print(report_json(job, outcome), "\n") : EXIT_OK;
    /* The lone reply of a plain run has been streamed. */
    if (!job->json && outcome->n_replies > !job->search.active) report_replies(job, outcome);
    stdout_flush();
    if (!job->json) stats_print(job, assets, outcome);

    if (status == BOUGH_OK && stdout_flush()) warn_of_cuts(job, outcome);
    if (code == EXIT_OK) code = explain(status, outcome);
    TRY(explain_save(job, outcome));
    return code == EXIT_OK ? explain_match(job, outcome) : code;
}

static int run_prompt(struct job *job)
{
    struct assets assets = {0};
    int code = assets_load(job, &assets);
    if (code == EXIT_OK) {
        struct outcome outcome;
        struct live live = live_start(job);
        bough_status status = generate(job, &assets, live_update, &live, &outcome);
        /* Printing can block on a pipe, and then Ctrl-C has to work. But one Ctrl-C can arrive
         * twice, from the terminal and through a parent, and must not cost the output. */
        interrupt_defer(interrupted(NULL));
        live_end(&live, &outcome);
        code = finish(job, &assets, status, &outcome);
        outcome_release(&outcome);
    }
    assets_release(&assets);
    return code;
}

static int run(struct job *job)
{
    int code = job_settle(job);
    if (code == EXIT_OK) code = job->input ? lines_run(job) : run_prompt(job);
    job_release(job);
    return code;
}

int command_run(int argc, char **argv)
{
    struct job job = job_default();
    job.prompt = *parse(argc, argv, &job);
    return run(&job);
}

int command_search(int argc, char **argv)
{
    struct job job = job_default();
    job.search.active = true;
    job.n_branches = job.search.options.width;
    char **operands = parse(argc, argv, &job);
    for (size_t i = 0; *operands && i < LENGTH_OF(method_names); i++) {
        if (strcmp(*operands, method_names[i]) != 0) continue;
        job.search.options.method = (bough_search_method)i;
        job.prompt = operands[1];
        return run(&job);
    }
    job_release(&job);
    if (!*operands) return fail("search needs a method: best, vote, beam, mcts or smc");
    return fail("search's method is one of best, vote, beam, mcts and smc, not '%.100s'",
                *operands);
}
