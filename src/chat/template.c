#include "chat/template.h"

#include "base/alloc.h"
#include "base/sized.h"
#include "base/utf8.h"
#include "base/util.h"
#include "engine/template.h"
#include "engine/vocab.h"

#include <string.h>

const struct variant *template_variant(const bough_template *chat_template, bool with_tools)
{
    return with_tools && chat_template->tool_use.jinja ? &chat_template->tool_use
                                                       : &chat_template->plain;
}

const struct dialect *template_dialect(const bough_template *chat_template)
{
    return &chat_template->dialect;
}

/* ---- Running ----------------------------------------------------------------------------- */

/* Returns Jansson's 0 or -1. */
static int set_named_tokens(json_t *variables, const bough_model *model)
{
    struct named_token tokens[N_NAMED_TOKENS];
    model_named_tokens(model, tokens);
    int failed = 0;
    for (size_t i = 0; i < N_NAMED_TOKENS; i++) {
        if (tokens[i].token == BOUGH_NO_TOKEN) continue;
        size_t n_bytes;
        const char *bytes = table_bytes(&model->tokens, tokens[i].token, &n_bytes);
        if (utf8_valid_prefix(bytes, n_bytes) == n_bytes)
            failed |=
                json_object_set_new(variables, tokens[i].name, trusted_string(bytes, n_bytes));
    }
    return failed;
}

static bough_status set_variables(json_t *variables, const bough_template *chat_template,
                                  const struct variant *variant, const struct exchange *exchange)
{
    json_t *messages = NULL;
    bough_status status = messages_shape(exchange->messages, &variant->shape,
                                         exchange->end == BOUGH_CHAT_OPEN, &messages);
    int failed = json_object_set_new(variables, "messages", messages);
    TRY(status);
    json_t *no_tools = variant->needs_tools ? json_array() : json_null();
    failed |= json_object_set(variables, "tools", exchange->tools ? exchange->tools : no_tools);
    json_decref(no_tools);
    failed |= json_object_set_new(variables, "documents", json_null());
    failed |= json_object_set_new(variables, "add_generation_prompt",
                                  json_boolean(exchange->end == BOUGH_CHAT_REPLY));
    if (chat_template->model) failed |= set_named_tokens(variables, chat_template->model);
    if (exchange->variables) failed |= json_object_update(variables, exchange->variables);
    return failed ? FAIL_NO_MEMORY() : BOUGH_OK;
}

bough_status template_run(const bough_template *chat_template, const struct variant *variant,
                          const struct exchange *exchange, struct jinja_output *output)
{
    struct jinja_input input = {json_object(), exchange->is_probe};
    bough_status status = set_variables(input.variables, chat_template, variant, exchange);
    if (status == BOUGH_OK) status = jinja_render(variant->jinja, &input, output);
    json_decref(input.variables);
    return status;
}

/* ---- Probing ----------------------------------------------------------------------------- */

/* Words that no template has. */
#define FIRST "Probed first"
#define SECOND "Probed second"
#define TEXT(words) "{\"type\": \"text\", \"text\": \"" words "\"}"
#define USER(content) "{\"role\": \"user\", \"content\": " content "}"

/* `*text` stays NULL if the template fails. */
static bough_status try_messages(const bough_template *chat_template, const struct variant *variant,
                                 const char *messages, char **text)
{
    json_t *json = json_loadb(messages, strlen(messages), 0, NULL);
    if (!json) return FAIL_NO_MEMORY();
    struct jinja_output output = {0};
    bough_status status =
        template_run(chat_template, variant, &(struct exchange){json, .is_probe = true}, &output);
    json_decref(json);
    *text = output.bytes;
    return status == BOUGH_ENOMEM ? status : BOUGH_OK;
}

static bool shows(const char *text, const char *words)
{
    return text && strstr(text, words);
}

/* What lies between the two words, without the white space around it. */
static void note_placeholder(struct shape *shape, const char *with_image, const char *without)
{
    const char *from = with_image ? strstr(with_image, FIRST) : NULL;
    const char *to = from ? strstr(from, SECOND) : NULL;
    *shape->placeholder = '\0';
    if (!to) return;
    for (from += strlen(FIRST); from < to && is_ascii_space(*from);) from++;
    while (from < to && is_ascii_space(to[-1])) to--;
    size_t n_bytes = (size_t)(to - from);
    if (n_bytes >= MAX_PLACEHOLDER_BYTES || memmem(without, strlen(without), from, n_bytes)) return;
    memcpy(shape->placeholder, from, n_bytes);
    shape->placeholder[n_bytes] = '\0';
}

static bough_status probe_no_tools(const bough_template *chat_template, struct variant *variant)
{
    for (int needs_tools = 0; needs_tools < 2; needs_tools++) {
        char *text = NULL;
        variant->needs_tools = needs_tools;
        TRY(try_messages(chat_template, variant, "[" USER("\"" FIRST "\"") "]", &text));
        bool works = text != NULL;
        bough_free(text);
        if (works) return BOUGH_OK;
    }
    variant->needs_tools = false;
    return BOUGH_OK;
}

enum { AS_STRING, AS_PARTS, WITH_IMAGE, WITH_SYSTEM, N_PROBES };

static bough_status run_probes(const bough_template *chat_template, struct variant *variant,
                               char *texts[N_PROBES])
{
    struct shape *shape = &variant->shape;
    TRY(try_messages(chat_template, variant, "[" USER("\"" FIRST "\"") "]", &texts[AS_STRING]));
    *shape = (struct shape){.needs_parts = true, .placeholder = "?"};
    TRY(try_messages(chat_template, variant, "[" USER("\"" FIRST "\"") "]", &texts[AS_PARTS]));
    TRY(try_messages(chat_template, variant,
                     "[" USER("[" TEXT(FIRST) ", {\"type\": \"image\"}, " TEXT(SECOND) "]") "]",
                     &texts[WITH_IMAGE]));

    /* A template that knows nothing of parts may still print them, as a list. */
    bool takes_strings = shows(texts[AS_STRING], FIRST);
    bool reads_parts = shows(texts[AS_PARTS], FIRST) && !shows(texts[AS_PARTS], "'text': '" FIRST);
    shape->needs_parts = reads_parts && !takes_strings;
    shape->takes_parts = reads_parts && shows(texts[WITH_IMAGE], FIRST) &&
                         shows(texts[WITH_IMAGE], SECOND) &&
                         (!takes_strings || strcmp(texts[AS_STRING], texts[AS_PARTS]) == 0);
    note_placeholder(shape, shape->takes_parts ? texts[WITH_IMAGE] : NULL, texts[AS_PARTS]);

    TRY(try_messages(chat_template, variant,
                     "[{\"role\": \"system\", \"content\": \"" SECOND
                     "\"}, " USER("\"" FIRST "\"") "]",
                     &texts[WITH_SYSTEM]));
    shape->lacks_system =
        (takes_strings || shape->needs_parts) && !shows(texts[WITH_SYSTEM], SECOND);
    shape->knows_developer = jinja_mentions(variant->jinja, "developer");
    return BOUGH_OK;
}

static bough_status probe_tools(void *user, json_t *messages, json_t *tools,
                                bool add_generation_prompt, char **text)
{
    const struct exchange exchange = {
        messages, tools, .end = add_generation_prompt ? BOUGH_CHAT_REPLY : BOUGH_CHAT_CLOSED,
        .is_probe = true};
    struct jinja_output output;
    TRY(template_run(user, template_variant(user, true), &exchange, &output));
    *text = output.bytes;
    return BOUGH_OK;
}

/* ---- Making one -------------------------------------------------------------------------- */

static bough_status make_variant(const bough_template *chat_template, const char *text,
                                 size_t n_bytes, struct variant *variant)
{
    utf8_skip_mark(&text, &n_bytes);
    TRY(jinja_compile(text, n_bytes, &variant->jinja));
    TRY(probe_no_tools(chat_template, variant));
    char *texts[N_PROBES] = {0};
    bough_status status = run_probes(chat_template, variant, texts);
    for (size_t i = 0; i < N_PROBES; i++) bough_free(texts[i]);
    return status;
}

/* Any guess at a format would be one that a base model has never seen. */
static bough_status make_own_variants(bough_template *made)
{
    const char *plain = model_chat_template(made->model, NULL);
    const char *tool_use = model_chat_template(made->model, "tool_use");
    if (!plain) return FAIL(BOUGH_EUNSUPPORTED, "the model has no chat template");
    TRY(make_variant(made, plain, strlen(plain), &made->plain));
    if (!jinja_mentions(made->plain.jinja, "messages"))
        return FAIL(BOUGH_EUNSUPPORTED, "the model's chat template never reads `messages`");
    return tool_use ? make_variant(made, tool_use, strlen(tool_use), &made->tool_use) : BOUGH_OK;
}

static const char *source_of(const bough_template *chat_template)
{
    return jinja_source(template_variant(chat_template, true)->jinja);
}

bough_status bough_template_create(bough_model *model, const char *text, size_t n_bytes,
                                   bough_template **chat_template)
{
    if (!text) REQUIRE(model);
    REQUIRE(chat_template);
    bough_template *made = mem_alloc(1, sizeof *made);
    if (!made) return FAIL_NO_MEMORY();
    made->model = model ? bough_model_retain(model) : NULL;
    bough_status status =
        text ? make_variant(made, text, n_bytes, &made->plain) : make_own_variants(made);
    if (status == BOUGH_OK)
        status = dialect_learn(probe_tools, made, source_of(made), &made->dialect);
    if (status == BOUGH_OK)
        *chat_template = made;
    else
        bough_template_free(made);
    return status;
}

void bough_template_free(bough_template *chat_template)
{
    if (!chat_template) return;
    jinja_free(chat_template->plain.jinja);
    jinja_free(chat_template->tool_use.jinja);
    bough_model_free(chat_template->model);
    bough_free(chat_template);
}

bough_status bough_template_get_info(const bough_template *chat_template, bough_template_info *info,
                                     size_t size)
{
    REQUIRE(chat_template);
    REQUIRE(info);
    const struct dialect *dialect = &chat_template->dialect;
    const bough_template_info ours = {chat_template->model, source_of(chat_template),
                                      dialect->lists_tools && dialect->shows_calls};
    sized_write(info, size, &ours, sizeof ours);
    return BOUGH_OK;
}
