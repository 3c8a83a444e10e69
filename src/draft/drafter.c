/* A step of speculative decoding: which branches guess, and how far. */
#include "draft/drafter.h"

#include "base/sized.h"
#include "base/util.h"

static const bough_drafter_options DEFAULTS = {
    .size = sizeof DEFAULTS,
    .max_guesses = 15, /* with the pending token, one panel of the matmul */
    .token_cost = 0.2F,
};

void bough_drafter_options_init(bough_drafter_options *options, size_t size)
{
    sized_init(options, size, &DEFAULTS, sizeof DEFAULTS);
}

bough_status bough_drafter_create(const bough_tree *tree, const bough_drafter_options *options,
                                  bough_drafter **drafter)
{
    REQUIRE(tree);
    REQUIRE(drafter);
    bough_drafter_options ours = DEFAULTS;
    TRY(sized_read(&ours, sizeof ours, options, "bough_drafter_options"));
    if (ours.max_guesses < 0 || ours.max_guesses > BOUGH_MAX_GUESSES)
        return FAIL(BOUGH_EINVAL, "max_guesses is %d, and has to be from 0 to %d", ours.max_guesses,
                    BOUGH_MAX_GUESSES);
    if (!(ours.token_cost >= 0 && ours.token_cost <= 1))
        return FAIL(BOUGH_EINVAL, "token_cost is %g, and has to be from 0 to 1", ours.token_cost);

    bough_drafter *made = mem_alloc(1, sizeof *made);
    if (!made) return FAIL_NO_MEMORY();
    made->tree_id = tree->slots.first_generation;
    made->max_guesses = tree->shape.recurrent ? 0 : (size_t)ours.max_guesses;
    made->token_cost = ours.token_cost;
    bough_status status =
        ours.model ? draft_model_init(made, tree, &ours) : lookup_init(made, tree);
    if (status != BOUGH_OK) {
        bough_drafter_free(made);
        return status;
    }
    if (tree->shape.recurrent)
        log_line(BOUGH_LOG_WARNING, "a %s model cannot take tokens back, so no guesses are made",
                 tree->model->architecture);
    *drafter = made;
    return BOUGH_OK;
}

void bough_drafter_free(bough_drafter *drafter)
{
    if (!drafter) return;
    bough_tree_free(drafter->tree);
    bough_free(drafter->table);
    bough_free(drafter->entries);
    bough_free(drafter->call);
    bough_free(drafter);
}

bough_status bough_drafter_get_stats(const bough_drafter *drafter, bough_drafter_stats *stats,
                                     size_t size)
{
    REQUIRE(drafter);
    REQUIRE(stats);
    sized_write(stats, size, &drafter->stats, sizeof drafter->stats);
    return BOUGH_OK;
}

bough_status drafter_read(bough_drafter *drafter, const bough_tree *tree, const struct state *state,
                          uint32_t first)
{
    size_t n = state->n_tokens - first;
    TRY(RESERVE(drafter->entries, drafter->entries_capacity, n));
    const struct node *nodes = tree->history.nodes;
    for (node_id id = state->tip; n > 0; id = nodes[id].parent)
        drafter->entries[--n] = nodes[id].entry;
    return BOUGH_OK;
}

/* ---- Followers --------------------------------------------------------------------------- */

static void forget(bough_drafter *drafter, struct follower *follower)
{
    if (drafter->tree) draft_model_forget(drafter, follower);
    *follower = (struct follower){0};
}

static void forget_the_ended(bough_drafter *drafter, const bough_tree *tree)
{
    for (size_t i = 0; i < drafter->n_followers; i++) {
        struct follower *follower = &drafter->followers[i];
        struct branch *branch;
        if (follower->handle && slots_find(&tree->slots, follower->handle, &branch) != BOUGH_OK)
            forget(drafter, follower);
    }
}

/* A new one takes a free entry, or else that of the branch which has been idle longest. */
static struct follower *follower_of(bough_drafter *drafter, const bough_tree *tree,
                                    bough_branch handle, struct branch *branch)
{
    struct follower *oldest = drafter->followers;
    for (size_t i = 0; i < drafter->n_followers; i++) {
        struct follower *follower = &drafter->followers[i];
        if (follower->handle == handle) return follower;
        if (follower->last_step < oldest->last_step) oldest = follower;
    }
    if (drafter->n_followers == 0 || (oldest->handle && drafter->n_followers < MAX_FOLLOWERS))
        oldest = &drafter->followers[drafter->n_followers++];
    forget(drafter, oldest);
    oldest->handle = handle;
    oldest->branch = branch;
    if (drafter->tree)
        draft_model_follow(oldest);
    else
        lookup_follow(tree, oldest);
    return oldest;
}

/* What it saw of a branch that has been rewound since may be gone. */
static void start_over(const bough_drafter *drafter, struct follower *follower,
                       const struct branch *branch)
{
    follower->n_rewinds = branch->n_rewinds;
    follower->n_seen = 0;
    if (!drafter->tree) lookup_restart(follower);
}

/* Lists the branches that have a pass ahead of them, each with the most that it may guess. */
static bough_status gather(bough_drafter *drafter, bough_tree *tree, const bough_branch *branches,
                           size_t n, const size_t *max_tokens)
{
    TRY(decode_begin(tree)); /* first, since it refuses a call from within a step */
    TRY(RESERVE(drafter->call, drafter->call_capacity, n));
    forget_the_ended(drafter, tree);
    drafter->n_active = 0;
    for (size_t i = 0; i < n; i++) {
        drafter->call[i] = (bough_guess){.branch = branches[i]};
        if (branches[i] == 0) continue;
        struct branch *branch;
        TRY(decode_claim(tree, branches[i], i, &branch));
        if (max_tokens && max_tokens[i] == 0)
            return FAIL(BOUGH_EINVAL, "at index %zu: max_tokens is 0", i);
        if (branch->state.n_pending == 0 || drafter->n_active == BOUGH_MAX_SEQUENCES) continue;
        struct follower *follower = follower_of(drafter, tree, branches[i], branch);
        if (follower->n_rewinds != branch->n_rewinds) start_over(drafter, follower, branch);
        follower->branch = branch;
        follower->last_step = drafter->stats.n_steps + 1;
        follower->n_guesses = MIN(drafter->max_guesses, max_tokens ? max_tokens[i] - 1 : SIZE_MAX);
        drafter->active[drafter->n_active++] = follower;
    }
    return BOUGH_OK;
}

/* ---- How far to guess -------------------------------------------------------------------- */

/* A guess pays if it is likelier to gain a token than the same time would be otherwise. That rate
 * rises with the guesses that are kept, so the two are settled in turns. */
static void keep_what_pays(bough_drafter *drafter)
{
    if (drafter->token_cost == 0) return;
    float n = (float)drafter->n_active, plain_cost = 1 + drafter->token_cost * (n - 1);
    float guess_cost = drafter->token_cost + drafter->model_cost * plain_cost / n;
    float rate = n / plain_cost;
    for (int turn = 0; turn < 3; turn++) {
        float n_tokens = n, cost = plain_cost;
        for (size_t i = 0; i < drafter->n_active; i++) {
            struct follower *follower = drafter->active[i];
            size_t kept = 0;
            while (kept < follower->n_guesses && follower->odds[kept] > rate * guess_cost)
                n_tokens += follower->odds[kept++];
            cost += guess_cost * (float)kept;
            follower->n_guesses = kept;
        }
        rate = n_tokens / cost;
    }
}

static bough_status make_guesses(bough_drafter *drafter, const bough_tree *tree)
{
    if (drafter->n_active == 0 || drafter->max_guesses == 0) return BOUGH_OK;
    /* All are read first, so that each can draw on what the others have just said. */
    for (size_t i = 0; i < drafter->n_active && !drafter->tree; i++)
        TRY(lookup_read(drafter, tree, drafter->active[i]));
    for (size_t i = 0; i < drafter->n_active; i++) {
        if (drafter->tree)
            draft_model_propose(drafter->active[i]);
        else
            lookup_propose(drafter, drafter->active[i]);
    }
    keep_what_pays(drafter);
    return drafter->tree ? draft_model_guess(drafter, tree) : BOUGH_OK;
}

bough_status bough_tree_speculate(bough_tree *tree, bough_drafter *drafter,
                                  const bough_branch *branches, size_t n, const size_t *max_tokens,
                                  size_t *n_tokens)
{
    REQUIRE(tree);
    REQUIRE(drafter);
    if (drafter->tree_id != tree->slots.first_generation)
        return FAIL(BOUGH_EINVAL, "the drafter was made for another tree");
    if (n == 0) return BOUGH_OK;
    REQUIRE(branches);
    REQUIRE(n_tokens);
    for (size_t i = 0; i < n; i++) n_tokens[i] = 0;
    TRY(gather(drafter, tree, branches, n, max_tokens));
    TRY(make_guesses(drafter, tree));
    for (size_t i = 0; i < drafter->n_active; i++) {
        const struct follower *follower = drafter->active[i];
        bough_guess *guess = &drafter->call[follower->branch->call_index];
        guess->tokens = follower->guesses;
        guess->n_tokens = follower->n_guesses;
    }

    bough_status status = bough_tree_verify(tree, drafter->call, n);
    for (size_t i = 0, next = 0; i < n; i++) {
        const bough_guess *guess = &drafter->call[i];
        n_tokens[i] = guess->n_accepted;
        if (!guess->tokens) continue;
        size_t n_right = guess->n_accepted > 0 ? guess->n_accepted - 1 : 0;
        drafter->stats.n_guessed += guess->n_checked;
        drafter->stats.n_right += n_right;
        if (drafter->tree) draft_model_learn(drafter->active[next++], guess->n_checked, n_right);
    }
    drafter->stats.n_steps++;
    return status;
}
