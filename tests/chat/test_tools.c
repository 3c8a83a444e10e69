/* Tools in conversations, and tools and formats that are refused. */
#include "base/alloc.h"
#include "base/util.h"
#include "chat/builder.h"
#include "chat/dialects.h"
#include "chat/vocabulary.h"

#include <string.h>

#define PAST_CALL(id, name, arguments)                                                             \
    "{\"id\": \"" id "\", \"type\": \"function\", \"function\": {\"name\": \"" name                \
    "\", \"arguments\": \"" arguments "\"}}"
#define RESULT(id, text)                                                                           \
    "{\"role\": \"tool\", \"tool_call_id\": \"" id "\", \"content\": \"" text "\"}"
#define BED_CALL PAST_CALL("call_first_of_two", "water_bed", "{\\\"bed\\\":3}")
#define VENT_CALL PAST_CALL("abcdefgh2", "open_vent", "{\\\"wide\\\":true}")
#define BED_RESULT RESULT("call_first_of_two", "wet")
#define VENT_RESULT RESULT("abcdefgh2", "airy")

static const char CONVERSATION[] =
    "[{\"role\": \"system\", \"content\": \"Be brief.\"}, {\"role\": \"user\", \"content\": "
    "\"Go.\"},"
    " {\"role\": \"assistant\", \"content\": \"On it.\", \"tool_calls\": [" BED_CALL ", " VENT_CALL
    "]}, " BED_RESULT ", " VENT_RESULT ", {\"role\": \"user\", \"content\": [{\"type\": \"text\","
    " \"text\": \"And?\"}]}]";

static char *rendered(enum style style, const char *messages, const char *tools)
{
    bough_template *chat = style_template(NULL, style);
    bough_chat_options options;
    bough_chat_options_init(&options, sizeof options);
    options.tools = tools;
    char *text;
    assert_ok(bough_template_render(chat, messages, &options, &text, &(size_t){0}));
    bough_template_free(chat);
    return text;
}

TEST(a_template_without_tools_gets_plain_messages)
{
    char *text = rendered(PLAIN, CONVERSATION, NULL);
    char *expected =
        mem_printf("<|system|>Be brief.<|end|><|user|>Go.<|end|><|assistant|>On it.\n%s"
                   "<|end|><|user|>The tool returned:\nwet\n\n"
                   "The tool returned:\nairy\n\nAnd?<|end|><|assistant|>",
                   STYLES[PLAIN].calls);
    assert_string_equal(text, expected);
    bough_free(text);
    bough_free(expected);
}

TEST(every_style_shows_all_of_a_conversation_once_and_in_order)
{
    static const char *const WORDS[] = {"Go.", "On it.", "{\"bed\": 3}", "{\"wide\": true}",
                                        "wet", "airy",   "And?"};
    for (enum style style = 0; style < N_STYLES; style++) {
        char *text = rendered(style, CONVERSATION, TOOLS);
        const char *listed = strstr(text, "Opens the vent."), *at = text;
        CHECK(listed && !strstr(listed + 1, "Opens the vent.") && strstr(text, "Be brief."), "%s",
              text);
        for (size_t i = 0; i < COUNT_OF(WORDS); i++) {
            at = strstr(at, WORDS[i]);
            CHECK(at && !strstr(at + 1, WORDS[i]), "'%s' in %s", WORDS[i], text);
        }
        bool is_instructed = strstr(text, "tool_name");
        assert_int_equal(is_instructed, style == PLAIN || style == FENCES || style == XML);
        bough_free(text);
    }
}

TEST(the_instruction_has_the_form_that_is_parsed)
{
    bough_reply_form_options options = tool_options();
    options.tools = "[{\"type\": \"function\", \"function\": {\"name\": \"tool_name\"}}]";
    for (const enum style *style = (enum style[]){PLAIN, FENCES, N_STYLES}; *style != N_STYLES;
         style++) {
        char *text = rendered(*style, "[{\"role\": \"user\", \"content\": \"a\"}]", options.tools);
        bough_reply_form *form = style_form(*style, &options);
        char *summary = reply_summary(form, text, strlen(text), NULL);
        CHECK(strstr(summary, "|tool_name {"), "%s", summary);
        bough_free(summary);
        bough_reply_form_free(form);
        bough_free(text);
    }
}

TEST(only_the_markup_that_is_added_becomes_tokens)
{
    bough_model *model = sentencepiece_load((struct sentencepiece){0});
    /* It writes calls around the token <tool>, and lists no tools. */
    const char *source = strstr(STYLES[BRACKETS].template, "{% for");
    bough_template *chat;
    assert_ok(bough_template_create(model, source, strlen(source), &chat));
    bough_chat_options options;
    bough_chat_options_init(&options, sizeof options);
    options.tools = "[{\"type\": \"function\", \"function\": {\"name\": \"a\", \"description\": "
                    "\"<tool>\"}}]";
    bough_segment *run;
    assert_ok(bough_template_lay_out(chat, "[{\"role\": \"system\", \"content\": \"<tool>\"}]",
                                     &options, &run, &(size_t){0}));
    struct tokens tag =
        tokens_of(model, "<tool>", BOUGH_TOKENIZE_CONTROL | BOUGH_TOKENIZE_CONTINUE);
    size_t n_tags = 0;
    for (size_t i = 0; i < run->n; i++) n_tags += run->tokens[i] == tag.items[0];
    assert_int_equal(n_tags, 1);
    bough_free(tag.items);
    bough_free(run);
    bough_template_free(chat);
    bough_model_free(model);
}

TEST(images_keep_their_places_in_a_rewritten_message)
{
    char *text =
        rendered(PLAIN,
                 "[" BED_RESULT ", {\"role\": \"user\", \"content\": [{\"type\": \"image\"},"
                 " {\"type\": \"text\", \"text\": \"a\"}, {\"type\": \"text\", \"text\": \"b\"}]}]",
                 NULL);
    assert_string_equal(text, "<|user|>The tool returned:\nwet\n\n\uFFFCa\nb<|end|>"
                              "<|assistant|>");
    bough_free(text);
}

static void assert_refused(const bough_reply_form_options *options, bough_status status,
                           const char *start, const char *words)
{
    bough_template *chat = style_template(NULL, TAGS);
    assert_fails(bough_reply_form_create(chat, options, &(bough_reply_form *){0}), status, words);
    CHECK(strncmp(bough_last_error(), start, strlen(start)) == 0, "%s", bough_last_error());
    bough_template_free(chat);
}

#define TOOL(name, parameters)                                                                     \
    "{\"type\": \"function\", \"function\": {\"name\": \"" name "\", \"parameters\": " parameters  \
    "}}"
#define TAG_POT(schema)                                                                            \
    "[" TOOL("rest", "{}") ", " TOOL("tag_pot", "{\"properties\": {\"tag\": " schema               \
                                                "}, \"required\": [\"tag\"]}") "]"

TEST(b46_a_schema_is_enforced_or_refused_by_name)
{
    bough_reply_form_options options = tool_options();
    options.tools = TAG_POT("{\"type\": \"string\", \"pattern\": \"^(?!x)[a-z]{3}$\"}");
    bough_reply_form *form = style_form(BARE, &options);
    char call[] = "{\"name\": \"tag_pot\", \"parameters\": {\"tag\": \"oak\"}}";
    assert_true(form_accepts(form, call, strlen(call)));
    *strstr(call, "oak") = 'x';
    assert_false(form_accepts(form, call, strlen(call)));
    bough_reply_form_free(form);

    options.tools = TAG_POT("{\"pattern\": \"(?<!x)a\"}");
    assert_refused(&options, BOUGH_EUNSUPPORTED,
                   "tools: `tag_pot`: ", "`pattern` at #/properties/tag/pattern");
    options.tools = TAG_POT("false");
    assert_refused(&options, BOUGH_EGRAMMAR, "tools: `tag_pot`: ", "no JSON value");

    bough_grammar_options lenient;
    bough_grammar_options_init(&lenient, sizeof lenient);
    lenient.lenient = true;
    options.grammar_options = &lenient;
    options.tools = TAG_POT("{\"pattern\": \"(?<!x)a\"}");
    bough_reply_form_free(style_form(BARE, &options));
}

TEST(b45_a_broken_format_is_refused)
{
    bough_reply_form_options options = tool_options();
    for (options.tool_choice = 0; options.tool_choice < BOUGH_TOOLS_NAMED; options.tool_choice++) {
        set_format(&options, BOUGH_GRAMMAR_SCHEMA,
                   "{\"type\": \"string\", \"pattern\": \"^(oak$\"}");
        assert_refused(&options, BOUGH_EGRAMMAR, "format: ", "`pattern`");
        set_format(&options, BOUGH_GRAMMAR_GBNF, "root ::= nowhere");
        assert_refused(&options, BOUGH_EGRAMMAR, "format: line 1, column 10", "`nowhere`");
        set_format(&options, BOUGH_GRAMMAR_GBNF, "root ::= calls");
        assert_refused(&options, BOUGH_EGRAMMAR, "format: ", "`calls`");
        set_format(&options, BOUGH_GRAMMAR_REGEX, "a\xFF");
        assert_refused(&options, BOUGH_EGRAMMAR, "format: ", "offset 1");
    }
}

TEST(bad_tools_are_refused)
{
    static const char *const cases[][2] = {
        {"[", "line 1"},
        {"{}", "an array"},
        {"[{\"name\": \"a\"}]", "tool 0 is not"},
        {"[" TOOL("a", "{}") ", " TOOL("", "{}") "]", "tool 1 needs a `name`"},
        {"[" TOOL("a\\\"", "{}") "]", "needs a `name`"},
        {"[" TOOL("a\\u0000", "{}") "]", "needs a `name`"},
        {"[" TOOL("a", "{}") ", " TOOL("a", "{}") "]", "two are named `a`"},
        {"[" TOOL("a", "3") "]", "`a`: its `parameters`"},
        {"[" TOOL("a", "{\"type\": \"string\"}") "]", "`a`: the `type`"},
    };
    bough_reply_form_options options = tool_options();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        options.tools = cases[i][0];
        assert_refused(&options, BOUGH_EINVAL, "tools: ", cases[i][1]);
    }
    options = tool_options();
    options.tool_choice = BOUGH_TOOLS_NAMED;
    options.tool_name = "absent";
    assert_refused(&options, BOUGH_EINVAL, "tool_choice: ", "`absent`");
    options.tool_choice = BOUGH_TOOLS_REQUIRED;
    options.tools = NULL;
    assert_refused(&options, BOUGH_EINVAL, "tool_choice: ", "no tools");
}

TEST(the_most_tools_have_definitions_of_their_own)
{
    struct builder tools = {0};
    bough_reply_form_options options = tool_options();
    for (size_t i = 0; i <= BOUGH_MAX_TOOLS; i++) {
        char *tool = mem_printf(
            "%s" TOOL("t%zu", "{\"properties\": {\"a\": {\"$ref\": \"#/$defs/x\"}}, \"$defs\": "
                              "{\"x\": {\"const\": %zu}}}") "]",
            i ? "," : "[", i, i);
        tools.n_bytes -= i > 0;
        build_text(&tools, tool);
        bough_free(tool);
        options.tools = tools.bytes;
        if (i != BOUGH_MAX_TOOLS - 1) continue;
        bough_reply_form *form = style_form(BARE, &options);
        char call[] = "{\"name\": \"t500\", \"parameters\": {\"a\": 500}}";
        assert_true(form_accepts(form, call, strlen(call)));
        *strchr(call, '5') = '4';
        assert_false(form_accepts(form, call, strlen(call)));
        bough_reply_form_free(form);
    }
    assert_refused(&options, BOUGH_ELIMIT, "tools: ", "513");
    bough_free(tools.bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_template_without_tools_gets_plain_messages),
        cmocka_unit_test(every_style_shows_all_of_a_conversation_once_and_in_order),
        cmocka_unit_test(the_instruction_has_the_form_that_is_parsed),
        cmocka_unit_test(only_the_markup_that_is_added_becomes_tokens),
        cmocka_unit_test(images_keep_their_places_in_a_rewritten_message),
        cmocka_unit_test(b46_a_schema_is_enforced_or_refused_by_name),
        cmocka_unit_test(b45_a_broken_format_is_refused),
        cmocka_unit_test(bad_tools_are_refused),
        cmocka_unit_test(the_most_tools_have_definitions_of_their_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
