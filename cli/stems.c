/* The tree as far as the replies: a root with the prompt, or a saved tree and its next turn. */
#include "generation.h"
#include "program.h"

#include <stdlib.h>

/* What the flags say of a stem, over what it has. */
static bough_status apply_flags(struct generation *generation, struct outcome *outcome,
                                bough_branch stem)
{
    const struct job *job = generation->job;
    const struct assets *assets = generation->assets;
    bough_tree *tree = generation->tree;
    bough_sampling sampling;
    TRY(bough_branch_get_sampling(tree, stem, &sampling, sizeof sampling));
    flags_copy_given(&job->given, sampling_flags, &job->sampling, &sampling);
    sampling.has_seed = false;
    TRY(bough_branch_set_sampling(tree, stem, &sampling));

    if (assets->grammar || job_has_prompt(job))
        TRY(bough_branch_set_grammar(tree, stem, assets->grammar));
    if (job->sample_first) TRY(bough_branch_set_grammar_order(tree, stem, BOUGH_SAMPLE_FIRST));
    if (job->biases.n_items == 0) return BOUGH_OK;
    return outcome_blame(outcome, "--bias", "",
                         bough_branch_set_bias(tree, stem, assets->biases, job->biases.n_items));
}

static bough_status start_root(struct generation *generation, struct outcome *outcome)
{
    bough_root_options options;
    bough_root_options_init(&options, sizeof options);
    options.sampling = &generation->job->sampling;
    TRY(bough_branch_create(generation->tree, &options, generation->stems));
    generation->n_stems = 1;

    bough_sampling sampling;
    TRY(bough_branch_get_sampling(generation->tree, *generation->stems, &sampling,
                                  sizeof sampling));
    outcome->seed = sampling.seed;
    return apply_flags(generation, outcome, *generation->stems);
}

/* A turn is a branch of its own, so that a saved conversation shows who said what. The chat format
 * closes a reply in its own way, whichever end token the model chose, if any. */
static bough_status start_turn(struct generation *generation, struct outcome *outcome,
                               bough_branch *stem)
{
    TRY(bough_branch_fork(generation->tree, *stem, 0, stem));
    bool has_end;
    TRY(generation_has_end(generation, *stem, &has_end));
    if (!has_end || generation->job->raw) return BOUGH_OK;
    bough_branch_info info;
    TRY(bough_branch_get_info(generation->tree, *stem, &info, sizeof info));
    return outcome_note(outcome, bough_branch_rewind(generation->tree, *stem, info.n_tokens - 1));
}

/* The first root holds the run's seed. With that seed again, the leaves' streams simply go on. */
static bough_status start_leaves(struct generation *generation, struct outcome *outcome)
{
    const struct job *job = generation->job;
    const struct saved *saved = &generation->assets->saved;
    bough_branch *branches = generation->stems; /* its leaves then move to the front */
    TRY(bough_tree_load(generation->tree, saved->snapshot, branches));
    outcome->seed = job->seed.given ? job->seed.value : saved->seed;
    bool reseeds = outcome->seed != saved->seed;
    if (reseeds) TRY(bough_branch_reseed(generation->tree, branches[0], outcome->seed));

    for (size_t i = 0; i < saved->info.n_branches; i++) {
        bough_branch_info info;
        TRY(bough_branch_get_info(generation->tree, branches[i], &info, sizeof info));
        if (info.n_children == 0) generation->stems[generation->n_stems++] = branches[i];
    }
    for (size_t i = 0; i < generation->n_stems; i++) {
        bough_branch *stem = &generation->stems[i];
        if (job_has_prompt(job)) TRY(start_turn(generation, outcome, stem));
        TRY(apply_flags(generation, outcome, *stem));
        if (reseeds)
            TRY(bough_branch_reseed(generation->tree, *stem, bough_seed_derive(outcome->seed, i)));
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

bough_status stems_read_prompt(struct generation *generation, struct outcome *outcome)
{
    for (size_t i = 0; job_has_prompt(generation->job) && i < generation->n_stems; i++) {
        TRY(bough_tree_flush(generation->tree, &generation->stems[i], 1));
        TRY(prompt_place(&generation->assets->prompt, generation->tree, generation->stems[i]));
    }
    return BOUGH_OK;
}

/* Reply j of a stem draws from a stream that depends on the stem's seed and j alone. */
static bough_status fork_replies(struct generation *generation, struct outcome *outcome,
                                 bough_branch stem, size_t first, size_t n_replies)
{
    bough_sampling sampling;
    TRY(bough_branch_get_sampling(generation->tree, stem, &sampling, sizeof sampling));
    for (size_t j = 0; j < n_replies; j++) {
        bough_branch branch;
        TRY(bough_branch_fork(generation->tree, stem, 0, &branch));
        TRY(bough_branch_reseed(generation->tree, branch, bough_seed_derive(sampling.seed, j)));
        TRY(reply_open(generation, outcome, first + j, branch));
    }
    return BOUGH_OK;
}

bough_status stems_open_replies(struct generation *generation, struct outcome *outcome)
{
    size_t n_each = outcome->n_replies / generation->n_stems;
    for (size_t i = 0; i < generation->n_stems; i++) {
        if (n_each == 1 && !job_has_prompt(generation->job))
            TRY(reply_open(generation, outcome, i, generation->stems[i]));
        else
            TRY(fork_replies(generation, outcome, generation->stems[i], i * n_each, n_each));
    }
    return BOUGH_OK;
}
