/* A search from a branch, whose best results become its children. */
#include "choice.h"
#include "sched/clock.h"
#include "trees/growing.h"

#define SEARCH_NEWS_SECONDS 0.1

static bough_status track_units(const struct growing *growing, const struct node *node,
                                bough_branch branch)
{
    struct given *given = growing->job.given;
    const struct given *stop = profile_with(node->profile, given).stop;
    const char *stops[BOUGH_MAX_STOPS];
    bough_tracker_options options;
    bough_tracker_options_init(&options, sizeof options);
    options.stops = stops;
    options.n_stops = stop ? json_array_size(stop->stop) : 0;
    options.unit = given->settings.unit;
    for (size_t i = 0; i < options.n_stops; i++)
        stops[i] = json_string_value(json_array_get(stop->stop, i));
    bough_tracker *tracker = NULL;
    bough_status status = bough_tracker_create(&options, &tracker);
    if (status == BOUGH_OK) status = bough_branch_set_tracker(node_tree(node), branch, tracker);
    bough_tracker_free(tracker);
    return status;
}

/* Its samples take the streams that as many forks would have. */
void searching_start(struct growing *growing, struct node *node, size_t max_tokens)
{
    const struct settings *settings = &growing->job.given->settings;
    bough_tree *tree = node_tree(node);
    uint64_t seed = node->n_streams == 0 ? node->seed : node_take_stream(node);
    node->n_streams += (uint64_t)settings->search.width;
    growing->searched = node;
    node_claim(node, growing->job.running, 0,
               node_info(node).n_tokens + settings->request.n_choices * max_tokens);
    bough_branch stem = 0;
    bough_status status = bough_branch_fork(tree, node->branch, BOUGH_FORK_DETACHED, &stem);
    if (status == BOUGH_OK) status = shoot_configure(growing, node, stem);
    if (status == BOUGH_OK && settings->unit != BOUGH_UNIT_NONE)
        status = track_units(growing, node, stem);
    if (status == BOUGH_OK) status = bough_branch_reseed(tree, stem, seed);
    if (status == BOUGH_OK) status = task_search(growing->job.running, stem, max_tokens);
    call_check(&growing->job.inner, "search", status, NULL);
    bough_branch_prune(tree, stem);
}

static void tell_explored(struct growing *growing, bough_search *search,
                          const bough_search_info *info)
{
    growing->told = clock_seconds();
    char *text = NULL;
    size_t n_bytes = 0;
    bough_search_write_tree(search, BOUGH_SEARCH_JSON, &text, &n_bytes);
    json_t *explored = json_loadb(text, n_bytes, JSON_ALLOW_NUL, NULL);
    bough_free(text);
    job_tell(&growing->job,
             json_pack("{s:s, s:s, s:s, s:b, s:o, s:o, s:O}", "type", "search", "text", "", "id",
                       growing->searched->id, "running", info->end == BOUGH_SEARCH_RUNNING,
                       "completion_tokens", describe_count(info->n_tokens), "budget_tokens",
                       describe_count(info->budget_tokens), "nodes",
                       json_object_get(explored, "nodes")));
    json_decref(explored);
    growing->telling_seconds = clock_seconds() - growing->told;
}

/* A search leaves no branches, so its results are read again, token by token and all in the same
 * passes. That gives each token its log-probability. */
static void spell_out(struct growing *growing, bough_search *search)
{
    struct call *call = &growing->job.inner;
    const struct settings *settings = &growing->job.given->settings;
    struct node *parent = growing->searched;
    const bough_candidate *const *candidates;
    size_t n = 0;
    call_check(call, NULL, bough_search_get_candidates(search, &candidates, &n), NULL);
    n = MIN(n, settings->request.n_choices);
    forest_allows(call, parent->tree->n_nodes + n, 0);
    for (size_t i = 0; i < n && call_is_well(call); i++) {
        struct shoot *shoot = shoot_sprout(growing, parent, candidates[i]->n_tokens);
        if (!shoot) break;
        shoot->candidate = candidates[i];
        shoot->node->rank = describe_candidate(candidates[i], settings);
    }
    node_release(parent);
    growing->searched = NULL;
    shoots_start(growing);
}

/* News takes a tenth of the time at most, and a slow reader gets less of it. */
bough_status searching_step(bough_search *search, void *user)
{
    struct growing *growing = user;
    bough_search_info info = {0};
    bough_search_get_info(search, &info, sizeof info);
    bool is_over = info.end != BOUGH_SEARCH_RUNNING;
    bool is_due =
        clock_seconds() - growing->told >= MAX(SEARCH_NEWS_SECONDS, 10 * growing->telling_seconds);
    if (growing->job.given->settings.stream &&
        (is_over || (is_due && task_is_heard(growing->job.running))))
        tell_explored(growing, search, &info);
    if (is_over) spell_out(growing, search);
    return job_status(user);
}
