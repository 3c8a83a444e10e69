/* A branch's sampler: picking and accepting tokens, and its settings. */
#include "base/sized.h"
#include "base/util.h"
#include "sample/sampler.h"
#include "sample/settings.h"
#include "sample/stream.h"
#include "tree/tree.h"

#include <math.h>

/* ---- Sample and accept ------------------------------------------------------------------- */

/* Stops at the branch's first accepted token at the latest, so the prompt is not walked. */
static void count_window(bough_tree *tree, const struct state *state)
{
    const struct node *nodes = tree->history.nodes;
    uint32_t n_left =
        MIN(nodes[state->tip].tally.n_accepted, (uint32_t)state->sampling.penalty_window);
    for (node_id id = state->tip; n_left > 0; id = nodes[id].parent) {
        if (!nodes[id].entry.accepted) continue;
        sampler_count(tree->sampler, nodes[id].entry.token);
        n_left--;
    }
}

static const char *why_no_token(const bough_tree *tree, const struct state *state,
                                const uint32_t *mask)
{
    if (!mask) return "every token is banned, or has a logit of NaN or minus infinity";
    size_t n_allowed = mask_count(&tree->mask, mask);
    if (n_allowed == 0) return "the model has no token for what the grammar allows next";
    if (state->sampling.ignore_end && n_allowed == tree->model->tokens.n_ends &&
        bough_matcher_is_complete(&state->matcher))
        return "the grammar allows only the end here, which ignore_end bans";
    return "every token that the grammar allows is banned, or has a logit of NaN or minus infinity";
}

static void steer(bough_tree *tree, const struct branch *branch)
{
    const struct state *state = &branch->state;
    history_read(&tree->history, state->tip, state->n_tokens, tree->steered_tokens);
    const bough_steer_info info = {
        .branch = slots_handle_of(&tree->slots, branch),
        .tokens = tree->steered_tokens,
        .n_tokens = state->n_tokens,
        .n_accepted = tree->history.nodes[state->tip].tally.n_accepted,
        .n_vocab = tree->rows.n_vocab,
    };
    tree->slots.steering = true;
    branch->steer(&info, sampler_open_row(tree->sampler), branch->steer_user);
    tree->slots.steering = false;
}

bough_status pick_begin(bough_tree *tree, const struct branch *branch, const uint32_t *mask)
{
    const struct state *state = &branch->state;
    const struct token_table *table = &tree->model->tokens;
    sampler_begin(tree->sampler, state->logits->logits, mask);
    TRY(biases_apply(&tree->biases, state->bias, tree->sampler));
    if (state->sampling.ignore_end)
        for (size_t i = 0; i < table->n_ends; i++) sampler_ban(tree->sampler, table->ends[i]);
    if (branch->steer) steer(tree, branch);
    if (settings_penalise(&state->sampling)) count_window(tree, state);
    return BOUGH_OK;
}

static bough_status draw(bough_tree *tree, const struct branch *branch, const uint32_t *mask,
                         double uniform, bough_token *token)
{
    const struct state *state = &branch->state;
    TRY(pick_begin(tree, branch, mask));
    if (!sampler_filter(tree->sampler, &state->sampling))
        return FAIL(BOUGH_ENOTOKEN, "%s", why_no_token(tree, state, mask));
    *token = sampler_draw(tree->sampler, uniform);
    return BOUGH_OK;
}

bool pick_samples_first(const struct branch *branch)
{
    const struct state *state = &branch->state;
    return state->order == BOUGH_SAMPLE_FIRST && has_grammar(&state->matcher) && !branch->steer;
}

bough_status pick_at(bough_tree *tree, const struct branch *branch, bough_draw place,
                     bough_token *token)
{
    const struct state *state = &branch->state;
    double uniform = stream_uniform(place.seed, place.n_accepts);
    if (pick_samples_first(branch)) {
        bough_token first;
        bool allowed;
        TRY(draw(tree, branch, NULL, uniform, &first));
        TRY(bough_matcher_allows(&state->matcher, first, &allowed));
        if (allowed) {
            *token = first;
            return BOUGH_OK;
        }
        /* The first number is now known to lie on an illegal token, so it is no longer uniform. */
        uniform = stream_redraw(place.seed, place.n_accepts);
    }
    const uint32_t *mask;
    TRY(mask_get(&tree->mask, &state->matcher, &mask));
    return draw(tree, branch, mask, uniform, token);
}

static bough_status pick(bough_tree *tree, const struct branch *branch, bough_token *token)
{
    const struct state *state = &branch->state;
    return pick_at(tree, branch, (bough_draw){state->sampling.seed, state->n_draws}, token);
}

void branch_accept(bough_tree *tree, struct branch *branch, struct entry entry, bough_matcher after)
{
    struct state *state = &branch->state;
    struct entry placed = state_next_entry(state, entry.token);
    placed.accepted = entry.accepted;
    placed.scored = entry.scored;
    placed.logprob = entry.logprob;
    placed.filtered_logprob = entry.filtered_logprob;
    state_append(tree, state, &placed);
    state->matcher = after;
    rows_release(&tree->rows, &state->logits);
    state->output_pass = 0;
    state->n_tokens++;
    state->n_pending++;
    state->n_draws++;
    branch->n_moves++;
}

/* Needs a reserved node and, if the branch has logits, pick() done on them. */
static bough_status record(bough_tree *tree, struct branch *branch, bough_token token)
{
    const struct state *state = &branch->state;
    bough_matcher after = state->matcher;
    if (has_grammar(&after)) TRY(bough_matcher_accept(&after, token));
    struct entry entry = {token, .accepted = true, .scored = state->logits != NULL};
    if (entry.scored) {
        entry.logprob = (float)rows_logprob(&tree->rows, state->logits, token);
        entry.filtered_logprob = (float)sampler_logprob(tree->sampler, token);
    }
    branch_accept(tree, branch, entry, after);
    return BOUGH_OK;
}

bough_status bough_branch_sample(bough_tree *tree, bough_branch branch, bough_token *token)
{
    struct branch *found;
    FIND(tree, branch, &found);
    REQUIRE(token);
    TRY(decode_logits(tree, found));
    return pick(tree, found, token);
}

/* The bans that hold with or without logits, but for the grammar's. */
static bough_status check_not_banned(const bough_tree *tree, const struct state *state,
                                     bough_token token)
{
    if (state->sampling.ignore_end && bough_token_is_end(tree->model, token))
        return FAIL(BOUGH_ENOTOKEN, "token %d ends generation, which ignore_end bans", token);
    if (bias_bans(state->bias, token))
        return FAIL(BOUGH_ENOTOKEN, "token %d is banned by the branch's bias", token);
    if (vocab_map_lacks(tree->biases.places, token))
        return FAIL(BOUGH_ENOTOKEN, "token %d is not in the tree's vocabulary map", token);
    return BOUGH_OK;
}

bough_status bough_branch_accept(bough_tree *tree, bough_branch branch, bough_token token)
{
    struct branch *found;
    FIND(tree, branch, &found);
    TRY(tree_check_token(tree, token));
    const struct state *state = &found->state;
    TRY(check_not_banned(tree, state, token));
    if (state->logits) {
        TRY(decode_logits(tree, found));
        float logit = state->logits->logits[token];
        if (!(logit > -INFINITY))
            return FAIL(BOUGH_ENOTOKEN, "token %d has a logit of %g", token, logit);
        TRY(pick(tree, found, &(bough_token){0}));
        if (found->steer && !sampler_is_candidate(tree->sampler, token))
            return FAIL(BOUGH_ENOTOKEN, "token %d is no candidate after grammar and steer", token);
    }
    TRY(history_reserve(&tree->history, 1));
    return record(tree, found, token);
}

bough_status branch_advance(bough_tree *tree, struct branch *branch, bough_token *token)
{
    bough_token picked;
    TRY(pick(tree, branch, &picked));
    TRY(record(tree, branch, picked));
    *token = picked;
    return BOUGH_OK;
}

/* ---- Settings ---------------------------------------------------------------------------- */

bough_status bough_branch_get_sampling(const bough_tree *tree, bough_branch branch,
                                       bough_sampling *sampling, size_t size)
{
    struct branch *found;
    FIND(tree, branch, &found);
    REQUIRE(sampling);
    sized_init(sampling, size, &found->state.sampling, sizeof found->state.sampling);
    return BOUGH_OK;
}

bough_status bough_branch_set_sampling(bough_tree *tree, bough_branch branch,
                                       const bough_sampling *sampling)
{
    struct branch *found;
    FIND(tree, branch, &found);
    REQUIRE(sampling);
    bough_sampling ours;
    TRY(settings_read(&ours, sampling));
    if (!ours.has_seed) ours.seed = found->state.sampling.seed;
    ours.has_seed = true;
    found->state.sampling = ours;
    return BOUGH_OK;
}

bough_status bough_branch_reseed(bough_tree *tree, bough_branch branch, uint64_t seed)
{
    struct branch *found;
    FIND(tree, branch, &found);
    found->state.sampling.seed = seed;
    found->state.n_draws = 0;
    return BOUGH_OK;
}

bough_status bough_branch_set_steer(bough_tree *tree, bough_branch branch, bough_steer_fn callback,
                                    void *user)
{
    struct branch *found;
    FIND(tree, branch, &found);
    found->steer = callback;
    found->steer_user = user;
    return BOUGH_OK;
}
