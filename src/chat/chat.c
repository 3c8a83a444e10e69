/* A conversation as text and as tokens.
 *
 * The interpreter says which bytes of its output are the users'. So the text is tokenised as a
 * whole, and no merge at a border is lost, yet no control token may touch one of those bytes.
 * Marks go through the template to show where an image is, and where the output is to be cut. */
#include "base/alloc.h"
#include "base/sized.h"
#include "base/util.h"
#include "chat/template.h"
#include "chat/tools.h"
#include "engine/vocab.h"
#include "engine/vocab_text.h"

#include <string.h>

#define PICTURE_IN_TEXT "\xEF\xBF\xBC" /* U+FFFC */

struct chat {
    const bough_template *chat_template;
    bough_chat_options options;
    json_t *messages, *tools, *variables;
    size_t n_images;

    struct jinja_output output;
    struct span kept; /* of the output, with a MARK_PICTURE for each image */

    struct span *literals; /* of the run that is being tokenised */
    size_t literals_capacity;
    struct token_list *runs; /* [n_images + 1] */
    size_t n_runs;
};

static void chat_release(struct chat *chat)
{
    json_decref(chat->messages);
    json_decref(chat->tools);
    json_decref(chat->variables);
    bough_free(chat->output.bytes);
    bough_free(chat->literals);
    for (size_t i = 0; i < chat->n_runs; i++) bough_free(chat->runs[i].items);
    bough_free(chat->runs);
}

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

/* ---- To the template --------------------------------------------------------------------- */

void bough_chat_options_init(bough_chat_options *options, size_t size)
{
    sized_init(options, size, &(bough_chat_options){0}, sizeof *options);
}

static bough_status read_options(struct chat *chat, const bough_chat_options *theirs)
{
    static const char *const reserved[] = {"messages", "tools", "add_generation_prompt"};
    bough_chat_options *options = &chat->options;
    TRY(sized_read(options, sizeof *options, theirs, "bough_chat_options"));
    if ((unsigned)options->end > BOUGH_CHAT_OPEN)
        return FAIL(BOUGH_EINVAL, "`end` is %d, which is no bough_chat_end", (int)options->end);
    if (options->n_attachments && !options->attachments)
        return FAIL(BOUGH_EINVAL, "`attachments` is NULL");
    if (options->tools) TRY(chat_json_read("tools", options->tools, JSON_ARRAY, &chat->tools));
    if (options->variables)
        TRY(chat_json_read("variables", options->variables, JSON_OBJECT, &chat->variables));
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (json_object_get(chat->variables, reserved[i]))
            return FAIL(BOUGH_EINVAL, "variables: `%s` cannot be set here", reserved[i]);
    return BOUGH_OK;
}

static bough_status read_request(struct chat *chat, const char *messages,
                                 const bough_chat_options *options)
{
    TRY(read_options(chat, options));
    return chat_json_read("messages", messages, JSON_ARRAY, &chat->messages);
}

/* A further turn is what the template puts after an earlier exchange that ends in a mark. */
static bough_status add_earlier_exchange(json_t *messages)
{
    const json_t *first = json_array_get(messages, 0);
    if (!field_equals(first, "role", "user"))
        return FAIL(BOUGH_EINVAL, "a reply is followed by the user's message, not the %s's",
                    json_string_value(json_object_get(first, "role")));
    json_t *reply =
        json_pack("{ss so}", "role", "assistant", "content", json_string_nocheck(MARK_SEAM));
    int failed = json_array_insert_new(messages, 0, reply);
    failed |=
        json_array_insert_new(messages, 0, json_pack("{ss ss}", "role", "user", "content", "a"));
    return failed ? FAIL_NO_MEMORY() : BOUGH_OK;
}

static bool has_calls(const json_t *messages)
{
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *message = json_array_get(messages, i);
        if (json_object_get(message, "tool_calls") || field_equals(message, "role", "tool"))
            return true;
    }
    return false;
}

/* ---- From its output --------------------------------------------------------------------- */

/* An attachment has all the tokens that go around its image, so it takes the place of the
 * template's. The same words from a user are no placeholder. */
static void mark_pictures(struct jinja_output *output, const char *placeholder)
{
    size_t n = strlen(placeholder), n_kept = 0;
    for (size_t at = 0; at < output->n_bytes; n_kept++) {
        bool is_picture = strncmp(output->bytes + at, placeholder, n) == 0 &&
                          !memchr(output->foreign + at, true, n);
        output->bytes[n_kept] = is_picture ? *MARK_PICTURE : output->bytes[at];
        output->foreign[n_kept] = output->foreign[at];
        at += is_picture ? n : 1;
    }
    output->n_bytes = n_kept;
    output->bytes[n_kept] = '\0';
}

static size_t count_marks(const struct chat *chat, const char *mark)
{
    size_t count = 0;
    for (size_t at = chat->kept.from; at < chat->kept.to; at++)
        count += chat->output.bytes[at] == *mark;
    return count;
}

static bough_status cut_output(struct chat *chat)
{
    const char *text = chat->output.bytes;
    struct span *kept = &chat->kept;
    *kept = (struct span){0, chat->output.n_bytes};
    if (chat->options.continues) {
        const char *seam = memrchr(text, *MARK_SEAM, kept->to);
        if (!seam) return FAIL(BOUGH_EUNSUPPORTED, "the chat template has no place for a reply");
        kept->from = (size_t)(seam + 1 - text);
    }
    if (chat->options.end == BOUGH_CHAT_OPEN) {
        const char *end = memchr(text + kept->from, *MARK_OPEN, kept->to - kept->from);
        if (!end)
            return FAIL(BOUGH_EINVAL,
                        "messages: the last has no text that the chat template shows, "
                        "so it cannot go on");
        kept->to = (size_t)(end - text);
        /* A template that has trimmed the space after the mark would have trimmed the text too. */
        while (end[1] != ' ' && kept->to > kept->from && is_ascii_space(text[kept->to - 1]))
            kept->to--;
    }
    size_t n_places = count_marks(chat, MARK_PICTURE);
    if (n_places == chat->n_images) return BOUGH_OK;
    return FAIL(BOUGH_EUNSUPPORTED, "messages: %zu image%s, but the chat template shows %zu",
                chat->n_images, plural(chat->n_images), n_places);
}

/* With a model, it has to be able to spell the messages. */
static bough_status render(struct chat *chat, const bough_model *model)
{
    const struct dialect *dialect = template_dialect(chat->chat_template);
    TRY(messages_settle(chat->messages, model, &chat->n_images));
    if (chat->options.continues) TRY(add_earlier_exchange(chat->messages));
    TRY(tools_adapt(dialect, chat->messages, chat->tools));

    bool lists_tools = dialect->lists_tools && json_array_size(chat->tools) > 0;
    const struct variant *variant =
        template_variant(chat->chat_template, lists_tools || has_calls(chat->messages));
    const struct exchange exchange = {chat->messages, lists_tools ? chat->tools : NULL,
                                      chat->variables, .end = chat->options.end};
    TRY(template_run(chat->chat_template, variant, &exchange, &chat->output));
    if (chat->n_images > 0 && *variant->shape.placeholder)
        mark_pictures(&chat->output, variant->shape.placeholder);
    return cut_output(chat);
}

static bough_status make_text(struct chat *chat, char **text, size_t *n_bytes)
{
    TRY(render(chat, NULL));
    const size_t n_picture = strlen(PICTURE_IN_TEXT);
    char *out = mem_alloc(chat->kept.to - chat->kept.from + chat->n_images * n_picture + 1, 1);
    if (!out) return FAIL_NO_MEMORY();
    *text = out;
    for (size_t at = chat->kept.from; at < chat->kept.to; at++) {
        if (chat->output.bytes[at] == *MARK_PICTURE)
            out = stpcpy(out, PICTURE_IN_TEXT);
        else
            *out++ = chat->output.bytes[at];
    }
    *n_bytes = (size_t)(out - *text);
    return BOUGH_OK;
}

bough_status bough_template_render(const bough_template *chat_template, const char *messages,
                                   const bough_chat_options *options, char **text, size_t *n_bytes)
{
    REQUIRE(chat_template);
    REQUIRE(messages);
    REQUIRE(text);
    REQUIRE(n_bytes);
    struct chat chat = {.chat_template = chat_template};
    bough_status status = read_request(&chat, messages, options);
    if (status == BOUGH_OK) status = make_text(&chat, text, n_bytes);
    chat_release(&chat);
    return status;
}

/* ---- Tokens ------------------------------------------------------------------------------ */

/* As in transformers, there is a BOS token only where the template writes one. */
static bough_status add_run(struct chat *chat, size_t from, size_t to)
{
    const bool *foreign = chat->output.foreign + from;
    size_t n_literals = 0;
    for (size_t at = 0; at < to - from; at++) {
        if (!foreign[at]) continue;
        if (at == 0 || !foreign[at - 1]) {
            TRY(RESERVE(chat->literals, chat->literals_capacity, n_literals + 1));
            chat->literals[n_literals++].from = at;
        }
        chat->literals[n_literals - 1].to = at + 1;
    }
    const struct marked_text text = {chat->output.bytes + from, to - from, chat->literals,
                                     n_literals,
                                     .continues = chat->n_runs == 0 && chat->options.continues};
    struct token_list *run = &chat->runs[chat->n_runs];
    TRY(text_tokenize(chat->chat_template->model, &text, false, &run->items, &run->count));
    chat->n_runs++;
    return BOUGH_OK;
}

static bough_status make_runs(struct chat *chat)
{
    const bough_chat_options *options = &chat->options;
    if (!chat->chat_template->model)
        return FAIL(BOUGH_EINVAL, "the template has no model, so it gives no tokens");
    for (size_t i = 0; i < options->n_attachments; i++)
        if (options->attachments[i].n_segments && !options->attachments[i].segments)
            return FAIL(BOUGH_EINVAL, "attachment %zu has NULL segments", i);
    TRY(render(chat, chat->chat_template->model));
    if (chat->n_images != options->n_attachments)
        return FAIL(BOUGH_EINVAL, "messages: %zu image%s, but %zu attachment%s", chat->n_images,
                    plural(chat->n_images), options->n_attachments, plural(options->n_attachments));

    chat->runs = mem_alloc(chat->n_images + 1, sizeof *chat->runs);
    if (!chat->runs) return FAIL_NO_MEMORY();
    const char *text = chat->output.bytes;
    for (size_t from = chat->kept.from, to; from <= chat->kept.to; from = to + 1) {
        const char *picture = memchr(text + from, *MARK_PICTURE, chat->kept.to - from);
        to = picture ? (size_t)(picture - text) : chat->kept.to;
        TRY(add_run(chat, from, to));
    }
    return BOUGH_OK;
}

/* The runs' tokens follow the segments, in one block of memory. */
static bough_status make_stream(const struct chat *chat, bough_segment **segments,
                                size_t *n_segments)
{
    const bough_attachment *attachments = chat->options.attachments;
    size_t n_all = chat->n_runs, n_tokens = 0;
    for (size_t i = 0; i < chat->n_runs; i++) {
        n_tokens += chat->runs[i].count;
        if (i > 0) n_all += attachments[i - 1].n_segments;
    }
    bough_segment *stream = mem_alloc(n_all * sizeof *stream + n_tokens * sizeof(bough_token), 1);
    if (!stream) return FAIL_NO_MEMORY();
    *segments = stream;
    *n_segments = n_all;

    bough_token *tokens = (bough_token *)(stream + n_all);
    for (size_t i = 0; i < chat->n_runs; i++) {
        for (size_t s = 0; i > 0 && s < attachments[i - 1].n_segments; s++)
            *stream++ = attachments[i - 1].segments[s];
        const struct token_list *run = &chat->runs[i];
        memcpy(tokens, run->items, run->count * sizeof *tokens);
        *stream++ = (bough_segment){.tokens = tokens, .n = run->count};
        tokens += run->count;
    }
    return BOUGH_OK;
}

bough_status bough_template_lay_out(const bough_template *chat_template, const char *messages,
                                    const bough_chat_options *options, bough_segment **segments,
                                    size_t *n_segments)
{
    REQUIRE(chat_template);
    REQUIRE(messages);
    REQUIRE(segments);
    REQUIRE(n_segments);
    struct chat chat = {.chat_template = chat_template};
    bough_status status = read_request(&chat, messages, options);
    if (status == BOUGH_OK) status = make_runs(&chat);
    if (status == BOUGH_OK) status = make_stream(&chat, segments, n_segments);
    chat_release(&chat);
    return status;
}

/* ---- Plain messages ---------------------------------------------------------------------- */

static bough_status make_plain_runs(struct chat *chat, const bough_model *model,
                                    const bough_message *messages, size_t n_messages,
                                    const bough_chat_options *options)
{
    TRY(read_options(chat, options));
    TRY(messages_from_plain(model, messages, n_messages, &chat->options, &chat->messages));
    bough_template *own; /* holds the model for a moment, which changes nothing that is visible */
    TRY(bough_template_create((bough_model *)model, NULL, 0, &own));
    chat->chat_template = own;
    bough_status status = make_runs(chat);
    bough_template_free(own);
    return status;
}

bough_status bough_chat_lay_out(const bough_model *model, const bough_message *messages,
                                size_t n_messages, const bough_chat_options *options,
                                bough_segment **segments, size_t *n_segments)
{
    REQUIRE(model);
    REQUIRE(messages);
    REQUIRE(segments);
    REQUIRE(n_segments);
    struct chat chat = {0};
    bough_status status = make_plain_runs(&chat, model, messages, n_messages, options);
    if (status == BOUGH_OK) status = make_stream(&chat, segments, n_segments);
    chat_release(&chat);
    return status;
}

bough_status bough_tokenize_chat(const bough_model *model, const bough_message *messages,
                                 size_t n_messages, bough_token **tokens, size_t *n_tokens)
{
    REQUIRE(model);
    REQUIRE(messages);
    REQUIRE(tokens);
    REQUIRE(n_tokens);
    struct chat chat = {0};
    bough_status status = make_plain_runs(&chat, model, messages, n_messages, NULL);
    if (status == BOUGH_OK) {
        *tokens = chat.runs[0].items;
        *n_tokens = chat.runs[0].count;
        chat.runs[0].items = NULL;
    }
    chat_release(&chat);
    return status;
}
