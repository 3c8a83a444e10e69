/* Jansson checks a line and decodes its prompt. The other fields are taken from the text, so that
 * an id or a seed keeps every digit. */
#include "line.h"

#include "program.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static struct span find_field(const char *text, const char *quoted_name)
{
    struct json_text json = {text, NULL};
    struct span key;
    for (size_t i = 0; json_text_member(&json, i, &key); i++) {
        struct span value = json_text_value(&json, NULL);
        if (span_is(key, quoted_name) && !span_is(value, "null")) return value;
    }
    return (struct span){0};
}

/* It may be in quotes, as the seed of a result is, or end in ".0", as from a table with gaps. */
static bool read_whole(struct span span, uint64_t *number)
{
    size_t n_quotes = *span.bytes == '"';
    char *end;
    errno = 0;
    *number = strtoull(span.bytes + n_quotes, &end, 10);
    if (errno || !isdigit((unsigned char)span.bytes[n_quotes])) return false;
    if (*end == '.') end += 1 + strspn(end + 1, "0");
    return end + n_quotes == span.bytes + span.n_bytes;
}

static int read_settings(const char *text, struct line *line)
{
    struct span seed = find_field(text, "\"seed\""), limit = find_field(text, "\"max_tokens\"");
    line->seed.given = seed.n_bytes > 0;
    if (seed.n_bytes && !read_whole(seed, &line->seed.value))
        return fail("\"seed\" has to be a whole number from 0 to %" PRIu64, UINT64_MAX);
    uint64_t n_tokens = 0;
    if (limit.n_bytes && (!read_whole(limit, &n_tokens) || n_tokens < 1 || n_tokens > INT32_MAX))
        return fail("\"max_tokens\" has to be a whole number from 1 to %d", INT32_MAX);
    line->max_tokens = (int32_t)n_tokens;
    return EXIT_OK;
}

static int read_fields(const char *text, const json_t *root, struct line *line)
{
    if (!json_is_object(root)) return fail("it is not a JSON object, such as {\"prompt\": \"Hi\"}");
    line->id = find_field(text, "\"id\"");
    line->messages = find_field(text, "\"messages\"");
    json_t *prompt = json_object_get(root, "prompt");
    if (json_is_null(prompt)) prompt = NULL;
    if (prompt && line->messages.n_bytes) return fail("it has both \"prompt\" and \"messages\"");
    if (!prompt && !line->messages.n_bytes)
        return fail("it has neither \"prompt\" nor \"messages\"");
    if (prompt && !json_is_string(prompt)) return fail("\"prompt\" has to be a string");
    if (!prompt && *line->messages.bytes != '[') return fail("\"messages\" has to be an array");
    line->prompt = json_incref(prompt);
    return read_settings(text, line);
}

int line_parse(const char *text, size_t n_bytes, struct line *line)
{
    *line = (struct line){0};
    if (memchr(text, '\0', n_bytes)) return fail("it has a NUL byte; the file has to be UTF-8");
    json_error_t error;
    json_t *root = json_loadb(text, n_bytes,
                              JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL |
                                  JSON_REJECT_DUPLICATES,
                              &error);
    if (!root)
        return fail("it is not one whole JSON object: %s, at column %d", error.text, error.column);
    int code = read_fields(text, root, line);
    json_decref(root);
    return code;
}
