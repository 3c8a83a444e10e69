#include "lanes.h"

#include "pick.h"
#include "program.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* By default a pass has room for this many branches, or for those of two prompts. */
enum { LEAST_DEFAULT_SEQUENCES = 32 };

/* The least room for the prompts beside the first. */
enum { LEAST_SPARE_CELLS = 1024 };

#define NEWEST_SHARE 0.25 /* of a running mean */

/* ---- The tree ---------------------------------------------------------------------------- */

/* Prompts are not read ahead, so the first sizes the tree, with room for one of twice its length.
 * A longer one yet gets a new tree, which is never a smaller one. */
static bough_status make_tree(struct lanes *lanes, const struct generation *first)
{
    const struct job *job = first->job;
    size_t width = (size_t)job->n_branches, n_prompt = first->assets->prompt.n_cells;
    size_t n_running = 2 * width > LEAST_DEFAULT_SEQUENCES ? 2 * width : LEAST_DEFAULT_SEQUENCES;
    if (job->tree.n_sequences) n_running = (size_t)job->tree.n_sequences;
    bough_tree_options options = generation_fit_tree(first, job->draft ? width : n_running);
    size_t n_spare = n_prompt > LEAST_SPARE_CELLS ? n_prompt : LEAST_SPARE_CELLS;
    size_t n_cells = least((size_t)options.n_cells + n_spare, BOUGH_MAX_CELLS);
    if (!job->tree.n_cells)
        options.n_cells = (int32_t)(n_cells > lanes->n_cells ? n_cells : lanes->n_cells);

    prefixes_release(&lanes->prefixes);
    generation_release(&lanes->shared);
    lanes->shared = generation_of(job, first->assets);
    struct outcome *outcome = &lanes->setup;
    TRY_NOTED(generation_start(&lanes->shared, &options, outcome));
    TRY_NOTED(bough_tree_flush(lanes->shared.tree, lanes->shared.stems, 1));
    bough_tree_info info;
    TRY_NOTED(bough_tree_get_info(lanes->shared.tree, &info, sizeof info));
    lanes->n_cells = (size_t)info.n_cells;
    lanes->prefixes =
        (struct prefixes){lanes->shared.tree, *lanes->shared.stems, .max_cells = lanes->n_cells};
    return BOUGH_OK;
}

/* Either the line does not fit, or lines like it would leave most of each pass empty. */
static bool needs_tree(const struct lanes *lanes, const struct generation *next)
{
    if (!lanes->shared.tree) return true;
    size_t n_all = lanes->shared.max_running, n_own = least((size_t)next->job->n_branches, n_all);
    return !next->job->tree.n_cells && (generation_count_cells(next, n_own) > lanes->n_cells ||
                                        generation_count_cells(next, n_all) > 2 * lanes->n_cells);
}

/* The most branches that the lane is likely to have in a pass from now on. Samples that agree are
 * one branch, so a search may never get near its width. A wrong guess costs some parking. */
static size_t count_branches(const struct lanes *lanes, const struct lane *lane)
{
    size_t width = (size_t)lanes->shared.job->n_branches;
    size_t n_left = width - least(width, lane->outcome.n_done);
    if (lanes->usual_peak > 0) n_left = least(n_left, (size_t)ceil(lanes->usual_peak));
    return n_left > lane->outcome.n_running ? n_left : lane->outcome.n_running;
}

/* Whether all would fit at full length, so that none is parked and brought back at every step.
 * A drafter takes a pass for each prompt, so with one there is nothing to gain. */
static bool has_room(const struct lanes *lanes, const struct lane *next)
{
    size_t n_branches = count_branches(lanes, next), n_cells = n_branches * next->n_cells_each;
    for (size_t i = 0; i < lanes->n_running; i++) {
        size_t n_own = count_branches(lanes, lanes->running[i]);
        n_branches += n_own;
        n_cells += n_own * lanes->running[i]->n_cells_each;
    }
    if (lanes->shared.drafter || n_branches > lanes->shared.max_running) return false;
    n_cells += lanes->shared.assets->saved.info.max_branch_tokens;
    return n_cells + spellings_count_cells(lanes->spellings, lanes->n_running + 1) <=
           lanes->n_cells;
}

/* ---- Lanes ------------------------------------------------------------------------------- */

static void end_lane(struct lane *lane, bough_status status)
{
    struct generation *generation = &lane->generation;
    struct outcome *outcome = &lane->outcome;
    if (status != BOUGH_OK) generation->tree_path = NULL;
    bough_status closed = generation->stepper->close(generation, outcome);
    bough_branch_prune_subtree(generation->tree, lane->stem);
    if (outcome->replies)
        outcome->answered = pick(generation->job->pick, generation->assets->answer, outcome);
    lane->status = status == BOUGH_OK ? closed : status;
    lane->has_ended = true;
}

static uint64_t choose_seed(const struct lanes *lanes, const struct lane *lane)
{
    uint64_t seed = lane->seed.given ? lane->seed.value : lanes->setup.seed;
    const struct job *job = lanes->shared.job;
    /* With no seed at all each line gets a fresh one, as a run of its own would. */
    if (lane->seed.given || job->seed.given || job->load) return seed;
    return bough_seed_derive(seed, lane->line_number);
}

static bough_status start_lane(struct lanes *lanes, struct lane *lane)
{
    struct generation *generation = &lane->generation;
    const struct assets *assets = lanes->shared.assets;
    *generation = lanes->shared;
    generation->stems = &lane->stem;
    generation->max_tokens = lane->max_tokens;
    generation->tree_path = lane->tree_path;
    generation->verifier.line = lane->line;
    generation->verifier.line_number = lane->line_number;

    struct outcome *outcome = &lane->outcome;
    *outcome = (struct outcome){.n_prompt_tokens = assets->prompt.n_cells,
                                .has_grammar = assets->has_grammar,
                                .seed = choose_seed(lanes, lane),
                                .loaded_ms = elapsed_ms()};
    TRY_NOTED(generation->stepper->reserve(generation, outcome));
    bough_status status =
        prefixes_read(&lanes->prefixes, &assets->prompt, &lane->stem, &lane->n_cached_tokens);
    TRY_NOTED(status == BOUGH_ENOMEM ? outcome_no_memory(outcome) : status);
    TRY_NOTED(stem_reseed(generation, lane->stem, outcome->seed));
    outcome->prefilled_ms = elapsed_ms();
    outcome->prompt_read = true;
    return generation->stepper->open(generation, outcome);
}

bough_status lanes_admit(struct lanes *lanes, struct lane *lane, bool *admitted)
{
    struct generation next = lanes->shared;
    next.max_tokens = lane->max_tokens;
    lane->n_cells_each = generation_room(&next, next.assets->prompt.n_positions);
    struct outcome *outcome = &lanes->setup;
    *admitted = false;
    if (needs_tree(lanes, &next)) {
        if (lanes->n_running) return BOUGH_OK;
        TRY_NOTED(make_tree(lanes, &next));
    }
    struct spelling *spelling = &lanes->spellings[lanes->n_running];
    *spelling = spelling_of(&next.assets->prompt);
    if (!spelling->tokens) return outcome_no_memory(outcome);

    *admitted = lanes->n_running == 0 || has_room(lanes, lane);
    bough_status status = *admitted ? start_lane(lanes, lane) : BOUGH_OK;
    if (*admitted && (status != BOUGH_OK || lane->outcome.ended)) end_lane(lane, status);
    if (*admitted && !lane->has_ended)
        lanes->running[lanes->n_running++] = lane;
    else
        free(spelling->tokens);
    return BOUGH_OK;
}

static void drop_ended(struct lanes *lanes)
{
    size_t n_left = 0;
    for (size_t i = 0; i < lanes->n_running; i++) {
        struct lane *lane = lanes->running[i];
        if (lane->has_ended) {
            double share = lanes->usual_peak > 0 ? NEWEST_SHARE : 1;
            lanes->usual_peak += share * ((double)lane->peak - lanes->usual_peak);
            free(lanes->spellings[i].tokens);
        } else {
            lanes->spellings[n_left] = lanes->spellings[i];
            lanes->running[n_left++] = lane;
        }
    }
    lanes->n_running = n_left;
}

/* A lane whose branches are left out, or the whole of a pass that fails, is decoded by the lanes'
 * own steps. They know what to do with a full cache, and whose fault a failure is. */
static void decode_together(struct lanes *lanes)
{
    bough_branch all[BOUGH_MAX_SEQUENCES];
    size_t n_all = 0;
    for (size_t i = 0; i < lanes->n_running; i++) {
        struct lane *lane = lanes->running[i];
        if (lane->outcome.n_running > lane->peak) lane->peak = lane->outcome.n_running;
        const bough_branch *branches;
        size_t n;
        bough_status status =
            lane->generation.stepper->prepare(&lane->generation, &lane->outcome, &branches, &n);
        if (status != BOUGH_OK) end_lane(lane, status);
        if (status != BOUGH_OK || n == 0 || n_all + n > LENGTH_OF(all)) continue;
        memcpy(all + n_all, branches, n * sizeof *branches);
        n_all += n;
    }
    if (lanes->n_running > 1) bough_tree_flush(lanes->shared.tree, all, n_all);
}

void lanes_step(struct lanes *lanes)
{
    decode_together(lanes);
    lanes->n_steps++;
    for (size_t i = 0; i < lanes->n_running && !interrupted(NULL); i++) {
        struct lane *lane = lanes->running[i];
        if (lane->has_ended) continue;
        bough_status status = lane->generation.stepper->step(&lane->generation, &lane->outcome);
        if (status != BOUGH_OK || lane->outcome.ended) end_lane(lane, status);
        if (lane->outcome.verified.error[0]) break;
    }
    drop_ended(lanes);
}

void lanes_release(struct lanes *lanes)
{
    for (size_t i = 0; i < lanes->n_running; i++) end_lane(lanes->running[i], BOUGH_EABORTED);
    drop_ended(lanes);
    prefixes_release(&lanes->prefixes);
    generation_release(&lanes->shared);
}
