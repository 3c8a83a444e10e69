#include "chat/dialects.h"

#include "base/utf8.h"
#include "chat/builder.h"

#include <string.h>

const char TOOLS[] =
    "[{\"type\": \"function\", \"function\": {\"name\": \"water_bed\", \"description\": \"Waters a "
    "bed.\", \"parameters\": {\"type\": \"object\", \"properties\": {\"bed\": {\"type\": "
    "\"integer\", \"minimum\": 1, \"maximum\": 9}}, \"required\": [\"bed\"]}}},"
    " {\"type\": \"function\", \"function\": {\"name\": \"open_vent\", \"description\": \"Opens "
    "the "
    "vent.\", \"parameters\": {\"type\": \"object\", \"properties\": {\"wide\": {\"type\": "
    "\"boolean\"}}, \"required\": [\"wide\"]}}}]";

#define TEMPLATE(head, calls)                                                                      \
    head "{% for m in messages %}<|{{ m.role }}|>{{ m.content or '' }}"                            \
         "{% if m.tool_calls %}" calls "{% endif %}<|end|>{% endfor %}"                            \
         "{% if add_generation_prompt %}<|assistant|>"                                             \
         "{% if enable_thinking is defined %}<think>"                                              \
         "{{ '\\n' if enable_thinking else '\\n\\n</think>\\n\\n' }}{% endif %}{% endif %}"
#define LISTING "{% if tools %}{{ tools | tojson }}{% endif %}"
#define EACH(separator, call)                                                                      \
    "{% for c in m.tool_calls %}{% if not loop.first %}{{ '" separator "' }}{% endif %}" call      \
    "{% endfor %}"
#define NAME "{{ c.function.name }}"
#define ARGUMENTS "{{ c.function.arguments | tojson }}"
#define REFUSE(condition) "{% if " condition " %}{{ raise_exception('no') }}{% endif %}"

#define BED "{\"bed\": 3}"
#define WIDE "{\"wide\": true}"
#define TAGGED(name, arguments)                                                                    \
    "<tool_call>\n{\"name\": \"" name "\", \"arguments\": " arguments "}\n</tool_call>"
#define TAGGED_CALLS TAGGED("water_bed", BED) "\n" TAGGED("open_vent", WIDE)
#define CALL_LIST                                                                                  \
    "[{\"name\": \"water_bed\", \"arguments\": " BED                                               \
    "}, {\"name\": \"open_vent\", \"arguments\": " WIDE "}]"
#define GENERIC_CALLS "<tool_call>" CALL_LIST "</tool_call>"
#define LISTED(name, arguments, id)                                                                \
    "{\"name\": \"" name "\", \"arguments\": " arguments ", \"id\": \"" id "\"}"
#define FENCED(name, arguments)                                                                    \
    "<｜call｜>function<｜sep｜>" name "\n```json\n" arguments "\n```<｜done｜>"

const struct style_sample STYLES[N_STYLES] = {
    [PLAIN] = {"plain",
               "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}<|end|>{% endfor %}"
               "{% if add_generation_prompt %}<|assistant|>{% endif %}",
               GENERIC_CALLS},
    [TAGS] = {"tags", TEMPLATE(LISTING, EACH("\\n", TAGGED(NAME, ARGUMENTS))), TAGGED_CALLS},
    [BARE] = {"bare",
              TEMPLATE(LISTING, REFUSE("m.tool_calls | length > 1") EACH(
                                    "", "{\"name\": \"" NAME "\", \"parameters\": " ARGUMENTS "}")),
              "{\"name\": \"water_bed\", \"parameters\": " BED "}"},
    [LIST] = {"list",
              TEMPLATE(LISTING, "[CALL][" EACH(", ", REFUSE("c.id | length != 9") LISTED(
                                                         NAME, ARGUMENTS, "{{ c.id }}")) "]"),
              "[CALL][" LISTED("water_bed", BED, "abcdefgh1") ", " LISTED("open_vent", WIDE,
                                                                          "abcdefgh2") "]"},
    [BRACKETS] = {"brackets",
                  TEMPLATE(LISTING,
                           EACH("", "<|system|>" NAME "[CALL_ID]{{ c.id }}<tool>" ARGUMENTS)),
                  "<|system|>water_bed[CALL_ID]abcdefgh1<tool>" BED
                  "<|system|>open_vent<tool>" WIDE},
    /* It lists no tools, joins the arguments as a string, and drops calls beside content. */
    [FENCES] = {"fences",
                TEMPLATE("", "{% if m.content is none %}<｜calls｜>" EACH(
                                 "\\n",
                                 FENCED(NAME,
                                        "{{ '' + c.function.arguments }}")) "<｜all｜>{% endif %}"),
                "<｜calls｜>" FENCED("water_bed", BED) "\n" FENCED("open_vent", WIDE) "<｜all｜>"},
    /* Its arguments are no JSON, so it gets the generic form. */
    [XML] = {"xml",
             TEMPLATE(LISTING, EACH("", "<function=" NAME ">{% for k in c.function.arguments %}"
                                        "<{{ k }}>{{ c.function.arguments[k] }}{% endfor %}")),
             GENERIC_CALLS},
    /* It says how to write a call, and writes none. */
    [ASKS] = {"asks",
              TEMPLATE(LISTING "{% if tools %}<tool_call>\n{\"name\": <function-name>, "
                               "\"arguments\": <args>}\n</tool_call>{% endif %}",
                       ""),
              TAGGED_CALLS},
    /* It takes the tools from the system message. */
    [FIELD] =
        {"field",
         TEMPLATE(
             "{% if messages[0].tools %}<|tool|>{{ '' + messages[0].tools }}<|/tool|>{% endif %}",
             ""),
         "<|tool_call|>" CALL_LIST "<|/tool_call|>"},
};

bough_template *style_template(bough_model *model, enum style style)
{
    bough_template *chat;
    const char *text = STYLES[style].template;
    assert_ok(bough_template_create(model, text, strlen(text), &chat));
    return chat;
}

bough_reply_form_options tool_options(void)
{
    bough_reply_form_options options;
    bough_reply_form_options_init(&options, sizeof options);
    options.tools = TOOLS;
    return options;
}

void set_format(bough_reply_form_options *options, bough_grammar_kind kind, const char *text)
{
    options->format_kind = kind;
    options->format = text;
    options->n_format_bytes = strlen(text);
}

bough_reply_form *style_form(enum style style, const bough_reply_form_options *options)
{
    bough_template *chat = style_template(NULL, style);
    bough_reply_form *form;
    assert_ok(bough_reply_form_create(chat, options, &form));
    bough_template_free(chat);
    return form;
}

/* Summaries are C strings. */
static void add_shown(struct builder *summary, const char *text, size_t n_bytes)
{
    for (size_t i = 0; i < n_bytes; i++) build_bytes(summary, text[i] ? &text[i] : "0", 1);
}

char *parts_summary(bough_reply *reply)
{
    bough_reply_parts parts;
    assert_ok(bough_reply_get_parts(reply, &parts, sizeof parts));
    struct builder summary = {0};
    add_shown(&summary, parts.reasoning, parts.n_reasoning_bytes);
    build_text(&summary, "|");
    add_shown(&summary, parts.content, parts.n_content_bytes);
    for (size_t i = 0; i < parts.n_calls; i++) {
        const bough_tool_call *call = &parts.calls[i];
        build_text(&summary, "|");
        build_text(&summary, call->name);
        build_text(&summary, " ");
        add_shown(&summary, call->arguments, call->n_argument_bytes);
        if (!call->complete) build_text(&summary, "...");
    }
    return summary.bytes;
}

/* The deltas so far, by kind; the calls' go together. */
struct joined {
    struct builder texts[BOUGH_DELTA_CALL + 1];
    size_t n_calls;
};

static void join(struct joined *joined, const bough_delta *deltas, size_t n_deltas)
{
    for (size_t i = 0; i < n_deltas; i++) {
        bough_delta delta = deltas[i];
        CHECK(delta.n_bytes > 0 && utf8_valid_prefix(delta.text, delta.n_bytes) == delta.n_bytes,
              "a delta is not whole characters");
        bool is_name = delta.kind == BOUGH_DELTA_CALL;
        joined->n_calls += is_name;
        bool of_call = is_name || delta.kind == BOUGH_DELTA_ARGUMENTS;
        CHECK(!of_call || delta.call + 1 == joined->n_calls, "a delta has the wrong index");
        struct builder *text = &joined->texts[of_call ? BOUGH_DELTA_CALL : delta.kind];
        if (is_name) build_text(text, "|");
        add_shown(text, delta.text, delta.n_bytes);
        if (is_name) build_text(text, " ");
    }
}

static void check_joined(struct joined *joined, const char *summary)
{
    struct builder *all = &joined->texts[BOUGH_DELTA_REASONING];
    build_text(all, "|");
    build_text(all, built_text(&joined->texts[BOUGH_DELTA_CONTENT]));
    build_text(all, built_text(&joined->texts[BOUGH_DELTA_CALL]));
    if (strlen(summary) == all->n_bytes + 3) build_text(all, "...");
    CHECK(strcmp(all->bytes, summary) == 0, "the deltas give '%s', and the parts '%s'", all->bytes,
          summary);
    for (size_t i = 0; i <= BOUGH_DELTA_CALL; i++) bough_free(joined->texts[i].bytes);
}

char *reply_summary(bough_reply_form *form, const char *text, size_t n_bytes, struct rng *rng)
{
    bough_reply *reply;
    assert_ok(bough_reply_create(form, &reply));
    struct joined joined = {0};
    const bough_delta *deltas;
    size_t n_deltas, longest = rng ? (size_t)1 << rng_int(rng, 0, 5) : 0;
    for (size_t at = 0, n; at < n_bytes; at += n) {
        n = rng ? rng_next(rng) % (longest + 1) : n_bytes;
        if (n > n_bytes - at) n = n_bytes - at;
        assert_ok(bough_reply_feed(reply, text + at, n, &deltas, &n_deltas));
        join(&joined, deltas, n_deltas);
    }
    assert_ok(bough_reply_finish(reply, &deltas, &n_deltas));
    join(&joined, deltas, n_deltas);
    char *summary = parts_summary(reply);
    check_joined(&joined, summary);
    bough_reply_free(reply);
    return summary;
}

bool form_accepts(const bough_reply_form *form, const char *text, size_t n_bytes)
{
    bough_matcher *matcher;
    assert_ok(bough_matcher_create(bough_reply_form_get_grammar(form), &matcher));
    bool accepts = bough_matcher_accept_bytes(matcher, text, n_bytes, NULL) == BOUGH_OK &&
                   bough_matcher_is_complete(matcher);
    bough_matcher_free(matcher);
    return accepts;
}
