/* /v1/completions. */
#include "generation.h"
#include "prompt.h"
#include "routes.h"

#include <stdlib.h>
#include <string.h>

enum { DEFAULT_MAX_TOKENS = 16 }; /* OpenAI's */

static const char bytes_prefix[] = "bytes:"; /* of a token that is no whole characters */

struct prompt {
    struct prompt_tokens tokens;
    struct text text; /* as it was sent, or as its tokens spell it */

    /* For an echo with log-probabilities: its tokens' entries, and where the next one starts. */
    struct choice echo;
    size_t n_scored_bytes;
};

struct completion {
    struct generation generation;
    bool echo, add_bos;
    struct prompt *prompts;
    size_t n_prompts;
};

static void release(struct generation *generation)
{
    struct completion *completion = (struct completion *)generation;
    for (size_t i = 0; i < completion->n_prompts; i++) {
        struct prompt *prompt = &completion->prompts[i];
        prompt_tokens_release(&prompt->tokens);
        text_release(&prompt->text);
        choice_release(&prompt->echo);
    }
    free(completion->prompts);
    bough_grammar_free(generation->settings.request.grammar);
}

/* ---- The request ---- */

static void spell_tokens(const bough_model *model, struct prompt *prompt)
{
    struct text joined = {0};
    for (size_t i = 0; i < prompt->tokens.segment.n; i++) {
        const char *bytes;
        size_t n_bytes;
        if (bough_token_get_bytes(model, prompt->tokens.listed[i], &bytes, &n_bytes) == BOUGH_OK)
            text_add(&joined, bytes, n_bytes);
    }
    text_add_lossy(&prompt->text, joined.bytes, joined.n_bytes);
    prompt->text.failed |= joined.failed;
    text_release(&joined);
}

/* OpenAI starts a new document after no prompt. Where no BOS does that, its separator may. */
static bough_status start_document(const bough_model *model, struct prompt_tokens *tokens)
{
    static const char separator[] = "<|endoftext|>";
    bough_free(tokens->tokenised);
    tokens->tokenised = NULL;
    size_t n = 0;
    bough_status status = bough_tokenize(model, separator, strlen(separator),
                                         BOUGH_TOKENIZE_CONTROL, &tokens->tokenised, &n);
    tokens->segment = (bough_segment){.tokens = tokens->tokenised, .n = n == 1};
    return status;
}

/* This route is for callers that lay a chat out themselves, so its text may name control tokens. */
static void read_prompt(struct field field, bool add_bos, struct prompt *prompt)
{
    const bough_model *model = field.call->server->models.model;
    struct prompt_tokens *tokens = &prompt->tokens;
    unsigned flags = BOUGH_TOKENIZE_CONTROL | (add_bos ? BOUGH_TOKENIZE_BOS : 0);
    if (json_is_array(field.value)) {
        if (prompt_tokens_from_ids(field, tokens)) spell_tokens(model, prompt);
    } else if (!json_is_string(field.value)) {
        field_expect(field, "a string or an array of tokens");
    } else if (prompt_tokens_from_text(field, flags, tokens)) {
        if (tokens->segment.n == 0 && add_bos) field_check(field, start_document(model, tokens));
        text_add(&prompt->text, json_string_value(field.value), json_string_length(field.value));
    }
    prompt->echo.call = field.call;
    if (prompt->text.failed) call_out_of_memory(field.call);
    if (tokens->segment.n == 0) field_refuse(field, "is empty");
}

static void read_prompts(struct field field, struct completion *completion)
{
    bool is_batch = field_is_batch(field);
    size_t n_prompts = is_batch ? json_array_size(field.value) : 1;
    size_t n_choices = n_prompts * completion->generation.settings.request.n_choices;
    int limit = field.call->server->options.max_choices;
    if (n_choices > (size_t)limit)
        field_refuse(field, "%zu prompts make %zu choices, and the limit is %d (--max-n)",
                     n_prompts, n_choices, limit);
    if (!call_is_well(field.call)) return;
    completion->prompts = calloc(n_prompts, sizeof *completion->prompts);
    if (!completion->prompts) {
        call_out_of_memory(field.call);
        return;
    }
    completion->n_prompts = n_prompts;
    for (size_t i = 0; i < n_prompts; i++)
        read_prompt(is_batch ? field_item(&field, i) : field, completion->add_bos,
                    &completion->prompts[i]);
}

static void read_request(const struct field *body, void *user)
{
    struct completion *completion = user;
    struct settings *settings = &completion->generation.settings;
    if (json_is_null(json_object_get(body->value, "prompt")) &&
        json_object_set_new(body->value, "prompt", json_string("")) != 0)
        call_out_of_memory(body->call);
    struct field prompt = field_need(field_get(body, "prompt"));
    settings->request.max_tokens = DEFAULT_MAX_TOKENS;
    settings_take_logprobs(body, true, settings);
    settings_take(body, 0, settings);
    field_bool(field_get(body, "echo"), &completion->echo);
    settings->request.score_prompt = completion->echo && settings->with_logprobs;
    bool skips_control = true;
    field_bool(field_get(body, "skip_special_tokens"), &skips_control);
    settings->request.spell_control = !skips_control;
    completion->add_bos = true;
    field_bool(field_get(body, "add_special_tokens"), &completion->add_bos);
    read_prompts(prompt, completion);
}

/* ---- The answer ---- */

static bool continues_with(const struct prompt *prompt, const char *bytes, size_t n_bytes)
{
    return n_bytes <= prompt->text.n_bytes - prompt->n_scored_bytes &&
           memcmp(prompt->text.bytes + prompt->n_scored_bytes, bytes, n_bytes) == 0;
}

static void score_prompt(struct generation *generation, size_t index,
                         const struct task_token *token)
{
    struct prompt *prompt = &((struct completion *)generation)->prompts[index];
    const bough_model *model = generation->call->server->models.model;
    choice_add_score(&prompt->echo, describe_token(model, token, bytes_prefix),
                     prompt->echo.n_characters);

    /* A tokeniser may add a token or a space, which the text then lacks. */
    const char *bytes = token->bytes;
    size_t n_bytes = token->n_bytes;
    if (!prompt->tokens.listed && !continues_with(prompt, bytes, n_bytes)) {
        bool has_space = bytes[0] == ' ' && continues_with(prompt, bytes + 1, n_bytes - 1);
        n_bytes = has_space ? n_bytes - 1 : 0;
        bytes += has_space;
    }
    prompt->n_scored_bytes += n_bytes;
    prompt->echo.n_characters += count_characters(bytes, n_bytes);
}

static void start(struct generation *generation, struct choice *choice)
{
    const struct completion *completion = (struct completion *)generation;
    const struct prompt *prompt =
        &completion->prompts[choice->index / generation->settings.request.n_choices];
    choice->bytes_prefix = bytes_prefix;
    choice->n_characters = count_characters(prompt->text.bytes, prompt->text.n_bytes);
    if (!completion->echo) return;
    text_add(&choice->text, prompt->text.bytes, prompt->text.n_bytes);
    choice->scores = json_copy(prompt->echo.scores);
    choice->offsets = json_copy(prompt->echo.offsets);
}

/* Of tokens that are spelt alike, the likeliest counts. */
static void add_alternative(json_t *map, json_t *entry)
{
    json_t *token = json_object_get(entry, "token");
    if (!json_object_getn(map, json_string_value(token), json_string_length(token)))
        json_object_setn(map, json_string_value(token), json_string_length(token),
                         json_object_get(entry, "logprob"));
}

static json_t *map_alternatives(json_t *entry)
{
    if (json_is_null(json_object_get(entry, "logprob"))) return json_null();
    json_t *map = json_object(), *top = json_object_get(entry, "top_logprobs");
    for (size_t i = 0; i < json_array_size(top); i++) add_alternative(map, json_array_get(top, i));
    add_alternative(map, entry);
    return map;
}

/* OpenAI's four lists, and the entries as a chat has them, since only those have the bytes. */
static json_t *take_logprobs(struct choice *choice)
{
    if (!choice->settings->with_logprobs) return json_null();
    json_t *entries = choice->scores ? choice->scores : json_array();
    json_t *offsets = choice->offsets ? choice->offsets : json_array();
    choice->scores = choice->offsets = NULL;
    json_t *tokens = json_array(), *logprobs = json_array(), *maps = json_array();
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);
        if (json_array_append(tokens, json_object_get(entry, "token")) != 0 ||
            json_array_append(logprobs, json_object_get(entry, "logprob")) != 0 ||
            json_array_append_new(maps, map_alternatives(entry)) != 0)
            call_out_of_memory(choice->call);
    }
    return json_pack("{s:o, s:o, s:o, s:o, s:o}", "tokens", tokens, "token_logprobs", logprobs,
                     "top_logprobs", maps, "text_offset", offsets, "content", entries);
}

/* All that is new since the last time. */
static json_t *describe(struct generation *generation, struct choice *choice)
{
    (void)generation;
    json_t *text = spell_bytes(choice->text.bytes, choice->text.n_bytes, "");
    choice->text.n_bytes = 0;
    return json_pack("{s:I, s:o, s:o, s:s?, s:o*}", "index", (json_int_t)choice->index, "text",
                     text, "logprobs", take_logprobs(choice), "finish_reason",
                     choice_finish_reason(choice), "search", choice_describe_search(choice));
}

static void send_news(struct generation *generation, struct choice *choice)
{
    if (choice->text.n_bytes > 0 || choice->scores || choice->finish != BOUGH_FINISH_NONE)
        generation_add_chunk(generation, describe(generation, choice));
}

static const struct voice voice = {
    .id_prefix = "cmpl-",
    .object = "text_completion",
    .chunk_object = "text_completion",
    .prompt_key = "prompt",
    .score_prompt = score_prompt,
    .start = start,
    .send = send_news,
    .describe = describe,
    .release = release,
};

void route_completions(struct call *call)
{
    struct completion *completion = generation_create(call, &voice, sizeof *completion);
    if (!completion || !fields_read(call, read_request, completion)) return;
    struct generation *generation = &completion->generation;
    if (!format_compile(call, &generation->settings)) return;
    for (size_t i = 0; i < completion->n_prompts; i++)
        if (!generation_submit(generation, &completion->prompts[i].tokens.segment, 1)) return;
    generation_answer(generation);
}
