/* The routes "generate" and "grow": their fields, and which branches they take. */
#include "sched/clock.h"
#include "trees/gather.h"
#include "trees/growing.h"
#include "trees/routes.h"

#include <string.h>

enum { DEFAULT_MAX_TOKENS = 16 }; /* as /v1/completions has it */

/* ---- Which branches ---- */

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
        searching_start(growing, node, max_tokens);
        return;
    }
    if (!forks) shoot_add(growing, node, max_tokens);
    for (size_t i = 0; forks && i < n && call_is_well(call); i++)
        shoot_sprout(growing, node, max_tokens);
    shoots_start(growing);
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
        shoot_add(growing, nodes[i], max_tokens[i]);
    }
    shoots_start(growing);
}

static bough_status begin(struct task *task, void *user)
{
    struct growing *growing = user;
    struct call *call = &growing->job.inner;
    growing->job.running = task;
    growing->began = clock_seconds();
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
    settings_take_logprobs(body, true, settings);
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
        .begin = begin, .advance = shoots_advance, .searched = searching_step, .end = shoots_end};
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
