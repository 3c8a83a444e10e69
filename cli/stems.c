/* The tree as far as the replies: a root with the prompt, or a saved tree and its next turn. */
#include "generation.h"
#include "program.h"
#include "tokens.h"

#include <stdlib.h>

/* What the flags say of a stem, over what it has. */
static bough_status apply_flags(struct generation *generation, struct outcome *outcome,
                                bough_branch stem)
{
    const struct job *job = generation->job;
    const struct assets *assets = generation->assets;
    bough_tree *tree = generation->tree;
    bough_sampling sampling;
    TRY_NOTED(bough_branch_get_sampling(tree, stem, &sampling, sizeof sampling));
    if (job->search.options.method == BOUGH_SEARCH_SMC) sampling_unfilter(&sampling);
    flags_copy_given(&job->given, sampling_flags, &job->sampling, &sampling);
    sampling.has_seed = false;
    TRY_NOTED(bough_branch_set_sampling(tree, stem, &sampling));

    if (assets->grammar || job_has_prompt(job))
        TRY_NOTED(bough_branch_set_grammar(tree, stem, assets->grammar));
    if (job->sample_first)
        TRY_NOTED(bough_branch_set_grammar_order(tree, stem, BOUGH_SAMPLE_FIRST));
    if (!assets->stops.goes_on)
        TRY_NOTED(bough_branch_set_tracker(tree, stem, assets->stops.tracker));
    if (job->biases.n_items == 0) return BOUGH_OK;
    return outcome_blame(outcome, "--bias", "",
                         bough_branch_set_bias(tree, stem, assets->biases, job->biases.n_items));
}

static bough_status start_root(struct generation *generation, struct outcome *outcome)
{
    bough_root_options options;
    bough_root_options_init(&options, sizeof options);
    options.sampling = &generation->job->sampling;
    TRY_NOTED(bough_branch_create(generation->tree, &options, generation->stems));
    generation->n_stems = 1;

    bough_sampling sampling;
    TRY_NOTED(bough_branch_get_sampling(generation->tree, *generation->stems, &sampling,
                                        sizeof sampling));
    outcome->seed = sampling.seed;
    return apply_flags(generation, outcome, *generation->stems);
}

/* Takes back a stop string, which may have begun inside a token. */
static bough_status unsay(struct generation *generation, struct outcome *outcome, bough_branch stem,
                          bough_text_cursor start)
{
    const bough_model *model = generation->assets->model;
    const bough_token *tokens;
    const char *bytes;
    TRY_NOTED(bough_branch_get_tokens(generation->tree, stem, start.token, &tokens, &(size_t){0}));
    TRY_NOTED(bough_token_get_bytes(model, *tokens, &bytes, &(size_t){0}));
    bough_token *head = NULL;
    size_t n_head = 0;
    /* A head that is no text, since it ends a character, has to keep its token. */
    if (start.byte && tokenize_exactly(model, bytes, start.byte, 0, &head, &n_head)) start.token++;

    bough_status status = bough_branch_rewind(generation->tree, stem, start.token);
    if (status == BOUGH_OK && head) status = bough_tree_flush(generation->tree, &stem, 1);
    if (status == BOUGH_OK && head)
        status = bough_branch_prefill(generation->tree, stem, head, n_head, 0);
    outcome_note(outcome, status);
    bough_free(head);
    return status;
}

/* A turn is a branch of its own, so that a saved conversation shows who said what. The chat format
 * closes a reply in its own way, whichever end token or stop string it had, if any. */
static bough_status start_turn(struct generation *generation, struct outcome *outcome,
                               bough_branch *stem)
{
    TRY_NOTED(bough_branch_fork(generation->tree, *stem, 0, stem));
    if (generation->job->raw) return BOUGH_OK;
    bough_boundary boundary;
    TRY_NOTED(bough_branch_get_boundary(generation->tree, *stem, &boundary, sizeof boundary));
    if (boundary.stopped) return unsay(generation, outcome, *stem, boundary.stop_start);
    if (!has_end_token(generation->tree, *stem)) return BOUGH_OK;
    bough_branch_info info;
    TRY_NOTED(bough_branch_get_info(generation->tree, *stem, &info, sizeof info));
    return outcome_note(outcome, bough_branch_rewind(generation->tree, *stem, info.n_tokens - 1));
}

/* The first root holds the run's seed. With that seed again, the leaves' streams simply go on. */
static bough_status start_leaves(struct generation *generation, struct outcome *outcome)
{
    const struct job *job = generation->job;
    const struct saved *saved = &generation->assets->saved;
    bough_branch *branches = generation->stems; /* its leaves then move to the front */
    TRY_NOTED(bough_tree_load(generation->tree, saved->snapshot, branches));
    outcome->seed = job->seed.given ? job->seed.value : saved->seed;
    bool reseeds = outcome->seed != saved->seed && !job->input; /* each line has its own */
    if (reseeds) TRY_NOTED(bough_branch_reseed(generation->tree, branches[0], outcome->seed));

    for (size_t i = 0; i < saved->info.n_branches; i++) {
        bough_branch_info info;
        TRY_NOTED(bough_branch_get_info(generation->tree, branches[i], &info, sizeof info));
        if (info.n_children == 0) generation->stems[generation->n_stems++] = branches[i];
    }
    for (size_t i = 0; i < generation->n_stems; i++) {
        bough_branch *stem = &generation->stems[i];
        if (job_has_prompt(job)) TRY_NOTED(start_turn(generation, outcome, stem));
        TRY_NOTED(apply_flags(generation, outcome, *stem));
        if (reseeds)
            TRY_NOTED(
                bough_branch_reseed(generation->tree, *stem, bough_seed_derive(outcome->seed, i)));
    }
    return BOUGH_OK;
}

bough_status stems_start(struct generation *generation, struct outcome *outcome)
{
    const struct saved *saved = &generation->assets->saved;
    generation->stems =
        calloc(saved->snapshot ? saved->info.n_branches : 1, sizeof *generation->stems);
    if (!generation->stems) return outcome_no_memory(outcome);
    return saved->snapshot ? start_leaves(generation, outcome) : start_root(generation, outcome);
}

bough_status stem_reseed(const struct generation *generation, bough_branch stem, uint64_t seed)
{
    const struct saved *saved = &generation->assets->saved;
    if (saved->snapshot && seed == saved->seed) return BOUGH_OK;
    return bough_branch_reseed(generation->tree, stem,
                               saved->snapshot ? bough_seed_derive(seed, 0) : seed);
}

bough_status stems_read_prompt(struct generation *generation, struct outcome *outcome)
{
    for (size_t i = 0; job_has_prompt(generation->job) && i < generation->n_stems; i++) {
        TRY_NOTED(bough_tree_flush(generation->tree, &generation->stems[i], 1));
        TRY_NOTED(
            prompt_place(&generation->assets->prompt, generation->tree, generation->stems[i]));
    }
    return BOUGH_OK;
}

/* Reply j of a stem draws from a stream that depends on the stem's seed and j alone. */
static bough_status fork_replies(struct generation *generation, struct outcome *outcome,
                                 bough_branch stem, size_t first, size_t n_replies)
{
    bough_sampling sampling;
    TRY_NOTED(bough_branch_get_sampling(generation->tree, stem, &sampling, sizeof sampling));
    for (size_t j = 0; j < n_replies; j++) {
        bough_branch branch;
        TRY_NOTED(bough_branch_fork(generation->tree, stem, 0, &branch));
        TRY_NOTED(
            bough_branch_reseed(generation->tree, branch, bough_seed_derive(sampling.seed, j)));
        TRY_NOTED(reply_open(generation, outcome, first + j, branch));
    }
    return BOUGH_OK;
}

bough_status stems_open_replies(struct generation *generation, struct outcome *outcome)
{
    size_t n_each = outcome->n_replies / generation->n_stems;
    for (size_t i = 0; i < generation->n_stems; i++) {
        if (n_each == 1 && !job_has_prompt(generation->job))
            TRY_NOTED(reply_open(generation, outcome, i, generation->stems[i]));
        else
            TRY_NOTED(fork_replies(generation, outcome, generation->stems[i], i * n_each, n_each));
    }
    return BOUGH_OK;
}

/* The search has given its cells back, so the tokens are left pending, and a load decodes them. */
bough_status stem_add_reply(const struct generation *generation, const struct reply *reply)
{
    bough_tree *tree = generation->tree;
    bough_branch leaf;
    bough_boundary boundary;
    bough_status status = bough_branch_fork(tree, *generation->stems, 0, &leaf);
    for (size_t i = 0; i < reply->n_tokens && status == BOUGH_OK; i++)
        status = bough_branch_accept(tree, leaf, reply->tokens[i]);
    if (status == BOUGH_OK)
        status = bough_branch_get_boundary(tree, leaf, &boundary, sizeof boundary);
    if (status != BOUGH_OK || !reply->stopped || boundary.stopped) return status;

    /* A candidate does not tell which end token it had. If all are banned, its grammar ended it. */
    const bough_model *model = generation->assets->model;
    for (bough_token end = BOUGH_NO_TOKEN; (end = next_end_token(model, end)) != BOUGH_NO_TOKEN;) {
        status = bough_branch_accept(tree, leaf, end);
        if (status != BOUGH_ENOTOKEN) return status;
    }
    return BOUGH_OK;
}
