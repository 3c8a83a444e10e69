/* Starting and ending branches. None of this decodes. */
#include "base/sized.h"
#include "base/util.h"
#include "sample/settings.h"
#include "sample/stream.h"
#include "tree/tree.h"

void bough_root_options_init(bough_root_options *options, size_t size)
{
    const bough_root_options defaults = {0};
    sized_init(options, size, &defaults, sizeof defaults);
}

bough_status bough_branch_create(bough_tree *tree, const bough_root_options *options,
                                 bough_branch *root)
{
    REQUIRE(tree);
    REQUIRE(root);
    bough_root_options ours = {0};
    TRY(sized_read(&ours, sizeof ours, options, "bough_root_options"));
    if (ours.start_position < 0)
        return FAIL(BOUGH_EINVAL, "start_position is %d, and cannot be negative",
                    ours.start_position);
    if (ours.start_position >= tree->model->n_context)
        return FAIL(BOUGH_ECONTEXT, "start_position is %d, and the model's context is %d",
                    ours.start_position, tree->model->n_context);

    struct state state = {.start_position = ours.start_position, .position = ours.start_position};
    TRY(settings_read(&state.sampling, ours.sampling));
    if (!state.sampling.has_seed) TRY(stream_fresh_seed(&state.sampling.seed));
    state.sampling.has_seed = true;

    TRY(slots_reserve(&tree->slots, 1));
    TRY(tracks_make_room(tree, ours.tracker));
    TRY(state_set_grammar(tree, &state, ours.grammar));
    state_set_track(&state, (struct track){.tracker = ours.tracker});
    struct branch *branch = slots_add(&tree->slots, NO_SLOT);
    branch->state = state;
    history_count_end(&tree->history, NO_NODE, 1);
    *root = slots_handle_of(&tree->slots, branch);
    return BOUGH_OK;
}

/* ---- Forks ------------------------------------------------------------------------------- */

/* Finds the parent, with room made for `n` children. */
static bough_status prepare_forks(bough_tree *tree, bough_branch handle, unsigned flags, size_t n,
                                  struct branch **parent)
{
    TRY(check_flags(flags, BOUGH_FORK_NO_LOGITS | BOUGH_FORK_DETACHED | BOUGH_FORK_STEER));
    TRY(slots_reserve(&tree->slots, n)); /* first, since it moves the branches */
    return slots_find(&tree->slots, handle, parent);
}

static struct branch *add_fork(bough_tree *tree, const struct branch *parent, unsigned flags)
{
    bool detached = flags & BOUGH_FORK_DETACHED;
    struct branch *child =
        slots_add(&tree->slots, detached ? NO_SLOT : slots_id(&tree->slots, parent));
    child->fork_head = detached ? 0 : parent->state.position;
    child->parent_moves = parent->n_moves;
    if (flags & BOUGH_FORK_STEER) {
        child->steer = parent->steer;
        child->steer_user = parent->steer_user;
    }

    struct state *state = &child->state;
    *state = parent->state;
    state->output_pass = 0;
    if (flags & BOUGH_FORK_NO_LOGITS) state->logits = NULL;
    state_retain(tree, state);
    return child;
}

bough_status bough_branch_fork(bough_tree *tree, bough_branch parent, unsigned flags,
                               bough_branch *child)
{
    REQUIRE(tree);
    REQUIRE(child);
    struct branch *from;
    TRY(prepare_forks(tree, parent, flags, 1, &from));
    *child = slots_handle_of(&tree->slots, add_fork(tree, from, flags));
    return BOUGH_OK;
}

bough_status bough_branch_fork_many(bough_tree *tree, bough_branch parent, unsigned flags, size_t n,
                                    bough_branch *children)
{
    REQUIRE(tree);
    if (n > 0) REQUIRE(children);
    struct branch *from;
    TRY(prepare_forks(tree, parent, flags, n, &from));
    for (size_t i = 0; i < n; i++) {
        struct branch *child = add_fork(tree, from, flags);
        child->state.sampling.seed = bough_seed_derive(from->state.sampling.seed, i);
        child->state.n_draws = 0;
        children[i] = slots_handle_of(&tree->slots, child);
    }
    return BOUGH_OK;
}

/* ---- Ends -------------------------------------------------------------------------------- */

static void end_leaf(bough_tree *tree, struct branch *leaf)
{
    state_release(tree, &leaf->state);
    slots_remove(&tree->slots, leaf);
}

/* Walks down to a leaf, ends it and steps back up: each link is followed once in each direction. */
static void end_descendants(bough_tree *tree, const struct branch *top)
{
    struct branch *branches = tree->slots.branches;
    struct branch *at = &branches[top->first_child];
    while (top->n_children > 0) {
        if (at->n_children > 0) {
            at = &branches[at->first_child];
        } else {
            struct branch *parent = &branches[at->parent];
            end_leaf(tree, at);
            at = parent;
        }
    }
}

static void end_subtree(bough_tree *tree, struct branch *top)
{
    end_descendants(tree, top);
    end_leaf(tree, top);
}

static bough_status check_leaf(const struct branch *branch, const char *role)
{
    if (branch->n_children == 0) return BOUGH_OK;
    return FAIL(BOUGH_ECHILDREN, "the %s is no leaf: its children number %u", role,
                branch->n_children);
}

bough_status bough_branch_prune(bough_tree *tree, bough_branch branch)
{
    if (tree && branch == 0) return BOUGH_OK;
    struct branch *leaf;
    FIND(tree, branch, &leaf);
    TRY(check_leaf(leaf, "branch"));
    end_leaf(tree, leaf);
    return BOUGH_OK;
}

bough_status bough_branch_prune_subtree(bough_tree *tree, bough_branch branch)
{
    if (tree && branch == 0) return BOUGH_OK;
    struct branch *top;
    FIND(tree, branch, &top);
    end_subtree(tree, top);
    return BOUGH_OK;
}

bough_status bough_branch_keep_only(bough_tree *tree, bough_branch winner)
{
    struct branch *kept;
    FIND(tree, winner, &kept);
    end_descendants(tree, kept);
    slots_make_root(&tree->slots, kept); /* the youngest one */
    kept->fork_head = 0;
    while (kept->older != NO_SLOT) end_subtree(tree, &tree->slots.branches[kept->older]);
    return BOUGH_OK;
}

bough_status bough_branch_fast_forward(bough_tree *tree, bough_branch parent, bough_branch child)
{
    struct branch *to, *from;
    FIND(tree, parent, &to);
    FIND(tree, child, &from);
    if (from->parent != slots_id(&tree->slots, to))
        return FAIL(BOUGH_EINVAL, "the second branch is not a direct child of the first");
    TRY(check_leaf(from, "child"));
    if (from->parent_moves != to->n_moves)
        return FAIL(BOUGH_EDIVERGED, "the parent has decoded, accepted or rewound since the fork");

    /* The child ends with the parent's old state. Its moves are now the parent's, which is what
     * stops a sibling from overwriting them. */
    struct state old = to->state;
    to->state = from->state;
    from->state = old;
    to->n_moves += from->n_moves;
    to->n_rewinds += from->n_rewinds;
    to->fork_head = MIN(to->fork_head, from->fork_head);
    end_leaf(tree, from);
    return BOUGH_OK;
}
