/* Reading and checking the list of tools. */
#include "chat/tools.h"

#include "base/error.h"
#include "chat/markup.h"
#include "chat/messages.h"

#include <string.h>

const char *tool_name(const json_t *tool)
{
    return json_string_value(json_object_get(function_of(tool), "name"));
}

json_t *tool_parameters(const json_t *tool)
{
    json_t *parameters = json_object_get(function_of(tool), "parameters");
    return json_is_null(parameters) ? NULL : parameters;
}

/* A name goes into markup and into JSON strings as it is. */
static bool is_name(const char *name, size_t n_bytes)
{
    for (size_t i = 0; i < n_bytes; i++)
        if (!is_alphanumeric(name[i]) && !(name[i] & 0x80) &&
            !(name[i] && strchr("_-.:/", name[i])))
            return false;
    return n_bytes > 0 && n_bytes <= BOUGH_MAX_TOOL_NAME_BYTES;
}

static bough_status check_tool(const json_t *tools, size_t i)
{
    const json_t *tool = json_array_get(tools, i);
    if (!field_equals(tool, "type", "function") || !json_is_object(function_of(tool)))
        return FAIL(BOUGH_EINVAL,
                    "tools: tool %zu is not {\"type\": \"function\", \"function\": {...}}", i);
    const char *name = tool_name(tool);
    if (!is_name(name, json_string_length(json_object_get(function_of(tool), "name"))))
        return FAIL(BOUGH_EINVAL,
                    "tools: tool %zu needs a `name` of 1 to %d bytes: letters, digits and _-.:/", i,
                    BOUGH_MAX_TOOL_NAME_BYTES);
    for (size_t earlier = 0; earlier < i; earlier++)
        if (strcmp(name, tool_name(json_array_get(tools, earlier))) == 0)
            return FAIL(BOUGH_EINVAL, "tools: two are named `%s`", name);
    if (tool_parameters(tool) && !json_is_object(tool_parameters(tool)))
        return FAIL(BOUGH_EINVAL, "tools: `%s`: its `parameters` are not a schema object", name);
    return BOUGH_OK;
}

bough_status tools_check(const json_t *tools)
{
    if (json_array_size(tools) > BOUGH_MAX_TOOLS)
        return FAIL(BOUGH_ELIMIT, "tools: there are %zu, and the most is %d",
                    json_array_size(tools), BOUGH_MAX_TOOLS);
    for (size_t i = 0; i < json_array_size(tools); i++) TRY(check_tool(tools, i));
    return BOUGH_OK;
}
