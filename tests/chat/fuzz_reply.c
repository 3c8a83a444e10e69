/* A libFuzzer target: a reply gives the same parts however it is cut, and in one that the grammar
 * accepts, every call is whole and fits its schema. The first byte chooses the form. */
#include "chat/dialects.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

enum { N_REASONINGS = 3, N_FORMATS = 3, N_FORMS = N_STYLES * N_REASONINGS * N_FORMATS };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bough_reply_form *form_at(size_t index)
{
    static bough_reply_form *forms[N_FORMS];
    if (forms[index]) return forms[index];
    bough_reply_form_options options = tool_options();
    options.reasoning = (bough_reasoning)(index / N_STYLES % N_REASONINGS);
    size_t format = index / N_STYLES / N_REASONINGS;
    if (format == 1) set_format(&options, BOUGH_GRAMMAR_SCHEMA, "{}");
    if (format == 2) set_format(&options, BOUGH_GRAMMAR_REGEX, "(?!\\s*<think>)[^]*");
    return forms[index] = style_form((enum style)(index % N_STYLES), &options);
}

static bool fits(const bough_tool_call *call)
{
    json_t *arguments = json_loadb(call->arguments, call->n_argument_bytes, 0, NULL);
    int value = 1;
    int failed = strcmp(call->name, "water_bed") == 0
                     ? json_unpack(arguments, "{si!}", "bed", &value)
                     : json_unpack(arguments, "{sb!}", "wide", &(int){0});
    json_decref(arguments);
    return call->complete && !failed && value >= 1 && value <= 9;
}

static void check_calls(bough_reply_form *form, const char *text, size_t n_bytes)
{
    bough_reply *reply;
    bough_reply_parts parts;
    assert_ok(bough_reply_create(form, &reply));
    assert_ok(bough_reply_feed(reply, text, n_bytes, NULL, NULL));
    assert_ok(bough_reply_finish(reply, NULL, NULL));
    assert_ok(bough_reply_get_parts(reply, &parts, sizeof parts));
    for (size_t i = 0; i < parts.n_calls; i++)
        if (!fits(&parts.calls[i])) abort();
    bough_reply_free(reply);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0) return 0;
    size_t index = data[0] % N_FORMS;
    bough_reply_form *form = form_at(index);

    /* The byte 0xFF stands for the style's calls, which no mutation would hit on; 0xFE and the
     * byte after it, for that many of their first bytes. */
    const char *calls = STYLES[index % N_STYLES].calls;
    char *text = malloc(size * strlen(calls)), *end = text;
    if (!text) return 0;
    for (size_t i = 1; i < size; i++) {
        size_t n_bytes = data[i] == 0xFF                   ? strlen(calls)
                         : data[i] == 0xFE && i + 1 < size ? strnlen(calls, data[++i])
                                                           : 0;
        end = n_bytes ? mempcpy(end, calls, n_bytes) : mempcpy(end, &data[i], 1);
    }
    size_t n_bytes = (size_t)(end - text);

    char *whole = reply_summary(form, text, n_bytes, NULL);
    char *cut = reply_summary(form, text, n_bytes, &(struct rng){size});
    if (strcmp(whole, cut) != 0) abort();
    if (form_accepts(form, text, n_bytes)) check_calls(form, text, n_bytes);
    bough_free(whole);
    bough_free(cut);
    free(text);
    return 0;
}
