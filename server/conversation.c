#include "conversation.h"

#include "prompt.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void conversation_release(struct conversation *conversation)
{
    free(conversation->messages);
    free(conversation->tools);
    free(conversation->callable_tools);
    free(conversation->variables);
    for (size_t i = 0; i < conversation->n_pictures; i++)
        picture_release(&conversation->pictures[i]);
    bough_free(conversation->segments);
    bough_reply_form_free(conversation->form);
}

/* A value for the template, which may put all of it in the prompt. `field` is blamed for that. */
static char *dump(struct field field, const json_t *value)
{
    if (!call_is_well(field.call)) return NULL;
    char *text = json_dumps(value, JSON_COMPACT);
    if (text)
        prompt_may_fit(field, strlen(text));
    else
        call_out_of_memory(field.call);
    return text;
}

/* ---- Messages ---- */

static void read_picture(const struct field *part, struct conversation *conversation)
{
    const struct server_models *models = &part->call->server->models;
    struct field image = field_need(field_get(part, "image_url"));
    if (!models->projector)
        field_refuse(image, "%s does not read images", models->name);
    else if (conversation->n_pictures == MAX_PICTURES)
        field_refuse(image, "a request may have %d images", MAX_PICTURES);
    else if (json_is_string(image.value) || field_is_object(image))
        picture_read(json_is_string(image.value) ? image : field_get(&image, "url"),
                     &conversation->pictures[conversation->n_pictures++]);
    json_object_del(part->value, "image_url"); /* the template needs only its place */
}

static void read_part(struct field part, struct conversation *conversation)
{
    enum { TEXT, IMAGE };
    int type;
    if (!field_is_object(field_need(part)) ||
        !field_choice(field_need(field_get(&part, "type")), "text|image_url|refusal", &type))
        return;
    if (type == IMAGE) {
        read_picture(&part, conversation);
        return;
    }
    struct field text = field_need(field_get(&part, type == TEXT ? "text" : "refusal"));
    field_bytes(text, &(const char *){NULL}, &(size_t){0});
}

/* The library checks the rest, such as past calls. */
static void read_message(struct field message, struct conversation *conversation)
{
    enum { ASSISTANT = 3 };
    int role;
    if (!field_is_object(field_need(message)) ||
        !field_choice(field_need(field_get(&message, "role")),
                      "system|developer|user|assistant|tool", &role))
        return;
    struct field unsupported = field_any(&message, "function_call", "audio", NULL);
    if (unsupported.value) field_refuse(unsupported, "is not supported");

    struct field content = field_get(&message, "content");
    if (role != ASSISTANT) field_need(content);
    if (content.value && !json_is_string(content.value) && !json_is_array(content.value))
        field_expect(content, "a string or an array of parts");
    for (size_t i = 0; i < json_array_size(content.value); i++)
        read_part(field_item(&content, i), conversation);
}

static void read_messages(struct field messages, struct conversation *conversation)
{
    if (!field_is_array(messages)) return;
    if (json_array_size(messages.value) == 0) field_refuse(messages, "is empty");
    for (size_t i = 0; i < json_array_size(messages.value); i++)
        read_message(field_item(&messages, i), conversation);
    conversation->messages = dump(messages, messages.value);
}

static void read_end(const struct field *body, struct conversation *conversation)
{
    bool continues = false;
    field_bool(field_get(body, "continue_final_message"), &continues);
    struct field prompts = field_get(body, "add_generation_prompt");
    bool starts_reply = !continues;
    field_bool(prompts, &starts_reply);
    if (continues && starts_reply) field_refuse(prompts, "cannot go with continue_final_message");
    conversation->end = continues      ? BOUGH_CHAT_OPEN
                        : starts_reply ? BOUGH_CHAT_REPLY
                                       : BOUGH_CHAT_CLOSED;
}

/* The server's own, then the thinking switches, and then what the request names outright. */
static void read_variables(const struct field *body, struct conversation *conversation)
{
    const char *ours = body->call->server->models.variables;
    json_t *variables = ours ? json_loads(ours, 0, NULL) : json_object();
    struct field effort = field_get(body, "reasoning_effort");
    int level = 0;
    bool has_level = field_choice(effort, "none|minimal|low|medium|high|xhigh|max", &level);
    bool thinks = level > 0;
    int failed = !variables;
    if (thinks) failed |= json_object_set(variables, "reasoning_effort", effort.value);
    if (field_bool(field_get(body, "enable_thinking"), &thinks) || has_level) {
        failed |= json_object_set_new(variables, "enable_thinking", json_boolean(thinks));
        failed |= json_object_set_new(variables, "thinking", json_boolean(thinks)); /* DeepSeek's */
    }
    struct field named = field_get(body, "chat_template_kwargs");
    if (field_is_object(named)) failed |= json_object_update(variables, named.value);
    if (failed) call_out_of_memory(body->call);
    conversation->variables = dump(named, variables);
    json_decref(variables);
}

/* ---- Tools ---- */

/* Reads {"type": "function", "function": {"name": ...}}; NULL if it is not that. */
static const char *read_tool_name(struct field tool)
{
    const char *name = NULL;
    if (!field_is_object(field_need(tool))) return NULL;
    field_choice(field_need(field_get(&tool, "type")), "function", &(int){0});
    struct field function = field_need(field_get(&tool, "function"));
    if (field_is_object(function)) field_string(field_need(field_get(&function, "name")), &name);
    return name;
}

static json_t *find_tool(const struct field *tools, struct field wanted)
{
    const char *name = read_tool_name(wanted);
    for (size_t i = 0; name && i < json_array_size(tools->value); i++) {
        const char *other = read_tool_name(field_item(tools, i));
        if (other && strcmp(other, name) == 0) return json_array_get(tools->value, i);
    }
    if (name) field_refuse(wanted, "no tool is named '%.128s'", name);
    return NULL;
}

static void read_allowed_tools(struct field allowed, const struct field *tools,
                               struct conversation *conversation)
{
    int mode = 0;
    if (!field_is_object(field_need(allowed))) return;
    field_choice(field_need(field_get(&allowed, "mode")), "auto|required", &mode);
    conversation->tool_choice = mode ? BOUGH_TOOLS_REQUIRED : BOUGH_TOOLS_AUTO;
    struct field list = field_need(field_get(&allowed, "tools"));
    if (!field_is_array(list)) return;
    if (json_array_size(list.value) > BOUGH_MAX_TOOLS) field_refuse(list, "has too many tools");
    json_t *callable = json_array();
    for (size_t i = 0; i < json_array_size(list.value) && call_is_well(list.call); i++) {
        json_t *tool = find_tool(tools, field_item(&list, i));
        /* Each would be one more copy of the tool's whole schema. */
        for (size_t j = 0; j < i; j++)
            if (json_array_get(callable, j) == tool)
                field_refuse(list, "items %zu and %zu are the same", j, i);
        if (json_array_append(callable, tool) != 0) call_out_of_memory(list.call);
    }
    conversation->callable_tools = dump(list, callable);
    json_decref(callable);
}

static void read_tool_choice(struct field choice, const struct field *tools,
                             struct conversation *conversation)
{
    int index = BOUGH_TOOLS_AUTO;
    if (!json_is_object(choice.value)) {
        field_choice(choice, "auto|none|required", &index);
        conversation->tool_choice = (bough_tool_choice)index;
        if (index == BOUGH_TOOLS_REQUIRED && !conversation->tools)
            field_refuse(choice, "requires a call, and there are no tools");
    } else if (field_choice(field_need(field_get(&choice, "type")), "function|allowed_tools",
                            &index) &&
               index == 1) {
        read_allowed_tools(field_get(&choice, "allowed_tools"), tools, conversation);
    } else if (find_tool(tools, choice)) {
        conversation->tool_choice = BOUGH_TOOLS_NAMED;
        conversation->tool_name = read_tool_name(choice);
    }
}

static void read_tools(const struct field *body, struct conversation *conversation)
{
    struct field tools = field_get(body, "tools");
    size_t n_tools = field_is_array(tools) ? json_array_size(tools.value) : 0;
    if (n_tools > BOUGH_MAX_TOOLS)
        field_refuse(tools, "has %zu tools, and the limit is %d", n_tools, BOUGH_MAX_TOOLS);
    for (size_t i = 0; i < n_tools; i++) read_tool_name(field_item(&tools, i));
    if (n_tools > 0) conversation->tools = dump(tools, tools.value);
    read_tool_choice(field_get(body, "tool_choice"), &tools, conversation);
    bool parallel = true;
    field_bool(field_get(body, "parallel_tool_calls"), &parallel);
    conversation->one_call = !parallel;
}

void conversation_read(const struct field *body, struct conversation *conversation)
{
    const struct server_models *models = &body->call->server->models;
    if (!models->chat_template)
        call_refuse(body->call, "model",
                    "%s; use /v1/completions, or start the server with --chat-template",
                    models->template_error);
    read_messages(field_need(field_get(body, "messages")), conversation);
    read_end(body, conversation);
    read_variables(body, conversation);
    read_tools(body, conversation);
}

/* ---- The prompt ---- */

/* The library's message starts with what is at fault, under its own name for it. */
static bool check(struct call *call, bough_status status, const char *format_name)
{
    if (status == BOUGH_OK) return true;
    const char *const names[][2] = {{"messages", "messages"},
                                    {"tools", "tools"},
                                    {"tool_choice", "tool_choice"},
                                    {"variables", "chat_template_kwargs"},
                                    {"format", format_name}};
    const char *message = bough_last_error();
    size_t n_name = strcspn(message, ".[: "), n_path = strcspn(message, ": ");
    for (size_t i = 0; i < LENGTH_OF(names); i++) {
        if (strlen(names[i][0]) != n_name || strncmp(names[i][0], message, n_name) != 0) continue;
        struct field_name name;
        snprintf(name.text, sizeof name.text, "%s%.*s", names[i][1], (int)(n_path - n_name),
                 message + n_name);
        return call_check(call, name.text, status,
                          message + n_path + strspn(message + n_path, ": "));
    }
    return call_check(call, "messages", status, message);
}

/* A picture that is not encoded yet takes no room. */
static bool lay_out(struct call *call, struct conversation *conversation)
{
    bough_attachment attachments[MAX_PICTURES];
    for (size_t i = 0; i < conversation->n_pictures; i++) {
        const bough_image_info *info = &conversation->pictures[i].info;
        attachments[i] = (bough_attachment){0, info->segments, info->n_segments};
    }
    bough_chat_options options;
    bough_chat_options_init(&options, sizeof options);
    options.tools = conversation->tools;
    options.variables = conversation->variables;
    options.attachments = attachments;
    options.n_attachments = conversation->n_pictures;
    options.end = conversation->end;
    bough_free(conversation->segments);
    conversation->segments = NULL;
    return check(call,
                 bough_template_lay_out(call->server->models.chat_template, conversation->messages,
                                        &options, &conversation->segments,
                                        &conversation->n_segments),
                 "");
}

static bool make_form(struct call *call, const struct format *format,
                      struct conversation *conversation)
{
    const bough_template *chat_template = call->server->models.chat_template;
    const bough_segment *last = &conversation->segments[conversation->n_segments - 1];
    const bough_grammar_options limits = format_options();
    bough_reply_form_options options;
    bough_reply_form_options_init(&options, sizeof options);
    options.tools =
        conversation->callable_tools ? conversation->callable_tools : conversation->tools;
    options.tool_choice = conversation->tool_choice;
    options.tool_name = conversation->tool_name;
    if (conversation->one_call) options.max_calls = 1;
    options.reasoning = bough_template_find_reasoning(chat_template, last->tokens, last->n);
    options.format_kind = format->kind;
    options.format = format->source.bytes;
    options.n_format_bytes = format->source.n_bytes;
    options.grammar_options = &limits;
    return check(call, bough_reply_form_create(chat_template, &options, &conversation->form),
                 format->name.text);
}

/* Encoding takes seconds, so it comes after all other checks, and stops at a full context. */
static bool encode_pictures(struct call *call, struct conversation *conversation)
{
    size_t n_cells = 0, context = scheduler_context(call->server->models.scheduler);
    for (size_t i = 0; i < conversation->n_segments; i++) n_cells += conversation->segments[i].n;
    for (size_t i = 0; i < conversation->n_pictures; i++) {
        if (n_cells > context) {
            char message[128];
            snprintf(message, sizeof message,
                     "the prompt has over %zu tokens with its images, and the context has %zu",
                     n_cells, context);
            return call_check(call, "messages", BOUGH_ECONTEXT, message);
        }
        if (!picture_encode(call, &conversation->pictures[i])) return false;
        n_cells += (size_t)conversation->pictures[i].info.n_positions;
    }
    return true;
}

bool conversation_lay_out(struct call *call, const struct format *format,
                          struct conversation *conversation)
{
    if (!lay_out(call, conversation) || !make_form(call, format, conversation)) return false;
    return conversation->n_pictures == 0 ||
           (encode_pictures(call, conversation) && lay_out(call, conversation));
}
