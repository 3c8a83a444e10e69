/* What the routes do to one node. */
#include "trees/forest.h"

#include <inttypes.h>

bough_branch_info node_info(const struct node *node)
{
    bough_branch_info info = {0};
    bough_branch_get_info(node_tree(node), node->branch, &info, sizeof info);
    return info;
}

/* ---- Busy nodes ---- */

bool node_is_free(struct call *call, const struct node *node)
{
    return !node->task ||
           call_fail(call, 409, "branch_busy", "%s is busy; wait for it, or stop it", node->id);
}

bool subtree_is_free(struct call *call, const struct node *top)
{
    for (const struct node *node = top; node; node = node_next(node, top))
        if (!node_is_free(call, node)) return false;
    return true;
}

void node_claim(struct node *node, struct task *task, size_t choice, size_t n_promised)
{
    node->task = task;
    node->choice = choice;
    node->n_promised = n_promised;
    node->tree->n_busy++;
}

void node_release(struct node *node)
{
    node->task = NULL;
    node->n_promised = 0;
    node->tree->n_busy--;
    tree_touch(node->tree);
}

void node_reopen(struct node *node)
{
    node->finish = BOUGH_FINISH_NONE;
    json_decref(node->rank);
    node->rank = NULL;
}

/* ---- Settings ---- */

void node_seed(struct node *node, const struct given *given)
{
    const bough_sampling *sampling = &given->settings.request.sampling;
    if (!sampling->has_seed) return;
    node->seed = sampling->seed;
    node->n_streams = 0;
    node->is_seeded = true;
    node->has_stream = false;
    bough_branch_reseed(node_tree(node), node->branch, node->seed); /* for a snapshot */
}

uint64_t node_take_stream(struct node *node)
{
    return bough_seed_derive(node->seed, node->n_streams++);
}

bough_status node_restart_format(struct node *node)
{
    if (node->profile.format && node->profile.format->is_opaque) {
        struct profile without = node->profile;
        without.format = NULL;
        profile_assign(&node->profile, without);
    }
    node->format_at = node_info(node).n_tokens;
    return profile_apply_format(&node->profile, node_tree(node), node->branch);
}

bool node_adopt(struct call *call, struct node *node, struct given *given)
{
    struct profile profile = profile_with(node->profile, given);
    bough_status status = profile_apply(&profile, node_tree(node), node->branch);
    if (!call_check(call, NULL, status, NULL)) return false;
    profile_assign(&node->profile, profile);
    if (!given->has_format) return true;
    node->finish = BOUGH_FINISH_NONE;
    return call_check(call, NULL, node_restart_format(node), NULL);
}

/* ---- Places ---- */

bool node_place(struct call *call, const struct node *node, int64_t at, size_t *n_tokens)
{
    size_t n_prompt = node->tree->n_prompt, n_all = node_info(node).n_tokens;
    *n_tokens = at < 0 ? n_all : n_prompt + (size_t)at;
    return *n_tokens <= n_all ||
           call_refuse(call, "at", "is %" PRId64 ", and the branch has %zu tokens after its prompt",
                       at, n_all - n_prompt);
}

struct node *node_owner(struct node *node, size_t n_tokens)
{
    while (n_tokens < node->start) node = node->parent;
    return node;
}

/* A busy node's branch has its request's settings, and a rewind brings back earlier grammars. */
bough_status node_configure_fork(const struct node *node, bough_branch fork, size_t n_tokens)
{
    bough_tree *tree = node_tree(node);
    bough_status status = bough_branch_rewind(tree, fork, n_tokens);
    if (status == BOUGH_OK) status = profile_apply(&node->profile, tree, fork);
    if (status != BOUGH_OK || n_tokens >= node->format_at) return status;
    return profile_apply_format(&node->profile, tree, fork);
}

struct node *node_fork(struct call *call, struct node *parent, size_t n_tokens)
{
    bough_tree *tree = node_tree(parent);
    bough_branch branch = 0;
    bough_status status = bough_branch_fork(tree, parent->branch, 0, &branch);
    if (status == BOUGH_OK) status = node_configure_fork(parent, branch, n_tokens);
    struct node *child = NULL;
    if (call_check(call, "at", status, NULL))
        child = forest_add_child(call, parent, branch, n_tokens);
    if (!child) {
        bough_branch_prune(tree, branch);
        return NULL;
    }
    profile_assign(&child->profile, parent->profile);
    child->format_at = MIN(parent->format_at, n_tokens);
    child->seed = node_take_stream(parent);
    child->is_seeded = parent->is_seeded;
    child->has_stream = true;
    bough_branch_reseed(tree, branch, child->seed);
    return child;
}

bough_status node_rewind(struct node *node, size_t n_tokens)
{
    if (n_tokens == node_info(node).n_tokens) return BOUGH_OK;
    bough_status status = bough_branch_rewind(node_tree(node), node->branch, n_tokens);
    if (status != BOUGH_OK) return status;
    struct node *child;
    TAILQ_FOREACH (child, &node->children, sibling) child->start = MIN(child->start, n_tokens);
    if (node->task) return BOUGH_OK; /* the rest is for its task to settle */
    node_reopen(node);
    if (n_tokens < node->format_at) status = node_restart_format(node);
    return status != BOUGH_OK ? status
                              : profile_apply(&node->profile, node_tree(node), node->branch);
}

bough_status branch_settle(bough_tree *tree, bough_branch branch)
{
    bough_branch_info info;
    bough_status status = bough_branch_get_info(tree, branch, &info, sizeof info);
    if (status != BOUGH_OK || info.has_logits) return status;
    return info.n_pending > 0 ? bough_tree_flush(tree, &branch, 1)
                              : bough_branch_replay(tree, branch);
}
