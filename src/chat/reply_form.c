#include "chat/reply_form.h"

#include "base/alloc.h"
#include "base/sized.h"
#include "base/utf8.h"
#include "base/util.h"
#include "chat/markup.h"
#include "chat/messages.h"
#include "chat/tools.h"
#include "engine/vocab.h"

static const bough_reply_form_options DEFAULTS = {.size = sizeof DEFAULTS, .max_calls = 16};

void bough_reply_form_options_init(bough_reply_form_options *options, size_t size)
{
    sized_init(options, size, &DEFAULTS, sizeof DEFAULTS);
}

/* ---- Markers ----------------------------------------------------------------------------- */

bough_token marker_token(const bough_model *model, const char *text, size_t *n_bytes)
{
    const struct vocab *vocab = model ? model->vocab : NULL;
    if (!vocab) return BOUGH_NO_TOKEN;
    const size_t *from = &vocab->specials_from[(uint8_t)text[0]];
    for (size_t i = from[0]; i < from[1]; i++) {
        const struct special *special = &vocab->specials[i];
        if (!special->is_markup || strlen(text) < special->n_bytes ||
            memcmp(text, special->spelling, special->n_bytes) != 0)
            continue;
        *n_bytes = special->n_bytes;
        return special->token;
    }
    return BOUGH_NO_TOKEN;
}

bool reply_form_reads(const bough_reply_form *form, const char *spelling, size_t n_bytes)
{
    const struct dialect *dialect = &form->dialect;
    const char *patterns[] = {dialect->think_open, dialect->think_close, dialect->before,
                              dialect->middle,     dialect->between,     dialect->after};
    size_t first = form->reasoning == BOUGH_REASONING_CLOSED ? 2 : 0;
    for (size_t i = first; i < (form->may_call ? COUNT_OF(patterns) : 2); i++)
        if (memmem(patterns[i], strlen(patterns[i]), spelling, n_bytes)) return true;
    return false;
}

static bough_model *model_of(const bough_template *chat_template)
{
    bough_template_info info = {0};
    (void)bough_template_get_info(chat_template, &info, sizeof info);
    return info.model;
}

static bool ends_with(const char *text, size_t n_bytes, const char *marker)
{
    size_t n_marker = strlen(marker);
    return n_bytes >= n_marker && memcmp(text + n_bytes - n_marker, marker, n_marker) == 0;
}

bough_reasoning bough_template_find_reasoning(const bough_template *chat_template,
                                              const bough_token *tokens, size_t n_tokens)
{
    if (!chat_template || !tokens) return BOUGH_REASONING_OPTIONAL;
    const struct dialect *dialect = template_dialect(chat_template);
    const bough_model *model = model_of(chat_template);
    if (!dialect->think_open || !model) return BOUGH_REASONING_OPTIONAL;

    char tail[MAX_MARKUP_BYTES];
    size_t start = sizeof tail, end = sizeof tail;
    for (size_t i = n_tokens; i-- > 0 && start > 0;) {
        const char *bytes;
        size_t n_bytes;
        if (bough_token_get_bytes(model, tokens[i], &bytes, &n_bytes) != BOUGH_OK) break;
        while (n_bytes > 0 && start > 0) tail[--start] = bytes[--n_bytes];
    }
    while (end > start && is_blank(tail[end - 1])) end--;
    if (ends_with(tail + start, end - start, dialect->think_open)) return BOUGH_REASONING_OPEN;
    if (ends_with(tail + start, end - start, dialect->think_close)) return BOUGH_REASONING_CLOSED;
    return BOUGH_REASONING_OPTIONAL;
}

/* ---- Forms ------------------------------------------------------------------------------- */

static bough_status check_format(const bough_reply_form_options *options)
{
    if ((unsigned)options->format_kind > BOUGH_GRAMMAR_SCHEMA)
        return FAIL(BOUGH_EINVAL, "format: %d is no kind of grammar", options->format_kind);
    if (options->n_format_bytes > BOUGH_MAX_GRAMMAR_BYTES)
        return FAIL(BOUGH_ELIMIT, "format: it has more than %zu bytes", BOUGH_MAX_GRAMMAR_BYTES);
    size_t n_valid = utf8_valid_prefix(options->format, options->n_format_bytes);
    if (n_valid == options->n_format_bytes) return BOUGH_OK;
    return FAIL(BOUGH_EGRAMMAR, "format: the byte at offset %zu is not UTF-8", n_valid);
}

static bough_status check_options(const bough_reply_form_options *options)
{
    if ((unsigned)options->tool_choice > BOUGH_TOOLS_NAMED)
        return FAIL(BOUGH_EINVAL, "tool_choice: %d is no choice", options->tool_choice);
    if (options->tool_choice == BOUGH_TOOLS_NAMED && !options->tool_name)
        return FAIL(BOUGH_EINVAL, "tool_choice: `tool_name` is NULL");
    if (options->max_calls < 1)
        return FAIL(BOUGH_EINVAL, "tool_choice: max_calls is %d, and has to be at least 1",
                    options->max_calls);
    if ((unsigned)options->reasoning > BOUGH_REASONING_CLOSED)
        return FAIL(BOUGH_EINVAL, "%d is no bough_reasoning", options->reasoning);
    bough_grammar_options grammar;
    bough_grammar_options_init(&grammar, sizeof grammar);
    TRY(sized_read(&grammar, sizeof grammar, options->grammar_options, "bough_grammar_options"));
    if (grammar.n_trigger_patterns > 0 || grammar.n_trigger_tokens > 0)
        return FAIL(BOUGH_EINVAL, "format: a reply's grammar can have no triggers");
    return options->format ? check_format(options) : BOUGH_OK;
}

static bough_status keep_named(json_t *tools, const char *name)
{
    for (size_t i = json_array_size(tools); i-- > 0;)
        if (strcmp(tool_name(json_array_get(tools, i)), name) != 0) json_array_remove(tools, i);
    if (json_array_size(tools) > 0) return BOUGH_OK;
    int n_shown = (int)utf8_valid_prefix(name, strnlen(name, BOUGH_MAX_TOOL_NAME_BYTES));
    return FAIL(BOUGH_EINVAL, "tool_choice: there is no tool `%.*s`", n_shown, name);
}

static bough_status fill_form(bough_reply_form *form, const bough_reply_form_options *options)
{
    bough_tool_choice choice = options->tool_choice;
    TRY(chat_json_read("tools", options->tools ? options->tools : "[]", JSON_ARRAY, &form->tools));
    TRY(tools_check(form->tools));
    if (choice == BOUGH_TOOLS_NAMED) TRY(keep_named(form->tools, options->tool_name));
    form->may_call = choice != BOUGH_TOOLS_NONE && json_array_size(form->tools) > 0;
    form->must_call = choice == BOUGH_TOOLS_REQUIRED || choice == BOUGH_TOOLS_NAMED;
    if (form->must_call && !form->may_call)
        return FAIL(BOUGH_EINVAL, "tool_choice: a call is required, but there are no tools");
    form->has_format = options->format && !form->must_call;
    form->reasoning = form->dialect.think_open ? options->reasoning : BOUGH_REASONING_CLOSED;
    return reply_form_compile(form, options);
}

bough_status bough_reply_form_create(const bough_template *chat_template,
                                     const bough_reply_form_options *options,
                                     bough_reply_form **form)
{
    REQUIRE(chat_template);
    REQUIRE(form);
    bough_reply_form_options ours = DEFAULTS;
    TRY(sized_read(&ours, sizeof ours, options, "bough_reply_form_options"));
    TRY(check_options(&ours));
    bough_reply_form *made = mem_alloc(1, sizeof *made);
    if (!made) return FAIL_NO_MEMORY();
    atomic_init(&made->n_holders, 1);
    made->model = model_of(chat_template);
    if (made->model) bough_model_retain(made->model);
    made->dialect = *template_dialect(chat_template);
    bough_status status = fill_form(made, &ours);
    if (status == BOUGH_OK)
        *form = made;
    else
        bough_reply_form_free(made);
    return status;
}

void bough_reply_form_free(bough_reply_form *form)
{
    if (!form || atomic_fetch_sub(&form->n_holders, 1) > 1) return;
    bough_grammar_free(form->grammar);
    bough_grammar_free(form->arbiter);
    json_decref(form->tools);
    bough_model_free(form->model);
    bough_free(form);
}

bough_grammar *bough_reply_form_get_grammar(const bough_reply_form *form)
{
    return form ? form->grammar : NULL;
}
