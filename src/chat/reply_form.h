/* What a reply may be like. reply_grammar.c holds a branch to it and reply.c reads it, and the two
 * agree: whatever the parser takes for a call, the grammar has held to its tool's schema. */
#ifndef BOUGH_CHAT_REPLY_FORM_H
#define BOUGH_CHAT_REPLY_FORM_H

#include "chat/dialect.h"

#include <stdatomic.h>

/* What stands between reasoning and content that has a format, at the most. */
#define REASONING_GAP "\n\n"

struct bough_reply_form {
    atomic_int n_holders;
    bough_model *model; /* or NULL */
    struct dialect dialect;
    bough_reasoning reasoning; /* BOUGH_REASONING_CLOSED if the dialect has none */
    json_t *tools;             /* all that were given, or the one that was named; never NULL */
    bool may_call;
    bool must_call;
    bool has_format; /* content is held to it, so calls come in its place and not after it */

    bough_grammar *grammar;
    /* Where content in the format could look like a call: a grammar of calls alone, over bytes. A
     * reply is content from the moment that this refuses it, and is held back until then; or if it
     * ends before this is complete. */
    bough_grammar *arbiter;
};

/* Compiles the two grammars, as far as they are needed. `options` are checked. */
bough_status reply_form_compile(bough_reply_form *form, const bough_reply_form_options *options);

/* The token of markup, such as "<tool_call>", that `text` starts with; or BOUGH_NO_TOKEN. */
bough_token marker_token(const bough_model *model, const char *text, size_t *n_bytes);

/* Whether a control token's spelling is part of the markup that the parser reads. */
bool reply_form_reads(const bough_reply_form *form, const char *spelling, size_t n_bytes);

#endif
