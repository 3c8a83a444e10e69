#include "search_flags.h"

#include "job.h"
#include "program.h"

#include <math.h>

#define CHOICE(field) .offset = offsetof(struct search_choice, field)
#define OPTION(field) CHOICE(options.field)

const struct flag search_flags[] = {
    {0, "first-pass", NULL, "end once a reply has passed --verify", FLAG_SWITCH,
     OPTION(stop_on_pass)},
    {0, "budget-tokens", "N", "end after this many in all (enough for -n replies)", FLAG_INT,
     CHOICE(budget_tokens), 1, BOUGH_MAX_SEARCH_TOKENS},
    {0, "budget-seconds", "S", "end after this long; 0 is never (600)", FLAG_FLOAT,
     CHOICE(budget_seconds), 0, 1e9},
    {0, "length-penalty", "X", "1 ranks by mean log-probability, 0 by the sum (1)", FLAG_FLOAT,
     OPTION(length_penalty), -10, 10},
    {0, "unit", "token|line|sentence|paragraph", "the stride of a search (token)", FLAG_CHOICE,
     CHOICE(unit)},
    {0},
};

const struct flag sample_flags[] = {
    {0, "early-stop", NULL, "best, vote: end once the winner cannot change", FLAG_SWITCH,
     OPTION(stop_early)},
    {0, "confidence", NULL, "vote: a likelier reply counts for more", FLAG_SWITCH,
     OPTION(confidence)},
    {0, "prune", "MARGIN", "best, vote: drop a reply this far behind (0: never)", FLAG_FLOAT,
     OPTION(prune_margin), 0, 1e6},
    {0, "prune-after", "N", "but not before it has this many tokens (8)", FLAG_INT,
     OPTION(prune_after), 0, INT32_MAX},
    {0},
};

const struct flag method_flags[] = {
    {0, "diversity", "X", "beam: the penalty for each likelier sibling (0)", FLAG_FLOAT,
     OPTION(diversity), 0, 1e6},
    {0, "children", "N", "mcts, beam with --unit: ways on from one place (8)", FLAG_INT,
     OPTION(max_children), 1, BOUGH_MAX_SEARCH_CHILDREN},
    {0, "exploration", "X", "mcts: the weight of the priors (1.5)", FLAG_FLOAT, OPTION(exploration),
     0, 1e6},
    {0, "no-rollouts", NULL, "mcts: value a leaf as it is, without finishing it", FLAG_SWITCH,
     OPTION(no_rollouts)},
    {0, "resample-below", "X", "smc: at this effective share of particles (0.5)", FLAG_FLOAT,
     OPTION(resample_below), 0, 1},
    {0},
};

const struct flag explored_flags[] = {
    {0, "tree", "FILE", "write what was explored: JSON, or Graphviz for .dot", FLAG_TEXT,
     CHOICE(tree_path)},
    {0},
};

const char *const method_names[] = {[BOUGH_SEARCH_BEST] = "best",
                                    [BOUGH_SEARCH_VOTE] = "vote",
                                    [BOUGH_SEARCH_BEAM] = "beam",
                                    [BOUGH_SEARCH_MCTS] = "mcts",
                                    [BOUGH_SEARCH_SMC] = "smc"};

const char *search_end_name(bough_search_end end)
{
    static const char *const names[] = {
        [BOUGH_SEARCH_RUNNING] = "running",     [BOUGH_SEARCH_FINISHED] = "finished",
        [BOUGH_SEARCH_DECIDED] = "decided",     [BOUGH_SEARCH_PASSED] = "passed",
        [BOUGH_SEARCH_TOKENS] = "tokens",       [BOUGH_SEARCH_SECONDS] = "seconds",
        [BOUGH_SEARCH_CANCELLED] = "cancelled", [BOUGH_SEARCH_FAILED] = "failed"};
    return names[end];
}

struct search_choice search_choice_default(void)
{
    struct search_choice choice = {0};
    bough_search_options_init(&choice.options, sizeof choice.options);
    choice.budget_seconds = (float)choice.options.budget_seconds;
    return choice;
}

/* The first of a table's flags that was given, or NULL. */
static const char *first_given(const struct job *job, const struct flag *flags, const void *values)
{
    for (const struct flag *flag = flags; flag->kind; flag++)
        if (flag_given(&job->given, (const char *)values + flag->offset)) return flag->name;
    return NULL;
}

/* The flag that turns a `run` into a search, or NULL. */
static const char *find_reason(const struct job *job)
{
    const char *name = first_given(job, sample_flags, &job->search);
    if (!name) name = first_given(job, search_flags, &job->search);
    if (job->verify.command) name = "verify";
    return name;
}

/* Refuses the first flag that was given without what it needs. */
static int check_needs(const struct job *job)
{
    const struct search_choice *search = &job->search;
    const bough_search_options *options = &search->options;
    bough_search_method method = options->method;
    bool samples = method == BOUGH_SEARCH_BEST || method == BOUGH_SEARCH_VOTE;
    bool is_mcts = method == BOUGH_SEARCH_MCTS, verifies = job->verify.command != NULL;
    const struct {
        const void *field;
        bool is_met;
        const char *refusal;
    } needs[] = {
        {&job->verify.timeout_seconds, verifies, "--verify-timeout needs --verify"},
        {&job->verify.n_jobs, verifies, "--verify-jobs needs --verify"},
        {&job->verify.partial, verifies, "--verify-partial needs --verify"},
        {&options->stop_on_pass, verifies, "--first-pass needs --verify"},
        {&options->stop_early, samples, "--early-stop is for best and vote"},
        {&options->prune_margin, samples, "--prune is for best and vote"},
        {&options->prune_after, options->prune_margin > 0, "--prune-after needs --prune"},
        {&options->confidence, method == BOUGH_SEARCH_VOTE, "--confidence is for a vote"},
        {&job->sample_first, samples, "--sample-first is for best and vote"},
        {&search->unit, !samples || job->verify.partial,
         "--unit is for beam, mcts and smc, and for --verify-partial"},
        {&options->diversity, method == BOUGH_SEARCH_BEAM, "--diversity is for beam"},
        {&options->max_children,
         is_mcts || (method == BOUGH_SEARCH_BEAM && (search->unit || job->verify.partial)),
         "--children is for mcts, and for beam with --unit or --verify-partial"},
        {&options->exploration, is_mcts, "--exploration is for mcts"},
        {&options->no_rollouts, is_mcts, "--no-rollouts is for mcts"},
        {&options->resample_below, method == BOUGH_SEARCH_SMC, "--resample-below is for smc"},
    };
    for (size_t i = 0; i < LENGTH_OF(needs); i++)
        if (!needs[i].is_met && flag_given(&job->given, needs[i].field))
            return fail("%s", needs[i].refusal);
    return EXIT_OK;
}

static void warn_of_idle_sampling(const struct job *job)
{
    const bough_sampling *sampling = &job->sampling;
    if (job->search.options.method != BOUGH_SEARCH_BEAM || job->search.unit) return;
    const void *const fields[] = {&sampling->temperature, &sampling->top_k, &sampling->top_p,
                                  &sampling->typical_p, &sampling->min_p};
    bool any = false;
    for (size_t i = 0; i < LENGTH_OF(fields); i++) any |= flag_given(&job->given, fields[i]);
    if (any) notice("warning: beam draws no tokens, so --temp and the filters do nothing");
}

/* A search has its own order. Another rule is applied to its candidates afterwards. */
static void settle_pick(struct job *job)
{
    bough_search_method method = job->search.options.method;
    if (job->pick == PICK_UNSET || (job->pick == PICK_VOTE && method == BOUGH_SEARCH_VOTE) ||
        (job->pick == PICK_LOGPROB && method == BOUGH_SEARCH_BEST && !job->verify.command &&
         !job->answer) ||
        (job->n_branches == 1 && method <= BOUGH_SEARCH_VOTE))
        job->pick = PICK_SEARCH;
}

int search_settle(struct job *job)
{
    struct search_choice *search = &job->search;
    bough_search_options *options = &search->options;
    const char *reason = NULL;
    if (!search->active) {
        reason = find_reason(job);
        if (job->pick == PICK_UNSET && (job->answer || options->confidence)) job->pick = PICK_VOTE;
        if (job->pick == PICK_UNSET && !reason) job->pick = PICK_ALL;
        if (!reason && search->tree_path) reason = "tree";
        options->method = job->pick == PICK_VOTE ? BOUGH_SEARCH_VOTE : BOUGH_SEARCH_BEST;
        search->active = reason != NULL;
    }
    TRY(check_needs(job));
    if (!search->active) return EXIT_OK;
    if (job->draft || job->jump_forward)
        return fail("--%s does not go with %s%s, which advances all replies a token at a time",
                    job->draft ? "draft" : "jump-forward", reason ? "--" : "a search",
                    reason ? reason : "");

    warn_of_idle_sampling(job);
    settle_pick(job);
    options->width = job->n_branches;
    options->budget_tokens = (size_t)search->budget_tokens;
    options->budget_seconds = search->budget_seconds > 0 ? search->budget_seconds : INFINITY;
    options->scores_unfinished = job->verify.partial;
    return EXIT_OK;
}
