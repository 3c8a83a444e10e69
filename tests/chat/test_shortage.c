/* Tokenising, templates and replies, with each allocation failed in turn. */
#include "base/util.h"
#include "chat/dialects.h"
#include "chat/vocabulary.h"
#include "support/shortage.h"
#include "support/spellings.h"

#include <string.h>

static const char CONVERSATION[] =
    "[{\"role\": \"system\", \"content\": \"<s>\"}, {\"role\": \"user\", \"content\": [{\"type\": "
    "\"image\"}, {\"type\": \"text\", \"text\": \"the cat\"}]}, {\"role\": \"assistant\", "
    "\"content\": \"aa\", \"tool_calls\": [{\"id\": \"1\", \"function\": {\"name\": \"f\", "
    "\"arguments\": \"{\\\"a\\\": 3}\"}}, {\"id\": \"2\", \"function\": {\"name\": \"f\"}}]}, "
    "{\"role\": "
    "\"tool\", \"tool_call_id\": \"1\", \"content\": \"done\"}]";

static const char ONE_TOOL[] = "[{\"type\": \"function\", \"function\": {\"name\": \"water_bed\", "
                               "\"parameters\": {\"required\": [\"bed\"]}}}]";

static const bough_segment picture[] = {{(const bough_token[]){9, 10}, .n = 2}};
static const bough_attachment attachment = {0, picture, 1};

static bough_model *model;
static bough_template *chat;
static enum style style;

static void note_stream(bough_segment *segments, size_t n_segments)
{
    for (size_t i = 0; i < n_segments; i++) NOTE_ARRAY(segments[i].tokens, segments[i].n);
    bough_free(segments);
}

static void tokenize(void)
{
    static const char text[] = "the<s> cat<tool>é zebra\n";
    bough_token *tokens;
    size_t n;
    for (unsigned flags = 0; flags <= (BOUGH_TOKENIZE_CONTROL | BOUGH_TOKENIZE_CONTINUE); flags++) {
        SURVIVE(bough_tokenize(model, text, strlen(text), flags, &tokens, &n));
        NOTE_ARRAY(tokens, n);
        bough_free(tokens);
    }
    const bough_message messages[] = {{"system", "a<tool>b", 8}, {"user", "x<s>", 4}};
    SURVIVE(bough_tokenize_chat(model, messages, 2, &tokens, &n));
    NOTE_ARRAY(tokens, n);
    bough_free(tokens);

    bough_chat_options options = {sizeof options, .attachments = &attachment, .n_attachments = 1,
                                  .continues = true};
    bough_segment *segments;
    SURVIVE(bough_chat_lay_out(model, messages + 1, 1, &options, &segments, &n));
    note_stream(segments, n);
}

TEST(tokenising)
{
    fail_each_allocation(tokenize, NULL);
}

static void lay_out(void)
{
    bough_chat_options options = {sizeof options, ONE_TOOL, "{\"enable_thinking\": true}",
                                  &attachment, .n_attachments = 1};
    bough_segment *segments;
    size_t n;
    SURVIVE(bough_template_lay_out(chat, CONVERSATION, &options, &segments, &n));
    note_stream(segments, n);
}

/* What was learnt of a template shows in how it lays out a conversation and reads a reply. */
static void note_dialect(void)
{
    bough_chat_options options = {sizeof options, .tools = ONE_TOOL};
    char *text;
    size_t n_bytes;
    assert_ok(bough_template_render(chat, CONVERSATION, &options, &text, &n_bytes));
    NOTE_ARRAY(text, n_bytes);
    bough_free(text);
    bough_reply_form_options tools = tool_options();
    tools.tools = ONE_TOOL;
    bough_reply_form *form;
    assert_ok(bough_reply_form_create(chat, &tools, &form));
    text = reply_summary(form, STYLES[style].calls, strlen(STYLES[style].calls), NULL);
    NOTE_ARRAY(text, strlen(text));
    bough_free(text);
    bough_reply_form_free(form);
}

static void compile(void)
{
    const char *text = STYLES[style].template;
    bough_template_info info;
    SURVIVE(bough_template_create(model, text, strlen(text), &chat));
    SURVIVE(bough_template_get_info(chat, &info, sizeof info));
    NOTE(info.takes_tools);
    note_dialect();
    bough_template_free(chat);
}

TEST(compiling_templates)
{
    style = FENCES;
    fail_each_allocation(compile, NULL);
}

TEST(laying_out_in_each_style)
{
    for (style = 0; style < N_STYLES; style++) {
        chat = style_template(model, style);
        fail_each_allocation(lay_out, NULL);
        bough_template_free(chat);
    }
}

static void render(void)
{
    bough_chat_options options = {sizeof options, .end = BOUGH_CHAT_OPEN};
    char *text;
    size_t n_bytes;
    SURVIVE(bough_template_render(chat, "[{\"role\": \"user\", \"content\": \"b a\"}]", &options,
                                  &text, &n_bytes));
    NOTE_ARRAY(text, n_bytes);
    bough_free(text);
}

TEST(rendering)
{
    static const char text[] =
        "{% macro f(x) %}{{ x.split() | sort | tojson }}{{ '%5.1f' % 2 }}{% endmacro %}"
        "{{ ('a' * 100000) | length }}"
        "{{ strftime_now('%%') }}{% for m in messages %}{{ f(m.content) }}{{ m.content }}"
        "{% endfor %}";
    assert_ok(bough_template_create(NULL, text, strlen(text), &chat));
    fail_each_allocation(render, NULL);
    bough_template_free(chat);
}

/* After a failure a reply reads nothing more, so it is begun again. */
static bough_reply *read_reply(bough_reply_form *form, const char *text)
{
    bough_reply *reply;
    SURVIVE(bough_reply_create(form, &reply));
    const bough_token first = token_spelt(model, "<");
    if (!STARVED(bough_reply_feed_token(reply, first, NULL, NULL)) &&
        !STARVED(bough_reply_feed(reply, text + 1, strlen(text + 1), NULL, NULL)) &&
        !STARVED(bough_reply_finish(reply, NULL, NULL)))
        return reply;
    assert_fails(bough_reply_feed(reply, "a", 1, NULL, NULL), BOUGH_ENOMEM, "earlier");
    bough_reply_free(reply);
    assert_ok(bough_reply_create(form, &reply));
    assert_ok(bough_reply_feed(reply, text, strlen(text), NULL, NULL));
    assert_ok(bough_reply_finish(reply, NULL, NULL));
    return reply;
}

static void parse(void)
{
    static const char text[] = "<think>a</think>\n\n<tool_call>\n{\"name\": \"water_bed\", "
                               "\"arguments\": {\"bed\": 3}}\n</tool_call>";
    bough_reply_form_options options = tool_options();
    options.tools = ONE_TOOL;
    set_format(&options, BOUGH_GRAMMAR_REGEX, "a");
    bough_reply_form *form;
    bough_reply_parts parts;
    SURVIVE(bough_reply_form_create(chat, &options, &form));
    assert_true(form_accepts(form, text, strlen(text)));
    bough_reply *reply = read_reply(form, text);
    SURVIVE(bough_reply_get_parts(reply, &parts, sizeof parts));
    assert_int_equal(parts.n_calls, 1);
    char *summary = parts_summary(reply);
    NOTE_ARRAY(summary, strlen(summary));
    bough_free(summary);
    bough_reply_free(reply);
    bough_reply_form_free(form);
}

TEST(replies)
{
    chat = style_template(model, TAGS);
    fail_each_allocation(parse, NULL);
    bough_template_free(chat);
}

int main(void)
{
    model = sentencepiece_load((struct sentencepiece){.template = STYLES[PLAIN].template});
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tokenising),
        cmocka_unit_test(compiling_templates),
        cmocka_unit_test(laying_out_in_each_style),
        cmocka_unit_test(rendering),
        cmocka_unit_test(replies),
    };
    int n_failed = cmocka_run_group_tests(tests, NULL, NULL);
    bough_model_free(model);
    return n_failed;
}
