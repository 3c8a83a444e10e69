/* `bough rerank`: lines in order of their score against a query. */
#include "commands.h"
#include "embed_flags.h"
#include "input.h"
#include "model.h"
#include "program.h"

#include <stdio.h>
#include <stdlib.h>

struct job {
    struct encoding encoding;
    const char *query_flag;
    int32_t top;
    bough_judge_options judge_options;

    struct input query, file;
    bough_input *documents;
    size_t n_documents;
    float *scores;
    const float **ranking; /* into `scores` */
    bough_encoder *encoder;
    bough_judge *judge; /* in its place, for a generative model */
};

#define FIELD(name) .offset = offsetof(struct job, name)

static const struct flag rerank_flags[] = {
    {'q', "query", "TEXT", "what the lines are scored against", FLAG_TEXT, FIELD(query_flag)},
    {0, "top", "N", "print only the best N (all)", FLAG_INT, FIELD(top), 1, INT32_MAX},
    {0},
};

static const struct flag judge_flags[] = {
    {0, "instructions", "TEXT", "what comes before the query (four examples)", FLAG_TEXT,
     FIELD(judge_options.instructions)},
    {0, "question", "TEXT", "what Yes or No is to follow (Relevant:)", FLAG_TEXT,
     FIELD(judge_options.question)},
    {0},
};

/* Counts the lines, and lists them too unless `lines` is NULL. */
static size_t split_lines(const struct input *file, bough_input *lines)
{
    size_t n_lines = 0;
    for (size_t at = 0; at < file->n_bytes; n_lines++) {
        size_t length = input_line_length(file, at);
        if (lines) lines[n_lines] = (bough_input){.text = file->text + at, .n = length};
        at += length + 1;
    }
    return n_lines;
}

static int read_documents(struct job *job, const char *path)
{
    if (!job->query_flag) return fail("-q QUERY is missing");
    int code = input_copy("the query", job->query_flag, &job->query);
    if (code == EXIT_OK) code = input_read(path, &job->file);
    if (code == EXIT_OK)
        code = input_check_line_ends(job->file.name, job->file.text, job->file.n_bytes);
    if (code != EXIT_OK) return code;
    job->n_documents = split_lines(&job->file, NULL);
    job->documents = calloc(job->n_documents + 1, sizeof *job->documents);
    job->scores = calloc(job->n_documents + 1, sizeof *job->scores);
    job->ranking = calloc(job->n_documents + 1, sizeof *job->ranking);
    if (!job->documents || !job->scores || !job->ranking) return fail("out of memory");
    split_lines(&job->file, job->documents);
    return EXIT_OK;
}

static int start_scorer(struct job *job, bough_model *model, const char *model_name)
{
    bough_model_info about;
    TRY_EXIT(bough_model_get_info(model, &about, sizeof about));
    bough_encoder_options *options = &job->encoding.options;
    if (about.generates && about.pooling == BOUGH_POOL_NONE) {
        bough_tree_options sizes;
        bough_tree_options_init(&sizes, sizeof sizes);
        sizes.n_cells = options->n_context;
        sizes.n_batch = sizes.n_microbatch = options->n_microbatch;
        sizes.n_threads = options->n_threads;
        sizes.kernels = options->kernels;
        bough_judge_options judge_options = job->judge_options;
        judge_options.tree_options = &sizes;
        return exit_code(bough_judge_create(model, &judge_options, &job->judge));
    }
    if (job->judge_options.instructions || job->judge_options.question)
        return fail("--instructions and --question need a generative model, and %s is not one",
                    model_name);
    options->pooling = BOUGH_POOL_RANK; /* many files have the head and do not say so */
    return exit_code(bough_encoder_create(model, options, &job->encoder));
}

static int best_first(const void *left, const void *right)
{
    const float *a = *(const float *const *)left, *b = *(const float *const *)right;
    return *a != *b ? (*a < *b) - (*a > *b) : (a > b) - (a < b);
}

static int print_ranking(struct job *job)
{
    double start_ms = elapsed_ms();
    const bough_input query = {.text = job->query.text, .n = job->query.n_bytes};
    unsigned flags = job->encoding.truncate ? BOUGH_ENCODE_TRUNCATE : 0;
    size_t n = job->n_documents;
    bough_usage usage;
    bough_status status = job->judge
                              ? bough_judge_rerank(job->judge, &query, job->documents, n, flags,
                                                   job->scores, &usage, sizeof usage)
                              : bough_encoder_rerank(job->encoder, &query, job->documents, n, flags,
                                                     job->scores, &usage, sizeof usage);
    if (status != BOUGH_OK)
        return fail("%s%s", bough_last_error(),
                    status == BOUGH_ECONTEXT && !flags ? "; --truncate cuts long documents" : "");

    for (size_t i = 0; i < n; i++) job->ranking[i] = &job->scores[i];
    qsort(job->ranking, n, sizeof *job->ranking, best_first);
    for (size_t i = 0; i < n && i < (size_t)job->top; i++)
        printf("{\"index\": %td, \"score\": %.7g}\n", job->ranking[i] - job->scores,
               (double)*job->ranking[i]);
    if (stdout_flush()) encoding_report(n, usage, start_ms);
    return EXIT_OK;
}

static int rerank(struct job *job, const struct model_choice *choice, const char *path)
{
    bough_model *model = NULL;
    int code = model_require(choice);
    if (code == EXIT_OK) code = read_documents(job, path);
    if (code == EXIT_OK) code = model_open(choice, &model);
    if (code == EXIT_OK) code = start_scorer(job, model, choice->name);
    if (code == EXIT_OK) code = print_ranking(job);
    bough_judge_free(job->judge);
    bough_encoder_free(job->encoder);
    bough_model_free(model);
    free(job->ranking);
    free(job->scores);
    free(job->documents);
    free(job->file.text);
    free(job->query.text);
    return code;
}

int command_rerank(int argc, char **argv)
{
    struct job job = {.encoding = encoding_default(), .top = INT32_MAX};
    bough_judge_options_init(&job.judge_options, sizeof job.judge_options);
    struct model_choice choice = model_choice_default();
    const struct flag_group groups[] = {{"Flags", model_flags, &choice},
                                        {NULL, rerank_flags, &job},
                                        {NULL, encoding_flags, &job.encoding},
                                        {NULL, gpu_flags, &choice},
                                        {"With a generative model", judge_flags, &job}};
    const struct usage usage = {
        "rerank",
        "-m MODEL -q QUERY [FILE]",
        "Scores each line of FILE, or of stdin, as a document against the query, and\n"
        "prints {\"index\", \"score\"} for each, best first. The first line's index is 0.\n"
        "The score is a cross-encoder's logit, or a generative model's for Yes less No.",
        groups,
        LENGTH_OF(groups),
        .max_operands = 1,
    };
    const char *path = argv[flags_parse(&usage, argc, argv)];
    return rerank(&job, &choice, path);
}
