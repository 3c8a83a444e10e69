/* A reply that is being read. reply.c takes text in and hands deltas out; reply_steps.c decides
 * what the text is. */
#ifndef BOUGH_CHAT_REPLY_H
#define BOUGH_CHAT_REPLY_H

#include "base/utf8.h"
#include "chat/builder.h"
#include "chat/reply_form.h"

enum place {
    AT_START,
    IN_REASONING,
    AFTER_REASONING, /* with a format */
    IN_DOUBT,        /* the arbiter has accepted all so far */
    IN_CONTENT,
    IN_ARGUMENTS,
    AFTER_ARGUMENTS
};

struct call {
    const char *name; /* the form's */
    struct builder arguments;
    bool complete;
};

struct bough_reply {
    bough_reply_form *form;
    bough_status status;
    bool has_ended;

    char unfinished[UTF8_MAX_BYTES]; /* the start of a character */
    size_t n_unfinished;
    struct builder text; /* whole characters */

    enum place place;
    size_t at;         /* all before it is decided, but for blanks from `blanks` on, */
    size_t blanks;     /* which are dropped if markup follows them */
    bool drops_blanks; /* those that come next, because they follow markup */
    bool may_call;
    bough_matcher *arbiter;
    size_t n_judged; /* how far that has read */
    size_t depth;    /* in the arguments' JSON */
    bool in_string, is_escaped;

    struct builder reasoning, content;
    struct call *calls;
    size_t n_calls, calls_capacity;
    bough_tool_call *lent_calls;
    size_t lent_capacity;
    bough_delta *deltas; /* of this feed; their `text` is set at its end */
    size_t n_deltas, deltas_capacity;
};

/* Where the text of this kind goes. `call` is for arguments. */
static inline struct builder *part_of(bough_reply *reply, bough_delta_kind kind, size_t call)
{
    return kind == BOUGH_DELTA_CONTENT     ? &reply->content
           : kind == BOUGH_DELTA_REASONING ? &reply->reasoning
                                           : &reply->calls[call].arguments;
}

/* Decides on as much of `text` as it can, or on all of it once it has ended, and adds to the parts
 * and the deltas. A failure is left in `status`. */
void reply_take_steps(bough_reply *reply);

#endif
