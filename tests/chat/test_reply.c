/* Reading replies, and the grammar that holds them to what can be read. */
#include "base/alloc.h"
#include "base/util.h"
#include "chat/builder.h"
#include "chat/dialects.h"
#include "chat/vocabulary.h"

#include <string.h>
#include <time.h>

#define CALL(name, arguments)                                                                      \
    "<tool_call>\n{\"name\": \"" name "\", \"arguments\": " arguments "}\n</tool_call>"
#define BED_CALL CALL("water_bed", "{\"bed\": 3}")
#define BED "|water_bed {\"bed\": 3}"
#define VENT "|open_vent {\"wide\": true}"

static struct rng rng;

enum verdict { REFUSED, ALLOWED };

struct example {
    const char *text, *summary;
    enum verdict verdict; /* the grammar's */
};

static void check_example(bough_reply_form *form, struct example example)
{
    size_t n_bytes = strlen(example.text);
    for (int round = 0; round < 8; round++) {
        char *summary = reply_summary(form, example.text, n_bytes, round ? &rng : NULL);
        CHECK(strcmp(summary, example.summary) == 0, "'%s' gives '%s', not '%s'", example.text,
              summary, example.summary);
        bough_free(summary);
    }
    bool is_allowed =
        !bough_reply_form_get_grammar(form) || form_accepts(form, example.text, n_bytes);
    CHECK(is_allowed == (example.verdict == ALLOWED), "the grammar is wrong on '%s'", example.text);
}

#define CHECK_EXAMPLES(style, options, ...)                                                        \
    do {                                                                                           \
        const struct example examples[] = {__VA_ARGS__};                                           \
        bough_reply_form *form = style_form(style, options);                                       \
        for (size_t i = 0; i < COUNT_OF(examples); i++) check_example(form, examples[i]);          \
        bough_reply_form_free(form);                                                               \
    } while (0)

/* ---- Calls ------------------------------------------------------------------------------- */

TEST(each_style_of_calls_is_learnt)
{
    bough_reply_form_options options = tool_options();
    for (enum style style = 0; style < N_STYLES; style++) {
        const char *calls = style == BARE ? BED : BED VENT;
        char *text = mem_printf("Let me see. \n%s", STYLES[style].calls);
        char *alone = mem_printf("|%s", calls), *summary = mem_printf("|Let me see.%s", calls);
        options.tool_choice = BOUGH_TOOLS_AUTO;
        CHECK_EXAMPLES(style, &options, {STYLES[style].calls, alone, ALLOWED},
                       {text, summary, ALLOWED},
                       {" a < b, {c} [d] ", "| a < b, {c} [d] ", ALLOWED});
        options.tool_choice = BOUGH_TOOLS_REQUIRED;
        CHECK_EXAMPLES(style, &options, {STYLES[style].calls, alone, ALLOWED},
                       {text, summary, REFUSED}, {"", "|", REFUSED});
        bough_free(text);
        bough_free(alone);
        bough_free(summary);
    }
}

TEST(b31_a_call_is_given_as_soon_as_it_is_certain)
{
    bough_reply_form_options options = tool_options();
    bough_reply_form *form = style_form(TAGS, &options);
    bough_reply *reply;
    assert_ok(bough_reply_create(form, &reply));
    bough_reply_form_free(form);

    /* Each byte is replaced by the kind of the last delta that it gives. */
    const char *text = "Hi <t " BED_CALL;
    char kinds[100] = "";
    for (size_t i = 0; text[i]; i++) {
        const bough_delta *deltas;
        size_t n_deltas;
        assert_ok(bough_reply_feed(reply, &text[i], 1, &deltas, &n_deltas));
        kinds[i] = (char)(n_deltas ? "crna"[deltas[n_deltas - 1].kind] : '.');
    }
    assert_string_equal(kinds, "cc...c"
                               "..............................................."
                               "aaaaaaaaaa"
                               "..............");
    assert_ok(bough_reply_finish(reply, NULL, NULL));
    assert_fails(bough_reply_feed(reply, "a", 1, NULL, NULL), BOUGH_EINVAL, "finished");
    bough_reply_free(reply);
}

TEST(arguments_end_with_their_json)
{
    bough_reply_form_options options = tool_options();
    options.tools = "[{\"type\": \"function\", \"function\": {\"name\": \"say\", \"parameters\": "
                    "{\"type\": \"object\"}}}, {\"type\": \"function\", \"function\": {\"name\": "
                    "\"say.all\"}}, {\"type\": \"function\", \"function\": {\"name\": \"木\", "
                    "\"parameters\": {\"properties\": {}, \"required\": []}}}]";
#define TRICKY "{\"a\": \"}\\\"}\\n</tool_call>\\\\\", \"b\": [{\"c\": {}}]}"
    CHECK_EXAMPLES(TAGS, &options, {CALL("say", TRICKY), "||say " TRICKY, ALLOWED},
                   {CALL("say.all", "{}"), "||say.all {}", ALLOWED},
                   {CALL("木", "{}"), "||木 {}", ALLOWED},
                   {CALL("木", "{\"a\": 1}"), "||木 {\"a\": 1}", REFUSED});
}

TEST(broken_or_cut_markup_loses_no_text)
{
    bough_reply_form_options options = tool_options();
    CHECK_EXAMPLES(
        TAGS, &options, {"a <tool_ca", "|a <tool_ca", ALLOWED},
        {"a <tool_call>\n{\"name\": \"wat", "|a <tool_call>\n{\"name\": \"wat", REFUSED},
        {"<tool_call> is a tag", "|<tool_call> is a tag", REFUSED},
        {CALL("absent", "{}"), "|" CALL("absent", "{}"), REFUSED},
        {CALL("water_bed", "3"), "|" CALL("water_bed", "3"), REFUSED},
        {"<tool_call>" BED_CALL, "|<tool_call>" BED, REFUSED},
        {"<tool_call>{\"name\":\"water_bed\",\"arguments\":{\"b", "||water_bed {\"b...", REFUSED},
        {"<tool_call>{\"name\":\"water_bed\",\"arguments\":{\"bed\": 3}}</to", "|" BED, REFUSED},
        {BED_CALL "\nDone.", "|Done." BED, REFUSED},
        {BED_CALL " and " BED_CALL, "|and" BED BED, REFUSED},
        {CALL("water_bed", "{\"bed\": 0}"), "||water_bed {\"bed\": 0}", REFUSED},
        {"a\xE6\x9C<\xFF木\xF0\x9F", "|a\uFFFD<\uFFFD木\uFFFD", REFUSED});
}

TEST(bare_json_is_a_call_only_with_the_name_of_a_tool)
{
    bough_reply_form_options options = tool_options();
    CHECK_EXAMPLES(
        BARE, &options, {"{\"name\": \"Ada\"}", "|{\"name\": \"Ada\"}", ALLOWED},
        {"{\n  \"name\":\"water_bed\", \"parameters\": {\"bed\": 3}}", "|" BED, ALLOWED},
        {"{\"type\": \"function\", \"name\": \"water_bed\", \"parameters\": {\"bed\": 3}}", "|" BED,
         ALLOWED},
        {"{ \"name\" : \"water_bed\", \"parameters\": {}}", "||water_bed {}", REFUSED});
}

TEST(b33_the_choice_of_tools_holds)
{
    const char *two = STYLES[TAGS].calls, *vent = CALL("open_vent", "{\"wide\": true}");
    bough_reply_form_options options = tool_options();
    options.max_calls = 2;
    CHECK_EXAMPLES(TAGS, &options, {two, "|" BED VENT, ALLOWED},
                   {BED_CALL "\n" BED_CALL "\n" BED_CALL, "|" BED BED BED, REFUSED});
    options.max_calls = 1;
    CHECK_EXAMPLES(TAGS, &options, {two, "|" BED VENT, REFUSED}, {vent, "|" VENT, ALLOWED});

    options = tool_options();
    options.tool_choice = BOUGH_TOOLS_NONE;
    CHECK_EXAMPLES(TAGS, &options, {BED_CALL, "|" BED_CALL, REFUSED}, {"Hi", "|Hi", ALLOWED});
    CHECK_EXAMPLES(PLAIN, &options, {"<tool>", "|<tool>", REFUSED}, {"a <b>", "|a <b>", ALLOWED});
    options.tool_choice = BOUGH_TOOLS_NAMED;
    options.tool_name = "water_bed";
    CHECK_EXAMPLES(
        TAGS, &options, {BED_CALL, "|" BED, ALLOWED}, {"Hi", "|Hi", REFUSED},
        {CALL("open_vent", "{\"wide\": true}"), "|" CALL("open_vent", "{\"wide\": true}"), REFUSED},
        {BED_CALL "\n" BED_CALL, "|" BED BED, REFUSED});
}

/* ---- Reasoning and formats --------------------------------------------------------------- */

TEST(reasoning_is_split_off)
{
    CHECK_EXAMPLES(TAGS, NULL, {"<think>\na b\n</think>\n\nc \n", "a b|c \n", ALLOWED},
                   {"\n<think></think>c", "|c", ALLOWED}, {"<think>a </thi", "a </thi|", ALLOWED},
                   {" a <think>b</think>", "| a <think>b</think>", ALLOWED},
                   {" <thin", "| <thin", ALLOWED}, {" \n", "| \n", ALLOWED},
                   {BED_CALL, "|" BED_CALL, ALLOWED});
    CHECK_EXAMPLES(PLAIN, NULL, {"<think>a</think>b", "|<think>a</think>b", ALLOWED});

    bough_reply_form_options options = tool_options();
    CHECK_EXAMPLES(
        TAGS, &options,
        {"<think>Use <tool_call>?</think>\n\n" BED_CALL, "Use <tool_call>?|" BED, ALLOWED},
        {"<think>" BED_CALL, BED_CALL "|", REFUSED}, {"<think>a", "a|", REFUSED},
        {"<think>a</think>" CALL("water_bed", "{}"), "a||water_bed {}", REFUSED});
    options.reasoning = BOUGH_REASONING_OPEN;
    CHECK_EXAMPLES(TAGS, &options, {"a\n</think>\n\nb", "a|b", ALLOWED}, {"a", "a|", REFUSED},
                   {"<think>\na</think>" BED_CALL, "a|" BED, ALLOWED});
    options.reasoning = BOUGH_REASONING_CLOSED;
    options.tool_choice = BOUGH_TOOLS_REQUIRED;
    CHECK_EXAMPLES(TAGS, &options, {"<think></think>" BED_CALL, "|<think></think>" BED, REFUSED});
}

TEST(b34_a_format_holds_for_the_content)
{
    bough_reply_form_options options = tool_options();
    options.tools = NULL;
    set_format(&options, BOUGH_GRAMMAR_SCHEMA, "{\"const\": {\"ok\": true}}");
    CHECK_EXAMPLES(PLAIN, &options, {"{\"ok\": true}", "|{\"ok\": true}", ALLOWED},
                   {" {\"ok\": true}", "| {\"ok\": true}", REFUSED});
    CHECK_EXAMPLES(TAGS, &options, {"{\"ok\":true}", "|{\"ok\":true}", ALLOWED},
                   {"<think>{a</think>\n\n{\"ok\":true}", "{a|{\"ok\":true}", ALLOWED},
                   {"<think>a</think>\n{\"ok\":true}", "a|{\"ok\":true}", ALLOWED},
                   {"<think>a</think>b", "a|b", REFUSED});

    /* Blanks that the format asks for are kept. */
    options.reasoning = BOUGH_REASONING_OPEN;
    set_format(&options, BOUGH_GRAMMAR_GBNF,
               "\uFEFFroot ::= \"\\n \" call\r\ncall ::= \"\\\\\"\r\n");
    CHECK_EXAMPLES(TAGS, &options, {"a</think>\n\n\n \\", "a|\n \\", ALLOWED});
}

TEST(with_a_format_a_reply_is_either_calls_or_content)
{
    bough_reply_form_options options = tool_options();
    set_format(&options, BOUGH_GRAMMAR_SCHEMA, "{}");
#define QUOTED "\"<tool_call>{\\\"name\\\": \\\"water_bed\\\", \\\"arguments\\\": {}}\""
    CHECK_EXAMPLES(TAGS, &options, {"<think>a</think>\n\n" BED_CALL, "a|" BED, ALLOWED},
                   {QUOTED, "|" QUOTED, ALLOWED}, {"1" BED_CALL, "|1" BED_CALL, REFUSED});

    /* What the format allows is never taken for a call with arguments that do not fit. */
#define WRONG "{\"name\": \"water_bed\", \"parameters\": {\"bed\": 0}}"
    CHECK_EXAMPLES(BARE, &options, {STYLES[BARE].calls, "|" BED, ALLOWED},
                   {WRONG, "|" WRONG, ALLOWED});
    set_format(&options, BOUGH_GRAMMAR_REGEX, "[^]*");
    CHECK_EXAMPLES(TAGS, &options, {BED_CALL, "|" BED, ALLOWED},
                   {CALL("water_bed", "{}"), "|" CALL("water_bed", "{}"), ALLOWED});
#define HALF "<tool_call>\n{\"name\": \"water_bed\", \"arguments\": {\"bed\": 3"
    CHECK_EXAMPLES(TAGS, &options, {HALF, "|" HALF, ALLOWED});
}

/* ---- Tokens ------------------------------------------------------------------------------ */

static void check_tokens(bough_model *model, bough_reply_form *form, struct example example)
{
    bough_reply *reply;
    bough_matcher *matcher;
    assert_ok(bough_reply_create(form, &reply));
    assert_ok(bough_matcher_create(bough_reply_form_get_grammar(form), &matcher));
    struct tokens tokens =
        tokens_of(model, example.text, BOUGH_TOKENIZE_CONTROL | BOUGH_TOKENIZE_CONTINUE);
    bool is_allowed = true;
    for (size_t i = 0; i < tokens.count; i++) {
        assert_ok(bough_reply_feed_token(reply, tokens.items[i], NULL, NULL));
        is_allowed &= bough_matcher_accept(matcher, tokens.items[i]) == BOUGH_OK;
    }
    assert_fails(bough_reply_feed_token(reply, -1, NULL, NULL), BOUGH_EINVAL, "token -1");
    assert_ok(bough_reply_finish(reply, NULL, NULL));
    char *summary = parts_summary(reply);
    assert_string_equal(summary, example.summary);
    assert_int_equal(is_allowed, example.verdict == ALLOWED);
    bough_free(summary);
    bough_free(tokens.items);
    bough_matcher_free(matcher);
    bough_reply_free(reply);
}

TEST(markers_may_be_control_tokens)
{
    bough_model *model = sentencepiece_load((struct sentencepiece){0});
    bough_template *chat = style_template(model, BRACKETS);
    bough_reply_form_options options = tool_options();
    bough_reply_form *form;
    assert_ok(bough_reply_form_create(chat, &options, &form));
    bough_template_free(chat);
    bough_model_free(model); /* the form has it still */

    const struct example examples[] = {
        {"a<|system|>water_bed<tool>{\"bed\": 3}<|system|>open_vent<tool>{\"wide\": true}</s>",
         "|a" BED VENT, ALLOWED},
        {"<|system|>water_bed<tool>{\"bed\": 3</s>", "||water_bed {\"bed\": 3...", REFUSED},
        {"a<|user|>b</s>", "|ab", REFUSED},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) check_tokens(model, form, examples[i]);
    /* Spelt in pieces, the marker leads to a call all the same, and not to free text. */
    static const char SPELT[] = "<|system|>water_bed";
    assert_false(form_accepts(form, SPELT, strlen(SPELT)));
    assert_true(form_accepts(form, SPELT, strlen("<|system|")));
    bough_reply_form_free(form);
}

TEST(an_end_token_after_calls_stands_for_any)
{
    static const char SOURCE[] =
        "{{ tools | tojson }}{% for m in messages %}{{ m.content }}{% for c in m.tool_calls or [] "
        "%}"
        "[CALL]{{ c.function.name }} {{ c.function.arguments | tojson }}{% endfor %}"
        "{{ '</s>' if m.tool_calls else '<|end|>' }}{% endfor %}";
    bough_model *model = sentencepiece_load((struct sentencepiece){0});
    bough_template *chat;
    bough_reply_form *form;
    bough_reply_form_options options = tool_options();
    assert_ok(bough_template_create(model, SOURCE, strlen(SOURCE), &chat));
    for (int has_format = 0; has_format < 2; has_format++) {
        if (has_format) set_format(&options, BOUGH_GRAMMAR_REGEX, "[^]*");
        assert_ok(bough_reply_form_create(chat, &options, &form));
        check_tokens(model, form,
                     (struct example){"[CALL]water_bed {\"bed\": 3}<|end|>", "|" BED, ALLOWED});
        bough_reply_form_free(form);
    }
    bough_template_free(chat);
    bough_model_free(model);
}

TEST(the_prompt_says_whether_reasoning_has_begun)
{
    bough_model *model = sentencepiece_load((struct sentencepiece){0});
    bough_template *chat = style_template(model, TAGS);
    const char *const variables[] = {[BOUGH_REASONING_OPTIONAL] = NULL,
                                     [BOUGH_REASONING_OPEN] = "{\"enable_thinking\": true}",
                                     [BOUGH_REASONING_CLOSED] = "{\"enable_thinking\": false}"};
    for (bough_reasoning expected = 0; expected < COUNT_OF(variables); expected++) {
        bough_chat_options options;
        bough_chat_options_init(&options, sizeof options);
        options.variables = variables[expected];
        bough_segment *run;
        assert_ok(bough_template_lay_out(chat, "[{\"role\": \"user\", \"content\": \"<think>\"}]",
                                         &options, &run, &(size_t){0}));
        assert_int_equal(bough_template_find_reasoning(chat, run->tokens, run->n), expected);
        bough_free(run);
    }
    bough_template_free(chat);
    bough_model_free(model);
}

/* ---- Properties -------------------------------------------------------------------------- */

/* Stretches of a style's calls and of other markup, and letters that no markup has. */
static struct builder random_reply(enum style style)
{
    static const char *const OTHERS[] = {"<think>", "</think>", "\n", " ", "\"",   "\\",
                                         "{",       "}",        "§",  "§", "\xE6", "\x9C"};
    const char *calls = STYLES[style].calls;
    int n_calls_bytes = (int)strlen(calls);
    struct builder text = {0};
    for (int n_pieces = rng_int(&rng, 1, 9); n_pieces > 0; n_pieces--) {
        int from = rng_int(&rng, 0, 1) ? 0 : rng_int(&rng, 0, n_calls_bytes - 1);
        int to = rng_int(&rng, 0, 1) ? n_calls_bytes : rng_int(&rng, from + 1, n_calls_bytes);
        if (rng_int(&rng, 0, 2) == 0)
            build_bytes(&text, calls + from, (size_t)(to - from));
        else
            build_text(&text, OTHERS[rng_next(&rng) % COUNT_OF(OTHERS)]);
    }
    return text;
}

static size_t count_of(const char *text, const char *word)
{
    size_t n = 0;
    for (; (text = strstr(text, word)); text++) n++;
    return n;
}

TEST(it_does_not_matter_how_a_reply_is_cut)
{
    size_t n_calls = 0;
    for (int n_forms = 0; n_forms < 6 * N_STYLES; n_forms++) {
        enum style style = (enum style)(n_forms % N_STYLES);
        bough_reply_form_options options = tool_options();
        options.reasoning = (bough_reasoning)(n_forms / N_STYLES % 3);
        if (n_forms >= 3 * N_STYLES)
            set_format(&options, rng_int(&rng, 0, 1) ? BOUGH_GRAMMAR_SCHEMA : BOUGH_GRAMMAR_REGEX,
                       "true");
        bough_reply_form *form = style_form(style, &options);
        for (int round = 0; round < 200; round++) {
            struct builder text = random_reply(style);
            char *whole = reply_summary(form, text.bytes, text.n_bytes, NULL);
            char *cut = reply_summary(form, text.bytes, text.n_bytes, &rng);
            CHECK(strcmp(whole, cut) == 0, "'%s' gives '%s' and '%s'", text.bytes, whole, cut);
            CHECK(count_of(whole, "§") == count_of(built_text(&text), "§"), "'%s' loses text: '%s'",
                  text.bytes, whole);
            n_calls += count_of(whole, BED);
            bough_free(whole);
            bough_free(cut);
            bough_free(text.bytes);
        }
        bough_reply_form_free(form);
    }
    assert_true(n_calls > 500);
}

static double seconds_to_read(bough_reply_form *form, const char *const lead_and_unit[2], size_t n)
{
    bough_reply *reply;
    assert_ok(bough_reply_create(form, &reply));
    clock_t start = clock();
    assert_ok(bough_reply_feed(reply, lead_and_unit[0], strlen(lead_and_unit[0]), NULL, NULL));
    for (size_t i = 0, n_unit = strlen(lead_and_unit[1]); i < n; i++)
        assert_ok(bough_reply_feed(reply, &lead_and_unit[1][i % n_unit], 1, NULL, NULL));
    assert_ok(bough_reply_finish(reply, NULL, NULL));
    bough_reply_free(reply);
    return (double)(clock() - start) / CLOCKS_PER_SEC;
}

TEST(time_is_linear)
{
    static const char *const texts[][2] = {
        {"", " "},       {"a", " "},          {"<tool_call>", " "},     {"", "<tool_call>{"},
        {BED_CALL, " "}, {"", BED_CALL "\n"}, {"<think>", "</think  "},
    };
    bough_reply_form_options options = tool_options();
    bough_reply_form *form = style_form(TAGS, &options);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        double small = seconds_to_read(form, texts[i], 1 << 13);
        double large = seconds_to_read(form, texts[i], 1 << 17);
        CHECK(large < 64 * small + 0.02, "text %zu: %f s, and 16 times as much %f s", i, small,
              large);
    }
    bough_reply_form_free(form);
}

int main(void)
{
    rng = rng_start(9);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_style_of_calls_is_learnt),
        cmocka_unit_test(b31_a_call_is_given_as_soon_as_it_is_certain),
        cmocka_unit_test(arguments_end_with_their_json),
        cmocka_unit_test(broken_or_cut_markup_loses_no_text),
        cmocka_unit_test(bare_json_is_a_call_only_with_the_name_of_a_tool),
        cmocka_unit_test(b33_the_choice_of_tools_holds),
        cmocka_unit_test(reasoning_is_split_off),
        cmocka_unit_test(b34_a_format_holds_for_the_content),
        cmocka_unit_test(with_a_format_a_reply_is_either_calls_or_content),
        cmocka_unit_test(markers_may_be_control_tokens),
        cmocka_unit_test(an_end_token_after_calls_stands_for_any),
        cmocka_unit_test(the_prompt_says_whether_reasoning_has_begun),
        cmocka_unit_test(it_does_not_matter_how_a_reply_is_cut),
        cmocka_unit_test(time_is_linear),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
