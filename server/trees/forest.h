/* The trees that outlive their requests.
 *
 * All are in the scheduler's one bough_tree, and only its thread touches them. A node is a branch
 * with an id. The library has its tokens, so nothing here can come to disagree about them. Counts
 * of tokens include the prompt's; those in requests and replies do not.
 *
 * A function that takes a call notes its faults there, and then returns false or NULL. */
#ifndef SERVER_TREES_FOREST_H
#define SERVER_TREES_FOREST_H

#include "sched/kept.h"
#include "trees/profile.h"

#include <sys/param.h>
#include <sys/queue.h>

enum { ID_BYTES = 3 + 32 + 1 }; /* "br_", 128 bits in hex, and a NUL */

struct node {
    char id[ID_BYTES]; /* first, so that a node is its own key */
    struct tree *tree;
    struct node *parent;
    TAILQ_HEAD(nodes, node) children;
    TAILQ_ENTRY(node) sibling;
    bough_branch branch; /* a child of the parent's */
    size_t start;        /* the tokens that it has from the parent, or the prompt's */

    struct profile profile;
    size_t format_at; /* from here on, the library's grammar is the profile's */

    /* Its forks draw from streams 0, 1, ... of the seed, as a request's choices do. So does the
     * branch itself, unless it `has_stream`. */
    uint64_t seed, n_streams;
    bool is_seeded, has_stream;

    bough_finish finish;
    json_t *rank; /* NULL, or what a search said of it */

    struct task *task; /* NULL, or what keeps it busy, */
    size_t choice;
    size_t n_promised; /* and how long it may get */
};

struct tree {
    struct forest *forest;
    struct node *root;
    size_t n_prompt, n_nodes, n_busy;
    double used; /* by clock_seconds() */
    TAILQ_ENTRY(tree) link;
};

struct forest {
    bough_tree *branches;
    bough_model *model;
    size_t n_context;
    size_t max_trees, max_nodes, max_tokens;
    double max_seconds;

    void *index;              /* of the nodes by id, for tsearch() */
    TAILQ_HEAD(, tree) trees; /* the longest idle first */
    size_t n_trees, n_nodes;
};

/* ---- forest.c ---- */

/* A 404 if there is none. Its tree counts as used. */
struct node *forest_find(struct call *call, const char *id);

bool forest_has_room(struct call *call, size_t n_trees);

/* Whether a tree of this size is within the limits. */
bool forest_allows(struct call *call, size_t n_nodes, size_t n_tokens);

/* Each takes the branch over only if it succeeds. */
struct node *forest_add_root(struct call *call, bough_branch branch, size_t n_prompt);
struct node *forest_add_child(struct call *call, struct node *parent, bough_branch branch,
                              size_t start);

/* With all below it, none of which may be busy, and with its tree if it is the root. */
void forest_prune(struct node *top);

void tree_touch(struct tree *tree);

/* A shared one counts once, and so does each that a busy branch may yet get. */
size_t tree_count_tokens(const struct tree *tree);

/* Depth first, from `top` down; NULL after the last. */
struct node *node_next(const struct node *node, const struct node *top);

/* Runs `work` on the branch that the path names, and answers with what it returns. */
void forest_answer(struct call *call,
                   json_t *(*work)(struct call *call, struct node *node, void *user), void *user);

/* ---- node.c ---- */

static inline bough_tree *node_tree(const struct node *node)
{
    return node->tree->forest->branches;
}

bough_branch_info node_info(const struct node *node);

/* A 409 if it is busy, or with the second any from it down. */
bool node_is_free(struct call *call, const struct node *node);
bool subtree_is_free(struct call *call, const struct node *top);

void node_claim(struct node *node, struct task *task, size_t choice, size_t n_promised);
void node_release(struct node *node);

/* Turns the field `at`, which is negative if it is absent, into a count of tokens. */
bool node_place(struct call *call, const struct node *node, int64_t at, size_t *n_tokens);

/* The nearest of it and its ancestors that has the place within its own tokens or at their ends. */
struct node *node_owner(struct node *node, size_t n_tokens);

/* Makes the request's sampling fields its own. */
bool node_adopt(struct call *call, struct node *node, struct given *given);

/* Restarts its streams if the request has a seed. */
void node_seed(struct node *node, const struct given *given);
uint64_t node_take_stream(struct node *node);

/* Its text is about to change, or has: it has no finish reason or rank any more. */
void node_reopen(struct node *node);

/* Its format starts again at its end. */
bough_status node_restart_format(struct node *node);

/* Gives a fork of its branch, taken back to `n_tokens`, the profile as it is there. */
bough_status node_configure_fork(const struct node *node, bough_branch fork, size_t n_tokens);

/* A child with the first `n_tokens`, and the next stream. It does not check the limits. */
struct node *node_fork(struct call *call, struct node *parent, size_t n_tokens);

/* Takes it back to `n_tokens`, at least its start. Its children keep their tokens. */
bough_status node_rewind(struct node *node, size_t n_tokens);

/* Decodes what it has pending, and sees that it has logits. */
bough_status branch_settle(bough_tree *tree, bough_branch branch);

#endif
