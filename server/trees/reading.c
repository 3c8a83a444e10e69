/* The routes that have tokens read, in chunks beside other requests: a new root, and appending. */
#include "conversation.h"
#include "prompt.h"
#include "trees/job.h"
#include "trees/routes.h"

#include <stdio.h>

struct reading {
    struct job job;
    struct prompt_tokens tokens;
    struct conversation conversation;
    bool is_chat;

    struct node *node;
    bool is_read, restarts_format;
};

static void release(struct job *job)
{
    struct reading *reading = (struct reading *)job;
    prompt_tokens_release(&reading->tokens);
    conversation_release(&reading->conversation);
}

static void read_tokens(struct field field, bool is_list, unsigned flags, struct reading *reading)
{
    struct prompt_tokens *tokens = &reading->tokens;
    bool is_read = is_list ? prompt_tokens_from_ids(field, tokens)
                           : prompt_tokens_from_text(field, flags, tokens);
    if (is_read && tokens->segment.n == 0) field_refuse(field, "is empty");
}

/* Of two fields that exclude each other, the first unless only the second is there. */
static struct field either(const struct field *body, const char *key, const char *other_key)
{
    struct field first = field_get(body, key), second = field_get(body, other_key);
    if (first.value && second.value) field_refuse(second, "cannot go with %s", key);
    return field_need(second.value ? second : first);
}

/* ---- A root ---- */

/* As in /v1/completions, a prompt's text may name control tokens. */
static void read_root(const struct field *body, void *user)
{
    struct reading *reading = user;
    struct field prompt = either(body, "prompt", "messages");
    reading->is_chat = field_get(body, "messages").value;
    bool add_bos = true;
    field_bool(field_get(body, "add_special_tokens"), &add_bos);
    given_read(reading->job.given, body);
    if (reading->is_chat)
        conversation_read(body, &reading->conversation);
    else
        read_tokens(prompt, json_is_array(prompt.value),
                    BOUGH_TOKENIZE_CONTROL | (add_bos ? BOUGH_TOKENIZE_BOS : 0), reading);
}

static bough_status begin_root(struct task *task, void *user)
{
    struct job *job = user;
    job->running = task;
    forest_has_room(&job->inner, 1);
    return job_status(job);
}

/* The seed of a branch that was given none is the library's own fresh random number. */
static bough_status draw_seed(struct node *root)
{
    bough_tree *tree = node_tree(root);
    bough_branch fresh = 0;
    bough_sampling sampling = {0};
    bough_status status = bough_branch_create(tree, NULL, &fresh);
    if (status != BOUGH_OK) return status;
    bough_branch_get_sampling(tree, fresh, &sampling, sizeof sampling);
    bough_branch_prune(tree, fresh);
    root->seed = sampling.seed;
    return bough_branch_reseed(tree, root->branch, root->seed);
}

static bough_status plant(bough_branch stem, void *user)
{
    struct reading *reading = user;
    struct job *job = user;
    struct call *call = &job->inner;
    bough_tree *tree = call->server->forest->branches;
    bough_branch_info info = {0};
    bough_branch_get_info(tree, stem, &info, sizeof info);
    bough_branch branch = 0;
    if (forest_has_room(call, 1) && forest_allows(call, 1, info.n_tokens) &&
        call_check(call, NULL, bough_branch_fork(tree, stem, BOUGH_FORK_DETACHED, &branch), NULL))
        reading->node = forest_add_root(call, branch, info.n_tokens);
    struct node *root = reading->node;
    if (!root) {
        bough_branch_prune(tree, branch);
        return job_status(job);
    }
    root->profile.sampling = job->given->settings.request.sampling;
    root->profile.sampling.has_seed = false;
    if (call_check(call, NULL, draw_seed(root), NULL) && node_adopt(call, root, job->given))
        node_seed(root, job->given);
    return job_status(job);
}

static void end_root(const struct task_usage *usage, bool failed, void *user)
{
    struct node *root = ((struct reading *)user)->node;
    if (!root) return;
    if (failed || !job_tell(user, json_pack("{s:s, s:o, s:o}", "id", root->id, "prompt_tokens",
                                            describe_count(usage->n_prompt), "cached_tokens",
                                            describe_count(usage->n_cached))))
        forest_prune(root);
}

void route_plant(struct call *call)
{
    static const struct task_hooks hooks = {.begin = begin_root, .read = plant, .end = end_root};
    struct reading *reading = job_create(call, sizeof *reading, release);
    if (!reading || !fields_read(call, read_root, reading)) return;
    struct given *given = reading->job.given;
    struct conversation *conversation = &reading->conversation;
    if (!reading->is_chat) {
        if (format_compile(call, &given->settings))
            job_run(&reading->job, &hooks, &reading->tokens.segment, 1, "prompt");
    } else if (conversation_lay_out(call, &given->settings.format, conversation)) {
        given->form = conversation->form;
        conversation->form = NULL;
        given->settings.request.grammar = bough_reply_form_get_grammar(given->form);
        given->has_format = true;
        job_run(&reading->job, &hooks, conversation->segments, conversation->n_segments,
                "messages");
    }
}

/* ---- Appending ---- */

static const char *appended_key(const struct reading *reading)
{
    return reading->tokens.listed ? "tokens" : "text";
}

static void read_appended(const struct field *body, void *user)
{
    struct field field = either(body, "text", "tokens");
    read_tokens(field, field_get(body, "tokens").value, BOUGH_TOKENIZE_CONTINUE, user);
}

static bool has_room(struct call *call, const struct reading *reading, const struct node *node)
{
    size_t n_tokens = node_info(node).n_tokens + reading->tokens.segment.n;
    size_t n_context = node->tree->forest->n_context;
    char message[128];
    snprintf(message, sizeof message, "the branch would have %zu tokens, and the context has %zu",
             n_tokens, n_context);
    return call_check(call, appended_key(reading), n_tokens > n_context ? BOUGH_ECONTEXT : BOUGH_OK,
                      message) &&
           forest_allows(call, 0, tree_count_tokens(node->tree) + reading->tokens.segment.n);
}

/* A format that is under way has to see the tokens. One that has ended starts again after them. */
static bough_status prepare_stem(struct reading *reading, bough_branch stem)
{
    const struct node *node = reading->node;
    bough_tree *tree = node_tree(node);
    bough_branch_info info = node_info(node);
    bool must_end = false;
    bough_status status = bough_branch_must_end(tree, stem, &must_end);
    reading->restarts_format =
        info.has_grammar && info.complete && (must_end || node->finish == BOUGH_FINISH_STOP);
    if (!info.has_grammar || reading->restarts_format) return status;
    for (size_t i = 0; i < reading->tokens.segment.n && status == BOUGH_OK; i++)
        status = bough_branch_accept(tree, stem, reading->tokens.segment.tokens[i]);
    return status;
}

/* The tokens go into a fork, which the branch takes over at the end, so it gets all or none. */
static bough_status begin_append(struct task *task, void *user)
{
    struct reading *reading = user;
    struct call *call = &reading->job.inner;
    reading->job.running = task;
    struct node *node = forest_find(call, call->capture);
    bough_branch stem;
    if (!node || !node_is_free(call, node) || !has_room(call, reading, node) ||
        !call_check(call, NULL, bough_tree_flush(node_tree(node), &node->branch, 1), NULL) ||
        !call_check(call, NULL, bough_branch_fork(node_tree(node), node->branch, 0, &stem), NULL))
        return job_status(user);
    task_extend(task, stem);
    reading->node = node;
    node_claim(node, task, 0, node_info(node).n_tokens + reading->tokens.segment.n);
    call_check(call, appended_key(reading), prepare_stem(reading, stem), NULL);
    return job_status(user);
}

static bough_status take_over(bough_branch stem, void *user)
{
    struct reading *reading = user;
    struct node *node = reading->node;
    bough_status status = bough_branch_fast_forward(node_tree(node), node->branch, stem);
    if (status != BOUGH_OK) return status;
    reading->is_read = true;
    node_reopen(node);
    return reading->restarts_format ? node_restart_format(node) : BOUGH_OK;
}

static void end_append(const struct task_usage *usage, bool failed, void *user)
{
    (void)usage;
    struct reading *reading = user;
    if (!reading->node) return;
    node_release(reading->node);
    if (failed) return;
    if (reading->is_read)
        job_tell(user, describe_branch(reading->node));
    else
        call_fail(&reading->job.inner, 409, "branch_stopped",
                  "another request stopped the branch, and nothing was appended");
}

void route_append(struct call *call)
{
    static const struct task_hooks hooks = {
        .begin = begin_append, .read = take_over, .end = end_append};
    struct reading *reading = job_create(call, sizeof *reading, release);
    if (reading && fields_read(call, read_appended, reading))
        job_run(&reading->job, &hooks, &reading->tokens.segment, 1, appended_key(reading));
}
