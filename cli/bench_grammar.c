/* `bough bench grammar`: compiles real schemas and takes their instances through the masks.
 * bench/grammar_peers.py does the same with other engines, so the two have to agree on what is
 * timed and on what passes. */
#include "commands.h"
#include "figures.h"
#include "maskbench.h"
#include "model.h"
#include "place.h"
#include "program.h"
#include "walk.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_SLOWEST = 1000 };

/* A schema gets the worst of its instances', which is the last in this order. */
enum verdict { PASSED, WRONGLY_REJECTED, REFUSED, WRONGLY_ACCEPTED, N_VERDICTS };

static const char *const verdict_names[] = {"passed", "wrongly rejected", "refused",
                                            "wrongly accepted"};

struct result {
    char id[sizeof(struct schema_case){0}.id];
    enum verdict verdict;
    double compile_us, masks_us, slowest_mask_us;
    size_t n_masks;
};

struct bench {
    bool json, failures, export;
    int32_t n_slowest;

    struct walker walker;
    double vocab_ms;
    size_t n_schemas, n_instances, n_skipped, n_verdicts[N_VERDICTS];
    struct series mask_us, compile_us;
    struct result *slowest; /* [n_slowest], the slowest first; unused ones are 0 */
};

#define BENCH(field) .offset = offsetof(struct bench, field)

static const struct flag bench_flags[] = {
    {0, "json", NULL, "print the figures as a JSON object", FLAG_SWITCH, BENCH(json)},
    {0, "failures", NULL, "say on stderr why each schema did not pass", FLAG_SWITCH,
     BENCH(failures)},
    {0, "slowest", "N", "list the N slowest schemas on stderr", FLAG_INT, BENCH(n_slowest), 1,
     MAX_SLOWEST},
    {0, "export", NULL, "print the vocabulary and the tokens; time nothing", FLAG_SWITCH,
     BENCH(export)},
    {0},
};

/* ---- Measuring --------------------------------------------------------------------------- */

/* `instance` is NULL for a fault of the schema itself. */
static void fault(const struct bench *bench, struct result *result, enum verdict verdict,
                  const struct instance *instance, const char *cause)
{
    if (verdict > result->verdict) result->verdict = verdict;
    if (!bench->failures) return;
    if (instance)
        notice("%s: %s: test %zu: %s", result->id, verdict_names[verdict], instance->index, cause);
    else
        notice("%s: %s: %s", result->id, verdict_names[verdict], cause);
}

static int note_mask(struct bench *bench, struct result *result, double took_us)
{
    result->n_masks++;
    result->masks_us += took_us;
    if (took_us > result->slowest_mask_us) result->slowest_mask_us = took_us;
    return series_add(&bench->mask_us, took_us);
}

static int try_instance(struct bench *bench, const bough_matcher *start,
                        const struct instance *instance, struct result *result)
{
    bough_matcher *matcher = NULL;
    bough_status status = bough_matcher_fork(start, &matcher);
    int code = exit_code(status);
    bool allowed = true;
    size_t i = 0;
    for (; code == EXIT_OK && status == BOUGH_OK && allowed && i <= instance->n_tokens; i++) {
        bough_token token = i < instance->n_tokens ? instance->tokens[i] : bench->walker.end;
        double start_ms = elapsed_ms();
        status = walker_step(&bench->walker, matcher, token, &allowed);
        code = note_mask(bench, result, (elapsed_ms() - start_ms) * 1e3);
    }

    if (status != BOUGH_OK) {
        fault(bench, result, REFUSED, instance, bough_last_error());
    } else if (allowed && !instance->valid) {
        fault(bench, result, WRONGLY_ACCEPTED, instance, instance->text);
    } else if (!allowed && instance->valid) {
        size_t offset = walker_offset(&bench->walker, instance->tokens, i - 1);
        struct place place = describe_place(instance->text, instance->n_bytes, offset);
        fault(bench, result, WRONGLY_REJECTED, instance, place.words);
    }
    bough_matcher_free(matcher);
    return code;
}

static double total_us(const struct result *result)
{
    return result->compile_us + result->masks_us;
}

static void rank(struct bench *bench, struct result result)
{
    for (int32_t i = 0; i < bench->n_slowest; i++) {
        if (total_us(&result) <= total_us(&bench->slowest[i])) continue;
        struct result displaced = bench->slowest[i];
        bench->slowest[i] = result;
        result = displaced;
    }
}

static int try_schema(const struct schema_case *one, void *user)
{
    struct bench *bench = user;
    struct result result = {0};
    memcpy(result.id, one->id, sizeof result.id);

    bough_grammar *grammar = NULL;
    bough_matcher *start = NULL;
    double start_ms = elapsed_ms();
    bough_status status =
        bough_grammar_compile(bench->walker.vocab, BOUGH_GRAMMAR_SCHEMA, one->schema.bytes,
                              one->schema.n_bytes, NULL, &grammar);
    if (status == BOUGH_OK) status = bough_matcher_create(grammar, &start);
    result.compile_us = (elapsed_ms() - start_ms) * 1e3;
    if (status != BOUGH_OK) fault(bench, &result, REFUSED, NULL, bough_last_error());

    int code = start ? series_add(&bench->compile_us, result.compile_us) : EXIT_OK;
    for (size_t i = 0; start && code == EXIT_OK && i < one->n_instances; i++)
        code = try_instance(bench, start, &one->instances[i], &result);
    bough_matcher_free(start);
    bough_grammar_free(grammar);

    bench->n_schemas++;
    bench->n_instances += one->n_instances;
    bench->n_skipped += one->n_skipped;
    bench->n_verdicts[result.verdict]++;
    rank(bench, result);
    return code;
}

/* ---- Reporting --------------------------------------------------------------------------- */

static json_t *summary_json(struct series *series)
{
    struct summary us = summarize(series->values, series->n_values);
    return json_pack("{s:f, s:f, s:f, s:f, s:f, s:I}", "mean", us.mean, "p50", us.p50, "p90",
                     us.p90, "p99", us.p99, "max", us.max, "count", (json_int_t)series->n_values);
}

static int report_json(struct bench *bench)
{
    const size_t *n = bench->n_verdicts;
    return figures_print(
        json_pack("{s:I, s:I, s:I, s:I, s:I, s:o, s:o, s:I, s:I, s:f}", "schemas",
                  (json_int_t)bench->n_schemas, "passed", (json_int_t)n[PASSED], "refused",
                  (json_int_t)n[REFUSED], "wrongly_accepted", (json_int_t)n[WRONGLY_ACCEPTED],
                  "wrongly_rejected", (json_int_t)n[WRONGLY_REJECTED], "mask_us",
                  summary_json(&bench->mask_us), "compile_us", summary_json(&bench->compile_us),
                  "instances", (json_int_t)bench->n_instances, "instances_skipped",
                  (json_int_t)bench->n_skipped, "vocab_ms", bench->vocab_ms));
}

static void print_series(const char *title, struct series *series)
{
    struct summary us = summarize(series->values, series->n_values);
    printf("%-17s%9zu%10.1f%10.1f%10.1f%10.1f%11.1f\n", title, series->n_values, us.mean, us.p50,
           us.p90, us.p99, us.max);
}

static int report_text(struct bench *bench)
{
    printf("%zu schemas with %zu instances; the vocabulary was indexed in %.0f ms\n",
           bench->n_schemas, bench->n_instances, bench->vocab_ms);
    for (int v = 0; v < N_VERDICTS; v++)
        printf("%-17s%9zu%9.1f%%\n", verdict_names[v], bench->n_verdicts[v],
               100.0 * (double)bench->n_verdicts[v] / (double)bench->n_schemas);
    printf("\n%-17s%9s%10s%10s%10s%10s%11s\n", "us", "count", "mean", "p50", "p90", "p99", "max");
    print_series("mask and accept", &bench->mask_us);
    print_series("compile", &bench->compile_us);
    return EXIT_OK;
}

static int measure(struct bench *bench, bough_model *model, const char *path)
{
    double start_ms = elapsed_ms();
    int code = walker_start(model, &bench->walker);
    bench->vocab_ms = elapsed_ms() - start_ms;
    if (code == EXIT_OK) code = maskbench_read(path, model, try_schema, bench);
    if (code != EXIT_OK) return code;

    for (size_t i = 0; i < (size_t)bench->n_slowest && i < bench->n_schemas; i++) {
        const struct result *result = &bench->slowest[i];
        notice("%s: compile %.0f us; %zu masks in %.0f us, the slowest %.0f us", result->id,
               result->compile_us, result->n_masks, result->masks_us, result->slowest_mask_us);
    }
    if (bench->n_skipped)
        notice("instances left out, as the vocabulary cannot spell them: %zu", bench->n_skipped);
    return bench->json ? report_json(bench) : report_text(bench);
}

int command_bench_grammar(int argc, char **argv)
{
    struct bench bench = {0};
    struct model_choice choice = model_choice_default();
    choice.options.vocab_only = true;
    const struct flag_group groups[] = {{"Flags", model_flags, &choice},
                                        {NULL, bench_flags, &bench}};
    const struct usage usage = {
        "bench grammar",
        "-m MODEL [FILE]",
        "Reads MaskBench's JSON lines, plain or gzipped, from FILE or stdin. Compiles\n"
        "each schema, and times the mask and the accept for each token of its instances.\n"
        "A schema passes if every valid instance is accepted and no invalid one is.",
        groups,
        LENGTH_OF(groups),
        .max_operands = 1,
    };
    const char *path = argv[flags_parse(&usage, argc, argv)];

    bench.slowest = calloc((size_t)bench.n_slowest + 1, sizeof *bench.slowest);
    bough_model *model = NULL;
    int code = bench.slowest ? model_open(&choice, &model) : fail("out of memory");
    if (code == EXIT_OK)
        code = bench.export ? maskbench_export(path, model) : measure(&bench, model, path);
    walker_release(&bench.walker);
    bough_model_free(model);
    free(bench.mask_us.values);
    free(bench.compile_us.values);
    free(bench.slowest);
    return code;
}
