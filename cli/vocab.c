/* `bough vocab reduce`: from text files to a vocabulary map. */
#include "commands.h"
#include "input.h"
#include "key.h"
#include "model.h"
#include "program.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_BYTES = 64 << 10, MAX_KEEP_FLAGS = 1 << 16 };

struct reduction {
    int32_t size;
    const char *output;
    struct list_flag keep;
    char **paths; /* at least one, and then NULL */
};

#define FIELD(name) .offset = offsetof(struct reduction, name)

static const struct flag reduce_flags[] = {
    {0, "size", "N", "tokens in the map", FLAG_INT, FIELD(size), 1, BOUGH_MAX_VOCAB_TOKENS},
    {'o', "output", "FILE", "where it goes (vocab_map.safetensors)", FLAG_TEXT, FIELD(output)},
    {0, "keep", "TOKEN", "an id or one token's text to keep too; repeatable", FLAG_LIST,
     FIELD(keep), .max = MAX_KEEP_FLAGS},
    {0},
};

/* ---- Mistakes that should not wait for a long corpus to be read ---------------------------- */

static int check_output(const struct reduction *job, const char *model_name)
{
    if (input_is_stdin(job->output)) return fail("-o takes a file: a map cannot go to stdout");
    struct stat output;
    if (stat(job->output, &output) != 0) {
        char copy[PATH_MAX];
        snprintf(copy, sizeof copy, "%s", job->output);
        if (errno == ENOENT && access(dirname(copy), W_OK) == 0) return EXIT_OK;
        return fail("cannot write %s: %s", job->output, strerror(errno));
    }
    if (!S_ISREG(output.st_mode)) return EXIT_OK;
    if (input_is_file(model_name, job->output)) return fail("-o %s is the model", job->output);
    for (char **path = job->paths; *path; path++)
        if (input_is_file(*path, job->output))
            return fail("-o %s is part of the corpus", job->output);
    return EXIT_OK;
}

static int check_files(const struct reduction *job, const char *model_name)
{
    for (char **path = job->paths; *path; path++)
        if (!input_is_stdin(*path) && access(*path, R_OK) != 0)
            return fail("cannot read %s: %s", *path, strerror(errno));
    return check_output(job, model_name);
}

static int check_size(const bough_corpus *corpus, int32_t size)
{
    bough_token *map;
    if (bough_corpus_make_map(corpus, (size_t)size, &map) != BOUGH_OK)
        return fail("--size: %s", bough_last_error());
    bough_free(map);
    return EXIT_OK;
}

/* ---- The work ---------------------------------------------------------------------------- */

static int keep_token(bough_corpus *corpus, const bough_model *model, const char *word)
{
    bough_token token;
    int code = key_find_token(&(struct key){"--keep", word, strlen(word)}, model, &token);
    return code == EXIT_OK ? exit_code(bough_corpus_keep(corpus, token)) : code;
}

static int add_stream(bough_corpus *corpus, FILE *file, const char *name)
{
    static char bytes[READ_BYTES];
    do {
        size_t n_bytes = fread(bytes, 1, sizeof bytes, file);
        if (ferror(file)) return fail("cannot read %s: %s", name, strerror(errno));
        if (bough_corpus_add(corpus, bytes, n_bytes, feof(file) ? 0 : BOUGH_CORPUS_MORE) !=
            BOUGH_OK)
            return fail("%s: %s", name, bough_last_error());
    } while (!feof(file));
    return EXIT_OK;
}

static int add_file(bough_corpus *corpus, const char *path)
{
    FILE *file;
    TRY(input_open(path, &file));
    if (isatty(fileno(file))) notice("type the text, then Ctrl-D on a line of its own");
    int code = add_stream(corpus, file, input_name(path));
    input_close(file);
    return code;
}

static void print_coverage(const bough_coverage *coverage, int32_t size, const bough_model *model)
{
    if (coverage->n_unspelt)
        notice("characters left out because the model has no token for them: %" PRIu64,
               coverage->n_unspelt);
    bough_model_info info;
    bough_model_get_info(model, &info, sizeof info);
    /* Rounded down, so that 100% means all. */
    uint64_t hundredths = coverage->n_covered * 10000 / coverage->n_tokens;
    printf("kept %d of %d tokens, which cover %.2f%% of the corpus\n", size, info.n_vocab,
           (double)hundredths / 100);
    printf("covered: %" PRIu64 " of its %" PRIu64 " tokens, and %zu of %zu different ones\n",
           coverage->n_covered, coverage->n_tokens, coverage->n_distinct_covered,
           coverage->n_distinct);
}

static int write_map(const struct reduction *job, const bough_corpus *corpus,
                     const bough_model *model, const bough_token *map)
{
    bough_coverage coverage;
    TRY_EXIT(bough_corpus_get_coverage(corpus, map, (size_t)job->size, &coverage, sizeof coverage));
    if (coverage.n_tokens == 0) return fail("the corpus is empty");
    interrupt_defer(true); /* or a temporary file would stay behind */
    TRY_EXIT(bough_vocab_map_save(job->output, map, (size_t)job->size));
    print_coverage(&coverage, job->size, model);
    return EXIT_OK;
}

static int reduce(const struct reduction *job, const struct model_choice *choice)
{
    bough_model *model = NULL;
    bough_corpus *corpus = NULL;
    bough_token *map = NULL;
    int code = model_require(choice);
    if (code == EXIT_OK) code = check_files(job, choice->name);
    if (code == EXIT_OK) code = model_open(choice, &model);
    if (code == EXIT_OK) code = exit_code(bough_corpus_create(model, &corpus));
    for (size_t i = 0; i < job->keep.n_items && code == EXIT_OK; i++)
        code = keep_token(corpus, model, job->keep.items[i]);
    if (code == EXIT_OK) code = check_size(corpus, job->size);
    for (char **path = job->paths; *path && code == EXIT_OK; path++) code = add_file(corpus, *path);
    if (code == EXIT_OK) code = exit_code(bough_corpus_make_map(corpus, (size_t)job->size, &map));
    if (code == EXIT_OK) code = write_map(job, corpus, model, map);
    bough_free(map);
    bough_corpus_free(corpus);
    bough_model_free(model);
    return code;
}

static int check_usage(const char *verb, const struct reduction *job)
{
    if (!verb) return fail("vocab needs 'reduce'");
    if (strcmp(verb, "reduce") != 0) return fail("vocab takes 'reduce', not '%s'", verb);
    return job->size ? EXIT_OK : fail("--size N is missing; try --size 4096");
}

int command_vocab(int argc, char **argv)
{
    static char *only_stdin[] = {"-", NULL};
    struct reduction job = {.output = "vocab_map.safetensors"};
    struct model_choice choice = model_choice_default();
    choice.options.vocab_only = true;
    const struct flag_group groups[] = {{"Flags", model_flags, &choice},
                                        {NULL, reduce_flags, &job}};
    const struct usage usage = {
        "vocab",
        "reduce -m MODEL --size N [-o FILE] [CORPUS...]",
        "Makes a map for --vocab-map from the most frequent tokens of the CORPUS files,\n"
        "or of stdin, and prints how much of them it covers. The end tokens and single\n"
        "bytes are always kept, so any text can still be generated.",
        groups,
        LENGTH_OF(groups),
        .max_operands = INT_MAX,
    };
    char **operands = argv + flags_parse(&usage, argc, argv);
    int code = check_usage(operands[0], &job);
    if (code == EXIT_OK) {
        job.paths = operands[1] ? operands + 1 : only_stdin;
        code = reduce(&job, &choice);
    }
    list_flag_release(&job.keep);
    return code;
}
