/* The routes that change a tree between two passes. */
#include "generation.h"
#include "trees/describe.h"
#include "trees/routes.h"

/* At an earlier place each fork with a token takes a pass, in which nothing else moves. */
enum { MAX_FORKS = 1024, MAX_FORKS_WITH_TOKEN = 16 };

struct edit {
    struct given *given;
    int64_t at;
    int32_t n;
    bough_token token;
};

/* Reads the body, with its sampling fields, and has the work done. */
static void run_edit(struct call *call, void (*read)(const struct field *body, void *user),
                     json_t *(*work)(struct call *call, struct node *node, void *user))
{
    if (!generation_is_possible(call)) return;
    struct edit edit = {given_create(call), .at = -1, .n = 1, .token = BOUGH_NO_TOKEN};
    if (edit.given && fields_read(call, read, &edit) && format_compile(call, &edit.given->settings))
        forest_answer(call, work, &edit);
    given_free(edit.given);
}

/* ---- Forks ---- */

static void read_fork(const struct field *body, void *user)
{
    struct edit *edit = user;
    bool has_token = field_int(field_get(body, "token"), 0, INT32_MAX, &edit->token);
    field_int(field_get(body, "n"), 1, has_token ? MAX_FORKS_WITH_TOKEN : MAX_FORKS, &edit->n);
    field_int64(field_get(body, "at"), 0, INT32_MAX, &edit->at);
    given_read(edit->given, body);
}

/* An end token is not kept, here as in generation. */
static bool start_with(struct call *call, struct node *child, bough_token token)
{
    bough_tree *tree = node_tree(child);
    const struct forest *forest = child->tree->forest;
    if (child->start >= forest->n_context)
        return call_check(call, "token", BOUGH_ECONTEXT, "the branch fills the context");
    bough_status status = branch_settle(tree, child->branch);
    if (status == BOUGH_OK) status = bough_branch_accept(tree, child->branch, token);
    if (status == BOUGH_OK && bough_token_is_end(forest->model, token)) {
        status = bough_branch_rewind(tree, child->branch, child->start);
        child->finish = BOUGH_FINISH_STOP;
    }
    return call_check(call, "token", status, NULL);
}

static bool set_up(struct call *call, struct node *child, size_t index, const struct edit *edit)
{
    const bough_sampling *sampling = &edit->given->settings.request.sampling;
    if (sampling->has_seed) {
        child->seed = bough_seed_derive(sampling->seed, index);
        child->is_seeded = true;
        bough_branch_reseed(node_tree(child), child->branch, child->seed);
    }
    return node_adopt(call, child, edit->given) &&
           (edit->token == BOUGH_NO_TOKEN || start_with(call, child, edit->token));
}

static json_t *fork_branch(struct call *call, struct node *node, void *user)
{
    const struct edit *edit = user;
    size_t n = (size_t)edit->n, n_tokens;
    size_t n_new_tokens = edit->token == BOUGH_NO_TOKEN ? 0 : n;
    if (!node_place(call, node, edit->at, &n_tokens) ||
        !forest_allows(call, node->tree->n_nodes + n, tree_count_tokens(node->tree) + n_new_tokens))
        return NULL;
    struct node *parent = node_owner(node, n_tokens);
    /* Or each child would decode the last token into a cell of its own. */
    if (!parent->task && n_tokens == node_info(parent).n_tokens)
        call_check(call, NULL, branch_settle(node_tree(parent), parent->branch), NULL);

    json_t *ids = json_array(), *nodes = json_array();
    size_t n_made = 0;
    uint64_t n_streams = parent->n_streams;
    while (n_made < n && call_is_well(call)) {
        struct node *child = node_fork(call, parent, n_tokens);
        if (!child || !set_up(call, child, n_made++, edit)) break;
        list_add(&ids, json_string(child->id));
        list_add(&nodes, describe_node(child));
    }
    if (!call_is_well(call)) {
        while (n_made-- > 0) forest_prune(TAILQ_LAST(&parent->children, nodes));
        parent->n_streams = n_streams;
    }
    return json_pack("{s:o, s:o}", "ids", ids, "branches", nodes);
}

void route_fork(struct call *call)
{
    run_edit(call, read_fork, fork_branch);
}

/* ---- Settings, and going back ---- */

static void read_settings(const struct field *body, void *user)
{
    given_read(((struct edit *)user)->given, body);
}

static json_t *set_settings(struct call *call, struct node *node, void *user)
{
    struct given *given = ((struct edit *)user)->given;
    if (!node_is_free(call, node) || !node_adopt(call, node, given)) return NULL;
    node_seed(node, given);
    return describe_branch(node);
}

void route_settings(struct call *call)
{
    run_edit(call, read_settings, set_settings);
}

static void read_rewind(const struct field *body, void *user)
{
    field_int64(field_need(field_get(body, "at")), 0, INT32_MAX, &((struct edit *)user)->at);
}

static json_t *rewind_branch(struct call *call, struct node *node, void *user)
{
    size_t n_tokens;
    if (!node_is_free(call, node) || !node_place(call, node, ((struct edit *)user)->at, &n_tokens))
        return NULL;
    if (n_tokens < node->start)
        call_refuse(call, "at", "is before the branch's start, %zu; fork there instead",
                    node->start - node->tree->n_prompt);
    else
        call_check(call, "at", node_rewind(node, n_tokens), NULL);
    return describe_branch(node);
}

void route_rewind(struct call *call)
{
    run_edit(call, read_rewind, rewind_branch);
}

/* ---- Pruning and stopping ---- */

static void prune_into(json_t **ids, struct node *top)
{
    for (const struct node *node = top; node; node = node_next(node, top))
        list_add(ids, json_string(node->id));
    forest_prune(top);
}

static json_t *prune_branch(struct call *call, struct node *node, void *user)
{
    (void)user;
    if (!subtree_is_free(call, node)) return NULL;
    json_t *ids = json_array();
    prune_into(&ids, node);
    return json_pack("{s:o}", "pruned", ids);
}

void route_prune(struct call *call)
{
    forest_answer(call, prune_branch, NULL);
}

static bool rest_is_free(struct call *call, const struct node *kept)
{
    for (; kept->parent; kept = kept->parent) {
        if (!node_is_free(call, kept->parent)) return false;
        const struct node *other;
        TAILQ_FOREACH (other, &kept->parent->children, sibling)
            if (other != kept && !subtree_is_free(call, other)) return false;
    }
    return true;
}

static json_t *keep_branch(struct call *call, struct node *node, void *user)
{
    (void)user;
    if (!rest_is_free(call, node)) return NULL;
    json_t *ids = json_array();
    for (struct node *kept = node; kept->parent; kept = kept->parent) {
        for (struct node *other = TAILQ_FIRST(&kept->parent->children), *next; other;
             other = next) {
            next = TAILQ_NEXT(other, sibling);
            if (other != kept) prune_into(&ids, other);
        }
        call_check(call, NULL, node_rewind(kept->parent, kept->start), NULL);
    }
    return json_pack("{s:o}", "pruned", ids);
}

void route_keep(struct call *call)
{
    forest_answer(call, keep_branch, NULL);
}

static json_t *stop_branch(struct call *call, struct node *top, void *user)
{
    (void)call, (void)user;
    json_t *ids = json_array();
    for (const struct node *node = top; node; node = node_next(node, top)) {
        if (!node->task) continue;
        task_stop(node->task, node->choice);
        list_add(&ids, json_string(node->id));
    }
    return json_pack("{s:o}", "stopped", ids);
}

void route_stop(struct call *call)
{
    forest_answer(call, stop_branch, NULL);
}
