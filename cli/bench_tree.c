/* `bough bench tree`: trees that outgrow the engine, and snapshots. Each figure is a pair that is
 * measured in turns, so that both sides see the same drift in the machine's speed. */
#include "commands.h"
#include "figures.h"
#include "model.h"
#include "program.h"
#include "result.h"
#include "workload.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum side { SMALL, LARGE, N_SIDES };
enum { FEW_BRANCHES = 64, FEW_NODES = 100, FAN_OUT = 8, N_FORK_BURSTS = 200, MAX_COUNT = 1 << 22 };
enum { MAX_PAIRS = 2, MAX_FACTS = 4 };

struct bench {
    int32_t n_prefix, n_large, n_steps, n_rounds; /* the first two are 0 unless given */
    bool json;
    struct model_choice choice;
    bough_tree_options options;

    bough_model *model;
    struct {
        bough_tree *tree;
        bough_branch *branches;
        size_t n_branches;
    } sides[N_SIDES];
    char path[PATH_MAX]; /* of a temporary snapshot, or empty */

    struct pair {
        const char *key, *meaning;
        struct series values[N_SIDES], ratios; /* one of each for a round */
    } pairs[MAX_PAIRS];
    struct fact {
        const char *key, *meaning;
        double value;
    } facts[MAX_FACTS];
    size_t n_facts;
};

#define BENCH(field) .offset = offsetof(struct bench, field)

static const struct flag bench_flags[] = {
    {'n', "branches", "N", "the large side's (1000, 100000 or 16)", FLAG_INT, BENCH(n_large), 1,
     MAX_COUNT},
    {0, "prefix", "N", "tokens in the shared prompt (256; snapshot: 2048)", FLAG_INT,
     BENCH(n_prefix), 1, 1 << 20},
    {0, "steps", "N", "tokens for each branch, but for nodes (32)", FLAG_INT, BENCH(n_steps), 1,
     10000},
    {0, "rounds", "N", "how often each side is timed (3)", FLAG_INT, BENCH(n_rounds), 1, 1000},
    {0, "json", NULL, "print the figures as a JSON object", FLAG_SWITCH, BENCH(json)},
    {0},
};

static int note_pair(struct pair *pair, const char *key, const char *meaning, const double *values)
{
    pair->key = key;
    pair->meaning = meaning;
    for (int side = 0; side < N_SIDES; side++) TRY(series_add(&pair->values[side], values[side]));
    return series_add(&pair->ratios, values[LARGE] / values[SMALL]);
}

static void note_fact(struct bench *bench, const char *key, const char *meaning, double value)
{
    bench->facts[bench->n_facts++] = (struct fact){key, meaning, value};
}

static void release_side(struct bench *bench, int side)
{
    bough_tree_free(bench->sides[side].tree);
    free(bench->sides[side].branches);
    memset(&bench->sides[side], 0, sizeof bench->sides[side]);
}

/* A new, empty tree, and room for the handles of a root and `n_branches` more. */
static int start_side(struct bench *bench, int side, size_t n_branches)
{
    release_side(bench, side);
    bough_tree_options options = bench->options;
    if (!options.n_sequences)
        options.n_sequences = n_branches < FEW_BRANCHES ? (int32_t)n_branches : FEW_BRANCHES;
    if (!options.n_cells)
        options.n_cells = bench->n_prefix + options.n_sequences * (bench->n_steps + 1);
    TRY_EXIT(bough_tree_create(bench->model, &options, &bench->sides[side].tree));
    bench->sides[side].n_branches = n_branches;
    bench->sides[side].branches = calloc(n_branches + 1, sizeof(bough_branch));
    return bench->sides[side].branches ? EXIT_OK : fail("out of memory");
}

static int read_and_fork(struct bench *bench, int side)
{
    bough_tree *tree = bench->sides[side].tree;
    bough_branch *root = bench->sides[side].branches;
    TRY(workload_read_prefix(tree, (size_t)bench->n_prefix, root, &(double){0}));
    return exit_code(
        bough_branch_fork_many(tree, *root, 0, bench->sides[side].n_branches, root + 1));
}

/* One call for the root's first `n` children. */
static int step(struct bench *bench, int side, size_t n, double *sum_ms)
{
    bough_token *tokens = calloc(n, sizeof *tokens);
    if (!tokens) return fail("out of memory");
    double start_ms = elapsed_ms();
    bough_status status =
        bough_tree_generate(bench->sides[side].tree, bench->sides[side].branches + 1, n, tokens);
    *sum_ms += elapsed_ms() - start_ms;
    free(tokens);
    return exit_code(status);
}

/* ---- Waves ------------------------------------------------------------------------------- */

static int time_waves_once(struct bench *bench)
{
    const size_t counts[N_SIDES] = {FEW_BRANCHES, (size_t)bench->n_large};
    double token_ms[N_SIDES] = {0};
    for (int side = 0; side < N_SIDES; side++) {
        TRY(start_side(bench, side, counts[side]));
        TRY(read_and_fork(bench, side));
    }
    for (int32_t turn = 0; turn < N_SIDES * bench->n_steps; turn++) {
        int side = (turn + 1) / 2 % N_SIDES;
        TRY(step(bench, side, counts[side], &token_ms[side]));
    }
    for (int side = 0; side < N_SIDES; side++)
        token_ms[side] /= (double)counts[side] * bench->n_steps;
    return note_pair(&bench->pairs[0], "token_ms", "ms a token", token_ms);
}

static int time_waves(struct bench *bench)
{
    for (int32_t round = 0; round < bench->n_rounds; round++) TRY(time_waves_once(bench));
    bough_tree_info info;
    TRY_EXIT(bough_tree_get_info(bench->sides[LARGE].tree, &info, sizeof info));
    note_fact(bench, "parked_bytes", "bytes parked at the end", (double)info.n_parked_bytes);
    note_fact(bench, "replayed", "tokens decoded again", (double)info.n_replayed);
    return EXIT_OK;
}

/* ---- Nodes ------------------------------------------------------------------------------- */

/* Makes nodes `first` up to `end`, breadth first, each with one decoded token and its logits. */
static int grow_nodes(struct bench *bench, int side, size_t first, size_t end)
{
    bough_tree *tree = bench->sides[side].tree;
    bough_branch *nodes = bench->sides[side].branches;
    bough_tree_info info;
    TRY_EXIT(bough_tree_get_info(tree, &info, sizeof info));
    for (size_t n; first < end; first += n) {
        bough_token tokens[FEW_BRANCHES];
        for (n = 0; n < FEW_BRANCHES && first + n < end; n++) {
            size_t index = first + n, parent = (index - 1) / FAN_OUT;
            if (parent >= first) break; /* it has yet to be decoded */
            TRY_EXIT(bough_branch_fork(tree, nodes[parent], 0, &nodes[index]));
            tokens[n] = workload_token(index, info.n_vocab);
        }
        TRY_EXIT(bough_tree_decode_each(tree, nodes + first, tokens, n));
    }
    return EXIT_OK;
}

static int weigh(const bough_tree *tree, double sign, double *heap, double *resident, double *cells)
{
    bough_tree_info info;
    TRY_EXIT(bough_tree_get_info(tree, &info, sizeof info));
    *heap += sign * (workload_heap_bytes() - (double)info.n_parked_bytes);
    *resident += sign * (workload_peak_bytes() - (double)info.n_parked_bytes);
    *cells += sign * (double)info.n_parked_bytes;
    return EXIT_OK;
}

/* The first tenth fills what has a fixed size, such as the pool of logits, and is not weighed. */
static int grow_and_weigh(struct bench *bench)
{
    size_t n_nodes = bench->sides[LARGE].n_branches, n_first = n_nodes / 10;
    double heap = 0, resident = 0, cells = 0, n_weighed = (double)(n_nodes - n_first);
    TRY(grow_nodes(bench, LARGE, 1, n_first + 1));
    TRY(weigh(bench->sides[LARGE].tree, -1, &heap, &resident, &cells));
    TRY(grow_nodes(bench, LARGE, n_first + 1, n_nodes + 1));
    TRY(weigh(bench->sides[LARGE].tree, 1, &heap, &resident, &cells));
    note_fact(bench, "cell_bytes", "bytes of parked cells a node", cells / n_weighed);
    note_fact(bench, "resident_bytes", "more resident bytes a node", resident / n_weighed);
    if (workload_heap_bytes() > 0)
        note_fact(bench, "heap_bytes", "more bytes of heap a node", heap / n_weighed);
    return EXIT_OK;
}

/* Both sides fork as many nodes, spread over their tree, so both touch as much memory. */
static int time_forks(struct bench *bench, int side, double *fork_ms, double *prune_ms)
{
    bough_tree *tree = bench->sides[side].tree;
    bough_branch parents[FEW_NODES], forks[FEW_NODES];
    for (size_t i = 0; i < FEW_NODES; i++)
        parents[i] = bench->sides[side].branches[1 + i * bench->sides[side].n_branches / FEW_NODES];
    double start_ms = elapsed_ms();
    for (size_t i = 0; i < FEW_NODES; i++)
        TRY_EXIT(bough_branch_fork(tree, parents[i], 0, &forks[i]));
    double forked_ms = elapsed_ms();
    for (size_t i = 0; i < FEW_NODES; i++) TRY_EXIT(bough_branch_prune(tree, forks[i]));
    *prune_ms = elapsed_ms() - forked_ms;
    *fork_ms = forked_ms - start_ms;
    return EXIT_OK;
}

static int time_forks_once(struct bench *bench)
{
    double fork_ms[N_SIDES][N_FORK_BURSTS], prune_ms[N_SIDES][N_FORK_BURSTS];
    for (int i = 0; i < N_FORK_BURSTS; i++)
        for (int side = 0; side < N_SIDES; side++)
            TRY(time_forks(bench, side, &fork_ms[side][i], &prune_ms[side][i]));
    double fork_ns[N_SIDES], prune_ns[N_SIDES];
    for (int side = 0; side < N_SIDES; side++) {
        fork_ns[side] = 1e6 * summarize(fork_ms[side], N_FORK_BURSTS).p50 / FEW_NODES;
        prune_ns[side] = 1e6 * summarize(prune_ms[side], N_FORK_BURSTS).p50 / FEW_NODES;
    }
    TRY(note_pair(&bench->pairs[0], "fork_ns", "ns a fork", fork_ns));
    return note_pair(&bench->pairs[1], "prune_ns", "ns a prune", prune_ns);
}

static int time_nodes(struct bench *bench)
{
    const size_t counts[N_SIDES] = {FEW_NODES, (size_t)bench->n_large};
    for (int side = 0; side < N_SIDES; side++) {
        TRY(start_side(bench, side, counts[side]));
        TRY(workload_read_prefix(bench->sides[side].tree, (size_t)bench->n_prefix,
                                 bench->sides[side].branches, &(double){0}));
    }
    TRY(grow_nodes(bench, SMALL, 1, FEW_NODES + 1));
    TRY(grow_and_weigh(bench));
    for (int32_t round = 0; round < bench->n_rounds; round++) TRY(time_forks_once(bench));
    return EXIT_OK;
}

/* ---- Snapshots --------------------------------------------------------------------------- */

static int make_file(struct bench *bench)
{
    const char *folder = getenv("TMPDIR");
    if (!folder || !*folder) folder = "/tmp";
    snprintf(bench->path, sizeof bench->path, "%s/bough-bench-XXXXXX", folder);
    int descriptor = mkstemp(bench->path);
    if (descriptor < 0) {
        bench->path[0] = '\0';
        return fail("cannot make a file in %s: %s", folder, strerror(errno));
    }
    close(descriptor);
    return EXIT_OK;
}

/* The large side's file is the one that stays. */
static int save_sides(struct bench *bench)
{
    const size_t counts[N_SIDES] = {1, (size_t)bench->n_large};
    double n_bytes[N_SIDES];
    for (int side = 0; side < N_SIDES; side++) {
        TRY(start_side(bench, side, counts[side]));
        TRY(read_and_fork(bench, side));
        for (int32_t s = 0; s < bench->n_steps; s++)
            TRY(step(bench, side, counts[side], &(double){0}));
        TRY_EXIT(bough_tree_save(bench->sides[side].tree, bench->path, NULL));
        struct stat file;
        if (stat(bench->path, &file) != 0) return fail("%s: %s", bench->path, strerror(errno));
        n_bytes[side] = (double)file.st_size;
    }
    return note_pair(&bench->pairs[0], "file_bytes", "bytes in the file", n_bytes);
}

/* It ends with a step on one branch, by which time the cells have reached the cache. */
static int load(struct bench *bench, double *took_ms)
{
    double start_ms = elapsed_ms();
    bough_snapshot *snapshot;
    TRY_EXIT(bough_snapshot_open(bench->path, &snapshot));
    bough_status status =
        bough_tree_load(bench->sides[SMALL].tree, snapshot, bench->sides[SMALL].branches);
    bough_snapshot_free(snapshot);
    TRY_EXIT(status);
    *took_ms = elapsed_ms() - start_ms;
    return step(bench, SMALL, 1, took_ms);
}

/* The model is loaded anew, so that no side gains from what an earlier one has worked out. */
static int time_start(struct bench *bench, int side, double *took_ms)
{
    for (int other = 0; other < N_SIDES; other++) release_side(bench, other);
    bough_model_free(bench->model);
    bench->model = NULL;
    TRY(model_open(&bench->choice, &bench->model));
    TRY(start_side(bench, side, (size_t)bench->n_large));
    if (side == SMALL) return load(bench, took_ms);
    return workload_read_prefix(bench->sides[side].tree, (size_t)bench->n_prefix,
                                bench->sides[side].branches, took_ms);
}

static int time_snapshots(struct bench *bench)
{
    TRY(make_file(bench));
    TRY(save_sides(bench));
    for (int32_t round = 0; round < bench->n_rounds; round++) {
        double start_ms[N_SIDES];
        for (int i = 0; i < N_SIDES; i++) {
            int side = (round + i) % N_SIDES;
            TRY(time_start(bench, side, &start_ms[side]));
        }
        TRY(note_pair(&bench->pairs[1], "start_ms", "ms to load, and to read again", start_ms));
    }
    return EXIT_OK;
}

/* ---- The command ------------------------------------------------------------------------- */

static const struct part {
    const char *name;
    int (*measure)(struct bench *bench);
    int32_t n_small, n_large, n_prefix;
} parts[] = {
    {"waves", time_waves, FEW_BRANCHES, 1000, 256},
    {"nodes", time_nodes, FEW_NODES, 100000, 256},
    {"snapshot", time_snapshots, 1, 16, 2048},
};

static double median(struct series *series)
{
    return summarize(series->values, series->n_values).p50;
}

static int report(struct bench *bench, const struct part *part)
{
    json_t *object = json_pack("{s:i, s:i, s:i, s:i}", "prefix", bench->n_prefix, "steps",
                               bench->n_steps, "small", part->n_small, "large", bench->n_large);
    if (!bench->json)
        printf("prefix %d, %d against %d branches\n", bench->n_prefix, part->n_small,
               bench->n_large);
    for (struct pair *pair = bench->pairs; pair < bench->pairs + MAX_PAIRS && pair->key; pair++) {
        double small = median(&pair->values[SMALL]), large = median(&pair->values[LARGE]);
        double ratio = median(&pair->ratios); /* which sorts them */
        double least = pair->ratios.values[0],
               most = pair->ratios.values[pair->ratios.n_values - 1];
        object = result_add(object, pair->key,
                            json_pack("{s:f, s:f, s:f, s:f, s:f}", "first", small, "second", large,
                                      "ratio", ratio, "least", least, "most", most));
        if (!bench->json)
            printf("%12.2f and %.2f %s: %.2f times (%.2f to %.2f)\n", small, large, pair->meaning,
                   ratio, least, most);
    }
    for (const struct fact *fact = bench->facts; fact < bench->facts + bench->n_facts; fact++) {
        object = result_add(object, fact->key, json_real(fact->value));
        if (!bench->json) printf("%12.0f %s\n", fact->value, fact->meaning);
    }
    if (bench->json) return figures_print(object);
    json_decref(object);
    return EXIT_OK;
}

static int run_part(struct bench *bench, const char *name)
{
    const struct part *part = parts;
    while (name && part < parts + LENGTH_OF(parts) && strcmp(part->name, name) != 0) part++;
    if (!name || part == parts + LENGTH_OF(parts))
        return fail("bench tree needs 'waves', 'nodes' or 'snapshot'");
    if (!bench->n_large) bench->n_large = part->n_large;
    if (!bench->n_prefix) bench->n_prefix = part->n_prefix;
    TRY(model_open(&bench->choice, &bench->model));
    TRY(part->measure(bench));
    return report(bench, part);
}

int command_bench_tree(int argc, char **argv)
{
    struct bench bench = {.n_steps = 32, .n_rounds = 3, .choice = model_choice_default()};
    bough_tree_options_init(&bench.options, sizeof bench.options);
    const struct flag_group groups[] = {
        {"Work", bench_flags, &bench},
        {"Model", model_flags, &bench.choice},
        {NULL, gpu_flags, &bench.choice},
        {NULL, tree_flags, &bench.options},
    };
    const struct usage usage = {
        "bench tree",
        "waves|nodes|snapshot -m MODEL",
        "'waves' times a token on many branches against 64. 'nodes' weighs parked nodes,\n"
        "and times forks and prunes among many against 100. 'snapshot' weighs a file of\n"
        "several branches against one, and times loading it against reading its prefix.",
        groups,
        LENGTH_OF(groups),
        .max_operands = 1,
    };
    int code = run_part(&bench, argv[flags_parse(&usage, argc, argv)]);

    if (bench.path[0]) unlink(bench.path);
    for (int side = 0; side < N_SIDES; side++) release_side(&bench, side);
    for (struct pair *pair = bench.pairs; pair < bench.pairs + MAX_PAIRS; pair++) {
        for (int side = 0; side < N_SIDES; side++) free(pair->values[side].values);
        free(pair->ratios.values);
    }
    bough_model_free(bench.model);
    return code;
}
