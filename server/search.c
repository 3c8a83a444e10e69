/* The field `search`. It has no verifier: a request never makes the server run a command. */
#include "settings.h"

enum { MAX_WIDTH = 256, MAX_BUDGET_TOKENS = 1 << 20, MAX_BUDGET_SECONDS = 600 };

static void read_budgets(const struct field *search, bough_search_options *options)
{
    int32_t n_tokens;
    if (field_int(field_get(search, "budget_tokens"), 1, MAX_BUDGET_TOKENS, &n_tokens))
        options->budget_tokens = (size_t)n_tokens;
    float seconds = MAX_BUDGET_SECONDS;
    field_float(field_get(search, "budget_seconds"), 0.001, MAX_BUDGET_SECONDS, &seconds);
    options->budget_seconds = seconds;
}

static void read_tuning(const struct field *search, bough_search_options *options)
{
    field_float(field_get(search, "length_penalty"), 0, 10, &options->length_penalty);
    field_bool(field_get(search, "stop_early"), &options->stop_early);
    field_bool(field_get(search, "confidence"), &options->confidence);
    field_float(field_get(search, "prune_margin"), 0, 1000, &options->prune_margin);
    field_int(field_get(search, "prune_after"), 1, INT32_MAX, &options->prune_after);
    field_float(field_get(search, "diversity"), 0, 1000, &options->diversity);
    field_int(field_get(search, "max_children"), 1, BOUGH_MAX_SEARCH_CHILDREN,
              &options->max_children);
    field_float(field_get(search, "exploration"), 0, 1000, &options->exploration);
    field_bool(field_get(search, "no_rollouts"), &options->no_rollouts);
    field_float(field_get(search, "resample_below"), 0, 1, &options->resample_below);
}

/* Without a budget it would be the width times the length, which has no bound of its own. */
static void bound_budget(const struct task_request *request, bough_search_options *options)
{
    size_t length =
        request->max_tokens == TASK_NO_LIMIT ? (size_t)options->max_tokens : request->max_tokens;
    if (options->budget_tokens == 0 && length > (size_t)(MAX_BUDGET_TOKENS / options->width))
        options->budget_tokens = MAX_BUDGET_TOKENS;
}

bough_unit search_read(struct field search, struct settings *settings)
{
    if (!field_is_object(search)) return BOUGH_UNIT_NONE;
    struct task_request *request = &settings->request;
    bough_search_options *options = &settings->search;
    bough_search_options_init(options, sizeof *options);
    request->search = options;
    field_watch(&search);

    int method = 0, unit = BOUGH_UNIT_NONE;
    field_choice(field_need(field_get(&search, "method")), "best|vote|beam|mcts|smc", &method);
    options->method = (bough_search_method)method;
    field_choice(field_get(&search, "unit"), "token|line|sentence|paragraph", &unit);
    if (options->width < (int32_t)request->n_choices) options->width = (int32_t)request->n_choices;
    field_int(field_get(&search, "width"), 1, MAX_WIDTH, &options->width);
    read_budgets(&search, options);
    bound_budget(request, options);
    read_tuning(&search, options);

    struct field answer = field_get(&search, "answer");
    const char *pattern;
    if (field_string(answer, &pattern))
        field_check(answer, bough_answer_pattern_compile(pattern, &settings->answer));
    options->answer = settings->answer;
    field_unwatch(&search, true);

    if (settings->with_logprobs) field_refuse(search, "cannot go with logprobs");
    if (request->max_tokens == 0) field_refuse(search, "needs max_tokens of at least 1");
    return (bough_unit)unit;
}
