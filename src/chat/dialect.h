/* How a model marks its reasoning and its calls of tools, as learnt from its template. */
#ifndef BOUGH_CHAT_DIALECT_H
#define BOUGH_CHAT_DIALECT_H

#include "bough.h"

#include <jansson.h>

enum { MAX_MARKUP_BYTES = 160, SHORT_ID_BYTES = 9 };

/* Plain data, which may be copied. Two calls are written as
 *     before NAME middle ARGUMENTS between NAME middle ARGUMENTS after
 * Each of the four is a pattern, as in markup.h. */
struct dialect {
    char before[MAX_MARKUP_BYTES], middle[MAX_MARKUP_BYTES], after[MAX_MARKUP_BYTES];
    char between[MAX_MARKUP_BYTES]; /* empty if a reply has one call at most */

    const char *think_open, *think_close; /* static; NULL if it does not reason */

    bool lists_tools;           /* the template tells the model of the tools */
    bool shows_calls;           /* it writes past calls in the above form, */
    bool shows_results;         /* and their results */
    bool needs_tools_in_system; /* as JSON text, in that message's field "tools" */
    bool needs_short_ids;
    bool needs_null_content; /* beside calls, or it leaves them out */
    bool needs_text_arguments;
};

/* Renders a conversation as it is, without tools_adapt(), and changes neither it nor `tools`, which
 * may be NULL. Contents are strings or null. `*text` is for bough_free(). */
typedef bough_status (*probe_fn)(void *user, json_t *messages, json_t *tools,
                                 bool add_generation_prompt, char **text);

/* A template whose own form of calls cannot be learnt gets the generic one, so this fails only with
 * BOUGH_ENOMEM. `source` is the template's text. */
bough_status dialect_learn(probe_fn probe, void *user, const char *source, struct dialect *dialect);

/* The template's own, which lives as long as it does. */
const struct dialect *template_dialect(const bough_template *chat_template);

#endif
