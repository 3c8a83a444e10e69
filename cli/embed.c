/* `bough embed`: a vector for each line, a chunk of lines at a time. */
#include "commands.h"
#include "embed_flags.h"
#include "input.h"
#include "model.h"
#include "program.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Which lines share a pass moves the last digits. So a chunk ends by these counts, and not by the
 * input's bytes or by how they arrive. */
enum { CHUNK_LINES = 1024, CHUNK_TOKENS = 1 << 16 };

struct job {
    struct encoding encoding;
    bool unscaled;

    const char *name; /* of the input */
    FILE *file;
    size_t n_lines;

    bough_encoder *encoder;
    bough_encoder_info info;
    bough_input chunk[CHUNK_LINES];
    size_t n_chunk, n_chunk_tokens;
    float *vectors; /* [CHUNK_LINES, width] */
    bough_usage total;
};

#define FIELD(name) .offset = offsetof(struct job, name)

static const struct flag embed_flags[] = {
    {0, "pooling", "model|mean|first|last", "which tokens make the vector (model)", FLAG_CHOICE,
     FIELD(encoding.options.pooling)},
    {0, "unscaled", NULL, "do not scale the vectors to unit length", FLAG_SWITCH, FIELD(unscaled)},
    {0},
};

/* Gives the next line without its end. False at the end of the input. */
static bool read_line(struct job *job, const char **text, size_t *n_bytes)
{
    /* With room for a byte order mark, a CR and one byte too many. Unwritten pages cost nothing. */
    static char line[BOUGH_MAX_TEXT_BYTES + 5];
    size_t n = 0;
    int c = EOF;
    while (n < sizeof line && (c = getc_unlocked(job->file)) != EOF && c != '\n')
        line[n++] = (char)c;
    size_t n_mark = job->n_lines == 0 ? bom_length(line, n) : 0;
    if (c == EOF && (n == n_mark || ferror(job->file))) return false;
    if (c == '\n' && n > n_mark && line[n - 1] == '\r') n--;
    *text = line + n_mark;
    *n_bytes = n - n_mark;
    job->n_lines++;
    return true;
}

static void drop_chunk(struct job *job)
{
    for (size_t i = 0; i < job->n_chunk; i++) bough_free((void *)job->chunk[i].tokens);
    job->n_chunk = job->n_chunk_tokens = 0;
}

static int print_chunk(struct job *job)
{
    unsigned flags = (job->encoding.truncate ? BOUGH_ENCODE_TRUNCATE : 0) |
                     (job->unscaled ? BOUGH_ENCODE_UNSCALED : 0);
    size_t n_vectors = job->n_chunk, width = (size_t)job->info.width;
    bough_usage usage;
    bough_status status = bough_encoder_embed(job->encoder, job->chunk, n_vectors, flags,
                                              job->vectors, &usage, sizeof usage);
    drop_chunk(job);
    TRY_EXIT(status);
    job->total.n_tokens += usage.n_tokens;
    job->total.n_truncated += usage.n_truncated;

    for (const float *vector = job->vectors; n_vectors-- > 0; vector += width) {
        for (size_t i = 0; i < width; i++) printf(i ? ", %.7g" : "[%.7g", (double)vector[i]);
        puts("]");
    }
    return stdout_flush() ? EXIT_OK : EXIT_BAD_INPUT;
}

static int add_line(struct job *job, const char *text, size_t n_bytes)
{
    if (n_bytes > BOUGH_MAX_TEXT_BYTES)
        return fail("%s: line %zu is longer than the limit of %zu bytes", job->name, job->n_lines,
                    BOUGH_MAX_TEXT_BYTES);
    bool is_whole_input = job->n_lines == 1 && feof(job->file);
    if (is_whole_input) TRY(input_check_line_ends(job->name, text, n_bytes));
    bough_token *tokens;
    size_t n_tokens;
    if (bough_encoder_tokenize(job->encoder, text, n_bytes, &tokens, &n_tokens) != BOUGH_OK)
        return fail("%s: line %zu: %s", job->name, job->n_lines, bough_last_error());
    if (n_tokens > (size_t)job->info.n_context && !job->encoding.truncate) {
        bough_free(tokens);
        return fail("%s: line %zu has %zu tokens, and the context is %d; --truncate cuts it",
                    job->name, job->n_lines, n_tokens, job->info.n_context);
    }
    job->chunk[job->n_chunk++] = (bough_input){.tokens = tokens, .n = n_tokens};
    job->n_chunk_tokens += n_tokens;
    return EXIT_OK;
}

static int embed_lines(struct job *job)
{
    bool is_typed = isatty(fileno(job->file));
    if (is_typed) notice("type lines of text, then Ctrl-D");
    double start_ms = elapsed_ms();
    const char *text;
    size_t n_bytes;
    int code = EXIT_OK;
    while (code == EXIT_OK && read_line(job, &text, &n_bytes)) {
        code = add_line(job, text, n_bytes);
        if (code == EXIT_OK &&
            (is_typed || job->n_chunk == CHUNK_LINES || job->n_chunk_tokens >= CHUNK_TOKENS))
            code = print_chunk(job);
    }
    if (ferror(job->file)) code = fail("cannot read %s: %s", job->name, strerror(errno));

    /* Also after a bad line, so that the output always ends just before it. */
    int last_code = print_chunk(job);
    if (code != EXIT_OK) return code;
    if (last_code == EXIT_OK) encoding_report(job->n_lines, job->total, start_ms);
    return last_code;
}

static int start_encoder(struct job *job, bough_model *model, const char *model_name)
{
    bough_model_info about;
    TRY_EXIT(bough_model_get_info(model, &about, sizeof about));
    bool has_pooling = job->encoding.options.pooling != BOUGH_POOL_NONE;
    if (!has_pooling && about.pooling == BOUGH_POOL_RANK)
        return fail("%s is a reranker, which gives scores and not vectors; use 'bough rerank'",
                    model_name);
    if (!has_pooling && about.pooling == BOUGH_POOL_NONE)
        return fail("%s %s; use a model such as sentence-transformers/all-MiniLM-L6-v2, or choose "
                    "--pooling",
                    model_name,
                    about.generates ? "is made for generating text" : "does not say how to pool");

    TRY_EXIT(bough_encoder_create(model, &job->encoding.options, &job->encoder));
    TRY_EXIT(bough_encoder_get_info(job->encoder, &job->info, sizeof job->info));
    job->vectors = calloc(CHUNK_LINES, (size_t)job->info.width * sizeof *job->vectors);
    return job->vectors ? EXIT_OK : fail("out of memory");
}

static int embed(struct job *job, const struct model_choice *choice, const char *path)
{
    TRY(model_require(choice));
    job->name = input_name(path);
    TRY(input_open(path, &job->file));

    bough_model *model = NULL;
    int code = model_open(choice, &model);
    if (code == EXIT_OK) code = start_encoder(job, model, choice->name);
    if (code == EXIT_OK) code = embed_lines(job);
    free(job->vectors);
    bough_encoder_free(job->encoder);
    bough_model_free(model);
    input_close(job->file);
    return code;
}

int command_embed(int argc, char **argv)
{
    struct job job = {.encoding = encoding_default()};
    struct model_choice choice = model_choice_default();
    const struct flag_group groups[] = {{"Flags", model_flags, &choice},
                                        {NULL, embed_flags, &job},
                                        {NULL, encoding_flags, &job.encoding},
                                        {NULL, gpu_flags, &choice}};
    const struct usage usage = {
        "embed",
        "-m MODEL [FILE]",
        "Prints a vector of unit length, as a JSON array, for each line of FILE or of\n"
        "stdin. A blank line gets one too, so line N of the output is always line N's.",
        groups,
        LENGTH_OF(groups),
        .max_operands = 1,
    };
    const char *path = argv[flags_parse(&usage, argc, argv)];
    return embed(&job, &choice, path);
}
