/* The file is read in step with the input, so neither is held in memory. New results are appended,
 * each with one flush, and so a kill can cost only the end of the last line. Only where one is
 * missing before the end, as when a bad line has been mended, is the file written anew. */
#include "output.h"

#include "program.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { MAX_RESULT_BYTES = 1 << 30, HASH_DIGITS = 16 };

static const char result_start[] = "{\"index\": ";

/* ---- Results as text --------------------------------------------------------------------- */

char *output_format(const struct label *label, struct span id, json_t *fields)
{
    char *rest = json_dumps(fields, JSON_EMBED | JSON_REAL_PRECISION(9)), *text = NULL;
    json_decref(fields);
    if (rest &&
        asprintf(&text,
                 "%s%zu, %s%.*s%s\"status\": %d, %s, \"key\": \"%016" PRIx64 "-%016" PRIx64 "\"}",
                 result_start, label->index, id.n_bytes ? "\"id\": " : "", (int)id.n_bytes,
                 id.n_bytes ? id.bytes : "", id.n_bytes ? ", " : "", label->status, rest,
                 label->settings, label->line) < 0)
        text = NULL;
    free(rest);
    return text;
}

static bool read_hash(const char *digits, uint64_t *hash)
{
    char *end;
    *hash = strtoull(digits, &end, 16);
    return end == digits + HASH_DIGITS;
}

static bool read_label(const struct jsonl_line *line, struct label *label)
{
    if (!line->text) return false;
    struct json_text json = {line->text, NULL};
    struct span name, index = {0}, status = {0}, key = {0};
    for (size_t i = 0; json_text_member(&json, i, &name); i++) {
        struct span value = json_text_value(&json, NULL);
        if (span_is(name, "\"index\"")) index = value;
        if (span_is(name, "\"status\"")) status = value;
        if (span_is(name, "\"key\"")) key = value;
    }
    if (json.error || json.at != line->text + line->n_bytes || !index.bytes || !status.bytes ||
        key.n_bytes != 2 * HASH_DIGITS + 3)
        return false;
    label->index = strtoull(index.bytes, NULL, 10);
    label->status = *status.bytes - '0';
    return label->status >= EXIT_OK && label->status <= EXIT_BAD_INPUT &&
           read_hash(key.bytes + 1, &label->settings) &&
           read_hash(key.bytes + 2 + HASH_DIGITS, &label->line);
}

/* A terminal would obey U+007F to U+009F, which JSON lets through. */
static void write_escaped(const char *text, FILE *terminal)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (at[0] == 0xC2 && at[1] < 0xA0)
            fprintf(terminal, "\\u%04x", *++at);
        else if (*at == 0x7F)
            fputs("\\u007f", terminal);
        else
            fputc(*at, terminal);
    }
}

/* ---- The earlier results ----------------------------------------------------------------- */

static int cannot(const char *verb, const struct output *output)
{
    return fail("--output: cannot %s %s: %s", verb, output->path, strerror(errno));
}

static bool is_cut_result(const struct jsonl_line *line)
{
    return !line->has_break && line->text &&
           memcmp(line->text, result_start, least(line->n_bytes, strlen(result_start))) == 0;
}

/* Moves `ahead` to the next result. */
static int advance(struct output *output)
{
    struct jsonl_line line;
    size_t least_index = output->ahead.text ? output->ahead_label.index + 1 : 0;
    output->ahead.text = NULL;
    enum jsonl_result result = jsonl_next(&output->old, -1, &line);
    if (result == JSONL_END || (result == JSONL_LINE && is_cut_result(&line))) return EXIT_OK;
    if (result != JSONL_LINE) return cannot("read", output);
    if (!line.has_break || !read_label(&line, &output->ahead_label))
        return fail("--output: line %zu of %s is not a result of --input, so the file is left "
                    "alone",
                    line.number, output->path);
    if (output->ahead_label.index < least_index)
        return fail("--output: line %zu of %s is out of the order of \"index\"", line.number,
                    output->path);
    output->ahead = line;
    return EXIT_OK;
}

/* A line that could not be run has no result to protect. */
static int check_ahead(const struct output *output, const struct label *label)
{
    const struct label *old = &output->ahead_label;
    if (!output->ahead.text || old->status == EXIT_BAD_INPUT) return EXIT_OK;
    if (old->settings != label->settings)
        return fail("--output: line %zu of %s came from another model or other flags; go on with "
                    "those, or name another file",
                    output->ahead.number, output->path);
    if (old->index == label->index && old->line != label->line)
        return fail("--output: line %zu of %s is the result of an input line that has since "
                    "changed or moved; delete it to have it run again, or name another file",
                    output->ahead.number, output->path);
    return EXIT_OK;
}

/* ---- Writing ----------------------------------------------------------------------------- */

int output_open(const char *path, struct output *output)
{
    *output = (struct output){path, .stage = path ? OUTPUT_SKIPS : OUTPUT_APPENDS};
    output->file = path ? fopen(path, "a+e") : stdout;
    if (!path) return EXIT_OK;
    if (!output->file) return cannot("open", output);
    int fd = fileno(output->file);
    if (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return fail("--output: another run is writing %s", path);
    output->old = (struct jsonl){fd, .max_bytes = MAX_RESULT_BYTES};
    return lseek(fd, 0, SEEK_SET) == 0 ? advance(output) : cannot("read", output);
}

static int start_rewrite(struct output *output)
{
    if (!replacement_open(output->path, &output->next)) return cannot("rewrite", output);
    flock(fileno(output->next.file), LOCK_EX | LOCK_NB);
    output->stage = OUTPUT_REWRITES;
    char bytes[1 << 16];
    for (off_t at = 0; at < output->n_skipped_bytes;) {
        size_t n_wanted = least(sizeof bytes, (size_t)(output->n_skipped_bytes - at));
        ssize_t n_read = pread(output->old.fd, bytes, n_wanted, at);
        if (n_read <= 0 || fwrite(bytes, 1, (size_t)n_read, output->next.file) != (size_t)n_read) {
            output->stage = OUTPUT_SKIPS; /* so that the copy is dropped */
            return cannot("rewrite", output);
        }
        at += n_read;
    }
    return EXIT_OK;
}

static int end_rewrite(struct output *output)
{
    output->stage = OUTPUT_APPENDS;
    if (!replacement_commit(&output->next)) return cannot("rewrite", output);
    fclose(output->file);
    output->file = output->next.file;
    output->next.file = NULL;
    return EXIT_OK;
}

static int stop_skipping(struct output *output)
{
    if (output->ahead.text) return start_rewrite(output);
    output->stage = OUTPUT_APPENDS;
    return ftruncate(output->old.fd, output->n_skipped_bytes) == 0 ? EXIT_OK
                                                                   : cannot("write", output);
}

int output_find(struct output *output, struct label *label, bool *found, char **text)
{
    bool is_there = output->ahead.text && output->ahead_label.index == label->index;
    *found = is_there && output->ahead_label.status != EXIT_BAD_INPUT;
    TRY(check_ahead(output, label));
    if (*found) {
        label->status = output->ahead_label.status;
        output->n_claimed = label->index + 1;
        if (output->stage == OUTPUT_SKIPS) {
            output->n_skipped_bytes = output->old.n_taken_bytes;
            output->n_written = label->index + 1;
        } else if ((*text = strdup(output->ahead.text)) == NULL) {
            return fail("out of memory");
        }
    }
    if (is_there && advance(output) != EXIT_OK) {
        output->n_claimed = SIZE_MAX; /* the rest is unread, so the file is not to be replaced */
        return EXIT_BAD_INPUT;
    }
    return *found || output->stage != OUTPUT_SKIPS ? EXIT_OK : stop_skipping(output);
}

int output_write(struct output *output, size_t index, const char *text)
{
    FILE *file = output->stage == OUTPUT_REWRITES ? output->next.file : output->file;
    if (file == stdout && isatty(STDOUT_FILENO)) {
        status_clear();
        write_escaped(text, file);
    } else {
        fputs(text, file);
    }
    fputc('\n', file);
    if (file == stdout) return stdout_flush() ? EXIT_OK : EXIT_BAD_INPUT;
    if (fflush(file) != 0 || ferror(file)) return cannot("write", output);
    output->n_written = index + 1;
    bool is_whole = !output->ahead.text && output->n_written >= output->n_claimed;
    return output->stage == OUTPUT_REWRITES && is_whole ? end_rewrite(output) : EXIT_OK;
}

/* A rewrite that ends early takes the rest from the old file. */
static int copy_rest(struct output *output)
{
    free(output->old.buffer);
    output->old = (struct jsonl){output->old.fd, .max_bytes = MAX_RESULT_BYTES};
    output->ahead.text = NULL;
    if (lseek(output->old.fd, 0, SEEK_SET) != 0) return cannot("read", output);
    int code;
    while ((code = advance(output)) == EXIT_OK && output->ahead.text)
        if (output->ahead_label.index >= output->n_written)
            fprintf(output->next.file, "%s\n", output->ahead.text);
    return code == EXIT_OK ? end_rewrite(output) : code;
}

int output_close(struct output *output)
{
    int code = EXIT_OK;
    if (output->stage == OUTPUT_REWRITES && output->n_claimed != SIZE_MAX &&
        !ferror(output->next.file))
        code = copy_rest(output);
    if (output->next.file) {
        unlink(output->next.draft);
        fclose(output->next.file);
    }
    if (output->path && output->file && fclose(output->file) != 0) code = cannot("write", output);
    free(output->old.buffer);
    return code;
}
