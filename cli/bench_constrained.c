/* `bough bench constrained`: what a grammar or biases add to a step. Two groups of branches answer
 * one prompt in one tree, free and held, and take turns, so that both see the same cache and the
 * same drift in the machine's speed. The grammar is new, so every mask that the branches need for
 * the first time is made inside a timed step. */
#include "assets.h"
#include "commands.h"
#include "figures.h"
#include "program.h"

#include <stdio.h>
#include <stdlib.h>

enum side { FREE, HELD, N_SIDES };
enum { MAX_ON_A_SIDE = BOUGH_MAX_SEQUENCES / N_SIDES, MAX_BIASES = 1024 };

struct bench {
    struct job job;
    int32_t n_steps, n_biases;

    struct assets assets;
    bough_tree *tree;
    bough_branch branches[N_SIDES][MAX_ON_A_SIDE];
    struct series step_ms[N_SIDES], ratios;
};

#define BENCH(field) .offset = offsetof(struct bench, field)

static const struct flag bench_flags[] = {
    {'n', "branches", "N", "branches, free and held each (16)", FLAG_INT, BENCH(job.n_branches), 1,
     MAX_ON_A_SIDE},
    {0, "steps", "N", "steps to time, unless a held branch ends first (64)", FLAG_INT,
     BENCH(n_steps), 1, 10000},
    {0, "biases", "N", "give each held branch N biases of its own", FLAG_INT, BENCH(n_biases), 1,
     MAX_BIASES},
    {0, "json", NULL, "print the figures and the texts as a JSON object", FLAG_SWITCH,
     BENCH(job.json)},
    {0},
};

/* Scattered tokens, which differ from branch to branch, with values from -2 to 2. */
static int set_biases(struct bench *bench)
{
    bough_tree_info info;
    TRY_EXIT(bough_tree_get_info(bench->tree, &info, sizeof info));
    for (int32_t b = 0; b < bench->job.n_branches; b++) {
        bough_bias_entry entries[MAX_BIASES];
        uint64_t first = bough_seed_derive(0, (uint64_t)b) % (uint64_t)info.n_vocab;
        for (int32_t i = 0; i < bench->n_biases; i++)
            entries[i] = (bough_bias_entry){
                (bough_token)((first + (uint64_t)i * 7919) % (uint64_t)info.n_vocab),
                (float)(i % 4) * 4 / 3 - 2};
        TRY_EXIT(bough_branch_set_bias(bench->tree, bench->branches[HELD][b], entries,
                                       (size_t)bench->n_biases));
    }
    return EXIT_OK;
}

/* The groups have to keep step, so only a grammar may end a branch. */
static int start_side(struct bench *bench, enum side side)
{
    bough_sampling sampling = bench->job.sampling;
    sampling.ignore_end = side == FREE || !bench->assets.grammar;
    sampling.has_seed = true;
    bough_root_options options;
    bough_root_options_init(&options, sizeof options);
    options.sampling = &sampling;

    bough_branch *branches = bench->branches[side];
    if (side == FREE) {
        TRY_EXIT(bough_branch_create(bench->tree, &options, branches));
        TRY_EXIT(prompt_place(&bench->assets.prompt, bench->tree, *branches));
    } else {
        TRY_EXIT(bough_branch_fork(bench->tree, bench->branches[FREE][0], 0, branches));
        TRY_EXIT(bough_branch_set_sampling(bench->tree, *branches, &sampling));
        TRY_EXIT(bough_branch_set_grammar(bench->tree, *branches, bench->assets.grammar));
    }
    return exit_code(bough_branch_fork_many(bench->tree, *branches, 0,
                                            (size_t)bench->job.n_branches - 1, branches + 1));
}

static int time_step(struct bench *bench, enum side side, bool *ended)
{
    bough_token tokens[MAX_ON_A_SIDE];
    size_t n_branches = (size_t)bench->job.n_branches;
    double start_ms = elapsed_ms();
    TRY_EXIT(bough_tree_generate(bench->tree, bench->branches[side], n_branches, tokens));
    double took_ms = elapsed_ms() - start_ms;
    for (size_t i = 0; i < n_branches; i++)
        *ended |= bough_token_is_end(bench->assets.model, tokens[i]);
    return series_add(&bench->step_ms[side], took_ms);
}

static int measure(struct bench *bench)
{
    bough_tree_options *options = &bench->job.tree;
    int32_t n_branches = N_SIDES * bench->job.n_branches;
    if (!options->n_sequences) options->n_sequences = n_branches;
    if (!options->n_cells)
        options->n_cells = (int32_t)bench->assets.prompt.n_cells + n_branches * bench->n_steps;
    int code = exit_code(bough_tree_create(bench->assets.model, options, &bench->tree));
    if (code == EXIT_OK) code = start_side(bench, FREE);
    if (code == EXIT_OK) code = start_side(bench, HELD);
    if (code == EXIT_OK && bench->n_biases) code = set_biases(bench);

    bool ended = false;
    for (int32_t s = 0; code == EXIT_OK && !ended && s < bench->n_steps; s++) {
        code = time_step(bench, s % 2 ? HELD : FREE, &ended);
        if (code == EXIT_OK) code = time_step(bench, s % 2 ? FREE : HELD, &ended);
        if (code != EXIT_OK) break;
        code = series_add(&bench->ratios,
                          bench->step_ms[HELD].values[s] / bench->step_ms[FREE].values[s]);
    }
    return code;
}

static json_t *texts_json(const struct bench *bench)
{
    json_t *texts = json_array();
    for (int32_t i = 0; i < bench->job.n_branches; i++) {
        const char *text;
        size_t n_bytes;
        bough_text_cursor cursor = {bench->assets.prompt.n_cells, 0};
        if (bough_branch_get_text(bench->tree, bench->branches[HELD][i], &cursor, 0, &text,
                                  &n_bytes) != BOUGH_OK ||
            json_array_append_new(texts, json_stringn(text, n_bytes)) != 0) {
            json_decref(texts);
            return NULL;
        }
    }
    return texts;
}

static int report(struct bench *bench)
{
    bough_tree_info info;
    TRY_EXIT(bough_tree_get_info(bench->tree, &info, sizeof info));
    size_t n_steps = bench->ratios.n_values;
    double free_ms = summarize(bench->step_ms[FREE].values, n_steps).mean;
    double held_ms = summarize(bench->step_ms[HELD].values, n_steps).mean;
    double median_ratio = summarize(bench->ratios.values, n_steps).p50;
    if (bench->job.json)
        return figures_print(
            json_pack("{s:I, s:i, s:I, s:f, s:f, s:f, s:f, s:I, s:o}", "prefix",
                      (json_int_t)bench->assets.prompt.n_cells, "branches", bench->job.n_branches,
                      "steps", (json_int_t)n_steps, "free_ms", free_ms, "held_ms", held_ms, "ratio",
                      held_ms / free_ms, "median_ratio", median_ratio, "bias_rebuilds",
                      (json_int_t)info.n_bias_rebuilds, "texts", texts_json(bench)));
    printf("prefix %zu, branches %d, steps %zu\n", bench->assets.prompt.n_cells,
           bench->job.n_branches, n_steps);
    printf("%10.2f ms a free step (mean)\n%10.2f ms a held step (mean)\n", free_ms, held_ms);
    printf("%10.3f times the free step\n%10.3f times, in the median pair of steps\n",
           held_ms / free_ms, median_ratio);
    return EXIT_OK;
}

static int run_bench(struct bench *bench)
{
    if (!constraint_given(&bench->job.constraint) && !bench->n_biases)
        return fail("give --schema FILE, --gbnf FILE or --regex TEXT, or --biases N");
    int code = job_settle(&bench->job);
    if (code == EXIT_OK) code = assets_load(&bench->job, &bench->assets);
    if (code == EXIT_OK) code = measure(bench);
    return code == EXIT_OK ? report(bench) : code;
}

int command_bench_constrained(int argc, char **argv)
{
    struct bench bench = {job_default(), .n_steps = 64};
    struct job *job = &bench.job;
    job->n_branches = 16;
    const struct flag_group groups[] = {
        {"Work", bench_flags, &bench},
        {"Model and prompt", model_flags, &job->model},
        {NULL, prompt_flags, job},
        {NULL, chat_flags, &job->chat},
        {"Grammar", constraint_flags, &job->constraint},
        {"Engine", tree_flags, &job->tree},
        {NULL, gpu_flags, &job->model},
    };
    const struct usage usage = {
        "bench constrained",
        "-m MODEL [PROMPT]",
        "Generates from the prompt with free branches and with branches that are held to\n"
        "a grammar or to biases, in turns, and compares the time of their steps.",
        groups,
        LENGTH_OF(groups),
        .max_operands = 1,
    };
    job->prompt = argv[flags_parse(&usage, argc, argv)];
    int code = run_bench(&bench);

    for (int side = 0; side < N_SIDES; side++) free(bench.step_ms[side].values);
    free(bench.ratios.values);
    bough_tree_free(bench.tree);
    assets_release(&bench.assets);
    job_release(job);
    return code;
}
