/* `bough bench`: times one prefill and then steps of generation. bench/peer.c does the same work on
 * stock llama.cpp, so the two have to agree on the prompt and on what is timed. */
#include "commands.h"
#include "costs.h"
#include "figures.h"
#include "map.h"
#include "model.h"
#include "program.h"
#include "result.h"
#include "workload.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WARM_UP_STEPS = 2, MAX_LIMB = 64, IDLE_FORKS = 1000, MAX_FIGURES = 6 };

struct bench {
    int32_t n_prefix, n_branches, n_steps;
    bool uneven, profile, json;

    bough_tree *tree;
    bough_branch branches[BOUGH_MAX_SEQUENCES];
    double *times; /* [2][n_steps * n_branches] */
    struct figure {
        const char *key, *meaning;
        double value;
    } figures[MAX_FIGURES];
    size_t n_figures;
    struct costs costs;
};

#define BENCH(field) .offset = offsetof(struct bench, field)

static const struct flag bench_flags[] = {
    {0, "prefix", "N", "tokens in the shared prompt (256)", FLAG_INT, BENCH(n_prefix), 1, 1 << 20},
    {'n', "branches", "N", "branches (16)", FLAG_INT, BENCH(n_branches), 1, BOUGH_MAX_SEQUENCES},
    {0, "steps", "N", "steps to time (32)", FLAG_INT, BENCH(n_steps), 1, 10000},
    {0, "uneven", NULL, "fork along the prefix, into branches of many lengths", FLAG_SWITCH,
     BENCH(uneven)},
    {0, "profile", NULL, "set each part of a step beside the machine's limit", FLAG_SWITCH,
     BENCH(profile)},
    {0, "json", NULL, "print the figures as a JSON object", FLAG_SWITCH, BENCH(json)},
    {0},
};

static void note(struct bench *bench, const char *key, double value, const char *meaning)
{
    bench->figures[bench->n_figures++] = (struct figure){key, meaning, value};
}

static int weigh_forks(struct bench *bench)
{
    bough_branch forks[IDLE_FORKS];
    double before = workload_heap_bytes();
    for (size_t i = 0; i < IDLE_FORKS; i++)
        TRY_EXIT(bough_branch_fork(bench->tree, bench->branches[0], 0, &forks[i]));
    if (before > 0)
        note(bench, "fork_bytes", (workload_heap_bytes() - before) / IDLE_FORKS,
             "bytes of heap for a fork");
    for (size_t i = 0; i < IDLE_FORKS; i++) TRY_EXIT(bough_branch_prune(bench->tree, forks[i]));
    return EXIT_OK;
}

static int generate_step(struct bench *bench)
{
    bough_token tokens[BOUGH_MAX_SEQUENCES];
    return exit_code(
        bough_tree_generate(bench->tree, bench->branches, (size_t)bench->n_branches, tokens));
}

/* Branch b leaves the prefix b / n of the way back from its end, and reads 1 to MAX_LIMB tokens of
 * its own. */
static int make_uneven(struct bench *bench)
{
    bough_tree_info info;
    TRY_EXIT(bough_tree_get_info(bench->tree, &info, sizeof info));
    bough_token limb[MAX_LIMB];
    size_t n_prefix = (size_t)bench->n_prefix;
    for (size_t b = 0, n = (size_t)bench->n_branches; b < n; b++) {
        size_t length = 1 + b * 37 % MAX_LIMB;
        for (size_t i = 0; i < length; i++) limb[i] = workload_token(b + i, info.n_vocab);
        TRY_EXIT(bough_branch_rewind(bench->tree, bench->branches[b], n_prefix - n_prefix * b / n));
        TRY_EXIT(bough_branch_prefill(bench->tree, bench->branches[b], limb, length, 0));
    }
    return EXIT_OK;
}

/* The first step only samples, and the second gives each branch its sequence. */
static int fork_and_warm_up(struct bench *bench)
{
    TRY_EXIT(bough_branch_fork_many(bench->tree, bench->branches[0], 0,
                                    (size_t)bench->n_branches - 1, bench->branches + 1));
    int code = bench->uneven ? make_uneven(bench) : EXIT_OK;
    for (int i = 0; i < WARM_UP_STEPS && code == EXIT_OK; i++) code = generate_step(bench);
    return code;
}

static int time_steps(struct bench *bench)
{
    TRY_EXIT(bough_tree_set_profiling(bench->tree, bench->profile));
    for (int32_t s = 0; s < bench->n_steps; s++) {
        double start = elapsed_ms();
        int code = generate_step(bench);
        if (code != EXIT_OK) return code;
        bench->times[s] = elapsed_ms() - start;
    }
    struct summary steps = summarize(bench->times, (size_t)bench->n_steps);
    if (bench->profile) {
        int code = costs_read(bench->tree, (size_t)bench->n_steps, steps.mean * bench->n_steps,
                              &bench->costs);
        if (code != EXIT_OK) return code;
    }
    double step_ms = steps.p50;
    note(bench, "step_ms", step_ms, "ms a step, with sampling (median)");
    note(bench, "tokens_per_s", 1e3 * bench->n_branches / step_ms, "tokens a second");
    return weigh_forks(bench);
}

/* Each row of logits is sampled once, fresh from the model, as in real use. */
static int time_samples(struct bench *bench)
{
    size_t n = 0, n_branches = (size_t)bench->n_branches;
    double *sample_us = bench->times, *both_us = sample_us + bench->n_steps * n_branches;
    for (int32_t s = 0; s < bench->n_steps; s++) {
        TRY_EXIT(bough_tree_flush(bench->tree, bench->branches, n_branches));
        for (size_t b = 0; b < n_branches; b++, n++) {
            bough_token token;
            double start = elapsed_ms();
            TRY_EXIT(bough_branch_sample(bench->tree, bench->branches[b], &token));
            sample_us[n] = (elapsed_ms() - start) * 1e3;
            TRY_EXIT(bough_branch_accept(bench->tree, bench->branches[b], token));
            both_us[n] = (elapsed_ms() - start) * 1e3;
        }
    }
    note(bench, "sample_us", summarize(sample_us, n).p50, "us a sample (median)");
    note(bench, "sample_accept_us", summarize(both_us, n).p50,
         "us a sample and its accept (median)");
    return EXIT_OK;
}

static int measure(struct bench *bench, bool samples)
{
    double prefill_ms;
    int code =
        workload_read_prefix(bench->tree, (size_t)bench->n_prefix, bench->branches, &prefill_ms);
    if (code == EXIT_OK) code = fork_and_warm_up(bench);
    if (code != EXIT_OK) return code;
    if (samples) return time_samples(bench);

    note(bench, "prefill_ms", prefill_ms, "ms to read the prefix");
    note(bench, "prefill_tokens_per_s", 1e3 * bench->n_prefix / prefill_ms,
         "of its tokens a second");
    return time_steps(bench);
}

static int report(const struct bench *bench)
{
    bough_tree_info info;
    TRY_EXIT(bough_tree_get_info(bench->tree, &info, sizeof info));
    if (!bench->json) {
        printf("prefix %d, branches %d, threads %d, kernels %s\n", bench->n_prefix,
               bench->n_branches, info.n_threads, info.kernels);
        for (size_t i = 0; i < bench->n_figures; i++)
            printf("%10.2f %s\n", bench->figures[i].value, bench->figures[i].meaning);
        if (bench->profile) costs_print(&bench->costs);
        return EXIT_OK;
    }
    json_t *object =
        json_pack("{sisisisiss}", "prefix", bench->n_prefix, "branches", bench->n_branches, "steps",
                  bench->n_steps, "threads", info.n_threads, "kernels", info.kernels);
    for (size_t i = 0; i < bench->n_figures; i++)
        object = result_add(object, bench->figures[i].key, json_real(bench->figures[i].value));
    if (bench->profile) object = result_add(object, "profile", costs_json(&bench->costs));
    return figures_print(object);
}

int command_bench(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "grammar") == 0)
        return command_bench_grammar(argc - 1, argv + 1);
    if (argc > 1 && strcmp(argv[1], "constrained") == 0)
        return command_bench_constrained(argc - 1, argv + 1);
    if (argc > 1 && strcmp(argv[1], "tree") == 0) return command_bench_tree(argc - 1, argv + 1);

    struct bench bench = {.n_prefix = 256, .n_branches = 16, .n_steps = 32};
    struct model_choice choice = model_choice_default();
    struct map map = {0};
    bough_tree_options options;
    bough_tree_options_init(&options, sizeof options);
    const struct flag_group groups[] = {
        {"Work", bench_flags, &bench}, {"Model", model_flags, &choice}, {NULL, map_flags, &map},
        {NULL, gpu_flags, &choice},    {NULL, tree_flags, &options},
    };
    const struct usage usage = {
        "bench",
        "step|sample -m MODEL",
        "Reads a prompt, forks it and generates with the default sampler settings. 'step'\n"
        "times the prompt and the steps; 'sample' times the sampler alone.\n\n"
        "'bench grammar' times masks on a file of schemas, 'bench constrained' steps\n"
        "under a grammar or biases, and 'bench tree' waves, parked nodes and snapshots.\n"
        "Each has a --help of its own.",
        groups,
        LENGTH_OF(groups),
        .max_operands = 1,
    };
    const char *kind = argv[flags_parse(&usage, argc, argv)];
    if (!kind) return fail("bench needs 'step', 'sample', 'grammar', 'constrained' or 'tree'");
    bool samples = strcmp(kind, "sample") == 0;
    if (!samples && strcmp(kind, "step") != 0)
        return fail("bench takes 'step' or 'sample' here, not '%s'; the other kinds come "
                    "before any flag",
                    kind);

    if (samples && bench.profile) return fail("--profile is for 'bench step'");

    if (!options.n_sequences) options.n_sequences = bench.n_branches;
    if (!options.n_cells)
        options.n_cells = bench.n_prefix + bench.n_branches * (bench.n_steps + WARM_UP_STEPS +
                                                               (bench.uneven ? MAX_LIMB : 0));
    bench.times = calloc((size_t)2 * bench.n_steps * bench.n_branches, sizeof *bench.times);
    if (!bench.times) return fail("out of memory");

    bough_model *model = NULL;
    int code = map_read(&map);
    if (code == EXIT_OK) code = model_open(&choice, &model);
    if (code == EXIT_OK) code = map_apply(&map, model, &options);
    if (code == EXIT_OK) code = exit_code(bough_tree_create(model, &options, &bench.tree));
    if (code == EXIT_OK) code = measure(&bench, samples);
    if (code == EXIT_OK) code = report(&bench);
    bough_tree_free(bench.tree);
    bough_model_free(model);
    bough_free(map.tokens);
    free(bench.times);
    return code;
}
