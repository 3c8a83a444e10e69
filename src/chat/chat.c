/* A conversation as tokens.
 *
 * The template is given a mark in place of each content, and the contents are put in afterwards.
 * That shows exactly which bytes are the users', so the text can be tokenised as a whole and no
 * merge at a border is lost. White space around a content goes through the template, which may
 * trim it. Attachments are marks too, at which the text is cut into runs. */
#include "base/alloc.h"
#include "base/sized.h"
#include "base/util.h"
#include "engine/template.h"
#include "engine/vocab.h"
#include "engine/vocab_text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A mark is an index between two of one of these bytes, which UTF-8 never has. */
#define CONTENT_MARK "\xFF"
#define PICTURE_MARK TEMPLATE_PICTURE

/* A further turn is what the template puts after an earlier exchange that ends in this byte. */
#define SEAM "\xFD"
static const bough_message earlier[] = {{"user", "a", 1}, {"assistant", SEAM, 1}};

enum { MAX_MESSAGES = 1 << 20, MAX_MARK_BYTES = 24 };

struct chat {
    const bough_model *model;
    const bough_message *messages;
    size_t n_messages;
    bough_chat_options options;

    bough_message *marked; /* `earlier`, and then the messages, whose contents are owned */
    char *frame;           /* the template's output, with marks */
    char *text;            /* of the run that is being put together */
    size_t n_bytes, text_capacity;
    struct span *literals;
    size_t n_literals, literals_capacity;
    struct token_list *runs; /* [n_attachments + 1] */
    size_t n_runs;
};

static bool is_role(const char *role)
{
    return strcmp(role, "system") == 0 || strcmp(role, "user") == 0 ||
           strcmp(role, "assistant") == 0;
}

static bough_status check_messages(const bough_model *model, const bough_message *messages,
                                   size_t n_messages)
{
    if (n_messages == 0) return FAIL(BOUGH_EINVAL, "a conversation needs at least one message");
    if (n_messages > MAX_MESSAGES)
        return FAIL(BOUGH_ELIMIT, "%zu messages, and the limit is %d", n_messages, MAX_MESSAGES);
    size_t n_total = 0;
    for (size_t i = 0; i < n_messages; i++) {
        const bough_message *message = &messages[i];
        if (!message->role || !message->content)
            return FAIL(BOUGH_EINVAL, "message %zu has a NULL role or content", i);
        if (!is_role(message->role))
            return FAIL(BOUGH_EINVAL,
                        "message %zu has the role '%s', not system, user or assistant", i,
                        message->role);
        char name[64];
        snprintf(name, sizeof name, "message %zu (%s)", i, message->role);
        TRY(text_check(model, message->content, message->n_bytes, name));
        n_total += message->n_bytes;
        if (n_total > BOUGH_MAX_TEXT_BYTES)
            return FAIL(BOUGH_ELIMIT, "the messages together have more than %zu bytes",
                        BOUGH_MAX_TEXT_BYTES);
    }
    return BOUGH_OK;
}

static bough_status check_options(const struct chat *chat)
{
    const bough_chat_options *options = &chat->options;
    if (options->continues && strcmp(chat->messages[0].role, "user") != 0)
        return FAIL(BOUGH_EINVAL, "a reply is followed by the user's message, not the %s's",
                    chat->messages[0].role);
    if (options->n_attachments && !options->attachments)
        return FAIL(BOUGH_EINVAL, "`attachments` is NULL");
    for (size_t i = 0; i < options->n_attachments; i++) {
        const bough_attachment *attachment = &options->attachments[i];
        if (attachment->message >= chat->n_messages)
            return FAIL(BOUGH_EINVAL, "attachment %zu is for message %zu, but there are %zu", i,
                        attachment->message, chat->n_messages);
        if (i > 0 && attachment->message < attachment[-1].message)
            return FAIL(BOUGH_EINVAL, "attachment %zu is out of the order of the messages", i);
        if (attachment->n_segments && !attachment->segments)
            return FAIL(BOUGH_EINVAL, "attachment %zu has NULL segments", i);
    }
    return BOUGH_OK;
}

/* ---- To the template --------------------------------------------------------------------- */

/* A content without the white space around it. */
static struct span core_of(const bough_message *message)
{
    struct span core = {0, message->n_bytes};
    while (core.from < core.to && is_ascii_space(message->content[core.from])) core.from++;
    while (core.from < core.to && is_ascii_space(message->content[core.to - 1])) core.to--;
    return core;
}

/* For message `index`, which has the attachments from `first` up to `end`. */
static char *marked_content(const bough_message *message, size_t index, size_t first, size_t end)
{
    struct span core = core_of(message);
    size_t n_after = message->n_bytes - core.to;
    char *marked = mem_alloc((end - first + 1) * MAX_MARK_BYTES + core.from + n_after, 1);
    if (!marked) return NULL;
    char *at = marked;
    for (size_t i = first; i < end; i++)
        at += snprintf(at, MAX_MARK_BYTES, PICTURE_MARK "%zu" PICTURE_MARK, i);
    memcpy(at, message->content, core.from);
    at += core.from;
    if (core.from < core.to)
        at += snprintf(at, MAX_MARK_BYTES, CONTENT_MARK "%zu" CONTENT_MARK, index);
    memcpy(at, message->content + core.to, n_after);
    return marked;
}

static bough_status render(struct chat *chat)
{
    const bough_chat_options *options = &chat->options;
    chat->marked = mem_alloc(COUNT_OF(earlier) + chat->n_messages, sizeof *chat->marked);
    if (!chat->marked) return FAIL_NO_MEMORY();
    memcpy(chat->marked, earlier, sizeof earlier);
    bough_message *marked = chat->marked + COUNT_OF(earlier);
    for (size_t i = 0, first = 0, end = 0; i < chat->n_messages; i++, first = end) {
        while (end < options->n_attachments && options->attachments[end].message == i) end++;
        marked[i].role = chat->messages[i].role;
        marked[i].content = marked_content(&chat->messages[i], i, first, end);
        if (!marked[i].content) return FAIL_NO_MEMORY();
    }
    size_t n_earlier = options->continues ? COUNT_OF(earlier) : 0;
    return template_render(chat->model, marked - n_earlier, n_earlier + chat->n_messages,
                           &chat->frame);
}

/* ---- From its output to runs ------------------------------------------------------------- */

static bough_status append_text(struct chat *chat, const char *bytes, size_t n_bytes)
{
    TRY(RESERVE(chat->text, chat->text_capacity, chat->n_bytes + n_bytes + 1));
    memcpy(chat->text + chat->n_bytes, bytes, n_bytes);
    chat->n_bytes += n_bytes;
    return BOUGH_OK;
}

static bough_status append_content(struct chat *chat, const bough_message *message)
{
    struct span core = core_of(message);
    size_t from = chat->n_bytes;
    TRY(append_text(chat, message->content + core.from, core.to - core.from));
    TRY(RESERVE(chat->literals, chat->literals_capacity, chat->n_literals + 1));
    chat->literals[chat->n_literals++] = (struct span){from, chat->n_bytes};
    return BOUGH_OK;
}

/* Ends the run that comes before attachment `next`, or after the last. */
static bough_status end_run(struct chat *chat, size_t next)
{
    if (next != chat->n_runs)
        return FAIL(BOUGH_EUNSUPPORTED, "the chat format has no place for attachment %zu",
                    chat->n_runs);
    bool is_first = chat->n_runs == 0, continues = chat->options.continues;
    const struct marked_text text = {chat->text, chat->n_bytes, chat->literals, chat->n_literals,
                                     .continues = is_first && continues};
    struct token_list *run = &chat->runs[chat->n_runs];
    TRY(text_tokenize(chat->model, &text, is_first && !continues, &run->items, &run->count));
    chat->n_runs++;
    chat->n_bytes = chat->n_literals = 0;
    return BOUGH_OK;
}

static bough_status make_runs(struct chat *chat)
{
    TRY(check_messages(chat->model, chat->messages, chat->n_messages));
    TRY(check_options(chat));
    TRY(render(chat));
    chat->runs = mem_alloc(chat->options.n_attachments + 1, sizeof *chat->runs);
    if (!chat->runs) return FAIL_NO_MEMORY();

    char *rest = chat->frame;
    if (chat->options.continues) {
        rest = strchr(rest, *SEAM);
        if (!rest) return FAIL(BOUGH_EUNSUPPORTED, "the chat format has no place for a reply");
        rest++;
    }
    for (;; rest++) {
        size_t n_bytes = strcspn(rest, CONTENT_MARK PICTURE_MARK);
        TRY(append_text(chat, rest, n_bytes));
        char mark = rest[n_bytes];
        if (!mark) return end_run(chat, chat->options.n_attachments);
        size_t index = strtoul(rest + n_bytes + 1, &rest, 10);
        TRY(mark == *PICTURE_MARK ? end_run(chat, index)
                                  : append_content(chat, &chat->messages[index]));
    }
}

static void chat_release(struct chat *chat)
{
    for (size_t i = 0; chat->marked && i < chat->n_messages; i++)
        bough_free((char *)chat->marked[COUNT_OF(earlier) + i].content);
    for (size_t i = 0; i < chat->n_runs; i++) bough_free(chat->runs[i].items);
    bough_free(chat->runs);
    bough_free(chat->marked);
    bough_free(chat->frame);
    bough_free(chat->text);
    bough_free(chat->literals);
}

bough_status bough_tokenize_chat(const bough_model *model, const bough_message *messages,
                                 size_t n_messages, bough_token **tokens, size_t *n_tokens)
{
    REQUIRE(model);
    REQUIRE(messages);
    REQUIRE(tokens);
    REQUIRE(n_tokens);
    struct chat chat = {model, messages, .n_messages = n_messages};
    bough_status status = make_runs(&chat);
    if (status == BOUGH_OK) {
        *tokens = chat.runs[0].items;
        *n_tokens = chat.runs[0].count;
        chat.runs[0].items = NULL;
    }
    chat_release(&chat);
    return status;
}

/* ---- Streams ----------------------------------------------------------------------------- */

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

void bough_chat_options_init(bough_chat_options *options, size_t size)
{
    sized_init(options, size, &(bough_chat_options){0}, sizeof *options);
}

bough_status bough_chat_lay_out(const bough_model *model, const bough_message *messages,
                                size_t n_messages, const bough_chat_options *options,
                                bough_segment **segments, size_t *n_segments)
{
    REQUIRE(model);
    REQUIRE(messages);
    REQUIRE(segments);
    REQUIRE(n_segments);
    struct chat chat = {model, messages, .n_messages = n_messages};
    TRY(sized_read(&chat.options, sizeof chat.options, options, "bough_chat_options"));
    bough_status status = make_runs(&chat);
    if (status == BOUGH_OK) status = make_stream(&chat, segments, n_segments);
    chat_release(&chat);
    return status;
}
