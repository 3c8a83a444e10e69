/* Generating on branches, and searching from one. */
#include "choice.h"
#include "http.h"
#include "trees/gather.h"
#include "trees/job.h"
#include "trees/routes.h"

#include <stdlib.h>
#include <string.h>

#define SEARCH_NEWS_SECONDS 0.1

enum { DEFAULT_MAX_TOKENS = 16 }; /* as /v1/completions has it */

/* One branch as it grows. */
struct shoot {
    struct node *node; /* NULL once it is released */
    bool is_new;       /* the request has made it */
    size_t n_before;
    bough_text_cursor cursor;
    const bough_candidate *candidate; /* NULL, or the result of a search that it spells out */
};

struct growing {
    struct job job;
    bool takes_leaves; /* the route is "grow" */
    const char *ids[TASK_MAX_CHOICES];
    size_t n_ids;
    json_t *choices; /* of a whole answer, by id */

    /* The hooks' own. */
    struct node *searched; /* busy while a search runs from it */
    struct shoot shoots[TASK_MAX_CHOICES];
    size_t n_shoots;
    struct tree *tree; /* it cannot end while one of its branches is this task's */
    struct timespec began, told;
    double telling_seconds;
};

/* ---- The end of a shoot ---- */

static bool starts_inside_character(const struct node *node, size_t index)
{
    const bough_token *tokens;
    const char *bytes = "";
    size_t n_tokens = 0, n_bytes = 0;
    bough_branch_tokens(node_tree(node), node->branch, index, &tokens, &n_tokens);
    if (n_tokens > 0) bough_token_bytes(node->tree->forest->model, tokens[0], &bytes, &n_bytes);
    return n_bytes > 0 && (bytes[0] & 0xC0) == 0x80;
}

/* Leaves the branch with just the text that was sent. What a token has before the stop string gets
 * tokens of its own. */
static bough_status take_back_stop(const struct shoot *shoot, bough_text_cursor stop)
{
    struct node *node = shoot->node;
    bough_tree *tree = node_tree(node);
    size_t first = stop.token, n_bytes, n_tokens = 0;
    while (stop.byte > 0 && first > shoot->n_before && starts_inside_character(node, first))
        first--;
    const char *text;
    bough_token *tokens = NULL;
    bough_status status = bough_branch_text(tree, node->branch, &(bough_text_cursor){first, 0},
                                            BOUGH_TEXT_STOP | BOUGH_TEXT_FINAL, &text, &n_bytes);
    if (status == BOUGH_OK && n_bytes > 0)
        status = bough_tokenize(node->tree->forest->model, text, n_bytes, BOUGH_TOKENIZE_CONTINUE,
                                &tokens, &n_tokens);
    if (status == BOUGH_OK) status = node_rewind(node, first);
    n_tokens = MIN(n_tokens, node->tree->forest->n_context - first);
    /* For its grammar to see. If the bias bans one, the rest are only read. */
    for (size_t i = 0; status == BOUGH_OK && i < n_tokens; i++)
        if (bough_branch_accept(tree, node->branch, tokens[i]) != BOUGH_OK) {
            status = bough_branch_prefill(tree, node->branch, tokens, n_tokens, 0);
            break;
        }
    bough_free(tokens);
    return status;
}

/* Gives the branch its own settings back, and tells how it ended. */
static void finish_shoot(struct growing *growing, struct shoot *shoot, bough_finish finish)
{
    struct call *call = &growing->job.inner;
    struct node *node = shoot->node;
    bough_boundary boundary = {0};
    bough_branch_get_boundary(node_tree(node), node->branch, &boundary, sizeof boundary);
    /* An unfinished character is left for the next request to complete. */
    json_t *text = describe_text(node, &shoot->cursor,
                                 boundary.stopped ? BOUGH_TEXT_STOP | BOUGH_TEXT_FINAL : 0);
    if (boundary.stopped)
        call_check(call, "stop", take_back_stop(shoot, boundary.stop_start), NULL);
    node->format_at = MIN(node->format_at, node_info(node).n_tokens);
    if (growing->job.given->has_format) call_check(call, NULL, node_restart_format(node), NULL);
    call_check(call, NULL, profile_apply(&node->profile, node_tree(node), node->branch), NULL);
    node->finish =
        shoot->candidate && finish != BOUGH_FINISH_NONE ? shoot->candidate->finish : finish;
    node_release(node);
    shoot->node = NULL;
    job_tell(&growing->job,
             json_pack("{s:s, s:s, s:o, s:s?, s:o}", "type", "finish", "id", node->id, "text", text,
                       "finish_reason", finish_name(node->finish), "branch", describe_node(node)));
}

static json_t *describe_last_token(const struct growing *growing, const struct node *node,
                                   const struct task_token *token)
{
    json_t *list = describe_tokens(node, node_info(node).n_tokens - 1);
    json_t *shown = json_incref(json_array_get(list, 0));
    json_decref(list);
    if (!growing->job.given->settings.with_logprobs) return shown;
    json_t *top = json_array();
    for (size_t i = 0; i < token->n_top; i++)
        list_add(&top, describe_alternative(node->tree->forest->model, token->top[i]));
    object_set(&shown, "top", top);
    return shown;
}

static bough_status advance(const struct task_event *event, void *user)
{
    struct growing *growing = user;
    struct shoot *shoot = &growing->shoots[event->choice];
    if (event->kind == TASK_FINISH)
        finish_shoot(growing, shoot, event->finish);
    else
        job_tell(user,
                 json_pack("{s:s, s:s, s:o, s:o}", "type", "token", "id", shoot->node->id, "text",
                           describe_text(shoot->node, &shoot->cursor, BOUGH_TEXT_STOP), "token",
                           describe_last_token(growing, shoot->node, &event->token)));
    return job_status(user);
}

static void end(const struct task_usage *usage, bool failed, void *user)
{
    struct growing *growing = user;
    if (growing->searched) node_release(growing->searched);
    for (struct shoot *shoot = growing->shoots; shoot < growing->shoots + growing->n_shoots;
         shoot++) {
        struct node *node = shoot->node;
        if (!node) continue;
        finish_shoot(growing, shoot, BOUGH_FINISH_NONE);
        /* Its client has not heard of it. */
        if (shoot->is_new && usage->n_generated == 0 && TAILQ_EMPTY(&node->children))
            forest_prune(node);
    }
    if (failed) return;
    job_tell(user,
             json_pack("{s:s, s:s, s:o, s:f, s:o}", "type", "done", "text", "", "completion_tokens",
                       describe_count(usage->n_generated), "seconds",
                       seconds_since(&growing->began), "cells", describe_cells(growing->tree)));
}

/* ---- The start of the shoots ---- */

/* What the context and the tree leave of max_tokens, for each of `n_shares` after this node. */
static bool find_room(struct growing *growing, const struct node *node, size_t n_in_tree,
                      size_t n_shares, size_t *max_tokens)
{
    struct call *call = &growing->job.inner;
    const struct forest *forest = node->tree->forest;
    size_t n_tokens = node_info(node).n_tokens;
    *max_tokens = growing->job.given->settings.request.max_tokens;
    if (*max_tokens == 0) return true;
    if (n_tokens >= forest->n_context)
        return call_check(call, NULL, BOUGH_ECONTEXT, "the branch fills the context");
    if (!forest_allows(call, 0, n_in_tree + n_shares)) return false;
    *max_tokens = MIN(*max_tokens, forest->n_context - n_tokens);
    *max_tokens = MIN(*max_tokens, (forest->max_tokens - n_in_tree) / n_shares);
    return true;
}

static bough_status configure(const struct growing *growing, const struct node *node,
                              bough_branch branch)
{
    struct given *given = growing->job.given;
    bough_tree *tree = node_tree(node);
    struct profile profile = profile_with(node->profile, given);
    bough_status status = node_info(node).n_pending > 0 ? BOUGH_OK : branch_settle(tree, branch);
    if (status == BOUGH_OK) status = profile_apply(&profile, tree, branch);
    return status == BOUGH_OK && given->has_format ? profile_apply_format(&profile, tree, branch)
                                                   : status;
}

static void add_shoot(struct growing *growing, struct node *node, size_t max_tokens)
{
    size_t n_tokens = node_info(node).n_tokens;
    node_claim(node, growing->job.running, growing->n_shoots, n_tokens + max_tokens);
    struct shoot *shoot = &growing->shoots[growing->n_shoots++];
    /* Reading the last few tokens leaves the cursor before an unfinished character. */
    size_t n_back = MIN(n_tokens - node->tree->n_prompt, MAX_UNFINISHED_BYTES);
    *shoot = (struct shoot){node, .n_before = n_tokens, .cursor.token = n_tokens - n_back};
    json_decref(describe_text(node, &shoot->cursor, 0));
    node_reopen(node);
    if (!node->has_stream)
        bough_branch_reseed(node_tree(node), node->branch, node_take_stream(node));
    node->has_stream = true;
    if (growing->job.given->has_format) node->format_at = SIZE_MAX;
    call_check(&growing->job.inner, NULL, configure(growing, node, node->branch), NULL);
}

static void start_shoots(struct growing *growing)
{
    struct growth growths[TASK_MAX_CHOICES];
    json_t *nodes = json_array();
    bool repeats = false;
    for (size_t i = 0; i < growing->n_shoots; i++) {
        const struct shoot *shoot = &growing->shoots[i];
        const struct node *node = shoot->node;
        growths[i] = (struct growth){node->branch, node->n_promised - shoot->n_before,
                                     shoot->candidate ? shoot->candidate->tokens : NULL};
        repeats |= node->is_seeded ||
                   profile_with(node->profile, growing->job.given).sampling.temperature == 0;
        list_add(&nodes, describe_node(node));
    }
    struct job *job = &growing->job;
    if (call_is_well(&job->inner))
        job_tell(job, json_pack("{s:s, s:s, s:O}", "type", "start", "text", "", "branches", nodes));
    json_decref(nodes);
    call_check(&job->inner, NULL, task_grow(job->running, growths, growing->n_shoots, repeats),
               NULL);
}

static struct shoot *sprout(struct growing *growing, struct node *parent, size_t max_tokens)
{
    struct node *child = node_fork(&growing->job.inner, parent, node_info(parent).n_tokens);
    if (!child) return NULL;
    add_shoot(growing, child, max_tokens);
    struct shoot *shoot = &growing->shoots[growing->n_shoots - 1];
    shoot->is_new = true;
    return shoot;
}

/* ---- A search ---- */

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
static void start_search(struct growing *growing, struct node *node, size_t max_tokens)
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
    if (status == BOUGH_OK) status = configure(growing, node, stem);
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
    clock_gettime(CLOCK_MONOTONIC, &growing->told);
    char *text = NULL;
    size_t n_bytes = 0;
    bough_search_write_tree(search, BOUGH_TREE_JSON, &text, &n_bytes);
    json_t *explored = json_loadb(text, n_bytes, JSON_ALLOW_NUL, NULL);
    bough_free(text);
    job_tell(&growing->job,
             json_pack("{s:s, s:s, s:s, s:b, s:o, s:o, s:O}", "type", "search", "text", "", "id",
                       growing->searched->id, "running", info->end == BOUGH_SEARCH_RUNNING,
                       "completion_tokens", describe_count(info->n_tokens), "budget_tokens",
                       describe_count(info->budget_tokens), "nodes",
                       json_object_get(explored, "nodes")));
    json_decref(explored);
    growing->telling_seconds = seconds_since(&growing->told);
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
    call_check(call, NULL, bough_search_candidates(search, &candidates, &n), NULL);
    n = MIN(n, settings->request.n_choices);
    forest_allows(call, parent->tree->n_nodes + n, 0);
    for (size_t i = 0; i < n && call_is_well(call); i++) {
        struct shoot *shoot = sprout(growing, parent, candidates[i]->n_tokens);
        if (!shoot) break;
        shoot->candidate = candidates[i];
        shoot->node->rank = describe_candidate(candidates[i], settings);
    }
    node_release(parent);
    growing->searched = NULL;
    start_shoots(growing);
}

/* News takes a tenth of the time at most, and a slow reader gets less of it. */
static bough_status searched(bough_search *search, void *user)
{
    struct growing *growing = user;
    bough_search_info info = {0};
    bough_search_get_info(search, &info, sizeof info);
    bool is_over = info.end != BOUGH_SEARCH_RUNNING;
    bool is_due =
        seconds_since(&growing->told) >= MAX(SEARCH_NEWS_SECONDS, 10 * growing->telling_seconds);
    if (growing->job.given->settings.stream &&
        (is_over || (is_due && task_is_heard(growing->job.running))))
        tell_explored(growing, search, &info);
    if (is_over) spell_out(growing, search);
    return job_status(user);
}

/* ---- Which branches ---- */

static void begin_on_branch(struct growing *growing, struct node *node)
{
    struct call *call = &growing->job.inner;
    const struct task_request *request = &growing->job.given->settings.request;
    size_t n = request->n_choices, max_tokens;
    bool forks = n > 1 || request->search;
    if (!node_is_free(call, node) ||
        !forest_allows(call, node->tree->n_nodes + (forks ? n : 0), 0) ||
        !find_room(growing, node, tree_count_tokens(node->tree), n, &max_tokens) ||
        (forks && !call_check(call, NULL, branch_settle(node_tree(node), node->branch), NULL)))
        return;
    node_seed(node, growing->job.given);
    if (request->search) {
        start_search(growing, node, max_tokens);
        return;
    }
    if (!forks) add_shoot(growing, node, max_tokens);
    for (size_t i = 0; forks && i < n && call_is_well(call); i++) sprout(growing, node, max_tokens);
    start_shoots(growing);
}

static bool is_open_leaf(const struct node *node)
{
    return TAILQ_EMPTY(&node->children) && !node->task && node->finish != BOUGH_FINISH_STOP &&
           node_info(node).n_tokens < node->tree->forest->n_context;
}

/* Returns how many. */
static size_t list_branches(struct growing *growing, struct node *top, struct node **nodes)
{
    struct call *call = &growing->job.inner;
    size_t n = 0, most = (size_t)call->server->options.max_choices;
    for (; n < growing->n_ids; n++) {
        nodes[n] = forest_find(call, growing->ids[n]);
        if (!nodes[n] || !node_is_free(call, nodes[n])) return 0;
        if (nodes[n]->tree != top->tree) call_refuse(call, "ids", "item %zu is of another tree", n);
    }
    for (struct node *node = top; node && growing->n_ids == 0; node = node_next(node, top)) {
        if (!is_open_leaf(node)) continue;
        if (n == most) {
            call_refuse(call, "ids", "is needed for over %zu leaves", most);
            return 0;
        }
        nodes[n++] = node;
    }
    return n;
}

/* With a seed, the i-th draws as choice i of a completion does. */
static void begin_on_leaves(struct growing *growing, struct node *top)
{
    struct node *nodes[TASK_MAX_CHOICES];
    size_t max_tokens[TASK_MAX_CHOICES] = {0};
    size_t n = list_branches(growing, top, nodes), n_in_tree = tree_count_tokens(top->tree);
    for (size_t i = 0; i < n; i++) find_room(growing, nodes[i], n_in_tree, n, &max_tokens[i]);
    for (size_t i = 0; i < n && call_is_well(&growing->job.inner); i++) {
        node_seed(nodes[i], growing->job.given);
        if (growing->job.given->settings.request.sampling.has_seed) nodes[i]->n_streams = i;
        add_shoot(growing, nodes[i], max_tokens[i]);
    }
    start_shoots(growing);
}

static bough_status begin(struct task *task, void *user)
{
    struct growing *growing = user;
    struct call *call = &growing->job.inner;
    growing->job.running = task;
    clock_gettime(CLOCK_MONOTONIC, &growing->began);
    struct node *node = forest_find(call, call->capture);
    if (!node) return job_status(user);
    growing->tree = node->tree;
    (growing->takes_leaves ? begin_on_leaves : begin_on_branch)(growing, node);
    return job_status(user);
}

/* ---- The request ---- */

static void read_ids(struct field ids, struct growing *growing)
{
    if (!field_is_array(ids)) return;
    size_t n = json_array_size(ids.value), most = (size_t)ids.call->server->options.max_choices;
    if (n == 0 || n > most) field_refuse(ids, "has %zu items, and takes 1 to %zu", n, most);
    for (size_t i = 0; i < n; i++) {
        if (!field_string(field_need(field_item(&ids, i)), &growing->ids[i])) return;
        for (size_t j = 0; j < i; j++)
            if (strcmp(growing->ids[j], growing->ids[i]) == 0)
                field_refuse(ids, "items %zu and %zu are the same", j, i);
    }
    growing->n_ids = n;
}

static void read_request(const struct field *body, void *user)
{
    struct growing *growing = user;
    struct settings *settings = &growing->job.given->settings;
    settings->request.max_tokens = DEFAULT_MAX_TOKENS;
    settings_take_logprobs(body, settings);
    settings_take(body, 0, settings);
    given_note(growing->job.given, body);
    struct field prompt = field_any(body, "prompt", "messages", NULL);
    if (prompt.value) field_refuse(prompt, "a branch has its prompt; append text to it");
    if (!growing->takes_leaves) return;
    read_ids(field_get(body, "ids"), growing);
    if (settings->request.search || settings->request.n_choices > 1)
        call_refuse(body->call, settings->request.search ? "search" : "n", "is for generate");
}

static void hear(struct job *job, json_t *news)
{
    if (!gather_event(((struct growing *)job)->choices, news, &job->answer))
        call_out_of_memory(job->call);
}

static void release(struct job *job)
{
    json_decref(((struct growing *)job)->choices);
}

static void run(struct call *call, bool takes_leaves)
{
    static const struct task_hooks hooks = {
        .begin = begin, .advance = advance, .searched = searched, .end = end};
    struct growing *growing = job_create(call, sizeof *growing, release);
    if (!growing) return;
    growing->takes_leaves = takes_leaves;
    growing->choices = json_object();
    growing->job.hear = hear;
    if (fields_read(call, read_request, growing) &&
        format_compile(call, &growing->job.given->settings))
        job_run(&growing->job, &hooks, NULL, 0, "search");
}

void route_generate(struct call *call)
{
    run(call, false);
}

void route_grow(struct call *call)
{
    run(call, true);
}
