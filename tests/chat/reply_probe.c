/* Reads replies for the tests in Python, which send a JSON object a line and get one back.
 *
 * A request has "template" and "tools", both text, and may have "required" (true), "format" (a
 * schema's text) and "reasoning" (a bough_reasoning). Each of its "texts" is read, and so are
 * "n_random" more, drawn by the grammar from "pieces" with "seed". "messages", as text, are
 * rendered with the tools. */
#include "chat/builder.h"
#include "support/test.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PIECES = 2000, MAX_TRIES = 400 };

static const char *text_at(const json_t *request, const char *key)
{
    return json_string_value(json_object_get(request, key));
}

static json_int_t number_at(const json_t *request, const char *key)
{
    return json_integer_value(json_object_get(request, key));
}

static json_t *read_reply(bough_reply_form *form, const char *text)
{
    bough_matcher *matcher;
    bough_reply *reply;
    bough_reply_parts parts;
    assert_ok(bough_matcher_create(bough_reply_form_get_grammar(form), &matcher));
    bool accepted = bough_matcher_accept_bytes(matcher, text, strlen(text), NULL) == BOUGH_OK &&
                    bough_matcher_is_complete(matcher);
    assert_ok(bough_reply_create(form, &reply));
    for (const char *c = text; *c; c++) assert_ok(bough_reply_feed(reply, c, 1, NULL, NULL));
    assert_ok(bough_reply_finish(reply, NULL, NULL));
    assert_ok(bough_reply_get_parts(reply, &parts, sizeof parts));
    json_t *calls = json_array();
    for (size_t i = 0; i < parts.n_calls; i++)
        json_array_append_new(calls,
                              json_pack("[ss]", parts.calls[i].name, parts.calls[i].arguments));
    json_t *result = json_pack("{ss sb ss ss so}", "text", text, "accepted", accepted, "reasoning",
                               parts.reasoning, "content", parts.content, "calls", calls);
    bough_reply_free(reply);
    bough_matcher_free(matcher);
    return result;
}

/* Adds what is forced, or else a piece that is allowed. False if it finds none. */
static bool draw_more(bough_matcher *matcher, const json_t *pieces, struct rng *rng,
                      struct builder *text)
{
    char forced[64];
    const char *bytes = forced;
    size_t n_bytes;
    assert_ok(bough_matcher_get_forced_bytes(matcher, forced, sizeof forced, &n_bytes));
    for (int n_tries = 0; n_tries < MAX_TRIES; n_tries++) {
        if (n_bytes > 0 && bough_matcher_accept_bytes(matcher, bytes, n_bytes, NULL) == BOUGH_OK) {
            build_bytes(text, bytes, n_bytes);
            return true;
        }
        bytes = json_string_value(json_array_get(pieces, rng_next(rng) % json_array_size(pieces)));
        n_bytes = strlen(bytes);
    }
    return false;
}

/* Adds nothing if the draw does not come to an end. */
static void draw_reply(bough_reply_form *form, const json_t *pieces, struct rng *rng,
                       json_t *replies)
{
    bough_matcher *matcher;
    assert_ok(bough_matcher_create(bough_reply_form_get_grammar(form), &matcher));
    struct builder text = {0};
    for (int n = 0; n < MAX_PIECES && draw_more(matcher, pieces, rng, &text); n++)
        if (bough_matcher_is_complete(matcher) && rng_int(rng, 0, 15) == 0) break;
    if (bough_matcher_is_complete(matcher))
        json_array_append_new(replies, read_reply(form, built_text(&text)));
    bough_free(text.bytes);
    bough_matcher_free(matcher);
}

static bough_status answer(const json_t *request, bough_template **chat, json_t *response)
{
    const char *source = text_at(request, "template");
    bough_template_info info;
    TRY(bough_template_create(NULL, source, strlen(source), chat));
    TRY(bough_template_get_info(*chat, &info, sizeof info));
    json_object_set_new(response, "takes_tools", json_boolean(info.takes_tools));

    bough_reply_form_options options;
    bough_reply_form_options_init(&options, sizeof options);
    options.tools = text_at(request, "tools");
    options.max_calls = 3;
    if (json_is_true(json_object_get(request, "required")))
        options.tool_choice = BOUGH_TOOLS_REQUIRED;
    options.reasoning = (bough_reasoning)number_at(request, "reasoning");
    options.format_kind = BOUGH_GRAMMAR_SCHEMA;
    options.format = text_at(request, "format");
    options.n_format_bytes = options.format ? strlen(options.format) : 0;
    bough_reply_form *form;
    TRY(bough_reply_form_create(*chat, &options, &form));

    json_t *replies = json_array(), *texts = json_object_get(request, "texts");
    for (size_t i = 0; i < json_array_size(texts); i++)
        json_array_append_new(replies,
                              read_reply(form, json_string_value(json_array_get(texts, i))));
    struct rng rng = {(uint64_t)number_at(request, "seed")};
    for (json_int_t i = 0; i < number_at(request, "n_random"); i++)
        draw_reply(form, json_object_get(request, "pieces"), &rng, replies);
    json_object_set_new(response, "replies", replies);
    bough_reply_form_free(form);

    if (!text_at(request, "messages")) return BOUGH_OK;
    bough_chat_options layout;
    bough_chat_options_init(&layout, sizeof layout);
    layout.tools = options.tools;
    char *prompt;
    TRY(bough_template_render(*chat, text_at(request, "messages"), &layout, &prompt, &(size_t){0}));
    json_object_set_new(response, "prompt", json_string(prompt));
    bough_free(prompt);
    return BOUGH_OK;
}

int main(void)
{
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;) {
        json_t *request = json_loads(line, 0, NULL), *response = json_object();
        bough_template *chat = NULL;
        bough_status status = answer(request, &chat, response);
        json_object_set_new(response, "error",
                            json_string(status == BOUGH_OK ? "" : bough_last_error()));
        json_dumpf(response, stdout, JSON_ENSURE_ASCII);
        putchar('\n');
        bough_template_free(chat);
        json_decref(request);
        json_decref(response);
    }
    free(line);
    return 0;
}
