#include "generation.h"

#include "program.h"

#include <stdlib.h>

/* The cache is resident from the start, and a huge --max-tokens mostly means "until they stop". So
 * by default the branches together get no more cells than this, unless one alone needs more. */
enum { MAX_DEFAULT_BRANCH_CELLS = 1 << 16 };

/* Beyond this many rows a pass gets no cheaper for each, while every sequence costs memory. */
enum { MAX_DEFAULT_SEQUENCES = 128 };

struct generation generation_of(const struct job *job, const struct assets *assets)
{
    return (struct generation){job,
                               assets,
                               job->search.active ? &search_stepper : &sample_stepper,
                               .max_tokens = (size_t)job->max_tokens,
                               .verifier = {.choice = &job->verify, .verbose = job->model.verbose},
                               .tree_path = job->search.tree_path};
}

/* A branch's last token is never decoded, so it needs neither a position nor a cell. */
size_t generation_room(const struct generation *generation, size_t position)
{
    bough_model_info info;
    bough_model_get_info(generation->assets->model, &info, sizeof info);
    size_t end = (size_t)info.n_context + 1;
    return least(generation->max_tokens, end - least(end, position));
}

bool generation_has_stop(const struct generation *generation, bough_branch branch)
{
    bough_boundary boundary = {0};
    bough_branch_get_boundary(generation->tree, branch, &boundary, sizeof boundary);
    return boundary.stopped;
}

/* No guess goes past --max-tokens, so guesses fit in the cells that a branch has yet to fill. */
size_t generation_count_cells(const struct generation *generation, size_t n_running)
{
    const struct prompt *prompt = &generation->assets->prompt;
    const struct saved *saved = &generation->assets->saved;
    /* A saved leaf's last token is still to be decoded. */
    size_t n_each = generation_room(generation, prompt->n_positions) - !saved->snapshot;
    size_t n_longest = saved->info.max_branch_tokens, n_one = n_longest + prompt->n_cells + n_each;

    size_t n_stems = saved->snapshot ? least(saved->n_leaves, n_running) : 1;
    size_t n_all = least(saved->info.n_tokens, n_stems * n_longest) + n_stems * prompt->n_cells +
                   n_running * n_each;
    size_t n_most = n_one - least(n_each, MAX_DEFAULT_BRANCH_CELLS) + MAX_DEFAULT_BRANCH_CELLS;
    return least(least(n_all, n_most), BOUGH_MAX_CELLS);
}

bough_tree_options generation_fit_tree(const struct generation *generation, size_t n_running)
{
    bough_tree_options options = generation->job->tree;
    if (!options.n_sequences)
        options.n_sequences = (int32_t)least(n_running, MAX_DEFAULT_SEQUENCES);
    if (!options.n_cells)
        options.n_cells = (int32_t)generation_count_cells(
            generation, least(n_running, (size_t)options.n_sequences));

    size_t n_block = generation->assets->pictures.n_microbatch;
    if (!options.n_microbatch && !options.n_batch && n_block > DEFAULT_BATCH)
        options.n_microbatch = (int32_t)n_block;
    options.should_abort = interrupted;
    return options;
}

/* A draft model's tree is the main one's twin: the same sizes, engine, map and Ctrl-C. */
static bough_status make_drafter(struct generation *generation, const bough_tree_options *tree,
                                 struct outcome *outcome)
{
    const struct job *job = generation->job;
    bough_drafter_options options;
    bough_drafter_options_init(&options, sizeof options);
    options.model = generation->assets->draft_model;
    options.tree_options = tree;
    if (job->max_guesses >= 0) options.max_guesses = job->max_guesses;
    if (job->token_cost >= 0) options.token_cost = job->token_cost;
    return outcome_blame(outcome, "--draft ", job->draft,
                         bough_drafter_create(generation->tree, &options, &generation->drafter));
}

bough_status generation_start(struct generation *generation, const bough_tree_options *options,
                              struct outcome *outcome)
{
    TRY_NOTED(bough_tree_create(generation->assets->model, options, &generation->tree));
    if (generation->job->draft) TRY_NOTED(make_drafter(generation, options, outcome));
    TRY_NOTED(stems_start(generation, outcome));

    bough_tree_info info;
    TRY_NOTED(bough_tree_get_info(generation->tree, &info, sizeof info));
    outcome->kernels = info.kernels;
    outcome->n_threads = info.n_threads;
    generation->max_running = (size_t)info.n_sequences;
    return BOUGH_OK;
}

void generation_release(struct generation *generation)
{
    bough_drafter_free(generation->drafter);
    bough_tree_free(generation->tree);
    free(generation->stems);
}
