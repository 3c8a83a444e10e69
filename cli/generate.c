#include "generate.h"

#include "generation.h"
#include "pick.h"
#include "program.h"

#include <stdio.h>

static bough_status take_steps(struct generation *generation, watch_fn watch, void *user,
                               struct outcome *outcome)
{
    while (!outcome->ended) {
        if (interrupted(NULL)) return BOUGH_EABORTED;
        TRY_NOTED(generation->stepper->prepare(generation, outcome, &(const bough_branch *){0},
                                               &(size_t){0}));
        TRY_NOTED(generation->stepper->step(generation, outcome));
        if (!watch(outcome, user)) break;
    }
    return BOUGH_OK;
}

static void save(const struct generation *generation, struct outcome *outcome)
{
    bough_save_options options;
    bough_save_options_init(&options, sizeof options);
    options.note = generation->assets->stops.note;
    options.n_note_bytes = generation->assets->stops.n_note_bytes;
    bough_status status = BOUGH_OK;
    if (generation->job->search.active && outcome->n_replies)
        status = stem_add_reply(generation, &outcome->replies[outcome->picked]);
    if (status == BOUGH_OK)
        status = bough_tree_save(generation->tree, generation->job->save, &options);
    outcome->saved = status == BOUGH_OK;
    if (!outcome->saved)
        snprintf(outcome->save_error, sizeof outcome->save_error, "%s", bough_last_error());
    outcome->saved_ms = elapsed_ms();
}

bough_status generate(const struct job *job, const struct assets *assets, watch_fn watch,
                      void *user, struct outcome *outcome)
{
    struct generation generation = generation_of(job, assets);
    *outcome = (struct outcome){.n_prompt_tokens = assets->prompt.n_cells,
                                .has_grammar = assets->has_grammar};
    const bough_tree_options options = generation_fit_tree(&generation, (size_t)job->n_branches);
    bough_status status = generation_start(&generation, &options, outcome);
    if (status == BOUGH_OK) status = generation.stepper->reserve(&generation, outcome);
    outcome->loaded_ms = elapsed_ms() - assets->pictures.encode_ms;
    if (status == BOUGH_OK) {
        interrupt_defer(true);
        watch(outcome, user);
        status = stems_read_prompt(&generation, outcome);
    }
    outcome->prefilled_ms = elapsed_ms();
    if (status == BOUGH_OK) status = generation.stepper->open(&generation, outcome);
    outcome->prompt_read = status == BOUGH_OK;
    if (status == BOUGH_OK) status = take_steps(&generation, watch, user, outcome);

    bough_status closed = generation.stepper->close(&generation, outcome);
    outcome->generated_ms = elapsed_ms();
    if (outcome->replies) outcome->answered = pick(job->pick, assets->answer, outcome);
    if (job->save && outcome->prompt_read) save(&generation, outcome);
    generation_release(&generation);
    return status == BOUGH_OK ? closed : status;
}
