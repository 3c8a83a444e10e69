#include "assets.h"

#include "bias.h"
#include "files.h"
#include "program.h"

#include <stdlib.h>
#include <string.h>

static int open_draft(const struct job *job, bough_model **model)
{
    if (!job->draft || strcmp(job->draft, "lookup") == 0) return EXIT_OK;
    struct model_choice choice = job->model;
    choice.name = job->draft;
    return model_open(&choice, model);
}

/* What needs no model. The prompt is last, since it may have to be typed. */
static int read_files(struct job *job, struct assets *assets)
{
    if (job->answer && bough_answer_pattern_compile(job->answer, &assets->answer) != BOUGH_OK)
        return fail("--answer '%s': %s", job->answer, bough_last_error());
    int code = files_check(job);
    if (code == EXIT_OK && job->load) code = saved_open(job, &assets->saved);
    if (code == EXIT_OK) code = stops_prepare(job, &assets->saved, &assets->stops);
    if (code != EXIT_OK) return code;

    assets->has_grammar =
        constraint_given(&job->constraint) || (assets->saved.has_grammar && !job_has_prompt(job));
    if ((job->sample_first || job->jump_forward) && !assets->has_grammar)
        return fail("--%s needs --schema, --gbnf or --regex",
                    job->sample_first ? "sample-first" : "jump-forward");
    code = pictures_read(&job->pictures, &assets->pictures);
    if (code != EXIT_OK || !job_has_prompt(job) || job->input) return code;
    return prompt_read(job, &assets->prompt);
}

static int require_generator(const struct job *job, const bough_model *model)
{
    bough_model_info info;
    TRY_EXIT(bough_model_get_info(model, &info, sizeof info));
    if (info.generates) return EXIT_OK;
    return fail("%s generates no text; see 'bough %s --help'", job->model.name,
                info.pooling == BOUGH_POOL_RANK ? "rerank" : "embed");
}

int assets_lay_out(const struct job *job, struct assets *assets)
{
    return prompt_lay_out(job, assets->model, &assets->pictures, &assets->saved, &assets->prompt);
}

/* Encoding is slow, so the text is first tried without its pictures. */
static int lay_out_prompt(struct job *job, struct assets *assets)
{
    if (!job_has_prompt(job)) return EXIT_OK;
    int code = job->input ? EXIT_OK : assets_lay_out(job, assets);
    if (code != EXIT_OK || assets->pictures.n_items == 0) return code;
    code =
        pictures_encode(&job->pictures, &job->model, assets->model, &job->tree, &assets->pictures);
    return code != EXIT_OK || job->input ? code : assets_lay_out(job, assets);
}

/* What is quick to check comes before each model, which may have to be downloaded. */
int assets_load(struct job *job, struct assets *assets)
{
    int code = read_files(job, assets);
    if (code == EXIT_OK) code = model_open(&job->model, &assets->model);
    if (code == EXIT_OK) code = require_generator(job, assets->model);
    if (code == EXIT_OK) code = bias_read(&job->biases, assets->model, &assets->biases);
    if (code == EXIT_OK) code = map_apply(&job->map, assets->model, &job->tree);
    if (code == EXIT_OK)
        code = constraint_compile(&job->constraint, assets->model, &assets->grammar);
    if (code == EXIT_OK) code = lay_out_prompt(job, assets);
    if (code == EXIT_OK) code = open_draft(job, &assets->draft_model);
    if (code != EXIT_OK) return code;

    if (job->tree.max_bias_entries < (int32_t)job->biases.n_items)
        job->tree.max_bias_entries = (int32_t)job->biases.n_items;
    if (!job->sampling.ignore_end && !map_has_end(&job->map, assets->model))
        notice("warning: %s keeps no end token, so the model cannot end a text", job->map.path);
    return EXIT_OK;
}

void assets_release(struct assets *assets)
{
    prompt_release(&assets->prompt);
    pictures_release(&assets->pictures);
    bough_snapshot_free(assets->saved.snapshot);
    stops_release(&assets->stops);
    bough_answer_pattern_free(assets->answer);
    free(assets->biases);
    bough_grammar_free(assets->grammar);
    bough_model_free(assets->draft_model);
    bough_model_free(assets->model);
}
