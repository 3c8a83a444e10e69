/* Splits a reply into its parts.
 *
 * All of its text is kept, and each step decides what the text at one place is, or waits for more.
 * A step never decides on less than it would need, so it cannot matter how the text was cut. Markup
 * is looked for in a window of bounded size, which keeps the time linear. */
#include "base/alloc.h"
#include "base/util.h"
#include "chat/markup.h"
#include "chat/reply.h"
#include "chat/tools.h"

#include <string.h>

enum { WINDOW_BYTES = 1024 };

/* ---- Output ------------------------------------------------------------------------------ */

static void note(bough_reply *reply, bough_status status)
{
    if (reply->status == BOUGH_OK) reply->status = status;
}

static void add_delta(bough_reply *reply, bough_delta_kind kind, size_t n_bytes)
{
    if (reply->n_deltas > 0 && reply->deltas[reply->n_deltas - 1].kind == kind) {
        reply->deltas[reply->n_deltas - 1].n_bytes += n_bytes;
        return;
    }
    note(reply, RESERVE(reply->deltas, reply->deltas_capacity, reply->n_deltas + 1));
    size_t call =
        kind == BOUGH_DELTA_CALL || kind == BOUGH_DELTA_ARGUMENTS ? reply->n_calls - 1 : 0;
    if (reply->status == BOUGH_OK)
        reply->deltas[reply->n_deltas++] = (bough_delta){kind, call, NULL, n_bytes};
}

/* Gives out the blanks that were held and the text up to `to`. */
static void give(bough_reply *reply, bough_delta_kind kind, size_t to)
{
    if (to > reply->blanks) {
        struct builder *part = part_of(reply, kind, reply->n_calls - 1);
        build_bytes(part, reply->text.bytes + reply->blanks, to - reply->blanks);
        note(reply, part->status);
        add_delta(reply, kind, to - reply->blanks);
    }
    reply->at = reply->blanks = to;
}

/* ---- Markup ------------------------------------------------------------------------------ */

static struct cursor window(const bough_reply *reply)
{
    const char *at = built_text(&reply->text) + reply->at;
    return (struct cursor){at, at + MIN(reply->text.n_bytes - reply->at, WINDOW_BYTES)};
}

/* What a match in the window comes to, given whether the window can still grow. */
static enum match settle(const bough_reply *reply, enum match match)
{
    bool is_final = reply->has_ended || reply->text.n_bytes - reply->at >= WINDOW_BYTES;
    return match == MATCH_MORE && is_final ? MATCH_NO : match;
}

/* Drops markup up to the cursor, and the blanks on both sides of it. */
static void skip_to(bough_reply *reply, struct cursor cursor, enum place place)
{
    reply->at = reply->blanks = (size_t)(cursor.at - built_text(&reply->text));
    reply->place = place;
    reply->drops_blanks = true;
}

static enum match take_marker(bough_reply *reply, const char *marker, enum place place)
{
    struct cursor cursor = window(reply);
    enum match match = settle(reply, match_text(&cursor, marker, strlen(marker)));
    if (match == MATCH_YES) skip_to(reply, cursor, place);
    return match;
}

/* From a call's name up to the brace that opens its arguments. */
static enum match match_name(struct cursor *cursor, const char *name, const char *middle)
{
    enum match match = match_text(cursor, name, strlen(name));
    if (match == MATCH_YES) match = match_markup(cursor, middle);
    struct cursor brace = *cursor;
    if (match == MATCH_YES) match = match_markup(&brace, "{");
    cursor->at = brace.at - 1;
    return match;
}

static void begin_call(bough_reply *reply, const char *name, struct cursor cursor)
{
    note(reply, RESERVE(reply->calls, reply->calls_capacity, reply->n_calls + 1));
    if (reply->status != BOUGH_OK) return;
    reply->calls[reply->n_calls++] = (struct call){.name = name};
    add_delta(reply, BOUGH_DELTA_CALL, strlen(name));
    skip_to(reply, cursor, IN_ARGUMENTS);
}

/* `lead` is the markup before the name. */
static enum match take_call(bough_reply *reply, const char *lead)
{
    const bough_reply_form *form = reply->form;
    struct cursor start = window(reply);
    enum match best = settle(reply, match_markup(&start, lead));
    if (best != MATCH_YES) return best;
    best = MATCH_NO;
    for (size_t i = 0; i < json_array_size(form->tools) && best == MATCH_NO; i++) {
        const char *name = tool_name(json_array_get(form->tools, i));
        struct cursor cursor = start;
        best = settle(reply, match_name(&cursor, name, form->dialect.middle));
        if (best == MATCH_YES) begin_call(reply, name, cursor);
    }
    return best;
}

static enum match take_first_call(bough_reply *reply)
{
    const char *before = reply->form->dialect.before;
    struct cursor cursor = window(reply);
    enum match match =
        settle(reply, match_text(&cursor, before, MAX(markup_trigger_length(before), 1)));
    return match == MATCH_YES ? take_call(reply, before) : match;
}

/* ---- Steps ------------------------------------------------------------------------------- */

/* Each has at least a byte to look at, and returns false to wait for more. */

static void begin_content(bough_reply *reply)
{
    reply->place = reply->arbiter ? IN_DOUBT : IN_CONTENT;
    reply->n_judged = reply->at;
}

static bool step_start(bough_reply *reply)
{
    const bough_reply_form *form = reply->form;
    if (form->reasoning == BOUGH_REASONING_CLOSED) {
        begin_content(reply);
        return true;
    }
    if (is_blank(reply->text.bytes[reply->at])) {
        reply->at++;
        return true;
    }
    /* A model may open the block again that its prompt has opened. */
    enum match match = take_marker(reply, form->dialect.think_open, IN_REASONING);
    if (match != MATCH_NO) return match == MATCH_YES;
    if (form->reasoning == BOUGH_REASONING_OPEN) {
        skip_to(reply, window(reply), IN_REASONING);
    } else {
        reply->at = 0;
        begin_content(reply);
    }
    return true;
}

/* Gives out the text up to the next byte that could be a blank or start markup. */
static void pass_text(bough_reply *reply, bough_delta_kind kind, char markup_start)
{
    const char *text = reply->text.bytes;
    size_t to = reply->at + 1;
    if (is_blank(text[reply->at])) {
        reply->at = to;
        if (reply->drops_blanks) reply->blanks = to;
        return;
    }
    while (to < reply->text.n_bytes && !is_blank(text[to]) && text[to] != markup_start) to++;
    reply->drops_blanks = false;
    give(reply, kind, to);
}

static bool step_reasoning(bough_reply *reply)
{
    const bough_reply_form *form = reply->form;
    const char *close = form->dialect.think_close;
    enum match match = take_marker(reply, close, form->has_format ? AFTER_REASONING : IN_CONTENT);
    if (match == MATCH_NO) pass_text(reply, BOUGH_DELTA_REASONING, close[0]);
    return match != MATCH_MORE;
}

static bool step_gap(bough_reply *reply)
{
    enum match match = take_marker(reply, REASONING_GAP, AFTER_REASONING);
    if (match == MATCH_MORE) return false;
    if (match == MATCH_NO) take_marker(reply, "\n", AFTER_REASONING);
    reply->drops_blanks = false;
    begin_content(reply);
    return true;
}

static bool step_doubt(bough_reply *reply)
{
    bough_status status =
        bough_matcher_accept_bytes(reply->arbiter, reply->text.bytes + reply->n_judged,
                                   reply->text.n_bytes - reply->n_judged, NULL);
    reply->n_judged = reply->text.n_bytes;
    reply->may_call = status == BOUGH_OK;
    if (status != BOUGH_ENOTOKEN) note(reply, status);
    if (reply->may_call && !reply->has_ended) return false;
    /* The grammar lets a reply end halfway through a call only where that is content. */
    reply->may_call &= bough_matcher_is_complete(reply->arbiter);
    reply->place = IN_CONTENT;
    return true;
}

static bool step_content(bough_reply *reply)
{
    if (!reply->may_call && !reply->drops_blanks) {
        give(reply, BOUGH_DELTA_CONTENT, reply->text.n_bytes);
        return true;
    }
    enum match match = reply->may_call ? take_first_call(reply) : MATCH_NO;
    if (match != MATCH_NO) return match == MATCH_YES;
    if (reply->form->has_format && reply->n_calls == 0)
        reply->may_call = false;
    else
        pass_text(reply, BOUGH_DELTA_CONTENT, reply->form->dialect.before[0]);
    return true;
}

/* Only finds their end. That they are JSON is the grammar's business. */
static bool step_arguments(bough_reply *reply)
{
    size_t to = reply->at;
    do {
        char c = reply->text.bytes[to++];
        if (reply->in_string) {
            reply->in_string = reply->is_escaped || c != '"';
            reply->is_escaped = !reply->is_escaped && c == '\\';
        } else {
            reply->in_string = c == '"';
            reply->depth += c == '{';
            reply->depth -= c == '}';
        }
    } while (reply->depth > 0 && to < reply->text.n_bytes);
    give(reply, BOUGH_DELTA_ARGUMENTS, to);
    if (reply->depth > 0) return true;
    reply->calls[reply->n_calls - 1].complete = true;
    reply->place = AFTER_ARGUMENTS;
    return true;
}

static bool step_after(bough_reply *reply)
{
    const struct dialect *dialect = &reply->form->dialect;
    enum match match = dialect->between[0] ? take_call(reply, dialect->between) : MATCH_NO;
    if (match != MATCH_NO) return match == MATCH_YES;
    struct cursor cursor = window(reply);
    match = match_markup(&cursor, dialect->after);
    if (settle(reply, match) == MATCH_MORE) return false;
    /* Closing markup that the reply's end cuts short is still only markup. */
    bool is_cut = match == MATCH_MORE && reply->text.n_bytes - reply->at < WINDOW_BYTES;
    skip_to(reply, match == MATCH_YES || is_cut ? cursor : window(reply), IN_CONTENT);
    return true;
}

static bool (*const STEPS[])(bough_reply *) = {
    [AT_START] = step_start,        [IN_REASONING] = step_reasoning,
    [AFTER_REASONING] = step_gap,   [IN_DOUBT] = step_doubt,
    [IN_CONTENT] = step_content,    [IN_ARGUMENTS] = step_arguments,
    [AFTER_ARGUMENTS] = step_after,
};

void reply_take_steps(bough_reply *reply)
{
    note(reply, reply->text.status);
    while (reply->status == BOUGH_OK && reply->at < reply->text.n_bytes &&
           STEPS[reply->place](reply))
        continue;
    bool is_content = reply->place == IN_CONTENT ||
                      (reply->place == AT_START && reply->form->reasoning != BOUGH_REASONING_OPEN);
    if (reply->has_ended && is_content) give(reply, BOUGH_DELTA_CONTENT, reply->at);
}
