/* Tools in a conversation. */
#ifndef BOUGH_CHAT_TOOLS_H
#define BOUGH_CHAT_TOOLS_H

#include "chat/dialect.h"

/* Refuses an array unless it holds OpenAI's functions, each with a name of its own. The message
 * starts with "tools: ". */
bough_status tools_check(const json_t *tools);

static inline const json_t *function_of(const json_t *tool_or_call)
{
    return json_object_get(tool_or_call, "function");
}

/* Of a tool that is checked. `parameters` may be NULL. */
const char *tool_name(const json_t *tool);
json_t *tool_parameters(const json_t *tool);

/* Edits checked messages in place so that the template shows all that they say of tools: what it
 * has no place for is written into the text of system, user and assistant messages, and ids,
 * contents and arguments beside calls get the form that it needs. `tools` may be NULL, and is
 * checked here. Afterwards give the template the tools only if `lists_tools`.
 *
 * Each content is a string or an array of parts, and each call's `arguments` an object or a string.
 * A message with calls may come out with a null content. */
bough_status tools_adapt(const struct dialect *dialect, json_t *messages, const json_t *tools);

#endif
