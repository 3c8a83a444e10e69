/* Guessing with a smaller model. Each branch has a mirror in that model's own tree, which picks as
 * the branch does: same settings, bias, grammar and random numbers. So it tends to draw the same
 * token even at a high temperature. A mirror is brought up to date only when it is to guess. */
#include "base/sized.h"
#include "base/util.h"
#include "draft/drafter.h"

#include <string.h>

/* What older guesses count for after each new one. */
#define MEMORY 0.95F

/* A branch starts, and starts again after a rest, as if it had made these guesses. Each rest is
 * longer than the last, since a try also costs the draft model all the tokens in between. */
#define FIRST_RIGHT 3.0F
#define FIRST_TRIED 4.0F
enum { FIRST_REST = 8, REST_GROWTH = 4, LONGEST_REST = 2048 };

static bough_status check_model(const bough_tree *tree, const bough_model *model)
{
    const struct token_table *ours = &tree->model->tokens, *theirs = &model->tokens;
    if (ours->n_tokens != theirs->n_tokens)
        return FAIL(BOUGH_EINVAL, "the draft model has another vocabulary: %d tokens, not %d",
                    theirs->n_tokens, ours->n_tokens);
    for (bough_token token = 0; token < ours->n_tokens; token++) {
        uint32_t start = ours->offsets[token], end = ours->offsets[token + 1];
        if (theirs->offsets[token + 1] != end ||
            memcmp(ours->bytes + start, theirs->bytes + start, end - start) != 0)
            return FAIL(BOUGH_EINVAL, "the draft model has another vocabulary: token %d differs",
                        token);
    }
    return BOUGH_OK;
}

static float size_of(const bough_model *model)
{
    bough_model_info info;
    bough_model_get_info(model, &info, sizeof info);
    return (float)info.n_parameters;
}

bough_status draft_model_init(bough_drafter *drafter, const bough_tree *tree,
                              const bough_drafter_options *options)
{
    TRY(check_model(tree, options->model));
    bough_tree_options ours = {.kernels = tree->shape.kernels_name};
    TRY(sized_read(&ours, sizeof ours, options->tree_options, "bough_tree_options"));
    if (!ours.n_cells) ours.n_cells = tree->shape.n_cells;
    if (!ours.n_sequences) ours.n_sequences = tree->shape.n_sequences;
    if (!ours.n_threads) ours.n_threads = tree->shape.n_threads;
    ours.max_bias_entries = MAX(ours.max_bias_entries, tree->biases.max_entries);
    bough_status status = bough_tree_create(options->model, &ours, &drafter->tree);
    if (status != BOUGH_OK) return FAIL(status, "the draft model: %s", bough_last_error());
    if (drafter->tree->shape.recurrent)
        return FAIL(BOUGH_EUNSUPPORTED, "a %s model cannot take tokens back, so it cannot draft",
                    options->model->architecture);
    /* After a right guess its pass has two tokens: that guess, and the one that came with it. */
    drafter->model_cost =
        size_of(options->model) / size_of(tree->model) * (1 + drafter->token_cost);
    return BOUGH_OK;
}

/* ---- The odds ---------------------------------------------------------------------------- */

void draft_model_follow(struct follower *follower)
{
    follower->model.n_right = FIRST_RIGHT;
    follower->model.n_tried = FIRST_TRIED;
    follower->model.rest = FIRST_REST;
}

void draft_model_propose(struct follower *follower)
{
    if (follower->model.n_rested >= follower->model.rest) {
        follower->model.n_right = FIRST_RIGHT;
        follower->model.n_tried = FIRST_TRIED;
        follower->model.rest = MIN(follower->model.rest * REST_GROWTH, LONGEST_REST);
        follower->model.n_rested = 0;
    }
    float rate = follower->model.n_right / follower->model.n_tried, odds = 1;
    for (size_t i = 0; i < follower->n_guesses; i++) follower->odds[i] = odds *= rate;
}

void draft_model_learn(struct follower *follower, size_t n_checked, size_t n_right)
{
    follower->model.n_rested = n_checked > 0 ? 0 : follower->model.n_rested + 1;
    /* Guesses after the first wrong one tell nothing. */
    for (size_t i = 0; i < n_checked && i <= n_right; i++) {
        follower->model.n_right = follower->model.n_right * MEMORY + (float)(i < n_right);
        follower->model.n_tried = follower->model.n_tried * MEMORY + 1;
    }
    /* After a good while of guesses that paid, a bad patch is likely to be short. */
    if (follower->model.n_right > 3 * FIRST_RIGHT) follower->model.rest = FIRST_REST;
}

/* ---- Mirrors ----------------------------------------------------------------------------- */

void draft_model_forget(bough_drafter *drafter, struct follower *follower)
{
    bough_branch_prune(drafter->tree, follower->model.mirror);
    follower->model.mirror = 0;
    follower->n_seen = 0;
}

/* Forks the mirror of a relative if there is one, or starts from nothing. */
static bough_status make_mirror(bough_drafter *drafter, const bough_tree *tree,
                                struct follower *follower)
{
    bough_branch parent = slots_handle(&tree->slots, follower->branch->parent), donor = 0;
    for (size_t i = 0; i < drafter->n_followers; i++) {
        const struct follower *other = &drafter->followers[i];
        if (other->model.mirror && (!donor || other->handle == parent)) donor = other->model.mirror;
    }
    if (!donor) return bough_branch_create(drafter->tree, NULL, &follower->model.mirror);

    TRY(bough_tree_flush(drafter->tree, &donor, 1));
    return bough_branch_fork(drafter->tree, donor, BOUGH_FORK_NO_LOGITS | BOUGH_FORK_DETACHED,
                             &follower->model.mirror);
}

/* Gives the mirror the branch's tokens, with at least the last one pending. Its first `n_seen` are
 * the branch's already, and those after them may be. */
static bough_status catch_up(bough_drafter *drafter, const bough_tree *tree,
                             struct follower *follower)
{
    if (!follower->model.mirror) TRY(make_mirror(drafter, tree, follower));
    const struct state *state = &follower->branch->state;
    uint32_t first = MIN(follower->n_seen, state->n_tokens - 1), n_new = state->n_tokens - first;
    TRY(drafter_read(drafter, tree, state, first));
    const bough_token *mirrored;
    size_t n_mirrored;
    TRY(bough_branch_get_tokens(drafter->tree, follower->model.mirror, first, &mirrored,
                                &n_mirrored));
    uint32_t n_same = 0;
    while (n_same < MIN(n_mirrored, n_new - 1) &&
           mirrored[n_same] == drafter->entries[n_same].token)
        n_same++;

    struct branch *mirror;
    FIND(drafter->tree, follower->model.mirror, &mirror);
    TRY(history_reserve(&drafter->tree->history, n_new));
    TRY(branch_rewind(drafter->tree, mirror, first + n_same));
    for (uint32_t i = n_same; i < n_new; i++)
        branch_accept(drafter->tree, mirror, drafter->entries[i], mirror->state.matcher);
    state_pick_like(drafter->tree, &mirror->state, state);
    follower->n_seen = state->n_tokens;
    return BOUGH_OK;
}

/* One more guess for each branch that wants `length` or more. */
static bough_status guess_next(bough_drafter *drafter, size_t length, bool *any)
{
    bough_branch mirrors[BOUGH_MAX_SEQUENCES];
    bough_token tokens[BOUGH_MAX_SEQUENCES];
    for (size_t i = 0; i < drafter->n_active; i++) {
        const struct follower *follower = drafter->active[i];
        mirrors[i] = follower->n_guesses >= length ? follower->model.mirror : 0;
    }
    bough_status status = bough_tree_generate(drafter->tree, mirrors, drafter->n_active, tokens);
    *any = false;
    for (size_t i = 0; i < drafter->n_active; i++) {
        struct follower *follower = drafter->active[i];
        if (!mirrors[i]) continue;
        follower->guesses[length - 1] = tokens[i];
        /* An end token need not be checked: the branch stops there or goes on with another. */
        if (tokens[i] == BOUGH_NO_TOKEN || bough_token_is_end(drafter->tree->model, tokens[i]))
            follower->n_guesses = length - 1;
        *any |= follower->n_guesses > length;
    }
    return status == BOUGH_ENOTOKEN ? BOUGH_OK : status;
}

static bough_status guess_all(bough_drafter *drafter, const bough_tree *tree)
{
    bool any = false;
    for (size_t i = 0; i < drafter->n_active; i++) {
        struct follower *follower = drafter->active[i];
        /* Embedding rows are one model's own, and gone by now. */
        if (tree->history.nodes[follower->branch->state.tip].tally.n_rows > 0)
            follower->n_guesses = 0;
        if (follower->n_guesses == 0) continue;
        any = true;
        TRY(catch_up(drafter, tree, follower));
    }
    for (size_t length = 1; any; length++) TRY(guess_next(drafter, length, &any));
    return BOUGH_OK;
}

/* A draft that runs out of room, or of its context, is no reason for the branches to stop. All
 * mirrors go, which makes room, and the branches rest. */
bough_status draft_model_guess(bough_drafter *drafter, const bough_tree *tree)
{
    bough_status status = guess_all(drafter, tree);
    if (status == BOUGH_OK) return BOUGH_OK;
    for (size_t i = 0; i < drafter->n_followers; i++)
        draft_model_forget(drafter, &drafter->followers[i]);
    if (status == BOUGH_EABORTED || status == BOUGH_ENOMEM) return status;
    log_line(BOUGH_LOG_INFO, "the draft model makes no guesses for now: %s", bough_last_error());
    for (size_t i = 0; i < drafter->n_active; i++) {
        drafter->active[i]->n_guesses = 0;
        drafter->active[i]->model.n_right = 0;
    }
    return BOUGH_OK;
}
