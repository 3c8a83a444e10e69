#include "maskbench.h"

#include "input.h"
#include "program.h"
#include "tokens.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

struct reader {
    const char *name;
    const bough_model *model;
    gzFile file;
    char *line; /* room for BOUGH_MAX_TEXT_BYTES and a NUL */
    size_t n_bytes, line_number, n_cases;
};

/* ---- One line ---------------------------------------------------------------------------- */

static int spell(struct span data, struct instance *instance)
{
    FILE *out = open_memstream(&instance->text, &instance->n_bytes);
    if (!out) return fail("out of memory");
    json_text_value(&(struct json_text){.at = data.bytes}, out);
    return fclose(out) == 0 ? EXIT_OK : fail("out of memory");
}

static int add_instance(const struct reader *reader, struct schema_case *one, bool valid,
                        struct span data)
{
    struct instance *grown = realloc(one->instances, (one->n_instances + 1) * sizeof *grown);
    if (!grown) return fail("out of memory");
    one->instances = grown;
    struct instance instance = {.index = one->n_instances + one->n_skipped, .valid = valid};
    int code = spell(data, &instance);
    if (code == EXIT_OK && !tokenize_exactly(reader->model, instance.text, instance.n_bytes, 0,
                                             &instance.tokens, &instance.n_tokens)) {
        one->instances[one->n_instances++] = instance;
    } else {
        one->n_skipped++;
        free(instance.text);
    }
    return code;
}

static int parse_test(const struct reader *reader, struct json_text *json, struct schema_case *one)
{
    struct span key, valid = {0}, data = {0};
    for (size_t i = 0; json_text_member(json, i, &key); i++) {
        struct span value = json_text_value(json, NULL);
        if (span_is(key, "\"valid\"")) valid = value;
        if (span_is(key, "\"data\"")) data = value;
    }
    if (json->error) return EXIT_OK; /* parse_line() reports it */
    if (!data.bytes || !(span_is(valid, "true") || span_is(valid, "false")))
        return fail("%s, line %zu: each test needs \"data\", and \"valid\" as true or false",
                    reader->name, reader->line_number);
    return add_instance(reader, one, span_is(valid, "true"), data);
}

static int parse_member(const struct reader *reader, struct json_text *json, struct span key,
                        struct schema_case *one)
{
    if (span_is(key, "\"tests\"")) {
        int code = EXIT_OK;
        for (size_t i = 0; code == EXIT_OK && json_text_item(json, i); i++)
            code = parse_test(reader, json, one);
        return code;
    }
    struct span value = json_text_value(json, NULL);
    if (span_is(key, "\"schema\"")) one->schema = value;
    if (span_is(key, "\"id\"") && !json->error && value.bytes[0] == '"')
        snprintf(one->id, sizeof one->id, "%.*s", (int)value.n_bytes - 2, value.bytes + 1);
    return EXIT_OK;
}

static int parse_line(const struct reader *reader, const char *text, struct schema_case *one)
{
    snprintf(one->id, sizeof one->id, "line %zu", reader->line_number);
    struct json_text json = {.at = text};
    struct span key;
    for (size_t i = 0; json_text_member(&json, i, &key); i++)
        TRY(parse_member(reader, &json, key, one));
    if (json.error || json.at != reader->line + reader->n_bytes)
        return fail("%s, line %zu, column %zu: expected %s; each line holds one JSON object",
                    reader->name, reader->line_number, (size_t)(json.at - text) + 1,
                    json.error ? json.error : "the end of the line");
    if (one->schema.bytes) return EXIT_OK;
    return fail("%s, line %zu: there is no \"schema\"", reader->name, reader->line_number);
}

static int visit_line(struct reader *reader, case_fn visit, void *user)
{
    const char *text = reader->line + bom_length(reader->line, reader->n_bytes);
    if (text + strspn(text, " \t\r") == reader->line + reader->n_bytes) return EXIT_OK;
    reader->n_cases++;

    struct schema_case one = {0};
    int code = parse_line(reader, text, &one);
    if (code == EXIT_OK) code = visit(&one, user);
    for (size_t i = 0; i < one.n_instances; i++) {
        free(one.instances[i].text);
        bough_free(one.instances[i].tokens);
    }
    free(one.instances);
    return code;
}

/* ---- The file ---------------------------------------------------------------------------- */

static int read_line(struct reader *reader)
{
    reader->line_number++;
    reader->n_bytes = 0;
    for (int byte; (byte = gzgetc(reader->file)) >= 0 && byte != '\n';) {
        if (reader->n_bytes == BOUGH_MAX_TEXT_BYTES)
            return fail("%s, line %zu is longer than the limit of %zu bytes", reader->name,
                        reader->line_number, BOUGH_MAX_TEXT_BYTES);
        reader->line[reader->n_bytes++] = (char)byte;
    }
    reader->line[reader->n_bytes] = '\0';

    int error;
    const char *message = gzerror(reader->file, &error), *cause = strrchr(message, ':');
    if (error == Z_OK) return EXIT_OK;
    return fail("cannot read %s: %s", reader->name, cause ? cause + 2 : message);
}

int maskbench_read(const char *path, const bough_model *model, case_fn visit, void *user)
{
    bool is_stdin = input_is_stdin(path);
    if (is_stdin && isatty(STDIN_FILENO)) return fail("give a FILE of JSON lines, or pipe one in");
    struct reader reader = {.name = input_name(path), .model = model};
    reader.file = is_stdin ? gzdopen(STDIN_FILENO, "rb") : gzopen(path, "rb");
    if (!reader.file) return fail("cannot read %s: %s", reader.name, strerror(errno));

    reader.line = malloc(BOUGH_MAX_TEXT_BYTES + 1); /* pages that stay unwritten cost nothing */
    int code = reader.line ? EXIT_OK : fail("out of memory");
    while (code == EXIT_OK && !gzeof(reader.file)) {
        code = read_line(&reader);
        if (code == EXIT_OK) code = visit_line(&reader, visit, user);
    }
    free(reader.line);
    gzclose(reader.file);
    if (code == EXIT_OK && reader.n_cases == 0) return fail("%s has no schemas", reader.name);
    return code;
}

/* ---- Exporting --------------------------------------------------------------------------- */

/* Tokens are given in hexadecimal, since they need not be whole characters. */
static int print_vocabulary(const bough_model *model)
{
    bough_model_info info;
    bough_model_get_info(model, &info, sizeof info);
    fputs("{\"vocabulary\": [", stdout);
    for (bough_token token = 0; token < info.n_vocab; token++) {
        const char *bytes;
        size_t n_bytes;
        bough_status status = bough_token_get_bytes(model, token, &bytes, &n_bytes);
        if (status != BOUGH_OK) return exit_code(status);
        fputs(token ? ", \"" : "\"", stdout);
        for (size_t i = 0; i < n_bytes; i++) printf("%02x", (unsigned char)bytes[i]);
        putchar('"');
    }
    printf("], \"end\": %d}\n", next_end_token(model, BOUGH_NO_TOKEN));
    return EXIT_OK;
}

static int print_case(const struct schema_case *one, void *unused)
{
    (void)unused;
    fputs("{\"schema\": ", stdout);
    fwrite(one->schema.bytes, 1, one->schema.n_bytes, stdout);
    fputs(", \"tests\": [", stdout);
    for (size_t i = 0; i < one->n_instances; i++) {
        const struct instance *instance = &one->instances[i];
        printf("%s{\"valid\": %s, \"tokens\": [", i ? ", " : "",
               instance->valid ? "true" : "false");
        for (size_t t = 0; t < instance->n_tokens; t++)
            printf("%s%d", t ? ", " : "", instance->tokens[t]);
        fputs("]}", stdout);
    }
    puts("]}");
    return EXIT_OK;
}

int maskbench_export(const char *path, const bough_model *model)
{
    int code = print_vocabulary(model);
    return code == EXIT_OK ? maskbench_read(path, model, print_case, NULL) : code;
}
