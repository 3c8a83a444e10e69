/* A template is given an exchange with two calls, and what it writes around their names and
 * arguments is what the model was trained to write. */
#include "chat/dialect.h"

#include "base/alloc.h"
#include "base/util.h"
#include "chat/markup.h"

#include <stdio.h>
#include <string.h>

/* Words that no template has. */
#define QUESTION "Probed question"
#define ANSWER "Probed answer"
#define RESULT "Probed result"
#define KEY "probed_key"
static const char *const NAMES[] = {"probed_first", "probed_second"};
static const char *const SHORT_IDS[] = {"probedIdA", "probedIdB"};
static const char *const LONG_IDS[] = {"call_probed_long_id_a", "call_probed_long_id_b"};

/* No template shows these in a way that can be relied on: most drop past reasoning. */
static const char *const THINK_MARKERS[][2] = {
    {"<think>", "</think>"},
    {"[THINK]", "[/THINK]"},
    {"<seed:think>", "</seed:think>"},
    {"<mm:think>", "</mm:think>"},
    {"<|START_THINKING|>", "<|END_THINKING|>"},
    {"<|inner_prefix|>", "<|inner_suffix|>"},
    {"<|channel>thought", "<channel|>"},
};

#define JSON_LIST(open, close)                                                                     \
    .before = open "[{\"name\": \"",                                                               \
    .middle = "\", \"arguments\": ", .between = "}, {\"name\": \"", .after = "}]" close

/* The tag is that of most models that have a form, so a model's habits lead into the grammar. The
 * calls are a list because small models know how to end one. With tags around each, they go on. */
static const struct dialect GENERIC = {JSON_LIST("<tool_call>", "</tool_call>")};

/* Templates that never write a call, but whose text shows what their models write. */
static const struct {
    const char *sign;
    struct dialect dialect;
} UNWRITTEN[] = {
    {"<function-name>", /* SmolLM3 */
     {.before = "<tool_call>\n{\"name\": \"",
      .middle = "\", \"arguments\": ",
      .between = "}\n</tool_call>\n<tool_call>\n{\"name\": \"",
      .after = "}\n</tool_call>",
      .lists_tools = true}},
    {"<|tool_call|> followed by a JSON list", /* Granite 3 */
     {JSON_LIST("<|tool_call|>", ""), .lists_tools = true}},
    {"<|/tool|>", /* Phi-4-mini */
     {JSON_LIST("<|tool_call|>", "<|/tool_call|>"), .needs_tools_in_system = true}},
};

struct prober {
    probe_fn probe;
    void *user;
    json_t *tools;
    bough_status status;
    char *answered; /* a rendering of a plain exchange */
};

/* ---- Probes ------------------------------------------------------------------------------ */

static json_t *probe_tool(size_t i)
{
    return json_pack("{ss s{ss ss s{ss s{s{ss ss}} s[s]}}}", "type", "function", "function", "name",
                     NAMES[i], "description", "A tool.", "parameters", "type", "object",
                     "properties", KEY, "type", "string", "description", "A value.", "required",
                     KEY);
}

/* Takes `messages`. NULL if the template refuses them. */
static char *render(struct prober *prober, json_t *messages, bool add_generation_prompt)
{
    char *text = NULL;
    bough_status status = messages ? prober->probe(prober->user, messages, prober->tools,
                                                   add_generation_prompt, &text)
                                   : FAIL_NO_MEMORY();
    json_decref(messages);
    if (status == BOUGH_ENOMEM) prober->status = status;
    return status == BOUGH_OK ? text : NULL;
}

static json_t *said(const char *role, const char *content)
{
    return json_pack("{ss ss}", "role", role, "content", content);
}

/* The question and a reply of calls, in the form that the dialect says; and perhaps their results.
 */
static json_t *exchange(const struct dialect *dialect, size_t n_calls, bool with_results)
{
    const char *const *ids = dialect->needs_short_ids ? SHORT_IDS : LONG_IDS;
    json_t *messages = json_pack("[o {ss ss? s[]}]", said("user", QUESTION), "role", "assistant",
                                 "content", dialect->needs_null_content ? NULL : "", "tool_calls");
    json_t *calls = json_object_get(json_array_get(messages, 1), "tool_calls");
    int failed = 0;
    for (size_t i = 0; i < n_calls; i++) {
        json_t *arguments = dialect->needs_text_arguments ? json_string("{\"" KEY "\": \"a\"}")
                                                          : json_pack("{ss}", KEY, "a");
        failed |= json_array_append_new(calls, json_pack("{ss ss s{ss so}}", "id", ids[i], "type",
                                                         "function", "function", "name", NAMES[i],
                                                         "arguments", arguments));
        if (with_results)
            failed |= json_array_append_new(messages, json_pack("{ss ss ss ss}", "role", "tool",
                                                                "tool_call_id", ids[i], "name",
                                                                NAMES[i], "content", RESULT));
    }
    if (!failed) return messages;
    json_decref(messages);
    return NULL;
}

static bool shows(struct prober *prober, json_t *messages, const char *words)
{
    char *text = render(prober, messages, true);
    bool found = text && strstr(text, words);
    bough_free(text);
    return found;
}

/* ---- Reading a rendering ----------------------------------------------------------------- */

/* Where the assistant's own words start in `text`: at what differs from a plain answer, but not
 * inside a tag, and after any reasoning. */
static const char *find_start(const char *text, const char *answered, const char *think_close,
                              const char *name)
{
    const char *at = text, *tag = NULL;
    for (; at < name && *at == *answered; at++, answered++)
        tag = *at == '<' || *at == '[' ? at : *at == '>' || *at == ']' ? NULL : tag;
    if (tag) at = tag;
    const char *close = think_close ? strstr(at, think_close) : NULL;
    if (close && close < name) at = close + strlen(think_close);
    return at + strspn(at, BLANKS);
}

/* Where one of the words or tags comes that follow a plain answer; or else the end of `text`. */
static const char *find_end(const char *text, const char *ending)
{
    const char *end = text + strlen(text);
    for (size_t n; *(ending += strspn(ending, BLANKS)); ending += n) {
        n = 1 + strcspn(ending + 1, BLANKS "<");
        const char *found = memmem(text, (size_t)(end - text), ending, n);
        if (found) end = found;
    }
    while (end > text && is_blank(end[-1])) end--;
    return end;
}

/* Where a call's name and its arguments lie. */
struct call_place {
    const char *name, *name_end, *arguments, *end;
};

static bool find_call(const char *text, size_t i, struct call_place *call)
{
    call->name = strstr(text, NAMES[i]);
    if (!call->name) return false;
    call->name_end = call->name + strlen(NAMES[i]);
    const char *key = strstr(call->name_end, "\"" KEY "\"");
    if (!key) return false;
    for (call->arguments = key - 1; is_blank(*call->arguments);) call->arguments--;
    struct cursor cursor = {call->arguments, key + strlen(key)};
    if (match_markup(&cursor, "{\"" KEY "\": \"a\"}") != MATCH_YES) return false;
    call->end = cursor.at;
    return true;
}

static bool is_word_byte(char c)
{
    return is_alphanumeric(c) || c == '_';
}

/* The pattern for an id at `at`, with what introduces it. Mistral's models often leave that out. */
static const char *id_pattern(const char *at, size_t *n_bytes)
{
    static const char *const FORMS[][2] = {
        {", \"id\": \"" MARKUP_ID "\"", MARKUP_MAYBE ", \"id\": \"" MARKUP_ID "\"" MARKUP_SURELY},
        {"[CALL_ID]" MARKUP_ID, MARKUP_MAYBE "[CALL_ID]" MARKUP_ID MARKUP_SURELY},
        {MARKUP_ID, MARKUP_ID},
    };
    for (size_t i = 0; i < COUNT_OF(FORMS); i++) {
        const char *form = FORMS[i][0];
        size_t n_lead = strcspn(form, MARKUP_ID), n_tail = strlen(form) - n_lead - 1;
        for (size_t id = 0; id < COUNT_OF(SHORT_IDS); id++) {
            *n_bytes = n_lead + SHORT_ID_BYTES + n_tail;
            if (strncmp(at, form, n_lead) == 0 &&
                strncmp(at + n_lead, SHORT_IDS[id], SHORT_ID_BYTES) == 0 &&
                strncmp(at + n_lead + SHORT_ID_BYTES, form + n_lead + 1, n_tail) == 0)
                return FORMS[i][1];
        }
    }
    return NULL;
}

/* False if the text is too long, or holds something else of the probe, such as a second name. */
static bool make_pattern(char *pattern, const char *from, const char *to)
{
    size_t n = 0;
    for (size_t n_read; from < to; from += n_read) {
        const char *piece = id_pattern(from, &n_read);
        if (!piece) {
            if ((unsigned char)*from < ' ' && !is_blank(*from)) return false;
            n_read = 1;
            bool is_number =
                strchr("012", *from) && !is_word_byte(from[-1]) && !is_word_byte(from[1]);
            if (is_number) piece = MARKUP_NUMBER;
        }
        size_t n_piece = piece ? strlen(piece) : 1;
        if (n + n_piece >= MAX_MARKUP_BYTES || from + n_read > to) return false;
        memcpy(pattern + n, piece ? piece : from, n_piece);
        n += n_piece;
    }
    pattern[n] = '\0';
    return !strcasestr(pattern, "probed");
}

static bool read_calls(const char *text, const char *answered, size_t n_calls,
                       struct dialect *dialect)
{
    text = strstr(text, QUESTION);
    struct call_place first, last;
    if (!text || !find_call(text, 0, &first)) return false;
    /* Gemma 4's pastes a string between the braces of a notation of its own. */
    if (first.arguments[-1] == '{') return false;
    last = first;
    dialect->between[0] = '\0';
    if (n_calls > 1 &&
        !(find_call(first.end, 1, &last) && make_pattern(dialect->between, first.end, last.name)))
        return false;

    const char *ending = strstr(answered, ANSWER) + strlen(ANSWER);
    const char *start = find_start(text, answered, dialect->think_close, first.name);
    char second_middle[MAX_MARKUP_BYTES];
    return start < first.name && strchr("<[{", *start) &&
           (markup_trigger_length(start) > 0 || *first.name_end == '"') &&
           find_end(start, ending) >= last.end && /* the turn does not end before the calls do */
           make_pattern(dialect->before, start, first.name) &&
           make_pattern(dialect->middle, first.name_end, first.arguments) &&
           make_pattern(second_middle, last.name_end, last.arguments) &&
           strcmp(dialect->middle, second_middle) == 0 &&
           make_pattern(dialect->after, last.end, find_end(last.end, ending));
}

/* ---- Learning ---------------------------------------------------------------------------- */

static bool try_calls(struct prober *prober, size_t n_calls, struct dialect *dialect)
{
    char *text = render(prober, exchange(dialect, n_calls, false), false);
    bool learnt = text && read_calls(text, strstr(prober->answered, QUESTION), n_calls, dialect);
    bough_free(text);
    return learnt && shows(prober, exchange(dialect, n_calls, true), RESULT);
}

/* Llama's models also name the type, though their template does not. */
static void allow_type(char *before)
{
    if (strcmp(before, "{\"name\": \"") != 0) return;
    snprintf(before, MAX_MARKUP_BYTES, "%s",
             "{" MARKUP_MAYBE "\"type\": \"function\", " MARKUP_SURELY "\"name\": \"");
}

static bool learn_calls(struct prober *prober, struct dialect *dialect)
{
    prober->answered =
        render(prober, json_pack("[oo]", said("user", QUESTION), said("assistant", ANSWER)), false);
    const char *question = prober->answered ? strstr(prober->answered, QUESTION) : NULL;
    if (!question || !strstr(question, ANSWER)) return false;

    dialect->needs_short_ids = true;
    for (unsigned way = 0; way < 8; way++) {
        dialect->needs_text_arguments = way & 1;
        dialect->needs_null_content = way & 2;
        if (!try_calls(prober, way & 4 ? 1 : 2, dialect)) continue;
        bool writes_ids = strchr(dialect->before, *MARKUP_ID) ||
                          strchr(dialect->middle, *MARKUP_ID) || strchr(dialect->after, *MARKUP_ID);
        dialect->needs_short_ids = false;
        dialect->needs_short_ids = writes_ids || !shows(prober, exchange(dialect, 1, true), RESULT);
        allow_type(dialect->before);
        return true;
    }
    return false;
}

static void learn_reasoning(const char *source, struct dialect *dialect)
{
    for (size_t i = 0; i < COUNT_OF(THINK_MARKERS) && !dialect->think_open; i++) {
        if (!strstr(source, THINK_MARKERS[i][0]) && !strstr(source, THINK_MARKERS[i][1])) continue;
        dialect->think_open = THINK_MARKERS[i][0];
        dialect->think_close = THINK_MARKERS[i][1];
    }
}

bough_status dialect_learn(probe_fn probe, void *user, const char *source, struct dialect *dialect)
{
    *dialect = GENERIC;
    learn_reasoning(source, dialect);
    if (!strstr(source, "tool")) return BOUGH_OK;

    struct prober prober = {probe, user, .tools = json_pack("[oo]", probe_tool(0), probe_tool(1))};
    if (!prober.tools) return FAIL_NO_MEMORY();
    char *prompt = render(&prober, json_pack("[o]", said("user", QUESTION)), true);
    bool lists_tools = prompt && strstr(prompt, NAMES[1]);
    if (prompt && learn_calls(&prober, dialect)) {
        dialect->shows_calls = dialect->shows_results = true;
        dialect->lists_tools = lists_tools;
    } else {
        *dialect = GENERIC;
        for (size_t i = 0; i < COUNT_OF(UNWRITTEN); i++) {
            if (!strstr(source, UNWRITTEN[i].sign)) continue;
            *dialect = UNWRITTEN[i].dialect;
            dialect->shows_results = shows(&prober, exchange(dialect, 1, true), RESULT);
        }
        dialect->lists_tools &= lists_tools;
        learn_reasoning(source, dialect);
    }
    bough_free(prompt);
    bough_free(prober.answered);
    json_decref(prober.tools);
    /* Later probes, which the template may have refused, have replaced the message. */
    return prober.status == BOUGH_OK ? BOUGH_OK : FAIL_NO_MEMORY();
}
