/* Setting a search up: its options, and what follows from them and from its branch. */
#include "base/sized.h"
#include "base/utf8.h"
#include "base/util.h"
#include "search/search.h"

#include <math.h>

/* The other methods end by themselves, but for MCTS the budget is the effort. */
enum { LEAST_MCTS_TOKENS = 1024 };

static const bough_search_options defaults = {
    .method = BOUGH_SEARCH_BEST,
    .width = 8,
    .max_tokens = 256,
    .length_penalty = 1,
    .budget_seconds = 600,
    .prune_after = 8,
    .max_children = 8,
    .exploration = 1.5F,
    .resample_below = 0.5F,
};

void bough_search_options_init(bough_search_options *options, size_t size)
{
    sized_init(options, size, &defaults, sizeof defaults);
}

static bough_status check_range(const char *name, double value, double low, double high)
{
    if (value >= low && value <= high) return BOUGH_OK;
    return FAIL(BOUGH_EINVAL, "%s is %.10g, and has to be from %.10g to %.10g", name, value, low,
                high);
}

#define CHECK_RANGE(field, low, high) TRY(check_range(#field, (double)options->field, low, high))

static bough_status check_options(const bough_search_options *options)
{
    CHECK_RANGE(method, BOUGH_SEARCH_BEST, BOUGH_SEARCH_SMC);
    CHECK_RANGE(width, 1, BOUGH_MAX_SEARCH_WIDTH);
    CHECK_RANGE(max_tokens, 1, INT32_MAX);
    CHECK_RANGE(length_penalty, -10, 10);
    CHECK_RANGE(budget_tokens, 0, BOUGH_MAX_SEARCH_TOKENS);
    CHECK_RANGE(prune_margin, 0, 1e9);
    CHECK_RANGE(prune_after, 0, INT32_MAX);
    CHECK_RANGE(diversity, 0, 1e9);
    CHECK_RANGE(max_children, 1, BOUGH_MAX_SEARCH_CHILDREN);
    CHECK_RANGE(exploration, 0, 1e9);
    CHECK_RANGE(resample_below, 0, 1);
    if (!(options->budget_seconds > 0))
        return FAIL(BOUGH_EINVAL, "budget_seconds is %g, and has to be above 0",
                    options->budget_seconds);
    if (!options->scorer && (options->scores_unfinished || options->stop_on_pass))
        return FAIL(BOUGH_EINVAL, "%s needs a scorer",
                    options->stop_on_pass ? "stop_on_pass" : "scores_unfinished");
    return BOUGH_OK;
}

/* The last token of a reply is never decoded, so it needs neither a position nor a cell. */
static bough_status fit_replies(bough_search *search, const bough_branch_info *info)
{
    bough_model_info model;
    bough_tree_info tree;
    TRY(bough_model_get_info(search->model, &model, sizeof model));
    TRY(bough_tree_get_info(search->tree, &tree, sizeof tree));
    int64_t n_positions = (int64_t)info->position + (int64_t)info->n_pending;
    if (n_positions > model.n_context)
        return FAIL(BOUGH_ECONTEXT, "the branch has %lld positions, and the model's context is %d",
                    (long long)n_positions, model.n_context);
    int64_t room = MIN(model.n_context - n_positions, tree.n_cells - (int64_t)info->n_tokens);
    search->options.max_tokens = (int32_t)MIN(search->options.max_tokens, MAX(room, 0) + 1);
    search->max_batch = (size_t)tree.n_sequences;
    return BOUGH_OK;
}

static bough_status read_sampler(bough_search *search, bough_branch branch, bool has_steer)
{
    bough_sampling sampling;
    TRY(bough_branch_get_sampling(search->tree, branch, &sampling, sizeof sampling));
    search->seed = sampling.seed;
    search->only_falls = !has_steer && sampling.repeat_penalty >= 1 &&
                         sampling.frequency_penalty >= 0 && sampling.presence_penalty >= 0;
    const bough_bias_entry *biases;
    size_t n_biases;
    TRY(bough_branch_get_bias(search->tree, branch, &biases, &n_biases));
    for (size_t i = 0; i < n_biases; i++) search->only_falls &= biases[i].value <= 0;
    return BOUGH_OK;
}

static bough_status read_branch(bough_search *search, bough_branch branch)
{
    bough_branch_info info;
    bough_boundary boundary;
    TRY(bough_branch_get_info(search->tree, branch, &info, sizeof info));
    TRY(bough_branch_get_boundary(search->tree, branch, &boundary, sizeof boundary));
    if (!info.has_logits && info.n_pending == 0)
        return FAIL(BOUGH_ENOLOGITS, "the branch has neither logits nor pending tokens");
    if (boundary.stopped) return FAIL(BOUGH_EINVAL, "the branch has met a stop string already");
    search->by_units = boundary.unit != BOUGH_UNIT_NONE;

    /* If the branch ends inside a character, a reply's text starts with all of that. */
    search->text_start.token = info.n_tokens - MIN(info.n_tokens, UTF8_MAX_BYTES - 1);
    TRY(bough_branch_get_text(search->tree, branch, &search->text_start, 0, &(const char *){0},
                              &(size_t){0}));
    TRY(fit_replies(search, &info));
    return read_sampler(search, branch, info.has_steer);
}

static bough_status choose_method(bough_search *search)
{
    bough_search_options *options = &search->options;
    const struct method *const methods[] = {
        [BOUGH_SEARCH_BEST] = &best_method,
        [BOUGH_SEARCH_VOTE] = &vote_method,
        [BOUGH_SEARCH_BEAM] = search->by_units ? &unit_beam_method : &token_beam_method,
        [BOUGH_SEARCH_MCTS] = &mcts_method,
        [BOUGH_SEARCH_SMC] = &smc_method,
    };
    bool is_beam = options->method == BOUGH_SEARCH_BEAM;
    int64_t n_children = (int64_t)options->width * options->max_children;
    if (is_beam && (search->by_units || options->scores_unfinished) &&
        n_children > BOUGH_MAX_SEARCH_WIDTH)
        return FAIL(BOUGH_ELIMIT, "width times max_children is %lld, and the limit is %d",
                    (long long)n_children, BOUGH_MAX_SEARCH_WIDTH);
    search->method = methods[options->method];

    /* Where long units are given up for short ones, their tokens are generated again. */
    int64_t n_replies = is_beam && search->by_units ? n_children : options->width;
    if (search->by_units && (is_beam || options->method == BOUGH_SEARCH_SMC)) n_replies *= 2;
    size_t enough = (size_t)MIN(n_replies * options->max_tokens, BOUGH_MAX_SEARCH_TOKENS);
    if (options->method == BOUGH_SEARCH_MCTS) enough = MAX(enough, LEAST_MCTS_TOKENS);
    search->info.budget_tokens = options->budget_tokens ? options->budget_tokens : enough;
    return BOUGH_OK;
}

bough_status search_set_up(bough_search *search, bough_branch branch,
                           const bough_search_options *options)
{
    search->options = defaults;
    TRY(sized_read(&search->options, sizeof search->options, options, "bough_search_options"));
    TRY(check_options(&search->options));
    TRY(read_branch(search, branch));
    return choose_method(search);
}
