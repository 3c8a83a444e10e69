/* /v1/chat/completions. */
#include "conversation.h"
#include "generation.h"
#include "routes.h"

enum { CALL_ID_LETTERS = 24 };

struct chat {
    struct generation generation;
    struct conversation conversation;
};

static void release(struct generation *generation)
{
    conversation_release(&((struct chat *)generation)->conversation);
}

static void read_request(const struct field *body, void *user)
{
    struct chat *chat = user;
    struct settings *settings = &chat->generation.settings;
    conversation_read(body, &chat->conversation);
    settings_take_logprobs(body, false, settings);
    settings_take(body, 1, settings);
}

static bough_reply_parts get_parts(const struct choice *choice)
{
    bough_reply_parts parts = {0};
    call_check(choice->call, NULL, bough_reply_get_parts(choice->parser, &parts, sizeof parts),
               NULL);
    return parts;
}

/* What a text has gained since the last time; NULL if nothing. */
static json_t *take_news(const char *text, size_t n_bytes, size_t *n_sent)
{
    size_t first = *n_sent;
    *n_sent = n_bytes;
    return n_bytes > first ? spell_bytes(text + first, n_bytes - first, "") : NULL;
}

static json_t *begin_call(struct choice *choice, const bough_tool_call *call)
{
    char letters[CALL_ID_LETTERS + 1];
    random_letters(letters, CALL_ID_LETTERS);
    json_t *index =
        choice->settings->stream ? json_integer((json_int_t)choice->n_calls_sent) : NULL;
    choice->n_calls_sent++;
    choice->n_arguments_sent = call->n_argument_bytes;
    return json_pack("{s:o*, s:s+, s:s, s:{s:s, s:o}}", "index", index, "id", "call_", letters,
                     "type", "function", "function", "name", call->name, "arguments",
                     spell_bytes(call->arguments, call->n_argument_bytes, ""));
}

/* More arguments for the last call that was sent, and the calls after it; NULL if neither. */
static json_t *take_calls(struct choice *choice, const bough_reply_parts *parts)
{
    if (parts->n_calls == 0) return NULL;
    json_t *calls = json_array();
    int failed = 0;
    if (choice->n_calls_sent > 0) {
        size_t last = choice->n_calls_sent - 1;
        json_t *more = take_news(parts->calls[last].arguments, parts->calls[last].n_argument_bytes,
                                 &choice->n_arguments_sent);
        if (more)
            failed |=
                json_array_append_new(calls, json_pack("{s:I, s:{s:o}}", "index", (json_int_t)last,
                                                       "function", "arguments", more));
    }
    while (choice->n_calls_sent < parts->n_calls)
        failed |=
            json_array_append_new(calls, begin_call(choice, &parts->calls[choice->n_calls_sent]));
    if (failed) call_out_of_memory(choice->call);
    if (json_array_size(calls) > 0) return calls;
    json_decref(calls);
    return NULL;
}

/* The fields of a message or a delta, for all that has not been sent. */
static json_t *take_delta(struct choice *choice, const bough_reply_parts *parts)
{
    return json_pack(
        "{s:o*, s:o*, s:o*}", "reasoning_content",
        take_news(parts->reasoning, parts->n_reasoning_bytes, &choice->n_reasoning_sent), "content",
        take_news(parts->content, parts->n_content_bytes, &choice->n_content_sent), "tool_calls",
        take_calls(choice, parts));
}

static json_t *take_logprobs(struct choice *choice)
{
    json_t *entries = choice->scores ? choice->scores : json_array();
    json_decref(choice->offsets);
    choice->scores = choice->offsets = NULL;
    return json_pack("{s:o, s:n}", "content", entries, "refusal");
}

static const char *finish_reason(const struct choice *choice, const bough_reply_parts *parts)
{
    bool has_called = parts->n_calls > 0 && parts->calls[parts->n_calls - 1].complete;
    return choice->finish == BOUGH_FINISH_STOP && has_called ? "tool_calls"
                                                             : choice_finish_reason(choice);
}

/* `logprobs` and `reason` may be NULL. */
static json_t *wrap(const struct choice *choice, const char *key, json_t *message, json_t *logprobs,
                    const char *reason)
{
    return json_pack("{s:I, s:o, s:o?, s:s?, s:o*}", "index", (json_int_t)choice->index, key,
                     message, "logprobs", logprobs, "finish_reason", reason, "search",
                     reason ? choice_describe_search(choice) : NULL);
}

static void start(struct generation *generation, struct choice *choice)
{
    bough_reply_form *form = ((struct chat *)generation)->conversation.form;
    call_check(choice->call, NULL, bough_reply_create(form, &choice->parser), NULL);
    if (!generation->settings.stream) return;
    json_t *delta = json_pack("{s:s, s:s}", "role", "assistant", "content", "");
    generation_add_chunk(generation, wrap(choice, "delta", delta, NULL, NULL));
}

static void send_news(struct generation *generation, struct choice *choice)
{
    bough_reply_parts parts = get_parts(choice);
    json_t *delta = take_delta(choice, &parts);
    json_t *logprobs = choice->scores ? take_logprobs(choice) : NULL;
    if (!delta || json_object_size(delta) > 0 || logprobs)
        generation_add_chunk(generation, wrap(choice, "delta", delta, logprobs, NULL));
    else
        json_decref(delta);
    const char *reason = finish_reason(choice, &parts);
    if (reason)
        generation_add_chunk(generation, wrap(choice, "delta", json_object(), NULL, reason));
}

static json_t *describe(struct generation *generation, struct choice *choice)
{
    bough_reply_parts parts = get_parts(choice);
    json_t *message = json_pack("{s:s, s:s?, s:n}", "role", "assistant", "content",
                                parts.n_calls > 0 ? NULL : "", "refusal");
    if (json_object_update_new(message, take_delta(choice, &parts)) != 0)
        call_out_of_memory(choice->call);
    json_t *logprobs = generation->settings.with_logprobs ? take_logprobs(choice) : NULL;
    return wrap(choice, "message", message, logprobs, finish_reason(choice, &parts));
}

static const struct voice voice = {
    .id_prefix = "chatcmpl-",
    .object = "chat.completion",
    .chunk_object = "chat.completion.chunk",
    .prompt_key = "messages",
    .start = start,
    .send = send_news,
    .describe = describe,
    .release = release,
};

void route_chat(struct call *call)
{
    struct chat *chat = generation_create(call, &voice, sizeof *chat);
    if (!chat) return;
    struct generation *generation = &chat->generation;
    struct conversation *conversation = &chat->conversation;
    if (!fields_read(call, read_request, chat) ||
        !conversation_lay_out(call, &generation->settings.format, conversation))
        return;
    generation->settings.request.grammar = bough_reply_form_get_grammar(conversation->form);
    if (generation_submit(generation, conversation->segments, conversation->n_segments))
        generation_answer(generation);
}
