/* Finding, adding and ending nodes, and the limits on them. */
#include "trees/forest.h"

#include "compute.h"
#include "sched/clock.h"
#include "trees/routes.h"

#include <errno.h>
#include <math.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int compare_ids(const void *a, const void *b)
{
    return strcmp(a, b);
}

void tree_touch(struct tree *tree)
{
    tree->used = clock_seconds();
    TAILQ_REMOVE(&tree->forest->trees, tree, link);
    TAILQ_INSERT_TAIL(&tree->forest->trees, tree, link);
}

struct node *forest_find(struct call *call, const char *id)
{
    struct forest *forest = call->server->forest;
    struct node **found = forest ? (struct node **)tfind(id, &forest->index, compare_ids) : NULL;
    if (found) {
        tree_touch((*found)->tree);
        return *found;
    }
    call_fail(call, 404, "branch_not_found",
              "no branch has this id; it may be pruned, or its tree idle for over %g s",
              (double)call->server->options.tree_seconds);
    return NULL;
}

struct node *node_next(const struct node *node, const struct node *top)
{
    if (!TAILQ_EMPTY(&node->children)) return TAILQ_FIRST(&node->children);
    while (node != top && !TAILQ_NEXT(node, sibling)) node = node->parent;
    return node == top ? NULL : TAILQ_NEXT(node, sibling);
}

/* ---- Limits ---- */

bool forest_has_room(struct call *call, size_t n_trees)
{
    const struct forest *forest = call->server->forest;
    return forest->n_trees + n_trees <= forest->max_trees ||
           call_fail(call, 429, "too_many_trees",
                     "there can be %zu trees (--max-trees); delete one, or try again later",
                     forest->max_trees);
}

bool forest_allows(struct call *call, size_t n_nodes, size_t n_tokens)
{
    const struct forest *forest = call->server->forest;
    if (n_nodes > forest->max_nodes)
        return call_fail(call, 400, "tree_too_large",
                         "the tree would have %zu branches, and the limit is %zu (--max-branches)",
                         n_nodes, forest->max_nodes);
    return n_tokens <= forest->max_tokens ||
           call_fail(call, 400, "tree_too_large",
                     "the tree would have %zu tokens, and the limit is %zu (--max-tree-tokens)",
                     n_tokens, forest->max_tokens);
}

size_t tree_count_tokens(const struct tree *tree)
{
    size_t n_tokens = tree->n_prompt;
    for (const struct node *node = tree->root; node; node = node_next(node, tree->root))
        n_tokens += MAX(node_info(node).n_tokens, node->n_promised) - node->start;
    return n_tokens;
}

/* ---- Adding ---- */

static bool draw_id(struct call *call, char id[ID_BYTES])
{
    unsigned long long bits[2];
    if (getentropy(bits, sizeof bits) != 0)
        return call_fail(call, 500, NULL, "the system has no random bits: %s", strerror(errno));
    snprintf(id, ID_BYTES, "br_%016llx%016llx", bits[0], bits[1]);
    return true;
}

static struct node *add_node(struct call *call, struct tree *tree, bough_branch branch,
                             size_t start)
{
    struct forest *forest = tree->forest;
    struct node *node = malloc(sizeof *node);
    if (node) *node = (struct node){.tree = tree, .branch = branch, .start = start};
    if (!node || !draw_id(call, node->id) || !tsearch(node, &forest->index, compare_ids)) {
        free(node);
        call_out_of_memory(call);
        return NULL;
    }
    TAILQ_INIT(&node->children);
    tree->n_nodes++;
    forest->n_nodes++;
    return node;
}

struct node *forest_add_root(struct call *call, bough_branch branch, size_t n_prompt)
{
    struct forest *forest = call->server->forest;
    struct tree *tree = malloc(sizeof *tree);
    if (tree) *tree = (struct tree){forest, .n_prompt = n_prompt};
    if (!tree || !(tree->root = add_node(call, tree, branch, n_prompt))) {
        free(tree);
        call_out_of_memory(call);
        return NULL;
    }
    TAILQ_INSERT_TAIL(&forest->trees, tree, link);
    forest->n_trees++;
    tree_touch(tree);
    return tree->root;
}

struct node *forest_add_child(struct call *call, struct node *parent, bough_branch branch,
                              size_t start)
{
    struct node *node = add_node(call, parent->tree, branch, start);
    if (!node) return NULL;
    node->parent = parent;
    TAILQ_INSERT_TAIL(&parent->children, node, sibling);
    return node;
}

/* ---- Ending ---- */

static void end_leaf(struct node *node)
{
    struct tree *tree = node->tree;
    struct forest *forest = tree->forest;
    bough_branch_prune(forest->branches, node->branch);
    tdelete(node, &forest->index, compare_ids);
    if (node->parent) TAILQ_REMOVE(&node->parent->children, node, sibling);
    profile_assign(&node->profile, (struct profile){0});
    json_decref(node->rank);
    free(node);
    forest->n_nodes--;
    if (--tree->n_nodes > 0) return;
    TAILQ_REMOVE(&forest->trees, tree, link);
    forest->n_trees--;
    free(tree);
}

void forest_prune(struct node *top)
{
    for (struct node *node = top, *end = top->parent; node != end;) {
        while (!TAILQ_EMPTY(&node->children)) node = TAILQ_FIRST(&node->children);
        struct node *parent = node->parent;
        end_leaf(node);
        node = parent;
    }
}

/* A busy tree is touched again when its branches are released. */
static double tend(bough_tree *branches, size_t *n_branches, void *user)
{
    struct forest *forest = user;
    forest->branches = branches;
    double left = INFINITY;
    for (struct tree *tree = TAILQ_FIRST(&forest->trees), *next; tree; tree = next) {
        next = TAILQ_NEXT(tree, link);
        if (tree->n_busy > 0) continue;
        double seconds = forest->max_seconds - (clock_seconds() - tree->used);
        if (seconds > 0) {
            left = seconds;
            break;
        }
        forest_prune(tree->root);
    }
    *n_branches = forest->n_nodes;
    return left;
}

static void release(void *user)
{
    struct forest *forest = user;
    for (struct tree *tree = TAILQ_FIRST(&forest->trees), *next; tree; tree = next) {
        next = TAILQ_NEXT(tree, link);
        forest_prune(tree->root);
    }
    free(forest);
}

bool forest_start(struct server *server)
{
    const struct server_options *options = &server->options;
    struct forest *forest = malloc(sizeof *forest);
    if (!forest) return false;
    *forest = (struct forest){.model = server->models.model,
                              .n_context = scheduler_context(server->models.scheduler),
                              .max_trees = (size_t)options->max_trees,
                              .max_nodes = (size_t)options->max_tree_branches,
                              .max_tokens = (size_t)options->max_tree_tokens,
                              .max_seconds = options->tree_seconds};
    TAILQ_INIT(&forest->trees);
    if (scheduler_set_keeper(server->models.scheduler, &(struct keeper){tend, release, forest}))
        server->forest = forest;
    else
        free(forest);
    return server->forest;
}

/* ---- From a connection's thread ---- */

struct visit {
    json_t *(*work)(struct call *call, struct node *node, void *user);
    void *user;
    json_t *answer;
};

static void pay_visit(struct call *call, void *user)
{
    struct visit *visit = user;
    struct node *node = forest_find(call, call->capture);
    if (node) visit->answer = visit->work(call, node, visit->user);
}

void forest_answer(struct call *call,
                   json_t *(*work)(struct call *call, struct node *node, void *user), void *user)
{
    struct visit visit = {work, user, NULL};
    if (call_is_well(call)) compute(call, pay_visit, &visit);
    call_send_json(call, visit.answer);
}
